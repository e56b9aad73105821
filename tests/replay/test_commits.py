from operator import itemgetter

import pytest

from tests.planning.helpers import commit_files, read_files, run_git, write_files
from tests.replay.helpers import FEE, run_replay, run_shortlist


@pytest.mark.parametrize("arguments", [[], ["--quick"]])
def test_each_commit_is_measured_by_kind(shop, arguments):
    commit_files(shop, {"shop/fee.py": FEE.replace("= 3", "= 4")})
    commit_files(shop, {"motto.txt": "dear\n"})
    commit_files(shop, {"shop/fee.py": FEE, "motto.txt": "cheap\n"})
    write_files(shop, {"shop/fee.py": "not committed"})
    original_state = read_files(shop), run_git(shop, "rev-parse", "HEAD")
    result = run_replay(shop, "commits", "HEAD~3..HEAD", *arguments)
    get_counts = itemgetter("kind", "selected", "total", "failing")
    assert list(map(get_counts, result["changes"])) == [
        ("code", 1, 4, 1),
        ("non-code", 2, 4, 1),  # The first commit's failure runs again, and isn't counted again.
        ("mixed", 2, 4, 0),
    ]
    assert result["total"]["inclusiveness"] == 1
    assert (read_files(shop), run_git(shop, "rev-parse", "HEAD")) == original_state


def test_a_miss_shows_the_commit_and_its_diff(shop):
    commit_files(shop, {"motto.txt": "dear\n"})
    write_files(shop, {"shortlist.toml": 'ignore = ["motto.txt"]\n'})
    table = run_shortlist(shop, "replay", "commits", "HEAD", "--count=1", status=1).stdout
    assert "  tests/test_motto.py::test_motto\n" in table
    assert "\n-cheap\n+dear\n" in table


def test_the_copy_precedes_the_original_on_the_import_path(shop, monkeypatch):
    commit_files(
        shop,
        {
            "pytest.ini": "[pytest]\n",
            "shop/__init__.py": None,
            "shop/fee.py": None,
            "lib/shop/fee.py": FEE,
        },
    )
    commit_files(shop, {"lib/shop/fee.py": FEE.replace("100", "200")})
    monkeypatch.setenv("PYTHONPATH", str(shop / "lib"))
    assert run_replay(shop, "commits", "HEAD~1..HEAD")["total"]["failing"] == 1


@pytest.mark.parametrize(
    ("revisions", "message"),
    [("nope..HEAD", "git cannot resolve the range"), ("HEAD", "no commit with a parent")],
)
def test_an_invalid_range_is_rejected(shop, revisions, message):
    assert message in run_shortlist(shop, "replay", "commits", revisions, status=2).stderr
