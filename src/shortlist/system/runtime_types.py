"""Names for annotations in code that a child process loads, where ``typing`` must not be imported.

They exist at run time, because tests inspect the signatures of our wrappers, and that evaluates
the annotations.
"""

from _collections_abc import Callable, Iterable, Iterator

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
else:
    Any = object

__all__ = ["Any", "Callable", "Iterable", "Iterator"]
