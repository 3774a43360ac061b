"""Reasons, importance, the LIME comparison, verification and diff."""

from rulebox.audit.changes import Change, Edit, fixed_columns, measure_text
from rulebox.audit.checks import Check, Input, Share
from rulebox.audit.contributions import Contribution, RowScore
from rulebox.audit.diff import ChangedRule, Flips, Move, RuleDiff, diff_rules, find_flips
from rulebox.audit.edits import edited, feature_named
from rulebox.audit.imitation import imitation_of
from rulebox.audit.importance import (
    Importance,
    Ranking,
    Score,
    feature_importance,
)
from rulebox.audit.lime_comparison import (
    ComparedRow,
    LimeComparison,
    LimeSummary,
    Plan,
    run_comparison,
    true_reasons,
)
from rulebox.audit.lime_runner import LimeExplanation
from rulebox.audit.reasons import Candidate, RowReasons, explain_rows
from rulebox.audit.recounting import recount
from rulebox.audit.shape_measures import sphere_terms, stored_references
