"""The history and learned orders."""

import json
import sys
from math import isfinite
from random import Random
from subprocess import run

from shortlist.cli.options import open_suites
from shortlist.config.plan_options import PlanOptions
from shortlist.model.history import MAX_RECENT_OUTCOMES, History
from shortlist.planning.history import get_failure_rate
from shortlist.planning.learned import PRIOR, compute_scores, update_weights
from tests.planning.helpers import write_files
from tests.replay.helpers import FEE, run_shortlist

SECONDS = dict.fromkeys("abcdef", 1.0)


def build_history(*runs):
    history = History()
    for failing in runs:
        update_weights(history, {test: test in failing for test in SECONDS}, SECONDS)
    return history


def test_failure_rate_decays_and_then_expires():
    assert get_failure_rate(build_history("a", ""), "a") == 0.3 * 0.7
    assert build_history("a", *[""] * MAX_RECENT_OUTCOMES).recent_outcomes == {}


def test_state_gives_the_same_scores_after_a_json_round_trip():
    rng = Random(1)
    history = build_history(*(rng.sample("abcdef", rng.randrange(4)) for _ in range(50)))
    restored = History.from_dict(json.loads(json.dumps(history.to_dict())))
    assert (
        compute_scores(restored, SECONDS, 1)
        == compute_scores(history, SECONDS, 1)
        != compute_scores(history, SECONDS, 2)
    )


def test_weights_follow_the_reward():
    """If no failure repeats, `failed_last` is a bad predictor, and its weight falls."""
    weights = build_history(*"abcdef" * 50).learner["weights"]
    assert weights["failed_last"] < PRIOR.failed_last
    assert all(map(isfinite, weights.values()))


def test_weights_keep_the_names_of_the_store_format():
    assert list(build_history("a").learner["weights"]) == [
        *("new", "failed_last", "recent_rate", "lifetime_rate", "ever_failed", "failed_lately"),
        *("streak", "relapses", "just_mended", "experience", "just_passed", "stale_pass"),
        *("stale_suspect", "failed_in_crowd", "once_failed_in_crowd", "slowness", "heaviness"),
    ]
    stored = History(learner={"weights": {"new": -9.0}})
    assert compute_scores(stored, SECONDS, 0)["a"] < compute_scores(History(), SECONDS, 0)["a"]


def test_test_that_has_not_run_for_long_ranks_first():
    history = build_history("", "")
    for _ in range(20):
        update_weights(history, dict.fromkeys("abcde", False), SECONDS)
    score_by_test = compute_scores(history, SECONDS, 0)
    assert max(score_by_test, key=score_by_test.get) == "f"


def test_real_runs_update_the_weights_in_the_store(shop, monkeypatch):
    def run_pytest(status):
        process = run(
            [sys.executable, "-m", "pytest", "--shortlist", "--shortlist-all"],
            cwd=shop,
            capture_output=True,
        )
        assert process.returncode == status, process.stdout

    def get_first_test(order):
        return run_shortlist(
            shop, "select", f"--order={order}", "--format=list"
        ).stdout.splitlines()[0]

    run_pytest(0)
    for _ in range(2):
        write_files(shop, {"shop/fee.py": FEE.replace(">", "== -")})
        run_pytest(1)
    write_files(shop, {"shop/fee.py": FEE})
    run_pytest(0)
    write_files(
        shop, {"shop/fee.py": FEE.replace("items *", "1 * items *").replace("100", "100 + 0")}
    )
    assert get_first_test("suite") == "tests/test_fee.py::test_flat"
    assert get_first_test("learned") == get_first_test("history") == "tests/test_fee.py::test_free"
    monkeypatch.chdir(shop)
    with open_suites(PlanOptions(read_only=True)) as (suite,):
        suite.load_selection()
        history = suite.load_baselines().history
    assert (history.run_count, history.recent_outcomes) == (
        4,
        {"tests/test_fee.py::test_free": "FF."},
    )
    assert history.learner["weights"]["failed_last"] > PRIOR.failed_last
