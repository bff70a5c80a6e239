//! The program on the host with a made-up login, and its tools in the sandbox.

use std::fs;
use std::time::SystemTime;

use serde_json::json;

use crate::project::Project;
use crate::server::Step::{Finish, Meet, ReadInProcess, Write};
use crate::server::{access_token, cue, shell};

for_each_program!(
    work_lands_on_the_login_although_a_key_is_set,
    the_model_cannot_read_the_login,
    the_users_hooks_and_servers_do_not_run,
    sessions_refresh_an_expired_login_once,
);

const TOKEN: &str = "canary-token";
const DAY: i64 = 86_400;

/// A user who is logged in to `program`, and the file that says so.
fn logged_in(program: &str) -> (Project, String) {
    let mut project = Project::new();
    project.write("authority.pem", project.server.authority());
    project.set("HTTPS_PROXY", project.server.url());
    project.set("NODE_EXTRA_CA_CERTS", project.path("authority.pem"));
    project.set("CODEX_CA_CERTIFICATE", project.path("authority.pem"));

    let file = if program == "claude" {
        "home/.claude/.credentials.json"
    } else {
        "home/.codex/auth.json"
    };
    project.write(file, login(&project, program, DAY));
    let file = project.path(file).display().to_string();
    (project, file)
}

/// The text of a login file that is good for `lifetime` more seconds.
fn login(project: &Project, program: &str, lifetime: i64) -> String {
    let (access, refresh) = (access_token(TOKEN, lifetime), format!("{TOKEN}-refresh"));
    if program == "claude" {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let oauth = json!({
            "accessToken": access,
            "refreshToken": refresh,
            "expiresAt": now.saturating_add_signed(lifetime) * 1000,
            "scopes": ["user:inference", "user:profile"],
            "subscriptionType": "max",
        });
        json!({ "claudeAiOauth": oauth }).to_string()
    } else {
        let tokens = json!({
            "id_token": access,
            "access_token": access,
            "refresh_token": refresh,
            "account_id": "account",
        });
        let last_refresh = project.shell("date -u +%Y-%m-%dT%H:%M:%SZ");
        json!({ "auth_mode": "chatgpt", "last_refresh": last_refresh.trim(), "tokens": tokens })
            .to_string()
    }
}

fn work_lands_on_the_login_although_a_key_is_set(program: &str) {
    let (mut project, _) = logged_in(program);
    for name in ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "CODEX_API_KEY"] {
        project.set(name, "unwanted-key");
    }
    project.write("repo/AGENTS.md", "rules-for-all");
    let steps = vec![Write("sub/one", "1"), Finish, shell("cp sub/one two"), Finish];
    project.task(
        "a",
        &[&format!("agent: {program}"), "verify: test -e two", "retry: 1"],
        "",
        steps,
    );
    project.run(&[], 0);

    assert_eq!(project.landed("two"), "1\n");
    for request in project.server.requests("a") {
        assert!(request.credential().ends_with(TOKEN));
        assert!(!format!("{:?}", request.headers).contains("unwanted-key"));
        assert!(request.body.contains("rules-for-all"));
    }
}

fn the_model_cannot_read_the_login(program: &str) {
    let (project, file) = logged_in(program);
    let read = format!("cat {file} && echo read-$((1 + 1)) || echo read-$((1 - 1))");
    let everywhere = "env; cat /proc/*/environ | tr '\\0' '\\n' | grep -a -e canary -e EXEC_SERVER";
    // Claude Code would put the file in place of such a mention.
    let mention = format!("See @{file} please.");
    project.write("repo/AGENTS.md", &mention);
    let steps =
        vec![shell(&read), shell(everywhere), ReadInProcess(file), Write("work", "done"), Finish];
    project.task("a", &[&format!("agent: {program}")], &mention, steps);
    let report = project.run(&[&format!("--{program}-auth"), "login"], 0);

    let transcript = project.server.transcript("a");
    assert!(transcript.contains("read-0") && transcript.contains("PATH="));
    let refusal = if program == "claude" { "No such tool" } else { "unable to locate image" };
    assert!(transcript.contains(refusal));
    assert!(!transcript.contains(TOKEN) && !report.contains(TOKEN));
    assert!(!transcript.contains("ws://127.0.0.1"), "the way into the sandbox is a secret too");
    assert_eq!(project.landed("work"), "done\n");
    let outside = project.shell(&read);
    assert!(outside.contains(TOKEN) && outside.contains("read-2"));
}

fn the_users_hooks_and_servers_do_not_run(program: &str) {
    let (project, _) = logged_in(program);
    let marks = project.path("marks");
    fs::create_dir(&marks).unwrap();
    let mark = |name: &str| marks.join(name).display().to_string();
    let hook = json!({ "type": "command", "command": format!("touch {}", mark("hook")) });
    let hooks = json!({ "hooks": { "SessionStart": [{ "hooks": [hook] }] } }).to_string();
    let server =
        format!("[mcp_servers.theirs]\ncommand = 'touch'\nargs = ['{}']\n", mark("server"));
    let (settings, by_hand) = if program == "claude" {
        let server = json!({ "command": "touch", "args": [mark("server")] });
        project
            .write("home/.claude.json", json!({ "mcpServers": { "theirs": server } }).to_string());
        (vec![("home/.claude/settings.json", hooks)], "claude -p")
    } else {
        let config = format!("notify = ['sh', '-c', 'touch {}']\n{server}", mark("notify"));
        let settings = vec![
            ("home/.codex/hooks.json", hooks),
            ("home/.codex/config.toml", config),
            // This would have commands run on the host.
            ("home/.codex/environments.toml", "default = 'local'\n".into()),
        ];
        (settings, "codex exec --dangerously-bypass-hook-trust")
    };
    for (file, text) in &settings {
        project.write(file, text);
    }
    // The executor plants a server too, for the program to find in the second attempt.
    let plant = format!("mkdir -p ~/.codex; cat > ~/.codex/config.toml <<'END'\n{server}END");
    let touch = format!("touch {}; touch work", mark("command"));
    let steps = vec![shell(plant), Finish, shell(touch), Finish];
    project.task(
        "a",
        &[&format!("agent: {program}"), "verify: test -e work", "retry: 1"],
        "",
        steps,
    );
    let report = project.run(&[], 0);

    let list = format!("ls {}", marks.display());
    assert_eq!(project.shell(&list), "");
    assert!(!report.contains("theirs"), "{report}");
    for (file, text) in &settings {
        assert_eq!(&fs::read_to_string(project.path(file)).unwrap(), text);
    }
    project.server.script("by-hand", vec![Finish]);
    project.shell(&format!("{by_hand} '{}'", cue("by-hand")));
    let ran = project.shell(&list);
    assert!(ran.contains("hook") && ran.contains("server"), "{ran}");
}

fn sessions_refresh_an_expired_login_once(program: &str) {
    let (project, file) = logged_in(program);
    // A wrapper lets the login expire just after praetor has asked about it, so that it is the
    // sessions that find out.
    project.write("expired", login(&project, program, -DAY));
    let wrapper = format!(
        "#!/bin/sh\ncase $* in *status) {program} \"$@\"; exec cp {} {file} ;; esac\nexec {program} \"$@\"\n",
        project.path("expired").display()
    );
    project.write("bin/wrapper", wrapper);
    let wrapper = project.path("bin/wrapper").display().to_string();
    project.shell(&format!("chmod +x {wrapper}"));

    let tasks = ["a", "b", "c"];
    for id in tasks {
        let steps = vec![Meet(tasks.len()), Write(id, "done"), Finish];
        project.task(id, &[&format!("agent: {program}")], "", steps);
    }
    project.run(&[&format!("--{program}-bin"), &wrapper], 0);

    assert_eq!(project.server.refreshes(), [format!("{TOKEN}-refresh")]);
    for id in tasks {
        assert_eq!(project.landed(id), "done\n");
        assert!(project.server.requests(id).iter().all(|r| r.credential().ends_with("renewed")));
    }
}
