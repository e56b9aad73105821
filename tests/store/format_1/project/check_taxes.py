import pytest
import shop


def test_tax():
    assert shop.compute_tax(10) == 2


def test_rounding():
    assert shop.compute_tax(9) == 2


def test_refund():
    pytest.skip("refunds are not implemented")
