"""Readable rules that run the same in the model, the report, SQL and Python.

The names listed in ``__all__``, and the types they return, are the whole public interface.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from rulebox.audit.diff import diff_rules as diff_rules
    from rulebox.audit.imitation import imitate as imitate
    from rulebox.audit.importance import feature_importance as feature_importance
    from rulebox.audit.lime_comparison import compare_lime as compare_lime
    from rulebox.audit.reasons import explain_rows as explain_rows
    from rulebox.audit.recounting import recount as recount
    from rulebox.audit.verify.verification import verify_exports as verify_exports
    from rulebox.convert.converters import to_rules as to_rules
    from rulebox.export.dbt import to_dbt as to_dbt
    from rulebox.export.polars import to_polars as to_polars
    from rulebox.export.python import to_python as to_python
    from rulebox.export.sql import to_sql as to_sql
    from rulebox.files.models import load_rules as load_rules
    from rulebox.files.models import save_rules as save_rules
    from rulebox.learn import BoxClassifier as BoxClassifier
    from rulebox.learn import BoxDetector as BoxDetector
    from rulebox.learn import DensityBoxDetector as DensityBoxDetector
    from rulebox.learn import GalaxyClassifier as GalaxyClassifier
    from rulebox.learn import LeavePClassesOut as LeavePClassesOut
    from rulebox.learn import SphereClassifier as SphereClassifier
    from rulebox.learn import SphereDetector as SphereDetector
    from rulebox.learn import evaluate as evaluate
    from rulebox.report.figures.regions import plot_rules as plot_rules
    from rulebox.report.page import to_html as to_html
    from rulebox.rules.ruleset import RuleSet as RuleSet

# Loaded on first use: scikit-learn alone takes longer to import than most commands take to run.
_MODULE_OF = {
    "BoxClassifier": "learn",
    "BoxDetector": "learn",
    "DensityBoxDetector": "learn",
    "GalaxyClassifier": "learn",
    "LeavePClassesOut": "learn",
    "RuleSet": "rules.ruleset",
    "SphereClassifier": "learn",
    "SphereDetector": "learn",
    "compare_lime": "audit.lime_comparison",
    "diff_rules": "audit.diff",
    "evaluate": "learn",
    "explain_rows": "audit.reasons",
    "feature_importance": "audit.importance",
    "imitate": "audit.imitation",
    "load_rules": "files.models",
    "plot_rules": "report.figures.regions",
    "recount": "audit.recounting",
    "save_rules": "files.models",
    "to_dbt": "export.dbt",
    "to_html": "report.page",
    "to_polars": "export.polars",
    "to_python": "export.python",
    "to_rules": "convert.converters",
    "to_sql": "export.sql",
    "verify_exports": "audit.verify.verification",
}

__all__ = list(_MODULE_OF)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'rulebox' has no attribute {name!r}")
        return getattr(import_module(f"rulebox.{_MODULE_OF[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
