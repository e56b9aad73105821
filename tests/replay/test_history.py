import json
from random import Random

import pytest
from click.testing import CliRunner

from shortlist.cli import main
from shortlist.config.plan_options import parse_budget
from shortlist.model.errors import ShortlistError
from shortlist.replay.cycles import Cycle, read_cycles
from shortlist.replay.history import SCORERS, replay_history

HALF_BUDGET = parse_budget("50%")
VALID_CSV = """\
cycle,test,duration,failed
1,a,1.5,0
1,b,9,1
1,c,1,0
1,c,3,1
1,d,3.5,0
2,a,1,0
2,b,1,0
"""
CYCLES = [
    Cycle("1", {"a": 1.5, "b": 9, "c": 2, "d": 3.5}, {"b", "c"}),
    Cycle("2", {"a": 1, "b": 1}, set()),
]


@pytest.fixture
def write_csv(tmp_path):
    def write_content(content):
        (tmp_path / "ci.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "ci.csv"

    return write_content


def generate_cycles(seed, cycle_count=30):
    rng = Random(seed)
    rates = {f"t{number}": rng.random() ** 4 for number in range(20)}
    return [
        Cycle(
            str(cycle_number),
            {test: rng.uniform(1, 5) for test in rates},
            {test for test in rates if rng.random() < rates[test]},
        )
        for cycle_number in range(cycle_count)
    ]


def test_napfd_matches_a_manual_calculation(write_csv):
    """Half of 16 seconds fits a, c and d, but not b. One of two failures is found, at index 1."""
    invocation = CliRunner().invoke(
        main, ["replay", "history", str(write_csv(VALID_CSV)), "--order=suite", "--format=json"]
    )
    result = json.loads(invocation.stdout)
    assert [(cycle["cycle"], cycle["ran"]) for cycle in result["cycles"]] == [
        ("1", ["a", "c", "d"]),
        ("2", ["a"]),
    ]
    assert result["napfd"] == (1 - 1.5 / 4) / 2


def test_the_table_has_every_order(write_csv):
    table = CliRunner().invoke(main, ["replay", "history", str(write_csv(VALID_CSV))]).stdout
    assert [line.split()[0] for line in table.splitlines()] == ["ORDER", *SCORERS]


@pytest.mark.parametrize("order", SCORERS)
def test_no_order_uses_the_outcome_of_a_test_that_it_did_not_run(order):
    cycles = generate_cycles(1)
    results = replay_history(cycles, order, HALF_BUDGET, 7).cycles
    flipped = [
        cycle._replace(failed_tests=cycle.failed_tests ^ (cycle.durations.keys() - result.ran))
        for cycle, result in zip(cycles, results, strict=True)
    ]
    last_cycle = cycles[-1]
    passed_tests = last_cycle.durations.keys() - last_cycle.failed_tests
    flipped[-1] = last_cycle._replace(failed_tests=passed_tests)
    assert [result.ran for result in replay_history(flipped, order, HALF_BUDGET, 7).cycles] == [
        result.ran for result in results
    ]


@pytest.mark.parametrize("seed", range(3))
def test_the_learned_order_outperforms_the_random_order(seed):
    learned_napfd, random_napfd = (
        replay_history(generate_cycles(seed), order, HALF_BUDGET, seed).napfd
        for order in ("learned", "random")
    )
    assert learned_napfd > random_napfd + 0.2


@pytest.mark.parametrize(
    "content",
    [
        VALID_CSV,
        "\ufeff" + VALID_CSV.replace("\n", "\r\n"),
        VALID_CSV.replace(",", ";").replace(".", ","),
        "Nightly runs\n\n" + VALID_CSV.replace(",", "\t").replace("cycle", "Cycle") + "\t\t\t\n\n",
        VALID_CSV.replace(",0\n", ", FALSE\n").replace(",1\n", ',"true"\n'),
    ],
)
def test_common_csv_dialects_are_accepted(write_csv, content):
    assert read_cycles(write_csv(content)) == CYCLES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no header"),
        ("cycle,test,failed\n1,a,0\n", "no column named 'duration'"),
        ("cycle,test,duration,failed\n", "no rows"),
        (VALID_CSV + "3,a,-1,0\n", "ci.csv:9: the duration is '-1'"),
        (VALID_CSV + "3,a,1,maybe\n", "ci.csv:9: failed is 'maybe'"),
        (VALID_CSV + "3,a,1\n", "ci.csv:9: the row has no 'failed'"),
        (VALID_CSV + "3,a,b,1,0\n", "ci.csv:9: the row has more cells"),
        (VALID_CSV + '3,a,"1,200",0\n', "may group thousands"),
        (VALID_CSV.encode("utf-16"), "isn't UTF-8"),
    ],
)
def test_a_malformed_file_is_rejected_with_its_line(write_csv, content, message):
    with pytest.raises(ShortlistError, match=message):
        read_cycles(write_csv(content))
