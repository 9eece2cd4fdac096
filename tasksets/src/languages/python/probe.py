"""Checks that an image has the runner, and reports on descriptor 3 where it holds a copy of the project.

The arguments are the runner and the project's modules.
"""

from __future__ import annotations

import importlib.util
import os
import re
import sys
import sysconfig

NOT_SEARCHED = {"/dev", "/proc", "/sandbox", "/sys", "/usr/include", "/usr/share/zoneinfo"}
CACHES = ("/.cache/pip", "/.cache/uv", "/pypoetry/artifacts", "/pypoetry/cache", "/apt/archives", "conda/pkgs")
ARCHIVES = (".conda", ".deb", ".egg", ".tar", ".tar.bz2", ".tar.gz", ".tar.xz", ".tgz", ".whl", ".zip")
VENDOR_FOLDERS = {"_vendor", "_vendored", "extern", "vendor", "vendored"}
CHECKOUT_MARKS = (".git", "pyproject.toml", "setup.cfg", "setup.py")

RUNNER, *MODULES = sys.argv[1:]
STANDARD_LIBRARY = sysconfig.get_path("stdlib")
IN_USE = [os.path.realpath(path) for path in (sys.prefix, sys.executable, STANDARD_LIBRARY)]

hide: set[str] = set()
vendored: set[str] = set()
rewrite: dict[str, str] = {}
packages = {re.sub(r"[-_./]+", "-", module).lower() for module in MODULES}
archives: list[str] = []


def read(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def hide_all_but_python(path: str) -> None:
    """A checkout may hold the very environment that the tests run in."""
    if not any(f"{used}/".startswith(f"{path}/") for used in IN_USE):
        hide.add(path)
    elif path not in IN_USE:
        for name in os.listdir(path):
            hide_all_but_python(f"{path}/{name}")


def found_copy(root: str, copy: str) -> None:
    if os.path.basename(root) in VENDOR_FOLDERS:
        vendored.add(copy)
    elif not os.path.exists(f"{root}/__init__.py") and not re.search(r"/lib(64)?/python[\d.]+(/lib-dynload)?$", root):
        hide.add(copy)
        for checkout in (root, os.path.dirname(root)):
            if len(checkout) > 1 and any(os.path.exists(f"{checkout}/{mark}") for mark in CHECKOUT_MARKS):
                hide_all_but_python(checkout)


def found_metadata(folder: str) -> None:
    """Its description can hold a changelog. Its headers stay, for code that asks for its own version."""
    listed = (read(f"{folder}/RECORD") + read(f"{folder}/top_level.txt")).splitlines()
    if any(re.match(rf"{re.escape(module)}($|[/.])", line) for module in MODULES for line in listed):
        packages.add(re.sub(r"[_.]+", "-", os.path.splitext(os.path.basename(folder))[0].split("-")[0]).lower())
        for path in (f"{folder}/METADATA", f"{folder}/PKG-INFO"):
            if os.path.isfile(path):
                rewrite[path] = "".join(re.findall(r"(?m)^(?:Metadata-Version|Name|Version): .*\n", read(path))[:3])


def look_in(folder: str, folders: list[str], files: list[str]) -> None:
    if folder.endswith(CACHES) or folder.endswith("/.git") or ("HEAD" in files and "objects" in folders):
        hide.add(folder)
    elif folder.endswith((".dist-info", ".egg-info")):
        found_metadata(folder)
    archives.extend(f"{folder}/{name}" for name in files if name.endswith(ARCHIVES))
    if folder == "/usr/share/doc":
        archives.extend(f"{folder}/{name}" for name in folders)

    for module in MODULES:
        if folder.endswith(f"/{module}") and any(name.startswith("__init__.") for name in files):
            found_copy(folder[: -len(module) - 1], folder)
        namespace, _, name = f"/{module}".rpartition("/")
        home = folder[: -len("/__pycache__")] if folder.endswith("/__pycache__") else folder
        if home.endswith(namespace):
            for file in files:
                if file.startswith(f"{name}.") and file.endswith((".py", ".pyc", ".so")):
                    found_copy(home[: len(home) - len(namespace)], f"{folder}/{file}")


def main() -> None:
    if RUNNER == "pytest" and "_pytest" not in MODULES and importlib.util.find_spec("pytest") is None:
        sys.exit(f"{sys.executable} has no pytest")
    for folder, folders, files in os.walk("/"):
        folder = folder.rstrip("/")
        look_in(folder, folders, files)
        if folder in hide:
            folders.clear()
        elif folder == STANDARD_LIBRARY:
            folders[:] = [name for name in folders if name.endswith("-packages")]
        elif "__init__.py" in files and "__pycache__" in folders:
            folders.remove("__pycache__")
        folders[:] = [name for name in folders if f"{folder}/{name}" not in NOT_SEARCHED]

    names = "|".join(re.escape(package) for package in packages)
    of_the_project = re.compile(rf"(python3?-)?({names})(-v?\d|-doc$|-tar|-zip|$)")
    hide.update(
        path for path in archives if of_the_project.match(re.sub(r"[_.]+", "-", os.path.basename(path)).lower())
    )
    findings = [("hide", path, "") for path in hide] + [("vendored", path, "") for path in vendored]
    findings += [("rewrite", path, text) for path, text in rewrite.items()]
    with open(3, "w", errors="surrogateescape") as report:
        report.writelines(f"{field}\0" for finding in findings for field in finding)


main()
