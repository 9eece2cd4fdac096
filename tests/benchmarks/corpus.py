#!/usr/bin/env python3
"""Makes a home folder with Claude Code and Codex logs. The same arguments give the same bytes and mtimes.

HOME/truth.json holds totals and one record per session; its "definitions" say what each figure counts.
Not modelled: resumed sessions that replay rows of another file, and Codex's state_5.sqlite.

example: tests/benchmarks/corpus.py /tmp/home --sessions 600 --seed 1
"""

from __future__ import annotations

import argparse
import json
import random
import sys
from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from pathlib import Path

from corpus_claude import Claude
from corpus_codex import Codex
from corpus_log import Json, dumps, line_pools

PROJECTS = [
    ("ledger", "py", 34),
    ("storefront", "ts", 20),
    ("packetd", "rs", 14),
    ("infra", "go", 10),
    ("mobile-app", "ts", 8),
    ("etl_jobs", "py", 6),
    ("docs.site", "ts", 5),
    ("café-menü", "py", 3),
]
DEFINITIONS = {
    "user_turns": "prompts a person typed; excludes slash commands, interrupts, meta rows, "
    "tool results, compaction summaries, injected context and subagent prompts",
    "rejections": "user_turns written as an explicit correction",
    "tokens": "each API response once, main transcripts only. Claude: the last row of a "
    "message.id holds the final output_tokens. Codex: input includes cached, output "
    "includes reasoning, and a repeated token_count snapshot counts once",
    "subagent_tokens": "the same, for <uuid>/subagents/*.jsonl",
    "output_tokens_first_row": "wrong on purpose: Claude output if the first row of a message wins",
    "total_tokens_every_row": "wrong on purpose: the total if repeated usage is summed",
    "malformed_rows": "final lines cut short, as when a session is still being written",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("home", type=Path, metavar="HOME")
    parser.add_argument("--sessions", type=int, default=600)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--mean-kb", type=int, default=500, help="mean session size")
    parser.add_argument("--end", default="2026-09-30", help="sessions start in the 90 days before this date")
    parser.add_argument("--project-root", default="/home/dev/src", help="cwd prefix in the logs; never created")
    options = parser.parse_args()
    home = options.home
    if options.sessions < 1 or options.mean_kb < 1:
        parser.error("--sessions and --mean-kb must be at least 1")
    if home.exists() and any(home.iterdir()):
        sys.exit(f"{home} is not empty; give a new directory")

    rng = random.Random(options.seed)
    pools = line_pools(rng)
    end = datetime.fromisoformat(options.end).replace(tzinfo=timezone.utc)
    weights = [min(150, rng.lognormvariate(0, 1.5)) for _ in range(options.sessions)]
    scale = options.mean_kb * 1000 * options.sessions / sum(weights)
    hours = [2, 1, 1, 0, 0, 0, 1, 2, 4, 8, 10, 10, 6, 8, 10, 10, 9, 7, 4, 4, 5, 6, 5, 3]
    hosts: Json = {}
    records = []
    for index, weight in enumerate(weights):
        own = random.Random(f"{options.seed}/{index}")
        name, lang, _ = own.choices(PROJECTS, [p[2] for p in PROJECTS])[0]
        start = end + timedelta(
            days=-own.randrange(1, 91), hours=own.choices(range(24), hours)[0], seconds=own.randrange(3600)
        )
        host = "claude" if own.random() < 0.7 else "codex"
        log = (Claude if host == "claude" else Codex)(own, pools, f"{options.project_root}/{name}", lang, start)
        path, extra = log.write(home, max(2000, weight * scale))
        log.save(path, cut_short=own.random() < 0.01)
        counts = {"bytes": log.size, "rows": len(log.rows), **log.count}
        groups = {"tokens": dict(log.tokens), **extra}
        total = hosts.setdefault(host, Counter())
        total.update(counts, sessions=1)
        for key, values in groups.items():
            total.setdefault(key, Counter()).update(values)
        records.append(
            {
                "host": host,
                "id": log.id,
                "path": str(path.relative_to(home)),
                "cwd": log.cwd,
                "model": log.model,
                **counts,
                **groups,
            }
        )

    def across(get: Callable[[Json], int]) -> int:
        return sum(get(h) for h in hosts.values())

    summary = {
        "sessions": len(records),
        "user_turns": across(lambda h: h["user_turns"]),
        "bytes": across(lambda h: h["bytes"] + h["subagent_bytes"]),
        "total_tokens": across(lambda h: h["tokens"]["total_tokens"]),
        "total_tokens_with_subagents": across(
            lambda h: h["tokens"]["total_tokens"] + h.get("subagent_tokens", {}).get("total_tokens", 0)
        ),
    }
    truth = {"seed": options.seed, **summary, "hosts": hosts, "definitions": DEFINITIONS, "per_session": records}
    (home / "truth.json").write_text(json.dumps(truth, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    print(dumps(summary))


if __name__ == "__main__":
    main()
