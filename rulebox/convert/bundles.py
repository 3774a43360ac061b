"""Pick the model out of a dict, list or tuple that was saved round it."""

from collections.abc import Iterator

from rulebox.convert.estimator_view import EstimatorView, Record
from rulebox.rules import InputError, listed, printable

# Any other object may be a step that rows pass through on their way to the model.
_DATA_PACKAGES = frozenset(
    {"argparse", "builtins", "collections", "datetime", "decimal", "numpy", "pandas", "pathlib"}
    | {"polars", "pyarrow", "scipy", "uuid"}
)
_DEEPEST = 3
_MOST_NAMED = 6


def picked(saved: object, key: str | None) -> tuple[object, tuple[str, ...]]:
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
                f"it is a {type(saved).__name__} with {_described(objects)}; pick the model with "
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
        f"The file also holds {_described(others)}. If rows pass through one of those first, "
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


def _described(objects: dict[str, str]) -> str:
    named = [f"a {printable(found)} at {name!r}" for name, found in objects.items()]
    more = f" and {len(named) - _MOST_NAMED:,} more" if len(named) > _MOST_NAMED else ""
    return ", ".join(named[:_MOST_NAMED]) + more
