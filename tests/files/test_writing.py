import pytest

from rulebox.files.writing import write_text, write_whole
from rulebox.rules.errors import InputError


@pytest.mark.parametrize("failure", [KeyboardInterrupt, RuntimeError])
def test_an_interrupted_write_leaves_the_earlier_file_and_nothing_else(tmp_path, failure):
    path = tmp_path / "rules.json"
    path.write_text("earlier")
    with pytest.raises(failure), write_whole(path) as partial:
        partial.write_text("half")
        raise failure
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "earlier"


def test_a_full_disk_is_named_and_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "rules.json"
    path.write_text("earlier")
    with pytest.raises(InputError, match=r"rules\.json: No space left"), write_whole(path):
        raise OSError(28, "No space left on device")
    assert path.read_text() == "earlier"


def test_a_replaced_file_keeps_its_permissions_and_links(tmp_path):
    path, link = tmp_path / "private.sql", tmp_path / "link.sql"
    path.write_text("earlier")
    path.chmod(0o600)
    link.symlink_to(path)
    write_text(link, "later")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("later", 0o600)
    assert link.is_symlink()


def test_an_input_is_not_overwritten_under_another_name(tmp_path):
    source, alias = tmp_path / "rows.csv", tmp_path / "alias.csv"
    source.write_text("rows")
    alias.symlink_to(source)
    with pytest.raises(InputError, match="also an input"):
        write_text(alias, "answers", [source])
    assert source.read_text() == "rows"


@pytest.mark.parametrize(
    ("name", "cause"),
    [("parts", "is a folder"), ("absent/x.csv", "does not exist"), ("parts/x.csv", "inside the")],
)
def test_an_unusable_target_is_refused_with_its_cause(tmp_path, name, cause):
    (tmp_path / "parts").mkdir()
    with pytest.raises(InputError, match=cause):
        write_text(tmp_path / name, "text", [tmp_path / "parts"])
