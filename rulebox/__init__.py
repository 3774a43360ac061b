"""Readable rules that run the same in the model, the report, SQL and Python.

The names listed in ``__all__``, and the types they return, are the whole public interface.
"""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rulebox.rules.ruleset import RuleSet as RuleSet
from rulebox.rules.ruleset import Services

__version__ = "0.2.0"

if TYPE_CHECKING:
    from rulebox.audit import to_html as to_html
    from rulebox.evaluation.protocols import evaluate as evaluate
    from rulebox.explain.diff import diff_rules as diff_rules
    from rulebox.explain.edits import recount as recount
    from rulebox.explain.importance import feature_importance as feature_importance
    from rulebox.explain.lime import compare_lime as compare_lime
    from rulebox.explain.reasons import explain_rows as explain_rows
    from rulebox.export.dbt import to_dbt as to_dbt
    from rulebox.export.polars import to_polars as to_polars
    from rulebox.export.python import to_python as to_python
    from rulebox.export.sql.forms import to_sql as to_sql
    from rulebox.files.models import load_rules as load_rules
    from rulebox.files.models import save_rules as save_rules
    from rulebox.files.models import to_rules as to_rules
    from rulebox.learn.density.detector import DensityBoxDetector as DensityBoxDetector
    from rulebox.learn.estimators import BoxClassifier as BoxClassifier
    from rulebox.learn.estimators import BoxDetector as BoxDetector
    from rulebox.learn.estimators import SphereClassifier as SphereClassifier
    from rulebox.learn.estimators import SphereDetector as SphereDetector
    from rulebox.learn.folds import LeavePClassesOut as LeavePClassesOut
    from rulebox.learn.imitation import imitate as imitate
    from rulebox.learn.spheres.galaxy import GalaxyClassifier as GalaxyClassifier
    from rulebox.report.figures.plots import plot_rules as plot_rules
    from rulebox.verify.verification import verify_exports as verify_exports

# Loaded on first use: scikit-learn alone takes longer to import than most commands take to run.
_MODULE_OF = {
    "BoxClassifier": "learn.estimators",
    "BoxDetector": "learn.estimators",
    "DensityBoxDetector": "learn.density.detector",
    "GalaxyClassifier": "learn.spheres.galaxy",
    "LeavePClassesOut": "learn.folds",
    "RuleSet": "rules.ruleset",
    "SphereClassifier": "learn.estimators",
    "SphereDetector": "learn.estimators",
    "compare_lime": "explain.lime",
    "diff_rules": "explain.diff",
    "evaluate": "evaluation.protocols",
    "explain_rows": "explain.reasons",
    "feature_importance": "explain.importance",
    "imitate": "learn.imitation",
    "load_rules": "files.models",
    "plot_rules": "report.figures.plots",
    "recount": "explain.edits",
    "save_rules": "files.models",
    "to_dbt": "export.dbt",
    "to_html": "audit",
    "to_polars": "export.polars",
    "to_python": "export.python",
    "to_rules": "files.models",
    "to_sql": "export.sql.forms",
    "verify_exports": "verify.verification",
}

__all__ = list(_MODULE_OF)


def _on_first_use(module: str, name: str) -> Callable[[RuleSet], Any]:
    return lambda rules: getattr(import_module(f"rulebox.{module}"), name)(rules)


RuleSet.services = Services(
    evaluator=_on_first_use("engine.evaluator", "Evaluator"),
    text=_on_first_use("report.describe.model", "model_text"),
    html=_on_first_use("report.describe.model", "notebook_html"),
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'rulebox' has no attribute {name!r}")
        return getattr(import_module(f"rulebox.{_MODULE_OF[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
