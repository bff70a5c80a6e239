//! A provider that is down, an account that is refused, and a machine that is suspended cost no
//! task anything.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

use crate::fixture::http::{Listener, Request, Response};
use crate::fixture::*;
use crate::models::server::{delta, events, finish, stream};

/// Words of the request by which a parked agent is probed, and of every task's prompt.
const PROBE: &str = "only tests the connection";
const TASK: &str = "the-task";
pub(crate) const QUICK: &[&str] = &["--provider-pause", "10ms"];

type Fault = Box<dyn Fn(&Request) -> Option<Response> + Send>;

/// A model that adds a line to a file named after its task, and passes whatever it reviews.
pub(crate) struct Provider {
    listener: Listener,
    state: Arc<Mutex<(Fault, Vec<String>)>>,
}

impl Provider {
    pub(crate) fn start() -> Self {
        let state = Arc::new(Mutex::new((Box::new(|_: &Request| None) as Fault, Vec::new())));
        let shared = Arc::clone(&state);
        let listener = Listener::start(move |request| {
            let (fault, heard) = &mut *shared.lock().unwrap();
            heard.push(request.body.clone());
            fault(&request).unwrap_or_else(|| answer(&request))
        });
        Self { listener, state }
    }

    pub(crate) fn project(&self) -> Project {
        project_at(&self.listener.address.to_string())
    }

    /// Gives `response` to the requests that hold all of these words.
    fn fails(&self, words: &'static [&'static str], response: Response) {
        self.state.lock().unwrap().0 = Box::new(move |request| {
            words.iter().all(|word| request.body.contains(word)).then(|| response.clone())
        });
    }

    pub(crate) fn fails_after_a_call(&self, response: Response) {
        let has_begun = Mutex::new(false);
        self.state.lock().unwrap().0 = Box::new(move |request| {
            let mut has_begun = has_begun.lock().unwrap();
            *has_begun |= has_result(request);
            has_begun.then(|| response.clone())
        });
    }

    pub(crate) fn recovers(&self) {
        self.state.lock().unwrap().0 = Box::new(|_| None);
    }

    fn heard(&self, words: &str) -> usize {
        self.state.lock().unwrap().1.iter().filter(|body| body.contains(words)).count()
    }

    #[track_caller]
    fn await_probes(&self, more: usize) {
        let count = self.heard(PROBE) + more;
        eventually("a probe", || self.heard(PROBE) >= count);
    }
}

fn has_result(request: &Request) -> bool {
    request.body.contains(r#""role":"tool""#)
}

fn call(name: &str, input: Value) -> Value {
    let function = json!({"name": name, "arguments": input.to_string()});
    json!({"tool_calls": [{"index": 0, "id": "c", "function": function}]})
}

fn answer(request: &Request) -> Response {
    let reply = if !request.path.ends_with("/completions") {
        return Response::json(200, json!({"data": []}));
    } else if request.body.contains("final_answer") {
        call("final_answer", json!({"decision": "PASS", "reason": "fine", "hints": []}))
    } else if has_result(request) {
        json!({"content": "Done."})
    } else {
        let command = "echo made >> $PRAETOR_TASK; echo $PRAETOR_TASK > shared-$PRAETOR_TASK";
        call("shell", json!({ "command": command }))
    };
    says(reply)
}

fn says(reply: Value) -> Response {
    stream(events(&[delta(reply), finish("stop")]) + "data: [DONE]\n\n")
}

pub(crate) fn refusal(status: u16) -> Response {
    Response::json(status, json!({"error": {"message": "not today"}}))
}

fn project_at(address: &str) -> Project {
    let mut project = Project::new();
    project.settings(&format!(
        "agent = 'mine'\n[endpoints.mine]\nurl = 'http://{address}/v1'\n\
         model = 'usual'\napi-key-env = 'MY_KEY'\n"
    ));
    project.set("MY_KEY", "canary-key");
    project
}

pub(crate) fn add_tasks(project: &Project, ids: &[&str]) {
    for id in ids {
        project.task(id, json!({ "body": TASK }));
    }
}

#[test]
fn an_outage_is_probed_by_one_request_and_every_task_goes_on_where_it_was() {
    let half = stream(events(&[delta(json!({"content": "Half"}))])).cut();
    for fault in [refusal(529), half] {
        let provider = Provider::start();
        let project = provider.project();
        add_tasks(&project, &["a", "b", "c", "d", "e", "f"]);
        provider.fails_after_a_call(fault);
        let run = project.start(&[AUTO, QUICK].concat());
        run.reached("mine is parked for");
        let status = || project.ok(&["status"]).stdout;
        eventually("every task's wait", || {
            status().matches("provider of mine is down").count() == 6
        });
        let asked = provider.heard(TASK);
        provider.await_probes(2);
        assert_eq!(provider.heard(TASK), asked);

        provider.recovers();
        let ran = run.finish().exits(0).says("mine answers again");
        assert_eq!(ran.said().matches("is parked").count(), 1);
        for id in ["a", "b", "c", "d", "e", "f"] {
            assert_eq!(project.landed(id), "made\n");
        }
    }
}

#[test]
fn a_run_that_starts_while_connections_are_refused_waits_for_them() {
    let provider = Provider::start();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let project = project_at(&address.to_string());
    add_tasks(&project, &["a"]);
    project.task("command", json!({"run": "touch made"}));
    project.praetor(&["exec", "--agent", "mine", "Go."]).exits(1).says("cannot reach");
    let run = project.start(&[AUTO, QUICK].concat());
    run.reached("check the URL");
    eventually("the command's task", || project.statuses() == "a=pending command=done");

    let (door, to) = (TcpListener::bind(address).unwrap(), provider.listener.address);
    thread::spawn(move || {
        for near in door.incoming().flatten() {
            let far = TcpStream::connect(to).unwrap();
            let copies = (far.try_clone().unwrap(), near.try_clone().unwrap());
            for (mut from, mut to) in [(near, far), copies] {
                thread::spawn(move || {
                    io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Write))
                });
            }
        }
    });
    run.finish().exits(0);
    project.ok(&["show", "a"]).omits("Attempt 2");
}

#[test]
fn an_outage_longer_than_max_wait_leaves_the_work_for_the_next_run() {
    let provider = Provider::start();
    let project = provider.project();
    add_tasks(&project, &["a"]);
    provider.fails_after_a_call(refusal(503));
    let ran = project.praetor(&[AUTO, QUICK, &["--max-wait", "500ms"]].concat());
    ran.exits(3).says("the provider of mine is down");
    assert_eq!(project.statuses(), "a=pending");

    provider.recovers();
    project.ok(&[AUTO, QUICK].concat());
    assert_eq!(project.landed("a"), "made\n");
}

#[test]
fn unpark_has_the_agent_probed_at_once() {
    let provider = Provider::start();
    let project = provider.project();
    add_tasks(&project, &["a"]);
    provider.fails(&["messages"], refusal(503).header("retry-after", "600"));
    let run = project.start(&[AUTO, QUICK].concat());
    run.reached("mine is parked for");
    provider.recovers();
    project.ok(&["unpark"]);
    run.finish().exits(0);
}

#[test]
fn a_fault_that_follows_one_task_fails_it_and_parks_nobody() {
    for (status, others, expected) in
        [(500, &["a"][..], "a=done bad=failed"), (500, &[], "bad=failed"), (403, &[], "bad=failed")]
    {
        let provider = Provider::start();
        let project = provider.project();
        add_tasks(&project, others);
        project.task("bad", json!({"body": "poison"}));
        provider.fails(&["poison"], refusal(status));
        project.praetor(&[AUTO, QUICK].concat()).exits(3).says("not today").omits("is parked");
        assert_eq!(project.statuses(), expected);
    }
}

#[test]
fn a_model_that_is_down_holds_up_only_its_own_tasks() {
    let provider = Provider::start();
    let project = provider.project();
    project.task("a", json!({"model": "unwell", "priority": "high"}));
    project.task("b", json!({"depends_on": "gate"}));
    project.task("gate", json!({"run": project.await_signal("open")}));
    provider.fails(&["unwell"], refusal(529));
    let run = project.start(&[AUTO, QUICK].concat());
    run.reached("mine is parked for");
    project.shell(&project.signal("open"));
    eventually("the other task", || project.statuses() == "a=pending b=done gate=done");
    provider.recovers();
    run.finish().exits(0);
}

#[test]
fn a_refused_account_leaves_its_tasks_pending_and_is_named_once() {
    let provider = Provider::start();
    let project = provider.project();
    add_tasks(&project, &["a", "b", "c", "d", "e"]);
    project.task("other", json!({"agent": "mock", "priority": "low"}));
    provider.fails_after_a_call(refusal(401));
    let waiting = "a=pending b=pending c=pending d=pending e=pending";
    let ran = project.praetor(&[AUTO, QUICK].concat()).exits(3);
    assert_eq!(ran.stderr.matches("not today").count(), 1, "{}", ran.said());
    assert_eq!(project.statuses(), format!("{waiting} other=done"));
    project.ok(&["status"]).says("check the key in MY_KEY");

    // The key is refused from the start, which stops the run only if nothing else can be done.
    project.praetor(&[AUTO, QUICK].concat()).exits(1).says("401");
    project.task("run", json!({"run": "touch made"}));
    project.praetor(&[AUTO, QUICK].concat()).exits(3).says("401");
    assert_eq!(project.statuses(), format!("{waiting} other=done run=done"));

    provider.recovers();
    project.ok(&[AUTO, QUICK].concat());
    assert!(["a", "b", "c", "d", "e"].iter().all(|id| project.landed(id) == "made\n"));
}

#[test]
fn a_loop_tries_a_refused_account_again() {
    let provider = Provider::start();
    let project = provider.project();
    add_tasks(&project, &["a"]);
    provider.fails(&["messages"], refusal(402));
    let run = project.start(&[&["loop"], &AUTO[1..], QUICK].concat());
    provider.await_probes(3);
    provider.recovers();
    eventually("the task's end", || project.statuses() == "a=done");
    assert_eq!(run.kill().said().matches("not today").count(), 1);
}

#[test]
fn after_one_refusal_tasks_go_straight_to_the_fallback() {
    let provider = Provider::start();
    let project = provider.project();
    add_tasks(&project, &["a"]);
    project.task("b", json!({"body": TASK, "depends_on": "a"}));
    provider.fails(&["messages"], refusal(401));
    project.ok(&[AUTO, QUICK, &["--fallback-on-auth", "mock"]].concat());
    assert_eq!((project.statuses(), provider.heard(TASK)), ("a=done b=done".into(), 1));
}

#[test]
fn a_reviewers_outage_or_refusal_repeats_only_the_review() {
    let provider = Provider::start();
    let project = provider.project();
    project.task("a", json!({"run": format!("touch made; {}", project.signal("ran"))}));
    let review = ["--review", "strict", "--reviewer", "mine", "--reviewer-model", "judge"];
    let args = [AUTO, QUICK, &review].concat();
    provider.fails(&["judge"], refusal(401));
    project.praetor(&args).exits(3).says("401");

    provider.fails(&["judge"], refusal(529));
    let run = project.start(&args);
    provider.await_probes(2);
    provider.recovers();
    run.finish().exits(0);
    assert_eq!((project.statuses(), project.signal_count("ran")), ("a=done".into(), 1));
}

#[test]
fn a_merge_waits_for_the_agent_that_repairs_a_result() {
    let provider = Provider::start();
    let project = provider.project();
    add_tasks(&project, &["a"]);
    project.ok(&[MANUAL, QUICK].concat());
    project.write("shared-a", "in the way\n");
    project.shell("git add shared-a; git commit -qm conflict");

    provider.fails(&["messages"], refusal(529));
    let merge = project.start(&[&["merge", "a", "--accept-repairs"], QUICK].concat());
    provider.await_probes(2);
    assert_eq!(project.statuses(), "a=pending");
    // The model repairs the file, as it does in a new conversation.
    provider.state.lock().unwrap().0 = Box::new(|request| {
        let mut anew = request.clone();
        if request.body.matches(r#""role":"tool""#).count() < 2 {
            anew.body.clear();
        }
        Some(answer(&anew))
    });
    merge.finish().exits(0);
    assert_eq!(project.landed("shared-a"), "a\n");
}

#[test]
fn the_planner_waits_out_an_outage_but_not_a_refused_account() {
    let provider = Provider::start();
    let project = provider.project();
    let create = [&["plan", "create", TASK, "--slug", "p", "--planner", "mine"], QUICK].concat();
    provider.fails(&["messages"], refusal(401));
    project.praetor(&create).exits(1).says("not today");
    provider.fails(&["messages"], refusal(529));
    project.praetor(&[&create[..], &["--max-wait=300ms"]].concat()).exits(1).says("is down");

    let planning = project.start(&create);
    planning.reached("mine is parked for");
    provider.await_probes(2);
    provider.state.lock().unwrap().0 = Box::new(|_| {
        let task = json!({"id": "a", "title": "A", "description": "A", "depends_on": [], "acceptance": ["A"]});
        let plan = json!({"name": "Mine", "summary": "", "tasks": [task]});
        Some(says(call("final_answer", plan)))
    });
    planning.finish().exits(0);
    project.ok(&["plan", "show", "p"]).says("Mine");
}

#[test]
fn status_shows_a_backoff() {
    let provider = Provider::start();
    let project = provider.project();
    add_tasks(&project, &["a"]);
    provider.fails(&["messages"], refusal(529).header("retry-after", "55"));
    let _run = project.start(&[AUTO, QUICK].concat());
    eventually("the backoff", || project.ok(&["status"]).stdout.contains("backoff"));
}

#[test]
fn status_shows_a_merge() {
    let project = Project::new();
    let verify = format!("if [ -e moved ]; then {}; fi", project.pause("check"));
    project.task("a", json!({"run": "touch made", "verify": verify}));
    project.ok(MANUAL);
    project.shell("touch moved; git add moved; git commit -qm moved");
    let merge = project.start(&["merge", "--all"]);
    project.reached("check");
    project.ok(&["status"]).says("`praetor merge` has a").omits("down");
    project.resume("check");
    merge.finish().exits(0);
    project.ok(&["status"]).says("down");
}

#[test]
fn a_suspension_counts_against_no_time_limit() {
    let project = Project::new();
    project.task("check", json!({"run": "touch a", "verify": project.pause("check")}));
    project.task("work", json!({"run": project.pause("work")}));
    let limits = ["--idle-timeout=4s", "--attempt-timeout=4s", "--check-timeout=4s"];
    let run = project.start(&[AUTO, &limits].concat());
    project.reached("check");
    project.reached("work");
    project.shell(&format!("kill -STOP {0}; sleep 4.5; kill -CONT {0}; sleep 0.2", run.id()));
    project.resume("check");
    project.resume("work");
    run.finish().exits(0);
    assert_eq!(project.signal_count("check"), 1);
}
