"""Uses each part of a binary that answers in JSON or runs a script, and lists the keys it saw."""

import json
import re
import subprocess
from http.client import HTTPConnection

from machine import PATIENCE, call, eventually
from probes import parameters

KINDS = {str: "text", bool: "bool", int: "number", float: "number", list: "list", dict: "object"}

SCRIPT = """
const say = (group, names) => console.log(`surface ${group}: ${names.join(" ")}`);
const members = (value, path = "") => Object.keys(value).flatMap((key) =>
  ["task", "call", "result"].includes(key) ? members(value[key], `${key}.`) : [path + key]);
const look = (place) => (ctx) => void say(`ctx ${place}`, members(ctx));
for (const point of POINTS) {
  hooks.before(point, look(`before ${point}`));
  hooks.after(point, look(`after ${point}`));
}
for (const role of ["executor", "reviewer", "planner"]) {
  prompts.define(role, (standard, ctx) => (look(`prompt ${role}`)(ctx), standard));
}
workflow.task({ id: "scripted", body: '\\nCALL look {}', agent: "mine", review: "strict", merge_strategy: "auto" });
workflow.task({ id: "failing", run: "false" });
// It can have no effects, so it reports by the name of the model.
workflow.agent((ctx) => ({ model: members(ctx).join("+") }));
workflow.followUp(look("workflow.followUp"));
tools.define("look", async (_, ctx) => {
  look("tool")(ctx);
  for (const name of ["hooks", "prompts", "tools", "workflow", "effects", "console"]) {
    say(name, Object.keys(globalThis[name]));
  }
  await effects.write("written.txt", await load(ctx.task.path));
  await effects.sleep(effects.random() + effects.now() > 0 ? 1 : 2);
  say("effects.read", [typeof await effects.read("written.txt")]);
  const options = { stdin: "stdin ", env: { A: "env" }, timeout: 60000, host: false };
  const ran = await effects.shell("cat; printf $A", options);
  say("effects.shell", [...Object.keys(ran), ran.stdout]);
});
hooks.after("task.check", async () => {
  const request = { method: "POST", headers: { a: "b" }, body: "{}", timeout: 60000, host: true };
  say("effects.fetch", Object.keys(await effects.fetch("MODEL/401/", request)));
});
"""
PHASES = "accept prepare preflight stream handle execute recover persist finalize".split()
STEPS = "start check review merge done failed".split()
POINTS = ["tool.call", *(f"turn.{it}" for it in PHASES), *(f"task.{it}" for it in STEPS)]

AGENT = {"agent": "mine", "model": "scripted"}
# It has every key, so that each is read and reported.
PLAN = {
    "$schema": "plan.schema.json",
    "name": "p",
    "summary": "A plan.",
    "meta": {
        "source": "manual",
        "created_at": "2026-01-31T22:00:00Z",
        "created_by": "test",
        "generator": {"name": "n", "version": "1", "prompt_hash": "h", "brief_file": "b"},
    },
    "settings": {
        "agents": {"planner": AGENT, "executor": AGENT, "reviewer": AGENT},
        "execution_policy": {
            "max_total_iterations": 9,
            "max_retries_per_task": 2,
            "max_parallel_tasks": 1,
            "timeout": "1h",
            "prompt_budget": {"executor_chars": 90000, "reviewer_chars": 90000},
            "cost": {
                "plan_limit_cents": 99,
                "task_limit_cents": 99,
                "warn_threshold": 0.5,
                "enforce": True,
            },
            "stall_detection": {"enabled": True, "window": 3, "threshold": 0.5},
        },
    },
    "quality": {
        "evidence_format": "gates_v1",
        "required": ["tests"],
        "optional": ["lint"],
        "commands": {"tests": "true", "lint": "false"},
    },
    "cognitive": dict.fromkeys(
        ["assumptions", "open_questions", "failure_modes", "decisions"], ["A"]
    ),
    "tasks": [
        {
            "id": "t",
            "title": "T",
            "depends_on": [],
            "acceptance": ["It is there"],
            "description": call("shell", command="echo t > t.txt"),
            "constraints": {"allowed_tools": ["shell"], "denied_tools": ["edit"], "timeout": "1h"},
            "agents": {
                "executor": "mine",
                "reviewer": "mine",
                "executor_model": "scripted",
                "reviewer_model": "scripted",
            },
        }
    ],
}


def shape(value, path=""):
    """The path of each key, and of each value with its type."""
    if value is not None:
        yield f"{path}:{KINDS[type(value)]}"
    if isinstance(value, list):
        for item in value:
            yield from shape(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from shape(item, f"{path}.{key}")


def keys(text):
    """The shape of JSON or of lines of it."""
    try:
        values = [json.loads(text)]
    except ValueError:
        values = [json.loads(line) for line in text.splitlines() if line.startswith("{")]
    return {path.replace(" ", "_") for value in values for path in shape(value)}


def printed(machine, *commands):
    for command in commands:
        yield f"json {command}", keys(machine.attempt(*command.split())[1])


def everything(machine):
    for part in [script, queue, live, mcp, dashboard, reports]:
        yield from part(machine)


def script(machine):
    source = SCRIPT.replace("POINTS", json.dumps(POINTS)).replace("MODEL", machine.url)
    machine.write(".praetor/hooks.ts", source)
    machine.praetor("run", "--isolation=worktree", "--script-host-effects", exits=[3])
    logs = machine.praetor("logs", "scripted") + machine.praetor("logs", "failing")
    assert "surface effects.shell" in logs and "surface effects.fetch" in logs, logs
    for group, names in re.findall(r"surface ([\w. ]+): (.*)", logs):
        yield f"script {group}", names.split()
    yield "script ctx workflow.agent", machine.model.names[0].split("+")
    (machine.repo / ".praetor/hooks.ts").unlink()


def queue(machine):
    """Meets each kind of fault, so that each type of event is logged."""
    refusing = lambda status: f'[endpoints.e{status}]\nurl = "{machine.url}/{status}"\n'
    machine.settings(refusing(400) + refusing(401) + refusing(429))
    for name in ["a", "b", "c"]:
        machine.task(name, run=f"echo {name} > {name}.txt", verify="true", env={"A": "b"})
    machine.task("stalls", run="echo x > x.txt", verify="test ! -e x.txt", retry=3)
    machine.task("invalid", agent="e400")
    machine.task("refused", call("shell", command="echo r > r.txt"), agent="e401")
    machine.task("limited", call("shell", command="echo l > l.txt"), agent="e429")
    proposals = [call("propose_task", title=title, body="More.") for title in ["One", "Two"]]
    machine.task("asks", "".join(proposals) + call("ask_person", question="Which?"))
    machine.task("later", run="true", depends_on=["asks"], created="2026-01-31T22:00:00Z")
    flags = ["--isolation=worktree", "--stall-enabled", "--gate=g=true"]
    flags += ["--fallbacks=e401=mine", "--fallbacks=e429=mine"]
    flags += ["--run-cost-budget-usd=0.001", "--cost-budget-enforce=false"]
    machine.praetor("run", *flags, exits=[3])
    machine.praetor("cancel", "invalid")
    yield from printed(machine, "proposals --json", "show stalls --feedback")
    for query in ["all", "errors", "stalls", "fallbacks", "costs", "actors", "summary"]:
        yield from printed(machine, f"diagnose --format json --query {query}")
    yield from printed(machine, "eval --queue --format json")
    machine.praetor("dismiss", json.loads(machine.praetor("proposals", "--json"))[0]["id"])


def live(machine):
    machine.task("slow", "WAIT\n" + call("shell", command="echo s > s.txt"))
    run = machine.start_until_model_waits("loop", "--max-parallel=2", "--run-cost-budget-usd=5")
    yield from printed(machine, "status --runtime --json", "status --json")
    client = Client(machine)
    yield client.call("runtime_status")
    yield client.call("pause_dispatch")
    eventually("a pause", lambda: '"paused"' in machine.praetor("events"))
    yield client.call("resume_dispatch")
    yield client.call("tell_task", task_id="slow", text="Hello.")
    machine.model.go.set()
    eventually("an idle loop", lambda: '"drained"' in machine.praetor("events"))
    machine.task("wakes", run="echo w > w.txt")
    eventually("a wake", lambda: '"woke"' in machine.praetor("events"))
    run.terminate()
    run.wait(PATIENCE)


class Client:
    """A client of `praetor mcp`."""

    def __init__(self, machine):
        self.server, self.sent = machine.start("mcp", stdin=subprocess.PIPE), 0
        client = {"name": "test", "version": "1"}
        self.ask("initialize", protocolVersion="2024-11-05", capabilities={}, clientInfo=client)
        self.send(method="notifications/initialized")

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.server.stdin, flush=True)

    def ask(self, method, **params):
        self.sent += 1
        self.send(id=self.sent, method=method, params=params)
        answers = (json.loads(line) for line in self.server.stdout)
        return next(it for it in answers if it.get("id") == self.sent).get("result", {})

    def call(self, tool, **arguments):
        result = self.ask("tools/call", name=tool, arguments=arguments)
        works = result and not result.get("isError")
        return f"mcp call {tool}", ["works", *keys(result["content"][0]["text"])] if works else []


def mcp(machine):
    client = Client(machine)
    tools = client.ask("tools/list")["tools"]
    yield "mcp tools", [tool["name"] for tool in tools]
    for tool in tools:
        yield from parameters(f"mcp {tool['name']}", tool["inputSchema"], tool["inputSchema"])

    for tool in ["init_workspace", "list_tasks", "config_show", "doctor"]:
        yield client.call(tool, repo_root=str(machine.repo))
    yield client.call("add_task", title="Added", body="Nothing.", verify="true")
    yield client.call("next_ready")
    yield client.call("get_task", task_id="stalls")
    yield client.call("get_logs", task_id="a")
    yield client.call("merge_task", task_id="a")
    yield client.call("cancel_task", task_id="stalls")
    yield client.call("answer_task", task_id="asks", text="That.")
    yield client.call("start_drain", max_parallel=2)
    yield client.call("merge_all_pending")
    yield client.call("config_set", key="keep-last-runs", value="30")
    yield client.call("exec", prompt="Hello.", provider="mine")

    yield client.call("plan_create", name="p")
    path = machine.praetor("plan", "path", "p").strip()
    machine.write(path, json.dumps(PLAN))
    yield client.call("plan_run", slug="p", wait=True)
    yield client.call("plan_list")
    for tool in ["plan_show", "plan_status", "plan_events", "plan_diagnose"]:
        yield client.call(tool, slug="p")
    yield from printed(machine, "plan status p --json", "plan eval p --format json")
    yield from printed(machine, "eval --format json")
    for query in ["all", "costs", "actors", "summary"]:
        yield from printed(machine, f"plan diagnose p --format json --query {query}")
    machine.write(
        "../baseline", machine.praetor(*"plan diagnose p --format json --query summary".split())
    )
    yield from printed(
        machine, "plan diagnose p --format json --query regressions --baseline ../baseline"
    )
    machine.praetor("plan", "export", "p", "--output", "../export")
    for file in (machine.root / "export").iterdir():
        yield (
            f"exported {file.name}",
            ["exists", *(keys(file.read_text()) if file.suffix == ".json" else [])],
        )

    uris = [it["uri"] for it in client.ask("resources/list")["resources"]]
    uris += [
        it["uriTemplate"] for it in client.ask("resources/templates/list")["resourceTemplates"]
    ]
    yield "mcp resources", uris
    for uri in uris:
        for content in client.ask("resources/read", uri=uri.format(slug="p")).get("contents", []):
            yield f"mcp read {uri}", keys(content["text"])
    yield client.call("plan_reset", slug="p")


def dashboard(machine):
    """The routes and actions alone: what they answer is between the page and its server."""
    address = machine.start("ui", "--no-open").stdout.readline()
    host, token = re.match(r"http://(.*)/\?token=(\S+)", address).groups()

    def status(method, path, body=None):
        connection = HTTPConnection(host, timeout=PATIENCE)
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        connection.request(method, path, body and json.dumps(body), headers)
        code = connection.getresponse().status
        connection.close()
        return code

    routes = ["changes", "status", "timeline", "task?id=a", "log?id=a", "diff?id=a"]
    routes = ["/", *(f"/api/{route}" for route in routes)]
    yield "dashboard GET", [route for route in routes if status("GET", route) == 200]
    routes = ["/api/act", "/api/merge"]
    yield "dashboard POST", [it for it in routes if status("POST", it, {"a": 1}) not in (404, 405)]
    actions = dict.fromkeys(["reject", "answer", "tell"], {"id": "none", "text": "Hello."})
    actions |= dict.fromkeys(["retry", "cancel", "accept", "dismiss"], {"id": "none"})
    actions |= dict.fromkeys(["pause", "resume"], {})
    # 422 is the answer to a body that cannot be read.
    is_read = lambda name: status("POST", "/api/act", {"action": name, **actions[name]}) != 422
    yield "dashboard actions", filter(is_read, actions)


def reports(machine):
    yield from printed(machine, "costs --json", "doctor --json", "config show --json")
    for line in machine.praetor("events").splitlines():
        yield f"event {json.loads(line)['type']}", keys(line)
