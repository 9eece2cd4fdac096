#!/usr/bin/env python3
"""Compares the edges of `blast-radius --edges` with those of a language's own tool, which must be on the PATH.

go      `go list -test`: from package to package, with a package's tests as part of it.
python  grimp, installed beside this script's Python: from module to module, within the packages at the top or in src/.
rust    `rust-analyzer scip`: from the file of each reference to the file of its definition, with all features on.
        A module's name (`mod a;`, or `a` in `a::B`) is only a step on the way to an item. `--modules` counts it.

Only what the tool has read is compared. An edge from code that it skips within that, as for another system, is wrong.

example: tests/benchmarks/edges.py --language go --keep /tmp/restic.json --list /tmp/restic
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from archive import row

TARGET = 0.95
GRIMP = """
import grimp, json, sys
graph = grimp.build_graph(*sys.argv[1:], cache_dir=None)
print(json.dumps({module: sorted(graph.find_modules_directly_imported_by(module)) for module in graph.modules}))
"""

# Each folder or file that the tool has read, with those that it uses.
Graph = dict[str, list[str]]


def output(folder: Path, *command: str | Path, env: dict[str, str] | None = None) -> str:
    return subprocess.run(command, cwd=folder, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout


def go(repo: Path, _: bool) -> Graph:
    listed = output(repo, "go", "list", "-e", "-test", "-json=Dir,ImportPath,Imports", "./...")
    packages = json.loads("[" + listed.replace("}\n{", "},{") + "]")
    folders = {it["ImportPath"]: os.path.relpath(it["Dir"], repo) for it in packages}
    graph: Graph = defaultdict(list)
    for package in packages:
        # "a [b.test]" is `a` as it is built for the tests of `b`.
        imports = (name.split()[0] for name in package.get("Imports", []))
        graph[folders[package["ImportPath"]]] += [folders[name] for name in imports if name in folders]
    return graph


def python(repo: Path, _: bool) -> Graph:
    roots = {it.parent.name: it.parents[1] for it in (*repo.glob("*/__init__.py"), *repo.glob("src/*/__init__.py"))}

    def path(module: str) -> str:
        stem = roots[module.split(".")[0]].joinpath(*module.split("."))
        return os.path.relpath(stem / "__init__.py" if (stem / "__init__.py").exists() else f"{stem}.py", repo)

    env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, roots.values()))}
    modules = json.loads(output(repo, sys.executable, "-c", GRIMP, *roots, env=env))
    return {path(module): list(map(path, imports)) for module, imports in modules.items()}


def fields(message: bytes) -> dict[int, list[Any]]:
    """A protobuf message, by field number. SCIP has only varints and strings of bytes."""
    found, at = defaultdict(list), 0

    def varint() -> int:
        nonlocal at
        start = at
        while message[at] & 0x80:
            at += 1
        at += 1
        return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(message[start:at]))

    while at < len(message):
        key, value = varint(), varint()
        size = value if key & 7 else 0
        found[key >> 3].append(message[at : at + size] if key & 7 else value)
        at += size
    return found


def occurrences(index: bytes) -> Iterator[tuple[str, str, bool]]:
    """Each has its file, its symbol, and whether it is the definition."""
    for document in map(fields, fields(index)[2]):
        for it in map(fields, document[2]):
            yield document[1][0].decode(), it[2][0].decode(), bool(sum(it[3]) & 1)


def rust(repo: Path, modules: bool) -> Graph:
    with tempfile.TemporaryDirectory() as folder:
        index, config = Path(folder, "index.scip"), Path(folder, "config.json")
        config.write_text(json.dumps({"cargo": {"features": "all"}}))
        output(repo, "rust-analyzer", "scip", ".", "--output", index, "--config-path", config)
        found = set(occurrences(index.read_bytes()))
    graph: Graph = {path: [] for path, _, _ in found}
    homes = defaultdict(list)
    for path, symbol, is_definition in sorted(found):
        if is_definition and not symbol.startswith("local ") and (modules or not symbol.endswith("/")):
            homes[symbol].append(path)
    for path, symbol, _ in found:
        if symbol in homes:
            # The crates of one package can each define the same symbol. The nearest is meant.
            graph[path].append(max(homes[symbol], key=lambda home: len(os.path.commonpath([home, path]))))
    return graph


def retro_edges(retro: Path, repo: Path) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "RETRO_ROOT": home, "PATH": os.defpath}
        report = output(repo, retro, "blast-radius", "--dir", repo, "--edges", "--json", env=env)
    edges: list[list[str]] = json.loads(report)["edges"]
    return edges


def main() -> None:
    tools = {"go": go, "python": python, "rust": rust}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repo", type=Path)
    parser.add_argument("--language", choices=tools, required=True)
    parser.add_argument("--retro", type=Path, default=Path(__file__).parents[2] / "target/release/retro")
    parser.add_argument("--keep", type=Path, metavar="FILE", help="keep the tool's answer here, or reuse it")
    parser.add_argument("--modules", action="store_true", help="count the names of Rust modules too")
    parser.add_argument("--list", action="store_true", help="list the wrong and the missed edges")
    options = parser.parse_args()
    repo = options.repo.resolve()
    question = [options.language, options.modules, output(repo, "git", "rev-parse", "HEAD")]
    kept = json.loads(options.keep.read_bytes()) if options.keep and options.keep.exists() else {}
    graph = kept["graph"] if kept.get("question") == question else tools[options.language](repo, options.modules)
    if options.keep:
        options.keep.write_text(json.dumps({"question": question, "graph": graph}))

    edges = retro_edges(options.retro.resolve(), repo)
    if options.language == "go":
        edges = [[os.path.dirname(path) or "." for path in edge] for edge in edges if edge[0].endswith(".go")]
    every = {(user, used) for user, used in edges if user != used}
    ours = {(user, used) for user, used in every if user in graph and used in graph}
    theirs = {(user, used) for user in graph for used in graph[user] if user != used}
    wrong, missed, both = ours - theirs, theirs - ours, ours & theirs
    for what, listed in (("wrong", wrong), ("missed", missed)) if options.list else ():
        for user, used in sorted(listed):
            print(f"{what} {user} -> {used}")
    counts = {"read by the tool": graph, "the tool's edges": theirs, "retro's edges": ours, "  wrong": wrong}
    for what, counted in {**counts, "  missed": missed, "  beyond what the tool has read": every - ours}.items():
        row(what, f"{len(counted):,}")
    for what, whole in (("precision", ours), ("recall", theirs)):
        row(what, f"{len(both) / max(len(whole), 1):.3f}", "", f">= {TARGET}")


if __name__ == "__main__":
    main()
