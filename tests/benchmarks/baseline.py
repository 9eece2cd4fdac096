"""The usual way to mine tasks, which shares no code with retro.

For each commit that changes Python source and tests, it runs the whole suite in a fresh container on the parent with
the commit's tests, and again on the commit. A commit is a task if some test goes from failing to passing.
"""

from __future__ import annotations

import io
import re
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

IS_TEST = re.compile(r"(^|/)(tests?/|test_[^/]*$|conftest\.py$)")
PYTEST = (
    "mkdir /w && cd /w && tar x && PYTHONPATH=/w/src:/w timeout 30 python3 -m pytest -q -p no:cacheprovider "
    '--continue-on-collection-errors --junitxml=/r.xml "$@" >/dev/null 2>&1; cat /r.xml'
)

Files = dict[str, tuple[tarfile.TarInfo, bytes]]


@dataclass
class Candidate:
    commit: str
    fail_to_pass: set[str]


def git(repo: Path, *arguments: str) -> bytes:
    return subprocess.run(["git", "-C", repo, *arguments], check=True, capture_output=True).stdout


def tree(repo: Path, commit: str) -> Files:
    with tarfile.open(fileobj=io.BytesIO(git(repo, "archive", commit))) as tar:
        return {it.name: (it, file.read()) for it in tar if it.isfile() and (file := tar.extractfile(it))}


def sides(repo: Path, commit: str) -> tuple[bytes, bytes] | None:
    """The parent with the commit's tests, and the commit, as tar files. None if it is no candidate."""
    changed = git(repo, "diff", "--name-only", "--no-renames", f"{commit}^", commit).decode().splitlines()
    tests = [path for path in changed if IS_TEST.search(path)]
    if not tests or not any(path.endswith(".py") and path not in tests for path in changed):
        return None
    after = tree(repo, commit)
    before = {path: file for path, file in tree(repo, f"{commit}^").items() if path not in tests}
    before.update({path: after[path] for path in tests if path in after})
    return packed(before), packed(after)


def packed(files: Files) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for member, content in files.values():
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def passing(image: str, files: bytes, tests: list[str] | None = None) -> set[str]:
    command = ["docker", "run", "--rm", "-i", "--network", "none", image, "sh", "-c", PYTEST, "sh", *(tests or [])]
    report = subprocess.run(command, input=files, capture_output=True, check=False).stdout
    cases = ElementTree.fromstring(report).iter("testcase") if report.strip() else iter([])
    return {
        f"{case.get('classname')}::{case.get('name')}"
        for case in cases
        if not any(child.tag in ("failure", "error", "skipped") for child in case)
    }


def mine(repo: Path, image: str, commits: int) -> list[Candidate]:
    candidates = []
    for commit in git(repo, "rev-list", "--no-merges", "--min-parents=1", f"-n{commits}", "HEAD").decode().split():
        if both := sides(repo, commit):
            before, after = (passing(image, side) for side in both)
            candidates.append(Candidate(commit, after - before))
    return candidates


def repeats(repo: Path, image: str, candidate: Candidate) -> bool:
    """Whether any of its deciding tests passes a second time. One with the time in its name does not."""
    return bool(candidate.fail_to_pass & passing(image, packed(tree(repo, candidate.commit))))
