"""Load and run cases: each is a tiny project and one edit. ``cases/README.md`` gives the keys."""

import tomllib

import pytest

from tests.python.helpers import ForkedProject


def load_cases(directory):
    """Return the cases of the TOML files in ``directory``, as pytest parameters."""
    return [
        pytest.param(case, id=f"{path.stem}: {case['name']}")
        for path in sorted(directory.glob("*.toml"))
        for case in tomllib.loads(path.read_text("utf-8"))["case"]
    ]


def apply_change(project, case):
    for name, old, new in case.get("edit", []):
        project.edit_file(name, old, new, case.get("keep_mtime", False))
    project.write_files(case.get("write", {}))
    for name in case.get("delete", []):
        path = project.root / name
        path.unlink()
        if not any(path.parent.iterdir()):
            path.parent.rmdir()


def check_case(case, directory):
    """Record the project of ``case`` in ``directory``, apply its edit, and check the next run."""
    project = ForkedProject(directory, case["files"])
    arguments, env = case.get("args", []), case.get("env_after")
    first = project.run_with_shortlist(*arguments, env=case.get("env_before"))
    assert first.status == 0, first.output
    apply_change(project, case)
    if "between" in case:
        project.run_with_shortlist(*arguments, *case["between"], env=env)
    if case.get("revert"):
        project.write_files(case["files"])
    if case.get("move"):
        project.root = project.root.rename(project.root.with_name("moved elsewhere"))

    last = project.run_with_shortlist(*arguments, *case.get("last_args", []), env=env)

    expected_failures = set(case.get("breaks", []))
    if case.get("red"):
        # pytest exits 4 for a conftest that fails to import, and also for our own usage errors.
        is_conftest_error = last.status == 4 and "while loading conftest" in last.output
        assert "ERROR: shortlist:" not in last.output
        assert last.status in (1, 2) or is_conftest_error, last.output
        assert "INTERNALERROR" not in last.output
    else:
        assert expected_failures <= last.failed_tests, last.output
        assert last.status == (1 if expected_failures else 0), last.output
        if "over_selected" not in case:
            assert not last.executed_tests & set(case.get("spares", [])), last.output
