"""Arguments and options that several commands share, so that each has one name and meaning."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rulebox.rules import RuleSet

_DATA_HELP = "A table: CSV, TSV, Parquet, JSON Lines or Excel, or - for standard input."

Model = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A pickle, a joblib file or a rule file.")
]
Data = Annotated[Path, typer.Argument(metavar="DATA", help=_DATA_HELP)]
OptionalData = Annotated[Path | None, typer.Argument(metavar="DATA", help=_DATA_HELP)]

Output = Annotated[
    Path | None,
    typer.Option("-o", "--output", metavar="FILE", help="Write here, not to standard output."),
]
RequiredOutput = Annotated[
    Path, typer.Option("-o", "--output", metavar="FILE", help="The file to write.")
]
Features = Annotated[
    str | None,
    typer.Option(
        "--features", metavar="A,B,C", help="Name the columns of a model fitted on an array."
    ),
]
Label = Annotated[
    str | None, typer.Option("--label", metavar="COL", help="The column with each row's class.")
]
Target = Annotated[
    str | None,
    typer.Option("--target", metavar="VALUE", help="The normal class; other rows are outliers."),
]
Id = Annotated[
    str | None, typer.Option("--id", metavar="COL", help="The column that names each row.")
]
Use = Annotated[
    list[str] | None,
    typer.Option("--use", metavar="COL", help="Use only these columns. Repeat for each."),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option("--ignore", metavar="COL", help="Leave a column out. Repeat for each."),
]
Predictions = Annotated[
    str | None,
    typer.Option(
        "--predictions", metavar="COL", help="The column with the source model's own answers."
    ),
]
Seed = Annotated[
    int,
    typer.Option("--seed", min=0, max=2**32 - 1, metavar="N", help="Seeds every random choice."),
]


def open_model(path: Path, features: str | None = None) -> "RuleSet":
    from rulebox.files.models import load_rules

    names = None if features is None else [name.strip() for name in features.split(",")]
    return load_rules(path, features=names)
