"""The words that a user types: commands, flags, settings, and the keys of task files and plans.

Help lists no alias and nothing hidden, so each word is tried on the binary.
"""

import json
import re

# Each key of the settings that are tables, with a value that it takes.
ENTRIES = {
    "endpoints.e": {
        "url": "@MODEL@",
        "model": "m",
        "api-key-env": "K",
        "context": 9000,
        "max-output": 100,
        "free": True,
    },
    "programs.p": {
        "command": ["true"],
        "protocol": "acp",
        "env": ["A={url} {key}"],
        "model": "m",
        "url": "@MODEL@",
        "wire": "chat",
        "api-key-env": "K",
    },
    "gates.g": {"run": "true", "required": False, "timeout": "1m"},
    "prices.m": {"input": 1, "output": 1, "cached": 1},
}


def candidates(machine, source):
    """Every word that the help and the manual in `source` mention, by group."""
    settings = (source / "docs/settings.md").read_text()
    aliases = [f"--{alias}=1" for alias in re.findall(r"Also `--([\w-]+)`", settings)]
    found = dict(arguments(machine, [], aliases))

    found["settings"] = []
    for name, kind, rest in re.findall(r"^\| `([\w-]+)`[ †]*\| (.*?) \|(.*)", settings, re.M):
        samples = {"duration": "1m", "table": "a=1", "gates": "a=true", "whole number": "64"}
        values = kind.split(", ") if ", " in kind else [samples.get(kind, "1")]
        for key in [name, *re.findall(r"Also `--([\w-]+)`", rest)]:
            found["settings"] += [f"{key}={value}" for value in values]

    keys = (source / "docs/tasks.md").read_text().split("## Keys")[1].split("\n## ")[0]
    found["task keys"] = re.findall(r"`(\w+)`", "".join(re.findall(r"^\|[^|]*", keys, re.M)))
    return found


def arguments(machine, command, aliases):
    """A command's flags and those of the commands below it. Commas part positional arguments."""
    text = machine.praetor(*command, "--help")
    words, positional = ["--help", *aliases], []
    for entry in re.split(r"\n(?= {2,6}[-<\[])", text)[1:]:
        head = re.split(r"\s{2,}|\n", entry.strip())[0]
        choices = re.search(r"\[possible values: ([^]]*)", " ".join(entry.split()))
        values = choices[1].split(", ") if choices else ["true" if "BOOL" in head else "1"]
        if head.startswith("-"):
            for flag in re.findall(r"(?:^| )(--?[\w-]+)", head):
                words += [flag] if " <" not in head else []
                words += [f"{flag}={value}" for value in values] if "<" in head else []
        else:
            words += [",".join([*positional, value]) for value in (values if choices else ["true"])]
            positional.append("true")
    listed = text.partition("\nUsage:")[2].partition("\nOptions:")[0]
    below = re.findall(r"^  ([a-z][\w-]*)(?:, (\S+))?(?:  |$)", listed, re.M)
    yield " ".join(["praetor", *command]), words + [flag for _, flag in below if flag]
    for name, _ in below:
        if name != "help":
            yield from arguments(machine, [*command, name], aliases)


def accepted(machine, words):
    """Those of `words` that the binary knows."""
    for group, items in words.items():
        if group.startswith("praetor"):
            command = group.split()[1:]
            works = lambda item: machine.attempt(*command, *item.split(","), "--help")[0] == 0
            yield group, filter(works, items)
    yield "settings", [item for item in words["settings"] if is_setting(machine, item)]
    yield "task keys", [key for key in words["task keys"] if is_task_key(machine, key)]
    for table, entries in ENTRIES.items():
        yield f"settings {table}", entries if are_entries(machine, table, entries) else []
    schema = json.loads(machine.praetor("plan", "schema"))
    yield from parameters("plan", schema, schema)


def is_setting(machine, item):
    key, value = item.split("=", 1)
    key, value = (f"{key}.{value}".split("=")) if "=" in value else (key, value)
    machine.write("../home/.praetor/config.toml", "")
    code = machine.attempt("config", "set", key, value)[0]
    machine.settings("")
    return code == 0


def are_entries(machine, table, entries):
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in entries.items())
    machine.settings(f"[{table}]\n" + lines.replace("@MODEL@", machine.url))
    code, _, errors = machine.attempt("run", "--dry-run")
    machine.settings("")
    return code == 0 and "unknown" not in errors


def is_task_key(machine, key):
    """A key of the user's own may hold anything, so one that refuses this value is praetor's."""
    machine.task("probe", **{key: {"a": [{}]}})
    code, _, errors = machine.attempt("run", "--dry-run")
    (machine.repo / ".praetor/tasks/probe.md").unlink()
    return code != 0 and "unknown key" not in errors


def parameters(name, schema, root):
    """The keys that a JSON Schema allows and those that it requires, at every depth."""
    if "$ref" in schema:
        schema = root["$defs"][schema["$ref"].split("/")[-1]]
    if "items" in schema:
        yield from parameters(f"{name}[]", schema["items"], root)
    if "enum" in schema:
        yield f"values of {name}", [str(value) for value in schema["enum"]]
    if "properties" in schema:
        yield f"keys of {name}", schema["properties"]
        yield f"required in {name}", schema.get("required", [])
        for key, inner in schema["properties"].items():
            yield from parameters(f"{name}.{key}", inner, root)
