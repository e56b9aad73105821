"""``shortlist report``: the page in Chromium, and the Markdown through a CommonMark parser."""

import json
from contextlib import chdir
from difflib import unified_diff
from pathlib import Path

import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

from shortlist.cli import main
from shortlist.diff_coverage.changes import ChangedFile
from shortlist.model.plan import Plan, Reason, SelectedTest
from shortlist.replay.results import ReplayResult, Trial
from shortlist.report.content import ReportContent, SuiteContent
from shortlist.report.diff import build_file_diff
from shortlist.report.markdown import render_markdown
from shortlist.report.page import render_page
from tests.store.servers import require_program
from tests.teams.team import SHOP_FILES, OriginRepository

MARKUP = "</code><img src=x onerror=alert(1)> `` | [a](b) @all {{ 7 * 7 }}"
MORE_TESTS = f"""
    import os, time, pytest, shop

    @pytest.mark.parametrize("text", [{MARKUP!r}])
    def test_markup(text):
        assert shop.fee(1)

    def test_flaky():
        assert "SHORTLIST_UNSEEN" not in os.environ

    def test_slow():
        time.sleep(0.5)
"""
MARKED_TEST = f"test_more.py::test_markup[{MARKUP}]"


@pytest.fixture(scope="module")
def report_directory(tmp_path_factory) -> Path:
    """Write reports on two runs, a flaky test, a replay, and an edit with one uncovered line."""
    directory = tmp_path_factory.mktemp("report")
    team = OriginRepository(directory, SHOP_FILES | {"test_more.py": MORE_TESTS})
    team.check_script("pytest --shortlist")
    assert team.run_script("SHORTLIST_UNSEEN=1 pytest --shortlist-all").status == 1
    team.edit_file(
        "    return n * 2", f"    if n < 0:\n        raise ValueError({MARKUP!r})\n    return n * 2"
    )
    trials = [
        Trial("a", "caught", "code", [], total=100, selected=25, failing=2),
        Trial("b", MARKUP, "code", [], total=100, selected=50, failing=2, missed=[MARKED_TEST]),
        Trial("c", "harmless", "code", [], total=100, selected=5),
    ]
    (directory / "replay.json").write_text(
        json.dumps(ReplayResult("commits", trials=trials).to_dict())
    )
    team.check_script(
        "for kind in html md; do shortlist report --replay ../replay.json -o ../report.$kind; done"
    )
    return directory


def check_plan(page):
    assert page.locator(".tiles b").first.inner_text() == "4 of 7"
    rows = {
        row.locator("code").first.inner_text(): row.inner_text()
        for row in page.locator(".plan tbody tr").all()
    }
    assert rows.keys() == {
        MARKED_TEST,
        "test_more.py::test_flaky",
        "test_shop.py::test_fee",
        "test_shop.py::test_total",
    }
    assert (
        "shop.py:2" in rows["test_shop.py::test_fee"]
        and "failed last time" in rows["test_more.py::test_flaky"]
    )


def check_diff(page):
    [gap] = page.locator(".diff .gap").all()
    assert MARKUP in gap.inner_text() and "no test" in gap.inner_text()
    covered_row = page.locator(".diff .added", has_text="if n < 0")
    background = "row => getComputedStyle(row).backgroundColor"
    assert gap.evaluate(background) != covered_row.evaluate(background)
    assert not covered_row.get_by_text("test_shop.py::test_fee").is_visible()
    covered_row.locator("summary").click()
    assert sorted(covered_row.locator("li").all_inner_texts()) == [
        MARKED_TEST,
        "test_shop.py::test_fee",
        "test_shop.py::test_total",
    ]


def check_history(page):
    assert [page.locator(f"#runs .run .{kind}").count() for kind in ("ran", "failed")] == [1, 1]
    assert page.locator("#flaky code").all_inner_texts() == ["test_more.py::test_flaky"]
    assert page.locator("#slow code").first.inner_text() == "test_more.py::test_slow"


def check_replay(page):
    def get_center(selector):
        box = page.locator(f".replay {selector}").bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    x_label, y_label = (
        "text[text-anchor=middle]:text-is('{}')",
        "text[text-anchor=end]:text-is('{}')",
    )
    for dot, size, inclusiveness in (
        ("circle.ran", "25%", "100%"),
        ("circle.failed", "50%", "50%"),
    ):
        expected = get_center(x_label.format(size))[0], get_center(y_label.format(inclusiveness))[1]
        assert get_center(dot) == pytest.approx(expected, abs=3)


def test_the_page_in_chromium(report_directory):
    uri, requests, console_messages = (report_directory / "report.html").as_uri(), [], []
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=require_program("chromium")) as browser,
    ):
        page = browser.new_page(offline=True)
        page.set_default_timeout(120_000)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: console_messages.append(message.text))
        page.goto(uri)
        for check in (check_plan, check_diff, check_history, check_replay):
            check(page)
        assert page.locator("img, script").count() == 0
        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert (requests, console_messages) == ([uri], [])


def test_user_text_is_not_interpreted_as_markdown(report_directory):
    text = (report_directory / "report.md").read_text()
    blocks = MarkdownIt("commonmark").enable("table").parse(text)
    spans = [span for block in blocks for span in block.children or ()]
    assert MARKED_TEST in [span.content for span in spans if span.type == "code_inline"]
    assert not any(
        "@all" in token.content
        for token in [*blocks, *spans]
        if token.type not in ("inline", "code_inline")
    )
    assert not {span.type for span in spans} & {"html_inline", "link_open", "image"}
    for phrase in (
        "4 of 7 tests selected",
        "No test runs `shop.py:3`",
        "**1 failed**",
        "caught 75% of the failures",
    ):
        assert phrase in text


def test_page_shows_empty_plans_and_omitted_tests():
    omitted_tests = [SelectedTest("test_late", (Reason("file", "changed", "shop.py"),))]
    plans = [Plan("empty", 0, []), Plan("unaffected", 3, []), Plan("cut", 3, [], omitted_tests)]
    html = render_page(ReportContent("shop", "", list(map(SuiteContent, plans))))
    for phrase in ("No tests were found", "No test is affected", "1 affected test ", "test_late"):
        assert phrase in html


@pytest.mark.parametrize("distance", [1, 4, 7, 8, 12])
def test_diff_has_the_hunks_of_a_unified_diff(distance):
    old = [f"line {number}\n" for number in range(20)]
    new = [*old[:5], "inserted\n", *old[5 : 4 + distance], *old[5 + distance :]]
    file = ChangedFile("a.txt", "changed", "".join(old).encode(), "".join(new).encode())
    prefixes = {"context": " ", "removed": "-", "added": "+", "separator": "@@"}
    lines = build_file_diff(file, [], is_quotable=True).lines
    expected = ["@@" if line[0] == "@" else line.rstrip() for line in unified_diff(old, new)][3:]
    assert [prefixes[line.kind] + line.text for line in lines] == expected
    assert all(new[line.new_number - 1].strip() == line.text for line in lines if line.new_number)


def test_markdown_for_a_huge_plan_fits_in_a_comment():
    tests = [
        SelectedTest(f"{n}\n" + "`" * 500, (Reason("file", "`" * 500, f"{n}.py"),))
        for n in range(2000)
    ]
    text = render_markdown(
        ReportContent("shop", "", [SuiteContent(Plan(f"suite {n}", 9000, tests)) for n in range(5)])
    )
    assert len(text) < 65_536 and "10,000 of 45,000" in text and "more" in text


@pytest.mark.parametrize(
    "content",
    [
        "",
        "[1",
        "[]",
        '{"napfd": 0.5}',
        '{"changes": [{"id": 1}]}',
        pytest.param("[" * 100_000, id="deep"),
    ],
)
def test_invalid_replay_file_gives_a_one_line_error(tmp_path, content):
    (tmp_path / "replay.json").write_text(content)
    with chdir(tmp_path):
        result = CliRunner().invoke(
            main, ["report", "--replay", "replay.json", "-o", "report.html"]
        )
    [line] = result.output.splitlines()
    assert result.exit_code == 2 and "replay.json" in line and "--format json" in line
    assert not (tmp_path / "report.html").exists()
