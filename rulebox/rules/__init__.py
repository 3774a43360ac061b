"""What a rule means, its evaluation and its JSON form."""

from rulebox.rules.conditions import Categories, Condition, Interval, Missing, admits_missing
from rulebox.rules.disjoint import labels_are_disjoint
from rulebox.rules.errors import InputError, listed, require_distinct
from rulebox.rules.evidence import (
    as_measured,
    edit_remarks,
    fields_without_figures,
    with_same_evidence,
    without_rejection_rate,
)
from rulebox.rules.features import (
    CATEGORY_TYPES,
    QUANTILE_LEVELS,
    Feature,
    Reference,
    derived_feature,
)
from rulebox.rules.formula import (
    Formula,
    Operation,
    Operator,
    formula_inputs,
    linear_formula,
    linear_terms,
    with_inputs,
)
from rulebox.rules.formula_syntax import formula_text, parse_formula
from rulebox.rules.limits import (
    MAX_BOUND_MARGIN,
    MAX_FEATURES,
    MAX_VALUE,
    MAX_WHOLE_CATEGORY,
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
    Provenance,
    Reading,
)
from rulebox.rules.regions import Box, Region, Scaling, Scored, Sphere
from rulebox.rules.regions.lowered import OUT_OF_RANGE_MARGIN, Lowered, slacks
from rulebox.rules.rulefile import (
    MODEL_FORMAT,
    MODEL_VERSION,
    decode_rules,
    encode_rules,
    refuse_newer,
    rules_hash,
)
from rulebox.rules.ruleset import Plane, Rule, RuleSet, Vote, require_rule_set
from rulebox.rules.scoring import Linear, Link, Scoring, Split, Sum, Tree
from rulebox.rules.trees import LEAF, Means
from rulebox.rules.values import Floats, Frozen, Metric, Value
from rulebox.rules.wording import (
    counted,
    number_text,
    printable,
    printable_lines,
    requirement_text,
    value_text,
)
