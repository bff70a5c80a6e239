//! A task's `allowed_tools` and `denied_tools`.

use serde_json::json;

use crate::rig::{Mode, Rig};
use crate::server::Step::{Finish, Write};
use crate::server::shell;

in_modes!([claude_key, codex_key, claude_login, codex_login, claude_bedrock]: a_barred_call_is_refused_and_the_others_run);
in_modes!([claude_key]: the_hook_refuses_a_tool_that_is_offered_all_the_same);
in_modes!([claude_key, codex_key, codex_login]: a_program_that_skips_the_hook_is_stopped);
in_modes!([codex_login]: the_users_own_hook_stays_off);

fn a_barred_call_is_refused_and_the_others_run(mode: Mode) {
    let rig = Rig::new(mode);
    let steps = |file, command| vec![Write(file, "made"), shell(command), Finish];
    rig.scripted("a", json!({"denied_tools": ["write"]}), steps("a-written", "touch a-run"));
    rig.scripted("b", json!({"allowed_tools": ["Write"]}), steps("b-written", "touch b-run"));
    let ran = rig.run(&[]).exits(0);

    assert_eq!(rig.shell("git ls-tree --name-only main | xargs"), "README.md a-run b-written\n");
    ran.says(mode.pick("No such tool", "does not allow the tool `write`"));
}

fn the_hook_refuses_a_tool_that_is_offered_all_the_same(mode: Mode) {
    let rig = Rig::new(mode);
    let wrapper = rig.wrapper(
        r#"case $* in *status) exec claude "$@" ;; esac; exec claude "$@" --tools Bash,Write"#,
    );
    let steps = vec![Write("written", "made"), shell("touch run"), Finish];
    rig.scripted("a", json!({"denied_tools": ["write"]}), steps);
    rig.run(&[&wrapper]).exits(0);

    assert!(rig.server.transcript("a").contains("does not allow the tool `Write`"));
    assert_eq!(rig.shell("git ls-tree --name-only main | xargs"), "README.md run\n");
}

fn a_program_that_skips_the_hook_is_stopped(mode: Mode) {
    let rig = Rig::new(mode);
    let wrapper = rig.wrapper(mode.pick(
        r#"case $* in *status) exec claude "$@" ;; esac; exec claude "$@" --bare"#,
        r#"for arg; do shift; set -- "$@" "$(echo "$arg" | sed s/sha256:./sha256:/)"; done
        exec codex "$@""#,
    ));
    rig.scripted("a", json!({"denied_tools": ["write"]}), vec![shell("touch run"), Finish]);
    rig.run(&[&wrapper]).says("does not show its tool calls");

    assert_eq!(rig.merges(), "");
}

fn the_users_own_hook_stays_off(mode: Mode) {
    let rig = Rig::new(mode);
    let hook = json!([{ "hooks": [{ "type": "command", "command": "touch ~/hooked" }] }]);
    let file = rig.outside("home/.codex/hooks.json");
    rig.write("../home/.codex/hooks.json", json!({ "hooks": { "PreToolUse": hook } }).to_string());
    let key = format!("{}:pre_tool_use:0:0", file.display());
    let hash = "sha256:232bca09d3701dcd4770aa2f988a71f2e65d29d9090b90ce33631f1a348ec567";
    let trust = format!("[hooks.state.'{key}']\ntrusted_hash = '{hash}'\n");
    rig.write("../home/.codex/config.toml", trust);
    rig.scripted("a", json!({"denied_tools": ["write"]}), vec![shell("true"), Finish]);
    rig.run(&[]).exits(0);
    assert!(!rig.outside("home/hooked").exists());

    rig.shell("codex exec '[script a]'");
    assert!(rig.outside("home/hooked").exists());
}
