"""Recognize test files by name."""

import re

# The default of pytest's ``python_files`` setting.
TEST_FILE_PATTERN = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
