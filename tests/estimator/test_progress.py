import logging
import re
import sys

import pytest
from fastlogit import LogisticRegression, LogisticRegressionCV
from numpy.testing import assert_array_equal
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

needs_callbacks = pytest.mark.skipif(
    not hasattr(LogisticRegression, "set_callbacks"), reason="scikit-learn is older than 1.9"
)


@pytest.mark.parametrize("multi_class", ["multinomial", "ovr"])
@pytest.mark.parametrize("has_tqdm", [True, False])
def test_verbose_shows_objective_and_gap(make_data, capsys, monkeypatch, has_tqdm, multi_class):
    if not has_tqdm:
        monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    X, y = make_data(3)
    quiet = LogisticRegression(multi_class=multi_class).fit(X, y)
    assert capsys.readouterr() == ("", "")
    fitted = LogisticRegression(multi_class=multi_class, verbose=1).fit(X, y)
    shown = capsys.readouterr().err
    assert f"objective {fitted.report_.objective:.8g}, gap " in shown
    assert ("\r" in shown) == has_tqdm
    assert_array_equal(fitted.coef_, quiet.coef_)


def test_lines_go_to_logging_where_it_is_set_up(make_data, caplog, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with caplog.at_level(logging.INFO, "fastlogit"):
        LogisticRegression(solver="lbfgs", verbose=1).fit(*make_data())
    assert len(re.findall(r"iteration \d+, objective", caplog.text)) > 1
    assert not capsys.readouterr().err


class Recorder:
    def __init__(self, after_iteration=lambda count: False):
        self.events, self.losses, self.after_iteration = [], [], after_iteration

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context, *, fitted_estimator):
        self.events.append(f"begin {context.task_name}")
        self.begun_with = fitted_estimator

    def on_fit_task_end(self, estimator, context, *, X, y, fitted_estimator):
        self.events.append(f"end {context.task_name}")
        self.losses.append(log_loss(y, fitted_estimator.predict_proba(X)))
        return self.after_iteration(len(self.losses))


@needs_callbacks
def test_callbacks_see_each_iterate_and_can_stop_the_fit(make_data, solver):
    X, y = make_data(3)
    recorder = Recorder(lambda count: count == 2)
    estimator = LogisticRegression(solver=solver, tol=1e-12).set_callbacks(recorder)
    make_pipeline(estimator).fit(X, y)
    iterations = ["begin iteration", "end iteration"] * 2
    assert recorder.events == ["setup", "begin fit", *iterations, "end fit", "teardown"]
    assert recorder.losses[-1] == log_loss(y, estimator.predict_proba(X))
    assert recorder.losses[0] == log_loss(y, recorder.begun_with.predict_proba(X))
    assert estimator.report_.stop_reason == "callback"


@needs_callbacks
def test_callbacks_follow_the_refit_of_a_cross_validation(make_data):
    X, y = make_data()
    recorder = Recorder()
    estimator = LogisticRegressionCV(Cs=2, cv=2).set_callbacks(recorder).fit(X, y)
    assert recorder.events[:3] == ["setup", "begin fit", "begin iteration"]
    assert recorder.events[-2:] == ["end fit", "teardown"]
    assert recorder.losses[-1] == log_loss(y, estimator.predict_proba(X))


@needs_callbacks
def test_a_failing_callback_leaves_the_earlier_fit(make_data):
    estimator = LogisticRegression().fit(*make_data())
    coef, recorder = estimator.coef_, Recorder(lambda count: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        estimator.set_callbacks(recorder).fit(*make_data(3))
    assert estimator.coef_ is coef
    assert recorder.events[-1] == "teardown"
