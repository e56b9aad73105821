"""Whatever the program and the edits, every test that fails is selected."""

import random

import pytest

from tests.python.helpers import Project
from tests.python.programs import Program, apply_random_edit, execute_module

MODULE_COUNT = 40
EDIT_COUNT = 3


def generate_tests(name, program):
    """Return two tests per callable of ``program``, so that one may read a cached result."""
    names = execute_module(program.text)
    lines = [f"import {name}"]
    for number, call in enumerate(call for call in program.calls[1:] for _ in range(2)):
        argument = program.rng.randint(0, 3)
        expected = eval(f"{call}({argument})", names)
        lines += [
            f"def test_{name}_{number}():",
            f"    assert {name}.{call}({argument}) == {expected}",
        ]
    return "\n".join([*lines, ""])


@pytest.mark.parametrize("seed", range(2))
def test_no_failure_is_skipped(seed, tmp_path):
    rng = random.Random(seed)
    programs = {f"m{number}": Program(rng) for number in range(MODULE_COUNT)}
    texts = {f"{name}.py": program.text for name, program in programs.items()}
    project = Project(
        tmp_path,
        texts
        | {f"test_{name}.py": generate_tests(name, program) for name, program in programs.items()},
    )
    first = project.run_with_shortlist()
    assert first.status == 0, first.output

    for _ in range(EDIT_COUNT):
        for path, text in texts.items():
            texts[path] = apply_random_edit(text, rng)
            while not execute_module(texts[path]):
                texts[path] = apply_random_edit(text, rng)
        project.write_files(texts)
        failing = project.run_pytest("--tb=no", "--assert=plain").failed_tests
        selected = project.run_with_shortlist("--tb=no")

        assert failing <= selected.executed_tests, sorted(failing - selected.executed_tests)
        assert failing and len(selected.executed_tests) < 0.8 * len(first.executed_tests)
