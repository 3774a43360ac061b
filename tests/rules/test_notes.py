import pytest

from rulebox.rules import Note, without_notes

VALUES = dict.fromkeys(["cutoff", "column", "right", "rows", "suspicion"], "'a*[b]\n{c}'")


@pytest.mark.parametrize("kind", Note)
def test_a_stored_note_gives_back_its_id_whatever_its_values(kind):
    assert Note.of(kind.text(**VALUES, label="'bad'", meaning="it is rejected.")) is kind


def test_the_notes_of_released_files_are_known_and_others_are_kept():
    released = [
        "The cut-off is not the model's own: it was set to a probability of 0.3.",
        "The rules were recounted on the rows that they were learned from, so expect them to "
        "accept fewer new rows than that.",
        "The rules were recounted without labels, so the rows inside each are counted under its "
        "own class, whatever they truly are.",
    ]
    own = "The cut-off is not to be moved without the risk committee."
    assert without_notes([*released, own], *Note) == (own,)
