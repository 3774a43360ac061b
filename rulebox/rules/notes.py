"""The notes that code looks for among those of a rule set, each with an id.

A rule file stores a note as its sentence, and the hash covers that. So these wordings belong to the
file format: `Note.of` is their one reader, and to change one is to lose the notes of older files.
"""

from collections import defaultdict
from collections.abc import Iterable
from enum import Enum
from fnmatch import fnmatchcase


class Note(Enum):
    """A kind of note. Its name is its id, and its value the stored wording."""

    CUTOFF_SET = "The cut-off is not the model's own: it was set to {cutoff}."
    RECOUNTED_ON_TRAINING_ROWS = (
        "The rules were recounted on the rows that they were learned from, so expect them to "
        "accept fewer new rows than that."
    )
    RECOUNTED_WITHOUT_LABELS = (
        "The rules were recounted without labels, so the rows inside each are counted under its "
        "own class, whatever they truly are."
    )
    GIVEAWAY = (
        "{column} may give the answer away: alone, it tells the prediction on {right} of {rows} "
        "rows, so it could be {suspicion}. Unless the model was given it, leave it out (--ignore) "
        "and imitate again."
    )

    def text(self, **values: str) -> str:
        return self.value.format(**values)

    @classmethod
    def of(cls, stored: str) -> "Note | None":
        """The kind of a stored note, or None for one that is only there to be read."""
        any_value: defaultdict[str, str] = defaultdict(lambda: "*")
        for kind in cls:
            if fnmatchcase(stored, kind.value.format_map(any_value)):
                return kind
        return None


def only_notes(notes: Iterable[str], *kinds: Note) -> tuple[str, ...]:
    return tuple(note for note in notes if Note.of(note) in kinds)


def without_notes(notes: Iterable[str], *kinds: Note) -> tuple[str, ...]:
    return tuple(note for note in notes if Note.of(note) not in kinds)
