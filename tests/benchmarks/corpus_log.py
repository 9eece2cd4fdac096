"""What the logs of every host share in corpus.py: a clock, counts and made-up text."""

from __future__ import annotations

import base64
import json
import os
import random
import uuid
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Pools = dict[str, list[str]]

WORDS = """account adapter audit backoff batch buffer cache checkout client column config
cursor decode digest encode entry event export filter handler header index invoice job key
ledger limit loader lock metric migrate node offset order packet page parser payload policy
pool query queue quota reader record refund region render report request resolver retry
route row schema scope session shard signal socket state store stream task tenant timer
token trace upload user validate value view window worker writer""".split()  # noqa: SIM905
GLUE = "the a to of in and that with for when from each is should now it this so".split()  # noqa: SIM905
FOREIGN = [
    "日本語のコメントも残してください",
    "请保持接口不变",
    "проверь граничные случаи",
    "größere Änderungen später",
    "¿añadimos más pruebas?",
    "한글 경로도 확인",
    "تحقق من الترميز",
    "✅ 🚀 👩‍💻",
    "naïve re\u0301sume\u0301 → café",
]
ASKS = [
    "add {a} support to the {b} module",
    "explain how {a} reaches the {b}",
    "write tests for {a}_{b}",
    "refactor the {a} {b} into its own file",
    "make the {a} {b} faster",
    "looks good, now document the {a}",
    "commit this",
]
REJECTS = [
    "no, I meant the {a}, not the {b}",
    "that's wrong, the {a} must stay as it was",
    "undo that change to {a}",
    "you broke the {a} tests",
    "still failing on {a}_{b}",
]
CODE = {
    "py": [
        "def {a}_{b}(self, {c}, limit={n}):",
        '    {a} = self.{b}.get("{c}", {n})',
        "    if {a} is None or len({b}) > {n}:",
        "        return {a}_{b}({c})",
        "from src.{a} import {b}_{c}",
        '        raise ValueError(f"bad {a}: {{{b}!r}}")',
    ],
    "ts": [
        "export async function {a}_{b}({c}: string) {{",
        "  const {a} = await {b}.{c}({n});",
        '  if (!{a}) throw new Error("{b} {c}\\n");',
        "}}",
        'import {{ {a} }} from "./{b}";',
    ],
    "rs": [
        "pub fn {a}_{b}(&mut self, {c}: &[u8]) -> Result<usize> {{",
        "}}",
        "    let {a} = self.{b}.{c}({n})?;",
        '    debug!("{a} {{}}", {b});',
        "use crate::{a}::{b};",
    ],
    "go": [
        "func (s *Server) {a}_{b}({c} string) error {{",
        "\t{a}, err := s.{b}.{c}(ctx, {n})",
        '\t\treturn fmt.Errorf("{a} {b}: %w", err)',
        "\tif err != nil {{",
        "}}",
    ],
    "log": [
        "test {a}::{b}_{c} ... \x1b[32mok\x1b[0m ({n} ms)",
        "src/{a}/{b}.txt:{n}: {c}",
        "{h} {a}: update {b} {c}",
        "INFO {a}.{b} id={h} {c}={n}",
        "  ✓ {a} {b} {c}",
    ],
}
TEST = {"py": "pytest -q", "ts": "npm test", "rs": "cargo test", "go": "go test ./..."}
B62 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def fill(rng: random.Random, template: str) -> str:
    a, b, c = rng.choices(WORDS, k=3)
    return template.format(a=a, b=b, c=c, n=rng.randrange(2000), h=f"{rng.getrandbits(40):010x}")


def line_pools(rng: random.Random) -> Pools:
    def line(templates: list[str]) -> str:
        tail = "  # " + rng.choice(FOREIGN) if rng.random() < 0.01 else ""
        return fill(rng, rng.choice(templates)) + tail

    return {kind: [line(t) for _ in range(30000)] for kind, t in CODE.items()}


class Log:
    """One JSONL file, with a clock and text helpers."""

    def __init__(self, rng: random.Random, pools: Pools, cwd: str, lang: str, start: datetime) -> None:
        self.rng, self.pools, self.cwd, self.lang, self.now = rng, pools, cwd, lang, start
        self.rows: list[bytes] = []
        self.size = 0
        self.count: Counter[str] = Counter()
        self.tokens: Counter[str] = Counter()
        self.context = rng.randrange(12000, 22000)
        self.files = [f"{cwd}/src/{w}.{lang}" for w in rng.sample(WORDS, 12)]

    def put(self, row: Json) -> None:
        self.rows.append(dumps(row).encode() + b"\n")
        self.size += len(self.rows[-1])

    def tick(self, mean_seconds: float = 2.0) -> str:
        self.now += timedelta(milliseconds=1 + int(self.rng.expovariate(1 / mean_seconds) * 1000))
        return self.now.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def uuid(self) -> str:
        return str(uuid.UUID(int=self.rng.getrandbits(128), version=4))

    def ident(self, prefix: str) -> str:
        return prefix + "".join(self.rng.choices(B62, k=22))

    def blob(self, size: int) -> str:
        return base64.b64encode(self.rng.randbytes(size)).decode()

    def lines(self, kind: str, median: int) -> list[str]:
        n = min(2000, 1 + int(median * self.rng.lognormvariate(0, 1.1)))
        return self.rng.choices(self.pools[kind], k=n)

    def code(self, median: int) -> str:
        return "\n".join(self.lines(self.lang, median))

    def prose(self, median: int) -> str:
        n = 3 + int(median * self.rng.lognormvariate(0, 0.8))
        text = " ".join(self.rng.choices(WORDS + GLUE * 4, k=n)).capitalize() + "."
        return text + " " + self.rng.choice(FOREIGN) if self.rng.random() < 0.1 else text

    def prompt(self) -> str:
        rng = self.rng
        rejected = self.count["user_turns"] > 0 and rng.random() < 0.12
        self.count.update(user_turns=1, rejections=int(rejected))
        text = fill(rng, rng.choice(REJECTS if rejected else ASKS))
        if rng.random() < 0.5:
            text += ". " + self.prose(18)
        if rng.random() < 0.15:
            text += " " + rng.choice(FOREIGN)
        if rng.random() < 0.08:
            text += "\n\n" + "\n".join(self.lines("log", 25))
        return text

    def shell(self) -> tuple[str, str, bool]:
        """Returns command, output, failed."""
        command = self.rng.choice(
            [TEST[self.lang]] * 3
            + ["git status", "git diff --stat", "git log --oneline", fill(self.rng, "rg -n {a} src")]
        )
        output, failed = "\n".join(self.lines("log", 22)), self.rng.random() < 0.13
        return command, output + (fill(self.rng, "\nerror: {a}_{b} failed") if failed else ""), failed

    def steps(self) -> int:
        return min(120, int(6 * self.rng.lognormvariate(0, 1.0)))

    def save(self, path: Path, cut_short: bool = False) -> None:
        if cut_short:
            self.rows.append(b'{"timestamp":"' + self.tick().encode()[:13])
            self.count["malformed_rows"] += 1
        path.parent.mkdir(parents=True, exist_ok=True)
        self.size = path.write_bytes(b"".join(self.rows))
        os.utime(path, (self.now.timestamp(), self.now.timestamp()))
