"""Name groups after the classes that they use, and tests after the methods that they call."""

import re
from collections import Counter
from collections.abc import Iterable

from shortlist.extract.model import AnalyzedStep, GeneratedTest, TestGroup

MAX_NAME_PARTS = 3
OPERATOR_NAMES = {
    "+": "add",
    "-": "subtract",
    "*": "multiply",
    "/": "divide",
    "//": "floor_divide",
    "%": "modulo",
    "**": "power",
    "@": "matmul",
    "<<": "shift_left",
    ">>": "shift_right",
    "&": "and",
    "|": "or",
    "^": "xor",
    "==": "equals",
    "!=": "differs",
    "[]": "item",
    "=~": "match",
    "===": "matches",
    "in": "contains",
    **dict.fromkeys(("<", "<=", ">", ">=", "<=>"), "compare"),
}


def assign_group_names(group: TestGroup, outer_parts: tuple[str, ...] = ()) -> None:
    """Choose the name parts of ``group`` and its descendants, avoiding ``outer_parts``.

    Each emitter joins the parts in the style of its language.
    """
    analyzed_steps = list(group.iter_steps())
    candidate_lists = (
        _list_class_names(group.setup),
        [name for analyzed in group.setup for name in sorted(analyzed.step.binds)],
        _list_method_names(group.setup),
        _find_most_common(_list_class_names(analyzed_steps)),
        _find_most_common(_remove_operators(_list_method_names(analyzed_steps))),
    )
    unused_lists = ([name for name in each if name not in outer_parts] for each in candidate_lists)
    group.title_parts = list(dict.fromkeys(next(filter(None, unused_lists), ["expressions"])))[:2]
    for test in group.tests:
        assign_test_name(test)
    if group.setup:
        outer_parts = (*outer_parts, *group.title_parts)
    for child in group.children:
        assign_group_names(child, outer_parts)


def assign_test_name(test: GeneratedTest) -> None:
    """Choose the class names and method names from which the name of ``test`` is built."""
    asserted = [analyzed for analyzed in test.body if test.asserted_steps & analyzed.bit]
    actions = [each for each in test.body if each.mutated_names or test.asserted_steps & each.bit]
    test.class_names = _list_class_names(test.body)[:1]
    methods = _list_method_names(actions) or _list_method_names(test.body)
    variables = [
        name
        for analyzed in asserted
        for name in sorted(analyzed.step.reads)
        if name.isidentifier() and name != "print"
    ]
    fallback = ["new"] if test.class_names else variables or ["value"]
    parts = _remove_operators(methods) or methods or fallback
    test.method_names = list(dict.fromkeys(parts))[:MAX_NAME_PARTS]
    if all(analyzed.assertion and analyzed.assertion.expects_error for analyzed in asserted):
        error = get_simple_name(asserted[0].observation.error or "")
        test.class_names = [name for name in test.class_names if name != error]
        test.method_names = [name for name in test.method_names if name != error]
        test.method_names += ["raises", error]


def _list_class_names(analyzed_steps: list[AnalyzedStep]) -> list[str]:
    return [name for analyzed in analyzed_steps for name in analyzed.step.class_names]


def _list_method_names(analyzed_steps: list[AnalyzedStep]) -> list[str]:
    return [name for analyzed in analyzed_steps for name in analyzed.step.method_names]


def _remove_operators(names: list[str]) -> list[str]:
    return [name for name in names if name not in OPERATOR_NAMES]


def _find_most_common(names: list[str]) -> list[str]:
    return [name for name, _ in Counter(names).most_common(2)]


def get_simple_name(qualified_name: str) -> str:
    """Return ``qualified_name`` without its package, module or enclosing classes."""
    return re.split(r"[.:$]", qualified_name)[-1]


def _split_names(names: Iterable[str]) -> list[str]:
    text = " ".join(OPERATOR_NAMES.get(name, name) for name in names)
    return re.findall(r"[A-Z]+(?![a-z])\d*|[A-Za-z][a-z]*\d*|\d+", text) or ["value"]


def to_snake_case(names: Iterable[str]) -> str:
    """Return ``names``, which may include operators, as one snake_case identifier."""
    return "_".join(part.lower() for part in _split_names(names))


def to_pascal_case(names: Iterable[str]) -> str:
    """Return ``names``, which may include operators, as one PascalCase identifier."""
    return "".join(part[0].upper() + part[1:] for part in _split_names(names))


def to_camel_case(names: Iterable[str]) -> str:
    """Return ``names``, which may include operators, as one camelCase identifier."""
    first, *rest = _split_names(names)
    return first.lower() + (to_pascal_case(rest) if rest else "")


class NameAllocator:
    """Allocates names that differ from each other and from the reserved ones."""

    def __init__(self, reserved_names: Iterable[str] = (), separator: str = "_") -> None:
        self._used_names = set(reserved_names)
        self._collision_counts: Counter[str] = Counter()
        self._separator = separator

    def allocate_name(self, base_name: str) -> str:
        """Return ``base_name``, with a numeric suffix if it is already in use."""
        name = base_name
        while name in self._used_names:
            self._collision_counts[base_name] += 1
            name = f"{base_name}{self._separator}{self._collision_counts[base_name] + 1}"
        self._used_names.add(name)
        return name
