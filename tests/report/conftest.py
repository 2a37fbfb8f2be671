import shutil

import pytest


@pytest.fixture(scope="module")
def chromium():
    """The system's Chromium under Playwright, for real keys, narrow windows and printing."""
    if (path := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()
