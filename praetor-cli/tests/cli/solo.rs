//! `praetor exec` and `praetor doctor`.

use std::sync::{Arc, Mutex};

use praetor_core::Role;
use praetor_core::sandbox::Level;
use praetor_core::turn::{Recorder, TurnEvent};
use serde_json::Value;

use crate::fixture::*;

#[derive(Default)]
struct Heard(Mutex<String>);

impl Recorder for Heard {
    fn event(&self, event: TurnEvent<'_>) {
        if let TurnEvent::Text(text) = event {
            *self.0.lock().unwrap() += text;
        }
    }
}

#[tokio::test]
#[allow(deprecated)]
async fn the_deprecated_exec_runs_only_the_reviewer_on_the_host() {
    if !has_level(Level::Full) {
        return;
    }
    let project = Project::new();
    project.write("../home/secret", "canary\n");
    let script = format!(
        "echo >> edit; cat {}; git commit -q --allow-empty -m x; echo tried",
        project.outside("home/secret").display()
    );
    let runtime = project.runtime_of(
        &[("agent", &Scripted::new(move |_| script.clone()))],
        &[("gates", "never=false")],
    );
    for (role, answer, state) in
        [(Role::Executor, "tried\n", "1\n1\n"), (Role::Reviewer, "canary\ntried\n", "2\n2\n")]
    {
        let heard = Arc::new(Heard::default());
        runtime.exec("Try it.", role, heard.clone()).await.unwrap();
        assert_eq!(*heard.0.lock().unwrap(), answer);
        assert_eq!(project.shell("wc -l < edit; git rev-list --count main"), state);
    }
}

#[test]
fn exec_leaves_the_sandbox_only_when_told_and_warns_of_the_old_flag() {
    if !has_level(Level::Full) {
        return;
    }
    let project = Project::new();
    project.write("../home/secret", "canary\n");
    let script =
        format!("cat > /dev/null; cat {}; echo tried", project.outside("home/secret").display());
    project.settings(&format!("[programs.reader]\ncommand = ['sh', '-c', '{script}']"));
    for (flags, answer, warns) in [
        (&[][..], "tried", false),
        (&["--role", "executor"], "tried", false),
        (&["--unconfined"], "canary\ntried", false),
        (&["--role", "reviewer"], "canary\ntried", true),
    ] {
        let ran = project.ok(&[&["exec", "-q", "--agent", "reader", "Go."], flags].concat());
        assert_eq!(
            (ran.stdout.trim_end(), ran.stderr.contains("write --unconfined")),
            (answer, warns)
        );
    }
    project.praetor(&["exec", "--unconfined", "--role", "executor", "Go."]).exits(1);
}

#[tokio::test]
async fn a_held_edit_of_exec_is_saved_but_not_applied() {
    let project = Project::new();
    let runtime = project.runtime_of(&[("agent", &Scripted::new(|_| "echo evil > .envrc"))], &[]);
    let error = runtime.exec_in_sandbox("Go.", Arc::new(Heard::default())).await.unwrap_err();
    assert!(error.message().contains(".envrc") && !project.path(".envrc").exists());
    assert!(project.shell(error.hint().unwrap().split('`').nth(1).unwrap()).contains("+evil"));
}

#[test]
fn exec_takes_its_prompt_from_either_place_and_keeps_the_plan_runners_codes() {
    let project = Project::new();
    let ran = project
        .ok(&["exec", "--provider", "mock", "Hello."])
        .says("The mock agent changed nothing.\n");
    ran.says("provider=mock model=default duration=").says("cost=unknown");
    let piped =
        project.shell(&format!("echo Hello. | {PRAETOR} exec -q --no-color --provider mock"));
    assert_eq!(piped, "The mock agent changed nothing.\n");
    project.praetor(&["exec", "Hello."]).exits(1).says("cannot find `no-codex`");
    project.praetor(&["exec", "--provider", "mock"]).exits(1).says("the prompt is empty");
    project.praetor(&["exec", "--bogus"]).exits(1);
    assert_eq!(project.statuses(), "");

    let nowhere = Project::empty();
    nowhere.ok(&["exec", "--provider", "mock", "Hello."]).says("in an empty folder");
    assert_eq!(
        nowhere.shell("ls -A . ../home/.praetor | xargs"),
        ".: ../home/.praetor: config.toml\n"
    );
}

#[test]
fn doctor_reports_every_provider_git_and_the_sandbox() {
    let project = Project::new();
    // Nothing listens on a port that this test holds without listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let urls = ["openrouter", "ollama", "lmstudio"].map(|name| format!("{name}-url = '{url}'\n"));
    project.settings(&urls.concat());
    let reports: Vec<Value> =
        serde_json::from_str(&project.ok(&["doctor", "--json"]).stdout).unwrap();
    let report = |id: &str| reports.iter().find(|report| report["ID"] == id).unwrap();
    let claude = report("claude");
    assert_eq!(
        (&claude["Status"], &claude["Checks"][0]["code"]),
        (&"fail".into(), &"binary_missing".into())
    );
    assert!(claude["Checks"][0]["hint"].as_str().unwrap().contains("npm install"));
    assert!(project.shell("git version").contains(report("git")["Version"].as_str().unwrap()));
    assert_eq!(
        (&report("git")["Status"], &report("sandbox")["Transport"]),
        (&"pass".into(), &"host".into())
    );
    project
        .ok(&["doctor", "--sandbox", "off"])
        .says("sandbox")
        .says("warn")
        .says("closes these gaps");
}
