"""Save a pipeline, and its own answers, under the scikit-learn release that runs this script."""

import json
import pickle
from pathlib import Path

import numpy as np
import sklearn
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier

if sklearn.__version__.startswith("1.0"):
    steps = [OrdinalEncoder(), SimpleImputer(strategy="constant", fill_value=-5)]
    seen, unseen = [1.0] * 9 + [2.0] * 9 + [np.nan], []
else:
    steps = [OneHotEncoder(handle_unknown="warn", min_frequency=5)]
    seen, unseen = [1.0] * 9 + [2.0] * 9 + [3.0], [4.0]
model = make_pipeline(*steps, DecisionTreeClassifier(random_state=0, class_weight="balanced"))
model.fit(np.c_[seen], [0] * 18 + [1])
rows = [1.0, 2.0, seen[-1], *unseen]
path = Path(__file__).with_name(f"{sklearn.__version__}.pkl")
path.write_bytes(pickle.dumps(model))
answers = {"rows": [None if row != row else row for row in rows]}
answers["labels"] = model.predict(np.c_[rows]).tolist()
path.with_suffix(".json").write_text(json.dumps(answers) + "\n")
