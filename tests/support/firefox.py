"""Real Firefox, found on PATH and driven over Marionette, the WebDriver server built into it."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from support.needs import missing

KEYS = {"Enter": "\ue007", "ArrowDown": "\ue015", "ArrowRight": "\ue014"}
# Marionette turns off most of what calls home. With no names resolved, nothing else can.
PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.update.disabledForTesting": True,
    "app.normandy.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
    "browser.newtabpage.enabled": False,
    "browser.startup.page": 0,
}
PATIENCE_S = 300


class Firefox:
    """A message is its length in bytes, a colon, and JSON."""

    def __init__(self, stream):
        self._stream = stream
        self._read()
        self.send("NewSession")

    def _read(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))

    def send(self, command, **parameters):
        body = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%b" % (len(body), body))
        self._stream.flush()
        _, _, error, result = self._read()
        assert error is None, error
        return result.get("value") if isinstance(result, dict) else result

    def evaluate(self, expression):
        return self.send("ExecuteScript", script=f"return {expression}", args=[])

    def texts(self, selector):
        found = f"document.querySelectorAll({json.dumps(selector)})"
        return self.evaluate(f"[...{found}].map(own => own.textContent)")

    def _element(self, selector):
        (element,) = self.send("FindElement", using="css selector", value=selector).values()
        return element

    def click(self, selector):
        self.send("ElementClick", id=self._element(selector))

    def press(self, key):
        steps = [{"type": kind, "value": KEYS[key]} for kind in ("keyDown", "keyUp")]
        self.send("PerformActions", actions=[{"type": "key", "id": "keys", "actions": steps}])

    def wait_for(self, expression):
        _until(lambda: self.evaluate(expression))


def _until(done):
    deadline = time.monotonic() + PATIENCE_S
    while not done():
        assert time.monotonic() < deadline, "Firefox did not get there"
        time.sleep(0.05)


@contextmanager
def firefox(folder):
    """All that it writes goes into `folder`."""
    if (program := shutil.which("firefox-esr") or shutil.which("firefox")) is None:
        missing("firefox is not on PATH; Debian's package is named firefox-esr")
    (profile := Path(folder).resolve() / "firefox").mkdir()
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    env = {"PATH": os.environ["PATH"], "HOME": str(profile), "MOZ_CRASHREPORTER_DISABLE": "1"}
    told = profile / "MarionetteActivePort"
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
        try:
            _until(lambda: process.poll() is not None or (told.exists() and told.read_text()))
            assert process.poll() is None, "Firefox ended at its start"
            address = "127.0.0.1", int(told.read_text())
            with (
                socket.create_connection(address, PATIENCE_S) as own,
                own.makefile("rwb") as stream,
            ):
                yield Firefox(stream)
        finally:
            process.terminate()
