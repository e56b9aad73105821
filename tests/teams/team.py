"""A git repository and its clones, in which tests run the real commands."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples/ci"
SHOP_FILES = {
    "pytest.ini": "[pytest]\n",
    ".gitignore": "__pycache__/\n",
    "shop.py": """
        def fee(n):
            return n * 2


        def tax(n):
            return n // 5


        def total(n):
            return n + fee(n) + tax(n)
    """,
    "test_shop.py": """
        import shop

        def test_fee():
            assert shop.fee(2) == 4

        def test_tax():
            assert shop.tax(10) == 2

        def test_total():
            assert shop.total(10) == 32

        def test_nothing():
            assert not shop.__doc__
    """,
}
ALL_TESTS = ["test_fee", "test_nothing", "test_tax", "test_total"]
# Edits to shop.py, as (old text, new text).
REFACTOR_FEE = ("n * 2", "2 * n + 0")
BREAK_FEE = ("n * 2", "n * 20")
BREAK_TAX = ("n // 5", "n // 50")


@dataclass
class ScriptResult:
    status: int
    output: str

    @property
    def executed_tests(self) -> list[str]:
        return sorted(re.findall(r"^(?:PASSED|FAILED) \S+::(\w+)", self.output, re.MULTILINE))

    def find_lines(self, *prefixes: str) -> list[str]:
        return [line for line in self.output.splitlines() if line.startswith(prefixes)]


class Checkout:
    def __init__(self, root: Path, **variables: str) -> None:
        self.root = root
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("PYTEST_", "COV_", "SHORTLIST_", "GIT_"))
        }
        self.variables = inherited | {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_PLUGINS": "shortlist.plugin",
            "PYTEST_ADDOPTS": "-q -rpf --tb=line -p no:cacheprovider",
            "PYTHONDONTWRITEBYTECODE": "1",
            "GIT_CONFIG_GLOBAL": os.devnull,
            **{f"GIT_{role}_NAME": "test" for role in ("AUTHOR", "COMMITTER")},
            **{f"GIT_{role}_EMAIL": "test@example.invalid" for role in ("AUTHOR", "COMMITTER")},
            **variables,
        }

    def run_script(self, script: str, **options) -> ScriptResult:
        pipes = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
            "text": True,
        }
        process = subprocess.run(
            ["bash", "-ec", script],
            cwd=self.root,
            env=self.variables,
            timeout=300,
            **pipes,
            **options,
        )
        return ScriptResult(process.returncode, process.stdout)

    def check_script(self, script: str) -> ScriptResult:
        """Run `script`, and assert that it succeeds."""
        outcome = self.run_script(script)
        assert outcome.status == 0, outcome.output
        return outcome

    def write_files(self, files: dict[str, str]) -> None:
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(dedent(text).lstrip("\n"), encoding="utf-8")

    def edit_file(self, old: str, new: str, name: str = "shop.py") -> None:
        text = (self.root / name).read_text(encoding="utf-8")
        assert text.count(old) == 1, f"{old!r} must occur once in {name}"
        (self.root / name).write_text(text.replace(old, new), encoding="utf-8")

    def create_patch(self, old: str, new: str, name: str = "shop.py") -> Path:
        """Return a patch file, outside the checkout, that replaces `old` with `new`."""
        self.edit_file(old, new, name)
        patch = self.root.with_name("edit.patch")
        self.check_script(f"git diff > '{patch}' && git checkout -q .")
        return patch


class OriginRepository(Checkout):
    """The repository that everyone clones."""

    def __init__(self, parent: Path, files: dict[str, str]) -> None:
        super().__init__(parent.resolve() / "origin")
        self.write_files(files)
        self.check_script("git init -q -b main --template= && git add . && git commit -qm first")

    def commit_edit(self, old: str, new: str, name: str = "shop.py") -> None:
        self.edit_file(old, new, name)
        self.check_script("git commit -qam edit")

    def create_clone(self, name: str, depth: int = 1, **variables: str) -> Checkout:
        """Clone into the sibling directory `name`. A `depth` of 0 fetches the whole history."""
        root = self.root.parent / name
        depth_option = f"--depth={depth}" if depth else ""
        self.check_script(
            f"git clone -q --template= {depth_option} '{self.root.as_uri()}' '{root}'"
        )
        return Checkout(root, **variables)
