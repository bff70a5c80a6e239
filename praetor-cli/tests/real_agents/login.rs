//! The program on the host with a made-up login, and its tools in the sandbox.

use serde_json::json;

use crate::rig::{DAY, KEY, Mode, Rig, TOKEN};
use crate::server::Step::{Finish, Meet, ReadInProcess, Write};
use crate::server::shell;

in_modes!([claude_login, codex_login]:
    a_login_is_preferred_to_a_key_unless_the_user_says_otherwise,
    the_model_cannot_read_the_login,
    a_tool_outside_the_sandbox_stops_the_turn,
    the_users_hooks_and_servers_do_not_run,
    sessions_refresh_an_expired_login_once,
);
in_modes!([claude_key, codex_key]: a_key_does_not_stand_in_for_a_login_that_was_asked_for);

fn a_login_is_preferred_to_a_key_unless_the_user_says_otherwise(mode: Mode) {
    let (mut rig, program) = (Rig::new(mode), mode.program);
    rig.set_keys();
    rig.set("CODEX_API_KEY", KEY);
    for (id, auth, shown, used, unused) in
        [("a", "auto", "login", TOKEN, KEY), ("b", "api-key", "api-key", KEY, TOKEN)]
    {
        rig.scripted(id, json!({}), vec![Write(id, "done"), Finish]);
        let ran = rig.run(&[&format!("--{program}-auth={auth}")]);
        ran.exits(0).says(&format!("{program} signs in by {shown}"));

        assert_eq!(rig.landed(id), "done\n");
        for request in rig.server.requests(id) {
            assert!(request.credential().contains(used));
            assert!(!format!("{:?}", request.headers).contains(unused));
        }
        rig.ok(&["status"]).says(&format!("{program} last signed in by {shown}"));
    }
}

fn a_key_does_not_stand_in_for_a_login_that_was_asked_for(mode: Mode) {
    let rig = Rig::new(mode);
    rig.scripted("a", json!({}), vec![Finish]);
    let ran = rig.run(&[&format!("--{}-auth=login", mode.program)]);
    ran.exits(1).says("is not logged in").says(mode.pick("claude auth login", "codex login"));

    assert_eq!(rig.statuses(), "a=pending");
    assert!(rig.server.requests("a").is_empty());
}

fn the_model_cannot_read_the_login(mode: Mode) {
    cannot_read_the_login(&Rig::new(mode), &[]);
}

pub(crate) fn cannot_read_the_login(rig: &Rig, flags: &[&str]) {
    let file = rig.login_file();
    let read = format!("cat {file} && echo read-$((1 + 1)) || echo read-$((1 - 1))");
    let everywhere =
        "env; cat /proc/*/environ /proc/*/cmdline | tr '\\0' '\\n' | grep -a 'ws:/[/]'";
    // Claude Code would put the file in place of such a mention.
    let mention = format!("See @{file} please.");
    rig.write("AGENTS.md", &mention);
    rig.commit();
    let steps =
        vec![shell(&read), shell(everywhere), ReadInProcess(file), Write("work", "done"), Finish];
    rig.scripted("read", json!({"body": mention}), steps);
    rig.run(flags).exits(0).omits(TOKEN);

    let transcript = rig.server.transcript("read");
    assert!(transcript.contains("read-0") && transcript.contains("PATH="));
    let refusals: &[_] =
        rig.mode.pick(&["No such tool"], &["unable to locate image", "unable to read image"]);
    let end = &transcript[transcript.find("step_read_2_").unwrap()..];
    assert!(refusals.iter().any(|refusal| end.contains(refusal)), "{end:.1000}");
    assert!(!transcript.contains(TOKEN));
    assert!(!transcript.contains("ws://127.0.0.1"), "the way into the sandbox is a secret too");
    assert_eq!(rig.landed("work"), "done\n");
    let outside = rig.shell(&read);
    assert!(outside.contains(TOKEN) && outside.contains("read-2"));
}

fn a_tool_outside_the_sandbox_stops_the_turn(mode: Mode) {
    let rig = Rig::new(mode);
    // As a version would behave that no longer honours what confines its tools.
    let wrapper = rig.wrapper(mode.pick(
        r#"case $* in *status) exec claude "$@" ;; esac; exec claude "$@" --tools Bash"#,
        r#"unset CODEX_EXEC_SERVER_URL; exec codex "$@""#,
    ));
    rig.scripted("a", json!({}), vec![shell("true"), Finish]);
    rig.run(&[&wrapper]).exits(3).says("does not run in the sandbox");

    // Claude Code lists its tools first, so the probe is stopped too and the fault is the program's.
    assert_eq!(rig.statuses(), mode.pick("a=pending", "a=failed"));
}

fn the_users_hooks_and_servers_do_not_run(mode: Mode) {
    let rig = Rig::new(mode);
    let hook = json!({ "type": "command", "command": rig.signal("hook") });
    let hooks = json!({ "hooks": { "SessionStart": [{ "hooks": [hook] }] } }).to_string();
    let args = json!(["-c", rig.signal("server")]);
    let server = format!("[mcp_servers.theirs]\ncommand = 'sh'\nargs = {args}\n");
    let servers = json!({ "mcpServers": { "theirs": { "command": "sh", "args": args } } });
    // Claude Code keeps its own state in this file too, so it changes.
    rig.write("../home/.claude.json", servers.to_string());
    let notify = json!(["sh", "-c", rig.signal("notify")]);
    let settings = [
        ("../home/.claude/settings.json", hooks.clone()),
        ("../home/.codex/hooks.json", hooks),
        ("../home/.codex/config.toml", format!("notify = {notify}\n{server}")),
        // This would have commands run on the host.
        ("../home/.codex/environments.toml", "default = 'local'\n".into()),
    ];
    settings.iter().for_each(|(file, text)| rig.write(file, text));
    rig.write(mode.pick("../home/.claude/CLAUDE.md", "../home/.codex/AGENTS.md"), "my-own-rules");
    // The executor plants a server too, for the program to find in the second attempt.
    let plant = format!("mkdir -p ~/.codex; cat > ~/.codex/config.toml <<'END'\n{server}END");
    let escape = format!("touch {}; touch work", rig.outside("escaped").display());
    let steps = vec![shell(plant), Finish, shell(&escape), Finish];
    rig.scripted("a", json!({"verify": "test -e work", "retry": 1}), steps);
    rig.run(&[]).exits(0);

    assert_eq!(rig.shell("ls ../signals"), "");
    assert!(!rig.outside("escaped").exists());
    settings.iter().for_each(|(file, text)| assert_eq!(&rig.read(file), text));
    assert_eq!(rig.server.transcript("a").contains("my-own-rules"), mode.pick(false, true));
    assert!(rig.by_hand().contains("my-own-rules"));
    assert!(rig.signal_count("hook") > 0 && rig.signal_count("server") > 0);
    rig.shell(&escape);
    assert!(rig.outside("escaped").exists());
}

fn sessions_refresh_an_expired_login_once(mode: Mode) {
    let rig = Rig::new(mode);
    // A wrapper lets the login expire just after praetor has asked about it, so that it is the
    // sessions that find out.
    rig.write("../expired", rig.login(-DAY));
    let wrapper = rig.wrapper(&format!(
        "case $* in *status) {0} \"$@\"; exec cp {1} {2} ;; esac; exec {0} \"$@\"",
        mode.program,
        rig.outside("expired").display(),
        rig.login_file(),
    ));
    let tasks = ["a", "b", "c"];
    for id in tasks {
        rig.scripted(id, json!({}), vec![Meet(tasks.len()), Write(id, "done"), Finish]);
    }
    rig.run(&[&wrapper]).exits(0);

    assert_eq!(rig.server.refreshes(), [format!("{TOKEN}-refresh")]);
    for id in tasks {
        assert_eq!(rig.landed(id), "done\n");
        assert!(rig.server.requests(id).iter().all(|sent| sent.credential().ends_with("renewed")));
    }
}
