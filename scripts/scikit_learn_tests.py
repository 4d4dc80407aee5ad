"""Usage: python scripts/scikit_learn_tests.py [pytest options]

Runs scikit-learn's installed tests of logistic regression on fastlogit's two estimators. It exits
with 0 if the tests that fail are those listed here, each for a difference in docs/migrating.md.
`-rx` shows them with their reasons.
"""

import re
import sys

import fastlogit
import pytest
import sklearn.linear_model
from sklearn.linear_model import _logistic

# For each difference, patterns for the names of the tests of scikit-learn 1.9.1 that it fails.
DIFFERENCES = {
    "fastlogit fits what scikit-learn refuses": [
        r"check_solver_option\[.*",
        r"large_sparse_matrix\[.*-(liblinear|sag|saga)\]",
        r"liblinear_multiclass_raises\[.*",
        "liblinear_with_large_values",
    ],
    "a class without weight is an error": ["multinomial_logistic_regression_string_inputs"],
    "warnings have other words": [
        r"max_iter\[\d+-(newton|liblinear|sag).*",
        "l1_ratio_non_elasticnet",
        r"lr_penalty_l1ratio_incompatible\[l2.*",
    ],
    "nothing is deprecated, and penalty='l1' needs no l1_ratio": [
        r"penalty_deprecated\[.*",
        "l1_ratio_None_deprecated",
        "logisticregression_warns_with_n_jobs",
        "logisticregressioncv_warns_with_use_legacy_attributes",
        "lr_scoring_warns",
        r"lr_penalty_l1ratio_incompatible\[l1.*",
    ],
    "private names and functions are absent": [
        "get_default_scorer",
        r"logistic_cv_multinomial_score\[.*",
        r"logreg_predict_proba_multinomial\[.*",
    ],
    "max_iter=0 gives the intercept of the base rates": [r"zero_max_iter\[(newton|sag).*"],
    "dual changes nothing": [r"liblinear_dual_random_state\[.*"],
    "n_iter_ counts other methods": ["newton_cholesky_fallback_to_lbfgs"],
    "callbacks work with every solver, and get no empty last subtask": [
        r"logistic_regression_callback_support\[.*",
        "logistic_regression_callback_support_warning",
    ],
}
# These ask a named solver for more digits than `tol` promises. Whether they get them depends on
# where its last step lands, and so on the machine: they alone may either pass or fail.
MORE_DIGITS = [
    r"consistency_path\[.*",
    r"logistic_cv_sparse\[.*-lbfgs\]",
    r"logistic_regression_sample_weights\[.*-saga?-.*",
    r"logistic_regression_solvers\[.*",
    r"LogisticRegression_elastic_net_objective\[.*-(2\.\d+|100\.0)\]",
    "scores_attribute_layout_elasticnet",
]


class Swap:
    """A pytest plugin that swaps our estimators in, and marks the tests that are to fail."""

    def pytest_sessionstart(self) -> None:
        for name in ("LogisticRegression", "LogisticRegressionCV"):
            ours = getattr(fastlogit, name)
            for module in (sklearn.linear_model, _logistic):
                setattr(module, name, ours)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        for reason, patterns in [*DIFFERENCES.items(), ("tol is of the objective", MORE_DIGITS)]:
            mark = pytest.mark.xfail(reason=reason, strict=patterns is not MORE_DIGITS)
            for item in items:
                if any(re.fullmatch(f"test_{pattern}", item.name) for pattern in patterns):
                    item.add_marker(mark)


if __name__ == "__main__":
    tests = ["--pyargs", "sklearn.linear_model.tests.test_logistic"]
    # Our own pytest settings, which make errors of warnings, are not theirs.
    settings = ["-o", "filterwarnings=", "-o", "addopts=", "-p", "no:cacheprovider"]
    sys.exit(pytest.main([*tests, *settings, *sys.argv[1:]], plugins=[Swap()]))
