"""The rule set as data, and its file."""

from rulebox.rules.bodies import (
    Body,
    OrderedList,
    Outcome,
    Plane,
    Regions,
    Rule,
    Score,
    Scored,
    Support,
    Vote,
    body_of,
)
from rulebox.rules.errors import InputError, listed, require_distinct
from rulebox.rules.features import (
    CATEGORY_TYPES,
    QUANTILE_LEVELS,
    TRUTHS,
    Categories,
    Condition,
    Feature,
    Interval,
    Missing,
    Reference,
    Tidying,
    Window,
    admits_missing,
    derived_feature,
    requirement_text,
)
from rulebox.rules.formula import (
    OPERATIONS,
    Formula,
    Operation,
    Operator,
    calculate,
    formula_inputs,
    formula_text,
    linear_formula,
    linear_terms,
    parse_formula,
    with_inputs,
)
from rulebox.rules.limits import (
    MAX_BOUND_MARGIN,
    MAX_FEATURES,
    MAX_VALUE,
    MAX_WHOLE_CATEGORY,
    MAX_WINDOW_ROWS,
    SCALE_RANGE,
    THRESHOLD_RANGE,
    WEIGHT_RANGE,
)
from rulebox.rules.provenance import (
    IMITATION,
    MISSING_MARKS,
    RECOUNTED,
    Acceptance,
    Answers,
    Coverage,
    Note,
    Provenance,
    Reading,
    Task,
    only_notes,
    without_notes,
)
from rulebox.rules.regions import Axes, Box, Region, Scaling, Shape, Sphere
from rulebox.rules.rulefile import (
    MODEL_FORMAT,
    MODEL_VERSION,
    decode_rules,
    encode_rules,
    refuse_newer,
    rules_hash,
)
from rulebox.rules.ruleset import (
    RuleSet,
    as_measured,
    check_alarm,
    check_edit,
    edit_remarks,
    fields_without_figures,
    labels_are_disjoint,
    order_remarks,
    require_rule_set,
    series_remarks,
    tidying_remarks,
    with_averages,
    with_edits,
    with_same_evidence,
    without_rejection_rate,
)
from rulebox.rules.scoring import LEAF, Average, Linear, Link, Means, Scoring, Split, Sum, Tree
from rulebox.rules.values import (
    Floats,
    Frozen,
    Metric,
    Value,
    counted,
    number_text,
    printable,
    printable_lines,
    value_text,
)
