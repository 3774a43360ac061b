import gc
import os
from collections import defaultdict
from dataclasses import dataclass

import pytest

from rulebox.cli.app import main

EVERYTHING = bool(os.environ.get("RULEBOX_TEST_EVERYTHING"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        # A file's tests share a worker, and so its fits and its browser.
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
    if not EVERYTHING:
        keep_few_seeds(config, items)


def keep_few_seeds(config, items):
    cases = defaultdict(list)
    for item in items:
        given = dict(getattr(getattr(item, "callspec", None), "params", {}))
        if given.pop("seed", None) is not None:
            cases[item.function, given.get("db")].append(item)
    # The first, the middle and the last, since a range of seeds often holds several kinds of rule.
    kept = {each[at] for each in cases.values() for at in (0, len(each) // 2, -1)}
    dropped = {item for each in cases.values() for item in each} - kept
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


def pytest_configure():
    # Workers inherit these. There is one for each core, so more threads would only fight.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    # Without bytecode, each command that a test starts would compile the package anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # With so many libraries loaded, each search for cycles is slow.
    gc.set_threshold(50_000)


@dataclass
class Ran:
    code: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def screen_width(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Run a command in this process, inside an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Ran(ended.value.code or 0, *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def unavailable():
    """Call with the reason when a server, Spark or a browser is not installed."""
    return pytest.fail if EVERYTHING else pytest.skip


@pytest.fixture
def brief_tuning(monkeypatch):
    """For tests that fit often, and do not ask how good the rules are."""
    monkeypatch.setattr("rulebox.learn.boxes.tuning._STEPS", 3)
    monkeypatch.setattr("rulebox.learn.spheres.tuning.STEPS", 5)
