"""What a user can say about a file that the file does not say itself."""

from dataclasses import dataclass

from rulebox.rules import InputError


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command-line option of that name. None leaves it to the reader."""

    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: int | None = None
    missing: list[str] | None = None
    skip_rows: int | None = None
    time_format: str | None = None
    as_is: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal takes '.' or ',', not {self.decimal!r}")
        if self.header is not None and self.header < 0:
            raise InputError("--header counts rows from 1, and 0 means that there is no header")
        if self.skip_rows is not None and self.skip_rows < 0:
            raise InputError("--skip-rows counts the rows under the header, so it is 0 or more")
