"""What the user asks of a report, and says about the model."""

import tomllib
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

import msgspec

from rulebox.report.evidence.exports import SqlChoice
from rulebox.report.evidence.periods import Every
from rulebox.report.grouping import Grouping
from rulebox.rules import InputError, Value, listed, require_distinct


class About(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What only a model's owner can say about it."""

    title: str | None = None
    owner: str | None = None
    purpose: str | None = None
    excluded_uses: str | tuple[str, ...] | None = None


def read_about(path: Path) -> About:
    try:
        return msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), About)
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise InputError(
            f'cannot use {path}: {error}. Write lines such as owner = "Quality team", with the '
            f"keys {listed(About.__struct_fields__)}"
        ) from None


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    """What the user asked for. With ``private``, nothing may describe a single row."""

    about: About
    sql: SqlChoice
    target: Value | None
    groups: tuple[Grouping, ...] = ()
    min_detection: float | None = None
    every: Every | None = None
    fixed: tuple[str, ...] = ()
    id_name: str | None
    private: bool
    lime: bool
    seed: int

    def __post_init__(self) -> None:
        bar = self.min_detection
        if bar is not None and not (isinstance(bar, Real) and 0 < bar < 1):
            raise InputError(
                f"the least detection must be a share above 0 and below 1, such as 0.8, not {bar!r}"
            )
        require_distinct("the group columns", [each.column for each in self.groups])
