"""Has a binary make a project with work in every state. Each task is named for its state."""

import json

from machine import PATIENCE, call

STATUSES = {
    "asking": "pending",
    "blocked": "blocked",
    "cancelled": "cancelled",
    "conflicting": "merge_failed",
    "done": "done",
    "failed": "failed",
    "for-checkout": "pending_merge",
    "gated": "pending_merge",
    "half-landed": "running",
    "held": "pending_merge",
    "rejected": "pending",
    "stacked": "pending_merge",
    "waiting": "pending_merge",
}


def adds(name):
    """Appends, so that work done twice shows."""
    return f"echo {name} >> {name}.txt"


def make(machine):
    machine.settings(f'[projects."{machine.repo}"]\ncheck-timeout = "7m"\n')
    machine.write(
        ".praetor/config.toml",
        'max-parallel = 2\nprotect = ["README.md"]\n\n[gates]\nwhole = "test ! -e broken.txt"\n',
    )
    machine.write("notes.txt", "first\n")
    machine.write("colour.txt", "grey\n")
    machine.shell("git add notes.txt colour.txt .praetor/config.toml && git commit -q -m Set-up")
    for step in [wait_for_checkout, work_through_queue, fail_a_merge, half_run_a_plan, half_land]:
        step(machine)


def wait_for_checkout(machine):
    machine.task("for-checkout", "WAIT\n" + call("shell", command="echo theirs > notes.txt"))
    run = machine.start_until_model_waits("run", "--max-parallel", "1")
    machine.write("notes.txt", "mine\n")
    machine.model.go.set()
    assert run.wait(PATIENCE) == 0


def work_through_queue(machine):
    machine.task("gated", run=adds("gated"))
    machine.praetor("run", "--gate", "flagged=test ! -e forbidden.txt")

    machine.task(
        "done", call("shell", command=adds("done")), merge_strategy="auto", review="strict"
    )
    machine.task("waiting", run=adds("waiting"), verify="test -s waiting.txt")
    machine.task("stacked", run=f"test -e waiting.txt && {adds('stacked')}", depends_on=["waiting"])
    machine.task("held", run=f"{adds('held')}; echo 'export A=1' > .envrc")
    machine.task("failed", run=adds("failed"), verify="cat needed.txt")
    machine.task("blocked", run=adds("blocked"), depends_on=["failed"])
    machine.task("cancelled", run=adds("cancelled"))
    machine.task("rejected", call("shell", command=f"{adds('rejected')}; echo $((6 * 7)) lines"))
    machine.task(
        "asking",
        call("shell", command=adds("asking"))
        + call("propose_task", title="Tidy up", body="Tidy the notes.")
        + call("ask_person", question="Which colour?"),
    )
    machine.task("conflicting", call("shell", command="echo red > colour.txt"))
    machine.task("half-landed", run=f"{adds('half-1')}; {adds('half-2')}")
    machine.praetor("run", "--stack", exits=[3])
    machine.praetor("cancel", "cancelled")
    machine.praetor("reject", "rejected", "-m", "Sign it, please.")


def fail_a_merge(machine):
    machine.shell("echo blue > colour.txt && git commit -q -m Blue colour.txt")
    machine.praetor("merge", "conflicting", exits=[3])


def half_run_a_plan(machine):
    """Its first task lands, and the run is killed during the second."""

    def task(name, parents, wait=""):
        text = "\n" + wait + call("shell", command=adds(name))
        keys = {"description": text, "depends_on": parents, "acceptance": ["It is there"]}
        return {"id": name, "title": f"Add {name}", **keys}

    plan = {
        "name": "Steps",
        "settings": {"agents": {"executor": {"agent": "mine"}, "reviewer": {"agent": "none"}}},
        "tasks": [task("one", []), task("two", ["one"], "WAIT\n"), task("three", ["two"])],
    }
    machine.write(machine.praetor("plan", "path", "steps").strip(), json.dumps(plan, indent=2))
    run = machine.start_until_model_waits("plan", "run", "steps")
    run.kill()
    run.wait()


def half_land(machine):
    """A filter ends praetor and its git once the first of two files is in the checkout."""
    pid = machine.root / "pid"
    machine.write(".git/info/attributes", "half-2.txt filter=stop\n")
    stop = f"if [ -e {machine.repo}/half-1.txt ]; then kill -9 $(cat {pid}); kill $PPID; fi; cat"
    machine.praetor("config", "filter.stop.smudge", stop, program="git")
    script = f'echo $$ > {pid}; exec "$0" merge half-landed'
    machine.praetor("-c", script, machine.binary, program="sh", exits=[-9])
    machine.shell(f"git config --remove-section filter.stop && rm {pid} .git/info/attributes")
    machine.shell("test -e half-1.txt && test ! -e half-2.txt")


def reports(machine):
    """What the binary says of the project, by command line."""
    tasks = json.loads(machine.praetor("status", "--json"))
    found = {task["id"]: task["status"] for task in tasks}
    assert found == STATUSES, found
    commands = ["status", "status --json", "status --runtime --json", "status --plan steps --json"]
    commands += ["events", "costs", "costs --json", "proposals --json"]
    commands += ["plan status steps --verbose", "plan status steps --json"]
    for name in [*STATUSES, "steps/one", "steps/two"]:
        commands += [f"show {name}", f"show {name} --feedback", f"diff {name}", f"logs {name}"]
    answers = {command: machine.attempt(*command.split()) for command in commands}
    said = {
        command: output for command, (code, output, _) in answers.items() if output and not code
    }
    # Only what the user set, since help and defaults are no part of the project.
    settings = json.loads(machine.praetor("config", "show", "--json"))
    chosen = [
        setting for setting in settings if setting.pop("Meta") and setting["Source"] != "default"
    ]
    return said | {"config show --json": json.dumps(chosen) + "\n"}
