"""Usage: python scripts/scikit_learn_tests.py [pytest options]

Runs scikit-learn's installed tests of logistic regression on fastlogit's two estimators.
Those that fail rest on the differences in docs/migrating.md, or on scikit-learn's internals.
"""

import sys

import fastlogit
import pytest
import sklearn.linear_model
from sklearn.linear_model import _logistic


class Swap:
    """A pytest plugin that puts our estimators wherever the tests import theirs from."""

    def pytest_sessionstart(self) -> None:
        for module in (sklearn.linear_model, _logistic):
            for name in ("LogisticRegression", "LogisticRegressionCV"):
                setattr(module, name, getattr(fastlogit, name))


if __name__ == "__main__":
    tests = ["--pyargs", "sklearn.linear_model.tests.test_logistic"]
    # Our own pytest settings, which make errors of warnings, are not theirs.
    settings = ["-o", "filterwarnings=", "-o", "addopts=", "-p", "no:cacheprovider"]
    sys.exit(pytest.main([*tests, *settings, *sys.argv[1:]], plugins=[Swap()]))
