"""Run the exported Python module."""

import platform
from collections.abc import Callable
from typing import Any

from rulebox.audit.verify.trial import Findings, Trials
from rulebox.export import Trial, to_python

_ROWS_AT_ONCE = 500


def check_python(trials: Trials, findings: Findings, source: str | None = None) -> None:
    module: dict[str, Any] = {"__name__": "exported_rules"}
    source = source or to_python(trials.scored.rules)
    exec(compile(source, "<exported rules>", "exec"), module)
    target = f"Python {platform.python_version()}"
    scored = {"label": "predict", "reason": "reason"}
    if trials.scored.rules.scoring is not None:
        scored["score"] = "score"
    for trial, functions in (
        (trials.filtered, {"accepted": "accepts"}),
        (trials.scored, scored),
    ):
        found = {answer: _answers(module[name], trial) for answer, name in functions.items()}
        findings.tally(target, ", ".join(functions.values())).add(trial, found)


def _answers(function: Callable[[dict[str, Any]], object], trial: Trial) -> list[object]:
    found = [
        function(row)
        for start in range(0, len(trial), _ROWS_AT_ONCE)
        for row in trial.take(slice(start, start + _ROWS_AT_ONCE)).records()
    ]
    return [answer if answer == answer else None for answer in found]
