"""Handwritten digits by Newton's method, L-BFGS and SGD: one objective, three ways down."""

import warnings

import matplotlib.pyplot as plt
from fastlogit import LogisticRegression, plot
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X / 16, y, stratify=y, random_state=0)

fits, accuracy = [], {}
for solver, max_iter in [("newton", None), ("lbfgs", None), ("sgd", 30)]:
    with warnings.catch_warnings():
        if solver == "sgd":
            # It gains digits slowly, so it gets 30 epochs, and would warn that those are too few.
            warnings.simplefilter("ignore", ConvergenceWarning)
        clf = LogisticRegression(solver=solver, max_iter=max_iter).fit(X_train, y_train)
    fits.append(clf)
    accuracy[solver], report = clf.score(X_test, y_test), clf.report_
    print(
        f"{solver:<7} {report.seconds * 1000:6.0f} ms {report.iterations:4} iterations   "
        f"objective {report.objective:.2f}   test accuracy {accuracy[solver]:.3f}"
    )

minimum = LogisticRegression(tol=1e-10).fit(X_train, y_train).report_.objective
plot.convergence(*fits, minimum=minimum)
plt.show()
