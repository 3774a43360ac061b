"""What a user can say about a file that the file does not say itself."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Reading:
    """Each field is the command-line option of that name. None leaves it to the reader."""

    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
