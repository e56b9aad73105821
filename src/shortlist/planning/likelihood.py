"""``--order auto``: how likely each test is to fail, by similarity to the change and by history."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import islice
from math import exp, log

from shortlist.diff_coverage.coverage_index import CoverageIndex
from shortlist.model.history import History
from shortlist.model.lines import merge_lines
from shortlist.model.plan import Reason
from shortlist.model.rule import Rule
from shortlist.planning import similarity
from shortlist.planning.history import get_failure_rate
from shortlist.planning.similarity import EditSite

type ReasonsByTest = Mapping[str, tuple[Reason, ...]]

# What each feature adds to a test's log-odds. docs/sanity-runs.md defines them and their fit.
FEATURE_WEIGHTS = {
    "uncertainty": -0.6,
    "chain_length": -0.8,
    "same_reason_count": -0.4,
    "competitor_count": -1.0,
    "edited_line": 1.5,
    "adjacent_line": 1.4,
    "same_class": 1.3,
    "identifier_line": 0.8,
    "replaced_identifier_line": 1.0,
    "line_count": 0.3,
    "id_terms": 1.2,
    "code_terms": 0.7,
    "replaced_terms": 0.8,
    "file_name": 1.1,
}
# Similarity is at most 1, so a test that has just failed runs before the most similar one.
FAILURE_RATE_WEIGHT = 5.0
UNRECORDED_TEST_VALUE = 0.5
DURATION_EXPONENT = 0.25
OVERHEAD_SECONDS = 0.05

# These bound the time to rank a large plan.
MAX_EDIT_SITE_COUNT = 20
MAX_CANDIDATE_COUNT = 1500
MAX_TEST_FILE_COUNT = 60

# How far a rule is from showing that the test runs the edit. A rule that is not listed shows it.
INDIRECT = 1  # The edit may reach the test.
COARSE = 3  # The test runs code near the edit.
UNRELATED = 4
UNCERTAINTY_BY_RULE = {
    **dict.fromkeys((Rule.REFLECTION, Rule.UNIT, Rule.LINKED, Rule.UNBUILT), INDIRECT),
    **dict.fromkeys((Rule.FUNCTION, Rule.FILE, Rule.CALLER), COARSE),
    **dict.fromkeys(
        (Rule.FAILED, Rule.ALWAYS, Rule.PARTIAL, Rule.NEW, Rule.BASE, Rule.LINE_NUMBER), UNRELATED
    ),
}


def compute_values(
    reasons: ReasonsByTest, index: CoverageIndex, sites: Iterable[EditSite], history: History
) -> dict[str, float]:
    """Return the value of running each test in ``reasons``, whatever its duration.

    ``sites`` is read only if there are several tests.
    """
    if not reasons:
        return {}
    site_count = MAX_EDIT_SITE_COUNT if len(reasons) > 1 else 0
    scorer = FailureScorer(reasons, index, list(islice(sites, site_count)))
    log_odds = scorer.log_odds
    candidates = sorted(scorer.candidates, key=lambda test: (index.tests[test].seconds, test))
    _discount_similar_tests(log_odds, candidates, scorer.groupings)
    _discount_similar_tests(log_odds, candidates, [scorer.edit_by_test])
    highest = max(log_odds[test] for test in candidates)
    lowest = min(log_odds[test] for test in candidates)
    values = {test: exp(log_odds.pop(test) - highest) for test in candidates}
    # The remaining tests got no discount, and must still come last.
    offset = lowest - highest - 1 - max(log_odds.values(), default=0.0)
    values.update({test: exp(score + offset) for test, score in log_odds.items()})
    for test in values.keys() & history.recent_outcomes:
        values[test] += FAILURE_RATE_WEIGHT * get_failure_rate(history, test)
    return values


def compute_priority(value: float, seconds: float) -> float:
    """Return the sort key of a test that has ``value`` and takes ``seconds``."""
    return float(value / (seconds + OVERHEAD_SECONDS) ** DURATION_EXPONENT)


def _discount_similar_tests(
    log_odds: dict[str, float], tests: list[str], groupings: Iterable[Mapping[str, Hashable]]
) -> None:
    """Divide the odds of the nth test of each group by n, since similar tests fail together."""
    ranked = sorted(tests, key=log_odds.__getitem__, reverse=True)
    for group_by_test in groupings:
        group_sizes: dict[Hashable, int] = {}
        for test in ranked:
            group = group_by_test[test]
            rank = group_sizes[group] = group_sizes.get(group, 0) + 1
            log_odds[test] -= log(rank)


class FailureScorer:
    """The log-odds that each test fails. Costly features are computed only for ``candidates``."""

    def __init__(
        self, reasons: ReasonsByTest, index: CoverageIndex, sites: Sequence[EditSite]
    ) -> None:
        self.log_odds: dict[str, float] = {}
        # The path and name of the edit that selected each test.
        self.edit_by_test: dict[str, tuple[str, str]] = {}
        # Each maps the candidates to keys, which are equal for similar tests.
        self.groupings: list[Mapping[str, Hashable]] = []
        self._index = index
        self._sites = sites

        edits = self._score_reasons(reasons)
        tests_running_edit = (
            test for site in sites for test in site.records.find_tests_running(site.edited_lines)
        )
        self._add_feature("edited_line", {t: 1.0 for t in tests_running_edit if t in reasons})
        self.candidates = self._choose_candidates()
        self.groupings.append({test: test.partition("[")[0] for test in self.candidates})
        names = [name for _, name in edits]
        names += (function.name for site in sites for function in site.functions)
        self._score_lines(set(similarity.find_identifiers(" ".join(names))))
        self._score_terms(names, [path for path, _ in edits])

    def _add_feature(self, feature: str, amounts: Mapping[str, float]) -> None:
        weight, log_odds = FEATURE_WEIGHTS[feature], self.log_odds
        for test, amount in amounts.items():
            log_odds[test] += weight * amount

    def _choose_candidates(self) -> list[str]:
        """Return the tests with the best odds so far, including some for every edit."""
        if len(self.log_odds) <= MAX_CANDIDATE_COUNT:
            return list(self.log_odds)
        discounted = dict(self.log_odds)
        _discount_similar_tests(discounted, list(discounted), [self.edit_by_test])
        return sorted(discounted, key=discounted.__getitem__, reverse=True)[:MAX_CANDIDATE_COUNT]

    def _score_reasons(self, reasons: ReasonsByTest) -> list[tuple[str, str]]:
        """Score each test by its most direct reason. Return the edits at which those start."""
        # The key is the reason's id: many tests share each reason, and a hash would walk its chain.
        distinct_reasons = {id(reason): reason for each in reasons.values() for reason in each}
        chains = {key: reason.chain for key, reason in distinct_reasons.items()}
        distances = {key: (_get_uncertainty(chain), len(chain)) for key, chain in chains.items()}
        key_by_test = {
            test: min(map(id, each), key=distances.__getitem__) if each[1:] else id(each[0])
            for test, each in reasons.items()
        }
        test_counts = Counter(key_by_test.values())
        ranked_keys = sorted(test_counts, key=distances.__getitem__)
        competitor_counts, total_count = {}, 0  # Tests whose reason is at least as direct.
        for key in ranked_keys:
            total_count += test_counts[key]
            competitor_counts[distances[key]] = total_count

        edits = {key: (chains[key][0].path, chains[key][0].name) for key in test_counts}
        log_odds_by_key, edit_by_key = {}, {}
        for key, test_count in test_counts.items():
            uncertainty, chain_length = distances[key]
            same_reason_count = len(reasons) if uncertainty == UNRELATED else test_count
            log_odds_by_key[key] = (
                FEATURE_WEIGHTS["uncertainty"] * uncertainty
                + FEATURE_WEIGHTS["chain_length"] * log(chain_length)
                + FEATURE_WEIGHTS["same_reason_count"] * log(same_reason_count)
                + FEATURE_WEIGHTS["competitor_count"] * log(competitor_counts[distances[key]])
            )
            # Every edit gets some of the top ranks, but a weak reason forms no group of its own.
            edit_by_key[key] = edits[key if uncertainty < COARSE else ranked_keys[0]]
        self.log_odds = {test: log_odds_by_key[key] for test, key in key_by_test.items()}
        self.edit_by_test = {test: edit_by_key[key] for test, key in key_by_test.items()}
        return sorted({edit for key, edit in edits.items() if distances[key][0] != UNRELATED})

    def _score_lines(self, edited_names: set[str]) -> None:
        """Add the features of the lines that each candidate runs, from its best edit site."""
        best_amounts: dict[str, dict[str, float]] = {}
        function_paths: dict[str, tuple[int, ...]] = dict.fromkeys(self.candidates, ())
        file_paths = dict(function_paths)
        for site_index, site in enumerate(self._sites):
            recorded = site.records.tests
            lines_by_test = {t: lines for t in self.candidates if (lines := recorded.get(t))}
            regions = {
                "adjacent_line": site.adjacent_lines,
                "same_class": site.find_method_lines(edited_names),
                "identifier_line": site.find_identifier_lines(site.identifiers),
                "replaced_identifier_line": site.find_identifier_lines(site.replaced_identifiers),
            }
            amounts_by_feature = {
                feature: similarity.score_line_rarity(lines_by_test, region, len(self.candidates))
                for feature, region in regions.items()
                if region
            }
            amounts_by_feature["line_count"] = {
                test: log(1 + lines.bit_count()) for test, lines in lines_by_test.items()
            }
            for feature, amounts in amounts_by_feature.items():
                best = best_amounts.setdefault(feature, {})
                best |= {t: amount for t, amount in amounts.items() if amount > best.get(t, 0.0)}
            function_lines = merge_lines(f.lines for f in site.functions) or regions["same_class"]
            for test, lines in lines_by_test.items():
                function_paths[test] += (site_index, lines & function_lines)
                file_paths[test] += (site_index, lines)
        for feature, amounts in best_amounts.items():
            self._add_feature(feature, amounts)
        if self._sites:
            self.groupings += [function_paths, file_paths]

    def _score_terms(self, edited_names: Sequence[str], edited_paths: Sequence[str]) -> None:
        """Add the features of the terms that each candidate shares with the edits."""
        identifiers = (identifier for site in self._sites for identifier in site.identifiers)
        terms = similarity.extract_terms([*edited_names, *identifiers])
        test_ids = {test: similarity.normalize_text(test) for test in self.candidates}
        self._add_feature("id_terms", similarity.score_shared_terms(test_ids, terms))

        file_by_test = {test: self._index.tests[test].path for test in self.candidates}
        file_terms = similarity.extract_terms(map(similarity.get_file_stem, edited_paths))
        matching_files = {
            path
            for path in set(file_by_test.values())
            if any(term in similarity.get_file_stem(path) for term in file_terms)
        }
        self._add_feature(
            "file_name", {t: 1.0 for t, path in file_by_test.items() if path in matching_files}
        )

        if terms and self._sites:
            ranked = sorted(self.candidates, key=self.log_odds.__getitem__, reverse=True)
            code = similarity.read_test_code(ranked, self._index, MAX_TEST_FILE_COUNT)
            replaced_terms = similarity.extract_terms(
                identifier for site in self._sites for identifier in site.replaced_identifiers
            )
            self._add_feature("code_terms", similarity.score_shared_terms(code, terms))
            self._add_feature("replaced_terms", similarity.score_shared_terms(code, replaced_terms))


def _get_uncertainty(chain: Sequence[Reason]) -> int:
    """Return the highest uncertainty in ``chain``. A function at its start is the edit itself."""
    links = chain[1:] if chain[0].rule == Rule.FUNCTION else chain
    return max((UNCERTAINTY_BY_RULE.get(link.rule, 0) for link in links), default=0)
