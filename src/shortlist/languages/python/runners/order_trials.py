"""Run the check for order dependencies in pytest subprocesses."""

import json
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from xml.etree import ElementTree

import pytest

from shortlist.languages.python.runners.collection import CollectionResult
from shortlist.languages.python.runners.invocation import PytestLauncher
from shortlist.languages.python.runners.session_result import read_session_result
from shortlist.runners.order_check import (
    OrderFindings,
    check_order_dependencies,
    choose_check_levels,
)
from shortlist.selection.selector import Selection
from shortlist.system.diagnostics import logger
from shortlist.system.files import write_atomically
from shortlist.system.formatting import format_count


def find_order_dependencies(
    config: pytest.Config,
    launcher: PytestLauncher,
    selection: Selection,
    collection: CollectionResult,
    failed_tests: Collection[str],
) -> OrderFindings:
    """Return which of ``failed_tests`` pass once the tests before them have run."""
    test_files = _list_suite_tests(selection, collection)
    planned_ids = [test.id for test in collection.plan.tests] if collection.plan else []
    is_full_run = planned_ids == list(test_files)
    if is_full_run or collection.failed_files or config.getoption("usepdb", False):
        return OrderFindings()
    stops_early = bool(config.option.maxfail)
    levels = choose_check_levels(selection, test_files.keys() & failed_tests, stops_early)
    if not levels:
        return OrderFindings()
    logger.info(f"checking whether {format_count(len(levels), 'failure')} need skipped tests")
    with tempfile.TemporaryDirectory(prefix="shortlist-") as directory:
        request_path, result_path = Path(directory, "request"), Path(directory, "result")
        arguments = [
            *map(str, config.invocation_params.args),
            *_list_overriding_arguments(config, Path(directory)),
            f"--shortlist-request-file={request_path}",
            f"--shortlist-result-file={result_path}",
        ]

        def run_trial(test_ids: Collection[str]) -> Collection[str]:
            request_path.write_text(json.dumps(list(test_ids)), encoding="utf-8")
            result_path.unlink(missing_ok=True)
            launcher.run_pytest(arguments)
            result = read_session_result(result_path)
            outcomes = result.outcomes if result else {}
            return [test_id for test_id, outcome in outcomes.items() if outcome == "passed"]

        return check_order_dependencies(levels, test_files, run_trial)


def clear_junit_failures(config: pytest.Config) -> None:
    """Turn each failure in the JUnit report of ``config``, if it has one, into plain output."""
    if not (report_name := config.getoption("xmlpath", None)):
        return
    path = config.invocation_params.dir / Path(report_name).expanduser()
    root = ElementTree.parse(path).getroot()
    for element in root.iter():
        if element.tag in ("failure", "error"):
            element.tag, element.attrib = "system-err", {}
        elif element.tag == "testsuite":
            element.attrib |= {"failures": "0", "errors": "0"}
    write_atomically(path, ElementTree.tostring(root, "utf-8", xml_declaration=True))


def _list_suite_tests(selection: Selection, collection: CollectionResult) -> dict[str, str]:
    """Return the file of each test that plain pytest would run, by id, in the suite's order."""
    tests_by_file: dict[str, list[str]] = {path: [] for path in collection.test_files}
    for test_id, path in collection.collected_tests.items():
        if test_id in collection.matching_tests:
            tests_by_file.setdefault(path, []).append(test_id)
    for test_id, row in selection.result.tests.items():
        if row.path in collection.skipped_files:
            tests_by_file[row.path].append(test_id)
    return {test_id: path for path, test_ids in tests_by_file.items() for test_id in test_ids}


def _list_overriding_arguments(config: pytest.Config, directory: Path) -> Sequence[str]:
    """Return the arguments that make a trial serial, and send its outputs to ``directory``."""
    arguments = ["--shortlist-read-only", "--maxfail=0", f"--basetemp={directory / 'tmp'}"]
    arguments_by_option = {
        "xmlpath": f"--junitxml={directory / 'junit.xml'}",
        "htmlpath": f"--html={directory / 'report.html'}",
        "report_log": f"--report-log={directory / 'report.jsonl'}",
        "json_report": f"--json-report-file={directory / 'report.json'}",
        "allure_report_dir": f"--alluredir={directory / 'allure'}",
        "cov_source": "--no-cov",
        "numprocesses": "-n0",
    }
    arguments += (text for name, text in arguments_by_option.items() if config.getoption(name, ""))
    return arguments
