"""The examples run, and show what they say that they show."""

import runpy
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot


@pytest.fixture
def run(monkeypatch):
    matplotlib.use("agg")
    monkeypatch.setattr(pyplot, "show", lambda: pyplot.gcf().draw_without_rendering())
    yield lambda name: runpy.run_path(Path(__file__).parents[1] / "examples" / f"{name}.py")
    pyplot.close("all")


def test_breast_cancer(run, capsys):
    run("breast_cancer")
    first, _, *ratios = capsys.readouterr().out.splitlines()
    assert first == "C 0.61585, test ROC AUC 0.9948, test log loss 0.0883"
    assert len(ratios) == 5


def test_an_outlier_moves_only_the_straight_line(run):
    (ours, straight), (ours_after, straight_after) = run("study_hours")["boundaries"]
    assert abs(ours_after - ours) < 1e-3
    assert abs(straight_after - straight) > 0.3


def test_splines_bend_the_boundary(run):
    straight, curved = run("curved_boundary")["accuracy"].values()
    assert curved > straight + 0.05


def test_stronger_penalties_give_less_certain_maps(run):
    confidence = run("penalty_maps")["confidence"]
    for kind in ("l1", "l2"):
        none, weak, middling, strong = (confidence[kind, strength] for strength in (0, 3, 5, 10))
        assert none > weak > middling > strong


def test_three_solvers_read_digits_equally_well(run):
    assert min(run("digits")["accuracy"].values()) > 0.95
