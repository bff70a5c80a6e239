"""A user's machine in miniature, with a scripted model. The layout is that of `tests/fixture`."""

import json
import re
import shutil
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

# Seconds. Only so that a step that would hang fails instead.
PATIENCE = 180
PROGRAMS = ["claude", "codex", "copilot", "gemini", "kimi", "opencode"]


def eventually(what, holds):
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)


class Model(BaseHTTPRequestHandler):
    """Calls the tool that a prompt names in a line `CALL tool {input}`, then says it is done.

    It passes every review. A prompt with `WAIT` gets no answer until the server's `go` is set.
    Below a path such as `/401/`, every chat is refused with that status.
    """

    def do_GET(self):
        self.reply(200, json.dumps({"data": [{"id": "scripted", "context_length": 100000}]}))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if refusal := re.match(r"/(4\d\d)/", self.path):
            return self.reply(int(refusal[1]), '{"error": {"message": "refused"}}')
        self.server.names.append(request.get("model"))
        text = "\n".join(str(message["content"]) for message in request["messages"])
        if "WAIT" in text:
            self.server.waiting.set()
            self.server.go.wait()
        if any(tool["function"]["name"] == "final_answer" for tool in request.get("tools", [])):
            calls = [
                ("final_answer", '{"decision": "PASS", "reason": "It is right.", "hints": []}')
            ]
        elif any(message["role"] == "tool" for message in request["messages"]):
            calls = []
        else:
            calls = re.findall(r"^CALL (\S+) (.*)$", text, re.M)
        calls = [
            {"index": n, "id": f"call-{n}", "function": {"name": name, "arguments": arguments}}
            for n, (name, arguments) in enumerate(calls)
        ]
        delta = {"tool_calls": calls} if calls else {"content": "That is my part.\nRESULT: PASS"}
        chunk = {
            "choices": [{"delta": delta, "finish_reason": "tool_calls" if calls else "stop"}],
            "usage": {"prompt_tokens": 1000, "completion_tokens": 100},
        }
        self.reply(200, f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n", "text/event-stream")

    def reply(self, status, body, kind="application/json"):
        try:
            self.send_response(status)
            self.send_header("content-type", kind)
            self.send_header("retry-after", "3600")
            self.end_headers()
            self.wfile.write(body.encode())
        except ConnectionError:
            pass  # The run was killed while it waited.

    def log_message(self, *_):
        pass


def call(tool, **arguments):
    """The line of a prompt that has the model call a tool."""
    return f"CALL {tool} {json.dumps(arguments)}\n"


class Machine:
    """A repository and a home folder below `root`. Every provider leads to the scripted model."""

    def __init__(self, binary, root):
        self.binary, self.root = str(Path(binary).resolve()), Path(root).resolve()
        self.repo, self.started = self.root / "repo", []
        self.model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
        self.model.waiting, self.model.go = threading.Event(), threading.Event()
        self.model.names = []
        self.url = f"http://127.0.0.1:{self.model.server_port}"
        threading.Thread(target=self.model.serve_forever, daemon=True).start()
        self.env = {
            "PATH": f"{Path(shutil.which('git')).parent}:/usr/bin:/bin",
            "HOME": str(self.root / "home"),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        self.write("../home/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n")
        self.settings("")
        self.write("README.md", "A project.\n")
        self.shell("git init -q -b main --template= && git add . && git commit -q -m Begin")
        self.praetor("init", "--no-agents")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started:
            process.kill()
            process.wait()

    def settings(self, more):
        """Replaces the user's settings. `more` holds further tables."""
        lines = ['agent = "mine"', "ask-tools = true"]
        lines += [f'{name}-bin = "no-{name}"' for name in PROGRAMS]
        lines += [f'{name}-url = "{self.url}"' for name in ["openrouter", "lmstudio", "ollama"]]
        lines += ["[endpoints.mine]", f'url = "{self.url}/v1"', 'model = "scripted"']
        lines += ["[prices.scripted]", "input = 1", "output = 10"]
        self.write("../home/.praetor/config.toml", "\n".join(lines) + "\n" + more)

    def write(self, name, text):
        self.repo.mkdir(exist_ok=True)
        (self.repo / name).parent.mkdir(parents=True, exist_ok=True)
        (self.repo / name).write_text(text)

    def task(self, name, body="", **keys):
        keys = "".join(f"{key}: {json.dumps(value)}\n" for key, value in keys.items())
        self.write(f".praetor/tasks/{name}.md", f"---\n{keys}---\n# Task {name}\n\n{body}")

    def start(self, *args, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, program=None):
        streams = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": stderr}
        command = [program or self.binary, *args]
        process = subprocess.Popen(command, cwd=self.repo, env=self.env, text=True, **streams)
        self.started.append(process)
        return process

    def attempt(self, *args, program=None):
        """Runs praetor, and returns its exit code, its output and its errors."""
        process = self.start(*args, stderr=subprocess.PIPE, program=program)
        output, errors = process.communicate(timeout=PATIENCE)
        return process.returncode, output, errors

    def praetor(self, *args, exits=(0,), program=None):
        code, output, errors = self.attempt(*args, program=program)
        assert code in exits, f"{' '.join(args)} exited with {code}:\n{errors}{output}"
        return output

    def shell(self, script):
        return self.praetor("-c", script, program="sh")

    def start_until_model_waits(self, *args):
        self.model.waiting.clear()
        self.model.go.clear()
        process = self.start(*args)
        assert self.model.waiting.wait(PATIENCE), f"{' '.join(args)} never reached the model"
        return process
