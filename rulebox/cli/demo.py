"""``rulebox demo``"""

import csv
import io
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import rulebox
from rulebox.cli.fit import save_model, train
from rulebox.cli.terminal import progress, say
from rulebox.files.writing import write_text
from rulebox.rules import InputError

if TYPE_CHECKING:
    from rulebox.rules import RuleSet

Row = dict[str, Any]

_FOLDER = Path("rulebox-demo")
_LABEL, _TARGET = "cultivar", "barolo"
_CULTIVARS = (_TARGET, "grignolino", "barbera")
_TRAINING, _NEW = "wine.csv", "new-wine.csv"
_MODEL_FILES = (".pkl", ".sql", ".py", ".html")
_TITLES = {
    "boxes": "Boxes: is this wine a barolo?",
    "spheres": "Spheres: barolo, grignolino, or something never seen?",
}


def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write.")] = _FOLDER,
) -> None:
    """Train, export and report on two small models.

    The data is scikit-learn's copy of the UCI wine measurements. One cultivar is kept out of
    training, to show how the rules treat something unknown.

    \b
    Example:
      rulebox demo
    """
    from rulebox.report.describe.model import model_text

    training, new = _wines()
    _check_folder(folder, _csv_text(training))
    folder.mkdir(parents=True, exist_ok=True)
    write_text(folder / _TRAINING, _csv_text(training))
    write_text(folder / _NEW, _csv_text(new))
    for name, estimator, target in (
        ("boxes", rulebox.BoxDetector(), _TARGET),
        ("spheres", rulebox.SphereClassifier(max_rules_per_class=1), None),
    ):
        with progress(f"Making the {name}"):
            train(estimator, *_features_and_labels(training), target)
            rules = estimator.rules_
            sql = rulebox.to_sql(rules, dialect="sqlite", form="select", table="wine", reasons=True)
            save_model(estimator, folder / f"{name}.pkl")
            write_text(folder / f"{name}.sql", sql)
            write_text(folder / f"{name}.py", rulebox.to_python(rules))
            page = rulebox.to_html(
                rules, *_features_and_labels(new), title=_TITLES[name], dialect="sqlite"
            )
            write_text(folder / f"{name}.html", page)
        say(f"{_TITLES[name]}\n{'=' * len(_TITLES[name])}\n")
        say(model_text(rules, importance=False))
        say(_sqlite_outcome(f"{name}.sql", sql, rules, new))
    say(_next_steps(folder))


def _wines() -> tuple[list[Row], list[Row]]:
    """Three in four wines of two cultivars to train on, and all the rest as new."""
    from sklearn.datasets import load_wine

    wine = load_wine()
    training: list[Row] = []
    new: list[Row] = []
    for at, (values, code) in enumerate(zip(wine.data.tolist(), wine.target, strict=True)):
        row = dict(zip(wine.feature_names, values, strict=True)) | {_LABEL: _CULTIVARS[code]}
        (training if code < 2 and at % 4 else new).append(row)
    return training, new


def _features_and_labels(rows: list[Row]) -> tuple[dict[str, list[Any]], Any]:
    import numpy as np

    columns = {name: [row[name] for row in rows] for name in rows[0]}
    labels = np.array(columns.pop(_LABEL))
    return columns, labels


def _csv_text(rows: list[Row]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _check_folder(folder: Path, training_csv: str) -> None:
    """Replace files only in a folder that an earlier demo wrote."""
    own = folder / _TRAINING
    if own.is_file() and own.read_bytes() == training_csv.encode():
        return
    for name in (_TRAINING, _NEW, *(model + end for model in _TITLES for end in _MODEL_FILES)):
        if (folder / name).exists():
            raise InputError(f"the demo would replace {folder / name}; give it another folder")


def _sqlite_outcome(file: str, sql: str, rules: "RuleSet", rows: list[Row]) -> str:
    with closing(sqlite3.connect(":memory:")) as database:
        names = ", ".join(f'"{name}"' for name in rows[0])
        database.execute(f"CREATE TABLE wine ({names})")
        blanks = ", ".join("?" * len(rows[0]))
        database.executemany(f"INSERT INTO wine VALUES ({blanks})", [(*r.values(),) for r in rows])
        database.row_factory = sqlite3.Row
        answers = [row["rulebox_label"] for row in database.execute(sql)]
    features, cultivars = _features_and_labels(rows)
    agreed = sum(rules.predict(features) == answers)
    lines = [f"\nSQLite ran {file} on {len(rows)} new wines and agreed with the model on {agreed}:"]
    for cultivar in _CULTIVARS:
        given = [answer for answer, c in zip(answers, cultivars, strict=True) if c == cultivar]
        counts = [f"{given.count(label)} {label}" for label in sorted(set(given))]
        unseen = "  (never seen in training)" if cultivar == _CULTIVARS[-1] else ""
        lines.append(f"  {len(given)} {cultivar:<10}  ->  {', '.join(counts)}{unseen}")
    return "\n".join(lines) + "\n"


def _next_steps(folder: Path) -> str:
    return f"""Open the audit reports, {folder / "boxes.html"} and {folder / "spheres.html"}.
The data, models, SQL and Python are beside them. Then try:

  cd {shlex.quote(str(folder))}
  rulebox explain boxes.pkl {_NEW} --row 20
  rulebox predict spheres.pkl {_NEW} -o answers.csv
  rulebox export boxes.pkl --to sql --dialect postgres
  rulebox verify spheres.pkl
  rulebox fit {_TRAINING} --label {_LABEL} -o classes.pkl"""
