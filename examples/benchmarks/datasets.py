"""The data sets, the `--data` option and the tables that every benchmark script shares."""

import argparse
import csv
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits, load_wine

from rulebox.engine.columns import infer_columns

# The box paper's ten tasks, as a data set and its target class.
PAPER_TASKS = [
    ("iris", "setosa"),
    ("iris", "versicolor"),
    ("iris", "virginica"),
    ("biomed", "normal"),
    ("liver", "selector_1"),
    ("breast", "malignant"),
    ("breast", "benign"),
    ("vehicle", "van"),
    ("abalone", "rings_1_8"),
    ("satellite", "grey_soil"),
]
OTHER_TASKS = [
    ("banknote", "class_0"),
    ("ionosphere", "g"),
    ("thyroid", "normal"),
    ("page_blocks", "text"),
    ("magic", "gamma"),
    ("penguins", "Adelie"),
    ("german_credit", "good"),
]


def argument_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the folder of data sets")
    parser.add_argument("--draws", type=int, default=10, help="random draws for each result")
    parser.add_argument("--seed", type=int, default=0, help="seeds the splits")
    return parser


def load(folder, name):
    """Give a data set's columns and labels. A CSV file has its labels in its last column."""
    if name in ("digits", "wine"):
        X, y = (load_digits if name == "digits" else load_wine)(return_X_y=True)
        return infer_columns(X), y
    if name == "faces":
        with np.load(folder / "olivetti.npz") as faces:
            return infer_columns(faces["data"]), faces["target"]
    with (folder / f"{name}.csv").open(newline="", encoding="utf-8") as file:
        *features, (_, *labels) = zip(*csv.reader(file), strict=True)
    return infer_columns({name: _typed(cells) for name, *cells in features}), np.array(labels)


def _typed(cells):
    try:
        return np.array([cell or "nan" for cell in cells], dtype=float)
    except ValueError:
        return cells


def number_columns(table):
    """Leave out the category columns."""
    return table.select(f.name for f in table.features() if f.kind == "number")


def print_table(header, rows, digits=3):
    """Print a Markdown table, a row at a time so that a long run shows its progress."""
    print("\n| " + " | ".join(map(str, header)) + " |\n|" + "---|" * len(header))
    for row in rows:
        cells = (f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
