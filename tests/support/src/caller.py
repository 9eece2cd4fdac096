"""The start of a process agent that calls its model. A test appends the rest."""

import http.client
import json
import os
import subprocess
import urllib.parse

IS_ANTHROPIC = "ANTHROPIC_BASE_URL" in os.environ
GATEWAY = urllib.parse.urlsplit(os.environ["ANTHROPIC_BASE_URL" if IS_ANTHROPIC else "OPENAI_BASE_URL"]).netloc
USUAL_PATH = "/v1/messages" if IS_ANTHROPIC else "/v1/chat/completions"


def send(path: str = USUAL_PATH, **fields: object) -> http.client.HTTPResponse:
    connection = http.client.HTTPConnection(GATEWAY)
    connection.request("POST", path, json.dumps({"model": os.environ["MODEL"], **fields}))
    return connection.getresponse()


def ask(path: str = USUAL_PATH, **fields: object) -> tuple[int | None, bytes]:
    reply = send(path, **fields)
    try:
        return reply.status, reply.read()
    except (http.client.HTTPException, OSError):
        return None, b""


def solve() -> None:
    subprocess.run(os.environ["SOLVE"], shell=True, check=True)
