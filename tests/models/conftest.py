import os

import pytest
from mock_provider import MockProvider


@pytest.fixture(params=["httpx", "aiohttp"])
def provider(monkeypatch, request):
    """A mock provider on each transport, with no key or proxy, and no wait before a retry."""
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_API_KEY", "_BASE_URL")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("DROVER_HTTP_TRANSPORT", request.param)
    monkeypatch.setattr("drover_effect.engine.routes.FIRST_DELAY", 0.001)
    with MockProvider() as server:
        yield server
