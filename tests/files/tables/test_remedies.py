"""Each remedy is taken from the message as a user would copy it, and must give the right values."""

import gzip
import re
import shlex
from pathlib import Path

import pytest

import rulebox
from tests.files.tables.samples import FORMS, saved, workbook

A = [1.5 + at * 7 % 23 for at in range(40)]
B = [50.25 + at * 5 % 17 for at in range(40)]
ROWS = list(zip(A, B, strict=True))


def table(head="a,b", line="{},{}", rows=ROWS):
    return head + "\n" + "".join(line.format(*row) + "\n" for row in rows)


def remedy(message, option):
    """The options that the message spells out, from ``option`` on."""
    found = re.search(rf"{option}( (--[a-z-]+ )?('[^']*'|[^\s;]*[\w.,](?<!\w[.,])))", message)
    more = re.match(r" --[a-z-]+ \d+", message[found.end() :])
    return shlex.split(found[0] + (more[0] if more else ""))


def learned(path="m.json"):
    """The range of each column that the model was trained on."""
    features = rulebox.load_rules(path).features
    return {f.name: f.reference.quantiles[:: len(f.reference.quantiles) - 1] for f in features}


CLEAN = {"a": (min(A), max(A)), "b": (min(B), max(B))}
LOGGER = '"TOA5","hut","CR1000","7"\n"a","b"\n"degC","%"\n"Avg","Smp"'
CASES = {
    "cp1252": (table("Größe\na,b").encode("cp1252"), "--encoding"),
    "utf-16": (table().encode("utf-16"), "--encoding(?= utf-16)"),
    "utf-16 without a mark": (table().encode("utf-16-le"), "--encoding"),
    "units": (table("a,b\ndegC,%"), "--skip-rows"),
    "one unit": (table("a,b\n,%"), "--skip-rows"),
    "short row of units": (table("a,b\nmetric"), "--skip-rows"),
    "a logger's four lines": (table(LOGGER), "--skip-rows"),
    "wide title": (table("Plant,Line\na,b"), "--header"),
    "wide title and units": (table("Plant,Line\na,b\ndegC,%"), "--header"),
    "units in a sheet": (workbook(s=[["a", "b"], ["degC", "%"], *ROWS]), "--skip-rows"),
    "dashes first": (table("a,b\n-,-"), "--missing"),
    "a dash": (table() + "-,55\n", "--missing"),
    "percent": (table(line="{},{}%"), "--number"),
    "money": (table(line="${},{}"), "--number"),
    "unit and decimal comma": (table("a;b", "{};{} m³/h").replace(".", ","), "--number"),
    "code": (table() + "-200,55\n" * 8, "--missing"),
}


@pytest.mark.parametrize("case", CASES)
def test_following_the_message_gives_the_clean_table(cli, tmp_path, case):
    content, option = CASES[case]
    path = saved(tmp_path, content)
    advice = remedy(cli("fit", path, "-o", "m.json").err, option)
    assert cli("fit", path, "-o", "m.json", *advice).code == 0, advice
    assert learned() == CLEAN


@pytest.mark.parametrize(
    ("content", "option", "expected"),
    [
        (table("450,550,700", "{},{},1"), "--header(?= 1)", {"450": CLEAN["a"]}),
        (table("9.5,50.5"), "--header(?= 0)", {"x0": CLEAN["a"]}),
        (
            table("a,mm;b,mm", "{};{}").replace(".", ","),
            "--delimiter(?= ';')",
            {"a,mm": CLEAN["a"]},
        ),
        (table("a", "{}").replace(".", ","), "--delimiter(?= ';')", {"a": CLEAN["a"]}),
        (table("a state", "{} ok"), "--delimiter", {"a": CLEAN["a"]}),
        (table("a;b", "{:.3f};7"), r"--decimal(?= \.)", {"a": CLEAN["a"]}),
        (table("a;b", "{:.3f};7"), "--decimal(?= ,)", {"a": (1500, 23500)}),
        (table() + "oops,55\n", "--missing", CLEAN),
        (
            table("a,b,c", "{},{},{}", [(*r, "0" + str(at % 9)) for at, r in enumerate(ROWS)]),
            "--number",
            {"c": (0, 8)},
        ),
    ],
    ids=range(9),
)
def test_each_side_of_a_doubt_can_be_followed(cli, tmp_path, content, option, expected):
    path = saved(tmp_path, content)
    advice = remedy(cli("fit", path, "-o", "m.json").err, option)
    assert cli("fit", path, "-o", "m.json", *advice).code == 0, advice
    assert expected.items() <= learned().items()


@pytest.mark.parametrize(
    ("cells", "option", "kind"),
    [
        ([f"{at % 4}.5 kg" for at in range(40)], "--category", "category"),
        ([f"{at % 4}.5 kg" for at in range(40)], "--ignore", None),
        ([9 - at / 8 for at in range(40)], "--ignore", None),
    ],
)
def test_a_column_that_is_no_measurement_can_be_set_aside(cli, tmp_path, cells, option, kind):
    path = saved(tmp_path, table("a,c", rows=zip(A, cells, strict=True)))
    cli("fit", path, "-o", "m.json", *remedy(cli("fit", path, "-o", "first.json").err, option))
    assert {f.name: f.kind for f in rulebox.load_rules("m.json").features}.get("c") == kind


def test_a_sheet_can_be_chosen_from_those_listed(cli, tmp_path):
    path = saved(tmp_path, workbook(old=[[1, 2], [3, 4]], new=[["a", "b"], *ROWS]))
    assert "'old', 'new'; choose one with --sheet" in cli("fit", path, "-o", "m.json").err
    cli("fit", path, "-o", "m.json", "--sheet", "New")
    assert learned() == CLEAN


def test_an_option_that_does_not_apply_can_be_left_out(cli, tmp_path):
    path = saved(tmp_path, FORMS["table.parquet"])
    message = cli("fit", path, "-o", "m.json", "--skip-rows", "1").err
    assert "--skip-rows does not apply; leave it out" in message
    assert cli("fit", path, "-o", "m.json").code == 0


def test_a_table_with_nothing_to_learn_from_can_name_its_columns(cli, tmp_path):
    path = saved(tmp_path, table("n", "{}", zip(range(40))))
    assert "Name some with --use" in cli("fit", path, "-o", "m.json").err
    cli("fit", path, "-o", "m.json", "--use", "n")
    assert learned() == {"n": (0, 39)}


def test_a_sample_that_lost_the_target_can_be_raised(cli, tmp_path):
    path = saved(tmp_path, table("a,b,y", "{},{},rare") + "99,99,usual\n" * 4000)
    options = ("fit", path, "-o", "m.json", "--label", "y", "--target", "rare", "--sample")
    assert "raise --sample" in cli(*options, 5).err
    assert cli(*options, 4000).code == 0 and Path("m.json").exists()


JSON = table("", '{{"a": {}, "b": {}}}')
ARFF = "@relation r\n@attribute a numeric\n@attribute b numeric\n@data"
NOTED = table("a,b,note", '{},{},""')
ZIPPED = gzip.compress(table().encode())
# The file as it came, the advice, and the file after following it.
EDITS = {
    "remark above JSON": ("// today" + JSON, "such as '// today'; delete them", JSON),
    "broken JSON": (JSON + '{"a": 2', "mend the file", JSON),
    "keys alike": (JSON + '{"A": 2}', "rename it", JSON.replace("}", ', "c": null}', 1)),
    "sparse ARFF": (table(ARFF, "{{0 {}, 1 {}}}"), "save it as dense ARFF", table(ARFF)),
    "gzip cut short": (ZIPPED[:-20], "copy it again", ZIPPED),
    "total": (
        table("n,a,b", ",{},{}") + "Total,500,900\n",
        "delete that row",
        table("n,a,b", ",{},{}"),
    ),
    "short row": (table() + "7\n", "mend or delete that row", table()),
    "open quote": (NOTED + '2,55,"5\n', "close the quote", NOTED + '2,55,""\n'),
    "two marks": (table() + '"2,5",55\n', "write every number one way", table() + "2.5,55\n"),
    "one name twice": (table("a,a"), "rename them", table()),
}


@pytest.mark.parametrize("case", EDITS)
def test_editing_the_file_as_told_gives_the_clean_table(cli, tmp_path, case):
    given, advice, edited = EDITS[case]
    refused = cli("fit", saved(tmp_path, given), "-o", "m.json")
    assert refused.code == 2 and advice in refused.err
    assert cli("fit", saved(tmp_path, edited), "-o", "m.json").code == 0
    assert learned() == CLEAN


def test_a_category_that_means_no_value_can_be_named(cli, tmp_path):
    path = saved(tmp_path, table("a,c", rows=zip(A, ["up", "NA"] * 20, strict=True)))
    advice = remedy(cli("fit", path, "-o", "first.json").err, "--missing")
    cli("fit", path, "-o", "m.json", *advice)
    counts = rulebox.load_rules("m.json").features[1].reference.counts
    assert [value for value, _ in counts] == ["up"]
