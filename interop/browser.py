"""Debian's headless Chromium, driven over its debugging pipe."""

import base64
import contextlib
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import harness

# A name that stands in for another web site. It leads to loopback, and no other name resolves at all.
OTHER_SITE = "other.test"


class Tab:
    """One tab. `problems` gathers its scripts' exceptions and the browser's complaints."""

    def __init__(self, commands: IO[bytes], replies: IO[bytes]) -> None:
        self.problems: list[object] = []
        self._commands, self._replies, self._unread = commands, replies, b""
        self._session: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        self.call("Runtime.enable")
        self.call("Log.enable")

    def open(self, url: str, width: int = 1280, scheme: str = "light") -> None:
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.call("Page.navigate", url=url)

    def evaluate(self, script: str) -> Any:
        reply = self.call("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def wait_for(self, text: str) -> None:
        deadline = time.monotonic() + 120
        while text not in (shown := self.evaluate("document.body?.innerText ?? ''")):
            assert time.monotonic() < deadline, f"{text!r} is not in:\n{shown}\n{self.problems}"
            time.sleep(0.1)

    def screenshot(self, path: Path) -> None:
        size = self.call("Page.getLayoutMetrics")["cssContentSize"]
        shot = self.call("Page.captureScreenshot", captureBeyondViewport=True, clip={**size, "scale": 1})
        path.write_bytes(base64.b64decode(shot["data"]))

    def call(self, method: str, **params: object) -> Any:
        self._commands.write(
            json.dumps({"id": 1, "method": method, "params": params, **self._session}).encode() + b"\0"
        )
        while "id" not in (message := self._read()):
            if message["method"] in ("Runtime.exceptionThrown", "Log.entryAdded"):
                self.problems.append(message["params"])
        assert "result" in message, message
        return message["result"]

    def _read(self) -> Any:
        while b"\0" not in self._unread:
            more = self._replies.read(1 << 20)
            assert more, "Chromium has exited"
            self._unread += more
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)


@contextlib.contextmanager
def tab() -> Iterator[Tab]:
    harness.apt("chromium", "fonts-inter", "fonts-dejavu-core")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        # Chromium takes commands on descriptor 3 and replies on 4. Its sandbox does not work as root, as in CI.
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", "--remote-debugging-pipe"]
        command += ["--headless", "--no-sandbox", "--hide-scrollbars", f"--user-data-dir={profile}"]
        command += ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
        command += [f"--host-resolver-rules=MAP {OTHER_SITE} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as chromium:
            assert chromium.stdin and chromium.stdout
            try:
                yield Tab(chromium.stdin, chromium.stdout)
            finally:
                chromium.terminate()
