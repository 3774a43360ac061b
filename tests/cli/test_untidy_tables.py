"""One row gets one answer: from predict, the library, the Python file, Polars and SQL."""

import csv
import io
import random
from importlib.util import find_spec
from pathlib import Path

import pytest

import rulebox
from tests.export.engines import database_file, on, stored

pytestmark = pytest.mark.usefixtures("brief_tuning")

ENGINES = "sqlite", "duckdb", "postgres"
ROWS = 120


def write(columns, name="rows.csv"):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return name


def predicted(cli, data="rows.csv", *options, model="m.json"):
    ran = cli("predict", model, data, *options)
    assert ran.code == 0, ran.err
    rows = csv.DictReader(io.StringIO(ran.out))
    return [(int(row["rulebox_accepted"]), row["rulebox_reason"]) for row in rows]


def in_sql(db, rules, table):
    sql = rulebox.to_sql(rules, dialect=db.dialect, form="select", table=table, reasons=True)
    answers = [(row[-4], row[-1]) for row in sorted(db.run(sql), key=lambda row: row[0])]
    kept = db.run(f"SELECT id FROM {table} WHERE {rulebox.to_sql(rules, dialect=db.dialect)}")
    assert sorted(at for (at,) in kept) == [at for at, (yes, _) in enumerate(answers) if yes]
    return answers


def clean_table(rng):
    return {
        "heat": [f"{rng.gauss(50, 5):.2f}" for _ in range(ROWS)],
        "flow": [f"{rng.gauss(9, 1):.1f}" for _ in range(ROWS)],
        "site": rng.choices(["north", "south", "Z\xfcrich"], k=ROWS),
        "sealed": rng.choices(["true", "false"], k=ROWS),
        "line": rng.choices(["10", "20"], k=ROWS),
    }


# For each column, the ways to spoil one of its cells.
SPOILERS = {
    "heat": ["-999", "-999.0", "NA", " {} ", ""],
    "flow": ["n/a", "-", "?", "NaN", " ", "-999"],
    "site": ["{} ", " {}", "{}\t", "Zu\u0308rich", "-", " ", "NA"],
    "sealed": ["TRUE", " false", "tRuE", "NA", ""],
    "line": ["NA", "-999", " {}", ""],
}


def spoilt(columns, rng):
    untidy = {}
    for name, cells in columns.items():
        ways = rng.sample(SPOILERS[name], rng.randrange(4))
        untidy[name] = [
            rng.choice(ways).format(cell) if ways and rng.random() < 0.2 else cell for cell in cells
        ]
    return untidy


def loaded(db, columns):
    """The cells in a table, in which a column is of text unless all its cells suit another type."""

    def typed(name, cells):
        try:
            if name == "sealed" and set(cells) <= {"true", "false", ""}:
                return "boolean", [cell == "true" if cell else None for cell in cells]
            return "float", [float(cell) if cell else None for cell in cells]
        except ValueError:
            return "text", cells

    found = {name: typed(name, cells) for name, cells in columns.items()}
    if db.dialect == "sqlite":
        found = {name: ("text", cells) for name, cells in columns.items()}
    rows = zip(*(cells for _, cells in found.values()), strict=True)
    return db.table({name: kind for name, (kind, _) in found.items()}, list(rows))


# The rules and the answers of predict for each seed, which all the engines share.
FITTED = {}


@on(*ENGINES)
@pytest.mark.parametrize("seed", range(6))
def test_an_untidy_table_gets_one_answer_on_every_route(cli, db, seed):
    rng = random.Random(seed)
    write(columns := spoilt(clean_table(rng), rng))
    if seed not in FITTED:
        options = ["--missing", "-999", "--missing", "flow=-", "--missing", "site=-"]
        options += ["--category", "line", "--method", "sphere" if seed % 3 == 2 else "box"]
        ran = cli("fit", "rows.csv", *options, "--coverage", 0.9, "-o", "m.json")
        assert ran.code == 0, ran.err
        FITTED[seed] = rulebox.load_rules("m.json"), predicted(cli)
    rules, expected = FITTED[seed]
    assert sum(yes for yes, _ in expected) > 0.8 * ROWS
    assert in_sql(db, rules, loaded(db, columns)) == expected
    if db.dialect != "sqlite":
        return
    module, rows = {}, list(csv.DictReader(io.StringIO(Path("rows.csv").read_text("utf-8"))))
    exec(rulebox.to_python(rules), module)
    assert [(module["accepts"](row), module["reason"](row)) for row in rows] == expected
    assert rules.accepts(columns).tolist() == [yes for yes, _ in expected]
    if find_spec("polars"):
        exec(rulebox.to_polars(rules), module := {})
        scored = module["score"](module["pl"].DataFrame(columns), reasons=True)
        assert scored.select("rulebox_accepted", "rulebox_reason").rows() == expected


@on("sqlite")
@pytest.mark.parametrize("spell", [lambda x: f"{x:.2f}".replace(".", ","), "{:,.2f}".format])
def test_no_form_rejects_a_number_for_the_notation_that_it_had_in_training(cli, db, spell):
    values = [random.Random(at).gauss(5000, 5) for at in range(ROWS)]
    columns = {"heat": [*map(spell, values)], "site": ["north", "south"] * (ROWS // 2)}
    assert cli("fit", write(columns), "--coverage", 0.9, "-o", "m.json").code == 0
    rules, table = rulebox.load_rules("m.json"), loaded(db, columns)
    for form in ("where", "outliers"):
        sql = rulebox.to_sql(rules, dialect="sqlite", form=form)
        with pytest.raises(db.error, match=r"store [\d,.]+ as a plain number"):
            db.run(f"SELECT id FROM {table} WHERE {sql}")
    plain = columns | {"heat": [f"{value:.2f}" for value in values]}
    assert in_sql(db, rules, loaded(db, plain)) == predicted(cli)


@pytest.fixture
def clean(cli):
    columns = clean_table(random.Random(0))
    columns["heat"][::10] = [""] * (ROWS // 10)
    assert cli("fit", write(columns), "--coverage", 0.9, "-o", "m.json").code == 0
    return columns


@on(*ENGINES)
def test_rules_from_a_clean_table_tidy_nothing_on_any_route(cli, db, clean):
    rules = rulebox.load_rules("m.json")
    assert not rules.tidyings
    clean["site"][:3] = "south ", "Zu\u0308rich", " "
    expected = predicted(cli, write(clean))
    assert [yes for yes, _ in expected[:3]] == [0, 0, 0]
    assert in_sql(db, rules, loaded(db, clean)) == expected
    clean["heat"][3] = "NA"
    expected, table = predicted(cli, write(clean)), loaded(db, clean)
    if db.dialect == "sqlite":
        assert in_sql(db, rules, table) == expected
    else:
        with pytest.raises(db.error):
            in_sql(db, rules, table)


def test_the_tidying_of_a_later_table_can_be_put_into_the_rules(cli, clean):
    expected = predicted(cli)
    clean["site"] = [f"{cell} ".replace("\xfc", "u\u0308") for cell in clean["site"]]
    clean["heat"] = [cell or "-999" for cell in clean["heat"]]
    ran = cli("predict", "m.json", write(clean))
    assert (ran.code, ran.out) == (2, "") and "rulebox edit MODEL DATA --tidy" in ran.err
    assert not any(yes for yes, _ in predicted(cli, "rows.csv", "--as-is"))
    ran = cli("edit", "m.json", "rows.csv", "--tidy", "--missing", "heat=-999", "-o", "n.json")
    assert "In 'heat', '-999' means no value." in ran.out
    assert predicted(cli, model="n.json") == expected
    assert "tidied in another way: 'heat', 'site'" in cli("diff", "m.json", "n.json").out


def creating(name, kinds, columns):
    """The statements that make a table of some cells."""
    rows = zip(*columns.values(), strict=True)
    values = ", ".join(str((at, *row)).replace("None", "NULL") for at, row in enumerate(rows))
    declared = ", ".join(f"{column} {kinds.get(column, 'TEXT')}" for column in columns)
    return f"CREATE TABLE {name} (id INT, {declared})", f"INSERT INTO {name} VALUES {values}"


@on(*ENGINES)
def test_rules_from_a_database_suit_the_values_and_types_that_it_holds(cli, db, tmp_path):
    columns = clean_table(random.Random(1))
    columns["site"] = [cell.replace("south", "south ") for cell in columns["site"]]
    columns["flow"][::9] = ["NA"] * len(columns["flow"][::9])
    url = stored(db, tmp_path, *creating("texts", {"heat": "FLOAT8"}, columns))
    source = "--db", url, "--table", "texts"
    ran = cli("fit", *source, "--id", "id", "--by", "line", "--coverage", 0.9, "-o", "m.json")
    assert ran.code == 0, ran.err
    rules = rulebox.load_rules("m.json")
    assert [f.category_type for f in rules.features] == [None, None, "text", "boolean", "text"]
    assert sum(yes for yes, _ in predicted(cli, write(columns))) > 0.8 * ROWS
    ran = cli("verify", "m.json", "rows.csv", *source)
    assert ran.code == 0 and "Warning" not in ran.out and "other rows" not in ran.out, ran.out


def test_a_database_s_text_that_sql_cannot_read_as_a_number_is_refused(cli, tmp_path, clean):
    clean["flow"] = [cell.replace(".", ",") for cell in clean["flow"]]
    source = "--db", database_file(tmp_path, "sqlite", *creating("t", {}, clean)), "--table", "t"
    ran = cli("fit", *source, "--id", "id", "-o", "n.json")
    assert ran.code == 2 and "column 'flow': SQL cannot read" in ran.err
    ran = cli("verify", "m.json", *source)
    assert ran.code == 1 and "FAILED: The table t, column 'flow': SQL cannot read" in ran.out


def test_verify_fails_where_predict_and_the_engine_differ(cli, tmp_path, clean):
    def with_gaps(gap):
        return clean | {"heat": [cell or gap for cell in clean["heat"]]}

    tables = {"coded": with_gaps("-999"), "zeros": with_gaps("0"), "marks": with_gaps("NA")}
    tables["others"] = clean_table(random.Random(2))
    statements = [sql for name, cells in tables.items() for sql in creating(name, {}, cells)]
    path = database_file(tmp_path, "sqlite", *statements)

    def verify(table, *options):
        return cli("verify", "m.json", *options, "--db", path, "--table", table)

    assert verify("marks", "rows.csv").code == 0
    ran = verify("coded", write(tables["coded"], "coded.csv"), "--missing", "heat=-999")
    assert ran.code == 1 and "coded, id=0: rejected, but the rules accept it" in ran.out
    ran = verify("zeros", "rows.csv")
    assert ran.code == 1 and "Cells changed as DATA was loaded into zeros" in ran.out
    ran = verify("others", "rows.csv")
    assert ran.code == 0 and "DATA and others hold other rows" in ran.out


def test_a_code_is_for_the_column_that_it_names_and_never_for_the_label(cli):
    rng = random.Random(0)
    flow = [f"{rng.gauss(80, 3):.1f}" if at % 4 else "0" for at in range(ROWS)]
    write({"flow": flow, "a=b": flow, "fault": [int(at % 20 == 1) for at in range(ROWS)]})
    fit = "fit", "rows.csv", "--label", "fault", "--target", "0", "-o", "m.json"
    assert "--missing" not in cli(*fit).err
    for option, rates in (("0", [0.25, 0.25]), ("flow=0", [0.25, 0]), ("a=b=0", [0, 0.25])):
        assert cli(*fit, "--missing", option).code == 0
        rules = rulebox.load_rules("m.json")
        assert rules.provenance.rows == ROWS
        assert [feature.reference.missing_rate for feature in rules.features] == rates
    assert "a code never applies" in cli(*fit, "--missing", "fault=0").err
    assert "the closest is 'flow'" in cli(*fit, "--missing", "flo=0").err


def test_a_code_that_holds_an_equals_sign_is_still_one_for_every_column(cli):
    write({"x": [at * 7 % 23 if at % 4 else "n=0" for at in range(ROWS)], "y": [1] * ROWS})
    assert cli("fit", "rows.csv", "--missing", "n=0", "-o", "m.json").code == 0
    assert rulebox.load_rules("m.json").features[0].reference.missing_rate == 0.25
