import re
import shlex
from pathlib import Path

import pytest

from tests.manual import blocks, follow


@pytest.mark.slow
def test_the_demo_writes_its_files_and_its_suggestions_and_the_readmes_session_work(
    cli, monkeypatch
):
    ran = cli("demo", "my folder")
    models = [m + end for m in ("boxes", "spheres") for end in (".pkl", ".sql", ".py", ".html")]
    assert {p.name for p in Path("my folder").iterdir()} == {"wine.csv", "new-wine.csv", *models}
    assert (
        re.findall(r"on (\d+) new wines and agreed with the model on (\d+)", ran.out)
        == [("81", "81")] * 2
    )

    (_, folder), *commands = map(shlex.split, ran.out.split("Then try:")[1].strip().splitlines())
    monkeypatch.chdir(folder)
    assert [cli(*arguments).code for _, *arguments in commands] == [0] * 5
    follow("".join(blocks("README.md", "console")), cli)

    # It replaces its own files. The reports, which take most of the time, were made above.
    monkeypatch.setattr("rulebox.to_html", lambda *_, **__: "again")
    assert (cli("demo", ".").code, Path("boxes.html").read_text()) == (0, "again")


def test_the_demo_does_not_replace_a_users_file(cli):
    Path("wine.csv").write_text("mine")
    ran = cli("demo", ".")
    assert (ran.code, Path("wine.csv").read_text()) == (2, "mine")
    assert "another folder" in ran.err
