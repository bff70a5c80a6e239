//! Stopping: Ctrl-C, time limits and `kill -9`.

use std::fs::File;

use serde_json::json;

use crate::fixture::*;

/// Leaves a detached process that ignores polite signals, and holds a lock for as long as it lives.
pub(crate) fn detach(project: &Project) -> String {
    let (lock, signal) = (project.signal_path("lock"), project.signal("detached"));
    let daemon = format!("trap '' TERM INT HUP; {signal}; while :; do sleep 1; done");
    let start = format!("(setsid flock {} sh -c \"{daemon}\" >/dev/null 2>&1 &)", lock.display());
    format!("{start}; {}", project.await_signal("detached"))
}

pub(crate) fn is_alive(project: &Project) -> bool {
    File::open(project.signal_path("lock")).unwrap().try_lock().is_err()
}

#[test]
fn no_descendant_survives_and_no_bystander_is_touched() {
    let levels =
        confining_levels().into_iter().map(|level| level.to_string()).chain(["off".into()]);
    for level in levels {
        for ending in ["finish", "time limit", "cancel", "kill"] {
            let project = Project::new();
            let script = format!(
                "{}; {}; {}",
                project.signal("here"),
                project.await_signal("go"),
                project.signal("alive")
            );
            let bystander = Running::start(project.command("sh").args(["-c", &script]));
            let work = format!("{}; {}", detach(&project), project.pause("a"));
            let timed = ending == "time limit";
            project.task(
                "a",
                if timed { json!({"run": "true", "verify": work}) } else { json!({"run": work}) },
            );
            let run = project.start(&["run", "--sandbox", &level, "--check-timeout", "3s"]);
            project.reached("a");
            assert!(timed || is_alive(&project));
            match ending {
                "finish" => {
                    project.resume("a");
                    run.finish().exits(0)
                }
                "time limit" => run.finish().exits(3),
                "cancel" => {
                    run.interrupt();
                    run.reached("letting running tasks finish");
                    run.interrupt();
                    run.finish().exits(130)
                }
                _ => {
                    let killed = run.kill();
                    eventually("the descendant's end", || !is_alive(&project));
                    killed
                }
            };
            assert!(!is_alive(&project), "{level}, {ending}");
            project.shell(&project.signal("go"));
            bystander.finish().exits(0);
        }
    }
}

#[test]
fn the_first_ctrl_c_lets_running_work_land_and_starts_nothing() {
    let project = Project::new();
    project.task(
        "a",
        json!({"run": format!("{}; echo > a", project.pause("a")), "verify": "test -e a"}),
    );
    project.task("b", json!({"run": "true", "depends_on": "a"}));
    let run = project.start(AUTO);
    project.reached("a");
    run.interrupt();
    run.reached("letting running tasks finish");
    project.resume("a");
    run.finish().exits(130).says("`praetor run` goes on");
    assert_eq!((project.statuses(), project.merges()), ("a=done b=pending".into(), "a".into()));
}

#[test]
fn a_cancelled_attempt_costs_nothing_and_its_edits_are_kept() {
    for presses in [&["letting", "cancelling"][..], &["letting", "cancelling", "killing"]] {
        let project = Project::new();
        let work =
            format!("trap '' TERM; test ! -e half && echo edit > half && {}", project.pause("a"));
        project.task("a", json!({"run": format!("{} && {work}", detach(&project))}));
        let run = project.start(AUTO);
        project.reached("a");
        for notice in presses {
            run.interrupt();
            run.reached(notice);
        }
        run.finish().exits(130);
        assert_eq!(project.statuses(), "a=pending");
        assert_eq!(
            project.shell("git show $(git for-each-ref --format='%(refname)' refs/praetor):half"),
            "edit\n"
        );
        project.resume("a");
        project.ok(AUTO);
        assert_eq!(project.landed("half"), "edit\n");
    }
}
