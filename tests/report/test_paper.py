"""What reaches the PDF that Firefox prints. `test_browser.py` covers Chromium."""

import base64
import re
import shutil
import subprocess

from rulebox import to_html
from rulebox.rules import Sphere
from tests.generated import rule_set
from tests.report.firefox import firefox

TYPE = """
const field = document.querySelector(arguments[0]);
field.value = arguments[1];
field.dispatchEvent(new Event("input"));
"""


def test_firefox_prints_every_rule_and_all_that_was_typed(unavailable, tmp_path):
    if not shutil.which("pdftotext"):
        unavailable("pdftotext is not on the PATH")
    spheres = [
        ("ok", Sphere("euclidean", 1.0, (at + 0.125,) * 14, (1.0,) * 14)) for at in range(26)
    ]
    path, profile = tmp_path / "audit.html", tmp_path / "profile"
    path.write_bytes(to_html(rule_set(spheres, "abcdefghijklmn")).encode())
    profile.mkdir()
    with firefox(profile, unavailable) as browser:
        browser.open(path)
        browser.run(TYPE, ".sign-off input", " ".join(f"name{at}" for at in range(60)))
        browser.run(TYPE, ".sign-off textarea", "\n".join(f"remark{at}" for at in range(200)))
        pdf = base64.b64decode(browser.send("Print"))
    reading = ["pdftotext", "-layout", "-", "-"]
    text = subprocess.run(reading, input=pdf, capture_output=True, check=True).stdout.decode()
    rules = text.partition("Each rule\n")[2].partition("The rules in pictures")[0]
    assert all(rules.split().count(f"{at}.125") >= 14 for at in range(26))
    assert re.findall(r"name(\d+)", text) == [str(at) for at in range(60)]
    assert re.findall(r"remark(\d+)", text) == [str(at) for at in range(200)]
