"""Compare the rules with the model that they came from: live, or through its saved answers."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.convert.assembly import FLOAT32_COLUMNS
from rulebox.convert.pipelines import encoded_columns, steps_of
from rulebox.convert.stages import Encode, Monotone, TracedColumn
from rulebox.engine.columns import Columns, is_missing, is_missing_value
from rulebox.engine.evaluator import evaluator, with_derived
from rulebox.export.hard_rows.rows import HardRows, TrialRows
from rulebox.export.hard_rows.space import HUGE, Space
from rulebox.rules import (
    MAX_VALUE,
    Feature,
    Floats,
    InputError,
    Linear,
    RuleSet,
    Scoring,
    Task,
    Value,
    counted,
    value_text,
)
from rulebox.verify.results import Findings, RunningCheck

SOURCE = "Source model"
_PYOD_MODELS = ("IForest", "HBOS")
_XGBOOST_MODELS = ("XGBoost", "XGBClassifier", "XGBRFClassifier", "XGBRegressor", "XGBRFRegressor")
_FLOAT32_ROUNDING = 2.0**-24
# As a share of its terms. It is generous, since an SVC adds up its support vectors one by one.
_FLOAT64_ROUNDING = 1e-10
_FLOAT32_DIGITS = 9
_ROWS_FOR_DIGITS = 2_000
ZEROS_WARNING = (
    "The predictions agree once every zero is taken for missing, as XGBoost takes it in a sparse "
    "matrix. Add --zeros-missing (zeros_missing=True in Python)."
)
# Each column that the last step of a pipeline is given, after the name of its input.
_Given = Sequence[tuple[str, TracedColumn]]
_Saved = NDArray[np.object_]


def check_live_model(model: Any, space: Space, hard: HardRows, findings: Findings) -> None:
    trial, features = hard.trial, space.rules.column_features
    given = [
        (features[column.source].name, column)
        for column in encoded_columns(model, len(features))
        if isinstance(column.source, int)
    ]
    curved = [
        (name, column)
        for name, column in given
        if column.has(Monotone) and name in space.axis and name not in space.pools
    ]
    if cause := _rounding(model, space.rules):
        trial = trial.take(~hard.delicate)
        findings.notes.append(
            f"{cause}, surfaces and ties agree with the source model only within rounding, "
            "so it was compared a millionth of the way to either side of them."
        )
    if curved:
        trial = _off_the_bounds(space, trial, {name for name, _ in curved})
        findings.notes.append(
            "Machines round a curve such as a logarithm differently, so behind one the source "
            "model was compared a millionth to either side of each bound."
        )
    # Rules give no score past their limit, and a huge term swamps all the others in a sum.
    limit = HUGE if cause else MAX_VALUE
    if space.rules.scoring and (huge := _beyond(limit, space, trial)).any():
        trial = trial.take(~huge)
        findings.notes.append(
            f"No agreement with the source model is promised beyond ±{limit:g}, so it was not "
            f"compared on {counted(int(huge.sum()), 'hard row')}."
        )
    tally, refused = findings.tally(SOURCE, "predict"), 0
    is_xgboost = steps_of(model)[-1].key.startswith("xgboost.")
    fillers = _fillers(given, features)
    for oddities, rows in _by_oddities(space, trial, curved).items():
        group = trial.take(np.array(rows))
        # XGBoost means to refuse an unseen category, but takes some for the next that it knows.
        if is_xgboost and oddities and np.isnan(space.rules.score(group.columns)).all():
            refused += len(group)
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                answers = model.predict(_model_input(model, group, fillers))
        except (ValueError, TypeError):
            if not oddities:
                raise
            refused += len(group)
        else:
            compare_answers(tally, group, np.ravel(answers).tolist())
    if refused:
        findings.notes.append(
            f"The source model refuses {counted(refused, 'hard row')} with a missing value, a huge "
            "number or an unseen category, so it has no answer to compare there."
        )


def _off_the_bounds(space: Space, trial: TrialRows, names: set[str]) -> TrialRows:
    arrays = dict(trial.columns.arrays)
    for name in sorted(names):
        sizes = np.abs(np.nan_to_num(arrays[name])).clip(min=1e-3)
        arrays[name] = arrays[name] + space.rng.choice([-1e-6, 1e-6], len(trial)) * sizes
    return replace(trial, columns=Columns(arrays, len(trial)))


def _beyond(limit: float, space: Space, trial: TrialRows) -> NDArray[np.bool_]:
    numbers = [name for name in space.names if name not in space.pools]
    return np.asarray((np.abs(trial.columns.select(numbers).numbers()) > limit).any(axis=1))


def _rounding(model: Any, rules: RuleSet) -> str | None:
    """Why the source model's arithmetic is not the rules' own, if it is not."""
    if steps_of(model)[-1].key.startswith("rulebox."):
        return "Behind a scaler" if len(steps_of(model)) > 1 else None
    summed = rules.scoring.features if rules.scoring else rules.names
    if rules.weighted_features or any(f.name in summed for f in rules.derived_features):
        return "As it adds in another order"
    return None


class SavedAnswers:
    """Compares the source model's saved answers with those of the rules, a batch at a time.

    A column of probabilities may be of either of two classes, but of the same one in every row.
    """

    def __init__(self, rules: RuleSet, findings: Findings) -> None:
        self._findings, self._first_class = findings, _first_class(rules)
        self._as_first_class = RunningCheck(SOURCE, "scores", lambda: None)
        self._empty: Counter[str] = Counter()

    def compare(self, trial: TrialRows, predictions: _Saved | None, scores: _Saved | None) -> None:
        findings = self._findings
        if predictions is not None:
            compared, answers = self._answered(trial, predictions, "prediction")
            tally = findings.tally(SOURCE, "predictions")
            earlier = tally.mismatches
            compare_answers(tally, compared, answers)
            is_sparse = zeros_explain(compared, answers, tally.mismatches - earlier)
            if is_sparse and ZEROS_WARNING not in findings.warnings:
                findings.warnings.append(ZEROS_WARNING)
        if scores is not None:
            compared, numbers = self._answered(trial, scores, "score")
            compare_numbers(findings.tally(SOURCE, "scores"), compared, numbers)
            if self._first_class is not None:
                compare_numbers(self._as_first_class, compared, numbers, of_first_class=True)

    def conclude(self) -> None:
        findings, other = self._findings, self._as_first_class
        if other.rows and other.mismatches < findings.tally(SOURCE, "scores").mismatches:
            findings.tallies[SOURCE, "scores"] = other
            findings.notes.append(
                f"The saved scores were read as the probability of class {self._first_class!r}, "
                "the model's first. Check that your column is meant to hold that."
            )
        for noun, rows in (+self._empty).items():
            findings.warnings.append(f"The {noun} is empty in {counted(rows, 'row')}.")

    def _answered(self, trial: TrialRows, saved: _Saved, noun: str) -> tuple[TrialRows, list[Any]]:
        answered = np.array([each is not None and each == each for each in saved], dtype=bool)
        self._empty[noun] += int((~answered).sum())
        return trial.take(answered), saved[answered].tolist()


def _first_class(rules: RuleSet) -> Value | None:
    """Where the rules give the probability of the second of two classes, the other one."""
    scoring = rules.scoring
    if not (scoring and scoring.link and scoring.link.is_probability) or scoring.regression:
        return None
    labels = (*rules.labels, rules.rejected_label)
    return next((label for label in labels if label != scoring.sums[-1].label), None)


def compare_answers(tally: RunningCheck, trial: TrialRows, answers: Sequence[Any]) -> None:
    """A detector answers +1 for an accepted row, or 0 if it is pyod's. Its rules give a label."""
    rules = trial.rules
    labels = [*rules.labels, rules.rejected_label]
    if rules.scoring and rules.scoring.regression and set(answers).isdisjoint(labels):
        compare_numbers(tally, trial, answers)
        return
    distinct = {answer: _spellings(answer) for answer in set(answers)}
    yes, no = (0, 1) if rules.provenance.method in _PYOD_MODELS else (1, -1)
    if rules.task is Task.DETECT and all(s & {yes, no} for s in distinct.values()):
        tally.add(trial, {"accepted": [yes in distinct[answer] for answer in answers]})
        return
    meant = {
        answer: answer if answer in labels else next((x for x in labels if x in spellings), answer)
        for answer, spellings in distinct.items()
    }
    tally.add(trial, {"label": [meant[answer] for answer in answers]})


@np.errstate(all="ignore")
def compare_numbers(
    tally: RunningCheck, trial: TrialRows, given: Sequence[Any], *, of_first_class: bool = False
) -> None:
    """Compare values, probabilities or scores, within the rounding of the source and its digits."""
    rules = trial.rules
    if (scoring := rules.scoring) is None or len(scoring.sums) > 2:
        raise InputError(
            f"the rules of this {rules.provenance.method} give a row no single number to compare; "
            "give its answers with --predictions COL (predictions= in Python)"
        )
    try:
        saved = np.array(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"the source model's scores or values must be numbers: {error}") from None
    sums = evaluator(rules).sums(trial.columns)[:, -1]
    is_narrow = rules.provenance.method in _XGBOOST_MODELS or _are_float32(saved)
    room = _sum_rounding(rules, scoring, trial.columns, is_narrow)
    if scoring.link and scoring.link.then:
        # A calibration is given a probability, in which large log-odds have few digits left.
        room += (_FLOAT32_ROUNDING if is_narrow else 2.0**-52) * np.exp(sums.clip(0, 40))
    shown = np.array([sums, sums - room, sums + room])
    if scoring.link:
        shown = scoring.link.of(shown)
    ours, *ends = 1 - shown if of_first_class else shown
    # What is taken from 1 is rounded as 1 is, however little is left.
    size = 1.0 if of_first_class else np.abs(saved)
    slack = _digit_rounding(saved, ours) + 1e-12 * size
    if is_narrow:
        slack += 4 * _FLOAT32_ROUNDING * size
    agrees = (np.fmin(*ends) - slack <= saved) & (saved <= np.fmax(*ends) + slack)
    gaps = np.abs(saved - ours)
    tally.largest_gap = float(np.max(gaps, initial=tally.largest_gap, where=np.isfinite(gaps)))
    name = "value" if scoring.regression else scoring.link.name if scoring.link else "score"
    expected = [number if number == number else None for number in ours.tolist()]
    tally.add(trial, {name: np.where(agrees, ours, saved).tolist()}, {name: expected})


def _are_float32(saved: Floats) -> bool:
    """Whether all are, and some too long to be so by chance, as a half or a whole number is."""
    return bool((saved.astype(np.float32) == saved).all() and _digits(saved)[0] > _FLOAT32_DIGITS)


def _sum_rounding(rules: RuleSet, scoring: Scoring, columns: Columns, is_narrow: bool) -> Floats:
    """For each row, how far the source's own sum may lie from that of the rules."""
    total, columns = scoring.sums[-1], with_derived(rules.derived_features, columns)
    size = np.full(columns.rows, abs(total.base))
    for term in total.terms:
        if isinstance(term, Linear):
            values = np.abs(np.nan_to_num(columns[term.feature]))
            size += abs(term.weight) * (values + abs(term.origin))
        else:
            size += max(map(abs, term.weights))
    share = (len(total.terms) + 2) * _FLOAT32_ROUNDING if is_narrow else _FLOAT64_ROUNDING
    return np.asarray(size * share / scoring.divisor)


def _digits(saved: Floats) -> tuple[int, int]:
    """The most significant digits, and the most decimals, that a saved number has."""
    numbers = saved[np.isfinite(saved)][:_ROWS_FOR_DIGITS].tolist()
    spelt = [Decimal(repr(number)).normalize().as_tuple() for number in numbers]
    digits = max((len(each.digits) for each in spelt), default=0)
    return digits, max([0, *(-int(each.exponent) for each in spelt)])


def _digit_rounding(saved: Floats, ours: Floats) -> Floats:
    """What saving with few digits may have lost. It is never so much that a label would pass."""
    digits, decimals = _digits(saved)
    last_digit = 10.0 ** (np.floor(np.log10(np.abs(saved))) + 1 - digits)
    most = 0.005 * np.abs(np.nan_to_num(ours)).max(initial=1.0)
    lost = np.minimum(np.maximum(last_digit, 10.0**-decimals) / 2, most)
    # A float32 is written with the fewest digits that tell it from its neighbours.
    return np.asarray(lost + (digits <= _FLOAT32_DIGITS) * 2 * _FLOAT32_ROUNDING * np.abs(saved))


def zeros_explain(trial: TrialRows, answers: Sequence[Any], mismatches: int) -> bool:
    """Whether XGBoost's answers differ because it was given these rows as a sparse matrix."""
    rules, columns = trial.rules, trial.columns
    if not mismatches or rules.provenance.method not in _XGBOOST_MODELS:
        return False
    arrays = {
        name: column if column.dtype == object else np.where(column == 0, np.nan, column)
        for name, column in columns.arrays.items()
    }
    tally = RunningCheck(SOURCE, "predictions", lambda: None)
    blanked = TrialRows.of(rules, Columns(arrays, columns.rows), trial.origins.tolist())
    compare_answers(tally, blanked, answers)
    return 10 * tally.mismatches < mismatches


def _spellings(answer: Any) -> set[object]:
    """A column of answers that mixes numbers with a word such as "unknown" is read as text."""
    try:
        return {answer, value_text(answer), float(answer)}
    except (TypeError, ValueError):
        return {answer}


def _by_oddities(
    space: Space, trial: TrialRows, curved: _Given
) -> dict[tuple[object, ...], list[int]]:
    """scikit-learn refuses a whole batch for one value, so rows go with others that share it."""
    oddities: list[list[object]] = [[] for _ in range(len(trial))]
    for name in space.names:
        column = trial.columns[name]
        if name in space.unseen:
            odd = is_missing(column) | np.array([v in space.unseen[name] for v in column], bool)
        else:
            odd = ~(np.abs(column) <= HUGE)
        for at in np.flatnonzero(odd).tolist():
            oddities[at].append((name, str(column[at])))
    for name, traced in curved:
        values, taken = traced.apply_checked(trial.columns[name])
        for at in np.flatnonzero(~(taken & (np.abs(values) <= HUGE))).tolist():
            oddities[at].append((name, str(values[at])))
    groups = defaultdict(list)
    for at, found in enumerate(oddities):
        groups[tuple(found)].append(at)
    return groups


def _model_input(model: Any, trial: TrialRows, fillers: Mapping[str, object]) -> Any:
    """Every column that the model was fitted on, in the kind of table that it was fitted on."""
    arrays = {f.name: _column(trial, f, fillers[f.name]) for f in trial.rules.column_features}
    narrow = trial.rules.provenance.parameters.get(FLOAT32_COLUMNS, ())
    for name in (trial.rules.column_features[at].name for at in narrow):
        arrays[name] = arrays[name].astype(np.float32)
    if not hasattr(model, "feature_names_in_"):
        matrix = np.column_stack(list(arrays.values()))
        return matrix.astype(np.float32) if narrow and matrix.dtype != object else matrix
    if type(model).__module__ == "rulebox":
        return arrays
    if steps_of(model)[0].key.startswith(("xgboost.", "lightgbm.")):
        return _with_categories(arrays, trial.rules.column_features)
    import narwhals as nw

    if find_spec("pandas"):
        return nw.from_dict(arrays, backend="pandas").to_native()
    return nw.from_dict({k: v.tolist() for k, v in arrays.items()}, backend="polars").to_native()


def _with_categories(arrays: Mapping[str, NDArray[Any]], features: Sequence[Feature]) -> Any:
    """These libraries take a category only in pandas' type for it."""
    import pandas

    def typed(feature: Feature) -> Any:
        cells = arrays[feature.name]
        if feature.category_type == "integer":
            return pandas.Categorical([None if cell != cell else int(cell) for cell in cells])
        return pandas.Categorical(cells) if feature.kind == "category" else cells

    return pandas.DataFrame({feature.name: typed(feature) for feature in features})


def _column(trial: TrialRows, feature: Feature, filler: object) -> NDArray[Any]:
    if feature.name in trial.columns.arrays:
        column = trial.columns[feature.name]
    else:
        kind = float if feature.kind == "number" else object
        column = np.full(len(trial), filler, dtype=kind)
    if feature.category_type in ("integer", "float"):
        return column.astype(float)
    return np.where(is_missing(column), np.nan, column)


def _fillers(given: _Given, features: Sequence[Feature]) -> dict[str, object]:
    """A value for each column, should no rule read it. An encoder may refuse any but its own."""
    fillers = {feature.name: _typical(feature) for feature in features}
    for name, column in given:
        if isinstance(column.reader, Encode):
            known = (value for value in column.reader.codes if not is_missing_value(value))
            fillers[name] = next(known, np.nan)
        elif column.has(Monotone) and isinstance(fillers[name], float):
            fillers[name] = 1.0
    return fillers


def _typical(feature: Feature) -> object:
    if feature.reference and feature.reference.quantiles:
        return feature.reference.median
    if feature.reference and feature.reference.counts:
        return feature.reference.counts[0][0]
    return {"text": "unseen", "boolean": False}.get(feature.category_type or "", 0.0)
