"""Properties of the language-neutral pipeline."""

import random
import re
from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist.extract import grouping, patterns
from tests.extract.helpers import (
    run_extract,
)

FAST_SETTINGS = settings(max_examples=150, derandomize=True, deadline=None, database=None)
TOKENS = st.sampled_from(
    ["a", "bc", "7", "-12", "0.5", " ", "\n", "(", "\\", ".", "é", "<X at 0x7f00aa001234>"]
)


@FAST_SETTINGS
@given(st.lists(st.integers(0, 600), max_size=12).map(sorted))
def test_bursts_are_the_clusters_of_single_linkage(times):
    clusters = [{index} for index in range(len(times))]
    while close_pairs := [
        (a, b)
        for a, b in combinations(clusters, 2)
        if min(abs(times[i] - times[j]) for i in a for j in b) <= 90
    ]:
        clusters = [cluster for cluster in clusters if cluster not in close_pairs[0]] + [
            close_pairs[0][0] | close_pairs[0][1]
        ]
    numbers = grouping.assign_bursts(times, 90)
    actual_clusters = [
        {index for index, number in enumerate(numbers) if number == burst}
        for burst in sorted(set(numbers))
    ]
    assert actual_clusters == sorted(clusters, key=min)


@FAST_SETTINGS
@given(st.lists(st.lists(TOKENS, max_size=6).map("".join), min_size=1, max_size=3))
def test_a_pattern_matches_each_of_its_samples(samples):
    pattern = patterns.PatternBuilder("", []).build_pattern(samples)
    for sample in samples:
        assert re.fullmatch(patterns.build_regex(pattern), sample, re.DOTALL)
        assert patterns.matches_pattern(pattern, sample, compare_whitespace=True)


def test_pattern_for_permuted_tokens_rejects_other_tokens():
    pattern = patterns.PatternBuilder("", []).build_pattern(["{a, bc}", "{bc, a}"])
    assert not re.fullmatch(patterns.build_regex(pattern), "{a, d}")
    assert not patterns.matches_pattern(pattern, "{a, d}")


def test_timestamps_split_a_paste_into_bursts():
    transcript = (
        "[23:59:30] >>> abs(-1)\n1\n[00:00:50] >>> abs(-2)\n2\n[00:02:30] >>> len('a')\n1\n"
    )
    assert re.findall(r"class (\w+)", run_extract(transcript).stdout) == ["TestAbs", "TestLen"]
    assert "class" not in run_extract(transcript, "--gap", "100").stdout


def generate_transcript(rng, length):
    """Return a transcript that aliases, nests, mutates and rebinds lists, and its results."""
    namespace, lines, expected_conditions = {}, [], []
    templates = [
        "{a} = [{n}]",
        "{a} = {b}",
        "{a} = {b}[:]",
        "{a} = [{b}[:], {c}][1]",
        "{a}.append({n})",
        "{a} += [{n}]",
        "{a}.reverse()",
        "{a}[0] = {n}",
        "sum({a}, {n})",
        "[{n}, *{a}, *{b}]",
        "({a}.append({n}), len({a}), {n})",
    ]
    for number in range(length):
        a, b, c = (rng.choice("xyz") for _ in range(3))
        code = (
            f"{'xyz'[number]} = [0]"
            if number < 3
            else rng.choice(templates).format(a=a, b=b, c=c, n=number)
        )
        lines.append(f">>> {code}")
        if "= " in code:
            exec(code, namespace)
        elif (value := eval(code, namespace)) is not None:
            lines.append(repr(value))
            expected_conditions.append(f"{code} == {value!r}")
    return "\n".join(lines) + "\n", expected_conditions


def test_every_result_of_a_random_session_is_asserted():
    transcript, expected_conditions = generate_transcript(random.Random(1), 60)
    result = run_extract(transcript)
    asserted = re.sub(r"[\s(),]", "", result.stdout)
    assert [
        condition
        for condition in expected_conditions
        if "assert" + re.sub(r"[\s(),]", "", condition) not in asserted
    ] == []
    assert "failed" not in result.stderr
