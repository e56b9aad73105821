"""Commands on functions whose syntax tree is deeper than Python's recursion limit."""

from contextlib import closing

import pytest
from click.testing import CliRunner

from shortlist.cli import main
from shortlist.model import keys
from shortlist.model.lines import make_line_range
from shortlist.model.record import Record, Row
from tests.planning.helpers import commit_files, write_files
from tests.simulated_run import SimulatedRun

DEPTH = 1100
# Each body contains OPERAND once, which the test edits.
BODIES = {
    "long_sum": "    return " + "unit + " * DEPTH + "OPERAND\n",
    "attribute_chain": "    return (OPERAND)" + ".real" * DEPTH + "\n",
    "elif_chain": "    if unit == 0:\n        pass\n"
    + "".join(f"    elif unit == {number}:\n        pass\n" for number in range(1, DEPTH))
    + "    else:\n        return OPERAND\n",
    # The tokenizer allows 100 levels of indentation and 200 of parentheses.
    "nesting": "".join(f"{'    ' * level}if unit:\n" for level in range(1, 95))
    + f"{'    ' * 95}return {'[' * 90}OPERAND{']' * 90}\n",
}


@pytest.mark.parametrize("shape", BODIES)
def test_commands_handle_a_deep_function(tmp_path, monkeypatch, shape):
    monkeypatch.delenv("SHORTLIST_STORE", raising=False)
    monkeypatch.setenv("SHORTLIST_DEBUG", "1")
    monkeypatch.chdir(tmp_path)
    text = f"def compute_total(unit):\n{BODIES[shape]}"
    commit_files(
        tmp_path, {"shortlist.toml": '[suite.deep]\nkind = "imported"\n', "totals.py": text}
    )
    lines = make_line_range(2, text.count("\n"))
    with closing(SimulatedRun(tmp_path, "deep")) as simulated_run:
        simulated_run.save_records([Record(Row("test_total"), {keys.CODE + "totals.py": lines})])
    write_files(tmp_path, {"totals.py": text.replace("OPERAND", "1")})

    for command, expected_text in (
        ("changes", "changed  compute_total"),
        ("gaps", "tests run 1 of 1 changed line"),
        ("select --callers=1", "test_total"),
        ("report", "test_total"),
    ):
        result = CliRunner().invoke(main, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        assert expected_text in result.output
