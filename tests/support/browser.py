"""Real Chromium, found on PATH and driven by Playwright."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from support.needs import missing

NAMES = ("chromium", "chromium-browser", "google-chrome")
# Left to itself, Chromium calls home when it starts.
FLAGS = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
)


def find_chromium():
    return next(filter(None, map(shutil.which, NAMES)), None)


@contextmanager
def chromium():
    """Playwright keeps an event loop running in this thread until the block ends."""
    if (path := find_chromium()) is None:
        missing("chromium is not on PATH; Debian's package is named chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def opened(browser, path, **options):
    """A file's page, offline. Fails afterwards on any console message or any other request."""
    url, complaints, requests = Path(path).resolve().as_uri(), [], []
    with browser.new_context(offline=True, **options) as context:
        page = context.new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        yield page
    assert complaints == []
    assert set(requests) == {url}
