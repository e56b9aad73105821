"""A store that release 0.1.0 wrote is read completely. See format_1/README.md."""

import json
import shutil
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import pytest

from shortlist.model import keys
from shortlist.model.record import Row
from shortlist.store import codec, open_store
from shortlist.store.partition import StorePartition, is_entry_valid
from shortlist.store.protocol import Store, StoreEntry
from tests.teams.team import OriginRepository

FIXTURE = Path(__file__).with_name("format_1")
EXPECTED = [
    (StoreEntry(*item["entry"]), item["content"])
    for item in json.loads((FIXTURE / "expected.json").read_bytes())
]
RECORD_ENTRIES = [(entry, content) for entry, content in EXPECTED if content is not None]
FIELD_BY_KIND = {"scope": "label", "module": "importer", "span": "function_name"}


@pytest.fixture
def project(tmp_path) -> OriginRepository:
    """Return a checkout in which the fixture's project is committed, with the fixture's store."""
    paths = filter(Path.is_file, (FIXTURE / "project").iterdir())
    checkout = OriginRepository(
        tmp_path, {path.name: path.read_text(encoding="utf-8") for path in paths}
    )
    checkout.write_files({".shortlist/.gitignore": "*\n"})
    shutil.copy(FIXTURE / "store.db", checkout.root / ".shortlist")
    return checkout


def make_expected_row(values: list) -> Row:
    """Return the row for the `values` of release 0.1.0, whose last is an untyped note."""
    *common_values, note = values
    row = Row(*common_values)
    if not note:
        return row
    if row.kind == "import":
        return row._replace(called_paths=tuple(note.splitlines()))
    if row.kind == "listing" and row.name.startswith("["):
        test_filter, test_files = json.loads(note)
        return row._replace(test_filter=test_filter, test_files=tuple(test_files))
    field = "test_filter" if row.kind == "listing" else FIELD_BY_KIND[row.kind]
    return row._replace(**{field: note})


def convert_to_json(value):
    return json.loads(json.dumps(value))


def assert_baseline_matches(store: Store, blob_id: str, expected: dict, texts: dict) -> None:
    baseline = codec.read_baseline(store, codec.read_manifests(store, [blob_id])[blob_id])
    columns = {key: baseline.get_column(key) for key in baseline.digests}
    actual_texts = baseline.get_texts(baseline.list_subjects(keys.CODE))
    assert baseline.digests == expected["digests"]
    assert baseline.rows == list(map(make_expected_row, expected["rows"]))
    assert baseline.dependency_counts == expected["dependency_counts"]
    assert convert_to_json(baseline.stale_reasons) == expected["stale_reasons"]
    assert convert_to_json(columns) == expected["columns"]
    assert {path: text.decode() for path, text in actual_texts.items()} == texts


def assert_records_match(store: Store, is_text_expected=lambda path, text: True) -> None:
    for entry, expected in RECORD_ENTRIES:
        kind, *labels = json.loads(entry.partition)
        partition, blob_id = StorePartition(store, *labels), entry.data["blob"]
        if kind == "baselines":
            texts = dict(item for item in expected["texts"].items() if is_text_expected(*item))
            assert_baseline_matches(store, blob_id, expected, texts)
        elif kind == "history":
            history = partition.read_history()
            assert history.recent_outcomes == expected["verdicts"]
            assert history.learner == expected["learner"]
            assert convert_to_json(history.statistics) == expected["statistics"]
        elif kind == "runs":
            assert expected in map(asdict, partition.read_runs())
        else:
            assert codec.read_json(store, [blob_id]) == {blob_id: expected}


def test_every_entry_decodes_as_it_did_in_the_release(tmp_path):
    with closing(open_store(shutil.copy(FIXTURE / "store.db", tmp_path))) as store:
        entries = store.list_entries()
        assert entries == [entry for entry, _ in EXPECTED]
        assert len(entries) == 15 and all(map(is_entry_valid, entries))
        assert_records_match(store)


def test_info_export_and_report_read_the_store_without_modifying_it(project):
    info = json.loads(project.check_script("shortlist store info --format json").output)
    fields = ("suite", "platform", "product", "tests", "inputs", "baselines", "runs")
    assert [tuple(suite[field] for field in fields) for suite in info["suites"]] == [
        ("imported", "arm", "pro", 2, 8, 1, 0),
        ("pytest", "", "", 6, 32, 3, 4),
        ("pytest", "arm", "", 3, 32, 1, 1),
    ]
    export = project.check_script("shortlist export --suite imported --platform arm --product pro")
    fields = ("test_script", "function_name", "covered_lines", "end_line")
    assert [tuple(map(json.loads(line).get, fields)) for line in export.find_lines("{")] == [
        ("fee", "add_fee", [1, 2], 3),
        ("tax", "add_tax", [5, 6], 7),
    ]
    lcov = project.check_script("shortlist export --suite pytest --format lcov").output
    assert "SF:shop.py" in lcov and "FN:12,compute_fee" in lcov
    report = project.check_script("shortlist report --format markdown").output
    assert "**1 failed**" in report and "`check_taxes.py::test_rounding`: 1.3 ms" in report
    assert (project.root / ".shortlist/store.db").read_bytes() == (
        FIXTURE / "store.db"
    ).read_bytes()


def test_copy_transfers_every_record_and_the_committed_texts(project, location):
    output = project.check_script(f"shortlist store copy .shortlist '{location}'").output
    assert output.rstrip().endswith("copied 14 entries")

    def is_committed(path: str, text: str) -> bool:
        return (project.root / path).read_text(encoding="utf-8") == text

    with closing(open_store(location)) as store:
        assert store.list_entries() == [entry for entry, _ in RECORD_ENTRIES]
        assert_records_match(store, is_committed)


def test_new_runs_build_on_the_store(project):
    # With another interpreter or pytest, this run includes the tests that passed.
    assert {"test_rounding", "test_tax"} <= set(
        project.run_script("pytest --shortlist").executed_tests
    )
    with closing(open_store(str(project.root / ".shortlist"))) as store:
        partition = StorePartition(store, "pytest")
        released_ids = {entry.id for entry, _ in EXPECTED}
        assert partition.baseline_entries[0].data["parents"][0] in released_ids
        assert partition.read_history().recent_outcomes == {"check_taxes.py::test_rounding": "FF"}
        assert len(partition.read_runs()) == 5
    assert project.run_script("pytest --shortlist").executed_tests == ["test_rounding"]

    project.edit_file("amount + 2", "amount + 3", "price.c")
    selected = project.check_script(
        "shortlist select --suite imported --platform arm --product pro --format list 2>/dev/null"
    )
    assert selected.output.split() == ["fee"]
