"""The inspector as the operator's pages of a mounted host, in a real browser."""

from urllib.parse import urlsplit

import httpx
import pytest
from inspected import Hesitant, calling, mounted_host, tab_to

from drover import AgentSpec, SqliteStorage
from drover.testing import call

pytestmark = pytest.mark.integration

DESK = calling(call("refund", account=7))


@pytest.fixture
def storage(tmp_path):
    with SqliteStorage(tmp_path / "runs.db") as storage:
        yield storage


def submit(url, input="Help me."):
    httpx.post(
        f"{url}/v1/conversations/order/submissions",
        headers={"authorization": "Bearer user", "idempotency-key": input},
        json={"agent": "desk", "input": input},
        timeout=30,
    ).raise_for_status()


def test_text_appears_as_the_model_writes_it(storage, open_page, expect):
    model = Hesitant()
    with mounted_host(AgentSpec(id="desk", model=model), storage) as url:
        submit(url)
        page = open_page(f"{url}/ui/#token=user")
        page.get_by_role("link", name="Help me.").click()
        expect(page.locator(".said .badge")).to_have_text("running")
        model.may_begin.set()
        expect(page.locator(".said .prose").last).to_have_text("First half")
        model.may_end.set()
        expect(page.locator(".note")).to_have_text("Finished")
        expect(page.locator(".said .prose").last).to_have_text("First half, second half.")


def test_a_run_is_paused_and_resumed_by_keyboard(storage, open_page, expect):
    model = Hesitant()
    with mounted_host(AgentSpec(id="desk", model=model), storage) as url:
        submit(url)
        page = open_page(f"{url}/ui/#token=user")
        page.get_by_role("link", name="Help me.").click()
        expect(page.locator("h1 + .badge")).to_have_text("running")
        for label, status in {"Pause": "paused", "Resume": "running"}.items():
            tab_to(page, label)
            page.keyboard.press("Enter")
            expect(page.locator("h1 + .badge")).to_have_text(status)
        model.may_begin.set()
        model.may_end.set()
        expect(page.locator(".note")).to_have_text(["Paused", "Resumed", "Finished"])
        page.keyboard.press("4")
        expect(page.locator("tbody tr", has_text="the-user")).to_have_count(2)


def test_a_queued_run_fills_in_when_it_begins(storage, open_page, expect):
    model = Hesitant()
    with mounted_host(AgentSpec(id="desk", model=model), storage) as url:
        submit(url)
        submit(url, "And me.")
        page = open_page(f"{url}/ui/#token=user")
        page.locator("tr", has_text="queued").get_by_role("link").first.click()
        expect(page.locator("h1 + .badge")).to_have_text("queued")
        model.may_begin.set()
        model.may_end.set()
        expect(page.locator(".said .prose")).to_have_text(["And me.", "First half, second half."])


def test_only_an_operator_approves_and_the_run_goes_on(storage, open_page, expect):
    with mounted_host(DESK, storage) as url:
        submit(url)
        user = open_page(f"{url}/ui/#token=user")
        user.get_by_role("link", name="Help me.").click()
        expect(user.locator(".decision")).to_contain_text("An operator has to answer")

        operator = open_page(f"{url}/ui/#/inbox")
        operator.get_by_label("Token").fill("operator")
        operator.keyboard.press("Enter")
        operator.get_by_role("button", name="Approve").click()
        expect(user.locator(".said").last).to_contain_text("Done: Refunded 7.")
        operator.keyboard.press("a")
        expect(operator.locator("tr", has_text="Approved")).to_contain_text("the-operator")


def test_a_new_tab_is_signed_in_by_an_open_one(storage, chromium, expect):
    with mounted_host(DESK, storage) as url, chromium.new_context() as browser:
        first, second = browser.new_page(), browser.new_page()
        first.goto(f"{url}/ui/#token=operator")
        expect(first.locator("main")).to_contain_text("No runs yet")
        second.goto(f"{url}/ui/#/inbox")
        expect(second.locator("main")).to_contain_text("Nothing is waiting")


def test_a_page_carries_on_after_a_restart_and_drift_is_accepted(storage, open_page, expect):
    with mounted_host(DESK, storage) as url:
        submit(url)
        page = open_page(f"{url}/ui/#token=operator")
        page.get_by_role("link", name="Help me.").click()
        expect(page.locator(".decision")).to_be_visible()
    expect(page.locator("#offline")).to_contain_text("does not answer")

    changed = calling(call("refund", account=7), system_prompt="Be brief.")
    with mounted_host(changed, storage, urlsplit(url).port):
        expect(page.locator("#offline")).to_be_empty()
        page.get_by_role("button", name="Approve").click()
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Accept drift").click()
        expect(page.locator(".said").last).to_contain_text("Done: Refunded 7.")
