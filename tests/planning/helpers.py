"""Small git repositories, and synthetic records for them."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from shortlist.model import keys
from shortlist.model.plan import Plan
from shortlist.model.record import Record, Row
from tests.simulated_run import SimulatedRun

Files = Mapping[str, str | bytes | None]
GIT_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{
        f"GIT_{role}_{attribute}": "test"
        for role in ("AUTHOR", "COMMITTER")
        for attribute in ("NAME", "EMAIL")
    },
}


def run_git(root: Path, *arguments: str) -> bytes:
    process = subprocess.run(
        ["git", *arguments], cwd=root, env=os.environ | GIT_ENVIRONMENT, capture_output=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def write_files(root: Path, files: Files) -> None:
    for path, content in files.items():
        if content is None:
            (root / path).unlink()
        else:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(content.encode() if isinstance(content, str) else content)


def commit_files(root: Path, files: Files) -> None:
    if not (root / ".git").exists():
        root.mkdir(exist_ok=True)
        run_git(root, "init", "-q", "-b", "main", "--template=")
    write_files(root, files)
    run_git(root, "add", "-A")
    run_git(root, "commit", "-q", "--allow-empty", "-m", "Change")


def read_files(root: Path) -> dict[str, bytes]:
    paths = {path.relative_to(root).as_posix(): path for path in root.rglob("*") if path.is_file()}
    return {
        name: path.read_bytes()
        for name, path in paths.items()
        if not name.startswith((".git/", ".shortlist/"))
    }


def open_simulated_run(root: Path, **options) -> SimulatedRun:
    return SimulatedRun(root, "made-up", **options)


def make_reader_record(
    test_id: str, seconds: float, *paths: str, outcome: str = "passed"
) -> Record:
    return Record(
        Row(test_id, outcome=outcome, seconds=seconds), {keys.FILE + path: 0 for path in paths}
    )


def simulate_plan(root: Path, listed_ids: list[str] | None = None, **options) -> Plan:
    simulated_run = open_simulated_run(root, **options)
    try:
        return simulated_run.build_plan(listed_ids and dict.fromkeys(listed_ids, ""))
    finally:
        simulated_run.close()


def simulate_run(root: Path, records: list[Record], **options) -> list[str]:
    """Plan, store the `records` of the selected tests as a suite would, and return their ids."""
    simulated_run = open_simulated_run(root, **options)
    try:
        test_plan = simulated_run.build_plan(
            {row.name: row.path for row, _ in records if row.kind == "test"}
        )
        selected_ids = list_test_ids(test_plan)
        placeholders = [
            Record(Row(row.name, outcome="unrun"), {})
            for row, _ in records
            if row.kind == "test" and row.name not in selected_ids
        ]
        results = [r for r in records if r.row.name in selected_ids or r.row.kind != "test"]
        simulated_run.save_records(results + placeholders, test_plan)
        return selected_ids
    finally:
        simulated_run.close()


def list_test_ids(test_plan: Plan) -> list[str]:
    return [test.id for test in test_plan.tests]
