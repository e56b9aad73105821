"""Time and memory to import large reports, plan from them and export them.

    python benchmarks/reports.py [TESTS]

The reports are generated, with a fixed seed. Each command runs in a process of its own.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

FILE_COUNT, FUNCTIONS_PER_FILE, FUNCTION_LENGTH = 500, 40, 25
DOCUMENTS_PER_TEST = 5
MAX_MEGABYTES = 1000
PATCH = (
    "--- a/src/unit7.c\n+++ b/src/unit7.c\n"
    "@@ -30,3 +30,3 @@\n one();\n-two();\n+three();\n four();\n"
)


def write_documents(path: Path, test_count: int) -> None:
    rng = random.Random(1)
    line_patterns = [sorted({0, *rng.sample(range(FUNCTION_LENGTH - 2), 12)}) for _ in range(8)]
    with path.open("w", encoding="utf-8") as file:
        for test in range(test_count):
            for function in rng.sample(range(FILE_COUNT * FUNCTIONS_PER_FILE), DOCUMENTS_PER_TEST):
                first_line, offsets = (
                    function % FUNCTIONS_PER_FILE * FUNCTION_LENGTH + 1,
                    rng.choice(line_patterns),
                )
                document = {
                    "_id": {"$oid": f"{rng.getrandbits(96):024x}"},
                    "platform": "",
                    "product": "",
                    "file_name": f"src/unit{function // FUNCTIONS_PER_FILE}.c",
                    "function_name": f"function_{function}",
                    "test_script": f"lab/area{test % 100}/case_{test}.py -v",
                    "covered_lines": [first_line + line for line in offsets],
                    "uncovered_lines": [
                        first_line + line
                        for line in range(FUNCTION_LENGTH - 2)
                        if line not in offsets
                    ],
                    "defined_at_line": first_line,
                    "end_line": first_line + FUNCTION_LENGTH - 2,
                    "execution_time": test % 97 / 10,
                }
                file.write(json.dumps(document) + "\n")


def write_lcov(root: Path, test_count: int) -> None:
    """Write sources and a tracefile, which lists every executable line for each test."""
    rng = random.Random(2)
    (root / "lib").mkdir()
    for unit in range(FILE_COUNT):
        (root / f"lib/unit{unit}.js").write_text("step();\n" * 200, encoding="utf-8")
    with (root / "tests.info").open("w", encoding="utf-8") as file:
        for test in range(test_count):
            for unit in rng.sample(range(FILE_COUNT), 10):
                lines = "".join(f"DA:{line},{rng.getrandbits(1)}\n" for line in range(1, 200))
                file.write(
                    f"TN:case_{test}\nSF:/ci/checkout/lib/unit{unit}.js\n{lines}end_of_record\n"
                )


def measure_command(title: str, target_seconds: float, root: Path, *arguments: str) -> bool:
    environ = {name: value for name, value in os.environ.items() if name != "SHORTLIST_STORE"}
    with tempfile.TemporaryFile() as errors:
        command = [sys.executable, "-m", "shortlist", *arguments]
        process = subprocess.Popen(
            command, cwd=root, env=environ, stdout=subprocess.DEVNULL, stderr=errors
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            sys.exit(errors.read().decode())
    seconds = usage.ru_utime + usage.ru_stime
    megabytes = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    print(
        f"{title:<52}{seconds:6.1f} s CPU (target {target_seconds:g})"
        f"{megabytes:7.0f} MB (target {MAX_MEGABYTES})",
        flush=True,
    )
    return seconds <= target_seconds and megabytes <= MAX_MEGABYTES


def main(test_count: int) -> bool:
    targets_met = []
    with tempfile.TemporaryDirectory(prefix="shortlist-") as temporary_directory:
        for count in (test_count // 10, test_count):
            root = Path(temporary_directory, str(count))
            (root / ".shortlist").mkdir(parents=True)
            write_documents(root / "documents.jsonl", count)
            title = f"import {count * DOCUMENTS_PER_TEST:,} documents of {count:,} tests"
            targets_met.append(measure_command(title, 30, root, "import", "documents.jsonl"))
        (root / "change.patch").write_text(PATCH, encoding="utf-8")
        targets_met.append(
            measure_command(
                "select --patch --order cover",
                2,
                root,
                "select",
                "--patch=change.patch",
                "--order=cover",
            )
        )
        targets_met.append(
            measure_command("export --format documents", 30, root, "export", "--format=documents")
        )
        targets_met.append(
            measure_command("export --format lcov", 30, root, "export", "--format=lcov")
        )
        root = Path(temporary_directory, "lcov")
        (root / ".shortlist").mkdir(parents=True)
        write_lcov(root, test_count // 100)
        targets_met.append(
            measure_command(
                f"import LCOV, {test_count // 100 * 1990:,} lines", 10, root, "import", "tests.info"
            )
        )
    return all(targets_met)


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else 100_000))
