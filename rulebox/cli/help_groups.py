"""Headings for the options of the commands that have many, with the common ones first."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

_READING = "Reading the table"
_TABLE = "--sheet --encoding --delimiter --decimal --header --skip-rows --missing --time-format"
_GROUPS = {
    "fit": {
        "Common options": "--output --label --target --method --coverage --help",
        "Columns": "--use --ignore --id --category --number --time --by",
        "Shaping the rules": "--max-rules --max-conditions --relations --derive --limit "
        "--contamination --param",
        "Rows": "--db --table --where --sample --seed",
        _READING: _TABLE,
    },
    "report": {
        "Common options": "--output --label --target --group --id --no-rows --help",
        "Gating a pipeline": "--min-detection --fail-on --findings",
        "Monitoring": "--time --every",
        "Owner and purpose": "--about --title --owner --purpose --excluded-uses",
        "SQL and verification": "--dialect --form --table --column --reasons --db --predictions",
        _READING: _TABLE,
    },
}

Entry = TypeVar("Entry")


def grouped(
    command: str, options: Sequence[tuple[Sequence[str], Entry]]
) -> Iterator[tuple[str, list[Entry]]]:
    """Each heading and its entries, from each option's flags and entry. None is left out."""
    left = list(options)
    for title, flags in _GROUPS.get(command, {}).items():
        members = [each for flag in flags.split() for each in left if flag in each[0]]
        left = [each for each in left if each not in members]
        if members:
            yield title, [entry for _, entry in members]
    if left:
        yield "Other options" if command in _GROUPS else "Options", [entry for _, entry in left]
