"""Pass or fail by hours of study: one outlier moves a straight line's boundary, but not ours."""

import matplotlib.pyplot as plt
import numpy as np
from fastlogit import LogisticRegression, plot

# Made-up students, whose chance of passing is even at six hours.
rng = np.random.default_rng(0)
hours = rng.uniform(0, 10, 30)
passed = hours + rng.logistic(size=30) > 6

cases = {
    "30 students": (hours, passed),
    "and one who passed after 40 hours": (np.append(hours, 40), np.append(passed, True)),
}
_, axes = plt.subplots(1, 2, figsize=(11, 4), sharey=True, layout="constrained")
boundaries = []
for ax, (title, (x, y)) in zip(axes, cases.items(), strict=True):
    X, result = x[:, None], np.where(y, "pass", "fail")
    clf = LogisticRegression(C=np.inf).fit(X, result)
    if not boundaries:
        print(clf.summary(X, result, feature_names=["hours"]), end="\n\n")
    slope, height = np.polyfit(x, y, 1)
    ours, straight = -clf.intercept_[0] / clf.coef_[0, 0], (0.5 - height) / slope
    boundaries.append((ours, straight))
    print(f"{title}: even odds at {ours:.2f} hours, by a straight line at {straight:.2f}")

    plot.probability_curve(clf, X, result, ax=ax)
    ax.lines[0].set_label(f"logistic: even at {ours:.2f}")
    ax.axline((0, height), slope=slope, color="tab:red", label=f"straight: even at {straight:.2f}")
    ax.set(title=title, xlabel="hours of study", ylim=(-0.1, 1.1))
    ax.legend(loc="lower center", bbox_to_anchor=(0.78, 0.12))
plt.show()
