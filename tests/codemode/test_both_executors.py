"""One suite for both executors: Monty here, and Dynamic Workers in a real workerd."""

import json
import socket

import pytest

pytestmark = pytest.mark.codemode


def assert_works(either):
    ran = either(python="await add(a=1, b=2)", javascript="return tools.add({a: 1, b: 2})")
    assert (ran.status, ran.text, ran.is_error) == ("success", "3", False)


def test_one_call_feeds_the_next_and_output_comes_before_the_value(either):
    ran = either(
        python="x = await add(a=1, b=2)\nprint('x is', x)\nawait add(a=x, b=4)",
        javascript="const x = await tools.add({a: 1, b: 2});\n"
        "console.log('x is', x);\nreturn await tools.add({a: x, b: 4}); // Done.",
    )
    assert (ran.text, ran.is_error, ran.did) == ("x is 3\n7", False, ["add", "add"])


def test_values_cross_both_ways_unchanged(either):
    ran = either(
        python="o = await order(item='thé 🍵')\n[o, await add(a=o['id'], b=1)]",
        javascript="const o = await tools.order({item: 'thé 🍵'});\n"
        "return [o, await tools.add({a: o.id, b: 1})]",
    )
    order = {"id": 2**60 + 1, "item": "thé 🍵", "prices": [1.5, 2], "note": None}
    assert json.loads(ran.text) == [order, 2**60 + 2]


def test_calls_run_at_the_same_time(either):
    ran = either(
        python="import asyncio\nawait asyncio.gather(*[meet(n=n) for n in range(3)])",
        javascript="return Promise.all([0, 1, 2].map((n) => tools.meet({n})))",
    )
    assert json.loads(ran.text) == [0, 1, 2]


def test_a_failed_call_can_be_caught(either):
    ran = either(
        python="try:\n    await fail()\nexcept RuntimeError as e:\n    print('Caught', e)",
        javascript="try { await tools.fail() } catch (e) { console.log('Caught', e.message) }",
    )
    assert not ran.is_error
    assert ran.text.startswith("Caught") and "Sold out." in ran.text


@pytest.mark.parametrize(
    ("python", "javascript", "cause"),
    [
        ("await fail()", "await tools.fail()", "Sold out."),
        ("await add(a='x', b=1)", "await tools.add({a: 'x', b: 1})", "integer"),
        ("await absent()", "await tools.absent()", "absent"),
        ("raise ValueError('Oh no')", "throw new Error('Oh no')", "Oh no"),
        ("x = = 1", "let x = = 1", "SyntaxError"),
    ],
)
def test_an_error_has_its_cause_and_its_line(either, python, javascript, cause):
    ran = either(python=f"a = 1\n\n{python}\na", javascript=f"let a = 1;\n\n{javascript};\na")
    assert (ran.status, ran.is_error, ran.did) == ("success", True, [])
    assert ran.text.startswith("Line 3: ") and cause in ran.text


def test_output_before_an_error_is_kept(either):
    ran = either(python="print('So far')\nabsent", javascript="console.log('So far')\nabsent")
    assert ran.text.startswith("So far\nLine 2: ")


@pytest.mark.parametrize(
    ("python", "javascript"),
    [
        (
            "for _ in range(9999):\n    print('xxxx')",
            "for (let n = 9999; n--;) console.log('xxxx')",
        ),
        ("['xxxx'] * 99999", "return Array(99999).fill('xxxx')"),
        ("raise ValueError('x' * 99999)", "throw new Error('x'.repeat(99999))"),
    ],
)
def test_output_values_and_errors_are_bounded(either, python, javascript):
    ran = either(python=python, javascript=javascript, output_chars=200)
    assert "xxxx" in ran.text and len(ran.text) < 500


def test_a_value_that_is_cut_gives_its_whole_length(either):
    ran = either(python="'x' * 9999", javascript="return 'x'.repeat(9999)", output_chars=200)
    assert "first 200 of 9,999 characters" in ran.text


def test_a_malformed_result_is_an_error(either):
    ran = either(
        python="x = []\nfor _ in range(5000):\n    x = [x]\nx",
        javascript="JSON.stringify = () => '{\"printed\": 7}'; return 1",
    )
    assert (ran.status, ran.is_error) == ("success", True)
    assert_works(either)


def test_nothing_outlives_a_pass(either):
    ran = either(python=["kept = 1", "kept"], javascript=["globalThis.kept = 1", "return kept"])
    assert ran.is_error and "kept" in ran.text


def test_a_pass_that_waits_for_ever_is_stopped_with_its_call(either):
    ran = either(python="await wait()", javascript="await tools.wait()", seconds=2)
    assert ran.is_error and "stopped after 2 s" in ran.text
    assert (ran.status, ran.did) == ("success", ["stopped waiting"])


def test_too_many_calls_stop_a_program_that_ignores_errors(either):
    ran = either(
        python="while True:\n    try:\n        await add(a=1, b=1)\n    except Exception:\n        pass",  # noqa: E501
        javascript="for (;;) await tools.add({a: 1, b: 1}).catch(() => {})",
        calls=5,
    )
    assert ran.is_error and "more than 5 calls" in ran.text
    assert ran.did == ["add"] * 5


def test_abort_stops_the_call_and_the_program(either):
    ran = either(
        python="try:\n    await wait()\nfinally:\n    await add(a=1, b=1)",
        javascript="try { await tools.wait() } finally { await tools.add({a: 1, b: 1}) }",
        abort=True,
        linger=0.2,
    )
    assert (ran.status, ran.did) == ("cancelled", ["stopped waiting"])
    assert_works(either)


def test_a_busy_loop_is_stopped(either):
    ran = either(python="while True:\n    pass", javascript="for (;;);", cpu_seconds=0.2)
    assert ran.is_error and "time limit" in ran.text
    assert_works(either)


def test_a_memory_hog_is_stopped(either):
    ran = either(
        python="kept = []\nwhile True:\n    kept.append([1.5] * 100000)",
        javascript="const kept = []; for (;;) kept.push(Array(100000).fill(1.5))",
    )
    assert ran.is_error and "memory" in ran.text.lower()
    assert_works(either)


@pytest.mark.parametrize(
    ("python", "javascript"),
    [
        (
            "import urllib.request\nurllib.request.urlopen('http://127.0.0.1:PORT')",
            "await fetch('http://127.0.0.1:PORT')",
        ),
        (
            "import socket\nsocket.create_connection(('127.0.0.1', PORT))",
            "await (await import('cloudflare:sockets')).connect('127.0.0.1:PORT').opened",
        ),
    ],
)
def test_a_server_that_the_host_may_reach_sees_no_request(either, python, javascript):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
        ran = either(
            python=python.replace("PORT", port),
            javascript=javascript.replace("PORT", port),
            seconds=20,
        )
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert ran.is_error and ran.text.startswith("Line 1: ")
