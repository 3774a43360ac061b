"""A clean table, the forms in which people save it, and short ways to read one."""

import csv
import gzip
import io
import json

import numpy as np
import openpyxl
import pandas as pd

from rulebox.files.read_options import ReadOptions
from rulebox.files.tables.rows import read_rows
from rulebox.files.tables.table import open_table
from rulebox.files.tables.training import read_training
from rulebox.rules import Box, Categories, Interval, Regions, Rule
from rulebox.rules.features import CATEGORY_TYPES, Feature
from rulebox.rules.provenance import Provenance
from rulebox.rules.ruleset import RuleSet

HEADER = ["width", "mass", "site", "code", "label"]


def _rows():
    rng = np.random.default_rng(0)
    rows = [
        [
            round(float(rng.normal(5 + 3 * (at % 2), 0.5)), 3),
            round(float(rng.normal(1500, 400)), 1),
            ["Zürich", "NA", "#2 hall, east", "o'Brien"][rng.integers(4)],
            ["007", "120"][rng.integers(2)],
            ["good", "bad"][at % 2],
        ]
        for at in range(60)
    ]
    rows[0][0] = rows[7][1] = rows[30][1] = None
    return rows


ROWS = _rows()
FRAME = pd.DataFrame(ROWS, columns=HEADER)


def text(delimiter=",", number=repr, missing="", pad="{}", end="\n", header=HEADER, rows=ROWS):
    def cell(value):
        if value is None:
            return missing
        return pad.format(number(value) if isinstance(value, float) else value)

    out = io.StringIO()
    writer = csv.writer(out, delimiter=delimiter, lineterminator=end)
    writer.writerows([map(cell, row) for row in [header, *rows]])
    return out.getvalue()


def _inserted(line, every=20):
    lines = text().splitlines()
    return "".join(f"{row}\n" + (line if at % every == 0 else "") for at, row in enumerate(lines))


def _comma(value):
    return repr(value).replace(".", ",")


def _aligned():
    def cell(value):
        return f'"{value}"' if " " in str(value) else "NA" if value is None else str(value)

    return "".join("".join(f"{cell(v):>18}" for v in row) + "\n" for row in [HEADER, *ROWS])


def _arff():
    kinds = ["numeric", "REAL", "string", "{007,120}", "{good,bad}"]
    attributes = "".join(f"@ATTRIBUTE '{n}' {k}\n" for n, k in zip(HEADER, kinds, strict=True))
    rows = text(missing="?").partition("\n")[2].replace("o'Brien", '"o\'Brien"')
    return f"% parts\n@relation parts\n{attributes}\n@data\n% first shift\n{rows}"


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    out = io.BytesIO()
    book.save(out)
    return out.getvalue()


def _json_lines(keep_nulls):
    records = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    kept = [{k: v for k, v in r.items() if keep_nulls or v is not None} for r in records]
    return "".join(json.dumps(record) + "\n" for record in kept)


FORMS = {
    "clean.csv": text(),
    "tabs.tsv": text("\t"),
    "bars.txt": text("|"),
    "zipped.csv.gz": gzip.compress(text().encode()),
    "zipped.tsv.gz": gzip.compress(text("\t").encode()),
    "semicolons.csv": text(";"),
    "decimal-commas.csv": text(";", _comma),
    "quoted-decimal-commas.csv": text(",", _comma),
    "thousands.csv": text(number="{:,}".format),
    "thousands-points.csv": text(";", lambda v: f"{v:,}".translate({44: ".", 46: ","})),
    "thousands-spaces.csv": text(";", lambda v: f"{v:,}".translate({44: "\xa0", 46: ","})),
    "exponents.csv": text(number="{:.6E}".format),
    "bom.csv": "\ufeff" + text(),
    "crlf.csv": text(end="\r\n"),
    "mixed-line-ends.csv": text().replace("\n", "\r\n", 9),
    "no-last-line-end.csv": text().rstrip(),
    "title.csv": "Parts, March\n\n" + text(),
    "padded-title.csv": "Parts,,,,\n,,,,\n" + text(),
    "preamble.csv": "Parts\nExported,2024,by,QA\n" + text(),
    "title-and-decimal-commas.csv": "Teile, März\n" + text(";", _comma),
    "comments.csv": '# a 5" pipe, "bent"; twice\n#\n' * 150 + text(),
    "comment-as-wide-as-the-table.csv": "# by X, v2, today, at, noon\n" + text(),
    "comment-among-rows.csv": _inserted("# shift change\n"),
    "row-names.txt": text(rows=[[f"r{at}", *row] for at, row in enumerate(ROWS)]),
    "single-spaces.txt": text(" ", missing="NA"),
    "aligned.txt": _aligned(),
    "weka.arff": _arff(),
    "delimiter-line.csv": "sep=;\n" + text(";"),
    "blank-lines.csv": "\n" + _inserted("\n"),
    "empty-rows.csv": text() + ",,,,\n" * 3,
    "rows-of-spaces.csv": _inserted("  \n"),
    "trailing-delimiters.csv": text().replace("\n", ",\n"),
    "spaces.csv": text(pad=" {}  ", missing=" "),
    **{f"missing-{at}.csv": text(missing=m) for at, m in enumerate(["NA", "N/A", "null", "?"])},
    "reordered.csv": text(header=HEADER[::-1], rows=[row[::-1] for row in ROWS]),
    "saved-index.csv": FRAME.to_csv(),
    "extra-date.csv": FRAME.assign(day=pd.date_range("2024-01-01", periods=60)).to_csv(index=False),
    "glob[1]*'.csv": text(),
    "table.parquet": FRAME.to_parquet(),
    "lines.jsonl": _json_lines(keep_nulls=True),
    "absent-keys.jsonl.gz": gzip.compress(_json_lines(keep_nulls=False).encode()),
    "book.xlsx": workbook(parts=[HEADER, *ROWS]),
    "title-and-cover.xlsx": workbook(
        cover=[["Read me"], ["Parts"]],
        parts=[["Parts"], [], *([None, *r] for r in [HEADER, *ROWS])],
    ),
}


def saved(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def plain(columns):
    """Columns as lists, with None for missing, which compare with ==."""
    return {n: [None if v != v else v for v in columns[n].tolist()] for n in columns.names}


def training(path, reading=None, **options):
    with open_table(path, ReadOptions(**reading or {})) as table:
        return read_training(table, **options), " ".join(table.notes)


def rows_for(path, rules, reading=None, **options):
    with open_table(path, ReadOptions(**reading or {})) as table:
        return read_rows(table, rules, **options), " ".join(table.notes)


def rules_over(conditions, label="good", rejected="outlier"):
    """One box. A tuple is an interval and a list is a set of categories."""
    features, box = [], []
    for name, wanted in conditions.items():
        if isinstance(wanted, tuple):
            features.append(Feature(name, "number"))
            box.append(Interval(name, *map(float, wanted)))
        else:
            features.append(Feature(name, "category", CATEGORY_TYPES[type(wanted[0])]))
            box.append(Categories(name, tuple(wanted)))
    return RuleSet(
        provenance=Provenance("test", "one-class"),
        rejected_label=rejected,
        features=tuple(features),
        body=Regions((Rule(1, label, Box(tuple(box))),)),
    )


ADDED = ["rulebox_accepted", "rulebox_label", "rulebox_rule", "rulebox_reason", "rulebox_margin"]


def cells(output):
    return list(csv.reader(io.StringIO(output)))
