"""Find the model and its steps in what was saved, and follow each input column through them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from rulebox.convert.estimator_view import EstimatorView, Record, state_of
from rulebox.convert.refusals import check_settings, unsupported
from rulebox.convert.selectors import SELECTORS, follow_selector, ranking_model
from rulebox.convert.stages import Mix, Monotone, Rescale, Stage, TracedColumn
from rulebox.convert.transformers import (
    add_rescale,
    follow_bins,
    follow_function,
    follow_imputer,
    follow_max_abs_scaler,
    follow_min_max_scaler,
    follow_missing_indicator,
    follow_one_hot_encoder,
    follow_ordinal_encoder,
    follow_pca,
    follow_power_transformer,
    follow_quantile_transformer,
    follow_robust_scaler,
    follow_standard_scaler,
    follow_target_encoder,
    unexpected_gaps,
)
from rulebox.engine.columns import default_names
from rulebox.rules import InputError, limits, listed, printable

Transform = Callable[[EstimatorView, Sequence[TracedColumn]], Iterable[TracedColumn]]

SCALERS: dict[str, Transform] = {
    "sklearn.StandardScaler": follow_standard_scaler,
    "sklearn.MinMaxScaler": follow_min_max_scaler,
    "sklearn.RobustScaler": follow_robust_scaler,
    "sklearn.MaxAbsScaler": follow_max_abs_scaler,
}
_FUNCTION, _INDICATOR = "sklearn.FunctionTransformer", "sklearn.MissingIndicator"
_CURVES: dict[str, Transform] = {
    _FUNCTION: follow_function,
    "sklearn.PowerTransformer": follow_power_transformer,
    "sklearn.QuantileTransformer": follow_quantile_transformer,
}
_TRANSFORMERS: dict[str, Transform] = {
    **SCALERS,
    **_CURVES,
    "sklearn.KBinsDiscretizer": follow_bins,
    _INDICATOR: follow_missing_indicator,
    "sklearn.TargetEncoder": follow_target_encoder,
    "sklearn.SimpleImputer": follow_imputer,
    "sklearn.OneHotEncoder": follow_one_hot_encoder,
    "sklearn.OrdinalEncoder": follow_ordinal_encoder,
    "sklearn.PCA": follow_pca,
    **dict.fromkeys(SELECTORS, follow_selector),
}
_COLUMN_TRANSFORMER = "sklearn.ColumnTransformer"
_UNION = "sklearn.FeatureUnion"
_PIPELINES = {"sklearn.Pipeline", "imblearn.Pipeline"}
_CALIBRATION = "sklearn.CalibratedClassifierCV"
# imbalanced-learn's Pipeline passes rows through these only while it is fitted.
_SAMPLERS = """
    ADASYN AllKNN BorderlineSMOTE ClusterCentroids CondensedNearestNeighbour EditedNearestNeighbours
    FunctionSampler InstanceHardnessThreshold KMeansSMOTE NearMiss NeighbourhoodCleaningRule
    OneSidedSelection RandomOverSampler RandomUnderSampler RepeatedEditedNearestNeighbours SMOTE
    SMOTEENN SMOTEN SMOTENC SMOTETomek SVMSMOTE TomekLinks
"""
_SEARCHES = {
    "sklearn.GridSearchCV",
    "sklearn.RandomizedSearchCV",
    "sklearn.HalvingGridSearchCV",
    "sklearn.HalvingRandomSearchCV",
}
_BOOSTERS = {"xgboost.Booster", "lightgbm.Booster"}
_THRESHOLDS = {"sklearn.FixedThresholdClassifier", "sklearn.TunedThresholdClassifierCV"}

# Any other object may be a step that rows pass through on their way to the model.
_DATA_PACKAGES = frozenset(
    {"argparse", "builtins", "collections", "datetime", "decimal", "numpy", "pandas", "pathlib"}
    | {"polars", "pyarrow", "scipy", "uuid"}
)
_DEEPEST = 3
_MOST_NAMED = 6


@dataclass(frozen=True)
class Inputs:
    """The names of a pipeline's input columns, and the columns that its model is given.

    The model never sees the ``guards``, which only show the values that a step refuses.
    """

    names: list[str]
    columns: list[TracedColumn]
    guards: list[TracedColumn]

    def then(self, stage: Stage) -> "Inputs":
        return replace(self, columns=[column.then(stage) for column in self.columns])

    @property
    def in_float32(self) -> list[int]:
        """The inputs that a scaler or a curve takes as float32."""
        narrow = (
            c for c in self.columns if isinstance(c.reader, Rescale | Monotone) and c.reader.narrow
        )
        return sorted({column.source for column in narrow if isinstance(column.source, int)})


def steps_of(model: object) -> list[EstimatorView]:
    """The estimators that rows pass through in turn, with pipelines and searches opened up."""
    return list(_Walk().steps(model, 0))


@dataclass
class Wrappers:
    """What is round a model: a ``calibration``, and outside that the outermost ``threshold``.

    ``attached`` has the numbers that its owner left on it, by name.
    """

    threshold: EstimatorView | None = None
    calibration: EstimatorView | None = None
    attached: dict[str, float] = field(default_factory=dict)


def wrappers_of(model: object) -> Wrappers:
    walk = _Walk()
    list(walk.steps(model, 0))
    return walk.wrappers


def calibrated_pair(calibration: EstimatorView) -> EstimatorView:
    """The one model of a CalibratedClassifierCV, with its calibrators."""
    pairs = calibration.views("calibrated_classifiers_")
    if len(pairs) != 1:
        raise InputError(
            f"the {calibration.name} averages the probabilities of {len(pairs):,} models, which "
            "is no single sum; fit it with ensemble=False, or round a FrozenEstimator"
        )
    return pairs[0]


def encoded_columns(model: object, width: int) -> list[TracedColumn]:
    """What a pipeline that takes ``width`` columns gives its last step, with mixes taken apart."""
    *steps, _ = steps_of(model)
    given = _Walk().through(steps, [TracedColumn(source) for source in range(width)], 0)
    found = []
    while given:
        found += [column for column in given if isinstance(column.source, int)]
        mixes = dict.fromkeys(c.source for c in given if isinstance(c.source, Mix))
        given = list(dict.fromkeys(column for mix in mixes for column in mix.columns))
    return found


def trace(steps: Sequence[EstimatorView], model: EstimatorView, width: int) -> Inputs:
    """Follow the columns through ``steps`` to a model that was fitted on ``width`` of them."""
    # Steps that were saved apart may each have been fitted on a few columns, in any order.
    # So, from the model backwards, find those that change some named columns where they stand.
    count, names = width, _names_of(model, width)
    places: list[list[int | None] | None] = []
    for step in reversed(steps):
        taken = _width(step, count)
        own = _names_of(_leading(step), taken)
        found = _places(own, names) if _keeps_columns(step) else None
        places.insert(0, found)
        if found and own and names:
            spelt = dict(zip(found, own, strict=True))
            names = [spelt.get(at, name) for at, name in enumerate(names)]
        elif own or not _keeps_columns(step) or taken != count:
            count, names = taken, own
    if not 1 <= count <= limits.MAX_FEATURES:
        raise InputError(f"a model has 1 to {limits.MAX_FEATURES:,} features, not {count:,}")
    walk, columns = _Walk(), [TracedColumn(source) for source in range(count)]
    for step, found in zip(steps, places, strict=True):
        columns = walk.in_place(step, columns, found) if found else walk.through([step], columns, 0)
    if len(columns) != width:
        raise _mismatch(model, width, len(columns))
    return Inputs(names or default_names(count), columns, walk.guards)


def _names_of(estimator: EstimatorView, width: int) -> list[str] | None:
    if "feature_names_in_" not in estimator.attributes:
        return None
    names = [str(name) for name in estimator.values("feature_names_in_")]
    if len(names) != width:
        raise estimator.damaged("feature_names_in_")
    return names


def _keeps_columns(step: EstimatorView) -> bool:
    """Whether the step gives one column for each that it takes."""
    if step.key == "sklearn.SimpleImputer":
        drops = any(fill != fill for fill in step.values("statistics_"))
        return not drops and not step.flag("add_indicator")
    return step.key in SCALERS | _CURVES or step.key == "sklearn.OrdinalEncoder"


def _places(own: list[str] | None, names: list[str] | None) -> list[int | None] | None:
    """Where each of a step's columns stands among ``names``, unless none of them does."""
    position = {name: at for at, name in enumerate(names or ())}
    # LightGBM writes a space in a name as an underscore.
    found = [position.get(name, position.get(name.replace(" ", "_"))) for name in own or ()]
    return found if any(at is not None for at in found) else None


class _Walk:
    """Walks a pipeline within limits, since steps that contain themselves could take forever."""

    def __init__(self) -> None:
        self._steps = 0
        self._columns = 0
        self.wrappers = Wrappers()
        self.guards: list[TracedColumn] = []

    def steps(self, thing: object, depth: int) -> Iterator[EstimatorView]:
        self._steps += 1
        if self._steps > limits.MAX_PIPELINE_STEPS or depth > limits.MAX_NESTING:
            raise InputError(
                f"the pipeline is past the limit of {limits.MAX_PIPELINE_STEPS:,} steps, nested "
                f"{limits.MAX_NESTING} deep; simplify it"
            )
        view = EstimatorView.of(thing)
        wrappers = self.wrappers
        wrappers.attached |= check_settings(view)
        if view.key in _PIPELINES:
            for step in _pipeline_steps(view):
                yield from self.steps(step, depth + 1)
        elif view.key in _SEARCHES:
            yield from self.steps(_best_estimator(view), depth + 1)
        elif view.key in _THRESHOLDS:
            # A calibration takes the scores, and not the answers, of what is inside it.
            if not wrappers.threshold and not wrappers.calibration:
                wrappers.threshold = view
            inner = view.attributes.get("estimator_", view.attributes.get("estimator"))
            yield from self.steps(inner, depth + 1)
        elif view.key == _CALIBRATION and not wrappers.calibration:
            wrappers.calibration, pair = view, calibrated_pair(view).attributes
            yield from self.steps(pair.get("estimator", pair.get("base_estimator")), depth + 1)
        elif view.key == "sklearn.FrozenEstimator":
            yield from self.steps(view.attributes.get("estimator"), depth + 1)
        elif view.key in _BOOSTERS:
            yield state_of(thing)
        elif not depth or not _passes_through(thing):
            yield view

    def through(
        self, steps: Iterable[EstimatorView], columns: list[TracedColumn], depth: int
    ) -> list[TracedColumn]:
        for step in steps:
            if (width := _width(step, len(columns))) != len(columns):
                raise _mismatch(step, width, len(columns))
            self._count(columns)
            if step.key == _INDICATOR:
                self.guards += unexpected_gaps(step, columns)
            if step.key == _COLUMN_TRANSFORMER:
                columns = self._count(self._side_by_side(step, columns, depth))
            elif step.key == _UNION:
                columns = self._united(step, columns, depth)
            else:
                columns = self._count(_TRANSFORMERS[step.key](step, columns))
        return columns

    def in_place(
        self, step: EstimatorView, columns: list[TracedColumn], places: list[int | None]
    ) -> list[TracedColumn]:
        """Pass the columns at ``places`` through a step. None is one that the model never sees."""
        if any(at is not None and at >= len(columns) for at in places):
            raise _mismatch(step, len(places), len(columns))
        given = [TracedColumn(0) if at is None else columns[at] for at in places]
        changed = dict(zip(places, self.through([step], given, 0), strict=True))
        return [changed.get(at, column) for at, column in enumerate(columns)]

    def _side_by_side(
        self, step: EstimatorView, columns: list[TracedColumn], depth: int
    ) -> Iterator[TracedColumn]:
        selections = step.get("_transformer_to_input_indices", dict)
        sparse = step.flag("sparse_output_")
        for name, transformer in _named_parts(step, "transformers_"):
            picked = step.positions("transformers_", selections.get(name), len(columns))
            if picked:
                given = self._branch(step, name, transformer, [columns[at] for at in picked], depth)
                yield from (column.stacked(sparse) for column in given)

    def _united(
        self, step: EstimatorView, columns: list[TracedColumn], depth: int
    ) -> list[TracedColumn]:
        given = []
        for name, transformer in _named_parts(step, "transformer_list"):
            given += self._count(self._branch(step, name, transformer, columns, depth))
        sparse = any(column.sparse for column in given)
        return [column.stacked(sparse) for column in given]

    def _branch(
        self, step: EstimatorView, name: str, part: object, columns: list[TracedColumn], depth: int
    ) -> list[TracedColumn]:
        given = self.through(self.steps(part, depth + 1), columns, depth + 1)
        weights = EstimatorView(step.path, step.get("transformer_weights", dict, {}))
        if name not in weights.attributes:
            return given
        return [_apply_weight(column, weights.number(name)) for column in given]

    def _count(self, columns: Iterable[TracedColumn]) -> list[TracedColumn]:
        counted = []
        for column in columns:
            self._columns += 1
            if self._columns > limits.MAX_TRANSFORMED_COLUMNS:
                raise InputError(
                    f"the pipeline's steps take and give more than the limit of "
                    f"{limits.MAX_TRANSFORMED_COLUMNS:,} columns in all; simplify it"
                )
            counted.append(column)
        return counted


def _passes_through(thing: object) -> bool:
    if thing is None or isinstance(thing, str):
        return thing in (None, "passthrough")
    # A fitted ColumnTransformer holds this in place of "passthrough".
    view = EstimatorView.of(thing)
    return view.key == _FUNCTION and view.attributes.get("func", ...) is None


def _pipeline_steps(pipeline: EstimatorView) -> Iterator[object]:
    pairs = pipeline.attributes.get("steps")
    for pair in pairs if isinstance(pairs, list | tuple) else [None]:
        match pair:
            case (_, step):
                package, _, name = EstimatorView.of(step).key.partition(".")
                if package != "imblearn" or name not in _SAMPLERS.split():
                    yield step
            case _:
                raise pipeline.damaged("steps")


def _named_parts(step: EstimatorView, attribute: str) -> Iterator[tuple[str, object]]:
    """The transformers that stand side by side, less those that are dropped."""
    entries = step.attributes.get(attribute)
    for entry in entries if isinstance(entries, list | tuple) else [None]:
        match entry:
            case (str(name), transformer, *_):
                if not isinstance(transformer, str) or transformer != "drop":
                    yield name, transformer
            case _:
                raise step.damaged(attribute)


def _best_estimator(search: EstimatorView) -> object:
    search.require_fitted("cv_results_")
    if "best_estimator_" not in search.attributes:
        raise InputError(f"the {search.name} kept no best estimator; fit it with refit=True")
    return search.attributes["best_estimator_"]


def _leading(step: EstimatorView) -> EstimatorView:
    """The step itself or, for a FeatureUnion, the first within it that knows their columns."""
    for _ in range(limits.MAX_NESTING):
        if step.key != _UNION:
            return step
        parts = (part for _, part in _named_parts(step, "transformer_list"))
        firsts = (steps_of(part)[:1] for part in parts if not _passes_through(part))
        if (first := next(chain.from_iterable(firsts), None)) is None:
            break
        step = first
    raise step.damaged("transformer_list")


def _width(step: EstimatorView, usual: int) -> int:
    """How many columns a supported step takes. A function that was never fitted takes any."""
    step = _leading(step)
    if step.key == "sklearn.SelectFromModel":
        return ranking_model(step).width
    if step.key not in _TRANSFORMERS and step.key != _COLUMN_TRANSFORMER:
        raise unsupported(step, "pipeline step")
    if step.key == _FUNCTION and "n_features_in_" not in step.attributes:
        return usual
    return step.width


def _apply_weight(column: TracedColumn, weight: float) -> TracedColumn:
    if not 0 < weight < float("inf"):
        raise InputError(f"transformer_weights must be above zero to be converted, not {weight}")
    return add_rescale(column, Rescale(factor=weight))


def _mismatch(view: EstimatorView, expected: int, given: int) -> InputError:
    return InputError(
        f"the {view.name} was fitted on {expected:,} columns, but the steps before it give "
        f"{given:,}; fit the pipeline as a whole"
    )


def pick_model(saved: object, key: str | None) -> tuple[object, tuple[str, ...]]:
    """The entry that ``key`` names, or else the only model, and what its reader should be told."""
    if not isinstance(saved, dict | list | tuple):
        if key is not None:
            raise InputError("--key picks an entry of a dict, and this is none; leave it out")
        return saved, ()
    entries = dict(_entries(saved))
    seen: set[int] = {id(saved)}
    found_in = ((name, _first_object(entry, seen)) for name, entry in entries.items())
    objects = {name: found for name, found in found_in if found}
    if key is None:
        if len(objects) > 1:
            raise InputError(
                f"it is a {type(saved).__name__} with {_describe(objects)}; pick the model with "
                "--key NAME (key= in load_rules), or the steps that rows pass through, in order, "
                "with --key NAME,NAME"
            )
        return next((entries[name] for name in objects), saved), ()
    names = [key] if key in entries else [name.strip() for name in key.split(",")]
    if unknown := [name for name in names if name not in entries]:
        raise InputError(f"it has no entry {unknown[0]!r}; its entries are {listed(list(entries))}")
    steps = [(name, entries[name]) for name in names]
    pipeline = Record("sklearn.pipeline.Pipeline", (), {"steps": steps})
    others = {name: found for name, found in objects.items() if name not in names}
    note = (
        f"The file also holds {_describe(others)}. If rows pass through one of those first, "
        "these rules take its output and not the raw columns; name each step, in order, with "
        "--key NAME,NAME."
    )
    return (pipeline if len(steps) > 1 else steps[0][1]), (note,) if others else ()


def _entries(saved: object) -> Iterator[tuple[str, object]]:
    if isinstance(saved, dict):
        yield from ((str(name), entry) for name, entry in saved.items())
    elif isinstance(saved, list | tuple):
        yield from ((str(at), entry) for at, entry in enumerate(saved))


def _first_object(entry: object, seen: set[int]) -> str | None:
    """The class name of something in an entry that is more than data."""
    level = [entry]
    for _ in range(_DEEPEST):
        inner: list[object] = []
        for thing in level:
            view = EstimatorView.of(thing)
            if callable(thing) or view.path.partition(".")[0] not in _DATA_PACKAGES:
                return "RuleSet" if view.name == "decode_rules" else view.name
            if id(thing) not in seen:
                seen.add(id(thing))
                inner += (value for _, value in _entries(thing))
        level = inner
    return None


def _describe(objects: dict[str, str]) -> str:
    named = [f"a {printable(found)} at {name!r}" for name, found in objects.items()]
    more = f" and {len(named) - _MOST_NAMED:,} more" if len(named) > _MOST_NAMED else ""
    return ", ".join(named[:_MOST_NAMED]) + more
