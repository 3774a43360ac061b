import hashlib

import pandas as pd
import pytest

from rulebox.files.tables.table import open_table
from rulebox.rules.errors import InputError
from tests.files.tables.samples import (
    FORMS,
    FRAME,
    HEADER,
    ROWS,
    plain,
    saved,
    text,
    training,
)

CLEAN = {name: [row[at] for row in ROWS] for at, name in enumerate(HEADER[:-1])}


def assert_clean(path, **reading):
    rows, _ = training(path, reading, label="label")
    assert plain(rows.columns) == CLEAN
    assert rows.labels.tolist() == [row[-1] for row in ROWS]
    assert rows.positions.tolist() == list(range(len(ROWS)))


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_values_of_the_clean_table(tmp_path, name):
    assert_clean(saved(tmp_path, FORMS[name], name))


def test_a_number_can_be_named_as_missing(tmp_path):
    assert_clean(saved(tmp_path, text(missing="-999.0")), missing=["-999"])


def test_a_folder_of_parquet_files_is_read_in_counting_order(tmp_path):
    for at in range(12):
        FRAME[5 * at : 5 * at + 5].to_parquet(tmp_path / f"part.{at}.parquet", index=False)
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".part.0.parquet").write_text("left by a failed job")
    assert_clean(tmp_path)


def test_partition_folders_give_a_column_that_keeps_its_spelling(tmp_path):
    FRAME.to_parquet(tmp_path / "parts", partition_cols=["code"], index=False)
    rows, _ = training(tmp_path / "parts", label="label")
    assert plain(rows.columns)["code"] == sorted(CLEAN["code"])


def test_parquet_columns_that_differ_in_case_keep_their_names(tmp_path):
    path = saved(tmp_path, pd.DataFrame({"t": [1.5], "T": [2.5]}).to_parquet())
    assert plain(training(path)[0].columns) == {"t": [1.5], "T": [2.5]}


def test_a_table_without_a_header_is_refused_unless_it_is_declared(tmp_path):
    path = saved(tmp_path, "5.1,3.5,a\n4.9,3.0,b\n4.7,3.2,a\n")
    with pytest.raises(InputError, match="--header 0"):
        training(path)
    rows, _ = training(path, {"header": 0}, label="x2")
    assert plain(rows.columns) == {"x0": [5.1, 4.9, 4.7], "x1": [3.5, 3.0, 3.2]}


@pytest.mark.parametrize("names", ["0,1,2", "400,410,420", "a,2023,2024", "PAR1,b,c"])
def test_unusual_names_are_still_a_header(tmp_path, names):
    rows, _ = training(saved(tmp_path, f"{names}\n5,3,9\n4,3,1\n"))
    assert rows.columns.names == tuple(names.split(","))


def test_the_header_row_can_be_named(tmp_path):
    path = saved(tmp_path, "Size,Size,Where,Where,Class\n\n" + text())
    assert_clean(path, header=2)


def test_skipped_rows_are_noted(tmp_path):
    _, notes = training(saved(tmp_path, "Parts,\na,b\n1,2\n\n3,4\n,"))
    assert "1 row above the header ('a', 'b') skipped" in notes
    assert "2 empty rows skipped" in notes


LONG = "a,b,c\n" + "1,2,3\n" * 3000


@pytest.mark.parametrize(
    ("ending", "last"),
    [(",,", 3), ('4, "5" ,6', 6), ('4,"5\n",6\n', 6), ("4,5,6,\n", 6), ('"4","5","6"', 6)],
)
def test_the_last_rows_of_a_long_file_are_read_as_the_first_are(tmp_path, ending, last):
    rows, _ = training(saved(tmp_path, LONG + ending))
    assert rows.columns["c"][2999:].tolist() == sorted({3, last})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", r"row 2 has 2 cells \('4', '5'\), but the header names 3"),
        ("a,b,c\n1,2,3\n4,5,6,7\n6,7,8\n", "row 2 has 4 cells"),
        ("a;b;c\n1,5;2,5;3,5\n4,5;5,5\n", "row 2 has 2 cells"),
        (LONG + "4,5\n", "row 3,001 has 2 cells"),
        (LONG + "4,5,6,7\n", "row 3,001 has 4 cells"),
        ('a,b\n1,"x\n2,y\n3,z\n', "quote"),
        (LONG + '4,5,"6\n7,8,9\n', "quote"),
        (LONG + '"4,5,6\n7,8,9\n', "quote near line 3,002 is not closed"),
        (LONG + '"4"5,5,6\n7,8,9\n', "quote near line 3,002 is not closed"),
        ("a, mm;b, mm\n1,5;2,5\n3,5;4,5\n", "--delimiter ';'"),
        ("a,a\n1,2\n", "several columns named 'a'"),
        ("part,a\nx,1\ny,2\nTotal,3\n", "row 3: 'Total'"),
        ("w\n1,5\n2,5\n", "--delimiter"),
        ('{"t": 1, "T": 2}\n', "'T' differs from another only in letter case"),
        ("", "it is empty"),
        (",,\n,,\n", "no header"),
        ("a,b\n", "a header but no rows"),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding utf-16-le"),
        (FORMS["zipped.csv.gz"][:-20], "cut short"),
        (FORMS["table.parquet"][:-20], "export it again"),
        (FORMS["book.xlsx"][:-200], "not a workbook"),
        ('{"a": 1}\n{"a": \n', "Malformed JSON"),
        (",".join(["a"] * 30_000) + "\n", "a table may have 21,000"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_broken_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        training(saved(tmp_path, content))


@pytest.mark.parametrize(
    "reading", [{"sheet": "x"}, {"encoding": "x"}, {"delimiter": ";;"}, {"decimal": "x"}]
)
def test_an_option_that_cannot_be_honoured_is_refused(tmp_path, reading):
    with pytest.raises(InputError, match=f"--{next(iter(reading))}"):
        training(saved(tmp_path, text()), reading)


def test_the_digest_is_that_of_the_bytes_and_scratch_files_are_removed(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    with open_table(saved(tmp_path, FORMS["zipped.csv.gz"])) as table:
        assert table.digest() == hashlib.sha256(FORMS["zipped.csv.gz"]).hexdigest()
        assert list(scratch.iterdir())
    assert not list(scratch.iterdir())
