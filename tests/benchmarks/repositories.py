#!/usr/bin/env python3
"""Builds tasks from real repositories with no flags but an image and an allowlist, and prints a row for each.

example: tests/benchmarks/repositories.py --image "$(tests/scripts/toolchain.sh go)" ~/src/mux ~/src/chi
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

# The commit got as far as running tests.
TRIED = ("ENVIRONMENT_UNAVAILABLE", "ORACLE_DOES_NOT_PASS", "BASE_ALREADY_PASSES", "SCORER_NONDETERMINISTIC")
WARM_COMMANDS = {"cargo test": "cargo test --workspace --tests --no-fail-fast", "go test": "go test -count=1 ./..."}
ROUNDS = 3


def output(*command: str | Path, **options: Any) -> str:
    text: str = subprocess.run(command, capture_output=True, text=True, **options).stdout
    return text


class Bench:
    def __init__(self, options: argparse.Namespace, repo: Path, scratch: Path) -> None:
        self.options, self.repo, self.scratch = options, repo, scratch
        self.archive = (options.keep or scratch) / repo.name

    def retro(self, *arguments: str | Path) -> tuple[Any, float]:
        env = {name: value for name, value in os.environ.items() if name.startswith(("DOCKER_", "SSL_CERT_"))}
        started = time.perf_counter()
        command = (self.options.retro, *arguments, "--json", "--root", self.archive)
        printed = output(*command, env={**env, "HOME": str(self.scratch)})
        return json.loads(printed or "{}"), time.perf_counter() - started

    def build(self, name: str, repo: Path, commits: int) -> tuple[Any, float]:
        allowed = ["--build-network-allowlist", self.options.allowlist] if self.options.allowlist else []
        flags = ["--name", name, "--base-image", self.options.image, "--commit-scan", str(commits), *allowed]
        shown, seconds = self.retro("benchmark", "repo", repo, *flags)
        return shown.get("taskset", {"tasks": [], "rejections": []}), seconds

    def report(self) -> None:
        shown, seconds = self.build("repo", self.repo, self.options.commits)
        tasks, codes = shown["tasks"], Counter(rejection["code"] for rejection in shown["rejections"])
        head = output("git", "-C", self.repo, "rev-parse", "--short=7", "HEAD").strip()
        print(f"{self.repo.name} at {head}: {len(tasks)} tasks in {seconds:.0f} s; {dict(codes.most_common())}")
        if not tasks:
            return
        copies = self.retro("cache", "stats")[0]["data"].get("image copies", {"bytes": 0})["bytes"] / 1e6
        size = (int(output("du", "-sk", self.archive).split()[0]) / 1000 - copies) / len(tasks)
        flagged, images = sum(bool(task["flags"]) for task in tasks), len({task["image"] for task in tasks})
        print(f"  {len(tasks) + sum(codes[it] for it in TRIED)} tried, {flagged} flagged, {images} images", end=", ")
        print(f"{size:.2f} MB a task, and {copies:.0f} MB for copies of images")
        results, _ = self.retro("benchmark", "taskset", "run", "--name", "repo", "--agent", "oracle", "--agent", "noop")
        for agent in results["agents"]:
            print(f"  {agent['agent_id']}: {agent['benchmark_score']} on {agent['scored_attempts']}/{len(tasks)}")
        if tasks[0]["runner"] in WARM_COMMANDS:
            self.scoring(tasks[0])

    def scoring(self, task: dict[str, Any]) -> None:
        """Scores the newest task's solution, against applying it to a checkout that has just been built."""
        clone = self.scratch / "clone"
        output("git", "clone", "-q", self.repo, clone)
        output("git", "-C", clone, "checkout", "-q", task["outcome_sha"])
        self.build("alone", clone, 1)
        run = ("benchmark", "taskset", "run", "--name", "alone", "--agent", "oracle", "--seeds")
        ours = statistics.median(self.retro(*run, str(time.time_ns()))[1] for _ in range(ROUNDS))

        test = f"{WARM_COMMANDS[task['runner']]} >/dev/null 2>&1"
        # Go knows a file by its content, so each round needs a new one.
        stamp = 'for file in $(git diff --name-only HEAD^ | grep "\\.go$"); do echo "var _ = $RANDOM" >>$file; done'
        script = f"""
            cp -r /clone /w && cd /w && export GOMODCACHE=/opt/retro/gomod GOPROXY=off RUSTFLAGS=--cap-lints=warn
            for round in $(seq {ROUNDS}); do
                git checkout -qf {task["base_sha"]}; {test}; sleep 1
                git checkout -qf {task["outcome_sha"]}; {stamp}; TIMEFORMAT=%R; {{ time {test}; }} 2>&1
            done"""
        container = ("docker", "run", "--rm", "--network", "none", "-v", f"{clone}:/clone:ro", "--entrypoint", "bash")
        theirs = statistics.median(map(float, output(*container, task["image"], "-c", script).split()))
        print(f"  scoring: {ours:.1f} s against {theirs:.1f} s in a warm checkout, ratio {ours / theirs:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repos", nargs="+", type=Path, metavar="REPO")
    parser.add_argument("--image", required=True, help="the toolchain")
    parser.add_argument("--allowlist", help="the hosts of the language's registry")
    parser.add_argument("--commits", type=int, default=200)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the archives here")
    parser.add_argument("--retro", default=str(Path(__file__).parents[2] / "target/release/retro"))
    options = parser.parse_args()
    for repo in options.repos:
        with tempfile.TemporaryDirectory() as scratch:
            Bench(options, repo.resolve(), Path(scratch)).report()


if __name__ == "__main__":
    main()
