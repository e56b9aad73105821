"""Compare the mean NAPFD of the learned order with that of fixed heuristics, on CI histories.

    python benchmarks/history.py FILE.csv... [--seeds N]

Each file has the columns cycle,test,duration,failed. The budget is half of each cycle.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from shortlist.config.plan_options import parse_budget
from shortlist.replay.cycles import Cycle, read_cycles
from shortlist.replay.history import replay_history

HEURISTICS = ("random", "last-failed", "history", "history-per-second")
BUDGET = parse_budget("50%")
MEAN_LEAD_TARGET = 0.02
WORST_LEAD_TARGET = -0.01


def compute_mean_napfd(cycles: Sequence[Cycle], order: str, seed_count: int) -> float:
    """Return the NAPFD of ``order`` on ``cycles``, averaged over ``seed_count`` seeds."""
    results = (replay_history(cycles, order, BUDGET, seed) for seed in range(seed_count))
    return fmean(result.napfd or 0.0 for result in results)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    header = (*HEURISTICS, "learned", "lead over the best")
    print(" " * 16 + "".join(f"{name:>20}" for name in header))
    leads = []
    for path in options.files:
        cycles = read_cycles(path)
        scores = [compute_mean_napfd(cycles, order, options.seeds) for order in HEURISTICS]
        learned_score = compute_mean_napfd(cycles, "learned", options.seeds)
        leads.append(learned_score - max(scores))
        cells = (f"{value:>20.3f}" for value in (*scores, learned_score, leads[-1]))
        print(f"{path.stem:<16}" + "".join(cells), flush=True)
    print(f"mean lead {fmean(leads):+.3f} (target: at least {MEAN_LEAD_TARGET:+})")
    print(f"worst lead {min(leads):+.3f} (target: at least {WORST_LEAD_TARGET:+})")


if __name__ == "__main__":
    main()
