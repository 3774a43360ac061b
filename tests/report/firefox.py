"""A stock Firefox, driven over its own Marionette protocol, which Playwright does not speak."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

# Port 0 lets it pick a free one. With no DNS, its background services stay at home.
SETTINGS = """
user_pref("marionette.port", 0);
user_pref("network.dns.disabled", true);
"""


class Firefox:
    """Each message is its length, a colon and JSON."""

    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self.send("NewSession")

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))

    def send(self, command, **arguments):
        message = json.dumps([0, 1, f"WebDriver:{command}", arguments]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert error is None, error
        return result.get("value")

    def open(self, path):
        self.send("Navigate", url=path.as_uri())

    def act(self, command, selector, **arguments):
        """Do to an element what a reader would, such as ElementClick."""
        (element,) = self.send("FindElement", using="css selector", value=selector).values()
        self.send(command, id=element, **arguments)

    def run(self, script, *arguments):
        """The body of a function of ``arguments``, run in the page."""
        return self.send("ExecuteScript", script=script, args=arguments, sandbox=None)


@contextmanager
def firefox(profile, unavailable):
    """``profile`` is an empty folder."""
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        unavailable("Firefox is not on the PATH")
    (profile / "user.js").write_text(SETTINGS)
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    port, deadline = profile / "MarionetteActivePort", time.monotonic() + 180
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not (port.exists() and port.read_text()):
                assert process.poll() is None and time.monotonic() < deadline, "it did not start"
                time.sleep(0.1)
            with socket.create_connection(("127.0.0.1", int(port.read_text())), 300) as connection:
                yield Firefox(connection.makefile("rwb"))
        finally:
            process.terminate()
