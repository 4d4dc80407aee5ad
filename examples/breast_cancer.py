"""Choose C by cross-validation, test the model, and read its five largest odds ratios."""

import matplotlib.pyplot as plt
import numpy as np
from fastlogit import LogisticRegressionCV, plot
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

data = load_breast_cancer()
X_train, X_test, y_train, y_test = train_test_split(
    data.data, data.target_names[data.target], test_size=0.25, stratify=data.target, random_state=0
)
scaler, search = StandardScaler(), LogisticRegressionCV(Cs=20, cv=5)
pipeline = make_pipeline(scaler, search).fit(X_train, y_train)

malignant = pipeline.predict_proba(X_test)[:, 1]
auc, loss = roc_auc_score(y_test, malignant), log_loss(y_test, malignant)
print(f"C {search.C_[0]:.5f}, test ROC AUC {auc:.4f}, test log loss {loss:.4f}")

# The model saw scaled columns, so each odds ratio is for one standard deviation.
summary = search.summary(scaler.transform(X_train), y_train, feature_names=data.feature_names)
print("The odds of malignancy grow most with:")
for j in 1 + np.argsort(-summary.odds_ratio[1:])[:5]:
    print(f"  {summary.names[j]:<24} x {summary.odds_ratio[j]:.2f}")

_, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
plot.cv_curve(search, ax=left)
plot.odds_ratios(summary, top=5, ax=right)
plt.show()
