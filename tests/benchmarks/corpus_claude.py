"""A Claude Code session and its subagents, for corpus.py."""

from __future__ import annotations

import random
import re
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any

from corpus_log import WORDS, Json, Log, Pools, dumps, fill

CLAUDE_KEYS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")
TOOLS = {
    "Bash": 32,
    "Read": 28,
    "Edit": 18,
    "Grep": 8,
    "Glob": 3,
    "Write": 4,
    "TodoWrite": 4,
    "Agent": 1.5,
    "Skill": 1.5,
}


class Claude(Log):
    def __init__(
        self, rng: random.Random, pools: Pools, cwd: str, lang: str, start: datetime, parent: Claude | None = None
    ) -> None:
        super().__init__(rng, pools, cwd, lang, start)
        self.id: str = parent.id if parent else self.uuid()
        self.agent = f"a{self.rng.getrandbits(64):016x}" if parent else None
        self.model = (
            "claude-haiku-4-5-20251001"
            if parent
            else self.rng.choice(["claude-sonnet-4-5-20250929", "claude-opus-4-5-20251101"])
        )
        self.partial_usage = self.rng.random() < 0.3
        self.last: str | None = None
        self.children: list[Claude] = []
        self.pending = 0

    def row(self, kind: str, body: Json, wait: float = 2.0, **extra: Any) -> None:
        head: Json = {"parentUuid": self.last, "isSidechain": bool(self.agent)}
        if self.agent:
            head["agentId"] = self.agent
        self.last = self.uuid()
        # Assistant rows put "type" after the message, as the real writer does.
        middle = {**body, "type": kind} if kind == "assistant" else {"type": kind, **body}
        self.put(
            {
                **head,
                **middle,
                "uuid": self.last,
                "timestamp": self.tick(wait),
                **extra,
                "userType": "external",
                "entrypoint": "cli",
                "cwd": self.cwd,
                "sessionId": self.id,
                "version": "2.1.96",
                "gitBranch": "main",
            }
        )

    def user(self, content: str | list[Json], wait: float = 1.0, **extra: Any) -> None:
        self.row("user", {"message": {"role": "user", "content": content}}, wait, **extra)

    def respond(self, blocks: list[Json], stop: str) -> list[str | None]:
        """One API response: a row per block, each repeating the usage. Returns row uuids."""
        rng = self.rng
        if rng.random() < 0.35:
            thinking = {"type": "thinking", "thinking": self.prose(60), "signature": self.blob(rng.randrange(200, 900))}
            blocks = [thinking, *blocks]
        fresh, output = self.pending + rng.randrange(40, 300), 10 + len(dumps(blocks)) // 4
        final = dict(zip(CLAUDE_KEYS, (rng.randrange(1, 12), fresh, self.context, output), strict=True))
        self.context, self.pending = self.context + fresh, output
        self.tokens.update(final, total_tokens=sum(final.values()))
        self.count["api_responses"] += 1
        message_id, request_id, uuids = self.ident("msg_01"), self.ident("req_01"), []
        for i, block in enumerate(blocks):
            last, usage = i == len(blocks) - 1, dict(final)
            if self.partial_usage and not last:
                usage["output_tokens"] = 2
            self.count.update(
                assistant_rows=1,
                total_tokens_every_row=sum(usage.values()),
                output_tokens_first_row=usage["output_tokens"] if i == 0 else 0,
            )
            cache = {"ephemeral_5m_input_tokens": fresh, "ephemeral_1h_input_tokens": 0}
            self.row(
                "assistant",
                {
                    "message": {
                        "model": self.model,
                        "id": message_id,
                        "type": "message",
                        "role": "assistant",
                        "content": [block],
                        "stop_reason": stop if last else None,
                        "stop_sequence": None,
                        "usage": {**usage, "cache_creation": cache, "service_tier": "standard"},
                    },
                    "requestId": request_id,
                },
            )
            uuids.append(self.last)
        return uuids

    def tool(self, name: str) -> tuple[Json, str | list[Json], str | Json, bool]:
        """Returns input, result content, toolUseResult, is_error."""
        rng, path = self.rng, self.rng.choice(self.files)
        if name == "Bash":
            command, out, failed = self.shell()
            args = {"command": command, "description": self.prose(3)}
            if failed:
                return args, "Exit code 1\n" + out, "Error: Exit code 1\n" + out, True
            return args, out, {"stdout": out, "stderr": "", "interrupted": False, "isImage": False}, False
        if name == "Read" and rng.random() < 0.004:
            data = self.blob(rng.randrange(40000, 400000))
            image = {"type": "image", "source": {"type": "base64", "data": data, "media_type": "image/png"}}
            return (
                {"file_path": self.cwd + "/shot.png"},
                [image],
                {"type": "image", "file": {"base64": data, "type": "image/png"}},
                False,
            )
        if name == "Read":
            lines = self.lines(self.lang, 60)
            return (
                {"file_path": path},
                "\n".join(f"{i:6}→{line}" for i, line in enumerate(lines, 1)),
                {
                    "type": "text",
                    "file": {
                        "filePath": path,
                        "content": "\n".join(lines),
                        "numLines": len(lines),
                        "startLine": 1,
                        "totalLines": len(lines),
                    },
                },
                False,
            )
        if name == "Edit":
            old, new = self.lines(self.lang, 4), self.lines(self.lang, 6)
            args = {"file_path": path, "old_string": "\n".join(old), "new_string": "\n".join(new)}
            if rng.random() < 0.05:
                why = "String to replace not found in file."
                return args, f"<tool_use_error>{why}</tool_use_error>", "Error: " + why, True
            hunk = {
                "oldStart": 1,
                "oldLines": len(old),
                "newStart": 1,
                "newLines": len(new),
                "lines": ["-" + line for line in old] + ["+" + line for line in new],
            }
            return (
                args,
                f"The file {path} has been updated successfully.",
                {
                    "filePath": path,
                    "oldString": args["old_string"],
                    "newString": args["new_string"],
                    "originalFile": args["old_string"] + "\n" + self.code(90),
                    "structuredPatch": [hunk],
                    "userModified": False,
                    "replaceAll": False,
                },
                False,
            )
        if name == "Write":
            body = self.code(50)
            return (
                {"file_path": path, "content": body},
                f"File created successfully at: {path}",
                {"type": "create", "filePath": path, "content": body, "structuredPatch": []},
                False,
            )
        if name in ("Grep", "Glob"):
            hits = rng.sample(self.files, rng.randrange(8))
            return (
                {"pattern": rng.choice(WORDS) if name == "Grep" else "**/*." + self.lang},
                "\n".join(hits) or "No files found",
                {"filenames": hits, "numFiles": len(hits)},
                False,
            )
        if name == "TodoWrite":
            todos = [{"content": self.prose(4), "status": "pending", "activeForm": self.prose(3)} for _ in range(4)]
            return (
                {"todos": todos},
                "Todos have been modified successfully.",
                {"oldTodos": [], "newTodos": todos},
                False,
            )
        if name == "Skill":
            self.count["skill_calls"] += 1
            skill = rng.choice(["review", "commit", "debug"])
            return {"skill": skill}, "Launching skill: " + skill, {"success": True, "commandName": skill}, False
        self.count["agent_calls"] += 1
        child, task = Claude(rng, self.pools, self.cwd, self.lang, self.now, parent=self), self.prose(50)
        child.user(task)
        child.work(2 + min(25, self.steps()), float("inf"))
        self.children.append(child)
        answer = [{"type": "text", "text": self.prose(150)}]
        return (
            {"subagent_type": "Explore", "description": fill(rng, "Trace {a} {b}"), "prompt": task},
            answer,
            {"status": "completed", "agentId": child.agent, "content": answer},
            False,
        )

    def total_size(self) -> int:
        return self.size + sum(c.size for c in self.children)

    def work(self, steps: int, budget: float) -> None:
        rng = self.rng
        tools = {k: w for k, w in TOOLS.items() if not (self.agent and k in ("Agent", "Skill"))}
        for _ in range(steps):
            if self.total_size() >= budget:
                break
            names = rng.choices(list(tools), list(tools.values()), k=rng.choice([1, 1, 1, 1, 2, 3]))
            calls = [(self.ident("toolu_01"), name, *self.tool(name)) for name in names]
            blocks: list[Json] = [{"type": "text", "text": self.prose(15)}] if rng.random() < 0.5 else []
            blocks += [{"type": "tool_use", "id": c[0], "name": c[1], "input": c[2]} for c in calls]
            sources = self.respond(blocks, "tool_use")[-len(calls) :]
            for source, (call_id, name, _, content, detail, failed) in zip(sources, calls, strict=True):
                self.count.update(tool_calls=1, tool_errors=int(failed))
                self.pending += len(content) // 4 if isinstance(content, str) else 800
                self.user(
                    [{"tool_use_id": call_id, "type": "tool_result", "content": content, "is_error": failed}],
                    4.0,
                    toolUseResult=detail,
                    sourceToolAssistantUUID=source,
                )
                if name == "Skill":
                    self.user([{"type": "text", "text": self.prose(300)}], isMeta=True)
        if not self.agent and rng.random() < 0.04:
            self.count["interrupts"] += 1
            self.user([{"type": "text", "text": "[Request interrupted by user]"}])
        else:
            self.respond([{"type": "text", "text": self.prose(70)}], "end_turn")

    def write(self, home: Path, budget: float) -> tuple[Path, Json]:
        rng = self.rng
        self.put({"type": "permission-mode", "permissionMode": "default", "sessionId": self.id})
        while self.total_size() < budget:
            if self.context > 160000:
                self.row(
                    "system",
                    {
                        "subtype": "compact_boundary",
                        "content": "Conversation compacted",
                        "compactMetadata": {"trigger": "auto", "preTokens": self.context},
                    },
                )
                self.user("Summary of the earlier conversation: " + self.prose(900), isCompactSummary=True)
                self.context = 22000
            if rng.random() < 0.08:
                self.count["slash_commands"] += 1
                name, args = rng.choice([("model", ""), ("cost", ""), ("review", "src/")])
                self.user("<local-command-caveat>Local command output follows.</local-command-caveat>", isMeta=True)
                self.user(
                    f"<command-name>/{name}</command-name>\n<command-message>{name}"
                    f"</command-message>\n<command-args>{args}</command-args>"
                )
                self.user(f"<local-command-stdout>{self.prose(6)}</local-command-stdout>")
            if rng.random() < 0.02:
                self.user(f"<task-notification>{self.prose(20)}</task-notification>")
            snapshot, text = self.uuid(), self.prompt()
            self.put(
                {
                    "type": "file-history-snapshot",
                    "messageId": snapshot,
                    "snapshot": {"messageId": snapshot, "trackedFileBackups": {}, "timestamp": self.tick(90)},
                    "isSnapshotUpdate": False,
                }
            )
            if rng.random() < 0.06:
                text = f"<system-reminder>{self.prose(30)}</system-reminder>\n{text}"
            self.user(text if rng.random() < 0.85 else [{"type": "text", "text": text}])
            if rng.random() < 0.2:
                self.row("attachment", {"attachment": {"type": "todo_reminder", "content": [], "itemCount": 0}})
            began = self.now
            self.work(self.steps(), budget)
            self.row(
                "system", {"subtype": "turn_duration", "durationMs": int((self.now - began).total_seconds() * 1000)}
            )
        folder = home / ".claude/projects" / re.sub(r"[^A-Za-z0-9]", "-", self.cwd)
        sub_tokens: Counter[str] = Counter()
        for child in self.children:
            child.save(folder / self.id / "subagents" / f"agent-{child.agent}.jsonl")
            sub_tokens.update(child.tokens)
            self.count.update(subagent_files=1, subagent_bytes=child.size)
        return folder / f"{self.id}.jsonl", {"subagent_tokens": dict(sub_tokens)}
