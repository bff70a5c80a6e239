//! What becomes of work that was on a worker when its run ended, or its worker did.

use serde_json::json;

use super::farm::{Farm, TOKENS};
use crate::fixture::{MANUAL, eventually};
use crate::rig::Mode;
use crate::server::Step::Finish;
use crate::server::shell;

in_modes!([claude_key]:
    a_stopped_attempt_goes_on_from_its_files_whatever_ends_next,
    a_tasks_budget_counts_the_jobs_that_were_stopped_or_lost,
    a_job_that_nobody_wants_is_stopped_and_its_work_and_cost_are_kept,
    an_attempt_on_a_result_that_was_given_up_is_made_again,
);

fn a_stopped_attempt_goes_on_from_its_files_whatever_ends_next(mode: Mode) {
    let farm = Farm::new(mode);
    let first = farm.worker("w1", &[]);
    let note = || shell("echo $WORKER >> a");
    let pauses = ["one", "two"].map(|name| shell(farm.pause_once(name)));
    farm.scripted(
        "a",
        json!({}),
        [note()].into_iter().chain(pauses).chain([note(), Finish]).collect(),
    );
    let running = farm.start_run(&["--max-wait", "3s"]);
    farm.reached("one");
    first.stop();
    running.finish().says("the next one goes on from here");

    let (second, running) = (farm.worker("w2", &[]), farm.start_run(&[]));
    farm.reached("two");
    running.kill();
    second.process.kill();
    let _third = farm.worker("w3", &[]);
    farm.run(&[]).exits(0);
    assert_eq!((&*farm.landed("a"), farm.attempts("a")), ("w1\nw3\n", vec![1]));
}

fn a_tasks_budget_counts_the_jobs_that_were_stopped_or_lost(mode: Mode) {
    let farm = Farm::new(mode);
    let mut workers = farm.three_workers();
    let mut steps = Vec::from_iter((0..40).map(|step| shell(format!("echo {step}"))));
    (steps[3], steps[8]) = (shell(farm.pause_once("stop")), shell(farm.pause_once("kill")));
    farm.scripted("a", json!({}), steps);
    let running = farm.start_run(&["--task-token-budget", &(12 * TOKENS).to_string()]);
    farm.paused_on("stop", &mut workers).stop();
    let second = farm.paused_on("kill", &mut workers);
    let told = format!(r#""spent":{{"input_tokens":{}"#, 5 * TOKENS);
    eventually("its spending", || {
        farm.stored().iter().any(|it| farm.read_stored(it).contains(&told))
    });
    second.process.kill();
    running.finish().says("the task budget stands at");
    assert_eq!((farm.server.requests("a").len(), farm.tokens_spent()), (12, 12 * TOKENS));
}

fn a_job_that_nobody_wants_is_stopped_and_its_work_and_cost_are_kept(mode: Mode) {
    let farm = Farm::new(mode);
    let _worker = farm.worker("w1", &["--slots", "3"]);
    let steps = vec![shell("echo half > made"), shell(farm.pause("cancelled")), Finish];
    farm.scripted("cancelled", json!({}), steps);
    farm.task("deleted", json!({"run": farm.pause("deleted")}));
    let running = farm.start_run(&[]);
    ["cancelled", "deleted"].into_iter().for_each(|name| farm.reached(name));
    running.kill();
    let checking = farm.start(&["check", "--gate", &format!("long={}", farm.pause("check"))]);
    farm.reached("check");
    checking.kill();
    farm.ok(&["cancel", "cancelled"]);
    farm.shell("rm .praetor/tasks/deleted.md");

    farm.run(&[]).says("`praetor diff` shows what it had done");
    farm.ok(&["diff", "cancelled"]).says("+half");
    assert_eq!(farm.tokens_spent(), 2 * TOKENS);
    eventually("the end of all three", || !farm.stored().iter().any(|it| it.starts_with("jobs/")));
}

fn an_attempt_on_a_result_that_was_given_up_is_made_again(mode: Mode) {
    let farm = Farm::new(mode);
    let _worker = farm.worker("w1", &["--slots", "2"]);
    let count = format!("echo >> {0}; wc -l < {0} > a", farm.signal_path("runs").display());
    farm.task("a", json!({"run": count}));
    farm.task(
        "b",
        json!({"depends_on": ["a"], "run": format!("cp a b; {}", farm.pause_once("b"))}),
    );
    let stacked = [MANUAL, &["--stack"]].concat();
    let running = farm.start(&stacked);
    farm.reached("b");
    running.kill();
    farm.resume("b");
    farm.ok(&["reset", "a"]);
    farm.ok(&stacked);
    farm.ok(&["merge", "--all"]);
    assert_eq!(farm.landed("b"), "2\n");
}
