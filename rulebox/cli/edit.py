"""``rulebox edit``: change or drop conditions, and measure the rules again."""

import csv
from typing import Annotated

import typer

from rulebox.cli import options
from rulebox.cli.fit import check_model_name, save_model
from rulebox.cli.methods import parsed_limits
from rulebox.cli.model_options import ModelOptions, open_model, reads_models
from rulebox.cli.table_options import open_data, reads_tables
from rulebox.cli.terminal import note, say
from rulebox.files.read_options import ReadOptions
from rulebox.files.writing import check_target
from rulebox.rules import Categories, InputError, Interval, RuleSet, Value

_CATEGORY_EXAMPLES: dict[str, Value] = {"text": "", "integer": 0, "float": 0.0, "boolean": True}


@reads_tables
@reads_models
def edit(
    model: options.Model,
    data: options.Data,
    *,
    output: options.RequiredOutput,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="COL=LOW:HIGH",
            help="New bounds, where an empty side is open, or COL=A,B for categories. "
            "Repeat for each.",
        ),
    ] = None,
    drop: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL", help="Stop testing this column, or 'check N'. Repeat for each."
        ),
    ] = None,
    rule: Annotated[
        int | None, typer.Option(metavar="N", help="Change only this rule, and not every rule.")
    ] = None,
    tidy: Annotated[
        bool,
        typer.Option(
            "--tidy", help="Put into the rules --missing, and the tidying that DATA needs."
        ),
    ] = False,
    label: options.Label = None,
    target: options.Target = None,
    opening: ModelOptions,
    reading: ReadOptions,
) -> None:
    """Change or drop conditions, and count support and coverage again on DATA.

    Without --set, --drop or --tidy it only recounts, as a rule file needs after an edit by hand.
    Without --label, every row of DATA is one that the rules should accept.

    \b
    Examples:
      rulebox edit model.pkl recent.csv --set temperature=18:24 -o edited.json
      rulebox edit model.pkl recent.csv --rule 2 --set colour=red,blue --drop humidity -o new.json
      rulebox edit changed-by-hand.json recent.csv -o recounted.json
    """
    from rulebox.explain.edits import edit_rules, recount, with_tidyings
    from rulebox.files.tables.rows import find_tidyings, read_rows
    from rulebox.measure.recounting import labels_by_target
    from rulebox.report.blocks import render
    from rulebox.report.describe.model import edit_blocks

    if rule is not None and not settings and not drop:
        raise InputError("--rule picks the rule to change; give the change with --set or --drop")
    if target is not None and label is None:
        raise InputError("--target is a value of the label column; name that with --label")
    check_model_name(output, "edit")
    check_target(output, [model, data.file, *opening.files])
    old = open_model(model, opening, data, reading)
    new = edit_rules(old, [_condition(old, text) for text in settings or ()], drop or (), rule)
    with open_data(data, reading) as table:
        if tidy:
            new = with_tidyings(new, find_tidyings(table, new))
        rows = read_rows(table, new, label=label, all_features=True)
    labels = rows.labels if target is None else labels_by_target(new, rows.labels, target)
    new = recount(new, rows.columns, labels)
    save_model(new, output)
    say(render(edit_blocks(old, new, rows.columns)))
    note(f"\nWrote {output}. See what it changes with: rulebox diff {model} {output} DATA")


def _condition(rules: RuleSet, option: str) -> Interval | Categories:
    from rulebox.explain.edits import feature_named
    from rulebox.files.tables.categories import typed_like

    # A name or a category may itself hold an equals sign.
    splits = [(option[:at].strip(), option[at + 1 :]) for at, c in enumerate(option) if c == "="]
    if not splits:
        raise InputError(f"--set {option}: give COL=LOW:HIGH, or COL=A,B for categories")
    name, text = next((split for split in splits if split[0] in rules.names), splits[-1])
    feature = feature_named(rules, name)
    if feature in rules.checked_features and feature not in rules.tested_features:
        raise InputError(
            f"only checks read {name!r}, and --set changes rules; drop a check with --drop, or "
            "change it in the rule file (export --to json)"
        )
    if feature.category_type is None:
        ((low, high),) = (parsed_limits([f"{name}={text}"], "--set") or {}).values()
        return Interval(name, low, high)
    example = _CATEGORY_EXAMPLES[feature.category_type]
    cells = next(csv.reader([text], skipinitialspace=True), [])
    values = (typed_like(example, cell.strip()) for cell in cells if cell.strip())
    return Categories(name, tuple(dict.fromkeys(v for v in values if v is not None)))
