"""Read the manual's code blocks, and follow its sessions."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parent.parent


def text_of(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(name), flags=re.DOTALL | re.MULTILINE)


def follow(session, cli):
    """Run each command, and find each line shown in its output. Three dots stand for any text."""
    steps = re.findall(r"^\$ rulebox (.*)\n((?:[^$].*\n|\n)*)", session, re.M)
    assert steps
    for command, shown in steps:
        ran = cli(*shlex.split(command))
        assert ran.code == command.startswith("diff"), ran.err
        real = ran.out + ran.err
        for line in filter(None, shown.splitlines()):
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert re.search(f"^{pattern}$", real, re.M), f"{line!r} is not in:\n{real}"
