//! Remote servers that fail during a run.

use serde_json::json;

use super::super::server::{Server, Step, call, say, shell};
use super::{declare, declare_tracker, done, project, results, run};
use crate::fixture::tool_servers::{HANG, Remote, SERVER_TOKEN};
use crate::fixture::{AUTO, Project, eventually};

fn with_tracker() -> (Project, Server, Remote) {
    let ((project, server), remote) = (project(json!({})), Remote::start(Some(SERVER_TOKEN)));
    declare_tracker(&project, &remote);
    (project, server, remote)
}

fn find() -> Step {
    call("tracker__find", json!({}))
}

fn refused(status: u16) -> Step {
    call("tracker__find", json!({ "refuse": status }))
}

fn give_up() -> Step {
    say("I wait.\nRESULT: FAIL")
}

fn probes(remote: &Remote) -> usize {
    remote.requests().iter().filter(|it| it.body.contains("praetor_connection_test")).count()
}

#[test]
fn an_outage_of_a_server_that_has_answered_is_waited_out_at_no_cost() {
    let (project, server) = project(json!({}));
    let remote = Remote::start(Some(SERVER_TOKEN));
    declare_tracker(&project, &remote);
    let flags = ["--agent=mine", "--provider-pause=10ms"];
    remote.fail(Some(503));
    project.praetor(&[AUTO, &flags].concat()).exits(1).says("status 503").says("down for repairs");

    remote.fail(None);
    server.script([
        shell("touch kept"),
        call("tracker__find", json!({"fail": 503})),
        say("I wait.\nRESULT: FAIL"),
        call("tracker__find", json!({})),
        done(),
    ]);
    let running = project.start(&[AUTO, &flags].concat());
    running.reached("the MCP server tracker is down (it failed with HTTP status 503");
    remote.fail(None);
    running.finish().exits(0).omits("attempt_rejected");
    assert_eq!(
        (&*project.landed("kept"), results(&server.last())[2]),
        ("", "found for [(hidden)]")
    );
}

#[test]
fn a_server_that_greets_and_fails_its_calls_is_probed_without_the_model_until_it_is_back() {
    for status in [429, 502, 503] {
        let (project, server, remote) = with_tracker();
        remote.fail_calls(Some(status));
        server.script([shell("touch kept"), find(), give_up(), find(), done()]);
        let running = project.start(&[AUTO, &["--agent=mine", "--provider-pause=1ms"]].concat());
        running.reached(&format!("tracker is down (it failed with HTTP status {status}"));
        eventually("three probes", || probes(&remote) >= 3);
        assert_eq!((&*project.statuses(), server.chats().len()), ("a=pending", 3));

        remote.fail_calls(None);
        running.finish().exits(0).says("tracker answers again").omits("attempt_rejected");
        assert_eq!(project.landed("kept"), "");
    }
}

#[test]
fn a_server_that_stays_down_or_refuses_the_token_leaves_tasks_pending_and_is_named_once() {
    for (status, more, words) in [
        (503, "", "the MCP server tracker is down (it failed with HTTP status 503)"),
        (HANG, "timeout = '200ms'", "the MCP server tracker is down (it did not answer within"),
        (401, "", "the MCP server tracker cannot work: it failed with HTTP status 401; declare"),
    ] {
        let (project, server, remote) = with_tracker();
        declare(&project, more);
        project.task("b", json!({}));
        project.task("c", json!({"run": "touch c"}));
        remote.fail_calls(Some(status));
        server.script([find(), give_up()]);
        let wait = if status == 401 { "--max-wait=12h" } else { "--max-wait=1s" };
        let ran = project.praetor(&["run", "--agent=mine", "--provider-pause=1m", wait]).exits(3);
        remote.fail_calls(None);

        let told =
            ran.said().lines().filter(|it| it.contains(words) && it.starts_with("note")).count();
        assert_eq!(told, 1, "{}", ran.said());
        assert_eq!((&*project.statuses(), server.chats().len()), ("a=pending b=pending c=done", 2));
        project.ok(&["show", "b"]).says(words);
    }
}

#[test]
fn a_task_whose_calls_alone_fail_rests_ever_longer_and_is_never_blamed_for_a_refusal() {
    for (status, words) in [(429, "tracker is down"), (403, "tracker cannot work")] {
        let (project, server, _remote) = with_tracker();
        server.script((0..9).flat_map(|_| [find(), refused(status), give_up()]));
        // The rests last 2 seconds, and then 8.
        let flags = ["--provider-pause=500ms", "--max-wait=3s"];
        run(&project, "mine", &flags)
            .exits(3)
            .says(words)
            .omits("attempt_rejected")
            .omits("rmcp::");
        assert_eq!((&*project.statuses(), server.chats().len()), ("a=pending", 6));
    }
}

#[test]
fn unpark_ends_a_rest() {
    let (project, server, _remote) = with_tracker();
    server.script([refused(503), give_up(), shell("touch work"), done()]);
    let running = project.start(&[AUTO, &["--agent=mine", "--provider-pause=1h"]].concat());
    eventually("the rest", || project.ok(&["show", "a"]).said().contains("is down"));
    project.ok(&["unpark"]);
    running.finish().exits(0).omits("attempt_rejected");
}

#[test]
fn a_failed_call_does_not_excuse_a_task_for_good() {
    let flags = ["--provider-pause=1ms"];
    for (steps, requests) in [
        // Its own request breaks a server that answers others.
        ((0..3).flat_map(|_| [find(), refused(500), give_up()]).collect(), 9),
        // It fails again with the server back.
        (vec![refused(503), give_up(), give_up()], 3),
        // It says that it is done, and is not.
        (vec![shell("touch wrong"), refused(503), done()], 3),
    ] {
        let (project, server, _remote) = with_tracker();
        project.task("a", json!({"verify": "test -e right"}));
        server.script(steps);
        run(&project, "mine", &flags).exits(3);
        assert_eq!((&*project.statuses(), server.chats().len()), ("a=failed", requests));
    }
}
