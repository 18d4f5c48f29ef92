"""What only a JavaScript program can do."""

import json

import psutil
import pytest

pytestmark = pytest.mark.codemode


def test_a_program_has_the_allowed_values_and_no_binding(in_worker):
    ran = in_worker("return [values, Object.keys((await import('cloudflare:workers')).env)]")
    assert json.loads(ran.text) == [{"currency": "EUR"}, []]


def test_nothing_that_a_program_prints_reaches_the_log(in_worker, stall_server):
    ran = in_worker("console.error('Private', {a: 1}); console.table('Private')")
    assert ran.text.startswith('Private {"a":1}\nPrivate')
    assert "Private" not in stall_server.log()


def test_maps_and_sets_keep_their_contents(in_worker):
    assert json.loads(in_worker("return new Map([['a', new Set([1])]])").text) == {"a": [1]}


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("return 0 / 0", "NaN is not JSON"),
        ("return [tools.echo({text: 'a'})]", "Await it"),
        ("const a = []; a.push(a); return a", "circular"),
        ("throw 'Plain text'", "Plain text"),
        ("return 'x'.repeat(5e6)", "too large"),
        ("throw null", "null"),
        ("if (true) {\nreturn 1", "Line 2: SyntaxError"),
        ("let a = []; for (let n = 500; n--;) a = [a]; return a", "nested too deeply"),
        ("JSON.stringify = () => 7", "malformed"),
        ("JSON.stringify = () => 'Not JSON'", "malformed"),
        ('JSON.stringify = () => `{"printed": "${"x".repeat(5e6)}"}`', "malformed"),
    ],
)
def test_a_result_that_cannot_be_right_is_an_error(in_worker, code, cause):
    ran = in_worker(code)
    assert ran.is_error and cause in ran.text


def test_a_promise_that_never_settles_meets_the_deadline(in_worker):
    assert "stopped after 1 s" in in_worker("await new Promise(() => {})", seconds=1).text


@pytest.mark.parametrize(
    "code",
    [
        "for (;;) await null",
        "for (;;) { await scheduler.wait(1); for (let n = 1e7; n--;); }",
        "/(a+)+$/.test('a'.repeat(60) + 'b')",
        "}; for (;;) {",
    ],
)
def test_the_cpu_limit_holds_however_the_time_is_spent(in_worker, code):
    assert "exceeded CPU time limit" in in_worker(code, cpu_seconds=0.2).text


@pytest.mark.parametrize("end", ["return 1", "await tools.wait()"])
def test_a_worker_does_not_outlive_its_pass(in_worker, stall_server, end):
    """If the timer fired, its loop would meet the CPU limit, which workerd logs."""
    before = stall_server.log().count("CPU time limit")
    code = f"""
        (await import('cloudflare:workers')).waitUntil(scheduler.wait(60000));
        setTimeout(() => {{ tools.add({{a: 1, b: 1}}); for (;;); }}, 1500);
        {end}
    """
    ran = in_worker(code, abort="wait" in end, linger=2, cpu_seconds=0.2)
    assert "add" not in ran.did
    assert stall_server.log().count("CPU time limit") == before


def test_the_memory_of_a_pass_is_given_back(in_worker, stall_server):
    memory = psutil.Process(stall_server.process.pid).memory_info
    in_worker("return 1")
    before = memory().rss
    for n in range(20):
        assert in_worker(f"globalThis.kept = new Uint8Array(3e7).fill(1); return {n}").text == str(
            n
        )
    assert memory().rss - before < 3e8
