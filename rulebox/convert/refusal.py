"""What to tell the owner of a model that has no exact rules."""

from rulebox.convert.estimator_view import EstimatorView
from rulebox.rules import InputError, printable

IMITATE = (
    "For short rules that imitate any model, add its predictions to your table and run: "
    "rulebox imitate DATA --predictions COL -o imitation.json"
)
_MODELS = (
    "rulebox opens its own estimators; scikit-learn's classifying trees, forests and gradient "
    "boosting, IsolationForest, LogisticRegression, NearestCentroid, EllipticEnvelope and KMeans; "
    "the classifiers of XGBoost and LightGBM; and pyod's IForest and HBOS. It opens no subclass"
)
_STEPS = (
    "A model may follow StandardScaler, MinMaxScaler, RobustScaler or MaxAbsScaler, and most may "
    "follow SimpleImputer, OneHotEncoder, OrdinalEncoder, ColumnTransformer, PCA and a selector"
)


def unsupported(view: EstimatorView, role: str) -> InputError:
    name, module = printable(view.name), printable(view.path.rpartition(".")[0])
    origin = "" if module == "builtins" else f" (from {module})"
    supported = _MODELS if role == "model" else _STEPS
    return InputError(f"{name}{origin} is not a supported {role}. {supported}. {IMITATE}")
