"""How large a rule set and its numbers may be."""

from collections.abc import Sequence

import numpy as np

from rulebox.rules.errors import InputError, require

# A value beyond this, infinity included, satisfies no condition and lies in no sphere.
MAX_VALUE = 1e50

# Within these ranges no step of a distance or a margin overflows, which some databases treat as
# an error. Weights and thresholds may also be exactly zero.
SCALE_RANGE = (1e-100, 1e100)
MAX_BOUND_MARGIN = 1_000.0
WEIGHT_RANGE = (1e-75, 1e75)
THRESHOLD_RANGE = (1e-200, 1e200)
MAX_COEFFICIENT = 1e100

# Whole-number categories below this stay distinct when widened to float64.
MAX_WHOLE_CATEGORY = 2**53

MAX_FEATURES = 20_000
MAX_RULES = 50_000
MAX_REASONS = 10
MAX_REASON_LENGTH = 1_000
MAX_FILE_BYTES = 512 * 2**20

MAX_TERMS = 100_000
MAX_LEAVES = 5_000_000
MAX_TREE_DEPTH = 500
# Every class's sum is compared with every other's.
MAX_SUMS = 1_000

MAX_FORMULA_OPERATIONS = 200
# The guards of a product repeat its operands, so SQL grows threefold with each one nested.
MAX_NESTED_PRODUCTS = 5

# SQL names every row of a window.
MAX_WINDOW_ROWS = 200
MAX_ALARM_ROWS = 100_000

# What reading and converting someone else's model may cost.
MAX_NESTING = 32
MAX_PICKLE_OPCODES = 3_000_000
MAX_SKOPS_VALUES = 20_000_000
MAX_PIPELINE_STEPS = 1_000
MAX_TRANSFORMED_COLUMNS = 500_000
MAX_ENCODED_CATEGORIES = 50_000
MAX_BINS = 2_000
MAX_TREE_CONDITIONS = 2_000_000

TOO_DEEP = f"a rule file may nest its parameters {MAX_NESTING} deep, and no deeper"


def within(bounds: tuple[float, float], *numbers: float) -> bool:
    return all(bounds[0] <= number <= bounds[1] for number in numbers)


def check_file_size(size: int) -> None:
    require(
        size <= MAX_FILE_BYTES,
        f"a model file may hold {MAX_FILE_BYTES // 2**20} MiB, before and after decompression, "
        "and this one is larger; save a smaller model, without its data",
    )


def check_vector(what: str, vector: Sequence[float], length: int, most: float) -> None:
    require(len(vector) == length, f"{what} must have {length} entries, not {len(vector)}")
    require(set(map(type, vector)) == {float}, f"{what} must hold plain floats")
    require((np.abs(vector) <= most).all(), f"{what} must lie within ±{most:g}")


def check_alarm(alarm: object) -> None:
    match alarm:
        case None:
            return
        case (bool(), _) | (_, bool()):
            pass
        case (int(least), int(span)) if 1 <= least <= span <= MAX_ALARM_ROWS:
            return
    raise InputError(
        "an alarm is two whole numbers K and N, for K rejected rows of the last N, with K from 1 "
        f"to N and N at most {MAX_ALARM_ROWS:,}; not {alarm!r}"
    )


def check_nesting(value: object, depth: int = 1) -> None:
    if isinstance(value, dict | list):
        require(depth <= MAX_NESTING, TOO_DEEP)
        for inner in value.values() if isinstance(value, dict) else value:
            check_nesting(inner, depth + 1)
