"""Section 4.5 of the box paper: LIME on a support vector classifier for Iris setosa, against a box.

The paper explains four flowers, and finds that LIME needs seven conditions where the box needs
four, and that it uses one of them both for and against setosa.
"""

from collections import defaultdict

import numpy as np
from lime.lime_tabular import LimeTabularExplainer
from sklearn.datasets import load_iris
from sklearn.svm import SVC

import rulebox

iris = load_iris()
X, is_setosa, names = iris.data, iris.target == 0, iris.feature_names
# As in the paper, half of the target class is held out. The classifier also needs counterexamples.
train = np.arange(len(X)) % 2 == 0

svc = SVC().fit(X[train], is_setosa[train])
# A wide kernel finds one mode in each feature, and so gives one box, as the paper has.
detector = rulebox.DensityBoxDetector(bandwidth=1.0).fit(X[train & is_setosa])
rules = rulebox.to_rules(detector, features=names)
for model, answers in (("SVC", svc.predict(X[~train])), ("Box", rules.accepts(X[~train]))):
    print(f"{model}: {np.sum(answers == is_setosa[~train])} of {np.sum(~train)} test flowers right")

print("\nThe box, for every flower:")
conditions = [condition for rule in rules.rules for condition in rule.region.conditions]
for condition in conditions:
    print(f"  {condition.low} <= {condition.feature} <= {condition.high}")

lime = LimeTabularExplainer(X[train], mode="regression", feature_names=names, random_state=0)
flowers = np.flatnonzero(~train & is_setosa)
signs = defaultdict(set)
for count, flower in enumerate(flowers, start=1):
    terms = lime.explain_instance(X[flower], svc.decision_function).as_list()
    for condition, weight in terms:
        signs[condition].add(weight > 0)
    if count <= 4:
        print(f"\nLIME, for flower {flower}:")
        print("\n".join(f"  {weight:+.3f}  {condition}" for condition, weight in terms))
    if count in (4, len(flowers)):
        both = [condition for condition, seen in signs.items() if len(seen) == 2]
        print(f"\nAfter {count} flowers: LIME {len(signs)} conditions, the box {len(conditions)}")
        print(f"Used both for and against setosa: {', '.join(both) or 'none'}")
