"""Headless Chromium, which can look up no host."""

import shutil
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
]


@contextmanager
def chromium():
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)) as browser,
    ):
        yield browser


@contextmanager
def opened_report(browser, path, width=1240, **options):
    """Yields the page once it is drawn. It may neither complain nor ask for anything."""
    complaints, requests = [], []
    with closing(browser.new_page(viewport={"width": width, "height": 1000}, **options)) as page:
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: requests.append(request.url.partition("#")[0]))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        yield page
    assert (complaints, set(requests)) == ([], {path.as_uri()})


def column(page, table, number):
    """Returns the text of a table's column, counted from 1."""
    return page.locator(f"#{table} td:nth-child({number})").all_text_contents()
