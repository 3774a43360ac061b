"""What to tell the owner of a model that has no exact rules."""

from rulebox.convert.estimator_view import EstimatorView
from rulebox.rules import InputError, printable

_SUPPORTED = (
    "rulebox converts its own estimators and DecisionTreeClassifier, but not their subclasses: "
    "alone, in a search such as GridSearchCV, or behind StandardScaler, MinMaxScaler, "
    "RobustScaler or MaxAbsScaler. A tree may also follow SimpleImputer, OneHotEncoder, "
    "OrdinalEncoder and ColumnTransformer"
)
_INSTEAD = (
    "For any other model, add its predictions to your table and fit rules on them: "
    "rulebox fit DATA --label PREDICTIONS -o model.pkl"
)


def unsupported(view: EstimatorView, role: str) -> InputError:
    name, module = printable(view.name), printable(view.path.rpartition(".")[0])
    origin = "" if module == "builtins" else f" (from {module})"
    return InputError(f"{name}{origin} is not a supported {role}. {_SUPPORTED}. {_INSTEAD}")
