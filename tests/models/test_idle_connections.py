"""Connections that no run will use again do not pile up."""

import pytest
from chat_streams import run, says
from mock_provider import MockProvider


@pytest.mark.parametrize("provider", ["httpx"], indirect=True)  # aiohttp has a timer for this.
def test_an_idle_connection_expires_even_if_its_server_is_never_asked_again(provider, monkeypatch):
    run(provider, says("ok")).unwrap()
    monkeypatch.setattr("drover.models.http.pool.KEEP_IDLE_SECONDS", 0)
    with MockProvider() as other:
        run(other, says("ok")).unwrap()
    assert provider.hung_up.acquire(timeout=30)
