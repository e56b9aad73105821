"""Divide ``--top`` and ``--budget`` among several suites, so that they limit the whole run."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import override

from shortlist.config.plan_options import PlanOptions, validate_options
from shortlist.model.errors import ShortlistError
from shortlist.model.plan import Plan
from shortlist.planning.plan_builder import divide_limits_among_plans
from shortlist.planning.summary import format_summary
from shortlist.runners.suite import RunResult, Suite
from shortlist.selection.baselines import StoredBaselines
from shortlist.system.diagnostics import logger

type SuiteFactory = Callable[[PlanOptions], Suite]


def divide_limits(factories: Sequence[SuiteFactory], options: PlanOptions) -> list[Suite]:
    """Return each suite with its share of the limits in ``options``.

    A suite that cannot be planned yet, as before its first build, keeps the whole limits.
    """
    validate_options(options)
    plans = [_build_unlimited_plan(create_suite, options) for create_suite in factories]
    shares = divide_limits_among_plans([plan or Plan("", 0, []) for plan in plans], options)
    suites = []
    for create_suite, plan, share in zip(factories, plans, shares, strict=True):
        if share is not None:
            suites.append(create_suite(share))
        elif plan and plan.tests:
            suites.append(_OmittedSuite(create_suite(options), plan))
        else:
            suites.append(create_suite(options))
    return suites


def _build_unlimited_plan(create_suite: SuiteFactory, options: PlanOptions) -> Plan | None:
    with closing(create_suite(replace(options, top=None, budget=None))) as suite:
        try:
            return suite.build_plan()
        except ShortlistError:
            return None  # If the error persists, the suite reports it when it runs.


class _OmittedSuite(Suite):
    """A suite whose affected tests are all cut by the limits."""

    def __init__(self, suite: Suite, plan: Plan) -> None:
        super().__init__(suite.project, suite.name, {}, suite.options, suite.run_options)
        self.tree, self.repository = suite.tree, suite.repository
        self._suite = suite
        self._plan = replace(plan, tests=[], omitted_tests=plan.tests)

    @override
    def load_baselines(self) -> StoredBaselines:
        return self._suite.load_baselines()

    @override
    def build_plan(self) -> Plan:
        return self._plan

    @override
    def run_plan(self) -> RunResult:
        logger.info(f"{format_summary(self._plan, 0)}, in suite {self.name!r}")
        return RunResult(0)

    @override
    def close(self) -> None:
        self._suite.close()
