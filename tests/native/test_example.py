"""Check the commands and the table in the README of examples/c."""

import json
from pathlib import Path

import pytest

from tests.native.helpers import EXAMPLE_DIRECTORY, NativeProject, copy_project


@pytest.fixture
def parking(tmp_path: Path) -> NativeProject:
    return copy_project(EXAMPLE_DIRECTORY, tmp_path / "my parking")


@pytest.mark.parametrize(
    ("mode", "generator"), [("gcov", "Unix Makefiles"), ("functions", "Ninja")]
)
def test_edits_select_the_documented_tests(
    parking: NativeProject, mode: str, generator: str
) -> None:
    parking.build_with_cmake(mode, "-G", generator)
    assert "ran 6 of 6" in parking.run_shortlist("run").stderr
    for path, old, new, expected_tests in [
        ("src/fee.c", "The first", "The\n first", set()),
        ("src/clock.c", "hours > 23", "hours > 24", {"parse", "bad_time", "ticket"}),
        ("src/parking.h", "CAP 1200", "CAP 1300", {"hours", "daily_cap", "ticket"}),
        ("tests/ticket.txt", "500", "600", {"ticket"}),
    ]:
        parking.edit_file(path, old, new)
        assert parking.select_tests() == expected_tests
        parking.edit_file(path, new, old)
    parking.edit_file("src/parking.h", "CAP 1200", "CAP 1300")
    result = parking.run_shortlist("run", status=1)
    assert "FAILED daily_cap: exit status 1\ngot 1300, expected 1200" in result.stdout
    assert "ran 3 of 6" in result.stderr
    assert parking.select_tests() == {"daily_cap"}


def test_changed_build_type_selects_all_tests(parking: NativeProject) -> None:
    parking.build_with_cmake("functions")
    parking.run_shortlist("run")
    parking.run_command("cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=Release")
    assert len(parking.select_tests()) == 6
    parking.run_shortlist("run")
    parking.edit_file("src/fee.c", "hour < 2", "hour < 1")
    assert parking.select_tests() == {"hours", "daily_cap", "ticket"}


def test_mutant_and_commit_replays_select_every_failing_test(parking: NativeProject) -> None:
    parking.build_with_cmake("gcov")
    mutants = json.loads(
        parking.run_shortlist("replay", "mutants", "--count=2", "--quick", "--format=json").stdout
    )
    parking.edit_file("src/clock.c", "hours > 23", "hours > 24")
    parking.commit_files()
    commits = json.loads(
        parking.run_shortlist("replay", "commits", "HEAD~..HEAD", "--format=json").stdout
    )
    for replay in (mutants, commits):
        assert replay["total"]["inclusiveness"] == 1
        assert 0 < replay["total"]["share"] < 1
    assert commits["total"]["failing"] == 1


def test_since_and_patch_options_select_by_the_given_change(parking: NativeProject) -> None:
    parking.build_with_cmake("gcov")
    parking.run_shortlist("run")
    parking.edit_file("src/fee.c", "300, 200", "200, 200")
    parking.write_file("build/change.patch", parking.run_command("git", "diff"))
    parking.run_shortlist("run", status=1)
    assert parking.select_tests("--since=HEAD") == {"hours", "daily_cap", "ticket"}
    assert (
        "the global rates changed"
        in parking.run_shortlist("why", "daily_cap", "--since=HEAD").stdout
    )
    parking.edit_file("src/fee.c", "200, 200", "300, 200")
    parking.run_shortlist("run")
    assert (
        "FAILED hours"
        in parking.run_shortlist("run", "--patch=build/change.patch", status=1).output
    )
    assert parking.select_tests() == set()
