"""Function documents: their forms, their labels, and plans made from them alone."""

import csv
import io
import json
import random

import pytest
from bson import ObjectId, json_util

from shortlist.coverage_io.formats import json_stream
from tests.reports.helpers import CALC, Workspace, make_document

DOCUMENTS = [
    make_document("lab/a.py -v", "join", 10, 19, range(10, 16), execution_time=2.5),
    make_document('lab/b\'s "ObjectId(1)", [x].py', "join", 10, 19, [10, 16, 17]),
    make_document("lab/c.py", "join", 10, 19, [10, 11]),
    make_document("lab/d.py", "join", 10, 19, []),
    make_document("lab/d.py", "leave", 30, 34, [30, 31]),
]
PATCH = (
    "--- a/src/route.c\n+++ b/src/route.c\n"
    "@@ -11,3 +11,3 @@\n one();\n-two();\n+three();\n four();\n"
)


def format_legacy_shell(document):
    def format_value(item):
        if isinstance(item, list):
            return "[\n" + ",\n".join(map(format_value, item)) + "\n]"
        return f"NumberInt({item})" if isinstance(item, int) else json.dumps(item)

    fields = "".join(
        f',\n\n\xa0 "{name}" : {format_value(item)}' for name, item in document.items()
    )
    metadata = f'"_id" : ObjectId("{ObjectId()}"), "at" : ISODate("2020-01-01T00:00:00Z")'
    return f"/* 1 */\n{{\n  {metadata}{fields}\n}}\n"


def format_mongosh(document):
    fields = "".join(f",\n    {name}: {item!r}" for name, item in document.items())
    return f"  {{\n    _id: ObjectId('{ObjectId()}'), size: Long('12'){fields}\n  }}"


def format_csv(separator, title=""):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(DOCUMENTS[0]), delimiter=separator)
    writer.writeheader()
    writer.writerows(DOCUMENTS)
    return title + text.getvalue() + "\n"


WITH_IDS = [{"_id": ObjectId(), **document} for document in DOCUMENTS]
FORMS = {
    "lines": "".join(json_util.dumps(document) + "\r\n\r\n" for document in WITH_IDS),
    "array": json_util.dumps(WITH_IDS),
    "pretty": "\n".join(json_util.dumps(document, indent="\t") for document in WITH_IDS),
    "canonical": "\n".join(
        json_util.dumps(document, json_options=json_util.CANONICAL_JSON_OPTIONS)
        for document in WITH_IDS
    ),
    "legacy shell": "\ufeff" + "".join(map(format_legacy_shell, DOCUMENTS)),
    "mongosh": "[\n" + ",\n".join(map(format_mongosh, DOCUMENTS)) + "\n]\n",
    "csv": format_csv(","),
    "spreadsheet": format_csv(";", "Nightly coverage\n\n").replace("2.5", "2,5"),
}


@pytest.mark.parametrize("block", [7, 1 << 16])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_round_trips(empty: Workspace, monkeypatch, form, block):
    monkeypatch.setattr(json_stream, "BLOCK_SIZE", block)
    empty.write_file("dump.json", FORMS[form])
    empty.run_shortlist("import", "dump.json")
    assert empty.export_documents() == DOCUMENTS


@pytest.mark.parametrize("seed", range(5))
def test_random_documents_round_trip_with_their_labels(empty: Workspace, seed):
    rng = random.Random(seed)
    documents = [
        make_document(
            f"t{test}",
            f"f{n}",
            n * 20 + 1,
            n * 20 + 10,
            lines,
            file_name=path,
            platform=platform,
            product=product,
        )
        for platform, product in (("", ""), ("arm", "edge"), ("x86", "edge"))
        for path in ("a.c", "net/b.c")
        for n in range(4)
        for test in rng.sample(range(9), 3)
        for lines in [rng.sample(range(n * 20 + 1, n * 20 + 11), rng.randint(0, 10))]
    ]
    rng.shuffle(documents)
    empty.run_shortlist("import", empty.write_documents(documents))
    assert sorted(map(json.dumps, empty.export_documents())) == sorted(map(json.dumps, documents))


def test_a_patch_is_covered_by_function_without_the_source(empty: Workspace):
    empty.run_shortlist("import", empty.write_documents(DOCUMENTS))
    empty.write_file("change.patch", PATCH)
    plan = empty.get_plan("--patch", "change.patch", "--order", "cover")
    names = [document["test_script"] for document in DOCUMENTS]
    assert [(test["id"], test["weight"]) for test in plan["tests"]] == [
        (names[0], 6),
        (names[1], 2),
        (names[2], 0),
    ]
    assert plan["tests"][0]["reasons"][0]["name"] == "join"


@pytest.mark.parametrize(
    "source", [CALC, CALC.replace("int sub(int a, int b)", "DEFINE(sub int a; @")]
)
def test_a_bare_file_name_finds_its_source_whether_or_not_that_parses(calc: Workspace, source):
    calc.write_file("src/calc.c", source)
    calc.commit_files()
    documents = [
        make_document("adds", "add", 3, 8, [3, 5, 7], file_name="calc.c"),
        make_document("subtracts", "sub", 10, 13, [10, 12], file_name="calc.c"),
    ]
    calc.run_shortlist("import", calc.write_documents(documents))
    assert calc.export_documents() == documents
    calc.edit_file("src/calc.c", "a - b", "b - a")
    for options in ((), ("--since", "HEAD")):
        plan = calc.get_plan("--order", "cover", *options)
        assert [(test["id"], test["weight"]) for test in plan["tests"]] == [("subtracts", 2)]


class TestLabels:
    @pytest.fixture
    def labelled(self, empty: Workspace) -> Workspace:
        documents = [
            make_document("both", "join", 10, 19, [10, 11, 12], platform="arm", product="edge"),
            make_document("both", "join", 10, 19, [10, 13], platform="x86", product="edge"),
            make_document("core", "join", 10, 19, [10, 14], platform="x86", product="core"),
        ]
        empty.run_shortlist("import", empty.write_documents(documents))
        empty.write_file("change.patch", PATCH)
        return empty

    @pytest.mark.parametrize(
        ("labels", "weights"),
        [
            ("", {"both": 4, "core": 1}),
            ("--platform arm", {"both": 3}),
            ("--platform x86", {"both": 2, "core": 1}),
            ("--product edge", {"both": 4}),
            ("--platform x86 --product core", {"core": 2}),
        ],
    )
    def test_labels_filter_records(self, labelled: Workspace, labels, weights):
        plan = labelled.get_plan("--patch", "change.patch", "--order", "cover", *labels.split())
        assert {test["id"]: test["weight"] for test in plan["tests"]} == weights
        assert {
            document["test_script"] for document in labelled.export_documents(*labels.split())
        } == set(weights)

    def test_unknown_label_is_an_error(self, labelled: Workspace):
        assert "choose among --platform 'arm'" in labelled.get_error_message(
            "select", "--platform", "mips"
        )

    def test_shards_divide_the_merged_plan(self, labelled: Workspace):
        parts = [
            labelled.select_tests("--patch", "change.patch", "--shard", f"{n}/2") for n in (1, 2)
        ]
        assert sorted(map(sorted, parts)) == [["both"], ["core"]]

    def test_records_of_different_content_are_merged(self, calc: Workspace):
        calc.write_documents([make_document("adds", "add", 3, 8, [3, 5, 7], file_name="calc.c")])
        calc.run_shortlist("import", "documents.jsonl", "--platform", "arm")
        calc.edit_file("src/calc.c", "int add", "/* Sums. */\n\nint add")
        calc.write_documents([make_document("too", "add", 5, 10, [5, 7, 8], file_name="calc.c")])
        calc.run_shortlist("import", "documents.jsonl", "--platform", "x86")
        calc.edit_file("src/calc.c", "/ 2", "/ 3")
        assert {t["id"]: t["weight"] for t in calc.get_plan("--order", "cover")["tests"]} == {
            "adds": 3,
            "too": 1,
        }


@pytest.mark.parametrize(
    ("invalid", "cause"),
    [
        (json.dumps({**DOCUMENTS[0], "covered_lines": "10-12"}), "covered_lines must be a list"),
        (json.dumps({**DOCUMENTS[0], "covered_lines": [10**12]}), "covered_lines must be a list"),
        (json.dumps({**DOCUMENTS[0], "covered_lines": [True]}), "covered_lines must be a list"),
        (json.dumps({**DOCUMENTS[0], "uncovered_lines": [-1]}), "uncovered_lines must be a list"),
        (json.dumps({**DOCUMENTS[0], "end_line": 2}), "end_line 2 is before"),
        (json.dumps({**DOCUMENTS[0], "test_script": " "}), "test_script must be"),
        (json.dumps({**DOCUMENTS[0], "execution_time": float("nan")}), "execution_time must be"),
        ('{"file_name": "a.c"}', "test_script is missing"),
        ('{"file_name": oops}', "isn't valid JSON"),
        ("oops", "isn't a JSON object"),
        ('{"a":' * 100_000 + "1" + "}" * 100_000, "nested too deeply"),
        (json.dumps(DOCUMENTS[0])[:-30], "truncated"),
        ("{ covered_lines: [ 1, 2, ... 20 more items ] }", "mongoexport"),
        ('Type "it" for more', "mongoexport"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_document_is_named_and_changes_nothing(empty: Workspace, invalid, cause):
    empty.run_shortlist("import", empty.write_documents(DOCUMENTS))
    before = (empty.root / ".shortlist/store.db").read_bytes()
    empty.write_file(
        "bad.jsonl", json.dumps(make_document("new", "join", 10, 19, [10])) + f"\n{invalid}\n"
    )
    message = empty.get_error_message("import", "documents.jsonl", "bad.jsonl")
    assert "bad.jsonl" in message and "line 2" in message and cause in message
    assert (empty.root / ".shortlist/store.db").read_bytes() == before


def test_by_default_the_tests_of_the_edited_line_go_first(empty: Workspace):
    near = [make_document(f"near{n}", "join", 10, 19, [10, 12], execution_time=2) for n in range(3)]
    empty.run_shortlist("import", empty.write_documents([*DOCUMENTS[1:], *near]))
    empty.write_file("change.patch", PATCH)
    plan = empty.get_plan("--patch", "change.patch", "--top", "3")
    assert ([test["id"] for test in plan["tests"]], plan["left_out"]) == (
        ["near0", "near1", "near2"],
        2,
    )
