#!/usr/bin/env python3
"""Checks the archive's figures on a generated home, then times its commands beside `sha256sum` over the logs.

example: tests/benchmarks/archive.py --sessions 600 --keep /tmp/corpus
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

ROUNDS, QUICK_ROUNDS, REPO_FILES = 3, 5, 50_000
HOSTS = {"claude": "claude-code", "codex": "codex"}
PEAK_TARGET = "< 150 MB"


def generate(home: Path, *arguments: str) -> list[dict[str, Any]]:
    """Returns the truth about each session. A home that was made with the same arguments is used again."""
    made_with = home / "arguments.txt"
    if not made_with.exists():
        corpus = Path(__file__).with_name("corpus.py")
        subprocess.run([sys.executable, corpus, home, *arguments], check=True, stdout=subprocess.DEVNULL)
        made_with.write_text(" ".join(arguments))
    if made_with.read_text() != " ".join(arguments):
        sys.exit(f"{home} was made with {made_with.read_text()}; give those, or another folder")
    sessions: list[dict[str, Any]] = json.loads((home / "truth.json").read_bytes())["per_session"]
    return sessions


def expected(session: dict[str, Any]) -> dict[str, int]:
    tokens = Counter(session["tokens"]) + Counter(session.get("subagent_tokens", {}))
    return {
        "usage.tokens_total": tokens["total_tokens"],
        "usage.tokens_output": tokens["output_tokens"],
        "usage.tokens_cache_read": tokens["cache_read_input_tokens"] + tokens["cached_input_tokens"],
        "activity.user_turns": session.get("user_turns", 0),
        "activity.tool_calls": session.get("tool_calls", 0),
        "friction.tool_errors": session.get("tool_errors", 0),
        "friction.user_corrections": session.get("rejections", 0),
        "friction.interruptions": session.get("interrupts", 0),
    }


def row(what: str, measured: str, ratio: str = "", target: str = "") -> None:
    print(f"{what:<44}{measured:>11}{ratio:>8}{target:>10}".rstrip(), flush=True)


def compare(what: str, rounds: list[float], baseline: float, target: float) -> None:
    seconds = statistics.median(rounds)
    row(what, f"{seconds:.3f} s", f"{seconds / baseline:.2f}", str(target))


class Bench:
    def __init__(self, retro: Path, home: Path, scratch: Path) -> None:
        self.retro, self.home, self.scratch, self.archive = retro, home, scratch, scratch / "archive"

    def run(self, *command: str | Path, stdin: bytes = b"") -> bytes:
        env = {"PATH": "/usr/bin:/bin", "HOME": str(self.home), "RETRO_ROOT": str(self.archive)}
        done = subprocess.run(command, input=stdin, capture_output=True, env=env, cwd=self.scratch)
        if done.returncode:
            sys.exit(f"{' '.join(map(str, command))} exited with {done.returncode}\n{done.stderr.decode()}")
        return done.stdout

    def timed(self, *command: str | Path, stdin: bytes = b"") -> float:
        started = time.perf_counter()
        self.run(*command, stdin=stdin)
        return time.perf_counter() - started

    def clear(self) -> None:
        if self.archive.exists():
            shutil.rmtree(self.archive)
        # Or the next command pays for writing what came before it.
        os.sync()

    def first_sync(self) -> tuple[float, float]:
        """Returns seconds and peak MB. GNU time starts retro, because a child of ours would inherit our own peak."""
        self.clear()
        peak = self.scratch / "peak"
        seconds = self.timed("/usr/bin/time", "-f", "%M", "-o", peak, self.retro, "sync")
        return seconds, int(peak.read_text()) * 1024 / 1e6

    def check(self, sessions: list[dict[str, Any]]) -> None:
        self.run(self.retro, "sync")
        lines = map(json.loads, (self.archive / "signals/sessions.jsonl").read_bytes().splitlines())
        found = {line["key"]: line["values"] for line in lines}
        differences = []
        for session in sessions:
            key = f"{HOSTS[session['host']]}/{session['id']}"
            if key not in found:
                differences.append(f"{key} is missing")
                continue
            for name, truth in expected(session).items():
                if found[key].get(name) != truth:
                    differences.append(f"{key}: {name} is {found[key].get(name)}, not {truth}")
        if differences:
            sys.exit("\n".join(differences))
        print(f"The figures of all {len(sessions)} sessions match the truth.")

    def baseline(self) -> tuple[float, int]:
        """Returns the seconds that `sha256sum` takes over the logs, and their size."""
        logs = sorted(self.home.glob(".c*/**/*.jsonl"))
        size, names = sum(log.stat().st_size for log in logs), b"\0".join(map(bytes, logs))
        # The first round fills the page cache.
        baseline = statistics.median(
            [self.timed("xargs", "-0", "sha256sum", stdin=names) for _ in range(1 + ROUNDS)][1:]
        )
        row("what", "measured", "ratio", "target")
        row(f"sha256sum of {len(logs)} logs, {size / 1e6:.0f} MB", f"{baseline:.3f} s", "1.00")
        return baseline, size

    def report(self, sessions: list[dict[str, Any]]) -> None:
        baseline, size = self.baseline()
        seconds, peaks = zip(*(self.first_sync() for _ in range(ROUNDS)), strict=True)
        compare("first sync", list(seconds), baseline, 4)
        row("  peak memory", f"{max(peaks):.0f} MB", target=PEAK_TARGET)
        on_disk = int(self.run("du", "-sk", self.archive).split()[0]) * 1024
        row("  on disk, against the logs", f"{on_disk / 1e6:.0f} MB", f"{on_disk / size:.2f}", "1.7")

        os.sync()
        for what, command, target in (
            ("sync, nothing new", ("sync",), 0.08),
            ("sessions list", ("sessions", "list"), 0.1),
            ("signal summary", ("signal", "summary"), 0.1),
        ):
            compare(what, [self.timed(self.retro, *command) for _ in range(QUICK_ROUNDS)], baseline, target)

        # A row added to a line that was cut short would not be valid.
        whole = [it for it in sessions if it["host"] == "claude" and not it.get("malformed_rows")]
        whole.sort(key=lambda it: it["bytes"])
        for which, session in (("median", whole[len(whole) // 2]), ("largest", whole[-1])) if whole else ():
            compare(f"sync, the {which} log grew ({session['bytes'] / 1e6:.1f} MB)", self.grow(session), baseline, 0.15)

        compare("extract, no cache", [self.extract() for _ in range(ROUNDS)], baseline, 0.35)

    def grow(self, session: dict[str, Any]) -> list[float]:
        log, rounds = self.home / session["path"], []
        before = log.stat()
        try:
            for _ in range(QUICK_ROUNDS):
                prompt = {
                    "type": "user",
                    "message": {"role": "user", "content": "add one more test"},
                    "uuid": str(uuid.uuid4()),
                    "timestamp": datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
                    "cwd": session["cwd"],
                    "sessionId": session["id"],
                }
                with log.open("a") as file:
                    print(json.dumps(prompt, separators=(",", ":")), file=file)
                os.sync()
                rounds.append(self.timed(self.retro, "sync"))
        finally:
            os.truncate(log, before.st_size)
            os.utime(log, ns=(before.st_atime_ns, before.st_mtime_ns))
        # Or the next timed sync would also find this log changed.
        self.run(self.retro, "sync")
        return rounds

    def extract(self) -> float:
        self.clear()
        return self.timed(self.retro, "extract", "--since", "2000-01-01", "-o", self.scratch / "extract.md")

    def hook(self) -> None:
        repo, long_ago = self.scratch / "repo", time.time() - 3600
        for number in range(REPO_FILES):
            file = repo / f"pkg{number // 100}/module{number}.py"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"value = {number % 100}\n")
            # Git reads a file again if it is as new as the index.
            os.utime(file, (long_ago, long_ago))
        git = ("git", "-C", str(repo))
        self.run(*git, "init", "-q")
        self.run(*git, "add", ".")
        self.run(
            *git, "-c", "user.name=Dev", "-c", "user.email=dev@example.com", "-c", "gc.auto=0", "commit", "-qm", "Add"
        )
        self.run(*git, "status")
        os.sync()

        ours, theirs = [], []
        for _ in range(QUICK_ROUNDS):
            session = str(uuid.uuid4())
            event = json.dumps({"session_id": session, "cwd": str(repo)}).encode()
            ours.append(self.timed(self.retro, "capture", "hook", "--host", "claude", "--event", "start", stdin=event))
            if not (self.archive / "raw/claude-code" / session / "repo_start.json").exists():
                sys.exit("the hook wrote no repo_start.json")
            theirs.append(self.timed(*git, "status"))
        baseline = statistics.median(theirs)
        row(f"git status of {REPO_FILES:,} files", f"{baseline:.3f} s", "1.00")
        compare("capture hook, against git status", ours, baseline, 1.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--retro", type=Path, default=Path(__file__).parents[2] / "target/release/retro")
    parser.add_argument("--sessions", default="600")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the generated home here, or reuse it")
    parser.add_argument("--huge", action="store_true", help="also measure the peak memory on one session of 1 GB")
    parser.add_argument("--check-only", action="store_true", help="stop after comparing the figures with the truth")
    options = parser.parse_args()
    if not options.retro.is_file():
        parser.error(f"{options.retro} is missing; build it, or give --retro")
    with tempfile.TemporaryDirectory() as folder:
        retro, scratch = options.retro.resolve(), Path(folder)
        bench = Bench(retro, (options.keep or scratch / "home").resolve(), scratch)
        sessions = generate(bench.home, "--sessions", options.sessions, "--seed", options.seed)
        bench.check(sessions)
        if options.check_only:
            return
        bench.report(sessions)
        bench.hook()
        if options.huge:
            huge = Bench(retro, scratch / "huge", scratch)
            generate(huge.home, "--sessions", "1", "--seed", options.seed, "--mean-kb", "1000000")
            row("first sync of a 1 GB session, peak memory", f"{huge.first_sync()[1]:.0f} MB", target=PEAK_TARGET)


if __name__ == "__main__":
    main()
