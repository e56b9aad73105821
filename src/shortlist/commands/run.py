"""``shortlist run``: run several suites, and write one JUnit report."""

from collections.abc import Sequence

from shortlist.model.errors import ShortlistError
from shortlist.runners.suite import RunResult, Suite
lazy from shortlist.runners import junit


def run_suites(suites: Sequence[Suite], junit_path: str | None) -> dict[str, RunResult]:
    """Run each of ``suites``, and return the results by suite name.

    The report at ``junit_path`` is also written after an error or an interruption.
    """
    results, reports = {}, []
    try:
        for suite in suites:
            try:
                result = results[suite.name] = suite.run_plan()
            except ShortlistError as error:
                if junit_path:
                    reports.append(junit.format_error_report(suite.name, str(error)))
                raise
            if result.junit_report:
                reports.append(result.junit_report)
            elif junit_path and result.status:
                message = f"the runner ended with status {result.status}, and wrote no results"
                reports.append(junit.format_error_report(suite.name, message))
            if result.is_interrupted:
                raise KeyboardInterrupt
    finally:
        if junit_path:
            junit.write_reports(junit_path, reports)
    return results
