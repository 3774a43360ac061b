"""Exactly which model, data and software the report describes."""

import json
import platform
from collections.abc import Iterator
from importlib.metadata import version

import rulebox
from rulebox.report.dossier import Dossier
from rulebox.report.html.blocks import Block, Bullets, Cell, Facts, Heading, Text
from rulebox.rules.wording import counted

_LIBRARIES = ("numpy", "duckdb", "matplotlib", "lime", "scikit-learn")


def record(dossier: Dossier) -> Iterator[Block]:
    yield Heading("Hashes")
    yield Text("Each is a SHA-256. Any change to what it stands for gives another hash.")
    yield Facts([(name, [Cell(code, of, style="code")]) for name, code, of in _hashes(dossier)])
    yield Heading("Method and versions")
    yield Facts([(name, [value]) for name, value in _settings(dossier) if value])
    # A note may quote a cell.
    if dossier.data_file and dossier.data_file.notes and not dossier.request.private:
        yield Heading("Notes from reading the data")
        yield Bullets(dossier.data_file.notes)


def _hashes(dossier: Dossier) -> Iterator[tuple[str, str, str]]:
    if dossier.model_file:
        yield "Model file", dossier.model_file.digest, dossier.model_file.name
    yield "Rules", dossier.rules_hash, "The rule file. The SQL and the Python quote this hash."
    if dossier.data_file:
        yield "Data file", dossier.data_file.digest, dossier.data_file.name
    if dossier.tally:
        of = f"The features' values in {counted(dossier.tally.rows, 'row')}, in any order"
        yield "Data", dossier.tally.fingerprint(), of
    if training := dossier.rules.provenance.data_hash:
        yield "Training data", training, "The features' values in the training rows, in any order"
    for export in dossier.exports:
        if export.code:
            yield export.title, export.digest, ""


def _settings(dossier: Dossier) -> Iterator[tuple[str, str | None]]:
    provenance = dossier.rules.provenance
    parameters = sorted(provenance.parameters.items())
    yield "Method", provenance.method
    yield "Parameters", ", ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in parameters)
    yield "Seed of this report", str(dossier.request.seed)
    ours = [f"rulebox {rulebox.__version__}", f"Python {platform.python_version()}"]
    yield "Report made with", ", ".join([*ours, *(f"{n} {version(n)}" for n in _LIBRARIES)])
