"""The reviewer's decision."""

from collections.abc import Iterator

from rulebox.report.dossier import Dossier
from rulebox.report.html.blocks import Block, SignOff, Text


def sign_off(dossier: Dossier) -> Iterator[Block]:
    yield Text(
        f"This decision applies to the rules whose hash begins {dossier.rules_hash[:16]}. The "
        "report is evidence for a review: it claims compliance with no law, regulation or standard."
    )
    yield SignOff(("Approved", "Approved with conditions", "Not approved"))
