#!/usr/bin/env python3
"""Measures `retro benchmark repo` against the baseline and bare containers, side by side.

example: tests/benchmarks/main_job.py --image "$(tests/scripts/image.sh)" ~/src/cachetools
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import baseline

# A commit that these turn away is no loss.
RIGHTFUL_GATES = {"COMMIT_TOO_LARGE", "COMMIT_REVERT_COMMIT", "OUTCOME_NOT_DURABLE", "NO_STABLE_GOAL"}
ATTEMPTS_TIMED = 8


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def docker(*arguments: str) -> str:
    return subprocess.run(["docker", *arguments], check=True, capture_output=True, text=True).stdout


class Bench:
    def __init__(self, options: argparse.Namespace, source: Path, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.repo = scratch / "repo"
        baseline.git(source, "clone", "-q", ".", str(self.repo))
        self.build = ["benchmark", "repo", str(self.repo), "--base-image", options.image]
        self.build += ["--commit-scan", str(options.commits)]
        self.seeds = iter(range(1, 1 << 30))

    def start(self, *arguments: str) -> subprocess.Popen[str]:
        env = {name: value for name, value in os.environ.items() if name.startswith("DOCKER_")}
        env |= {"HOME": str(self.scratch), "RETRO_ROOT": str(self.scratch / "archive")}
        pipe = subprocess.PIPE
        return subprocess.Popen([self.options.retro, *arguments], env=env, stdout=pipe, stderr=pipe, text=True)

    def retro(self, *arguments: str) -> str:
        process = self.start(*arguments)
        output, errors = process.communicate()
        if process.returncode != 0:
            raise SystemExit(f"retro {' '.join(arguments)} failed:\n{errors}")
        return output

    def query(self, *arguments: str) -> Any:
        return json.loads(self.retro(*arguments, "--json"))

    def taskset(self, stage: str, *arguments: str) -> Any:
        return self.query("benchmark", "taskset", stage, "--name", "repo", *arguments)

    def ours(self) -> str:
        """A filter for this archive's containers."""
        archive = (self.scratch / "archive").resolve()
        label = hashlib.sha256((archive / "store/id").read_bytes() + bytes(archive)).hexdigest()[:16]
        return f"label=retro.archive={label}"

    def mining(self) -> None:
        truth: list[baseline.Candidate] = []
        theirs = timed(lambda: truth.extend(baseline.mine(self.repo, self.options.image, self.options.commits)))
        ours = timed(lambda: self.retro(*self.build))
        shown = self.taskset("show")
        built = {task["outcome_sha"] for task in shown["tasks"]}
        codes = {rejection["session_id"]: rejection["code"] for rejection in shown["rejections"]}
        tasks = {it.commit for it in truth if it.fail_to_pass}
        due = {commit for commit in tasks if codes.get(commit) not in RIGHTFUL_GATES}
        missed = [it for it in truth if it.commit in due - built]
        unsteady = {it.commit for it in missed if not baseline.repeats(self.repo, self.options.image, it)}
        gated, due = tasks - due, due - unsteady
        false = built & {it.commit for it in truth if not it.fail_to_pass}
        print(f"  tasks: {len(built & due)} of the baseline's {len(due)}", end=" ")
        print(f"(less {len(gated)} gated and {len(unsteady)} that it cannot repeat)", end="; ")
        print(f"{len(false)} false; {len(built - tasks - false)} that it does not try")
        for commit in sorted((due - built) | false):
            print(f"    {commit[:12]} {codes.get(commit, 'is a false task')}")
        print(f"  build: {ours:.1f} s against {theirs:.1f} s, ratio {ours / theirs:.2f}")

    def controls(self) -> None:
        both = ("--agent", "oracle", "--agent", "noop")
        for agent in self.query(*self.build, *both)["results"]["agents"]:
            coverage = f"{agent['scored_attempts']}/{agent['requested_attempts']}"
            print(f"  {agent['agent_id']}: {agent['benchmark_score']:.2f} on {coverage}")
        since = time.time()
        times = [timed(lambda: self.retro(*self.build, *both)) for _ in range(11)]
        window = ("--since", f"{since}", "--until", f"{time.time()}")
        created = docker("events", *window, "--filter", "event=create", "--filter", self.ours()).splitlines()
        print(f"  nothing to do: {statistics.median(times) * 1000:.0f} ms, {len(created)} containers")

    def agent(self, name: str, script: str) -> str:
        """Each seed leaves another tree, so that no score is shared."""
        path = self.scratch / f"{name}.json"
        runner = {"kind": "process", "command": ["sh", "-c", f"{script}; echo {name} $RETRO_SEED > seed.txt"]}
        uploads = [{"source": "patches", "target": "/sandbox"}]
        path.write_text(json.dumps({"runner": runner, "sandbox": {"uploads": uploads}}))
        (self.scratch / "patches").mkdir(exist_ok=True)
        return str(path)

    def attempts(self) -> None:
        """Times attempts on a taskset of the newest task alone."""
        task = self.taskset("show")["tasks"][0]
        alone = self.scratch / "alone"
        baseline.git(self.repo, "worktree", "add", "-q", "--detach", str(alone), task["outcome_sha"])
        self.retro("benchmark", "repo", str(alone), "--base-image", self.options.image, "--commit-scan", "1")
        solver, idler = self.agent("solver", "git apply /sandbox/patches/fix"), self.agent("idler", "true")
        patch = baseline.git(self.repo, "diff", "--binary", task["base_sha"], task["outcome_sha"])
        (self.scratch / "patches/fix").write_bytes(patch)
        before, after = baseline.sides(self.repo, task["outcome_sha"]) or (b"", b"")

        def bare(files: bytes, tests: list[str] | None, _: int) -> None:
            docker("run", "--rm", "--network", "none", self.options.image, "true")
            baseline.passing(self.options.image, files, tests)

        for jobs in (1, 4):
            for agent, score, files, tests in ((solver, 1, after, None), (idler, 0, before, task["fail_to_pass"])):
                seeds = ",".join(str(next(self.seeds)) for _ in range(ATTEMPTS_TIMED))
                run = ("benchmark", "taskset", "run", "--name", "alone", "--agent", agent, "--seeds", seeds)
                started = time.perf_counter()
                results = self.query(*run, f"-j{jobs}")
                ours = (time.perf_counter() - started) / ATTEMPTS_TIMED
                name = Path(agent).stem
                assert [it["benchmark_score"] for it in results["agents"] if it["agent_id"] == name] == [score]
                started = time.perf_counter()
                with ThreadPoolExecutor(jobs) as pool:
                    list(pool.map(partial(bare, files, tests), range(ATTEMPTS_TIMED)))
                theirs = (time.perf_counter() - started) / ATTEMPTS_TIMED
                print(f"  attempt, {name}, -j {jobs}: {ours:.2f} s against {theirs:.2f} s, ratio {ours / theirs:.2f}")

    def new_commit(self) -> None:
        package = next(path.parent for root in ("src/*", "*") for path in sorted(self.repo.glob(f"{root}/__init__.py")))
        tests = next(path.parent for path in sorted(self.repo.rglob("test_*.py")))
        (package / "answer.py").write_text("ANSWER = 42\n")
        (tests / "test_answer.py").write_text(f"def test_answer():\n    from {package.name}.answer import ANSWER\n")
        baseline.git(self.repo, "add", "-A")
        baseline.git(self.repo, "-c", "user.name=bench", "-c", "user.email=", "commit", "-qm", "Add the answer")
        self.retro(*self.build, "--agent", "oracle", "--agent", "noop")
        counts = self.query("jobs", "status")["runs"][0]["counts"]
        print(f"  one new commit: {counts['ran']} jobs ran, {counts['cached']} cached")

    def kills(self) -> None:
        run = ("benchmark", "taskset", "run", "--name", "repo", "--agent", self.agent("killed", "true"))
        finished: Counter[str] = Counter()
        moments, kills = random.Random(0), 0
        while True:
            process = self.start(*run)
            try:
                # Ever later, so that even a job which waits for a hang gets to its end.
                process.wait(moments.uniform(0.05, 1.5 * 1.1**kills))
            except subprocess.TimeoutExpired:
                process.kill()
                kills += 1
            finished.update(re.findall(r"\] ((?:agent|score)/\S+)", process.communicate()[1]))
            if process.returncode == 0:
                break
        left = docker("ps", "-aq", "--filter", self.ours()).split()
        repeated = sum(count - 1 for count in finished.values())
        print(f"  after {kills} kills: {repeated} finished jobs repeated, {len(left)} containers left")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repos", nargs="+", type=Path, metavar="REPO")
    parser.add_argument("--image", required=True, help="holds pytest, git and the repositories' dependencies")
    parser.add_argument("--commits", type=int, default=100)
    parser.add_argument("--retro", type=shutil.which, default=str(Path(__file__).parents[2] / "target/release/retro"))
    options = parser.parse_args()
    if options.retro is None:
        parser.error("there is no retro binary; run `cargo build --release`")
    for source in options.repos:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"{source.name} at {baseline.git(source, 'rev-parse', '--short', 'HEAD').decode().strip()}")
            bench = Bench(options, source, Path(scratch))
            for measure in (bench.mining, bench.controls, bench.attempts, bench.new_commit, bench.kills):
                measure()


if __name__ == "__main__":
    main()
