"""A real workerd that serves a bundle on loopback, and can reach nothing else."""

import json
import os
import subprocess

import httpx

from drover.cloudflare.bundling import bundle


class Workerd:
    """`env` is its whole environment. Other options are those of `bundle`."""

    def __init__(self, target, folder, *, env=None, **options):
        self.env = dict(env or {})
        self.folder = bundle(target, folder, env=list(self.env), allow=["127.0.0.1/32"], **options)
        self.data = self.folder / "data"
        self.port = 0
        self.process = None

    def start(self):
        """On the port and the data that it had before."""
        listening, report = os.pipe()
        command = ["./workerd", "serve", "config.capnp", f"--control-fd={report}"]
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                [*command, f"--socket-addr=http=127.0.0.1:{self.port}"],
                cwd=self.folder,
                env=self.env,
                stdout=log,
                stderr=log,
                pass_fds=[report],
            )
        os.close(report)
        with open(listening) as reports:
            said = reports.readline()
        assert said, self.log()
        self.port = json.loads(said)["port"]
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=100, trust_env=False)
        return self

    def kill(self):
        if self.process:
            self.http.close()
            self.process.kill()
            self.process.wait()
            self.process = None

    def restart(self):
        self.kill()
        self.start()

    def log(self):
        return (self.folder / "log").read_text(errors="replace")
