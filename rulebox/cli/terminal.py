"""Results go to standard output; notes and progress go to standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rulebox.files.writing import write_text
from rulebox.rules import printable, printable_lines


def say(text: str = "") -> None:
    """Print lines for a person to read. Control characters in them are shown, not obeyed."""
    print(printable_lines(text))


def note(text: str) -> None:
    # Keeps the two streams in order. A failure to write is met again by the result itself.
    with suppress(OSError):
        sys.stdout.flush()
    print(printable_lines(text), file=sys.stderr)


def deliver(
    text: str, output: Path | None, inputs: Iterable[Path | None] = (), *, hashed: bool = False
) -> None:
    """Write a document, exactly as it is, to a file or else to standard output.

    Only a terminal gets control characters spelt out, since it would obey them. Only a terminal
    gets a last line break added to ``hashed`` text, whose hash a report gives.
    """
    if output is None:
        if sys.stdout.isatty() and text != (text := printable_lines(text)):
            note("Note: invisible characters are spelt out here; for the exact text, use -o FILE.")
        is_ended = text.endswith("\n") or (hashed and not sys.stdout.isatty())
        sys.stdout.write(text if is_ended else text + "\n")
    else:
        write_text(output, text, inputs)
        note(f"Wrote {output}")


@contextmanager
def progress(description: str) -> Iterator[Callable[[int, int | None], None]]:
    """Show a bar on a terminal, and give a function to call with the work done and its total."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(text_format_no_percentage="{task.fields[done]}"),
        bars.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as display:
        task = display.add_task(printable(description), total=None, done="")
        yield lambda done, total: display.update(
            task, completed=done, total=total, done=f"{done:,}"
        )
