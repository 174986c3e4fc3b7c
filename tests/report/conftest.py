import shutil
from functools import partial

import pytest
from command_line import output
from playwright.sync_api import sync_playwright

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("report")


@pytest.fixture(scope="session")
def wattsplit(folder):
    return partial(output, cwd=folder)


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)


@pytest.fixture
def visit(browser, folder):
    """Opens a page. The test fails if the page logs anything, throws, or asks for another file."""
    faults, pages = [], []

    def visit(name, **device):
        page = browser.new_page(offline=True, **{"viewport": {"width": 1200, "height": 900}, **device})
        pages.append(page)
        address = (folder / name).as_uri()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda request: request.url == address or faults.append(request.url))
        page.goto(address)
        page.wait_for_function("document.getElementById('shown').value")
        return page

    yield visit
    for page in pages:
        page.close()
    assert not faults
