"""Timing, and the table that `make bench` prints."""

import statistics
import time
from collections.abc import Callable, Mapping


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def side_by_side(
    contenders: Mapping[str, Callable[[], float]], rounds: int = 5
) -> dict[str, float]:
    """Each contender's median figure. They take turns, so that a slow spell hits them all."""
    figures: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            figures[name].append(measure())
    return {name: statistics.median(values) for name, values in figures.items()}


def report(work: str, unit: str, figures: Mapping[str, float], target: str = "") -> None:
    """Prints each figure, and chgate's as a ratio of each other one."""
    print(f"\n{work} ({unit})" + (f"; target: {target}" if target else ""))
    for name, figure in figures.items():
        compared = name != "chgate" and "chgate" in figures and figure > 0
        ratio = f"  chgate / this = {figures['chgate'] / figure:.2f}" if compared else ""
        print(f"  {name:<24}{figure:>12.3f}{ratio}", flush=True)
