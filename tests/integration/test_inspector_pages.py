"""The pages of `drover ui`, in a real browser."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import inspected
import pytest
from inspected import Gate, calling, drover_ui, echo, tab_to

from drover import (
    AgentSpec,
    ModelResponse,
    Quota,
    SqliteStorage,
    Usage,
    code_mode,
    resume_agent,
    run_agent,
    static_registry,
)
from drover.testing import ScriptedModel, call

pytestmark = pytest.mark.integration

MARKUP = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script><i>x</i>'


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture
def storage(path):
    with SqliteStorage(path) as storage:
        aside(lambda: run_agent(calling(call("echo", text="Hi")), "First.", storage=storage))
        yield storage


@pytest.fixture
def page(storage, path, open_page, expect):
    with drover_ui(path) as link:
        page = open_page(link)
        expect(page.get_by_role("link", name="First.")).to_be_visible()
        yield page


@pytest.fixture
def run(storage):
    def run(spec, input="Go.", run_id="it", **options):
        return aside(lambda: run_agent(spec, input, storage=storage, run_id=run_id, **options))

    return run


def aside(start, wait=lambda handle: handle.result.wait()):
    """Starts a run in another thread, since Playwright holds this one's event loop."""
    with ThreadPoolExecutor() as pool:
        return pool.submit(lambda: wait(start())).result()


def go(page, route):
    page.goto(f"{page.url.partition('#')[0]}#/{route}")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_another_process_s_run_is_watched_as_it_goes(page, storage, expect):
    gate = Gate()

    async def wait() -> str:
        await gate.passed()
        return "It opened."

    spec = calling(call("wait"), tools=[wait])
    aside(lambda: run_agent(spec, "Wait.", storage=storage), wait=id)
    page.get_by_role("link", name="Wait.").click()
    expect(page.locator(".call .badge")).to_have_text("running")
    page.locator(".call summary").click()
    gate.set()
    expect(page.locator(".call pre").last).to_have_text("It opened.")
    expect(page.locator(".call pre").last).to_be_visible()
    expect(page.locator(".said").last).to_contain_text("Done: It opened.")
    expect(page.locator("h1 + .badge")).to_have_text("success")


def test_an_approval_is_recorded_for_the_caller_s_next_resume(page, run, storage, expect):
    spec = calling(call("refund", account=7))
    run(spec)
    go(page, "runs/it")
    press(page, "Approve")
    expect(page.locator("#toast")).to_contain_text("when its caller resumes it")
    expect(page.locator(".call .badge")).to_have_text("answered")

    aside(lambda: resume_agent(spec, "it", storage=storage))
    expect(page.locator(".said").last).to_contain_text("Done: Refunded 7.")
    expect(page.locator(".note")).to_have_text(["Paused", "Resumed", "Finished"])
    page.keyboard.press("4")
    expect(page.locator("tbody .badge")).to_have_text(["Resumed", "Approved"])


def test_a_reason_being_typed_outlives_a_new_card(page, run, storage, expect):
    spec = calling(call("refund", account=7))
    run(spec)
    go(page, "inbox")
    page.get_by_label("Reason").fill("Too ")
    run(calling(call("refund", account=8)), run_id="later")
    expect(page.locator(".decision pre")).to_contain_text(["7", "8"])
    page.keyboard.type("late.")
    page.get_by_role("button", name="Deny").first.click()
    expect(page.locator(".decision")).to_have_count(1)
    assert "Too late." in aside(lambda: resume_agent(spec, "it", storage=storage)).output


@pytest.mark.parametrize("answer", ["It completed", "It failed"])
def test_an_unknown_outcome_is_resolved(page, path, storage, expect, answer):
    subprocess.run([sys.executable, inspected.__file__, path], check=True)
    go(page, "runs/crashed")
    expect(page.locator(".call .badge")).to_have_text("unknown outcome")
    page.get_by_label("Its result").fill("See receipt 12.")
    press(page, answer)
    expect(page.locator(".decision")).to_have_count(0)

    spec = calling(call("charge", cents=900))
    aside(lambda: resume_agent(spec, "crashed", storage=storage))
    expect(page.locator(".said").last).to_contain_text("See receipt 12.")
    expect(page.locator(".note")).to_have_text(["Paused", "Resumed", "Finished"])
    state = "success" if answer == "It completed" else "error"
    expect(page.locator(".call")).to_have_attribute("data-state", state)


def test_an_unknown_outcome_is_run_again_by_keyboard(page, path, storage, expect):
    subprocess.run([sys.executable, inspected.__file__, path], check=True)
    page.keyboard.press("i")
    expect(page.locator(".decision")).to_contain_text("may have taken effect")
    page.keyboard.press("j")
    tab_to(page, "Run it again")
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text("Waiting to be resumed")

    def charge(cents: int) -> str:
        return f"Charged {cents}."

    spec = calling(call("charge", cents=900), tools=(inspected.refund, charge, echo))
    resumed = aside(lambda: resume_agent(spec, "crashed", storage=storage))
    assert resumed.output == "Done: Charged 900."


def test_stored_markup_stays_text_on_every_page(page, run, expect):
    run(calling(call("echo", text=MARKUP), call("refund", account=1, note=MARKUP)), MARKUP)
    go(page, "runs/it")
    expect(page.locator(".call samp")).to_have_text(MARKUP)
    for route in ("runs/it", "inbox", "runs"):
        go(page, route)
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("main :is(img, script, i)").count() == 0
    assert page.evaluate("window.hacked") is None


def test_an_approver_sees_the_arguments_as_they_are(page, run, expect):
    note = "x" * 9000 + "\N{RIGHT-TO-LEFT OVERRIDE}end"
    run(calling(call("refund", account=2**63 + 1, note=note)))
    go(page, "inbox")
    expect(page.locator(".decision pre")).to_contain_text(str(2**63 + 1))
    expect(page.locator(".decision pre")).to_contain_text("x⟨U+202E⟩end")


def test_a_subagent_is_on_the_timeline_and_is_answered_on_its_root(page, run, expect):
    registry = static_registry({"clerk": calling(call("refund", account=7), id="clerk")})
    lead = calling(call("task", agent_type="clerk", prompt="Refund."), subagents=["clerk"])
    run(lead, agent_registry=registry)
    go(page, "runs/it/timeline")
    page.locator(".timeline").get_by_role("link", name="clerk").click()
    expect(page.locator(".timeline .label")).to_have_text(["Turn 1", "refund"])
    page.get_by_role("link", name="The run that started it").click()
    press(page, "Approve")
    expect(page.locator("#toast")).to_contain_text("Recorded")


def test_each_program_s_calls_are_nested_under_it(page, run, expect):
    from drover.codemode import MontyExecutor

    program = call("run_code", code="await echo(text='a')\nawait echo(text='b')")
    run(calling(program, program, tools=[code_mode([echo], executor=MontyExecutor())]))
    go(page, "runs/it/timeline")
    labels = ["Turn 1", *["run_code", "echo", "echo"] * 2, "Turn 2"]
    expect(page.locator(".timeline .label")).to_have_text(labels)
    expect(page.locator(".timeline .nested")).to_have_count(4)


def test_a_long_run_is_paged_and_plotted_whole(page, run, expect):
    reply = ModelResponse([call("echo", text="a")], usage=Usage(100, 10, cost_usd=0.01))
    model = ScriptedModel(lambda request: reply)
    run(AgentSpec(id="long", model=model, tools=[echo], quota=Quota(max_turns=200)))
    go(page, "runs/it")
    expect(page.locator(".note")).to_contain_text("Reached its quota")
    expect(page.locator(".transcript > li")).to_have_count(150)
    press(page, "First")
    expect(page.locator(".said b").nth(1)).to_have_text("Turn 1")
    page.keyboard.press("3")
    expect(page.locator("td")).to_contain_text(["200", "0", "20,000", "2,000", "$2.00"])
    expect(page.locator(".bars > div").last).to_have_attribute("title", "Turn 199–200: Cost $2.00")  # noqa: RUF001


def test_the_list_is_paged_filtered_and_opened_by_keyboard(page, run, expect):
    for n in range(50):
        run(calling(call("echo", text="a"), id="bulk"), f"Number {n}.", f"run-{n}")
    rows = page.locator("tbody a")
    expect(rows.first).to_have_text("Number 49.")
    page.keyboard.press("]")
    expect(rows).to_have_text(["First."])
    page.keyboard.type("/nobody\n")
    expect(page.locator(".empty")).to_contain_text("No run matches")
    page.get_by_label("Agent").fill("bulk")
    page.keyboard.press("Enter")
    expect(rows).to_have_count(50)
    page.keyboard.press("Escape")
    page.keyboard.type("jjjk\n")
    expect(page.locator(".said.input")).to_contain_text("Number 48.")


def test_a_run_is_cancelled_only_once_that_is_confirmed(page, run, storage, expect):
    run(calling(call("refund", account=7)))
    go(page, "runs/it")
    press(page, "Cancel run")  # Playwright dismisses a dialog that nobody listens for.
    assert aside(lambda: storage.get_run("it"), wait=lambda run: run.status) == "paused"
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Cancel run")
    expect(page.locator("h1 + .badge")).to_have_text("cancelled")


def test_pages_fit_a_phone_in_either_theme(page, run, expect):
    run(calling(call("refund", account=7, note="x" * 300)), "y" * 300)
    page.set_viewport_size({"width": 360, "height": 700})
    for route, part in {"inbox": ".decision", "runs/it": ".call", "runs": "td"}.items():
        go(page, route)
        expect(page.locator(part).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.keyboard.press("d")
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_a_wrong_address_is_explained(page, expect):
    assert "token" not in page.url
    go(page, "runs/missing")
    expect(page.locator(".empty")).to_contain_text("missing")
    go(page, "nowhere")
    expect(page.locator(".empty")).to_contain_text("no such page")
