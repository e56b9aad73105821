"""``--top`` and ``--budget`` apply to all of a project's suites together."""

import json

import pytest
from click.testing import CliRunner

from shortlist.cli import main
from tests.planning.helpers import commit_files, write_files

SECONDS = {"quick": {"a": 1, "b": 2}, "slow": {"a": 5, "b": 9}}


def run_shortlist(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.delenv("SHORTLIST_STORE", raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        (["--top", "1"], {"quick a"}),
        (["--top", "3"], {"quick a", "quick b", "slow a"}),
        (["--budget", "3s"], {"quick a", "quick b"}),
        (["--budget", "8s"], {"quick a", "quick b", "slow a"}),
        (["--budget", "20%"], {"quick a", "quick b"}),
    ],
)
def test_limits_are_divided_among_suites(root, limit, expected):
    settings = "".join(f'[suite.{name}]\nkind = "imported"\n' for name in SECONDS)
    commit_files(root, {"shortlist.toml": settings, "fee.js": "a\n"})
    function = {"file_name": "fee.js", "function_name": "fee", "defined_at_line": 1, "end_line": 1}
    for suite, tests in SECONDS.items():
        documents = [
            function | {"test_script": t, "covered_lines": [1], "execution_time": s}
            for t, s in tests.items()
        ]
        write_files(root, {"tests.json": json.dumps(documents)})
        assert run_shortlist("import", "tests.json", "--suite", suite).exit_code == 0
    write_files(root, {"fee.js": "b\n"})
    plan = json.loads(run_shortlist("select", "--format", "json", *limit).stdout)
    assert {f"{test['suite']} {test['id']}" for test in plan["tests"]} == expected
    assert (plan["total"], plan["left_out"]) == (4, 4 - len(expected))
    assert "fits none of the 4" in run_shortlist("select", "--budget", "0.5s").stderr


def test_suite_without_a_share_is_reported_and_runs_next_time(root):
    suite = (
        'kind = "command"\nlist = "echo one"\nrun = "test -f {test}"\nreport = ".shortlist/none"\n'
    )
    commit_files(root, {"shortlist.toml": f"[suite.a]\n{suite}[suite.b]\n{suite}", "one": ""})
    result = run_shortlist("run", "--top", "1")
    assert result.exit_code == 0, result.output
    assert (
        "ran 0 of 1 tests, saved 0.00 s; 1 affected left out and still due, in suite 'b'"
        in result.output
    )
    assert run_shortlist("run").output.count("ran 1 of 1") == 2
