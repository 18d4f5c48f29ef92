"""`drover bundle`, with real downloads."""

import subprocess
import sys

from probes import ask

AGENTS = """
import pathlib, tomli_w
from shop.prices import PRICE

async def describe(here):
    return tomli_w.dumps({pathlib.Path("notes/name.txt").read_text(): PRICE})

PROBES = globals()
"""


def test_requirements_packages_and_files_reach_workerd(workerd, tmp_path, monkeypatch, request):
    probes = request.path.with_name("probes.py").read_text()
    files = {"shop/prices.py": "PRICE = 3", "notes/name.txt": "tea", "probes.py": probes}
    for name, text in {"agents.py": AGENTS, **files}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    server = workerd(
        "agents:PROBES", program="probes:Program", requirements=["tomli-w"], include=["notes"]
    )
    assert ask(server, "/a/describe") == "tea = 3\n"


def test_the_command_keeps_the_data_of_an_earlier_bundle(tmp_path):
    (tmp_path / "agents.py").write_text("")
    command = [sys.executable, "-m", "drover.cli", "bundle", "agents:registry", "--out", "out"]
    subprocess.run(command, cwd=tmp_path, check=True)
    (stored := tmp_path / "out" / "data" / "stored").touch()
    subprocess.run([*command, "--port", "9000"], cwd=tmp_path, check=True)
    assert stored.exists()
    assert '"127.0.0.1:9000"' in (tmp_path / "out" / "config.capnp").read_text()
