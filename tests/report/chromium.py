"""A stock Chromium, driven by Playwright, which also answers as `firefox.Firefox` does."""

import shutil
from contextlib import contextmanager

QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic"


class Chromium:
    def __init__(self, page):
        self.page = page

    def open(self, path):
        self.page.goto(path.as_uri())

    def run(self, script, *arguments):
        """The body of a function of ``arguments``, run in the page."""
        return self.page.evaluate(f"given => (function () {{ {script} }})(...given)", [*arguments])


@contextmanager
def chromium(unavailable):
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        unavailable("playwright is not installed")
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        unavailable("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET.split())
        context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
        yield Chromium(context.new_page())
        browser.close()
