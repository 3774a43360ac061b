import os
from dataclasses import dataclass

import pytest

from rulebox.cli.app import main


def pytest_configure():
    # Workers inherit these. There is one for each core, so more threads would only fight.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")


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
    return pytest.fail if os.environ.get("RULEBOX_TEST_EVERYTHING") else pytest.skip
