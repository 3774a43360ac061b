"""Who owns the model, and what it is and is not for."""

from collections.abc import Iterator

from rulebox.report.dossier import Dossier
from rulebox.report.html.blocks import Block, Facts
from rulebox.report.html.templating import as_written


def purpose(dossier: Dossier) -> Iterator[Block]:
    about = dossier.request.about
    yield Facts(
        [
            ("Owner", _lines(about.owner)),
            ("Purpose", _lines(about.purpose)),
            ("Excluded uses", _lines(about.excluded_uses)),
        ]
    )


def _lines(text: str | tuple[str, ...] | None) -> list[str]:
    whole = "\n".join(text) if isinstance(text, tuple) else text or ""
    return [as_written(line.strip()) for line in whole.splitlines() if line.strip()]
