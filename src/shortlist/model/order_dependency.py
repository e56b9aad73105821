"""What is known about a test's dependence on the tests that run before it."""

from typing import NamedTuple


class OrderDependency(NamedTuple):
    # The test files whose earlier tests must run with the test, in the suite's order.
    test_files: tuple[str, ...] = ()
    # For a failure that no order explains: 1 once it has also failed with its own file, and 2 once
    # it has failed with the whole suite.
    checked_level: int = 0
