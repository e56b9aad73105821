"""The build bot and the early warning, end to end."""

import json
import sys

from tests.store.servers import require_program
from tests.teams.team import (
    ALL_TESTS,
    BREAK_FEE,
    BREAK_TAX,
    EXAMPLES_DIRECTORY,
    REFACTOR_FEE,
    OriginRepository,
)

BOT_SCRIPT, WARNING_SCRIPT = (
    f"'{EXAMPLES_DIRECTORY / name}'" for name in ("build-bot.sh", "early-warning.sh")
)
C_SHOP = {
    ".gitignore": "build/\n",
    "shop.c": "int fee(int n) {\n    return n * 2;\n}\n\nint tax(int n) {\n    return n / 5;\n}\n",
    "check.c": """
        int fee(int n);
        int tax(int n);

        int main(int argc, char **argv) {
            return argv[1][0] == 'f' ? fee(2) != 4 : tax(10) != 2;
        }
    """,
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.16)
        project(shop C)
        enable_testing()
        add_executable(check check.c shop.c)
        add_test(NAME fee COMMAND check fee)
        add_test(NAME tax COMMAND check tax)
    """,
    "shortlist.toml": """
        [suite.unit]
        kind = "ctest"
        build-dir = "build"
        build = "cmake --build build"
    """,
}


def test_every_clone_reuses_the_records_of_the_build_bot(team, server):
    store = server.create_store_uri()
    bot = team.create_clone("bot", SHORTLIST_STORE=store)
    assert bot.check_script(f"{BOT_SCRIPT} --all").executed_tests == ALL_TESTS
    assert bot.check_script(BOT_SCRIPT).output == ""

    team.commit_edit(*BREAK_TAX)
    team.commit_edit(BREAK_TAX[1], "n // (2 + 3)")
    bot_run = bot.check_script(BOT_SCRIPT)
    assert [line.split()[0] for line in bot_run.find_lines("red ", "green ")] == ["red", "green"]
    assert bot_run.executed_tests == ["test_tax", "test_tax", "test_total", "test_total"]

    laptop = team.create_clone("some/other path", SHORTLIST_STORE=store)
    assert "ran 0 of 4" in laptop.check_script("pytest --shortlist --shortlist-read-only").output
    plans = []
    for checkout in (bot, laptop):
        checkout.edit_file(*REFACTOR_FEE)
        plans.append(
            json.loads(checkout.check_script("shortlist select --format json 2>/dev/null").output)
        )
    assert plans[0] == plans[1]
    assert {test["id"] for test in plans[0]["tests"]} == {
        "test_shop.py::test_fee",
        "test_shop.py::test_total",
    }


def test_the_kind_of_store_does_not_affect_the_records(team, server):
    """MongoDB's driver starts threads, and reads environment variables to detect its platform."""
    threads = "import threading\ndef test_alone():\n    for thread in threading.enumerate()[1:]:\n"
    team.write_files(
        {
            "test_threads.py": threads
            + "        thread.join(60)\n        assert not thread.is_alive()\n"
        }
    )
    team.variables["SHORTLIST_STORE"] = server.create_store_uri()
    team.check_script("KUBERNETES_SERVICE_HOST=ci pytest --shortlist")
    assert "selected 0 of 5" in team.check_script("shortlist select").output


def test_the_early_warning_separates_new_failures_from_old(team, server):
    store = server.create_store_uri()
    bot, checker = (team.create_clone(name, SHORTLIST_STORE=store) for name in ("bot", "checker"))
    team.commit_edit(*BREAK_TAX)
    assert bot.run_script(BOT_SCRIPT).status == 1
    store_info = bot.check_script("shortlist store info").output

    broken = checker.run_script(f"{WARNING_SCRIPT} '{team.create_patch(*BREAK_FEE)}'")
    assert (broken.status, broken.executed_tests) == (1, ["test_fee", "test_tax", "test_total"])
    assert sorted(broken.find_lines("NEW", "OLD")) == [
        "NEW test_shop.py::test_fee: passes without the patch",
        "OLD test_shop.py::test_tax: fails without the patch too",
        "OLD test_shop.py::test_total: fails without the patch too",
    ]
    harmless = checker.check_script(f"{WARNING_SCRIPT} - < '{team.create_patch(*REFACTOR_FEE)}'")
    assert "0 new failures with the patch, 2 already there" in harmless.output

    stale = team.create_patch(*BREAK_FEE)
    team.commit_edit(*REFACTOR_FEE)
    rejected = checker.run_script(f"{WARNING_SCRIPT} '{stale}'")
    assert (
        rejected.status == 2
        and len(rejected.output.splitlines()) == 1
        and "shop.py" in rejected.output
    )
    assert checker.check_script("git status --porcelain --ignored").output == ""
    assert bot.check_script("shortlist store info").output == store_info


def test_an_old_failure_that_stops_the_run_does_not_let_a_patch_pass(team):
    team.write_files({"test_broken.py": "import nothing_of_this_name"})
    check = f"shortlist run --patch '{team.create_patch(*BREAK_FEE)}' --allow-old-failures"
    stopped = team.run_script(check)
    assert (stopped.status, stopped.find_lines("NEW", "OLD")) == (
        1,
        ["OLD test_broken.py: fails without the patch too"],
    )
    assert "stopped 4 short" in stopped.output


def test_the_early_warning_builds_a_c_patch_outside_the_checkout(tmp_path):
    require_program("cmake")
    team = OriginRepository(tmp_path, C_SHOP)
    checker = team.create_clone("checker")
    checker.check_script(f'CFLAGS="$(shortlist flags gcov)" cmake -B build && {BOT_SCRIPT}')
    original_binary = (checker.root / "build/check").read_bytes()

    broken = checker.run_script(f"{WARNING_SCRIPT} '{team.create_patch(*BREAK_FEE, 'shop.c')}'")
    assert (broken.status, broken.find_lines("NEW", "OLD")) == (
        1,
        ["NEW fee: passes without the patch"],
    )
    assert "ran 1 of 2" in broken.output
    unbuildable = checker.run_script(
        f"{WARNING_SCRIPT} '{team.create_patch('n * 2', 'n *', 'shop.c')}'"
    )
    assert unbuildable.status == 2 and "build failed" in unbuildable.output
    assert (checker.root / "build/check").read_bytes() == original_binary


def test_a_patch_reaches_code_that_is_imported_from_the_checkout(team, tmp_path):
    """Simulates an editable install, whose .pth file names the checkout."""
    team.check_script("mkdir src && git mv shop.py src && git commit -qm move")
    team.write_files(
        {"../site/sitecustomize.py": f"import sys\nsys.path.append({str(team.root / 'src')!r})\n"}
    )
    team.variables["PYTHONPATH"] = str(tmp_path / "site")
    patch = team.create_patch(*BREAK_FEE, "src/shop.py")
    checked = team.run_script(f"'{sys.executable}' -m shortlist run --patch '{patch}'")
    assert (checked.status, len(checked.find_lines("NEW"))) == (1, 2)
