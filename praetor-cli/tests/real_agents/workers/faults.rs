//! Whatever dies or is cut off, no attempt is lost and none is paid for twice.

use serde_json::json;

use super::farm::Farm;
use crate::fixture::eventually;
use crate::rig::Mode;
use crate::server::Step::Finish;
use crate::server::shell;

in_modes!([claude_key]:
    a_killed_worker_costs_no_attempt,
    the_late_result_of_a_worker_that_was_cut_off_is_ignored,
    the_next_run_collects_what_went_on_after_home_was_killed,
    a_restart_of_the_server_loses_nothing,
    ctrl_c_drains_a_worker_and_a_second_hands_its_work_on,
);

fn a_killed_worker_costs_no_attempt(mode: Mode) {
    let farm = Farm::new(mode);
    let mut workers = farm.three_workers();
    let run = format!("{}; echo $WORKER > made", farm.pause_once("attempt"));
    farm.task("a", json!({"run": run, "verify": farm.pause_once("check")}));
    let running = farm.start_run(&[]);
    farm.paused_on("attempt", &mut workers).process.kill();
    farm.paused_on("check", &mut workers).process.kill();
    running
        .finish()
        .exits(0)
        .says("fell silent")
        .says("costs no attempt")
        .omits("attempt_rejected");

    assert_eq!(farm.landed("made").trim(), farm.visits("attempt")[1]);
    assert_eq!((farm.attempts("a"), &farm.visits("check")[1]), (vec![1], &workers[0].name));
}

fn the_late_result_of_a_worker_that_was_cut_off_is_ignored(mode: Mode) {
    let farm = Farm::new(mode);
    let mut workers = farm.three_workers();
    let run = format!("{}; echo $WORKER > made", farm.pause_once("attempt"));
    farm.task("a", json!({"run": run, "verify": farm.pause_once("check")}));
    let running = farm.start_run(&[]);
    let lost = farm.paused_on("attempt", &mut workers);
    lost.cut_off(true);
    farm.reached("check");
    farm.resume("attempt");
    lost.process.reached("keeps trying");
    lost.cut_off(false);
    lost.process.reached("answer again");
    farm.resume("check");
    running.finish().exits(0).says(&format!("the attempt on {} got lost", lost.name));

    let visits = farm.visits("attempt");
    assert!(visits.len() == 2 && visits[1] != lost.name);
    assert_eq!((farm.landed("made").trim(), farm.attempts("a")), (&*visits[1], vec![1]));
    assert_eq!(farm.events("imported").len(), 1);
    // It takes jobs again.
    drop(workers);
    farm.task("b", json!({"run": "echo $WORKER > again"}));
    farm.run(&[]).exits(0);
    assert_eq!(farm.landed("again").trim(), lost.name);
}

fn the_next_run_collects_what_went_on_after_home_was_killed(mode: Mode) {
    let farm = Farm::new(mode);
    let _workers = farm.three_workers();
    for id in ["ended", "running"] {
        farm.scripted(
            id,
            json!({}),
            vec![shell(format!("touch {id}; {}", farm.pause(id))), Finish],
        );
    }
    farm.task(
        "dropped",
        json!({"run": format!("while :; do {}; sleep 0.1; done", farm.signal("beat"))}),
    );
    let running = farm.start_run(&[]);
    ["ended", "running", "beat"].into_iter().for_each(|name| farm.reached(name));
    running.kill();
    farm.resume("ended");
    eventually("a report", || {
        farm.stored().iter().any(|name| farm.read_stored(name).contains(r#""report":{"Done""#))
    });
    farm.ok(&["cancel", "dropped"]);
    // The base moves meanwhile.
    farm.write("meanwhile", "");
    farm.commit();

    let running = farm.start_run(&[]);
    running.reached("[merge_succeeded] ended");
    farm.resume("running");
    running.finish().says("is taken up").omits("attempt_rejected");
    assert_eq!(farm.statuses(), "dropped=cancelled ended=done running=done");
    for id in ["ended", "running"] {
        assert_eq!((farm.server.requests(id).len(), farm.attempts(id)), (2, vec![1]), "{id}");
        assert_eq!(farm.events("spent").iter().filter(|event| event["task"] == id).count(), 1);
    }
    assert_eq!(
        farm.shell("git ls-tree --name-only main | xargs"),
        "README.md ended meanwhile running\n"
    );
    eventually("the end of the cancelled job", || {
        !farm.stored().iter().any(|name| name.starts_with("jobs/"))
    });
}

fn a_restart_of_the_server_loses_nothing(mode: Mode) {
    let mut farm = Farm::new(mode);
    let workers = [farm.worker("w1", &[]), farm.worker("w2", &[])];
    for id in ["during", "after"] {
        farm.task(
            id,
            json!({"run": format!("{}; touch {id}", farm.pause_once(id)), "verify": "true"}),
        );
    }
    let running = farm.start_run(&[]);
    ["during", "after"].into_iter().for_each(|name| farm.reached(name));
    farm.kill_temporal();
    farm.resume("during");
    running.reached("the Temporal server at 127.0.0.1:7233");
    workers[0].process.reached("keeps trying");
    // Past `worker-timeout`, the server gives up on the job once it is back.
    std::thread::sleep(std::time::Duration::from_secs(9));
    farm.start_temporal();
    running.reached("[merge_succeeded] during");
    farm.resume("after");
    running.finish().exits(0).omits("got lost");

    assert_eq!([farm.visits("during").len(), farm.visits("after").len()], [1, 1]);
}

fn ctrl_c_drains_a_worker_and_a_second_hands_its_work_on(mode: Mode) {
    let farm = Farm::new(mode);
    let first = farm.worker("w1", &[]);
    farm.task("a", json!({"run": format!("{}; echo $WORKER > a", farm.pause("a"))}));
    let steps = vec![
        shell("echo $WORKER > begun"),
        shell(farm.pause_once("b")),
        shell("echo $WORKER > ended"),
        Finish,
    ];
    farm.scripted("b", json!({"depends_on": ["a"]}), steps);
    let running = farm.start_run(&[]);
    farm.reached("a");
    first.process.interrupt();
    running.reached("w1 gets no jobs: it is finishing its jobs");
    farm.resume("a");
    first.process.finish().exits(0);
    running.reached("no worker serves the pool default");
    farm.ok(&["status"]).says("waiting").says("no worker serves the pool default");

    let second = farm.worker("w2", &[]);
    farm.reached("b");
    second.stop();
    let _third = farm.worker("w3", &[]);
    running.finish().exits(0).says("w2 was stopped during the attempt").omits("attempt_rejected");
    assert_eq!(["a", "begun", "ended"].map(|name| farm.landed(name)), ["w1\n", "w2\n", "w3\n"]);
    assert_eq!(farm.attempts("b"), [1]);
}
