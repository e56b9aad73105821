import pytest

from tests.store.servers import location, server  # noqa: F401
from tests.store.simulated_checkout import (
    SimulatedCheckout,
)


@pytest.fixture(autouse=True)
def unset_store_variable(monkeypatch):
    monkeypatch.delenv("SHORTLIST_STORE", raising=False)


@pytest.fixture
def checkout(tmp_path, location) -> SimulatedCheckout:  # noqa: F811
    return SimulatedCheckout.create(tmp_path / "project", location)
