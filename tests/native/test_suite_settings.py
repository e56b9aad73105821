"""``[depends]`` and ``--junit`` work alike for command, CTest and GoogleTest suites."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.native.helpers import NativeProject
from tests.reports.helpers import require_programs

TEST_IDS = ["Db.Read", "Db.Write", "Dbx.Read", "Net.Send"]
# It lists its tests as a GoogleTest program does, and compiles much faster than one.
MAIN_SOURCE = r"""
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    if (!strcmp(argv[1], "--gtest_list_tests"))
        puts("Db.\n  Read\n  Write\nDbx.\n  Read\nNet.\n  Send");
    return 0;
}
"""
SUITE_SETTINGS = {
    "command": {"list": f"printf '%s\\n' {' '.join(TEST_IDS)}", "run": "build/calc {test}"},
    "ctest": {},
    "gtest": {"binaries": ["calc"]},
}
DEPENDS = """
[depends]
"Db" = ["migrations"]
"*.Read" = ["data/*.csv"]
"Net.Send" = ["env:SERVICE_MODE"]
"""


def format_suite_table(name: str, kind: str, **extra_settings: str) -> str:
    """Return the TOML table of a suite that runs ``TEST_IDS``."""
    settings = {"kind": kind, "build-dir": "build", **SUITE_SETTINGS[kind], **extra_settings}
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    return f"[suite.{name}]\n" + "".join(lines)


def read_junit_suites(path: Path) -> dict[str, dict[str, str | None]]:
    """Return each test's failure message, or None, by suite in the report at ``path``."""
    return {
        suite.attrib["name"]: {
            case.attrib["name"]: next((child.get("message") for child in case), None)
            for case in suite.iter("testcase")
        }
        for suite in ElementTree.parse(path).iter("testsuite")
    }


@pytest.fixture
def project(empty: NativeProject) -> NativeProject:
    """Return a built project whose one program can serve as a suite of any kind."""
    require_programs("ctest")
    empty.write_file("main.c", MAIN_SOURCE)
    empty.build_calc("functions")
    program = empty.root / "build/calc"
    empty.write_file(
        "build/CTestTestfile.cmake",
        "".join(f'add_test({test_id} "{program}" {test_id})\n' for test_id in TEST_IDS),
    )
    return empty


@pytest.mark.parametrize("kind", SUITE_SETTINGS)
def test_depends_adds_inputs(
    project: NativeProject, monkeypatch: pytest.MonkeyPatch, kind: str
) -> None:
    project.write_file("shortlist.toml", DEPENDS + format_suite_table("unit", kind))
    project.write_file("migrations/1.sql", "old")
    project.write_file("data/rates.csv", "old")
    monkeypatch.setenv("SERVICE_MODE", "old")
    project.run_shortlist("run")
    project.write_file("data/notes.txt", "new")
    assert project.select_tests() == set()

    for path, expected_tests in [
        ("migrations/1.sql", {"Db.Read", "Db.Write"}),
        ("data/rates.csv", {"Db.Read", "Dbx.Read"}),
    ]:
        project.write_file(path, "new")
        assert project.select_tests() == expected_tests
        project.write_file(path, "old")

    monkeypatch.setenv("SERVICE_MODE", "new")
    assert project.select_tests() == {"Net.Send"}
    project.run_shortlist("run")
    project.write_file("data/added.csv", "new")
    assert project.select_tests() == {"Db.Read", "Dbx.Read"}


@pytest.mark.parametrize("is_reversed", [False, True])
def test_junit_report_has_every_suite(
    project: NativeProject, tmp_path: Path, is_reversed: bool
) -> None:
    project.write_file("test_python.py", "def test_passes():\n    pass\n")
    tables = [
        format_suite_table("failing", "command", list="echo fails", run="false {test}"),
        *(format_suite_table(kind, kind) for kind in SUITE_SETTINGS),
        '[suite.python]\nkind = "pytest"\n',
    ]
    project.write_file("shortlist.toml", "".join(reversed(tables) if is_reversed else tables))
    report_path = tmp_path / "results.xml"
    project.run_shortlist("run", f"--junit={report_path}", status=1)
    suites = read_junit_suites(report_path)
    assert suites.pop("failing") == {"fails": "exit status 1"}
    for kind in SUITE_SETTINGS:
        assert suites.pop(kind) == dict.fromkeys(TEST_IDS)
    assert list(suites.values()) == [{"test_passes": None}]


@pytest.mark.parametrize("is_build_first", [False, True])
def test_junit_report_has_failed_build(
    project: NativeProject, tmp_path: Path, is_build_first: bool
) -> None:
    tables = [
        format_suite_table("built", "gtest"),
        format_suite_table("unbuilt", "command", build="false"),
    ]
    project.write_file("shortlist.toml", "".join(reversed(tables) if is_build_first else tables))
    report_path = tmp_path / "results.xml"
    report_path.write_bytes(b'<testsuite name="previous run"/>')
    project.run_shortlist("run", f"--junit={report_path}", status=2)
    suites = read_junit_suites(report_path)
    (message,) = suites.pop("unbuilt").values()
    assert "the build failed" in str(message)
    # A failed build ends the run, so only the suites before it have results.
    assert suites == ({} if is_build_first else {"built": dict.fromkeys(TEST_IDS)})
