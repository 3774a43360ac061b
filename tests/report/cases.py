"""Small rule sets whose results can be counted by hand, and a reader for the report's HTML."""

import base64
import re
from html.parser import HTMLParser

import numpy as np

from rulebox.audit import gather_evidence
from rulebox.engine.columns import infer_columns
from rulebox.learn.training import Learned, Training, build_rules
from rulebox.measure.answers import AnswerKey
from rulebox.measure.groups import Grouping
from rulebox.measure.recounting import take_reference
from rulebox.measure.rows import all_columns, array_batches, group_columns
from rulebox.measure.tally import Tally
from rulebox.report.evidence import About, Evidence, ReportOptions, SqlChoice
from rulebox.report.findings import judge
from rulebox.report.verdict import gravest_first, verdict_of
from rulebox.rules import Box, Categories, Interval
from rulebox.rules.provenance import Provenance
from rulebox.verify.results import Verification


def learned(regions, X, y=None, coverage=None):
    """Rules with the support and statistics that fitting would give them."""
    columns = infer_columns(X)
    y = [regions[0][0]] * columns.rows if y is None else y
    classes, codes = np.unique(y, return_inverse=True)
    several = len({label for label, _ in regions}) > 1
    return build_rules(
        Learned(regions, coverage=coverage),
        Training(columns, tuple(classes.tolist()), codes, columns.names),
        "unknown" if several else "outlier",
        Provenance("Test", "open-set" if several else "one-class"),
    )


def parts(rows=200, start=0.0):
    """Widths spread evenly from 0 to 10, all of which `part_rules` accepts."""
    return {
        "width": np.linspace(start, 10, rows),
        "colour": np.resize(np.array(["red", "blue"], dtype=object), rows),
    }


def part_rules(coverage=None):
    box = Box((Interval("width", 0.0, 10.0), Categories("colour", ("blue", "red"))))
    return learned([("normal", box)], parts(), coverage=coverage)


def options_of(groups, **asked):
    defaults = {"about": About(), "sql": SqlChoice(), "target": None, "id_name": None, "seed": 0}
    defaults |= {
        "groups": tuple(map(Grouping, group_columns(groups))),
        "private": False,
        "lime": False,
    }
    return ReportOptions(**defaults | asked)


def evidence_of(rules, X=None, y=None, groups=None, predictions=None, **asked):
    batches = array_batches(rules, X, y, groups, predictions)
    return gather_evidence(rules, batches, options_of(groups, **asked))


def measured(rules, X, y=None, groups=None, time=None, reference=None, **asked):
    """The evidence without exports or their verification, which take most of the time."""
    if reference is not None:
        reference = all_columns(rules, reference)
        rules = take_reference(rules, reference)
    options = options_of(groups, reference=reference, **asked)
    tally = Tally(AnswerKey(rules, options.target), 0, options.groups)
    for rows in array_batches(rules, X, y, groups, None, time):
        tally.add(rows)
    unverified = Verification(
        checks=(),
        hard_rows=0,
        boundaries=0,
        flipped=0,
        source_compared=False,
        warnings=(),
        notes=(),
    )
    return Evidence(rules, options, (), unverified, tally)


def answers(*arguments, **options):
    """The verdict, and the gravest judgement of each question by its id."""
    judgements = judge(measured(*arguments, **options))
    gravest = {each.question.id: each for each in gravest_first(judgements)[::-1]}
    return verdict_of(judgements), gravest


def without_clock(html):
    return re.sub(r'<time>.*?</time>|<span class="timing">.*?</span>', "", html)


class Page(HTMLParser):
    """The text and table rows of each section, and the figures' alt text and SVG."""

    def __init__(self, html):
        super().__init__()
        self.text, self.rows, self.figures = {}, {}, []
        self._section, self._in_row = None, False
        self.feed(html)
        self.text = {name: " ".join(text.split()) for name, text in self.text.items()}

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "section":
            self._section = given["id"]
            self.text[self._section], self.rows[self._section] = "", []
        elif tag == "img":
            svg = base64.b64decode(given["src"].partition(",")[2]).decode()
            self.figures.append((given["alt"], svg))
        elif tag == "tr":
            self.rows[self._section].append([])
        elif tag in ("th", "td"):
            self.rows[self._section][-1].append("")
            self._in_row = True

    def handle_endtag(self, tag):
        if tag in ("th", "td"):
            row = self.rows[self._section][-1]
            row[-1], self._in_row = " ".join(row[-1].split()), False
        elif tag == "section":
            self._section = None

    def handle_data(self, data):
        if self._section and not self.cdata_elem:
            self.text[self._section] += data
        if self._in_row:
            self.rows[self._section][-1][-1] += data
