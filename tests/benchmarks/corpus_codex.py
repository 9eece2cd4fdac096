"""A Codex rollout, for corpus.py."""

from __future__ import annotations

import random
from datetime import datetime
from pathlib import Path

from corpus_log import WORDS, Json, Log, Pools, dumps

CODEX_KEYS = ("input_tokens", "cached_input_tokens", "output_tokens", "reasoning_output_tokens", "total_tokens")


class Codex(Log):
    def __init__(self, rng: random.Random, pools: Pools, cwd: str, lang: str, start: datetime) -> None:
        super().__init__(rng, pools, cwd, lang, start)
        stamp = f"{int(self.now.timestamp() * 1000):012x}"  # UUIDv7: time first
        self.id = f"{stamp[:8]}-{stamp[8:]}-7{self.uuid()[15:]}"
        self.model = self.rng.choice(["gpt-5.2-codex", "gpt-5.2"])
        self.repeats = self.rng.random() < 0.3

    def row(self, kind: str, payload: Json, wait: float = 1.5) -> None:
        self.put({"timestamp": self.tick(wait), "type": kind, "payload": payload})

    def message(self, role: str, text: str) -> None:
        part = "output_text" if role == "assistant" else "input_text"
        self.row("response_item", {"type": "message", "role": role, "content": [{"type": part, "text": text}]})

    def say(self, text: str, phase: str) -> None:
        self.row("event_msg", {"type": "agent_message", "message": text, "phase": phase})
        self.message("assistant", text)

    def usage(self, fresh: int) -> None:
        thought = self.rng.randrange(400)
        output, given = thought + self.rng.randrange(30, 400), self.context + fresh
        last = dict(zip(CODEX_KEYS, (given, self.context // 128 * 128, output, thought, given + output), strict=True))
        self.context = given + output if given < 230000 else 25000
        self.tokens.update(last)
        self.count["api_responses"] += 1
        for _ in range(1 + self.repeats):
            self.count["total_tokens_every_row"] += last["total_tokens"]
            self.row(
                "event_msg",
                {
                    "type": "token_count",
                    "info": {
                        "total_token_usage": dict(self.tokens),
                        "last_token_usage": last,
                        "model_context_window": 258400,
                    },
                    "rate_limits": {"limit_id": "codex", "primary": None, "secondary": None},
                },
                0.1,
            )

    def step(self) -> None:
        rng, call, failed = self.rng, self.ident("call_"), False
        self.row(
            "response_item",
            {
                "type": "reasoning",
                "summary": [],
                "content": None,
                "encrypted_content": "gAAAAA" + self.blob(rng.randrange(500, 2200)),
            },
        )
        if rng.random() < 0.25:
            self.say(self.prose(20), "commentary")
        path = rng.choice(self.files)
        if rng.random() < 0.2:
            diff = "@@\n" + "\n".join(rng.choice("+- ") + line for line in self.lines(self.lang, 14))
            out = f"Success. Updated the following files:\nM {path}\n"
            self.row(
                "response_item",
                {
                    "type": "custom_tool_call",
                    "status": "completed",
                    "call_id": call,
                    "name": "apply_patch",
                    "input": f"*** Begin Patch\n*** Update File: {path}\n{diff}\n*** End Patch",
                },
            )
            self.row(
                "event_msg",
                {
                    "type": "patch_apply_end",
                    "call_id": call,
                    "stdout": out,
                    "stderr": "",
                    "success": True,
                    "changes": {path: {"type": "update", "unified_diff": diff, "move_path": None}},
                },
            )
            self.row(
                "response_item",
                {
                    "type": "custom_tool_call_output",
                    "call_id": call,
                    "output": dumps({"output": out, "metadata": {"exit_code": 0, "duration_seconds": 0.1}}),
                },
            )
        else:
            command, out, failed = self.shell() if rng.random() < 0.55 else (f"cat {path}", self.code(70), False)
            self.row(
                "response_item",
                {
                    "type": "function_call",
                    "name": "exec_command",
                    "arguments": dumps({"cmd": command, "workdir": self.cwd}),
                    "call_id": call,
                },
            )
            self.row(
                "response_item",
                {
                    "type": "function_call_output",
                    "call_id": call,
                    "output": f"Chunk ID: {rng.getrandbits(24):06x}\nWall time: {rng.random():.4f} seconds\n"
                    f"Process exited with code {int(failed)}\nOriginal token count: {len(out) // 4}\nOutput:\n{out}",
                },
            )
        self.count.update(tool_calls=1, tool_errors=int(failed))
        self.usage(len(out) // 4)

    def write(self, home: Path, budget: float) -> tuple[Path, Json]:
        start = self.now
        self.row(
            "session_meta",
            {
                "id": self.id,
                "timestamp": self.tick(0.01),
                "cwd": self.cwd,
                "originator": "codex_cli_rs",
                "cli_version": "0.117.0",
                "source": "cli",
                "model_provider": "openai",
                "base_instructions": {"text": " ".join(WORDS * 20)},
                "git": {"commit_hash": f"{self.rng.getrandbits(160):040x}", "branch": "main"},
            },
            0.01,
        )
        self.message("developer", f"<permissions instructions>{self.prose(150)}</permissions instructions>")
        self.message(
            "user", f"<environment_context>\n  <cwd>{self.cwd}</cwd>\n  <shell>bash</shell>\n</environment_context>"
        )
        while self.size < budget or not self.count["user_turns"]:
            turn, text = self.uuid(), self.prompt()
            self.row("event_msg", {"type": "task_started", "turn_id": turn, "model_context_window": 258400}, 90)
            began = self.now
            self.row(
                "turn_context",
                {
                    "turn_id": turn,
                    "cwd": self.cwd,
                    "approval_policy": "on-request",
                    "sandbox_policy": {"type": "workspace-write"},
                    "model": self.model,
                    "effort": "medium",
                },
            )
            self.message("user", text)
            self.row("event_msg", {"type": "user_message", "message": text, "images": []})
            if not self.tokens:
                self.row("event_msg", {"type": "token_count", "info": None, "rate_limits": None})
            for _ in range(2 * self.steps()):
                if self.size < budget:
                    self.step()
            answer = self.prose(70)
            self.say(answer, "final_answer")
            self.usage(len(text) // 4)
            self.row(
                "event_msg",
                {
                    "type": "task_complete",
                    "turn_id": turn,
                    "last_agent_message": answer,
                    "duration_ms": int((self.now - began).total_seconds() * 1000),
                },
            )
        return home / f".codex/sessions/{start:%Y/%m/%d}/rollout-{start:%Y-%m-%dT%H-%M-%S}-{self.id}.jsonl", {}
