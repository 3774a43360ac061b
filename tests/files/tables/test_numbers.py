from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from rulebox.files.tables.notation import Notation
from rulebox.rules.errors import InputError
from tests.files.tables.samples import plain, rows_for, rules_over, saved, training, workbook

RULES = rules_over({"a": (0, 1)})


def values(tmp_path, content, **reading):
    return plain(rows_for(saved(tmp_path, content), RULES, reading)[0].columns)["a"]


@pytest.mark.parametrize(
    ("content", "point", "comma"),
    [
        ('a,b\n"1,234",x\n56,x\n', 1234, 1.234),
        ('a,b\n"1,234",2.5\n56,3.5\n', 1234, 1.234),
        ("a;b\n1,234;x\n56;x\n", 1234, 1.234),
        ("a;b\n1.234;x\n56;x\n", 1.234, 1234),
        ("a;b\n1.234;2,5\n56;3,5\n", 1.234, 1234),
    ],
)
def test_an_ambiguous_number_is_refused_until_the_mark_is_given(tmp_path, content, point, comma):
    with pytest.raises(InputError, match=r"row 1, column 'a'.*ambiguous; pass --decimal"):
        values(tmp_path, content)
    assert values(tmp_path, content, decimal=".") == [point, 56]
    assert values(tmp_path, content, decimal=",") == [comma, 56]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a,b\n1.234,x\n", [1.234]),
        ("a;b\n1,234;2,5\n", [1.234]),
        ("a;b\n1.234;0.125\n", [1.234]),
        ('a,b\n"1,234",x\n"1,234.5",x\n', [1234, 1234.5]),
        ("a;b\n1.234;x\n1.234.567;x\n", [1234, 1234567]),
        ("a,b\n\N{MINUS SIGN}2.5,x\n+1'000,x\n", [-2.5, 1000]),
        ("a,b\nTrue,x\nFALSE,x\n,x\n", [1, 0, None]),
        ("a,b\n-inf,x\nNaN,x\n", [-np.inf, None]),
        (workbook(s=[["a"], ["1.234,5"], ["2,5"]]), [1234.5, 2.5]),
    ],
    ids=range(9),
)
def test_other_cells_can_settle_the_notation(tmp_path, content, expected):
    assert values(tmp_path, content) == expected


@pytest.mark.parametrize("cell", ["2024_01", "+-1", "0x10", "12 kg", "5%", "(3)", "true", "1,5"])
def test_a_cell_that_is_no_number_is_named_with_its_row(tmp_path, cell):
    content = "a,b\n" + "2.5,x\n" * 3 + f'"{cell}",x\nworse,x\n'
    for read in (lambda: values(tmp_path, content), lambda: training(saved(tmp_path, content))):
        with pytest.raises(InputError, match="row 4, column 'a': ") as refusal:
            read()
        assert repr(cell) in str(refusal.value)


def test_a_change_of_notation_far_down_is_not_misread(tmp_path):
    with pytest.raises(InputError, match=r"row 60,001, column 'a': '1\.234' is ambiguous"):
        values(tmp_path, "a;b\n" + "1,5;x\n" * 60_000 + "1.234;x\n")


def test_a_true_number_among_a_sheets_text_cells_is_never_taken_for_thousands(tmp_path):
    book = workbook(s=[["a"], ["1.002,5"], [1.234], ["1.234"]])
    with pytest.raises(InputError, match=r"row 2, column 'a': '1\.234' is ambiguous"):
        values(tmp_path, book)
    assert values(tmp_path, book, decimal=",") == [1002.5, 1.234, 1234]


def test_every_float_is_read_back_exactly(tmp_path):
    rng = np.random.default_rng(0)
    floats = (rng.normal(size=2000) * 10.0 ** rng.integers(-300, 300, 2000)).tolist()
    assert values(tmp_path, "a\n" + "".join(f"{v!r}\n" for v in floats)) == floats
    assert values(tmp_path, "".join(f'{{"a": {v!r}}}\n' for v in floats)) == floats


def test_stored_numbers_are_widened_to_float64(tmp_path):
    single = pd.DataFrame({"a": np.float32([0.1])}).to_parquet()
    assert values(tmp_path, single) == [float(np.float32(0.1))]
    decimals = [Decimal(n).scaleb(-20) for n in range(10**21 + 7, 10**22, 10**20 + 12345)]
    assert values(tmp_path, pd.DataFrame({"a": decimals}).to_parquet()) == list(
        map(float, decimals)
    )


@pytest.mark.parametrize("notation", [Notation(), Notation(sure=False), Notation(",", True)])
def test_whatever_arrow_reads_is_what_the_notation_means(notation):
    rng = np.random.default_rng(0)
    cells = ["".join(rng.choice(list("0011223.,,+-_ eEx"), rng.integers(7))) for _ in range(4000)]
    cells += ["1e999", "1e-999", "0x10", "1d5", "Infinity", "-inf"]
    read = [(cell, notation.plain_numbers(pa.chunked_array([[cell]]))[0].as_py()) for cell in cells]
    read = {cell: value for cell, value in read if cell and value is not None}
    assert len(read) > 100
    assert read == {cell: notation.number(cell) for cell in read}


def test_tidied_numbers_are_noted(tmp_path):
    _, notes = rows_for(saved(tmp_path, "a;b\n1,5;x\nNA;x\n"), RULES)
    assert "decimal comma" in notes
    assert "'NA' in column 'a' were read as missing" in notes
