"""Resolves and installs a project's requirements, with uv if it can be had and otherwise with pip.

It runs as root in the install's sandbox, and installs into the image's own interpreter.
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

TOOLS = "/opt/retro/tools"
PIP = [sys.executable, "-m", "pip"]
HAS_PIP = importlib.util.find_spec("pip") is not None
UV = shutil.which("uv", path=f"{TOOLS}/bin:{os.environ['PATH']}")
# uv's name for each of pip's settings. It reads none of those itself.
SETTINGS = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "trusted-host": "UV_INSECURE_HOST",
}


def run(*command: str) -> None:
    status = subprocess.call(command)
    if status != 0:
        name_file_host()
        sys.exit(status)


def name_file_host() -> None:
    """The default index keeps its files on a second host, which the user must allow too."""
    if not {"UV_INDEX_URL", "UV_DEFAULT_INDEX"} & set(os.environ):
        with contextlib.suppress(ImportError, AttributeError):
            index = importlib.import_module("pip._internal.models.index").PyPI
            os.write(3, f"{index.netloc} {index.file_storage_domain}\n".encode())


def adopt_pip_settings() -> None:
    listed = subprocess.run([*PIP, "config", "list"], capture_output=True, text=True).stdout if HAS_PIP else ""
    for name, variable in SETTINGS.items():
        in_files = re.findall(rf"(?m)^(?:global|install)\.{name}='(.*)'$", listed)
        value = os.environ.get(f"PIP_{name.upper().replace('-', '_')}") or "".join(in_files[-1:])
        if value:
            os.environ.setdefault(variable, value.replace("\\n", " ").strip())


def tools() -> None:
    if UV is None:
        run(*PIP, "install", "--quiet", "--only-binary=:all:", "--target", TOOLS, "uv")


def pins_by_pip(options: list[str]) -> list[str]:
    run(*PIP, "install", "--quiet", "--dry-run", "--ignore-installed", "--report", "/tmp/report.json", *options)
    chosen = json.loads(Path("/tmp/report.json").read_text())["install"]
    return [f"{package['metadata']['name']}=={package['metadata']['version']}" for package in chosen]


def resolve() -> None:
    """Leaves the versions in `pins.txt`. With no date, even the lock file is set aside."""
    date = os.environ.get("AS_OF")
    options = ["--constraint", "locked.txt"] if date else []
    if UV is None:
        pins = pins_by_pip([*options, "--requirement", "requirements.in"])
    else:
        options += ["--exclude-newer", date] if date else []
        plain = ["--quiet", "--no-header", "--no-annotate", "--python", sys.executable]
        run(UV, "pip", "compile", *plain, *options, "--output-file", "/tmp/pins.txt", "requirements.in")
        pins = Path("/tmp/pins.txt").read_text().splitlines()
    # A test tool may depend on the project itself, whose published release could hold the fix.
    own = Path("own.txt").read_text().split()
    pins = [pin for pin in pins if re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", pin)[0]).lower() not in own]
    Path("pins.txt").write_text("".join(f"{pin}\n" for pin in sorted(pins)))
    os.remove("requirements.in")
    os.remove("locked.txt")


def install() -> None:
    if UV is None:
        run(*PIP, "install", "--no-deps", "--ignore-installed", "--requirement", "pins.txt")
    else:
        options = ["--no-deps", "--compile-bytecode", "--link-mode=copy", "--break-system-packages"]
        run(UV, "pip", "install", *options, "--python", sys.executable, "--requirement", "pins.txt")
    # For code that asks for its own version.
    for name in Path("own.txt").read_text().split():
        site, stem = Path(sysconfig.get_path("purelib")), name.replace("-", "_")
        if not list(site.glob(f"{stem}-*-info")):
            (site / f"{stem}-0.0.0.dist-info").mkdir(parents=True)
            (site / f"{stem}-0.0.0.dist-info/METADATA").write_text(
                f"Metadata-Version: 2.1\nName: {name}\nVersion: 0.0.0\n"
            )


if UV is None and not HAS_PIP:
    sys.exit("error: the image has neither pip nor uv")
os.environ.update(
    PIP_BREAK_SYSTEM_PACKAGES="1",
    PIP_DISABLE_PIP_VERSION_CHECK="1",
    PIP_NO_CACHE_DIR="1",
    PIP_ROOT_USER_ACTION="ignore",
    UV_CACHE_DIR=f"{os.environ['TMPDIR']}/uv",
    UV_PYTHON_DOWNLOADS="never",
)
adopt_pip_settings()
{"tools": tools, "resolve": resolve, "install": install}[sys.argv[1]]()
