import pytest
import shop


@pytest.fixture(scope="session")
def base_fee():
    return shop.compute_fee(1)


@pytest.mark.parametrize("amount", [1, 2])
def test_fee(base_fee, amount):
    assert shop.compute_fee(amount) == base_fee * amount


def test_currency():
    assert shop.get_currency() == "EUR"
