"""The program as its own process: pipes, signals, a full disk, and what it loads."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import duckdb
import pandas as pd
import pytest

import rulebox
from tests.export import test_checks
from tests.files.tables.samples import ADDED, HEADER, cells, rules_over, saved, text

RULEBOX = [sys.executable, "-m", "rulebox"]
ONE_RANGE = rules_over({"a": (0, 10)})


@pytest.fixture
def model(cli, tmp_path):
    (tmp_path / "rows.csv").write_text("größe\n" + "1\n2\n3\n" * 10, encoding="utf-8")
    assert cli("fit", "rows.csv", "-o", "model.pkl").code == 0
    return "model.pkl"


@pytest.fixture
def start(tmp_path):
    """Start predict as its own process, and check that it leaves no scratch files."""
    scratch = tmp_path / "scratch"
    scratch.mkdir()

    def started(rules, data, before="", *options, **pipes):
        rulebox.save_rules(rules, tmp_path / "rules.json")
        program = f"import sys\n{before}\nfrom rulebox.cli.app import main; main()"
        return subprocess.Popen(
            [sys.executable, "-c", program, "predict", tmp_path / "rules.json", data, *options],
            env=os.environ | {"TMPDIR": str(scratch), "TERM": "xterm"},
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | pipes,
        )

    yield started
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("command", ["explain", "export --to python", "diff model.pkl"])
def test_a_closed_pipe_ends_quietly_and_is_not_taken_for_a_difference(model, command):
    name, *rest = command.split()
    reader, writer = os.pipe()
    os.close(reader)
    ran = subprocess.run([*RULEBOX, name, model, *rest], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ran.returncode, ran.stderr) == (141, b"")


def test_redirected_output_is_utf8_in_any_locale(model):
    ran = subprocess.run(
        [*RULEBOX, "export", model, "--to", "sql", "--dialect", "sqlite"],
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert "größe" in ran.stdout.decode("utf-8")


def test_parquet_is_scored_without_loading_pandas(start, tmp_path):
    rows = pd.DataFrame({"a": [1.0, None, 11.0], "site": ["north", "north", None]})
    rows.to_parquet(data := tmp_path / "rows.parquet")
    rules = rules_over({"a": (0, 10), "site": ["north"]})
    tell = "import atexit; atexit.register(lambda: print('pandas' in sys.modules))"
    out, err = start(rules, data, tell, "-o", tmp_path / "scored.parquet").communicate()
    assert out.split() == [b"False"], err
    assert pd.read_parquet(tmp_path / "scored.parquet")["rulebox_accepted"].tolist() == [1, 0, 0]


def test_a_command_that_does_not_train_loads_no_heavy_library(model):
    script = """import sys
from rulebox.cli.app import main
for line in "explain", "export --to json", "predict rows.csv", "diff model.pkl", "verify":
    name, *rest = line.split()
    try:
        main([name, "model.pkl", *rest])
    except SystemExit as ending:
        assert not ending.code, line
    assert not sys.modules.keys() & {"sklearn", "matplotlib", "lime", "scipy"}, line
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.returncode == 0 and "Passed" in ran.stdout, ran.stderr


def test_standard_input_is_read_without_undeclared_packages_or_scikit_learn(start):
    absent = """class Absent:
    def find_spec(name, *_):
        if name in ("pandas", "polars", "sklearn"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent)"""
    out, err = start(
        rules_over({"width": (4, 8), "site": ["Zürich", "NA"]}), "-", absent
    ).communicate(text().encode())
    assert [row[:5] for row in cells(out.decode())] == cells(text()), err
    assert cells(out.decode())[0] == [*HEADER, *ADDED]


def test_standard_input_is_not_replaced(start, tmp_path):
    with (path := saved(tmp_path, "a\n1\n")).open() as file:
        assert (
            b"is also standard input"
            in start(ONE_RANGE, "-", "", "-o", path, stdin=file).communicate()[1]
        )
    assert path.read_text() == "a\n1\n"


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_shows_progress_apart_from_the_rows(start, tmp_path):
    screen, terminal = os.openpty()
    process, shown = start(ONE_RANGE, saved(tmp_path, "a\n1\n"), stderr=terminal), b""
    os.close(terminal)
    with suppress(OSError):  # Linux ends a terminal's output with an error.
        while more := os.read(screen, 2**16):
            shown += more
    os.close(screen)
    out, _ = process.communicate()
    assert b"Predicting" in shown
    assert len(cells(out.decode())) == 2


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("stop", "code"),
    [(lambda p: p.stdout.close(), 141), (lambda p: p.send_signal(signal.SIGINT), 130)],
    ids=["closed pipe", "Ctrl-C"],
)
def test_it_stops_without_a_word(start, tmp_path, stop, code):
    default = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with start(ONE_RANGE, saved(tmp_path, "a\n" + "1\n" * 100_000), default) as process:
        process.stdout.readline()
        stop(process)
        assert (process.communicate()[1], process.returncode) == (b"", code)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_while_writing_leaves_nothing_behind(start, tmp_path, name):
    (folder := tmp_path / "out").mkdir()
    in_mid_write = f"""import os, signal, pyarrow.parquet as pq
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
pq.ParquetWriter.write = lambda *_: os.kill(os.getpid(), signal.{name})"""
    process = start(ONE_RANGE, saved(tmp_path, "a\n1\n"), in_mid_write, "-o", folder / "o.parquet")
    assert (process.communicate()[1], process.returncode) == (b"", 128 + getattr(signal, name))
    assert not list(folder.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_gives_130_whatever_error_a_library_makes_of_it(cli, monkeypatch):
    def swallow(*_):
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        raise duckdb.InterruptException("INTERRUPT Error: Interrupted!")

    Path("t.csv").write_text("a\n1\n")
    monkeypatch.setattr("rulebox.files.tables.table.load", swallow)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        ran = cli("fit", "t.csv", "-o", "m.json")
        assert (ran.code, ran.err) == (130, "")
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_named(start, cli, tmp_path):
    path = saved(tmp_path, "a\n" + "1\n" * 9000)
    with Path("/dev/full").open("w") as full:
        _, err = start(ONE_RANGE, path, stdout=full).communicate()
    assert err == b"Error: cannot write to standard output: No space left on device\n"
    small = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))"
    _, err = start(ONE_RANGE, path, small).communicate()
    assert f"{path} in {tmp_path / 'scratch'}: File too large; set TMPDIR" in err.decode()
    assert (
        "cannot write /dev/full: No space"
        in cli("predict", "rules.json", path, "-o", "/dev/full").err
    )


def with_little_room(most, *arguments):
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({most}, {most}))"
    program = f"{limit}; from rulebox.cli.app import main; main()"
    return subprocess.run(
        [sys.executable, "-B", "-c", program, *arguments], capture_output=True, text=True
    )


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the size of files")
@pytest.mark.slow
def test_a_full_disk_gives_one_message_and_leaves_a_dbt_project_as_it_was(cli):
    with closing(sqlite3.connect("shop.db")) as db:
        pd.DataFrame({"x": range(9000)}).to_sql("t", db)
    ran = with_little_room(9000, "fit", "--db", "shop.db", "--table", "t", "-o", "m.json")
    assert ran.returncode == 2 and ran.stderr.startswith("Error: cannot keep a working copy of")

    rulebox.save_rules(test_checks.RULES, "m.json")
    Path("dbt_project.yml").touch()
    export = ["export", "m.json", "--to", "dbt", "--dialect", "duckdb", "-o", "."]
    cli(*export)
    macros, test = (next(Path(folder).iterdir()) for folder in ("macros", "tests"))
    room = macros.stat().st_size + 100
    assert room < test.stat().st_size
    for path in (macros, test):
        path.write_text("old")
    ran = with_little_room(room, *export)
    assert (ran.returncode, ran.stderr) == (2, f"Error: cannot write {test}: File too large\n")
    assert [path.read_text() for path in Path().glob("*/*")] == ["old", "old"]
