"""The warnings that fastlogit adds to scikit-learn's."""

from sklearn.exceptions import ConvergenceWarning


class SeparationWarning(ConvergenceWarning):
    """Unpenalised columns separate the classes, so the best coefficients are infinite."""
