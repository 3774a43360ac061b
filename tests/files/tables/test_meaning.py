"""Files whose cells mean something other than they first seem to."""

import io
import json
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rulebox.rules import InputError
from tests.files.tables.samples import plain, rows_for, rules_over, saved, training, workbook

FRAME = pd.DataFrame({"x": [1.5, 2.5]})


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
def test_durations_and_periods_are_left_out(tmp_path, unit):
    frame = FRAME.assign(
        wait=pd.to_timedelta([1, 2], "s").as_unit(unit),
        month=pd.period_range("2024-01", periods=2, freq="M"),
    )
    rows, _ = training(saved(tmp_path, frame.to_parquet()))
    assert rows.left_out == dict.fromkeys(["wait", "month"], "dates or times")


def _json(ids):
    return "".join(json.dumps({"key": each}) + "\n" for each in ids)


@pytest.mark.parametrize(
    ("first", "write"),
    [
        (2**53, lambda ids: pd.DataFrame({"key": ids}).to_parquet()),
        (2**63, lambda ids: pd.DataFrame({"key": np.array(ids, np.uint64)}).to_parquet()),
        (10**30, lambda ids: pd.DataFrame({"key": map(Decimal, ids)}).to_parquet()),
        (2**53, _json),
        (10**30, _json),
    ],
)
def test_long_identifiers_compare_exactly(tmp_path, first, write):
    rows, _ = training(saved(tmp_path, write([first, first + 4])), categories=["key"])
    rules = rules_over({"key": rows.columns["key"].tolist()})
    later, _ = rows_for(saved(tmp_path, write([first, first + 1, first + 4])), rules)
    assert rules.accepts(later.columns).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("snapshot/snapshot-1", "Paimon"),
    ],
)
@pytest.mark.parametrize("given", ["", "t", "t/data"])
def test_a_table_with_a_log_of_deletions_is_refused(tmp_path, log, name, given):
    for file in (tmp_path / "t" / log, tmp_path / "t/data/0.parquet"):
        file.parent.mkdir(parents=True)
        file.write_bytes(FRAME.to_parquet() if file.suffix == ".parquet" else b"{}")
    with pytest.raises(InputError, match=f"{name} table's files also hold deleted rows"):
        training(tmp_path / given)


def test_a_folder_is_read_as_pyarrow_reads_it(tmp_path):
    folder = tmp_path / "x=99" / "parts"
    for site, name in (("a%20b", "0.parquet"), ("c", "000000_0")):
        (folder / f"site={site}").mkdir(parents=True)
        FRAME.to_parquet(folder / f"site={site}" / name)
    assert plain(training(folder)[0].columns) == pq.read_table(folder).to_pydict()


def test_parts_may_lack_a_column_or_hold_it_in_a_narrower_type(tmp_path):
    pd.DataFrame({"x": [1]}).to_parquet(tmp_path / "0.parquet")
    pd.DataFrame({"y": [7.5], "x": [2.5]}).to_parquet(tmp_path / "1.parquet")
    assert plain(training(tmp_path)[0].columns) == {"x": [1, 2.5], "y": [None, 7.5]}


def test_parquet_columns_of_one_name_do_not_hide_the_others(tmp_path):
    pq.write_table(pa.table([[1], [2], [3]], ["n", "n", "x"]), tmp_path / "t")
    assert plain(rows_for(tmp_path / "t", rules_over({"x": (0, 1)}))[0].columns) == {"x": [3]}


def _edited(content, edit):
    book, out = openpyxl.load_workbook(io.BytesIO(content)), io.BytesIO()
    edit(book.active)
    book.save(out)
    return out.getvalue()


def test_merged_cells_hold_the_value_that_they_show(tmp_path):
    rows = [["Parts"], ["lot", "x", "y"], ["A", 1.5, 2], [None, 2.5, None], ["B", 4, 3]]
    book = _edited(
        workbook(s=[[], *([None, *row] for row in rows)]),
        lambda sheet: [*map(sheet.merge_cells, ["B2:D2", "B4:B5", "C5:D5"])],
    )
    columns = plain(training(saved(tmp_path, book))[0].columns)
    assert columns == {"lot": ["A", "A", "B"], "x": [1.5, 2.5, 4], "y": [2, 2.5, 3]}


def test_merged_cells_of_an_opendocument_sheet_hold_their_value_too(tmp_path):
    text = '<table:table-cell office:value-type="string" office:string-value="{}" {}/>'.format
    number = '<table:table-cell office:value-type="float" office:value="{}" {}/>'.format
    row = '<table:table-row table:number-rows-repeated="{}">{}</table:table-row>'.format
    covered, empty = "<table:covered-table-cell/>", "<table:table-cell/>"
    tall, wide = 'table:number-rows-spanned="3"', 'table:number-columns-spanned="2"'
    rows = [
        row(2, empty),
        row(1, empty + text("lot", "") + text("x", "") + text("y", "")),
        row(1, empty + text("A", tall) + number(1.5, 'table:number-columns-repeated="2"')),
        row(2, empty + covered + number(2.5, wide) + covered),
        # pandas writes spans over cells that are not covered, and have values of their own.
        row(1, empty + text("B", "") + number(4, wide) + number(3, "")),
        row(1_000_000, empty),
    ]
    space = 'xmlns:{0}="urn:oasis:names:tc:opendocument:xmlns:{0}:1.0"'.format
    sheet = f'<table:table table:name="s" {space("table")} {space("office")}>'
    with zipfile.ZipFile(book := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f"{sheet}{''.join(rows)}</table:table>")
    columns = plain(training(saved(tmp_path, book.getvalue()))[0].columns)
    assert columns == {"lot": [*"AAAB"], "x": [1.5, 2.5, 2.5, 4], "y": [1.5, 2.5, 2.5, 3]}


def test_formulas_without_a_saved_value_are_named_even_if_fit_fails(cli, tmp_path):
    book = workbook(s=[["part id", "area"], [1, "=2*3"], [2, "=3*3"]])
    ran = cli("fit", saved(tmp_path, book), "-o", "m.json")
    assert ran.code == 2 and "no value is saved for 2 formulas ('B2', 'B3')" in ran.err


@pytest.mark.parametrize("serial", [1e20, -1e15, 3e6])
def test_a_date_out_of_range_is_read_or_explained(cli, tmp_path, serial):
    def as_date(sheet):
        sheet["B2"].number_format = "yyyy-mm-dd"

    book = _edited(workbook(s=[["x", "day"], [1.5, serial], [2.5, 4.5]]), as_date)
    ran = cli("fit", saved(tmp_path, book), "-o", "m.json", "--use", "x")
    assert "Numbers (1): x" in ran.out or "out of range; format it as a number" in ran.err


@pytest.mark.parametrize("error", ["#DIV/0!", "#SPILL!", "#CALC!"])
def test_an_error_cell_is_missing(tmp_path, error):
    out = io.BytesIO()
    book = zipfile.ZipFile(io.BytesIO(workbook(s=[["x", "y"], ["#REF!", 1], [2.5, 2]])))
    with zipfile.ZipFile(out, "w") as copy:
        for name in book.namelist():
            copy.writestr(name, book.read(name).replace(b"#REF!", error.encode()))
    assert plain(training(saved(tmp_path, out.getvalue()))[0].columns)["x"] == [None, 2.5]


def test_a_declared_category_of_an_arff_file_stays_one(tmp_path):
    content = "@relation r\n@attribute n {1,2}\n@attribute 'a b' real\n@data\n1,?\n2,3.5\n"
    rows, _ = training(saved(tmp_path, content))
    assert [(f.name, f.kind) for f in rows.columns.features()] == [
        ("n", "category"),
        ("a b", "number"),
    ]


@pytest.mark.parametrize("content", ["# a b\n1.5 2\n2.5 3\n", '"a" "b"\n"1" 1.5 2\n"2" 2.5 3\n'])
def test_the_defaults_of_numpy_and_r_are_read(tmp_path, content):
    assert plain(training(saved(tmp_path, content))[0].columns) == {"a": [1.5, 2.5], "b": [2, 3]}


@pytest.mark.parametrize(
    ("labels", "named"), [(["1.0", "2.5"], "1.0"), (["1.000", "0.000"], "1.000")]
)
def test_a_target_matches_a_label_that_is_spelt_with_decimals(tmp_path, labels, named):
    path = saved(tmp_path, FRAME.assign(y=labels).to_parquet())
    assert training(path, label="y", target="1")[0].target == named


def test_thousands_of_classes_with_a_few_rows_each_are_the_wrong_column(tmp_path):
    content = "x,y\n" + "".join(f"{at % 9},c{at % 2400}\n" for at in range(5000))
    with pytest.raises(InputError, match="2,400 different values in 5,000 rows"):
        training(saved(tmp_path, content), label="y")


@pytest.mark.parametrize(("code", "noted"), [(-200, True), (9999, True), (0, False), (1000, False)])
def test_a_frequent_value_is_named_only_if_it_lies_apart(tmp_path, code, noted):
    cells = [code if at % 6 == 0 else 1 + at * 37 % 999 for at in range(300)]
    _, notes = training(saved(tmp_path, pd.DataFrame({"x": cells}).to_csv(index=False)))
    assert (f"{code} fills 17% of column 'x'" in notes) == noted


def test_rows_of_only_separators_teach_nothing_and_keep_their_places(tmp_path):
    path = saved(
        tmp_path, "x,y\n" + "".join(f"{2 * at}.5,1\n" if at % 3 else ",\n" for at in range(300))
    )
    for sample in (None, 150):
        rows, _ = training(path, sample=sample)
        assert len(rows.columns) == (sample or 200)
        assert (rows.columns["x"] == 2 * rows.positions + 0.5).all()


@pytest.mark.parametrize("before", [50, 500])
def test_a_line_that_is_too_long_is_named(tmp_path, before):
    content = "a,b\n" + "1,2\n" * before + "1," + "2" * 2_000_001 + "\n1,2\n"
    with pytest.raises(InputError, match=f"line {before + 2} is longer than 2,000,000"):
        training(saved(tmp_path, content))
