import pytest

from tests.store.servers import server  # noqa: F401
from tests.teams.team import SHOP_FILES, OriginRepository


@pytest.fixture
def team(tmp_path) -> OriginRepository:
    return OriginRepository(tmp_path, SHOP_FILES)
