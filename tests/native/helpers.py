"""Small C and C++ projects, built with the real compilers and driven through the command line."""

import json
import shutil
import time
from pathlib import Path

from click.testing import Result

from shortlist.languages.c.recording.flags import get_compiler_flags
from shortlist.workspace.stability import CLOCK_LAG_NANOSECONDS
from tests.reports.helpers import Workspace, require_programs

PROJECTS_DIRECTORY = Path(__file__).with_name("projects")
EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "examples" / "c"

CALC_FILES = {
    "calc.c": """\
int add(int a, int b)
{
    return a + b;
}

int sub(int a, int b)
{
    return a - b;
}
""",
    "main.c": """\
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int add(int, int), sub(int, int);

int main(int argc, char **argv)
{
    if (!strcmp(argv[1], "add"))
        return add(1, 2) != 3;
    if (!strcmp(argv[1], "crash"))
        add(1, 1), abort();
    if (!strcmp(argv[1], "exit"))
        _exit(add(1, -1));
    if (!strcmp(argv[1], "serve"))
        return pause();
    return sub(3, 1) != 2;
}
""",
    ".gitignore": "build/\n",
    "README.md": "A calculator.\n",
}


class NativeProject(Workspace):
    def configure_suite(self, kind: str = "command", **settings: object) -> None:
        """Write a shortlist.toml with one suite of ``kind`` that has ``settings``."""
        lines = (
            f"{name.replace('_', '-')} = {json.dumps(value)}\n" for name, value in settings.items()
        )
        self.write_file("shortlist.toml", f'[suite.unit]\nkind = "{kind}"\n' + "".join(lines))

    def build_calc(self, mode: str | None, *extra_flags: str, compiler: str = "gcc") -> None:
        """Build build/calc from the C files in the root, with the flags of ``mode``, if any."""
        require_programs(compiler)
        (self.root / "build").mkdir(exist_ok=True)
        options = [*(get_compiler_flags(mode, compiler).split() if mode else ()), *extra_flags]
        stems = sorted(path.stem for path in self.root.glob("*.c"))
        for stem in stems:
            self.run_command(compiler, *options, "-c", f"{stem}.c", "-o", f"build/{stem}.o")
        self.run_command(
            compiler,
            *options,
            "-xnone",
            *(f"build/{stem}.o" for stem in stems),
            "-o",
            "build/calc",
        )

    def build_with_cmake(self, mode: str, *cmake_options: str) -> None:
        """Configure and build with the flags of ``mode``. ``cmake_options`` default to Ninja."""
        require_programs("cmake", "ninja", "gcc")
        # CMAKE_C_COMPILER_FORCED skips CMake's compiler checks, which are slow.
        compiler_options = [
            "-DCMAKE_C_COMPILER_FORCED=ON",
            "-DCMAKE_C_COMPILER=gcc",
            f"-DCMAKE_C_FLAGS={get_compiler_flags(mode, 'gcc')}",
        ]
        self.run_command(
            "cmake", "-S", ".", "-B", "build", *compiler_options, *(cmake_options or ["-GNinja"])
        )
        self.run_command("cmake", "--build", "build")

    def run_shortlist(self, *arguments: str, status: int = 0) -> Result:
        if arguments[0] == "run":
            # Without the start-up time of a new process, the last write would count as a change
            # during the run.
            time.sleep(1.5 * CLOCK_LAG_NANOSECONDS / 1e9)
        return super().run_shortlist(*arguments, status=status)


def copy_project(source: Path, root: Path) -> NativeProject:
    """Copy the project at ``source`` to ``root``, and commit its files."""
    shutil.copytree(
        source,
        root,
        copy_function=shutil.copy,
        ignore=shutil.ignore_patterns("build", "cases.toml"),
    )
    project = NativeProject(root, {".gitignore": "build/\n"})
    project.commit_files()
    return project
