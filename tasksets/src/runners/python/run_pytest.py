"""Runs pytest on a selection, and reports each step as it happens.

Importing pytest is most of a short run. So this process imports it once and never any of the project,
forks for each request, and stops itself until the next.
"""

from __future__ import annotations

import argparse
import contextlib
import gc
import importlib
import os
import signal
import sys
from typing import Any, NoReturn

from retro_guard import LONGEST_MESSAGE, WORKSPACE, Report, Selection, altered_since, read_request, runner_parts, seal

EVERY_OTHER_PROCESS = -1

OPTIONS = (
    "--assert=plain --tb=native --color=no --maxfail=0 --continue-on-collection-errors "
    "-p no:pytest_cov -p no:randomly -o cache_dir=/tmp/pytest-cache"
)
# A project's own options that would stop early, measure coverage or start workers.
DROPPED_OPTIONS = "--cov --cov-config --cov-context --cov-fail-under --cov-report --dist --numprocesses -n"
DROPPED_FLAGS = "--cov-append --cov-branch --no-cov --no-cov-on-fail --pdb --stepwise --sw"


class Plugin:
    def __init__(self, request: dict[str, Any], original: dict[str, object]) -> None:
        self.report = Report(request["nonce"])
        self.test_code = {WORKSPACE + path for path in request["test_code"]}
        self.selection = Selection(request)
        files = self.selection.files
        folders = {path[:end] for path in files for end, character in enumerate(path) if character == "/"}
        self.wanted = files | folders | {f"{folder}/__init__.py" for folder in folders} | {"__init__.py"}
        self.original = original
        self.status = self.message = ""

    def pytest_load_initial_conftests(self, args: list[str]) -> None:
        dropped = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        for option in DROPPED_OPTIONS.split():
            dropped.add_argument(option, nargs="?")
        for flag in DROPPED_FLAGS.split():
            dropped.add_argument(flag, action="store_true")
        args[:] = dropped.parse_known_args(args)[1]

    def pytest_configure(self, config: Any) -> None:
        config.addinivalue_line("python_files", "tests.py")

    def pytest_ignore_collect(self, collection_path: object) -> bool | None:
        path = str(collection_path)
        return True if path.startswith(WORKSPACE) and path[len(WORKSPACE) :] not in self.wanted else None

    def pytest_collectstart(self, collector: Any) -> None:
        if collector.nodeid.endswith(".py"):
            self.report.say("began", subject=collector.nodeid)

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self.report.say("uncollected", subject=report.nodeid, status=report.outcome, message=message_of(report))
        elif report.nodeid.endswith(".py"):
            self.report.say("left", subject=report.nodeid)

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        items[:] = [item for item in items if self.selection.has(item.nodeid)]

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.status, self.message = "skipped", ""
        self.report.say("began", subject=nodeid)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if self.status == "failed":
            return
        if report.outcome == "failed":
            self.status, self.message = "failed", message_of(report)
        elif report.outcome == "skipped":
            self.status, self.message = "skipped", message_of(report)
        elif report.outcome == "passed" and report.when == "call":
            self.status, self.message = "passed", ""

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self.report.say("ended", subject=nodeid, status=self.status, message=self.message)

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        all_passed, some_failed, none_selected = 0, 1, 5
        if exitstatus in (all_passed, some_failed, none_selected):
            self.report.say(
                "finished", altered=sorted(altered_since(self.original) | self.foreign_hooks(session.config))
            )
            # Threads that tests left behind would keep the process alive.
            os._exit(0)

    def foreign_hooks(self, config: Any) -> set[str]:
        """The files with pytest hooks that belong neither to the image nor to the hidden tests."""
        callers = [caller for name, caller in vars(config.pluginmanager.hook).items() if name.startswith("pytest_")]
        hooks = [impl.function for caller in callers for impl in caller.get_hookimpls()]
        files = {getattr(getattr(hook, "__code__", None), "co_filename", "<native code>") for hook in hooks}
        files -= self.test_code | {__file__}
        return {f"hooks in {file}" for file in files if file.startswith((WORKSPACE, "/tmp/", "<"))}


class PluginBeforePytest7(Plugin):
    def pytest_ignore_collect(self, path: object) -> bool | None:
        return super().pytest_ignore_collect(path)


def message_of(report: Any) -> str:
    text: str = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
    return text[max(text.find(f'  File "{WORKSPACE}'), 0) :][-LONGEST_MESSAGE:]


def import_runner(request: dict[str, Any]) -> None:
    imports = seal(request)
    # Importing pytest makes no garbage, and looking for some takes a tenth of a short run.
    gc.disable()
    from _pytest.config import default_plugins

    for name in ("pytest", "unittest", "pdb", *(f"_pytest.{plugin}" for plugin in default_plugins)):
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
    imports.runner_is_loading = False


def run_tests(request: dict[str, Any], original: dict[str, object]) -> NoReturn:
    import pytest

    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # The tree has been laid out anew since the runner was imported.
    os.chdir(WORKSPACE + request["folder"])
    for path in [path for path in sys.path_importer_cache if f"{path}/".startswith(WORKSPACE)]:
        del sys.path_importer_cache[path]

    plugin = PluginBeforePytest7 if int(pytest.__version__.partition(".")[0]) < 7 else Plugin
    arguments = [*OPTIONS.split(), "-c", WORKSPACE + request["settings"], "--rootdir", WORKSPACE]
    status = pytest.main(arguments, plugins=[plugin(request, original)])
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def main() -> None:
    request = read_request()
    import_runner(request)
    original = dict(runner_parts())
    if any((getattr(module, "__file__", None) or "").startswith(WORKSPACE) for module in list(sys.modules.values())):
        # pytest depends on the project, so each tree needs an import of its own.
        run_tests(request, original)
    if os.getppid() != 1 or not os.path.exists("/.retro"):
        # The loop kills every process of its user, which only a sandbox of our own can bear.
        run_tests(request, original)

    while True:
        child = os.fork()
        if child == 0:
            os.setpgid(0, 0)
            run_tests(request, original)
        status = os.waitpid(child, 0)[1]
        if status != 0:
            os._exit(128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status))
        with contextlib.suppress(ProcessLookupError):
            os.kill(EVERY_OTHER_PROCESS, signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGSTOP)
        request = read_request()


if __name__ == "__main__":
    main()
