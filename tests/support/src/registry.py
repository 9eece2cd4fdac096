"""A package registry on loopback, for pip, Cargo, Go and npm at once.

It has one package, `helper`, which says its own version. It prints its port, and then each request's path.
With an argument, a request must carry that password.
"""

from __future__ import annotations

import base64
import hashlib
import io
import json
import sys
import tarfile
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

RELEASES = {"1.0.0": "2021-01-01T00:00:00Z", "1.1.0": "2023-01-01T00:00:00Z"}
GO_MODULE = "example.com/helper"
served: dict[str, tuple[str, bytes]] = {}


def zipped(files: dict[str, str]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return buffer.getvalue()


def tarred(files: dict[str, str]) -> bytes:
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def serve(path: str, content: object, kind: str = "application/json") -> bytes:
    body = content if isinstance(content, bytes) else json.dumps(content).encode()
    served[path] = (kind, body)
    return body


def python() -> None:
    for name in ("helper", "calc"):
        files = []
        for version, date in RELEASES.items():
            wheel, info = f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
            # As some test tools do, it depends on the project's own published release.
            needs = "Requires-Dist: calc\n" if name == "helper" else ""
            content = {
                f"{name}/__init__.py": f"VERSION = '{version}'\nPUBLISHED = True\n",
                f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
                f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
                f"{info}/RECORD": "",
            }
            serve(f"/files/{wheel}", zipped(content), "application/octet-stream")
            files.append({"filename": wheel, "url": f"/files/{wheel}", "hashes": {}, "upload-time": date})
        page = {"meta": {"api-version": "1.1"}, "name": name, "files": files}
        serve(f"/simple/{name}/", page, "application/vnd.pypi.simple.v1+json")


def cargo(url: str) -> None:
    lines = []
    for version, date in RELEASES.items():
        content = {
            f"helper-{version}/Cargo.toml": f'[package]\nname = "helper"\nversion = "{version}"\n',
            f"helper-{version}/src/lib.rs": f'pub const VERSION: &str = "{version}";\n',
        }
        digest = hashlib.sha256(serve(f"/crates/helper/{version}/download", tarred(content))).hexdigest()
        lines.append({"name": "helper", "vers": version, "deps": [], "features": {}, "cksum": digest, "pubtime": date})
    serve("/cargo/config.json", {"dl": f"{url}/crates"})
    serve("/cargo/he/lp/helper", "\n".join(map(json.dumps, lines)).encode())


def go() -> None:
    def checksum(files: dict[str, str]) -> str:
        listing = "".join(f"{hashlib.sha256(files[path].encode()).hexdigest()}  {path}\n" for path in sorted(files))
        return "h1:" + base64.b64encode(hashlib.sha256(listing.encode()).digest()).decode()

    manifest, folder = f"module {GO_MODULE}\n", f"{GO_MODULE}@v1.0.0"
    content = {f"{folder}/go.mod": manifest, f"{folder}/helper.go": 'package helper\n\nconst Version = "1.0.0"\n'}
    serve(f"/go/{GO_MODULE}/@v/v1.0.0.info", {"Version": "v1.0.0"})
    serve(f"/go/{GO_MODULE}/@v/v1.0.0.mod", manifest.encode())
    serve(f"/go/{GO_MODULE}/@v/v1.0.0.zip", zipped(content))
    sums = f"{GO_MODULE} v1.0.0 {checksum(content)}\n{GO_MODULE} v1.0.0/go.mod {checksum({'go.mod': manifest})}\n"
    serve("/go.sum", sums.encode())


def npm(url: str) -> None:
    versions = {}
    for version in RELEASES:
        manifest, path = {"name": "helper", "version": version}, f"/npm/helper/-/helper-{version}.tgz"
        content = {"package/package.json": json.dumps(manifest), "package/index.js": f"exports.VERSION = '{version}'"}
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(serve(path, tarred(content))).digest()).decode()
        serve(f"/integrity/{version}", integrity.encode())
        versions[version] = {**manifest, "dist": {"tarball": url + path, "integrity": integrity}}
    serve("/npm/helper", {"name": "helper", "dist-tags": {"latest": "1.1.0"}, "versions": versions, "time": RELEASES})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        print(self.path, flush=True)
        kind, body = served.get(self.path, ("text/plain", b""))
        given = base64.b64decode(self.headers.get("Authorization", "").partition(" ")[2]).decode().partition(":")[2]
        self.send_response(401 if sys.argv[1:] not in ([], [given]) else 200 if self.path in served else 404)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_: object) -> None:
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
python()
go()
cargo(f"http://127.0.0.1:{server.server_port}")
npm(f"http://127.0.0.1:{server.server_port}")
print(server.server_port, flush=True)
server.serve_forever()
