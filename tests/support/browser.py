"""Chromium, driven by Playwright. A script error, a blocked resource or an outside request fails the test."""

import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.prerequisites import fail_or_skip

INSTALL = "Install Chromium, or run `.venv/bin/playwright install --with-deps chromium`."
LOGS_OF_AN_OUTAGE = ("WebSocket connection to", "htmx:sendError", "htmx:afterRequest")
# Our list of disabled features replaces Playwright's, so it must name those that use the network by themselves.
NETWORKED = "MediaRouter,OptimizationHints,NetworkTimeServiceQuerying,PreconnectToSearch,HttpsUpgrades,AimEnabled"
SPARE = (
    "BackForwardCache,RenderDocument,SpareRendererForSitePerProcess,PaintHolding,"
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI"
)


def chromium_program(playwright):
    on_path = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    program = next(on_path, playwright.chromium.executable_path)
    return program if Path(program).exists() else None


def launch_chromium(playwright, program):
    # It may resolve no name, so that not even its own background requests leave the machine.
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    lean = ["--disable-gpu", "--disable-software-rasterizer", f"--disable-features={NETWORKED},{SPARE}"]
    return playwright.chromium.launch(executable_path=program, args=offline + lean)


@pytest.fixture(scope="module")
def chromium():
    """For one module only: while Playwright runs, its event loop is this thread's, and no other can start."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        if not (program := chromium_program(playwright)):
            fail_or_skip(f"There is no browser. {INSTALL}")
        with pytest.MonkeyPatch.context() as patch:
            # Django would take that loop for async code, though nothing else runs on it during a query.
            patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
            browser = launch_chromium(playwright, program)
            yield browser
            browser.close()


@pytest.fixture
def page(chromium):
    context = chromium.new_context(viewport={"width": 1440, "height": 900})
    context.set_default_timeout(20_000)
    page, faults = context.new_page(), []

    def check_address(request):
        if urlsplit(request.url).hostname not in ("127.0.0.1", None):
            faults.append(f"Outside request: {request.url}")

    def check_message(message):
        # Tests cause refusals and outages on purpose, and the browser logs each.
        refused = message.text.startswith("Failed to load resource") and "/static/" not in message.location["url"]
        if message.type == "error" and not refused and not message.text.startswith(LOGS_OF_AN_OUTAGE):
            faults.append(message.text)

    page.on("request", check_address)
    page.on("websocket", check_address)
    page.on("console", check_message)
    page.on("pageerror", lambda error: faults.append(error.stack))
    yield page
    context.close()
    assert not faults
