"""Probability maps of four clusters: a stronger L1 or L2 penalty makes a less certain model."""

import matplotlib.pyplot as plt
from fastlogit import LogisticRegression, plot
from sklearn.datasets import make_blobs

# The clusters overlap, so that the fit without a penalty has a finite optimum.
centres = [(-1, -1), (-1, 1), (1, -1), (1, 1)]
X, y = make_blobs(80, centers=centres, cluster_std=0.7, random_state=1)

_, axes = plt.subplots(2, 4, figsize=(13, 6.5), sharex=True, sharey=True, layout="constrained")
confidence = {}
for row, kind in zip(axes, ("l1", "l2"), strict=True):
    for ax, strength in zip(row, (0, 3, 5, 10), strict=True):
        clf = LogisticRegression.from_strengths(**{kind: strength}).fit(X, y)
        confidence[kind, strength] = clf.predict_proba(X).max(axis=1).mean()
        print(f"{kind} = {strength:>2}: mean top probability {confidence[kind, strength]:.2f}")
        plot.probability_map(clf, X, y, ax=ax).set_title(f"{kind.upper()} strength {strength}")
        ax.label_outer()
        ax.get_legend().set_visible(ax is axes[0, 0])
plt.show()
