"""Time to rank the tests of five changed functions, each of which 2,000 tests cover.

    python benchmarks/planning.py [TESTS_PER_FUNCTION]

The records are generated, with a fixed seed. Ranking starts from records that have been read and
compared with the tree, and ends with the ordered plan. The total also includes opening the store
and the comparison.
"""

import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from shortlist.model import keys
from shortlist.model.lines import make_lines
from shortlist.model.record import Record, Row
from tests.simulated_run import SimulatedRun

FUNCTION_COUNT, BRANCH_COUNT, REPEAT_COUNT = 5, 20, 7
TARGET_MILLISECONDS = 80
FUNCTION_LINE_COUNT = 2 * BRANCH_COUNT + 4


def generate_source(result: str) -> str:
    branches = "".join(
        f"    if flags & {1 << n}:\n        total += {n}\n" for n in range(BRANCH_COUNT)
    )
    return "".join(
        f"def step_{n}(flags):\n    total = 0\n{branches}    return {result}\n\n"
        for n in range(FUNCTION_COUNT)
    )


def generate_records(tests_per_function: int) -> list[Record]:
    """Return records in which nearly every path is distinct: the worst case for the cover."""
    rng, records = random.Random(1), []
    for function in range(FUNCTION_COUNT):
        for test in range(tests_per_function):
            branch_lines = [4 + 2 * branch for branch in rng.sample(range(BRANCH_COUNT), 5)]
            lines = (
                make_lines([2, *range(3, FUNCTION_LINE_COUNT, 2), *branch_lines])
                << function * FUNCTION_LINE_COUNT
            )
            row = Row(f"lab/area_{function}/case_{test}.py", seconds=rng.uniform(0.01, 5))
            records.append(Record(row, {keys.CODE + "steps.py": lines}))
    return records


def open_simulated_run(root: Path, **options: object) -> SimulatedRun:
    return SimulatedRun(root, "lab", store=str(root / ".shortlist"), **options)


def measure_planning(root: Path, order: str, expected_count: int) -> tuple[float, float]:
    """Return the milliseconds to rank the tests under `order`, and those for the entire plan."""
    simulated_run = open_simulated_run(root, order=order, top=5)
    start_time = time.perf_counter()
    assert len(simulated_run.comparison.stale_reasons) == expected_count
    comparison_end_time = time.perf_counter()
    plan = simulated_run.build_plan()
    end_time = time.perf_counter()
    simulated_run.close()
    assert len(plan.tests) + len(plan.omitted_tests) == expected_count
    return 1000 * (end_time - comparison_end_time), 1000 * (end_time - start_time)


def main(tests_per_function: int) -> bool:
    ranking_milliseconds = {}
    with tempfile.TemporaryDirectory(prefix="shortlist-") as directory:
        root = Path(directory).resolve()
        (root / "steps.py").write_text(generate_source("total"))
        recording = open_simulated_run(root)
        recording.save_records(generate_records(tests_per_function))
        recording.close()
        (root / "steps.py").write_text(generate_source("total + 1"))
        print(
            f"{FUNCTION_COUNT} changed functions with {tests_per_function:,} tests each, "
            f"median of {REPEAT_COUNT}"
        )
        for order in ("cover", "auto"):
            times = [
                measure_planning(root, order, FUNCTION_COUNT * tests_per_function)
                for _ in range(REPEAT_COUNT)
            ]
            ranking_milliseconds[order], total_milliseconds = map(median, zip(*times, strict=True))
            target = f"target {TARGET_MILLISECONDS}"
            print(
                f"--order {order:<6}ranked in {ranking_milliseconds[order]:4.0f} ms ({target}); "
                f"total {total_milliseconds:4.0f} ms"
            )
    return max(ranking_milliseconds.values()) < TARGET_MILLISECONDS


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else 2000))
