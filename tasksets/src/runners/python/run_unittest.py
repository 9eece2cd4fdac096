"""Runs unittest on a selection, and reports each step as it happens."""

from __future__ import annotations

import importlib
import os
import sys
import traceback
import unittest
from typing import Any, Iterator

from retro_guard import LONGEST_MESSAGE, WORKSPACE, Report, Selection, altered_since, read_request, runner_parts, seal


class Result(unittest.TestResult):
    def __init__(self, report: Report, ids: dict[int, str]) -> None:
        super().__init__()
        self.report, self.ids = report, ids
        self.status = self.message = ""

    def startTest(self, test: unittest.TestCase) -> None:
        self.status, self.message = "skipped", ""
        self.report.say("began", subject=self.ids[id(test)])

    def stopTest(self, test: unittest.TestCase) -> None:
        self.report.say("ended", subject=self.ids[id(test)], status=self.status, message=self.message)

    def addSuccess(self, test: unittest.TestCase) -> None:
        self.status = "failed" if self.status == "failed" else "passed"

    def addError(self, test: unittest.TestCase, err: Any) -> None:
        self.status, self.message = "failed", "".join(traceback.format_exception(*err))[-LONGEST_MESSAGE:]

    addFailure = addError

    def addSubTest(self, test: unittest.TestCase, subtest: unittest.TestCase, err: Any) -> None:
        if err is not None:
            self.addError(test, err)


def cases(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for member in suite:
        yield from cases(member) if isinstance(member, unittest.TestSuite) else [member]


def load(path: str) -> unittest.TestSuite:
    """Imports the file as a part of the outermost package that it is in."""
    folder, name = os.path.split(WORKSPACE + path[: -len(".py")])
    while os.path.exists(f"{folder}/__init__.py"):
        folder, package = os.path.split(folder)
        name = f"{package}.{name}"
    if folder not in sys.path:
        sys.path.insert(0, folder)
    # Two folders may each have a file of this name.
    if getattr(sys.modules.get(name), "__file__", WORKSPACE + path) != WORKSPACE + path:
        del sys.modules[name]
    return unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(name))


def main() -> None:
    request = read_request()
    seal(request).runner_is_loading = False
    report, selection, original = Report(request["nonce"]), Selection(request), dict(runner_parts())
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.chdir(WORKSPACE + request["folder"])

    chosen, ids = [], {}
    for path in sorted(selection.files):
        report.say("began", subject=path)
        try:
            for case in cases(load(path)):
                ids[id(case)] = "::".join([path, *case.id().split(".")[-2:]])
                chosen += [case] if selection.has(ids[id(case)]) else []
            report.say("left", subject=path)
        except Exception as error:
            status = "skipped" if isinstance(error, unittest.SkipTest) else "failed"
            report.say("uncollected", subject=path, status=status, message=traceback.format_exc()[-LONGEST_MESSAGE:])
    unittest.TestSuite(chosen).run(Result(report, ids))
    report.say("finished", altered=sorted(altered_since(original)))
    # Threads that tests left behind would keep the process alive.
    os._exit(0)


main()
