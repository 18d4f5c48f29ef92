"""Fixtures for programs from outside Python: npm's packages, and a browser."""

import shutil
import subprocess

import pytest


@pytest.fixture(scope="session")
def npm_install(tmp_path_factory):
    """Installs `name@version` packages in a new folder, and gives its `node_modules`.

    No install script runs, and no peer dependency comes unless it is named.
    """

    def install(*packages):
        folder = tmp_path_factory.mktemp("npm")
        flags = ["--no-audit", "--no-fund", "--ignore-scripts", "--legacy-peer-deps"]
        command = ["npm", "install", "--loglevel=error", *flags, "--prefix", folder, *packages]
        subprocess.run(command, check=True)
        return folder / "node_modules"

    return install


# No wider than a module: Playwright holds this thread's event loop for as long as it is open.
@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import expect, sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.fail("Install Chromium, and put it on PATH.")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_page(chromium):
    """Opens a URL with cookies of its own. An uncaught error in a page fails the test."""
    pages, errors = [], []

    def open_page(url, **options):
        pages.append(page := chromium.new_page(**options))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(url)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not errors


@pytest.fixture
def expect(chromium):
    """Playwright's assertions, which wait. Test files are collected where it is not installed."""
    from playwright.sync_api import expect

    return expect
