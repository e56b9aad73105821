import json
import shutil
import signal
import subprocess
from operator import itemgetter

import pytest

from shortlist.config.options import ORDERS
from tests.planning.helpers import commit_files, read_files, run_git, write_files
from tests.replay.helpers import COMMAND, FEE, require_programs, run_replay, run_shortlist


def list_outcomes(result):
    return [
        (
            *itemgetter("id", "title", "selected", "missed")(change),
            change["orders"]["auto"]["top_1"],
        )
        for change in result["changes"]
    ]


def test_mutants_are_caught_and_ranked_without_modifying_the_checkout(shop):
    original_files = read_files(shop)
    result = run_replay(
        shop, "mutants", "--count=3", "--path=shop/fee.py", "--kind=operator", "--kind=constant"
    )
    assert {(change["id"], change["title"]) for change in result["changes"]} == {
        ("shop/fee.py:1", "3 -> 4"),
        ("shop/fee.py:5", "* -> +"),
        ("shop/fee.py:9", "> -> >="),
    }
    assert itemgetter("inclusiveness", "share", "failing")(result["total"]) == (1, 0.25, 3)
    assert {order: totals["top_1"] for order, totals in result["orders"].items()} == dict.fromkeys(
        ORDERS, 1
    )
    assert (result["kinds"]["code"]["changes"], result["notes"]) == (3, [])
    assert read_files(shop) == original_files
    assert not (shop / ".shortlist").exists()


@pytest.mark.parametrize("has_repository", [True, False])
def test_uncommitted_source_is_selected_by_line(shop, has_repository):
    write_files(shop, {"shop/fee.py": f"{FEE}# Not committed.\n"})
    if not has_repository:
        shutil.rmtree(shop / ".git")
    arguments = ("--quick", "--count=1", "--order=auto", "--path=shop", "--kind=operator")
    assert run_replay(shop, "mutants", *arguments)["total"]["share"] == 0.25


def test_quick_gives_the_outcomes_of_the_real_runs(shop):
    arguments = ("--count=3", "--seed=2", "--order=auto", "--path=shop", "--path=motto.txt")
    assert list_outcomes(run_replay(shop, "mutants", "--quick", *arguments)) == list_outcomes(
        run_replay(shop, "mutants", *arguments)
    )


def test_a_miss_is_printed_so_that_it_can_be_reproduced(shop):
    write_files(shop, {"shortlist.toml": 'ignore = ["motto.txt"]\n'})
    process_result = run_shortlist(
        shop, "replay", "mutants", "--quick", "--count=1", "--path=motto.txt", status=1
    )
    for output in (process_result.stdout, process_result.stderr):
        assert "MISSED at motto.txt:1" in output
        assert "  tests/test_motto.py::test_motto\n--- a/motto.txt" in output
    subprocess.run(["git", "apply"], cwd=shop, input=process_result.stderr, text=True, check=True)
    assert run_git(shop, "diff", "--name-only") == b"motto.txt\n"


def test_a_mutant_that_hangs_counts_as_a_failure(shop):
    code = (
        "import time\n\n"
        "def wait(left):\n    while left:\n        time.sleep(0.01)\n        left -= left\n"
    )
    test = "from shop.wait import wait\n\ndef test_wait():\n    wait(1)\n"
    write_files(shop, {"shop/wait.py": code, "tests/test_wait.py": test})
    arguments = (
        "--quick",
        "--count=1",
        "--order=auto",
        "--path=shop/wait.py",
        "--kind=operator",
        "--timeout=3",
    )
    (change,) = run_replay(shop, "mutants", *arguments)["changes"]
    assert (change["title"], change["failing"], change["missed"]) == ("- -> +", 1, [])


def test_a_test_that_fails_without_a_mutant_is_excluded(shop):
    write_files(
        shop,
        {
            "tests/test_red.py": "def test_red():\n    assert False\n",
            "shop/unused.py": "LIMIT = 1\n",
        },
    )
    result = run_replay(
        shop, "mutants", "--quick", "--order=auto", "--path=shop/unused.py", "--kind=constant"
    )
    assert (result["changes"], result["discarded"]) == ([], {"breaks no test": 1})
    assert result["total"]["inclusiveness"] is None


def test_an_interrupted_replay_keeps_its_results(shop):
    arguments = ["replay", "mutants", "--quick", "--order=auto", "--count=50", "--format=json"]
    with subprocess.Popen(
        [*COMMAND, *arguments], cwd=shop, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        next(line for line in process.stderr if b"[1/50]" in line)
        process.send_signal(signal.SIGTERM)
        result = json.loads(process.communicate()[0])
    assert (process.returncode, result["notes"]) == (130, ["the replay was interrupted"])
    assert result["changes"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--path=nowhere"], "nothing to mutate"),
        (["--suite=other"], "no suite named 'other'"),
        (["--prepare=echo sorry; false"], "--prepare failed in the copy of the project: sorry"),
        (["--", "-k", "no_such_test"], "nothing to measure"),
    ],
)
def test_invalid_input_is_rejected(shop, arguments, message):
    assert (
        message
        in run_shortlist(shop, "replay", "mutants", *arguments, status=2).stderr.splitlines()[-1]
    )


def test_an_unwritable_output_file_is_rejected_before_the_replay_starts(shop):
    result = run_shortlist(shop, "replay", "mutants", "-o", "missing/replay.json", status=2)
    assert "missing/replay.json" in result.stderr
    assert "running and recording" not in result.stderr


def test_a_c_suite_is_rebuilt_for_each_mutant(tmp_path):
    require_programs("gcc", "gcov")
    flags = run_shortlist(tmp_path, "flags", "gcov").stdout.strip()
    files = {
        "fee.c": "#define RATE 3\nint flat(int n) {\n  return n * RATE;\n}\n"
        "int half(int n) {\n  return n / 2;\n}\n",
        "test_main.c": "int flat(int), half(int);\nint main(int n, char **argv) {\n"
        "  return argv[1][0] == 'f' ? flat(2) != 6 : half(8) != 4;\n}\n",
        ".gitignore": "build\n",
        "shortlist.toml": '[suite.unit]\nkind = "command"\nbuild-dir = "build"\n'
        f'build = "mkdir -p build && gcc {flags} *.c -o build/unit"\n'
        'list = "echo flat; echo half"\nrun = "build/unit {test}"\n',
    }
    commit_files(tmp_path, files)
    result = run_replay(
        tmp_path, "mutants", "--count=3", "--order=auto", "--kind=macro", "--kind=operator"
    )
    assert sorted(result["faults"]) == ["macro", "operator"]
    assert itemgetter("inclusiveness", "share", "share_by_file")(result["total"]) == (1, 0.5, 1)
    assert not (tmp_path / "build").exists()
