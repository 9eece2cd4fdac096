#!/usr/bin/env python3
"""Times `taskset select` on a generated history of 100,000 commits, beside one `git log --numstat`."""

from __future__ import annotations

import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

COMMITS, SCANNED, FILES, LINES, ROUNDS = 100_000, 2_000, 2_000, 150, 5
RETRO = Path(__file__).parents[2] / "target/release/retro"


def history() -> Iterator[bytes]:
    """Each commit edits a few lines in one to four files. To be quick to make, the older ones edit a small file."""
    draw = random.Random(0)
    kinds = ["src/pkg{}/module{}.py"] * 6 + ["tests/pkg{}/test_{}.py"] * 3 + ["docs/part{}/page{}.md"]
    files = {
        draw.choice(kinds).format(n % 40, n): [f"value_{n}_{line} = {draw.random()}\n" for line in range(LINES)]
        for n in range(FILES)
    }
    paths, first_real = list(files), COMMITS - 2 * SCANNED
    for number in range(COMMITS):
        yield f"commit refs/heads/main\ncommitter Dev <> {1_500_000_000 + number * 600} +0000\n".encode()
        yield f"data <<END\nHandle case {number}\nEND\n".encode()
        if number < first_real:
            yield f"M 644 inline counter\ndata <<END\n{number}\nEND\n".encode()
            continue
        for path in paths if number == first_real else draw.sample(paths, draw.randint(1, 4)):
            for _ in range(draw.randint(1, 8)):
                files[path][draw.randrange(LINES)] = f"changed_{number} = {draw.random()}\n"
            yield f"M 644 inline {path}\ndata <<END\n{''.join(files[path])}END\n".encode()


def timed(*command: str | Path, home: str) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env={"HOME": home, "PATH": os.environ["PATH"]})
    return time.perf_counter() - started


with tempfile.TemporaryDirectory() as scratch:
    git = ("git", "-C", f"{scratch}/repo")
    subprocess.run(["git", "init", "-q", "-b", "main", f"{scratch}/repo"], check=True)
    subprocess.run([*git, "fast-import", "--quiet"], input=b"".join(history()), check=True)
    subprocess.run([*git, "repack", "-adfq"], check=True)
    select = (RETRO, "benchmark", "taskset", "select", "--name", "x", "--commit-repo", git[2], "--commit-scan")
    rounds = [
        (
            timed(*select, str(SCANNED), "--root", f"{scratch}/archive{number}", home=scratch),
            timed(*git, "log", "--numstat", f"-{SCANNED}", home=scratch),
        )
        for number in range(ROUNDS)
    ]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"select: {ours:.2f} s against {theirs:.2f} s, ratio {ours / theirs:.2f}")
