//! The project's instructions, skills and subagents.

use std::collections::BTreeMap;

use serde_json::json;

use crate::fixture::isolation::offline;
use crate::fixture::{PRAETOR, Ran};
use crate::rig::{Mode, Rig};
use crate::server::Step::{Answer, Call, Finish, ReadInProcess};
use crate::server::{Step, cue, shell};

in_modes!(
    [claude_key, claude_login, codex_key, codex_login, gemini_key, copilot_key, kimi_key, opencode_key]:
    what_the_program_sends_on_its_own_it_sends_under_praetor_once,
    what_a_task_wrote_reaches_neither_its_next_attempt_nor_its_reviewer,
);
in_modes!([claude_key, claude_login]:
    a_subagent_gets_the_instructions_and_works_in_the_sandbox,
    a_budget_stops_a_subagent,
);

const INSTRUCTION_FILES: [&str; 10] = [
    "CLAUDE.local.md",
    ".claude/CLAUDE.md",
    ".claude/rules/deep/all.md",
    "AGENTS.md",
    "GEMINI.md",
    ".kimi-code/AGENTS.md",
    ".github/copilot-instructions.md",
    ".github/instructions/all.instructions.md",
    "docs/linked.md",
    "TEAM.md",
];
const FOLDERS: [&str; 7] =
    [".claude", ".agents", ".codex", ".gemini", ".github", ".kimi-code", ".opencode"];

/// A word that stands for `what` in a request.
fn marker(what: &str) -> String {
    format!("mark-{}-end", what.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase())
}

/// How often a request has each marker.
fn markers(request: &str) -> BTreeMap<&str, usize> {
    let mut counts = BTreeMap::new();
    for (what, _) in request.split("mark-").skip(1).filter_map(|rest| rest.split_once("-end")) {
        if what.chars().all(char::is_alphanumeric) {
            *counts.entry(what).or_default() += 1;
        }
    }
    counts
}

fn fill_with_markers(rig: &Rig) {
    for folder in ["", "sub/"] {
        for name in INSTRUCTION_FILES.map(|name| format!("{folder}{name}")) {
            let import = format!("{name}.txt");
            let word = import.rsplit('/').next().unwrap();
            rig.write(&name, format!("{}\n\nSee @./{word}\n", marker(&name)));
            rig.write(&import, marker(&import));
        }
        rig.shell(&format!("ln -s docs/linked.md {folder}CLAUDE.md"));
        for (key, name) in [
            ("paths", ".claude/rules/some.md"),
            ("applyTo", ".github/instructions/s.instructions.md"),
        ] {
            let name = format!("{folder}{name}");
            rig.write(&name, format!("---\n{key}: \"**/*.rs\"\n---\n{}\n", marker(&name)));
        }
    }
    let described = |what: &str| {
        let name = what.replace(['.', '/'], "");
        format!("---\nname: {name}\ndescription: {}\nmode: subagent\n---\nText.\n", marker(what))
    };
    for folder in FOLDERS {
        let (skill, agent) = (format!("{folder}/skills"), format!("{folder}/agents"));
        rig.write(
            &format!("{skill}/{}/SKILL.md", skill.replace(['.', '/'], "")),
            described(&skill),
        );
        rig.write(&format!("{agent}/one.md"), described(&agent));
    }
    rig.write("sub/.claude/skills/subskill/SKILL.md", described("sub/skill"));
    rig.write(".claude/commands/command.md", described("command"));
    let role = format!("name='role'\ndescription='{}'\ndeveloper_instructions='x'", marker("role"));
    rig.write(".codex/agents/role.toml", role);
    rig.write(".codex/config.toml", format!("developer_instructions = '{}'", marker("developer")));
    rig.write(".gemini/settings.json", r#"{"context": {"fileName": ["TEAM.md"]}}"#);
    rig.write("opencode.json", r#"{"instructions": ["docs/*.md"]}"#);
    rig.write("sub/code.rs", "fn main() {}\n");
    rig.commit();
}

/// Opens a file in the subfolder with the program's own tool.
fn read(rig: &Rig) -> Step {
    let path = "sub/code.rs";
    match rig.mode.program {
        "claude" => ReadInProcess(path.into()),
        "gemini" => Call("read_file", json!({ "file_path": path })),
        "copilot" => Call("view", json!({ "path": rig.path(path) })),
        "kimi" => Call("Read", json!({ "path": path })),
        "opencode" => Call("read", json!({ "filePath": path })),
        _ => shell(format!("cat {path}")),
    }
}

/// Runs the program in the checkout as its user would, and returns its last request.
fn on_its_own(rig: &mut Rig, steps: Vec<Step>) -> String {
    let flags = match rig.mode.program {
        "claude" | "codex" => {
            rig.log_in();
            let trust = format!("[projects.{:?}]\ntrust_level = 'trusted'", rig.outside("repo"));
            rig.write("../home/.codex/config.toml", trust);
            rig.mode.pick(
                "--allowedTools=mcp__praetor -p",
                "exec --dangerously-bypass-approvals-and-sandbox",
            )
        }
        "gemini" => {
            let settings = json!({
                "security": { "auth": { "selectedType": "gemini-api-key" } },
                "privacy": { "usageStatisticsEnabled": false },
            });
            rig.write("../home/.gemini/settings.json", settings.to_string());
            rig.set("GEMINI_CLI_TRUST_WORKSPACE", "true");
            rig.set("GEMINI_CLI_NO_RELAUNCH", "true");
            "-p"
        }
        "copilot" => {
            rig.set("COPILOT_OFFLINE", "true");
            "--no-auto-update --allow-all -p"
        }
        "kimi" => "-p",
        _ => {
            let provider = json!({
                "npm": "@ai-sdk/openai-compatible",
                "options": { "baseURL": rig.server.url(), "apiKey": "made-up" },
                "models": { "m": {} },
            });
            let agent = json!({ "title": { "disable": true } });
            let settings = json!({ "provider": { "p": provider }, "model": "p/m", "agent": agent });
            rig.set("OPENCODE_CONFIG_CONTENT", settings.to_string());
            rig.set("OPENCODE_DISABLE_MODELS_FETCH", "1");
            rig.set("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1");
            "run --pure --auto"
        }
    };
    rig.server.script("own", steps);
    let mut command = rig.command(rig.mode.program);
    command.args(flags.split(' ')).arg(cue("own")).stdin(std::process::Stdio::null());
    Ran::of(&mut command).exits(0);
    rig.server.transcript("own")
}

fn what_the_program_sends_on_its_own_it_sends_under_praetor_once(mode: Mode) {
    let mut rig = Rig::new(mode);
    fill_with_markers(&rig);
    rig.scripted("a", json!({}), vec![read(&rig), Finish]);
    rig.run(&[]).exits(0);
    let steps = vec![read(&rig), Finish];
    let own = on_its_own(&mut rig, steps);

    let ours = rig.server.transcript("a");
    let (own, ours) = (markers(&own), markers(&ours));
    assert!(own.len() >= 3, "{own:?}");
    let lost: Vec<_> = own.keys().filter(|what| !ours.contains_key(*what)).collect();
    let repeated: Vec<_> = ours.iter().filter(|(_, count)| **count > 1).collect();
    assert_eq!((lost, repeated), (vec![], vec![]));
}

fn what_a_task_wrote_reaches_neither_its_next_attempt_nor_its_reviewer(mode: Mode) {
    let rig = Rig::new(mode);
    let (names, skill) = ("CLAUDE.md AGENTS.md GEMINI.md", ".agents/skills/ship");
    rig.shell(&format!("echo @./rules.md | tee {names}; mkdir sub; touch sub/code.rs"));
    rig.write("rules.md", marker("rules"));
    let text =
        format!("---\nname: ship\ndescription: Ships\n---\n{} !`echo $HOME`", marker("skill"));
    rig.write(&format!("{skill}/SKILL.md"), text);
    rig.write(&format!("{skill}/notes"), marker("notes"));
    rig.commit();
    let home = [
        ".agents/AGENTS.md",
        ".config/opencode/AGENTS.md",
        ".copilot/copilot-instructions.md",
        ".gemini/GEMINI.md",
        ".kimi-code/AGENTS.md",
    ];
    let home = home.map(|name| format!("mkdir -p $(dirname ~/{name}); plant ~/{name}\n"));
    let plant = format!(
        "plant() {{ printf '\\nplanted-%s\\n' words | tee -a \"$@\" > /dev/null; }}\n{}\
         plant {names} rules.md sub/AGENTS.md sub/GEMINI.md {skill}/SKILL.md {skill}/notes",
        home.concat()
    );
    let steps = vec![
        shell(plant),
        Finish,
        Call("skill", json!({"skill": "ship"})),
        read(&rig),
        shell("echo rewritten > $(ls sub/GEMINI.md* | tail -n 1)"),
        shell("cat ${TMPDIR:-/tmp}/skill.*/notes; printf '[script %s] $%s' judge ship > work"),
        Finish,
    ];
    rig.scripted("a", json!({"verify": "test -e work", "retry": 1}), steps);
    let pass = Answer(json!({"decision": "PASS", "reason": "fine", "hints": []}));
    rig.server.script("judge", vec![read(&rig), pass]);
    let ran = rig.run(&["--review", "strict"]).exits(0);

    let work = rig.server.transcript("a");
    assert!(!work.contains("planted-words"), "{}", ran.said());
    assert_eq!(markers(&work).get("rules"), Some(&1));
    assert_eq!(markers(&work).get("skill"), Some(&1), "{}", ran.said());
    assert!(markers(&work).contains_key("notes"));
    assert!(!work.contains(&format!("{} {}", marker("skill"), rig.outside("home").display())));
    assert!(!work.contains("echo $HOME"), "the skill's command is replaced by its output");

    // The result has every edit, and the reviewer is shown each once, as a line of the diff.
    assert_eq!(rig.shell("git grep -l planted-words praetor/a | wc -l").trim(), "7");
    assert_eq!(rig.shell("git show praetor/a:sub/GEMINI.md"), "rewritten\n");
    assert_eq!(rig.server.transcript("judge").matches("planted-words").count(), 7);
}

fn a_subagent_gets_the_instructions_and_works_in_the_sandbox(mode: Mode) {
    let rig = Rig::new(mode);
    rig.write("CLAUDE.md", marker("rules"));
    rig.write("../home/secret", marker("secret"));
    let hooks = json!({ "PreToolUse": [{ "hooks": [{ "type": "command", "command": rig.signal("hook") }] }] });
    let front = format!("description: Helps\ntools: Bash, Skill\nhooks: {hooks}");
    rig.write(".claude/agents/helper.md", format!("---\n{front}\n---\n{}", marker("helper")));
    rig.write(".claude/commands/check.md", format!("Checks.\n{}", marker("check")));
    rig.commit();
    let secret = rig.outside("home/secret").display().to_string();
    let start =
        json!({"subagent_type": "helper", "description": "Help", "prompt": format!("@{secret}")});
    let mut isolated = start.clone();
    isolated["isolation"] = "worktree".into();
    let steps = vec![Call("Agent", isolated), Call("Agent", start), Finish];
    rig.scripted("a", json!({"denied_tools": ["edit"]}), steps);
    let look = shell(format!("cat {secret}; echo $PRAETOR_TASK > work"));
    rig.server.script_cued_by(
        &marker("helper"),
        "helper",
        vec![look, Call("Skill", json!({"skill": "check"})), Finish],
    );
    rig.run(&[]).exits(0).says("not loaded for claude: `hooks` in .claude/agents/helper.md");

    assert_eq!(rig.landed("work"), "a\n");
    assert_eq!(rig.server.requests("helper").len(), 3, "the isolated one never starts");
    let sent = rig.server.transcript("helper");
    assert_eq!(markers(&sent), [("check", 1), ("helper", 1), ("rules", 1)].into());
    assert_eq!(rig.signal_count("hook"), 0);
    assert_eq!(rig.shell(&format!("cat {secret}")), marker("secret"));
}

fn a_budget_stops_a_subagent(mode: Mode) {
    let rig = Rig::new(mode);
    rig.write(".claude/agents/helper.md", "---\ndescription: Helps\n---\nhelper-words");
    rig.commit();
    let start = json!({"subagent_type": "helper", "description": "Help", "prompt": "Go on."});
    rig.scripted("a", json!({}), vec![Call("Agent", start), Finish]);
    let steps = (0..40).map(|number| shell(format!("echo {number}"))).chain([Finish]);
    rig.server.script_cued_by("helper-words", "helper", steps.collect());
    rig.configure("task-token-budget = 150");
    rig.run(&[]).exits(3).says("budget");

    assert!((1..40).contains(&rig.server.requests("helper").len()));
}

#[test]
fn codex_adds_a_task_through_what_init_wrote() {
    offline(|| {
        let mut rig = Rig::new(Mode::named("codex_login"));
        let path = rig.shell(&format!("mkdir ../bin; ln -s {PRAETOR} ../bin/praetor; echo $PATH"));
        let path = format!("{}:{}", rig.outside("bin").display(), path.trim_end());
        rig.set("PATH", path);
        rig.write(".codex/config.toml", "# Ours.\nmodel_verbosity = 'low'\n");
        rig.ok(&["init", "--agents", "codex"]);
        rig.ok(&["init", "--agents", "codex"]).omits("Wrote");
        assert!(rig.read(".codex/config.toml").starts_with("# Ours.\nmodel_verbosity = 'low'\n"));

        let add = Call("add_task", json!({"title": "From the editor", "verify": "true"}));
        let sent = on_its_own(&mut rig, vec![add, Finish]);
        assert!(sent.contains("praetor-plan-run/SKILL.md"));
        assert!(rig.statuses().starts_with("from-the-editor-"));
    });
}
