//! Telling the person, and keeping the machine awake.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::fixture::http::{Listener, Request, Response};
use crate::fixture::*;
use crate::live::{serve, stop};
use crate::models::server::{Server, Step, say};
use crate::outages::{Provider, QUICK, add_tasks, refusal};
use crate::plans;

/// A command that keeps each message that it gets.
fn recorder(project: &Project) -> String {
    format!("cat >> {}", project.signal_path("told").display())
}

fn recorded_project() -> Project {
    let project = Project::new();
    project.settings(&format!("notify = '{}'", recorder(&project)));
    project
}

fn told(project: &Project) -> Vec<Value> {
    let text = std::fs::read_to_string(project.signal_path("told")).unwrap_or_default();
    let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole.map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A message's event, then each item's kind and task.
fn gist(message: &Value) -> String {
    let items = message["items"].as_array().unwrap().iter();
    let items: String = items.map(|item| format!(" {}:{}", item["kind"], item["task"])).collect();
    format!("{}{items}", message["event"]).replace('"', "")
}

fn last_gist(project: &Project) -> String {
    told(project).last().map(gist).unwrap_or_default()
}

fn webhook(status: u16) -> (String, Arc<Mutex<Vec<Request>>>) {
    let requests = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&requests);
    let listener = Listener::start(move |request| {
        let echo = request.path.clone();
        seen.lock().unwrap().push(request);
        Response::new(status, "text/plain", echo)
    });
    (format!("http://{}/canary-topic", listener.address), requests)
}

#[test]
fn what_needs_a_person_is_told_during_the_run_and_all_that_is_open_at_its_end() {
    let project = recorded_project();
    project.task("bad", json!({"run": "exit 7"}));
    project.task("ci", json!({"run": "echo > .envrc"}));
    project.task("fine", json!({"run": "touch fine"}));
    project.task("slow", json!({"run": project.pause("slow")}));
    let running = project.start(MANUAL);
    let so_far = || told(&project).iter().map(gist).collect::<Vec<_>>().join(" ");
    eventually("both", || so_far().contains("failed:bad") && so_far().contains("held:ci"));
    assert!(so_far().starts_with("needs_person") && !so_far().contains("fine"), "{}", so_far());
    project.ok(&["cancel", "slow"]);
    running.finish().exits(3);
    assert_eq!(last_gist(&project), "run_ended held:ci failed:bad review:fine");
    let last = told(&project).pop().unwrap();
    assert_eq!((&last["outcome"], &last["counts"]["pending_merge"]), (&json!("failed"), &json!(2)));
    assert!(last["text"].as_str().unwrap().contains("- bad failed: the command exited with 7"));
}

#[test]
fn many_failures_are_a_few_messages() {
    let project = recorded_project();
    (0..30).for_each(|n| project.task(&format!("t{n}"), json!({"run": "false"})));
    project.praetor(AUTO).exits(3);
    let told = told(&project);
    assert!(told.len() <= 4, "{told:?}");
    let last = told.last().unwrap();
    assert_eq!(last["items"].as_array().unwrap().len(), 30);
    assert!(last["text"].as_str().unwrap().ends_with("… and 22 more"));
}

#[test]
fn a_question_and_a_proposal_are_told() {
    let server = Server::start(1_000_000);
    let project = crate::models::project(&server);
    project.task("a", json!({}));
    server.script([
        Step::Call(vec![("propose_task", json!({"title": "More", "body": "Please."}))]),
        Step::Call(vec![("ask_person", json!({"question": "Which port?"}))]),
        say("I wait."),
    ]);
    crate::models::run(&project, "mine", &["--ask-tools", "--notify", &recorder(&project)]);
    assert_eq!(last_gist(&project), "run_ended question:a proposal:a");
}

#[test]
fn a_loop_tells_when_it_has_drained_or_cannot_start_a_task() {
    let project = recorded_project();
    let running = serve(&project, &[]);
    running.reached("[waiting]");
    // The run that is refused has nothing to tell.
    project.praetor(&["run"]).says("already being run");
    assert!(told(&project).is_empty());
    project.task("a", json!({"run": "touch a"}));
    eventually("the drain", || last_gist(&project) == "drained");
    assert_eq!(told(&project)[0]["counts"], json!({"done": 1}));
    stop(running);
    assert_eq!(told(&project).last().unwrap()["outcome"], "interrupted");

    let running = serve(&project, &[]);
    project.task("b", json!({"agent": "claude"}));
    eventually("the stall", || last_gist(&project).starts_with("stalled"));
    assert!(told(&project).last().unwrap()["text"].as_str().unwrap().contains("no-claude"));
    stop(running);
}

#[test]
fn an_outage_and_a_refused_account_are_told_while_other_work_goes_on() {
    for status in [529, 401] {
        let provider = Provider::start();
        let project = provider.project();
        add_tasks(&project, &["a", "b", "c"]);
        project.task("slow", json!({"run": project.pause("slow")}));
        provider.fails_after_a_call(refusal(status));
        let running = project.start(&[AUTO, QUICK, &["--notify", &recorder(&project)]].concat());
        eventually("the stall", || last_gist(&project).starts_with("stalled"));
        provider.recovers();
        eventually("the rest", || project.statuses() == "a=done b=done c=done slow=running");
        project.resume("slow");
        running.finish().exits(0);
        let [stall, end] = &told(&project)[..] else { panic!("{:?}", told(&project)) };
        assert_eq!(stall["text"].as_str().unwrap().matches("not today").count(), 1, "{stall}");
        assert_eq!(gist(end), "run_ended");
    }
}

#[test]
fn a_plan_and_a_run_that_ends_with_an_error_are_told() {
    let project = plans::project();
    plans::save(&project, "p", &plans::plan(&[&["a"]]));
    project.ok(&["plan", "run", "p", "--notify", &recorder(&project)]);
    assert_eq!(told(&project)[0]["source"], "plan-p");

    let project = recorded_project();
    project.task("a", json!({"depends_on": ["ghost"]}));
    project.praetor(&["run"]).exits(1);
    assert!(told(&project)[0]["error"].as_str().unwrap().contains("unknown task `ghost`"));
}

#[test]
fn a_lock_and_a_red_base_are_each_told_once_as_an_obstacle() {
    for (gate, lock, told) in
        [("true", ".git/index.lock", "obstacle:a"), ("false", "other", "obstacle:null")]
    {
        let project = recorded_project();
        project.task("a", json!({"run": "touch a"}));
        project.write(lock, "");
        project.praetor(&[AUTO, &["--gate", &format!("tests={gate}")]].concat());
        assert_eq!(last_gist(&project), format!("run_ended {told}"));
    }
}

#[test]
fn a_tasks_text_stays_text() {
    let ((url, requests), project) = (webhook(200), recorded_project());
    let planted = project.outside("planted");
    let title = format!(
        "<!channel> <https://a.invalid|docs> @here \\n $(touch {}) \x1b[2J\rx-delay: 9h {{{{.x}}}}",
        planted.display()
    );
    project.task("a", json!({"run": "touch a", "title": title}));
    project.ok(&[MANUAL, &["--notify-url", &url]].concat());
    assert!(told(&project)[0]["items"][0]["text"].as_str().unwrap().starts_with("<!channel>"));
    let request = requests.lock().unwrap().pop().unwrap();
    let body: Value = serde_json::from_str(&request.body).unwrap();
    let text = body["text"].as_str().unwrap();
    assert!(text.starts_with("praetor in repo: the run ended (1 pending_merge)\n- a waits"));
    assert!(text.contains("!channel") && text.lines().count() == 2, "{text}");
    assert!(
        ["<", ">", "\\n", "@here", "://", "\x1b", "\r"].iter().all(|it| !text.contains(it)),
        "{text}"
    );
    assert_eq!(request.headers["x-message"], "{{.text}}");
    assert!(!request.headers.contains_key("x-delay") && !planted.exists());
}

#[test]
fn a_failure_to_notify_is_said_once_and_never_shows_the_url() {
    let ((url, requests), mut project) = (webhook(404), Project::new());
    project.set("PRAETOR_LOG", "trace");
    project.ok(&["config", "set", "notify-url", &url]).omits("canary");
    project.ok(&["config", "set", "notify", "echo no mailer >&2; exit 3"]);
    project.task("a", json!({"run": "touch a"}));
    let running = serve(&project, &[]);
    running.reached("`notify-url` failed: the server answered with status 404");
    let said = stop(running).omits("canary").said();
    assert_eq!(requests.lock().unwrap().len(), 2);
    assert_eq!(said.matches("`notify-url` failed").count(), 1);
    assert_eq!(said.matches("`notify` failed: exit status: 3: no mailer").count(), 1);
    project.ok(&["config", "show"]).says("(hidden)").omits("canary");
    project.ok(&["config", "show", "--json"]).omits("canary");
    assert_eq!(
        project.shell("grep -rl canary . ../home | xargs"),
        "../home/.praetor/config.toml\n"
    );

    for wrong in ["canary-topic", "http://[canary/", "https://"] {
        project.ok(&["run", "--notify-url", wrong]).says("`notify-url` failed").omits("canary");
    }
}

#[test]
fn a_command_or_a_webhook_that_hangs_is_ended_and_holds_no_task_up() {
    let project = Project::new();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/canary", silent.local_addr().unwrap());
    let hang = format!("sleep 600 & echo $! >> {}; wait", project.signal_path("hangs").display());
    project.task("bad", json!({"run": "false"}));
    project.task("next", json!({"run": project.await_signal("hangs") + "; touch next"}));
    let flags = ["--notify", &hang, "--notify-url", &url];
    let ran = project.praetor(&[AUTO, &flags].concat()).exits(3).omits("canary");
    ran.says("`notify` failed: it took over").says("`notify-url` failed: it took over");
    assert_eq!(project.statuses(), "bad=failed next=done");
    project.read("../signals/hangs").lines().for_each(|id| eventually("its end", || !is_alive(id)));
}

fn is_alive(process: &str) -> bool {
    let state = std::process::Command::new("ps").args(["-o", "stat=", "-p", process]).output();
    state.unwrap().stdout.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

#[test]
fn a_repository_names_neither_the_command_nor_its_program() {
    let project = Project::new();
    project.write(".praetor/config.toml", format!("notify = '{}'", recorder(&project)));
    project.ok(&["run"]).says("a repository cannot set `notify`");
    project.write("tell.sh", recorder(&project));
    project.ok(&["run", "--notify", "sh tell.sh"]).says("`notify` failed");
    assert!(told(&project).is_empty());
}

#[test]
fn the_machine_is_kept_awake_only_while_there_is_work_and_praetor_lives() {
    let mut project = Project::new();
    let log = project.signal_path("awake");
    for name in ["systemd-inhibit", "caffeinate"] {
        let script = format!(
            "#!/bin/sh\nwhile [ \"${{1#-}}\" != \"$1\" ]; do shift; done\n\
             echo on >> {0}; \"$@\"; echo off >> {0}\n",
            log.display()
        );
        project.write(&format!("../bin/{name}"), script);
    }
    let path = project.shell("chmod +x ../bin/*; printf %s \"$PATH\"");
    project.set("PATH", format!("{}:{path}", project.outside("bin").display()));
    let state = || std::fs::read_to_string(&log).unwrap_or_default().replace('\n', " ");

    project.task("a", json!({"run": project.pause("a")}));
    let running = serve(&project, &[]);
    eventually("the lock", || state() == "on ");
    project.resume("a");
    eventually("its release", || state() == "on off ");
    project.task("b", json!({"run": project.pause("b")}));
    eventually("the second lock", || state() == "on off on ");
    running.kill();
    eventually("the second release", || state() == "on off on off ");

    project.task("b", json!({"run": "sleep 0.5"}));
    project.ok(&["run", "--keep-awake=false"]);
    assert_eq!(state(), "on off on off ");
    project.shell("for f in ../bin/*; do printf '#!/bin/sh\\necho denied >&2; exit 1' > $f; done");
    project.task("c", json!({"run": "sleep 0.5"}));
    project.ok(&["run"]).omits("denied").omits("warning");
}
