"""The report in a real browser."""

import numpy as np
import pytest

from rulebox import to_html, to_python, to_sql
from rulebox.report import page as record
from rulebox.rules import Box, Categories, Interval, Sphere
from tests.generated import rule_set
from tests.report.cases import learned
from tests.report.chromium import chromium

UNFOLD = "document.querySelectorAll('details').forEach(each => each.open = true)"
NAME = "<script>window.ran = 1</script>"
LABEL = '"><img src=x onerror="window.ran = 2">'
CATEGORY = "</code></pre><script>window.ran = 3</script>\r"
LONG = "a_very_long_name_" * 8

X = {
    NAME: np.linspace(0, 10, 60),
    LONG: np.linspace(0, 10, 60) ** 0.5,
    "cost in $^$": np.resize(np.array([CATEGORY, "plain"], dtype=object), 60),
}
Y = [LABEL] * 30 + ["$_$"] * 30
SHARED = (Interval(LONG, 0.0, 4.0), Categories("cost in $^$", (CATEGORY, "plain")))
BOXES = [Box((Interval(NAME, low, low + 4.5), *SHARED)) for low in (0.0, 5.0)]
RULES = learned([*zip((LABEL, "$_$"), BOXES, strict=True)], X, Y)


@pytest.fixture(scope="module")
def opened(unavailable, tmp_path_factory):
    """The page, and everything that it asked for or complained of as it loaded."""
    path = tmp_path_factory.mktemp("report") / "audit.html"
    with pytest.MonkeyPatch.context() as patch:
        # So that the Python is packed, and the SQL is not.
        patch.setattr(record, "_MOST_SHOWN_CHARACTERS", len(to_python(RULES)) - 1)
        options = {"title": NAME, "owner": LABEL, "dialect": "duckdb", "form": "where"}
        path.write_bytes(to_html(RULES, X, Y, groups=X["cost in $^$"], **options).encode())
    with chromium(unavailable) as browser:
        page = browser.page
        events = []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", events.append)
        page.goto(path.as_uri())
        page.evaluate(UNFOLD)
        yield page, events


def test_the_page_makes_no_request_and_logs_no_error(opened):
    page, events = opened
    assert [event for event in events if not str(event).startswith("data:")] == [page.url]


def test_markup_in_names_and_labels_stays_text(opened):
    page, _ = opened
    assert page.evaluate("window.ran") is None
    assert page.locator("script").count() == 2 and page.locator("img:not(figure img)").count() == 0
    assert page.title() == NAME
    rules = page.inner_text("#the-rules")
    assert NAME in rules and LABEL in rules and "cost in $^$" in rules


def test_a_reader_types_a_row_and_its_markup_stays_text(opened):
    page, _ = opened
    form = page.locator(".try-row")
    form.get_by_label(NAME).fill("4.75")
    assert f"Main reason: column {NAME} is above 4.5" in form.get_by_role("status").inner_text()
    form.get_by_label(NAME).fill("1")
    form.get_by_label("cost in").select_option(label=repr(CATEGORY))
    assert f"Accepted as {LABEL!r}" in form.get_by_role("status").inner_text()
    assert page.evaluate("window.ran") is None
    form.get_by_role("button").click()
    assert form.get_by_label(NAME).input_value() != "1"


def test_without_scripts_the_page_shows_no_dead_form(opened):
    page = opened[0].context.browser.new_page(java_script_enabled=False)
    page.goto(f"{opened[0].url}#try-a-row")
    assert page.locator(".try-row").is_hidden() and page.locator("#rule-1").is_visible()
    assert "With scripts on" in page.inner_text("#try-a-row")
    page.close()


def test_every_figure_loads(opened):
    page, _ = opened
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 4 and all(widths)


def test_the_copy_buttons_give_exactly_the_exports(opened):
    page, _ = opened
    assert page.locator("[data-packed]").count() == 1
    exports = [to_sql(RULES, dialect="duckdb"), to_python(RULES)]
    for listing, expected in zip(page.locator(".listing").all(), exports, strict=True):
        listing.get_by_role("button").click()
        listing.get_by_text("Copied", exact=True).wait_for()
        assert page.evaluate("navigator.clipboard.readText()") == expected


@pytest.mark.parametrize(("media", "width"), [("screen", 1280), ("screen", 375), ("print", 672)])
def test_nothing_runs_off_a_desktop_a_phone_or_a4(opened, media, width):
    page, _ = opened
    page.emulate_media(media=media)
    page.set_viewport_size({"width": width, "height": 800})
    too_wide = """[document.documentElement, ...document.querySelectorAll(".scroll")]
        .filter(each => each.scrollWidth > each.clientWidth + 1)
        .map(each => each.innerText.slice(0, 40))"""
    found = page.evaluate(too_wide)
    page.emulate_media(media="screen")
    assert found == []


def test_a_phone_shows_the_whole_verdict_first_and_a_way_to_the_contents(opened):
    page, _ = opened
    page.set_viewport_size({"width": 375, "height": 667})
    page.evaluate("scrollTo(0, 0)")
    verdict = page.locator("#verdict dl").bounding_box()
    assert verdict["y"] + verdict["height"] <= 667
    page.locator("#sign-off").scroll_into_view_if_needed()
    page.locator(".to-contents").click()
    assert abs(page.locator("nav").bounding_box()["y"]) < 1


def test_paper_holds_every_rule_and_all_that_was_typed(opened):
    spheres = [
        ("ok", Sphere("euclidean", 1.0, (at + 0.125,) * 14, (1.0,) * 14)) for at in range(26)
    ]
    page = opened[0].context.new_page()
    page.set_content(to_html(rule_set(spheres, "abcdefghijklmn")))
    assert "25.125" not in page.inner_text("#the-rules")
    page.evaluate("location.hash = '#rule-26'")
    assert page.locator("#rule-26").is_visible()
    typed = {"Reviewer": "name " * 60 + "<b>", "Conditions and comments": "a line\n" * 200 + "end"}
    for label, text in typed.items():
        page.get_by_label(label).fill(text)
    page.emulate_media(media="print")
    printed = page.inner_text("main")
    assert all(printed.count(f"\t{at}.125") == 14 for at in range(26))
    assert all(text in printed for text in typed.values())
    page.close()


def test_a_folded_section_opens_from_the_contents_and_prints_without(opened):
    page = opened[0].context.new_page()
    page.goto(opened[0].url)
    assert page.locator("#record dl").first.is_hidden()
    page.locator("nav").get_by_text("Limits").click()
    page.locator("#limits > [open]").wait_for()
    page.emulate_media(media="print")
    assert page.locator("#record dl").first.is_visible()
    assert page.locator("#comparison-with-lime").is_hidden()
    page.close()


def test_a_phone_can_read_the_chart_and_reach_every_field(opened):
    names = [f"x{at}" for at in range(24)]
    rules = rule_set([("ok", Box(tuple(Interval(name, 0.0, 1.0) for name in names)))], names)
    time = np.datetime64("2026-01-01") + np.arange(40)
    html = to_html(rules, np.full((40, 24), 0.5), time=time, dialect="sqlite", lime=False)
    page = opened[0].context.new_page()
    page.set_viewport_size({"width": 375, "height": 667})
    page.set_content(html)
    page.evaluate(UNFOLD)
    chart, fields = page.locator("#monitoring img"), page.locator(".try-row .fields")
    assert chart.evaluate("image => image.width / image.naturalWidth") >= 1
    assert fields.evaluate("each => each.scrollHeight - each.clientHeight") <= 1
    page.close()
