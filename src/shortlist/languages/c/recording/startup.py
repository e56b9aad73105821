"""Recognize the functions that a compiler or GoogleTest generates to initialize global objects.

They run in every test, and have the line number of each object that they initialize, such as the
first line of every TEST. If those lines were recorded, an edit to one test would select all tests.
The rule for global data covers them instead.
"""

import os
import re

STARTUP_SYMBOL = re.compile(
    rb"_GLOBAL__(sub_)?[ID]_|__static_initialization_and_destruction"
    rb"|__cxx_global_(var_init|array_dtor)|__llvm_gcov_|_Test13AddToRegistryEv"
)


def is_startup_function(mangled_name: str) -> bool:
    """Return True if the function ``mangled_name`` initializes or destroys global objects."""
    return STARTUP_SYMBOL.search(os.fsencode(mangled_name)) is not None
