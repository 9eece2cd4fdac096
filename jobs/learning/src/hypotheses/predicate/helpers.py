"""Turns RetroCode's messages into steps. Those have no exit status, so a failure is told by its words."""

import collections
import itertools
import json
import re
import sys

KINDS = {
    "Read": {"read"},
    "Grep": {"search"},
    "Glob": {"search"},
    "Edit": {"edit"},
    "NotebookEdit": {"edit"},
    "Write": {"edit", "write"},
    "Bash": {"command"},
    "Agent": {"delegate"},
}
FAILURE = re.compile(r"(?i)error:|traceback|exception|failed|command not found|permission denied|no such file")
CHECK = re.compile(r"\b(pytest|test|build|lint|check|clippy|make|tsc|mypy|eslint|jest|vitest)\b")
NOTHING = re.compile(r"(?i)\s*(no (files|matches|results) found\.?\s*)?")


class Step:
    def __init__(self, tool: str, given: dict, result: str, read: set) -> None:
        self.path = given.get("file_path", "")
        self.subject = given.get("command") or given.get("pattern") or self.path
        self.size = len(given.get("new_string") or given.get("content") or "")
        self.kinds = {"any", *KINDS.get(tool, ())}
        if tool == "Bash" and CHECK.search(self.subject):
            self.kinds.add("check")
        marks = {"failed": FAILURE.search(result), "empty": NOTHING.fullmatch(result), "seen": self.path in read}
        self.marks = {name if has else "not_" + name for name, has in marks.items()}


class Steps:
    def __init__(self, kinds: list, marks: list, mention: str) -> None:
        self.kinds, self.marks, self.mention = set(kinds), set(marks), mention

    def has(self, step: Step) -> bool:
        return bool(self.kinds & step.kinds) and self.marks <= step.marks and self.mention in step.subject.lower()


class Round:
    def __init__(self, msgs: list) -> None:
        said = [it for it in msgs if it["role"] == "assistant"]
        results = (it.get("content", "") for it in msgs if it["role"] == "tool")
        self.messages, self.reply_chars = len(msgs), sum(len(it.get("content", "")) for it in said)
        self.steps: list = []
        read: set = set()
        for message in said:
            for tool, given in zip(message.get("tool_names", []), message.get("tool_args", []), strict=False):
                self.steps.append(Step(tool, given, next(results, "?"), read))
                if tool == "Read":
                    read.add(self.steps[-1].path)

    def among(self, of: Steps) -> list:
        return [step for step in self.steps if of.has(step)]

    def count(self, of: Steps) -> int:
        return len(self.among(of))

    def files(self, of: Steps) -> int:
        return len({step.path for step in self.among(of) if step.path})

    def most_on_one_file(self, of: Steps) -> int:
        return max(collections.Counter(step.path for step in self.among(of) if step.path).values(), default=0)

    def largest(self, of: Steps) -> int:
        return max((step.size for step in self.among(of)), default=0)

    def rising(self, of: Steps) -> int:
        return all(a.size < b.size for a, b in itertools.pairwise(self.among(of)))

    def streak(self, of: Steps) -> int:
        runs = itertools.groupby((step for step in self.steps if of.kinds & step.kinds), of.has)
        return max((len(list(run)) for has, run in runs if has), default=0)

    def next(self, first: Steps, second: Steps) -> int:
        return sum(first.has(a) and second.has(b) for a, b in itertools.pairwise(self.steps))

    def in_order(self, *wanted: Steps) -> int:
        rest = iter(self.steps)
        return all(any(of.has(step) for step in rest) for of in wanted)


def verify(has_signal: "collections.abc.Callable") -> None:
    """Reads a JSON list of rounds, each with `msgs` and `reward`, from stdin, and prints the four counts."""
    counts: collections.Counter = collections.Counter()
    for row in json.load(sys.stdin):
        side = "signal" if has_signal(row["msgs"]) else "no_signal"
        counts.update({"n_rounds_" + side: 1, "n_rejected_" + side: int(row["reward"] == 0)})
    print(json.dumps(counts))
