#!/usr/bin/env python3
"""Times mining and hypotheses beside `sha256sum` over generated logs, and `memory retrieve` among many memories.

example: tests/benchmarks/learning.py --sessions 600 --keep /tmp/corpus
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import random
import statistics
import tempfile
from pathlib import Path

from archive import Bench, compare, generate, row

METHODS = ("reme_refine_poc", "skill_pro", "memp_procedural")
VOCABULARY, QUERIES = 30_000, 40


def time_sessions(bench: Bench, rounds: int) -> None:
    baseline, _ = bench.baseline()
    commands = {f"mine, {method}": ("mine", "*", "*", "--method", method) for method in METHODS}
    for what, command in {**commands, "hypotheses": ("hypotheses", "generate", "--no-llm", "--all-projects")}.items():
        seconds = []
        for _ in range(rounds):
            bench.clear()
            bench.run(bench.retro, "sync")
            os.sync()
            seconds.append(bench.timed(bench.retro, *command))
        compare(what, seconds, baseline, 1)
        compare("  again, with nothing new", [bench.timed(bench.retro, *command)], baseline, 1)


def time_memories(bench: Bench, count: int) -> None:
    """Words follow Zipf's law, in memories and in queries, so most queries have some that most memories have."""
    rng, words = random.Random(1), [f"w{rank}" for rank in range(VOCABULARY)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))

    def text(least: int, most: int) -> str:
        return " ".join(rng.choices(words, cum_weights=weights, k=rng.randint(least, most)))

    bench.clear()
    bench.run(bench.retro, "memory", "init")
    with (bench.archive / "memories/items.jsonl").open("w") as items:
        for number in range(count):
            print(json.dumps({"id": f"n{number}", "text": text(10, 50), "when_to_use": text(3, 10)}), file=items)
    row(f"memory reindex, {count:,} memories", f"{bench.timed(bench.retro, 'memory', 'reindex'):.3f} s")
    for least, most, target in ((3, 10, "50 ms"), (100, 100, "")):
        seconds = [bench.timed(bench.retro, "memory", "retrieve", "--query", text(least, most)) for _ in range(QUERIES)]
        row(f"memory retrieve, up to {most} words, median", f"{1000 * statistics.median(seconds):.0f} ms", "", target)
        row("  the slowest", f"{1000 * max(seconds):.0f} ms", "", target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--retro", type=Path, default=Path(__file__).parents[2] / "target/release/retro")
    parser.add_argument("--sessions", default="600")
    parser.add_argument("--memories", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the generated home here, or reuse it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.retro.resolve(), (options.keep or Path(folder, "home")).resolve(), Path(folder))
        generate(bench.home, "--sessions", options.sessions, "--seed", "1")
        time_sessions(bench, options.rounds)
        time_memories(bench, options.memories)


if __name__ == "__main__":
    main()
