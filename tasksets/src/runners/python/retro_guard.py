"""What the Python drivers share: the request, the report, and a watch on the runner.

The request arrives as JSON on stdin. Each line of the report, on descriptor 3, is its nonce and a JSON object.
"""

from __future__ import annotations

import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import FunctionType
from typing import Any, Iterator

WORKSPACE = "/sandbox/repo/"
RUNNER_MODULES = ("pytest", "_pytest", "pluggy", "unittest", "__main__", __name__)
LONGEST_MESSAGE = 2000


def read_request() -> dict[str, Any]:
    request: dict[str, Any] = json.loads(os.pread(0, os.fstat(0).st_size, 0))
    os.ftruncate(0, 0)
    return request


class Selection:
    def __init__(self, request: dict[str, Any]) -> None:
        self.units, self.tests, self.excepted = (set(request["selection"][key]) for key in ("units", "tests", "except"))
        self.files: set[str] = (self.units | {test.partition("::")[0] for test in self.tests}) - self.excepted

    def has(self, test: str) -> bool:
        file = test.partition("::")[0]
        return (test in self.tests or file in self.units) and self.excepted.isdisjoint((test, file))


class Report:
    def __init__(self, nonce: str) -> None:
        self.nonce = nonce
        self.pid = os.getpid()
        # Held here, because tests patch the modules that they come from.
        self.write, self.getpid, self.dumps = os.write, os.getpid, json.dumps
        self.descriptor = os.dup(3)
        os.close(3)

    def say(self, step: str, **fields: object) -> None:
        if self.getpid() == self.pid:
            fields.update(step=step)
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


def altered_since(original: dict[str, object]) -> set[str]:
    now = dict(runner_parts())
    return {name for name, part in original.items() if now.get(name) is not part}


def seal(request: dict[str, Any]) -> ImageFirst:
    """Puts the project on the import path, behind the image for any name that the reference lacks."""
    del sys.path[0]
    imports = ImageFirst(request["own_names"])
    sys.meta_path.insert(sys.meta_path.index(PathFinder), imports)
    sys.path[:0] = request["roots"]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*request["roots"], os.environ.get("PYTHONPATH")]))
    return imports
