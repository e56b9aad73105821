"""The examples in the docs run as shown, and the docs name what the code does."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from shortlist.cli import COMMANDS
from shortlist.config.options import PLAN_OPTIONS
from shortlist.model.rule import Rule

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")
} | {
    "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTEST_PLUGINS": "shortlist.plugin",
}


def run_script(command, directory):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(
        command, shell=True, cwd=directory, env=ENVIRONMENT, check=True, **pipes
    ).stdout


def test_getting_started(tmp_path):
    shutil.copytree(ROOT / "examples/python", tmp_path / "shop")
    blocks = re.findall(
        r"```console\n(.*?)```", (ROOT / "docs/getting-started.md").read_text(), re.DOTALL
    )
    for command, expected_output in re.findall(
        r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks), re.MULTILINE
    ):
        output = run_script(command, tmp_path / "shop")
        assert doctest.OutputChecker().check_output(expected_output, output, doctest.ELLIPSIS), (
            f"{command}\n{output}"
        )


def test_demo_script():
    run_counts = re.findall(
        r"shortlist: ran (\d+) of 12", run_script("sh examples/python/demo.sh", ROOT)
    )
    assert run_counts == ["12", "0", "2"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert heading in [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
            ]


def test_every_command_and_option_is_documented():
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert [name for name in COMMANDS if f"`{name}" not in reference] == []
    assert [name for name, *_ in PLAN_OPTIONS if f"--{name}" not in reference] == []


def test_rule_tables_list_exactly_the_rules():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    documented_rules = {
        name
        for table in re.findall(r"^\| Rule \|.*\n((?:\|.*\n)+)", text, re.MULTILINE)
        for first_cell in re.findall(r"^\|([^|]*)", table, re.MULTILINE)
        for name in re.findall(r"`([\w-]+)`", first_cell)
    }
    assert documented_rules == set(Rule)
