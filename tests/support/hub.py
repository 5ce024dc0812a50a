"""A loopback stand-in for the Hugging Face hub and for GitHub's raw files."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Hub:
    """Serves `files`, a mapping of URL paths to bytes. Hub paths redirect, as Git LFS files do.

    A path in `gated` is refused. `requests` holds the method and path of all that was asked.
    """

    def __init__(self):
        self.files = {}
        self.gated = set()
        self.requests = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hub = self
        self._thread = threading.Thread(
            target=self._server.serve_forever, args=(0.01,), daemon=True
        )
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        self._thread.join()

    def publish(self, repo, revision, filename, content):
        """Adds a data set's file to the hub, and returns its URL path."""
        path = f"/datasets/{repo}/resolve/{revision}/{filename}"
        self.files[path] = content
        return path

    @property
    def environment(self):
        """Sends every download here. huggingface_hub reads it on import, so use a new process."""
        return {
            "HF_ENDPOINT": self.url,
            "DEMUR_GITHUB_MIRROR": self.url,
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server.hub
        hub.requests.append((self.command, self.path))
        content = hub.files.get(self.path.removeprefix("/lfs"))
        if self.path in hub.gated:
            self._send(401, {"X-Error-Code": "GatedRepo"})
        elif content is None:
            self._send(404, {"X-Error-Code": "EntryNotFound"})
        elif self.path.startswith("/datasets/"):
            headers = {
                "Location": f"{hub.url}/lfs{self.path}",
                "X-Repo-Commit": self.path.split("/")[5],
                "X-Linked-Etag": f'"{hashlib.sha256(content).hexdigest()}"',
                "X-Linked-Size": len(content),
            }
            self._send(302, headers)
        else:
            self._send(200, {}, content)

    do_HEAD = do_GET

    def _send(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
