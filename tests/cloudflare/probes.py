"""A program for workerd that calls this module's probes: `/OBJECT/PROBE?argument=...`."""

import json
import traceback
from urllib.parse import parse_qsl, urlsplit

from drover.cloudflare.platform.interop import js, settled, to_js


class Program:
    def __init__(self, module, probes):
        self._probes = probes

    async def fetch(self, request, env, ctx):
        name = urlsplit(request.url).path.split("/")[1]
        if name == "worker":
            return await Probed(self._probes, ctx, env).fetch(request)
        return await settled(env.CONVERSATIONS.getByName(name).fetch(request))

    def incarnate(self, ctx, env):
        return Probed(self._probes, ctx, env)


class Probed:
    """A probe gets this, and gives a `Response` or anything that JSON can hold."""

    def __init__(self, probes, ctx, env):
        self._probes, self.ctx, self.env = probes, ctx, env

    async def fetch(self, request):
        url, self.request = urlsplit(request.url), request
        try:
            value = await self._probes[url.path.split("/")[2]](self, **dict(parse_qsl(url.query)))
        except Exception:
            return js.Response.new(traceback.format_exc(), to_js({"status": 500}))
        return value if hasattr(value, "status") else js.Response.new(json.dumps(value))


def ask(server, path, **arguments):
    """From outside: what the probe gives."""
    response = server.http.get(path, params=arguments)
    assert response.status_code == 200, response.text + server.log()[-3000:]
    return response.json()
