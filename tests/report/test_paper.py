"""What reaches the clipboard and the PDF in Firefox. `test_browser.py` covers Chromium."""

import base64
import re
import shutil
import subprocess

import pytest

from rulebox import to_html, to_python, to_sql
from rulebox.rules import Sphere, rules_hash
from tests.generated import rule_set
from tests.report.firefox import firefox

TYPE = """
const field = document.querySelector(arguments[0]);
field.value = arguments[1];
field.dispatchEvent(new Event("input"));
"""
COPIED = """
const button = document.querySelector(arguments[0]);
return new Promise((done) => setInterval(() => button.textContent == "Copied" && done(), 10));
"""
# Control and V.
PASTE = "\ue009v"


@pytest.mark.slow
def test_firefox_copies_the_code_and_prints_every_rule_and_all_that_was_typed(
    unavailable, tmp_path, monkeypatch
):
    if not shutil.which("pdftotext"):
        unavailable("pdftotext is not on the PATH")
    spheres = [
        ("ok", Sphere("euclidean", 1.0, (at + 0.125,) * 14, (1.0,) * 14)) for at in range(26)
    ]
    path, profile = tmp_path / "audit.html", tmp_path / "profile"
    rules = rule_set(spheres, "abcdefghijklmn")
    exports = [to_sql(rules, dialect="sqlite"), to_python(rules)]
    # So that the longer of the two is packed, and the other is not.
    monkeypatch.setattr("rulebox.report.page._MOST_SHOWN_CHARACTERS", min(map(len, exports)))
    path.write_bytes(to_html(rules, dialect="sqlite").encode())
    profile.mkdir()
    with firefox(profile, unavailable) as browser:
        browser.open(path)
        browser.act("ElementClick", "#sql-and-python summary")
        for listing, expected in zip((".listing", ".listing + .listing"), exports, strict=True):
            browser.act("ElementClick", f"{listing} button")
            browser.run(COPIED, f"{listing} button")
            browser.act("ElementSendKeys", ".sign-off textarea", text=PASTE)
            assert browser.run("return document.querySelector('textarea').value") == expected
            browser.run(TYPE, ".sign-off textarea", "")
        browser.act("ElementClick", "#sql-and-python summary")
        browser.run(TYPE, ".sign-off input", " ".join(f"name{at}" for at in range(60)))
        browser.run(TYPE, ".sign-off textarea", "\n".join(f"remark{at}" for at in range(200)))
        pdf = base64.b64decode(browser.send("Print"))
    reading = ["pdftotext", "-layout", "-", "-"]
    text = subprocess.run(reading, input=pdf, capture_output=True, check=True).stdout.decode()
    assert rules_hash(rules) in text.partition("Hashes")[2]
    listed = text.partition("Each rule\n")[2].partition("The rules in pictures")[0]
    assert all(listed.split().count(f"{at}.125") >= 14 for at in range(26))
    assert re.findall(r"name(\d+)", text) == [str(at) for at in range(60)]
    assert re.findall(r"remark(\d+)", text) == [str(at) for at in range(200)]
