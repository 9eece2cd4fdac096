#!/usr/bin/env python3
"""Times the dashboard and wrapped beside `sha256sum` over generated logs, the pages in Chromium, and blast radius.

example: tests/benchmarks/reports.py --sessions 30000 --mean-kb 10 --repository ../django
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import statistics
import tempfile
from pathlib import Path

from archive import Bench, compare, generate, row

# Added to a copy of the sessions page: it changes the filters, and writes down how long each change took to draw.
FILTERING = """
<script src="filtering.js"></script>
"""
SCRIPT = """
const states = ["agent=codex", "search=fix", "search=the+re&sort=cost", "from=2026-08-01", "sort=turns"];
drawing.then(async () => {
  const times = [];
  // Chromium is still starting.
  await new Promise(resolve => setTimeout(resolve, 3000));
  for (const state of states) {
    history.replaceState(null, "", `#${state}`);
    draw();
    await drawing;
    times.push(top_.dataset.millis);
  }
  console.log(`MILLIS ${times.join(" ")} END`);
  window.close();
});
"""


def time_reports(bench: Bench, rounds: int) -> None:
    baseline, _ = bench.baseline()
    commands: list[tuple[str, list[str], float]] = [
        ("wrapped", ["wrapped", "--all-projects", "--save-html"], 0.25),
        ("dashboard build", ["dashboard", "build", "--out", "site"], 0.5),
    ]
    for what, command, target in commands:
        seconds = []
        for _ in range(rounds):
            shutil.rmtree(bench.scratch / "site", ignore_errors=True)
            bench.clear()
            bench.run(bench.retro, "sync")
            os.sync()
            seconds.append(bench.timed(bench.retro, *command))
        compare(what, seconds, baseline, target)
        compare("  again, with nothing new", [bench.timed(bench.retro, *command)], baseline, target)


def time_pages(bench: Bench) -> None:
    site = bench.scratch / "site"
    row(
        "the first page, which loads no other file",
        f"{(site / 'index.html').stat().st_size / 1e3:.0f} kB",
        "",
        "500 kB",
    )
    (site / "filtering.js").write_text(SCRIPT)
    (site / "filtering.html").write_text((site / "sessions.html").read_text().replace("</main>", FILTERING + "</main>"))
    flags = "--headless --no-sandbox --disable-background-networking --enable-logging=stderr --user-data-dir=chromium"
    browse = f"timeout 60 chromium {flags} --host-resolver-rules='MAP * ~NOTFOUND' \"$0\" 2>&1"
    found = re.search("MILLIS (.*) END", bench.run("sh", "-c", browse, (site / "filtering.html").as_uri()).decode())
    assert found, "Chromium did not draw the page"
    millis = list(map(float, found[1].split()))
    row("filtering sessions, median", f"{statistics.median(millis):.0f} ms", "", "100 ms")
    row("  the slowest", f"{max(millis):.0f} ms", "", "100 ms")


def time_blast_radius(bench: Bench, repository: Path, rounds: int) -> None:
    bench.run("git", "clone", "-q", repository, "clone")
    command = (bench.retro, "blast-radius", "--dir", "clone")
    sources = sorted(
        path for kind in ("py", "rs", "go", "js", "ts") for path in bench.scratch.glob(f"clone/**/*.{kind}")
    )
    cold, warm = [], []
    for number in range(rounds):
        bench.clear()
        cold.append(bench.timed(*command))
        with sources[(number + 1) * len(sources) // 10].open("a") as edited:
            edited.write("\n")
        warm.append(bench.timed(*command))
    row(f"blast-radius, {len(sources):,} files, cold", f"{statistics.median(cold):.3f} s", "", "5 s")
    row("  after one edit", f"{statistics.median(warm):.3f} s", "", "0.3 s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--retro", type=Path, default=Path(__file__).parents[2] / "target/release/retro")
    parser.add_argument("--sessions", default="600")
    parser.add_argument("--mean-kb", help="mean session size, if not the usual")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--repository", type=Path, help="time blast radius on a clone of this")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the generated home here, or reuse it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.retro.resolve(), (options.keep or Path(folder, "home")).resolve(), Path(folder))
        size = ("--mean-kb", options.mean_kb) if options.mean_kb else ()
        generate(bench.home, "--sessions", options.sessions, "--seed", "1", *size)
        time_reports(bench, options.rounds)
        time_pages(bench)
        if options.repository:
            empty = Bench(bench.retro, Path(folder, "empty"), Path(folder))
            time_blast_radius(empty, options.repository.resolve(), options.rounds)


if __name__ == "__main__":
    main()
