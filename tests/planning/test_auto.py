"""The default order of a sanity run, on synthetic records."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist.model import keys
from shortlist.model.lines import make_lines
from shortlist.model.record import Record, Row
from shortlist.planning import likelihood
from shortlist.planning.similarity import extract_terms, normalize_text, score_line_rarity
from tests.planning.helpers import (
    commit_files,
    list_test_ids,
    simulate_plan,
    simulate_run,
    write_files,
)

SHOP = """\
def fee(amount, member):
    total = amount * 2
    if member:
        total -= 1
    if amount > 100:
        return "surcharge"
    return total


def tax(amount):
    return amount / 5
"""
DEFAULT, MEMBER, LARGE, TAX = [2, 3, 5, 7], [2, 3, 4, 5, 7], [2, 3, 5, 6], [11]


def make_record(test, lines, seconds=1.0, **lines_by_module):
    dependencies = {
        keys.CODE + f"{name}.py": make_lines(line_numbers)
        for name, line_numbers in {"shop": lines, **lines_by_module}.items()
    }
    return Record(
        Row(
            test,
            seconds=seconds,
            path=f"{next(iter(lines_by_module))}.py" if lines_by_module else "",
        ),
        dependencies,
    )


@pytest.fixture
def rank_tests(tmp_path):
    def rank_tests(records, *edits, files=None, **options):
        commit_files(tmp_path, {"shop.py": SHOP, **(files or {})})
        simulate_run(tmp_path, records)
        text = SHOP
        for old, new in edits:
            assert old in text
            text = text.replace(old, new)
        write_files(tmp_path, {"shop.py": text})
        return list_test_ids(simulate_plan(tmp_path, **{"top": len(records), **options}))

    return rank_tests


@pytest.mark.parametrize("level", ["function", "file"])
def test_tests_that_run_the_edited_line_rank_first(rank_tests, level):
    records = [
        make_record("a", DEFAULT, 0.1),
        make_record("b", LARGE, 0.1),
        make_record("c", TAX, 0.1),
        *(make_record(t, MEMBER) for t in "xyz"),
    ]
    assert rank_tests(records, ("-= 1", "-= 2"), level=level)[:3] == ["x", "y", "z"]


@pytest.mark.parametrize("since", [None, "HEAD"])
def test_id_that_shares_a_term_with_the_edit_ranks_first(rank_tests, since):
    records = [make_record(test, LARGE) for test in ("a", "b", "checkSurcharges", "d")]
    assert rank_tests(records, ('"surcharge"', '"extra"'), since=since)[0] == "checkSurcharges"


def test_code_that_contains_a_replaced_term_ranks_first(rank_tests):
    checks = "def a():\n    assert fee(200, 0)\ndef b():\n    assert fee(200, 0) == 'surcharge'\n"
    records = [make_record("a", LARGE, checks=[2]), make_record("b", LARGE, checks=[4])]
    assert rank_tests(records, ('"surcharge"', '"extra"'), files={"checks.py": checks}) == [
        "b",
        "a",
    ]


def test_shorter_of_two_equivalent_tests_ranks_first(rank_tests):
    assert rank_tests(
        [make_record("a", DEFAULT, 9), make_record("b", DEFAULT, 1)], ("* 2", "* 3")
    ) == ["b", "a"]


def test_top_tests_take_different_paths(rank_tests):
    paths = {"a": DEFAULT, "b": MEMBER, "c": LARGE}
    records = [
        make_record(f"{name}[{n}]", lines) for name, lines in paths.items() for n in range(10)
    ]
    assert {test[0] for test in rank_tests(records, ("* 2", "* 3"), top=5)} == set(paths)


@pytest.mark.parametrize("max_candidate_count", [4, 1000])
def test_every_edit_gets_a_top_rank_and_no_test_is_dropped(
    rank_tests, monkeypatch, max_candidate_count
):
    monkeypatch.setattr(likelihood, "MAX_CANDIDATE_COUNT", max_candidate_count)
    records = [
        make_record(f"{name}{n}", lines)
        for name, lines in (("a", DEFAULT), ("b", TAX))
        for n in range(10)
    ]
    order = rank_tests(records, ("* 2", "* 3"), ("/ 5", "/ 4"))
    assert {test[0] for test in order[:3]} == {"a", "b"}
    assert sorted(order) == sorted(row.name for row, _ in records)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    st.dictionaries(st.sampled_from("abcdef"), st.sets(st.integers(1, 8))),
    st.sets(st.integers(1, 8)),
)
def test_rarity_follows_the_line_that_the_fewest_tests_run(lines, region):
    rarities = score_line_rarity(
        {test: make_lines(line_numbers) for test, line_numbers in lines.items()},
        make_lines(region),
        len(lines),
    )
    test_counts = {
        test: min(
            (sum(line in other for other in lines.values()) for line in line_numbers & region),
            default=99,
        )
        for test, line_numbers in lines.items()
    }
    for test, test_count in test_counts.items():
        assert (rarities[test] == 0) == (test_count == 99)
        assert (rarities[test] == 1) == (test_count == min(test_counts.values()) != 99)
        assert all(
            rarities[test] > rarities[other]
            for other in test_counts
            if test_count < test_counts[other]
        )


def test_terms_match_by_stem_and_short_terms_only_as_whole_tokens():
    terms = extract_terms(["URLValidator.ge"])
    assert [term for term in terms if term in normalize_text("test_validates_urls[ge-1]")] == [
        "url",
        "valida",
        " ge ",
    ]
    assert not [term for term in terms if term in normalize_text("test_get_page")]
    assert [
        term
        for term in extract_terms(['"red": 91,'])
        if term in normalize_text("test_style[x1b[91m]")
    ] == ["91"]
