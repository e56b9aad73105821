"""The plan options, declared once for the command line and for test runners' plugins.

A plugin imports this module on every test run, so it imports nothing.
"""

LEVELS = ("statement", "function", "file")
ORDERS = ("auto", "cover", "history", "learned", "suite")

# Each has a name, a type or a tuple of choices, a metavariable, and a help text.
PLAN_OPTIONS: tuple[tuple[str, type | tuple[str, ...], str | None, str], ...] = (
    ("since", str, "REV", "Take the change to be the diff from the merge base with REV."),
    ("patch", str, "FILE", "Take the change to be this patch; - reads standard input."),
    ("level", LEVELS, None, "How finely a change is matched."),
    ("order", ORDERS, None, "How to order the tests. Default: auto."),
    ("top", int, "N", "Run only the best N tests."),
    (
        "budget",
        str,
        "TIME",
        "Run the best tests that fit in a time (90s, 5m) or a percentage of the full run.",
    ),
    ("callers", int, "N", "Also cover the callers of changed functions, N calls up."),
    ("shard", str, "I/N", "Run one of N disjoint parts of the plan."),
    ("all", bool, None, "Run everything, and report failures that selection would have skipped."),
    ("platform", str, "LABEL", "A label that keeps records apart."),
    ("product", str, "LABEL", "A label that keeps records apart."),
    (
        "store",
        str,
        "WHERE",
        "A path or a mongodb:// address. Default: SHORTLIST_STORE, or .shortlist/.",
    ),
    ("read-only", bool, None, "Select from the store and write nothing."),
    ("seed", int, "N", "The seed for orders that explore."),
)
