"""Sanity runs through the command line, on a small pytest project that is recorded once."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner

from shortlist.cli import main
from tests.planning.helpers import commit_files, read_files, run_git, write_files

FEE = '''\
RATE = 2


def fee(amount, member=False):
    """What a sale costs."""
    total = amount * RATE
    if member:
        total -= 1
        total = max(total, 0)
    if amount > 100:
        total += 5
    if amount < 0:
        raise ValueError(amount)
    return total


def invoice(amounts):
    if not amounts:
        return 0
    return sum(fee(amount) for amount in amounts)


def statement(months):
    if months is None:
        return "none"
    return str([invoice(amounts) for amounts in months])
'''
FILES = {
    ".gitignore": "__pycache__\n.pytest_cache\n",
    "pytest.ini": "[pytest]\npythonpath = .\n",
    "shop.py": FEE,
    "test_fee.py": """\
from shop import fee

def test_plain():
    assert fee(1) == 2

def test_member():
    assert fee(1, member=True) == 1

def test_large():
    assert fee(200) == 405
""",
    "test_papers.py": """\
from shop import invoice, statement

def test_no_invoice():
    assert invoice([]) == 0

def test_no_statement():
    assert statement(None) == "none"
""",
}
PLAIN, MEMBER, LARGE = (f"test_fee.py::test_{name}" for name in ("plain", "member", "large"))
NO_INVOICE, NO_STATEMENT = (f"test_papers.py::test_no_{name}" for name in ("invoice", "statement"))


def run_pytest(root, *arguments):
    command = [sys.executable, "-m", "pytest", "--shortlist", "-q", *arguments]
    process = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture(scope="module", autouse=True)
def isolated_pytest_environment():
    with pytest.MonkeyPatch.context() as patch:
        for name in [
            name for name in os.environ if name.startswith(("PYTEST_", "SHORTLIST_", "COV_"))
        ]:
            patch.delenv(name)
        patch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        patch.setenv("PYTEST_PLUGINS", "shortlist.plugin,xdist.plugin")
        yield


@pytest.fixture(scope="module")
def recorded_root(tmp_path_factory, isolated_pytest_environment):
    root = tmp_path_factory.mktemp("recorded")
    commit_files(root, FILES)
    run_pytest(root)
    return root


@pytest.fixture
def root(recorded_root, tmp_path, monkeypatch):
    root = shutil.copytree(
        recorded_root, tmp_path / "shop", ignore=shutil.ignore_patterns("__pycache__")
    )
    monkeypatch.chdir(root)
    return root


def run_shortlist(*arguments, status=0, stdin=None):
    result = CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def run_for_json(*arguments):
    return json.loads(run_shortlist(*arguments, "--format", "json").stdout)


def select_test_ids(*arguments):
    return [test["id"] for test in run_for_json("select", *arguments)["tests"]]


def edit_shop(root, old, new):
    assert old in FEE
    write_files(root, {"shop.py": FEE.replace(old, new)})


def move_changes_to_patch(root):
    """Move the checkout's changes to a patch beside it."""
    run_git(root, "add", "-A")
    write_files(root.parent, {"fix.patch": run_git(root, "diff", "--cached")})
    run_git(root, "reset", "-q", "--hard")
    return str(root.parent / "fix.patch")


def test_cover_matches_by_function_and_weighs_new_lines(root):
    edit_shop(root, "total += 5", "total += 2 + 3")
    assert select_test_ids() == [LARGE]
    assert set(select_test_ids("--level", "function")) == {PLAIN, MEMBER, LARGE}
    tests = run_for_json("select", "--order", "cover")["tests"]
    assert [test["id"] for test in tests] == [MEMBER, LARGE, PLAIN]
    assert [test["weight"] for test in tests][1:] == [1, 0]


def test_since_gives_the_same_plan_before_and_after_the_tests_pass(root):
    edit_shop(root, "total += 5", "total += 2 + 3")
    commit_files(root, {})
    before = run_for_json("select", "--since", "HEAD~", "--order", "cover")["tests"]
    assert "ran 1 of 5" in run_pytest(root)
    assert select_test_ids() == []
    assert select_test_ids("--since", "HEAD~") == [LARGE]
    after = run_for_json("select", "--since", "HEAD~", "--order", "cover")["tests"]
    assert [(test["id"], test["weight"]) for test in after] == [
        (test["id"], test["weight"]) for test in before
    ]


def test_since_needs_no_records_from_the_base(root):
    shutil.rmtree(root / ".shortlist")
    edit_shop(root, "total += 5", "total += 2 + 3")
    commit_files(
        root,
        {
            "test_papers.py": FILES["test_papers.py"]
            + "\ndef test_new():\n    assert invoice([1]) == 2\n"
        },
    )
    run_pytest(root)
    assert set(select_test_ids("--since", "HEAD~")) == {LARGE, "test_papers.py::test_new"}


def test_a_patch_is_planned_with_the_tests_that_it_adds_and_without_those_it_removes(root):
    edit_shop(root, "total -= 1", "total = total - 1")
    write_files(
        root,
        {
            "test_new.py": "def test_it(): pass\n",
            "test_fee.py": FILES["test_fee.py"].replace("large", "big"),
        },
    )
    patch, original_contents = move_changes_to_patch(root), read_files(root)
    assert set(select_test_ids("--patch", patch)) == {
        MEMBER,
        "test_new.py",
        "test_fee.py::test_big",
    }
    assert read_files(root) == original_contents


def test_patch_without_records_selects_every_test(root):
    edit_shop(root, "total -= 1", "total = total - 1")
    shutil.rmtree(root / ".shortlist")
    assert len(select_test_ids("--patch", move_changes_to_patch(root))) == 5


def test_callers_are_followed_to_the_given_depth(root):
    edit_shop(root, "total += 5", "total += 2 + 3")
    assert select_test_ids("--callers", "1") == [LARGE, NO_INVOICE]
    tests = run_for_json("select", "--callers", "2")["tests"]
    assert {test["id"] for test in tests} == {LARGE, NO_INVOICE, NO_STATEMENT}
    [reason] = next(test for test in tests if test["id"] == NO_STATEMENT)["reasons"]
    assert [link["text"] for link in reason["through"]] == [
        "invoice calls fee",
        "statement calls invoice",
    ]


def test_a_new_function_gets_the_tests_of_its_callers(root):
    write_files(
        root,
        {
            "shop.py": FEE.replace("raise ValueError(amount)", "refuse()")
            + "\n\ndef refuse():\n    raise OSError\n"
        },
    )
    assert len(select_test_ids()) <= 1  # One test shows that the module still imports.
    assert {PLAIN, MEMBER, LARGE} <= set(select_test_ids("--callers", "1"))


def test_changes_lists_functions_and_ignores_comments(root):
    text = FEE.replace("total += 5", "total += 6").replace(
        "    if not amounts:", "    # None.\n    if not amounts:"
    )
    write_files(root, {"shop.py": text.replace("def statement", "def summary")})
    [file] = run_for_json("changes")["files"]
    functions = {function["name"]: function["status"] for function in file["functions"]}
    assert functions == {"fee": "changed", "statement": "removed", "summary": "added"}
    assert not file["outside_functions"]
    run_git(root, "mv", "test_fee.py", "test_fees.py")
    assert (
        "renamed  test_fees.py (from test_fee.py)"
        in run_shortlist("changes", "--since", "HEAD").stdout
    )


def test_gaps_are_the_same_before_and_after_the_tests_run(root):
    text = FEE.replace(
        "        total += 5\n",
        "        total += 2 + 3\n        if total > 999:\n            total = 999\n",
    )
    text = text.replace("ValueError(amount)", "ValueError(\n            -amount  # Why.\n        )")
    write_files(
        root,
        {
            "shop.py": text
            + "\n\ndef unused():\n    return 1\n\n\ndef odd():  # pragma: no cover\n    return 2\n"
        },
    )
    before = run_for_json("gaps")
    assert [(gap["function"], gap["lines"]) for gap in before["gaps"]] == [
        ("fee", [13, 15]),
        ("unused", [34]),
    ]
    assert before["gaps"][0]["nearest"] == LARGE
    assert (before["run"], before["changed"]) == (2, 5)
    assert "newer than the records" in run_shortlist("gaps").stderr
    run_pytest(root)
    assert run_for_json("gaps") == before
    assert "newer than the records" not in run_shortlist("gaps", "--fail-under", "40").stderr
    assert "under 41%" in run_shortlist("gaps", "--fail-under", "41%", status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["select", "--since", "nowhere"], "no revision 'nowhere'"),
        (["select", "--patch", "lost.patch"], "can't read the patch lost.patch"),
        (["select", "--shard", "3/2"], "--shard '3/2'"),
        (["select", "--budget", "0.000001s"], "fits none"),
        (["gaps", "--fail-under", "most"], "--fail-under"),
        (["gaps", "--store", "../empty"], "no records"),
    ],
    ids=str,
)
def test_bad_input_exits_2_and_prints_no_plan(root, arguments, message):
    edit_shop(root, "total += 5", "total += 6")
    result = run_shortlist(*arguments, status=2)
    assert message in result.stderr
    assert not result.stdout


def test_gaps_rejects_a_file_that_does_not_parse(root):
    edit_shop(root, "return total", "return total +")
    assert "shop.py doesn't parse" in run_shortlist("gaps", status=2).stderr


def test_sequential_pytest_shards_run_each_test_once(root):
    edit_shop(root, "RATE = 2", "RATE = 1 + 1")
    write_files(root, {"test_more.py": "def test_a(): pass\ndef test_b(): pass\n"})
    expected = select_test_ids()
    outputs = [
        run_pytest(root, "-rp", f"--shortlist-shard={shard_number}/2") for shard_number in (1, 2)
    ]
    ran = [
        line.split()[1]
        for output in outputs
        for line in output.splitlines()
        if line.startswith("PASSED")
    ]
    assert sorted(ran) == sorted(expected)
    assert select_test_ids() == []
