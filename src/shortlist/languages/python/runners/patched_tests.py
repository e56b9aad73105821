"""The tests that a patch adds or removes. pytest cannot collect them from the checkout."""

import re
from collections.abc import Callable, Mapping

from shortlist.languages.python.runners.file_patterns import TEST_FILE_PATTERN
from shortlist.selection.selector import Selection
from shortlist.workspace.change import Change
lazy from shortlist.languages.python.source import find_functions

_TEST_FUNCTION = re.compile(r"(\w+\.)*test\w*")


def describe_unapplied_patch(selection: Selection) -> list[str]:
    """Return a diagnostic if ``selection`` is for a patch that the tested checkout lacks."""
    patch = selection.change.patch if selection.change else None
    if not patch or patch.is_applied:
        return []
    return [f"the checkout lacks {patch.source}: to test it, use shortlist run --patch"]


def list_patched_tests(
    test_files: Mapping[str, str], change: Change, get_file_id: Callable[[str], str]
) -> tuple[dict[str, str], list[str]]:
    """Return ``test_files``, which maps test ids to paths, after ``change``; and diagnostics.

    ``get_file_id`` returns the node id of the file at a path.
    """
    tests, known_paths, uncollected_paths = dict(test_files), set(test_files.values()), []
    for (path, old_text, new_text), old_path in change.edits:
        if path in known_paths and new_text is not None:
            old_ids = _list_test_ids(get_file_id(path), old_text or b"")
            new_ids = _list_test_ids(get_file_id(path), new_text)
            removed_ids = old_ids.keys() - new_ids.keys() if new_ids else set()
            tests = {
                test_id: test_file
                for test_id, test_file in tests.items()
                if test_id.partition("[")[0] not in removed_ids
            }
            tests.update((test_id, path) for test_id in new_ids if test_id not in old_ids)
            uncollected_paths.append(path)
            continue
        if {path, old_path} & known_paths:
            tests = {
                test_id: test_file
                for test_id, test_file in tests.items()
                if test_file not in (path, old_path)
            }
        is_new_path = new_text is not None and (old_text is None or bool(old_path))
        if is_new_path and TEST_FILE_PATTERN.search(path):
            tests[get_file_id(path)] = path
            uncollected_paths.append(path)
    if not uncollected_paths:
        return tests, []
    return tests, [
        f"the patch's tests in {', '.join(uncollected_paths)} are named from their text, "
        "so new parameters are missed: shortlist run --patch collects them"
    ]


def _list_test_ids(file_id: str, text: bytes) -> dict[str, None]:
    """Return the ids of the test functions in ``text``, as an ordered set."""
    return {
        "::".join([file_id, *function.name.split(".")]): None
        for function in find_functions(text)
        if _TEST_FUNCTION.fullmatch(function.name)
    }
