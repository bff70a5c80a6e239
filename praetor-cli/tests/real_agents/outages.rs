//! A provider that is down, or refuses the account, in the middle of a program's work.

use serde_json::{Value, json};

use crate::fixture::http::Response;
use crate::fixture::{AUTO, Running, eventually};
use crate::rig::{Mode, Rig};
use crate::server::Step::{Answer, Finish, GoDown, Refuse};
use crate::server::{PROBE, Step, cue, shell};

pub(crate) const QUICK: &[&str] = &["--provider-pause=10ms", "--provider-retries=0"];

in_modes!(all:
    an_outage_is_waited_out_and_the_conversation_goes_on,
    a_spent_account_leaves_the_task_pending_with_its_work,
    a_reviewers_outage_repeats_only_the_review,
    a_planners_outage_is_waited_out,
);
in_modes!([claude_key, codex_key]: a_fault_that_follows_the_only_task_fails_it);

pub(crate) fn overload() -> Step {
    let error = json!({"type": "overloaded_error", "message": "busy"});
    GoDown(Response::json(529, json!({ "type": "error", "error": error })))
}

/// Ends the outage once the command has parked the agent, and waits for the command to succeed.
fn outlast(rig: &Rig, command: Running) {
    command.reached("is parked for");
    rig.server.recover();
    command.finish().exits(0);
}

/// A task that lands one line only if it goes on from where the provider failed.
fn interrupted_by(mode: Mode, status: u16, error: Value) -> Rig {
    let (rig, refusal) = (Rig::new(mode), json!({ "type": "error", "error": error }));
    let steps = vec![shell("echo once >> made"), GoDown(Response::json(status, refusal)), Finish];
    rig.scripted("a", json!({}), steps);
    rig
}

fn an_outage_is_waited_out_and_the_conversation_goes_on(mode: Mode) {
    let rig = interrupted_by(mode, 529, json!({"type": "overloaded_error", "message": "busy"}));
    let run = rig.start(&[AUTO, QUICK].concat());
    run.reached("is parked for");
    let (asked, probed) = (rig.server.requests("a").len(), rig.server.requests(PROBE).len());
    eventually("another probe", || rig.server.requests(PROBE).len() > probed);
    assert_eq!(rig.server.requests("a").len(), asked);

    rig.server.recover();
    run.finish().exits(0);
    assert_eq!((rig.landed("made"), rig.server.complaints()), ("once\n".into(), vec![]));
}

fn a_spent_account_leaves_the_task_pending_with_its_work(mode: Mode) {
    let words = "You have reached your specified API usage limits.";
    let (status, error) = mode.pick(
        (400, json!({"type": "invalid_request_error", "message": words})),
        (429, json!({"type": "insufficient_quota", "code": "insufficient_quota", "message": "no"})),
    );
    let rig = interrupted_by(mode, status, error);
    rig.run(QUICK).exits(3).says("cannot work");
    assert_eq!(rig.statuses(), "a=pending");

    rig.server.recover();
    rig.run(QUICK).exits(0);
    assert_eq!(rig.landed("made"), "once\n");
}

fn a_fault_that_follows_the_only_task_fails_it(mode: Mode) {
    let rig = Rig::new(mode);
    rig.scripted("a", json!({}), vec![Refuse(500)]);
    rig.run(QUICK).exits(3).says("the fault is this task's").omits("is parked");
    assert_eq!((rig.statuses(), rig.server.requests(PROBE).len()), ("a=failed".into(), 3));
}

fn a_reviewers_outage_repeats_only_the_review(mode: Mode) {
    let rig = Rig::new(mode);
    let calls_for_judge = shell("printf '[script %s]\\n' judge >> made");
    rig.scripted("a", json!({}), vec![calls_for_judge, Finish]);
    let pass = Answer(json!({"decision": "PASS", "reason": "fine", "hints": []}));
    rig.server.script("judge", vec![overload(), pass.clone()]);
    let run = rig.start(&[AUTO, QUICK, &["--review", "strict"]].concat());
    run.reached("is parked for");
    // The review starts anew.
    rig.server.script("judge", vec![pass]);
    outlast(&rig, run);
    assert_eq!(
        (rig.landed("made"), rig.server.requests("a").len()),
        ("[script judge]\n".into(), 2)
    );
}

fn a_planners_outage_is_waited_out(mode: Mode) {
    let rig = Rig::new(mode);
    let task =
        json!({"id": "a", "title": "A", "description": "A", "depends_on": [], "acceptance": ["A"]});
    let plan = json!({"name": "Mine", "summary": "", "tasks": [task]});
    rig.server.script("brief", vec![overload(), Answer(plan)]);
    let create = ["plan", "create", &cue("brief"), "--slug", "p", "--planner", mode.program];
    outlast(&rig, rig.start(&[&create, QUICK].concat()));
    rig.ok(&["plan", "show", "p"]).says("Mine");
}
