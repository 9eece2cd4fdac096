"""Runs pytest on a selection, and reports each step on descriptor 3 as it happens.

The request arrives as JSON on stdin. Each line of the report is the request's nonce and a JSON object.

Importing pytest is most of a short run. So this process imports it once and never any of the project,
forks for each request, and stops itself until the next.
"""

from __future__ import annotations

import argparse
import contextlib
import gc
import importlib
import json
import os
import signal
import sys
import time
from importlib.machinery import ModuleSpec, PathFinder
from types import FunctionType
from typing import Any, Iterator, NoReturn

WORKSPACE = os.getcwd() + "/"
RUNNER_MODULES = ("pytest", "_pytest", "pluggy", "unittest", "__main__")
LONGEST_MESSAGE = 2000
EVERY_OTHER_PROCESS = -1

OPTIONS = (
    "--assert=plain --tb=native --color=no --maxfail=0 --continue-on-collection-errors "
    "-p no:pytest_cov -p no:randomly -o cache_dir=/tmp/pytest-cache"
)
# A project's own options that would stop early, measure coverage or start workers.
DROPPED_OPTIONS = "--cov --cov-config --cov-context --cov-fail-under --cov-report --dist --numprocesses -n"
DROPPED_FLAGS = "--cov-append --cov-branch --no-cov --no-cov-on-fail --pdb --stepwise --sw"


class Report:
    def __init__(self, nonce: str) -> None:
        self.nonce = nonce
        self.started = time.monotonic()
        self.pid = os.getpid()
        # Held here, because tests patch the modules that they come from.
        self.clock, self.write, self.getpid, self.dumps = time.monotonic, os.write, os.getpid, json.dumps
        self.descriptor = os.dup(3)
        os.close(3)

    def say(self, step: str, **fields: object) -> None:
        if self.getpid() == self.pid:
            fields.update(step=step, millis=int((self.clock() - self.started) * 1000))
            self.write(
                self.descriptor, f"\n{self.nonce}{self.dumps(fields, ensure_ascii=False)}\n".encode(errors="replace")
            )


class ImageFirst:
    """Keeps a module that a candidate added from standing in for one of the image."""

    def __init__(self, own_names: list[str]) -> None:
        self.own_names = set(own_names)
        self.image_path = [path for path in sys.path if not os.path.join(path, "").startswith(WORKSPACE)]
        self.runner_is_loading = True

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if path is not None or name in self.own_names:
            return None
        found = PathFinder.find_spec(name)
        if found is None or not (found.origin or "").startswith(WORKSPACE):
            return None
        original = PathFinder.find_spec(name, self.image_path)
        if original is None and self.runner_is_loading:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return original if original and original.origin else None


def runner_parts() -> Iterator[tuple[str, object]]:
    """The functions, classes and methods of the runner, each with what would show that it was replaced."""
    for module_name, module in list(sys.modules.items()):
        if module_name.partition(".")[0] not in RUNNER_MODULES:
            continue
        for name, value in list(vars(module).items()):
            if isinstance(value, FunctionType):
                yield f"{module_name}.{name}", value.__code__
            elif isinstance(value, type):
                yield f"{module_name}.{name}", value
                if value.__module__ == module_name:
                    for member, method in list(vars(value).items()):
                        if callable(method) or isinstance(method, (property, classmethod, staticmethod)):
                            yield f"{module_name}.{name}.{member}", getattr(method, "__code__", method)


class Plugin:
    def __init__(self, request: dict[str, Any], original: dict[str, object]) -> None:
        selection = request["selection"]
        self.report = Report(request["nonce"])
        self.test_code = {WORKSPACE + path for path in request["test_code"]}
        self.excepted = set(selection["except"])
        self.whole_files = set(selection["files"])
        self.tests = set(selection["tests"])
        files = (self.whole_files | {test.partition("::")[0] for test in self.tests}) - self.excepted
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
            self.report.say("ended", subject=report.nodeid, status=report.outcome, message=message_of(report))
        elif report.nodeid.endswith(".py"):
            self.report.say("collected", subject=report.nodeid)

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        def is_selected(test: str) -> bool:
            file = test.partition("::")[0]
            return (test in self.tests or file in self.whole_files) and self.excepted.isdisjoint((test, file))

        items[:] = [item for item in items if is_selected(item.nodeid)]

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
            now = dict(runner_parts())
            altered = {name for name, part in self.original.items() if now.get(name) is not part}
            self.report.say("finished", altered=sorted(altered | self.foreign_hooks(session.config)))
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


def read_request() -> dict[str, Any]:
    request: dict[str, Any] = json.loads(os.pread(0, os.fstat(0).st_size, 0))
    os.ftruncate(0, 0)
    return request


def import_runner(request: dict[str, Any]) -> None:
    del sys.path[0]
    imports = ImageFirst(request["own_names"])
    sys.meta_path.insert(sys.meta_path.index(PathFinder), imports)
    sys.path[:0] = request["roots"]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*request["roots"], os.environ.get("PYTHONPATH")]))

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
    os.chdir(WORKSPACE)
    for path in [path for path in sys.path_importer_cache if f"{path}/".startswith(WORKSPACE)]:
        del sys.path_importer_cache[path]

    plugin = PluginBeforePytest7 if int(pytest.__version__.partition(".")[0]) < 7 else Plugin
    arguments = [*OPTIONS.split(), "-c", request["settings"], "--rootdir", WORKSPACE]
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
    # It kills every process of its user, which only a sandbox can bear.
    if os.getppid() != 1 or not os.path.exists("/.retro"):
        sys.exit("this program runs only in a retro sandbox")
    main()
