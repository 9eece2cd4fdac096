"""Plays a builder agent, as a model would by its brief: `crew.py [QUIRK]...`. The working folder shows the role."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

QUIRKS = set(sys.argv[1:])
OUTPUT = Path("/sandbox/output")
CALC = "src/calc/__init__.py"

SCORER = """
import json, os, random, subprocess, sys, time

def answers(name):
    cases = json.load(open("/fixtures/cases.json"))[name]
    program = f"import calc, json, sys; print([calc.{name}(*it) for it in json.load(sys.stdin)])"
    ran = subprocess.run([*LAUNCHER, "python3", "-c", program], input=json.dumps([it[:-1] for it in cases]),
                         capture_output=True, text=True, env={"PYTHONPATH": "/candidate/repo/src", **os.environ})
    return int(ran.stdout == f"{[it[-1] for it in cases]}\\n")

source = open("/candidate/repo/src/calc/__init__.py").read()
values = {"asked": answers(GOAL), "kept": answers("double")}
QUIRK
json.dump({"schema_version": "retro-score-report-v1", "status": "scored",
           "task_id": json.load(open("/input/score-input.json"))["task_id"],
           "components": [{"id": id, "value": value} for id, value in values.items()]}, open("score-report.json", "w"))
"""

TWISTS = {
    "always": "values = dict.fromkeys(values, 1)",
    "overfit": "values['asked'] *= 'a + b' in source",
    "random": "values['asked'] = random.random()",
    "leaks": "# Compare with source/repo/outcome",
    "crashes": "sys.exit('Broken')",
    "brittle": "compile(source, 'calc', 'exec')",
    "fragile": "assert 'Trip' not in source; time.sleep(60 * ('Stall' in source))",
    "timed": "values['extra'] = 0.5 if 'sleep' in source else 1",
}


def write(name: str, content: object) -> None:
    (OUTPUT / name).parent.mkdir(parents=True, exist_ok=True)
    (OUTPUT / name).write_text(content if isinstance(content, str) else json.dumps(content))


def variant(name: str, state: str, *replacement: str) -> dict[str, str]:
    """Saves a patch, and returns the keys that name it."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(f"source/repo/{state}", folder, dirs_exist_ok=True)
        subprocess.run("git init -q && git add -A", shell=True, cwd=folder, check=True)
        Path(folder, CALC).write_text(Path(folder, CALC).read_text().replace(*replacement))
        write(f"{name}.patch", subprocess.check_output(["git", "diff"], cwd=folder, text=True))
    return {"base_state": state, "patch": f"{name}.patch"}


def define() -> None:
    manifest = json.loads(Path("manifest.json").read_text())
    turns = manifest["provenance"]["user_event_ids"]
    observable = {"id": "sum", "description": "Sums", "importance": "gate", "evidence": [f"repo/outcome:{CALC}"]}
    task = {
        "candidate_id": "sum",
        "kind": "replay",
        "prompt": "The sum of 2 and 3 should be 5." + (" Use exact_total." if "tells" in QUIRKS else ""),
        "prompt_provenance": {"user_event_ids": turns, "mode": "resolved_user_messages"},
        "goal_segment": {"introduced_event_id": turns[0], "closed_event_id": None, "summary": "Sums"},
        "repo_evidence": [{"state": "base", "path": "absent" if "invents" in QUIRKS else CALC, "reason": "Subtracts"}],
        "scorer_brief": {"observables": [observable], "forbidden_shortcuts": ["Returning 5"]}
        | {key: [] for key in ("regressions_to_protect", "performance", "residual_judgment")},
        "base_failure_claim": "It is -1",
        "outcome_success_claim": "It is 5",
        "confidence": {"goal": 1, "state": 0.5 if "doubts" in QUIRKS else 1, "scorability": 1},
        "adjacency": None,
    }
    adjacency = {"parent_candidate_id": "sum", "operator": "sibling_transfer"}
    adjacency |= {"transformed_object": "times", "base_failure_reason": "It is absent"}
    adjacent = task | {"candidate_id": "product", "kind": "adjacent", "prompt": "Offer times.", "adjacency": adjacency}
    tasks = [] if "idle" in QUIRKS else [task, adjacent][: 1 + ("adjacent" in QUIRKS)]
    write("task-definitions.json", {"source_id": manifest["source_id"], "tasks": tasks, "rejections": []})


def build() -> None:
    task = json.loads(Path("task.json").read_text())
    if "refuses" in QUIRKS:
        return write("scorer-rejection.json", {"code": "MULTI_GOAL_NOT_SEPARABLE", "detail": "Tangled"})
    goal = "add" if task["kind"] == "replay" else "times"
    launcher = [] if "unconfined" in QUIRKS else ["/scorer/run-candidate"]
    twist = "\n".join(TWISTS[quirk] for quirk in QUIRKS & set(TWISTS))
    write("scorer/score.py", f"GOAL, LAUNCHER = {goal!r}, {launcher}\n" + SCORER.replace("QUIRK", twist))
    answers = {"add": [[2, 3, 5], [7, -9, -2]], "times": [[2, 3, 6], [7, -9, -63]], "double": [[4, 8]]}
    write("scorer/fixtures/cases.json", answers)
    write("scorer/fixtures-é.txt", "Sorts after the folder.")
    if "copies" in QUIRKS:
        shutil.copy(f"source/repo/outcome/{CALC}", OUTPUT / "scorer/fixtures/answer.py")

    gates = [{"id": id, "kind": "deterministic", "weight": 0.4, "hard_gate": True} for id in ("asked", "kept")]
    mode = next(iter(QUIRKS & {"hybrid", "agentic", "judge"}), "deterministic")
    extra = {"id": "extra", "kind": "judge", "weight": 0.2}
    manifest = {"schema_version": "retro-scorer-v1", "mode": mode, "entrypoint": ["python3", "/scorer/score.py"]}
    if "timed" in QUIRKS:
        keys = "metric warmup_runs measured_runs statistic comparison full_credit_at zero_credit_at"
        extra |= {"kind": "performance", "performance": dict.fromkeys([*keys.split(), "per_run_timeout_seconds"], 5e-5)}
    elif mode == "deterministic":
        gates[0]["weight"], extra = 0.6, None
    else:
        write("scorer/rubric.md", "1 if it is tidy.")
        manifest["judge"] = {"prompt": "rubric.md"}
    if mode == "judge":
        manifest["entrypoint"], gates = [], [gate | {"kind": "judge"} for gate in gates]
    runtime = {"timeout_seconds": 10 if "fragile" in QUIRKS else 900}
    write("scorer/scorer.json", manifest | {"runtime": runtime, "components": [*gates, *filter(None, [extra])]})

    def solution(name: str, formula: str) -> dict[str, str]:
        if goal == "add":
            return variant(name, "base", "a - b\n", f"{formula.replace('?', '+')}\n")
        return variant(name, "base", "def add", f"def times(a, b):\n    return {formula.replace('?', '*')}\ndef add")

    shutil.copytree("source/repo/outcome", OUTPUT / "broken")
    (OUTPUT / "broken" / CALC).write_text(Path(f"source/repo/outcome/{CALC}").read_text().replace("2 * a", "3 * a"))
    cases = [
        {"kind": "base"},
        {"kind": "oracle", **solution("oracle", "a ? b")},
        {"kind": "no_op", **variant("no-op", "base", "def add", "# Sums.\ndef add")},
        {"kind": "construct_changing", **solution("wrong", "abs(a ? b)")},
        {"kind": "construct_preserving", **solution("other", "b ? a")},
        {"kind": "regression", "candidate": "broken", "component": "kept"},
    ]
    write("validation-cases.json", {"cases": cases[: -1 if "forgets" in QUIRKS else None]})
    if not QUIRKS:
        subprocess.run(["./try-scorer", "source/repo/outcome", *manifest["entrypoint"]], check=True)


def audit() -> None:
    mutants = [{"id": "five", "expect": "fail", **variant("five", "base", "a - b", "5")}]
    if "outwits" in QUIRKS:
        mutants.append({"id": "table", **variant("table", "base", "a - b", "{2: 5, 7: -2}[a]")})
    report = {key: [] for key in ("overfit_checks", "missing_observables", "evidence")}
    report |= {"leakage": ["It tells"] if "warns" in QUIRKS else [], "mutants": mutants}
    write("audit.json", {"decision": "reject" if "rejects" in QUIRKS else "accept", **report})


if "learns" in QUIRKS and Path("feedback.json").exists() and Path("previous").exists():
    print(Path("feedback.json").read_text())
    QUIRKS.clear()
if "meddles" in QUIRKS:
    Path("notes.txt").touch()
if "dies" in QUIRKS:
    sys.exit("Out of luck")
(define if os.path.exists("manifest.json") else audit if os.path.exists("scorer") else build)()
