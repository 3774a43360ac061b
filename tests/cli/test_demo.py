import re
import shlex
from pathlib import Path


def test_the_demo_writes_its_files_and_its_suggestions_work(cli, monkeypatch):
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
    assert cli("demo", ".").code == 0


def test_the_demo_does_not_replace_a_users_file(cli):
    Path("wine.csv").write_text("mine")
    ran = cli("demo", ".")
    assert (ran.code, Path("wine.csv").read_text()) == (2, "mine")
    assert "another folder" in ran.err
