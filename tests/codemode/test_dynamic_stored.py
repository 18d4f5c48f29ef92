"""Code Mode in the stored runs of a Durable Object."""

from pathlib import Path

import pytest
from shop_floor import TOKEN, Talk, until
from workerd_server import Workerd

pytestmark = pytest.mark.codemode


@pytest.fixture
def serve(tmp_path, request):
    def start(**options):
        target = f"{Path(__file__).with_name('codemode_desk.py')}:desk"
        server = Workerd(target, tmp_path, env={"DROVER_API_TOKEN": TOKEN}, **options)
        request.addfinalizer(server.kill)
        return server.start()

    return start


def test_a_pass_that_is_cut_off_is_not_run_again(serve):
    server = serve(code_mode=True)
    talk = Talk(server)
    code = "await tools.pay({to: 'the baker'}); await tools.wait()"
    path = f"runs/{talk.submit(code, agent='desk', token=TOKEN)}"
    until(lambda: "Waiting." in server.log())
    server.restart()

    def run():
        return talk.ask("GET", path, TOKEN).json()

    until(lambda: run()["status"] == "paused")
    [pending] = run()["pending"]
    assert pending["input"] == {"code": code}
    assert server.log().count("Paid the baker.") == 1


def test_a_bundle_without_the_loader_says_so_at_its_start(serve):
    server = serve()
    assert server.http.get("/readyz").status_code == 500
    assert "drover bundle --code-mode" in server.log()
