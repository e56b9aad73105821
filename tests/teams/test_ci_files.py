"""Run the files in examples/ci for a schedule, a push and a pull request."""

from contextlib import closing

import pytest

from shortlist.store import open_store
from tests.teams.ci_simulators import GitHubSimulator, GitLabSimulator
from tests.teams.team import (
    ALL_TESTS,
    BREAK_FEE,
    BREAK_TAX,
    EXAMPLES_DIRECTORY,
    REFACTOR_FEE,
    ScriptResult,
)

SIMULATORS = {"github": GitHubSimulator, "gitlab": GitLabSimulator}
FEE_TESTS = ["test_fee", "test_total"]


def list_executed_tests(results: list[ScriptResult], failure_count: int) -> list[str]:
    """Return the tests in `results`, of which exactly `failure_count` must have exit status 1."""
    statuses = sorted(result.status for result in results if result.status)
    assert statuses == [1] * failure_count, "\n".join(result.output for result in results)
    return sorted(test for result in results for test in result.executed_tests)


def list_entries(location: str) -> list:
    with closing(open_store(location, read_only=True)) as store:
        return store.list_entries()


@pytest.mark.parametrize("service", SIMULATORS)
@pytest.mark.parametrize("store", ["sqlite", "mongodb"])
def test_pull_request_uses_the_records_of_the_default_branch(team, service, store, request):
    address = request.getfixturevalue("server").create_store_uri() if store == "mongodb" else ""
    secrets = {"SHORTLIST_WRITER": address, "SHORTLIST_READER": address}
    ci = SIMULATORS[service](team, f"{service}/{store}.yml", secrets)
    location = address or str(ci.cache_directory / ".shortlist")
    team.commit_edit(*BREAK_TAX)
    assert list_executed_tests(ci.trigger_pipeline("schedule"), 1) == ALL_TESTS
    team.commit_edit(*BREAK_TAX[::-1])
    assert list_executed_tests(ci.trigger_pipeline("push"), 0) == ["test_tax", "test_total"]

    entries_before = list_entries(location)
    team.commit_edit(*BREAK_FEE)
    assert list_executed_tests(ci.trigger_pipeline("pull_request"), 1) == FEE_TESTS
    if service == "gitlab":  # On GitHub, schedules run only on the default branch.
        assert list_executed_tests(ci.trigger_pipeline("schedule", "feature"), 0) == []
    assert list_entries(location) == entries_before
    summary = ci.summary_path.read_text(encoding="utf-8")
    assert "2 of 4" in summary and "shop.py:2" in summary
    if service == "github":
        assert "none failed" not in summary  # That was the main branch's run.


@pytest.mark.parametrize("service", SIMULATORS)
def test_shards_run_each_test_once_and_merge_their_records(team, service):
    ci = SIMULATORS[service](team, f"{service}/shards.yml", {})
    location = str(ci.cache_directory / ".shortlist")
    nightly_results = ci.trigger_pipeline("schedule")
    assert list_executed_tests(nightly_results, 0) == ALL_TESTS
    assert sum(bool(result.executed_tests) for result in nightly_results) == 3

    entries_before = list_entries(location)
    team.commit_edit(*BREAK_FEE)
    assert list_executed_tests(ci.trigger_pipeline("pull_request"), 2) == FEE_TESTS
    assert list_entries(location) == entries_before

    assert list_executed_tests(ci.trigger_pipeline("push"), 2) == FEE_TESTS
    plan = team.check_script(f"shortlist select --read-only --format json --store '{location}'")
    assert "selected 2 of 4" in plan.output and plan.output.count('"kind": "failed"') == 2


def test_gitlab_merge_request_runs_every_test_if_the_download_fails(team):
    ci = GitLabSimulator(team, "gitlab/sqlite.yml", {})
    team.commit_edit(*REFACTOR_FEE)
    assert list_executed_tests(ci.trigger_pipeline("pull_request"), 0) == ALL_TESTS
    assert not ci.cache_directory.exists()


def test_no_gitlab_example_unprotects_its_cache():
    examples = [
        path.read_text(encoding="utf-8") for path in EXAMPLES_DIRECTORY.glob("gitlab/*.yml")
    ]
    assert examples and not any("unprotect:" in text for text in examples)


@pytest.mark.parametrize("service", SIMULATORS)
def test_secret_key_lets_fresh_machines_skip_tests_that_read_secrets(team, service, monkeypatch):
    team.write_files(
        {"test_api.py": "import os\ndef test_token():\n    assert os.getenv('API_TOKEN')\n"}
    )
    team.check_script("git add . && git commit -qm token")
    monkeypatch.setenv("API_TOKEN", "hunter2")
    secrets = {"SHORTLIST_SECRET_KEY": "0123456789abcdef"}
    ci = SIMULATORS[service](team, f"{service}/sqlite.yml", secrets)
    for machine, is_executed in (("first", True), ("second", False)):
        monkeypatch.setenv("XDG_STATE_HOME", str(team.root.with_name(machine)))
        assert ("test_token" in list_executed_tests(ci.trigger_pipeline("push"), 0)) == is_executed
