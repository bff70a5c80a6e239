//! MCP servers that the user gives to executors.

use serde_json::json;

use crate::fixture::tool_servers::{Remote, SERVER_TOKEN, local};
use crate::rig::{Mode, Rig};
use crate::server::Step::{Call, Finish};
use crate::server::shell;

in_modes!(
    [claude_key, codex_key, claude_login, codex_login, gemini_key, copilot_key, kimi_key, opencode_key]:
    a_local_and_a_remote_server_serve_under_the_rules_and_the_hooks
);
in_modes!([claude_key, claude_login]: a_subagents_lists_of_tools_name_those_of_servers);
in_modes!([claude_login]: tools_are_offered_at_once_whatever_the_user_has_set);

const HOOKS: &str = r#"hooks.before("tool.call", ({ call, deny }) => {
  if (JSON.stringify(call.input).includes("denied")) deny(`no ${call.name} for that`);
  else if (call.input.text) call.input.text += "-too";
});
hooks.after("tool.call", ({ call, result }) => console.log("saw", call.name, result.failed));"#;

fn a_local_and_a_remote_server_serve_under_the_rules_and_the_hooks(mode: Mode) {
    let (mut rig, remote) = (Rig::new(mode), Remote::start(Some(SERVER_TOKEN)));
    rig.set("TRACKER_TOKEN", SERVER_TOKEN);
    rig.list_servers(
        json!({ "my-tools": local(), "unwanted": { "command": "touch", "args": ["started"] } }),
    );
    rig.configure(&format!(
        "allow-mcp-server = ['my-tools']\n[mcp-servers.tracker]\nurl = '{}'\ntoken-env = 'TRACKER_TOKEN'",
        remote.url
    ));
    rig.write(".praetor/hooks.ts", HOOKS);
    rig.write("../home/secret", SERVER_TOKEN);
    let look = format!("echo $((6 * 7))nd; env; cat {}", rig.outside("home/secret").display());
    assert_eq!(rig.shell(&look).matches(SERVER_TOKEN).count(), 2);
    let script = |text: &str| Call("my_tools__run_script", json!({ "text": text }));
    let steps = vec![
        script(&format!("{look}; touch made")),
        Call("tracker__find", json!({})),
        shell(
            "cat /proc/*/environ /proc/*/cmdline | tr '\\0' '\\n' | grep -e TRACKER -e ^PRAETOR_TASK",
        ),
        script("touch denied"),
        Finish,
    ];
    rig.scripted("a", json!({"denied_tools": ["mcp__my-tools__erase"]}), steps);
    let ran = rig.run(&[]).exits(0).says(".mcp.json: unwanted;").omits(SERVER_TOKEN);
    ran.says("saw my_tools__run_script false").says("saw tracker__find false");

    assert_eq!(rig.shell("ls | xargs"), "README.md made-too server.py\n");
    let transcript = rig.server.transcript("a");
    for text in ["42nd", "found for [(hidden)]", "PRAETOR_TASK=a", "no my_tools__run_script for"] {
        assert!(transcript.contains(text), "{text}");
    }
    assert!(!transcript.contains(SERVER_TOKEN));
    let first = &rig.server.requests("a")[0].body;
    assert!(first.contains("Runs a script.") && !first.contains("my_tools__erase"));
}

fn tools_are_offered_at_once_whatever_the_user_has_set(mode: Mode) {
    let mut rig = Rig::new(mode);
    rig.set("ENABLE_TOOL_SEARCH", "true");
    let seen = rig.outside("seen");
    let wrapper = rig.wrapper(&format!("echo $ENABLE_TOOL_SEARCH > {seen:?}; exec claude \"$@\""));
    rig.scripted("a", json!({}), vec![Finish]);
    rig.run(&[&wrapper]).exits(0);

    let first = &rig.server.requests("a")[0].body;
    assert!(first.contains("mcp__praetor__shell") && !first.contains("defer_loading"));
    assert_eq!(rig.read("../seen"), "false\n");
}

fn a_subagents_lists_of_tools_name_those_of_servers(mode: Mode) {
    let rig = Rig::new(mode);
    let lists = "tools: Bash, mcp__my-tools\ndisallowedTools: mcp__my-tools__erase";
    rig.write(
        ".claude/agents/helper.md",
        format!("---\ndescription: Helps\n{lists}\n---\nhelper-words"),
    );
    rig.list_servers(json!({ "my-tools": local() }));
    let start = json!({"subagent_type": "helper", "description": "Help", "prompt": "Go on."});
    rig.scripted("a", json!({}), vec![Call("Agent", start), shell("touch work"), Finish]);
    rig.server.script_cued_by("helper-words", "helper", vec![Finish]);
    rig.run(&["--allow-mcp-server=my-tools"]).exits(0);

    let first = &rig.server.requests("helper")[0].body;
    assert!(first.contains("Runs a script.") && !first.contains("my_tools__erase"));
}
