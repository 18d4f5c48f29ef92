"""examples/todo, in real browser pages."""

import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

pytestmark = pytest.mark.integration

APP = Path(__file__).parents[2] / "examples" / "todo" / "app.py"


class App:
    def __init__(self, data):
        self._data, self._port = data, 0

    def start(self):
        command = [sys.executable, APP, "--data", self._data, "--port", str(self._port)]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.link = self._process.stdout.readline().split()[-1]
        self._port = urlsplit(self.link).port

    def kill(self, how=signal.SIGKILL):
        with self._process:
            self._process.send_signal(how)
        return self._process.returncode


@pytest.fixture
def app(tmp_path):
    app = App(tmp_path)
    app.start()
    yield app
    app.kill()


@pytest.fixture
def pages(app, open_page):
    both = open_page(app.link), open_page(app.link, color_scheme="dark")
    see(both, "#connection", "Live")
    return both


def see(pages, selector, text):
    from playwright.sync_api import expect

    for page in pages:
        expect(page.locator(selector)).to_have_text(text)


def enter(page, field, text):
    page.get_by_label(field).fill(text)
    page.keyboard.press("Enter")


def test_two_pages_and_the_agent_edit_one_list(pages):
    one, two = pages
    markup = "<img src=x onerror=alert(1)> & <b>é</b>"
    enter(one, "New item", markup)
    see(pages, "li span", [markup])
    enter(two, "Ask the agent", "add milk, eggs")
    see(pages, "li span", [markup, "milk", "eggs"])
    see([two], "#answer", "Added milk. Added eggs.")
    enter(two, "Ask the agent", "finish <i>tea</i>")
    see([two], "#answer", "<i>tea</i> is not on the list.")

    two.get_by_role("checkbox", name="eggs").focus()
    enter(one, "Ask the agent", "finish milk")
    see(pages, "li :checked + span", ["milk"])
    two.keyboard.press("Space")  # The agent's edit has left the focus where it was.
    see(pages, "li :checked + span", ["milk", "eggs"])

    one.get_by_role("button", name="Remove milk").press("Enter")
    see(pages, "li span", [markup, "eggs"])
    see(pages, "#count", "1 of 2 left")


def test_the_pages_go_on_after_the_host_is_killed(app, pages, open_page):
    one, two = pages
    enter(one, "New item", "bread")
    see(pages, "li span", ["bread"])

    app.kill()
    see(pages, "#connection", "Reconnecting…")
    enter(two, "New item", "jam")
    see([two], "#problem", "Not saved: the host is out of reach.")
    enter(one, "Ask the agent", "add tea")
    app.start()

    see(pages, "li span", ["bread", "tea"])
    see([one], "#answer", "Added tea.")
    two.get_by_label("New item").press("Enter")  # What was typed is still there.
    see([*pages, open_page(app.link)], "li span", ["bread", "tea", "jam"])


def test_a_refused_edit_is_taken_back(pages):
    one, _ = pages
    enter(one, "New item", "bread")
    see(pages, "li span", ["bread"])
    one.get_by_label("New item").evaluate("field => field.removeAttribute('maxlength')")
    enter(one, "New item", "x" * 201)
    one.get_by_text("Not saved").wait_for()
    see(pages, "li span", ["bread"])


def test_a_page_without_the_key_sees_nothing(app, pages, open_page):
    enter(pages[0], "New item", "a secret")
    see(pages, "li span", ["a secret"])
    address, _, key = app.link.partition("#")
    strangers = open_page(address), open_page(f"{address}#wrong")
    see(strangers, "#connection", "Signed out")
    see(strangers, "li", [])
    assert key not in pages[0].evaluate("location.href + document.cookie")


def test_deleting_the_key_signs_out_the_open_pages(app, pages, tmp_path):
    enter(pages[0], "New item", "bread")
    see(pages, "li span", ["bread"])
    assert app.kill(signal.SIGINT) == 0
    (tmp_path / "key").unlink()
    app.start()
    see(pages, "#connection", "Signed out")
    see(pages, "li", [])

    pages[0].goto(app.link)
    see(pages[:1], "li span", ["bread"])


def test_a_port_in_use_is_named_without_a_traceback(app, tmp_path):
    port = str(urlsplit(app.link).port)
    command = [sys.executable, APP, "--data", tmp_path / "second", "--port", port]
    told = subprocess.run(command, capture_output=True, text=True).stderr
    assert "Choose another --port" in told
    assert "Traceback" not in told
