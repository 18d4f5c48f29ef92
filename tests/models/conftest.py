import os

import pytest
from mock_provider import MockProvider


@pytest.fixture
def provider(monkeypatch):
    """A mock provider, with no key or proxy from this machine, and no wait before a retry."""
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_API_KEY", "_BASE_URL")):
            monkeypatch.delenv(name)
    monkeypatch.setattr("drover_effect.engine.routes.FIRST_DELAY", 0.001)
    with MockProvider() as server:
        yield server
