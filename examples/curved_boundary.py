"""A linear model draws a curved boundary once it has splines and their interactions."""

import matplotlib.pyplot as plt
from fastlogit import LogisticRegressionCV, plot
from sklearn.datasets import make_moons
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer

X, y = make_moons(1000, noise=0.25, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

models = {
    "plain columns": LogisticRegressionCV(),
    "splines and interactions": make_pipeline(
        SplineTransformer(n_knots=5),
        PolynomialFeatures(interaction_only=True, include_bias=False),
        LogisticRegressionCV(),
    ),
}
_, axes = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
accuracy = {}
for ax, (name, model) in zip(axes, models.items(), strict=True):
    accuracy[name] = model.fit(X_train, y_train).score(X_test, y_test)
    print(f"{name}: test accuracy {accuracy[name]:.3f}")
    plot.probability_map(model, X_test, y_test, ax=ax).set_title(name)
plt.show()
