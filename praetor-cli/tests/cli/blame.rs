//! A failed check costs an attempt only if it is the task's fault: not chance, and not the base.

use serde_json::json;

use crate::fixture::*;
use crate::live::{serve, settles, stop};

const NOT_BROKEN: &str = "! test -e broken";

fn gate(project: &Project, command: &str) {
    project.write(".praetor/config.toml", format!("gates.tests = {command:?}\n"));
}

/// A task that adds a file and counts its attempts.
fn counted(project: &Project, id: &str) {
    project
        .task(id, json!({"run": format!("{}; touch {id}", project.signal("attempt")), "retry": 2}));
}

fn red_project() -> Project {
    let project = Project::new();
    project.write("broken", "");
    project.commit();
    gate(&project, NOT_BROKEN);
    project
}

#[test]
fn a_check_that_fails_by_chance_costs_no_attempt_and_is_shown() {
    let project = Project::new();
    let runs = project.signal_path("gate");
    gate(
        &project,
        &format!("{}; test $(($(wc -l < {}) % 3)) != 1", project.signal("gate"), runs.display()),
    );
    for (id, parents) in [("a", json!([])), ("b", json!(["a"])), ("c", json!(["b"]))] {
        project.task(id, json!({"run": format!("{}; touch {id}", project.signal("attempt")), "depends_on": parents}));
    }
    project.ok(AUTO).says("Flaky: tests failed and then passed on the same tree, for a, c");
    assert_eq!((project.merges(), project.signal_count("attempt")), ("a b c".into(), 3));
    project.ok(&["show", "a"]).says("flaky    tests");
    project.ok(&["show", "b"]).omits("flaky");
    project.ok(AUTO).omits("Flaky");
}

#[test]
fn reruns_follow_the_setting_and_a_time_out_has_none() {
    for (flags, then, runs) in [
        (&[][..], "false", 2),
        (&["--check-reruns", "0"], "false", 1),
        (&["--check-reruns", "3"], "false", 4),
        (&["--check-timeout", "2s"], "sleep 600", 1),
    ] {
        let project = Project::new();
        project.task(
            "a",
            json!({"run": "touch a", "verify": format!("{}; {then}", project.signal("verify"))}),
        );
        project.praetor(&[AUTO, flags].concat()).exits(3);
        assert_eq!(project.signal_count("verify"), runs, "{flags:?}");
    }
}

#[test]
fn on_a_red_base_work_is_kept_and_lands_once_that_is_mended() {
    for flags in [AUTO, &["run"]] {
        let project = red_project();
        ["a", "b", "c"].into_iter().for_each(|id| counted(&project, id));
        let base = if flags == AUTO { "main is red at" } else { "your checkout is red," };
        for _ in 0..2 {
            project.praetor(flags).exits(3).says(base).omits("attempt_rejected");
            assert_eq!(project.statuses(), "a=pending b=pending c=pending");
        }
        project.ok(&["status"]).says(base).says(NOT_BROKEN);
        project.shell("git rm -q broken; git commit -qm mend");
        project.ok(flags);
        assert_eq!(
            (project.statuses(), project.signal_count("attempt")),
            ("a=done b=done c=done".into(), 3)
        );
        project.shell("test -e a -a -e b -a -e c -a ! -e broken");
    }
}

#[test]
fn a_task_that_mends_the_base_retries_as_usual_and_frees_the_others_in_the_same_run() {
    let project = red_project();
    counted(&project, "a");
    let second_time = format!(
        "touch try; {}; test $PRAETOR_ATTEMPT = 1 || rm broken",
        project.await_signal("attempt")
    );
    project.task("mend", json!({"run": second_time, "verify": NOT_BROKEN, "retry": 1}));
    project.ok(AUTO).says("[attempt_rejected] mend").omits("[attempt_rejected] a");
    assert_eq!((project.merges(), project.signal_count("attempt")), ("mend a".into(), 1));
}

#[test]
fn kept_work_is_still_judged_and_by_the_flags_of_its_own_run() {
    let project = Project::new();
    project.write("broken", "");
    project.commit();
    project.task("bad", json!({"run": "touch bad"}));
    project
        .praetor(&[AUTO, &["--gate", "tests=! ls | grep -x -e broken -e bad"]].concat())
        .exits(3)
        .says("main is red");
    project.shell("git rm -q broken; git commit -qm mend");
    project.praetor(&["run", "--gate", "tests=true"]).exits(3).says("tests@result");
    assert_eq!((project.statuses(), project.merges()), ("bad=failed".into(), String::new()));
}

#[tokio::test]
async fn kept_work_that_conflicts_with_the_mended_base_goes_back_to_its_agent() {
    let project = red_project();
    project.task("a", json!({}));
    let agent = Scripted::new(|asked| match asked.turn {
        1 => "echo task > README.md",
        _ => "sed -i '/^[<=>|]/d' README.md",
    });
    assert!(project.run_with(&agent, LANDING).await.has_failures());
    project.shell("git rm -q broken; echo person > README.md; git commit -qam mend");
    assert!(!project.run_with(&agent, LANDING).await.has_failures());
    assert!(agent.turns("a")[1].prompt.contains("Resolve the conflict in README.md"));
    assert_eq!(project.landed("README.md"), "person\ntask\n");
}

#[test]
fn a_base_that_turns_red_under_waiting_results_costs_them_no_repair() {
    let project = Project::new();
    gate(&project, NOT_BROKEN);
    ["a", "b", "c"].into_iter().for_each(|id| counted(&project, id));
    project.ok(MANUAL);
    project.write("broken", "");
    project.commit();
    project.praetor(&["merge", "--all"]).exits(3).says("main is red at");
    assert_eq!(project.statuses(), "a=pending_merge b=pending_merge c=pending_merge");
    project.shell("git rm -q broken; git commit -qm mend");
    project.ok(&["merge", "--all"]);
    assert_eq!((project.merges(), project.signal_count("attempt")), ("a b c".into(), 3));
}

#[test]
fn a_loop_goes_on_when_the_base_is_mended_or_what_broke_it_has_passed() {
    for is_outside in [false, true] {
        let (project, down) = (red_project(), "../signals/down");
        if is_outside {
            project.write(down, "");
            gate(&project, &format!("! test -e {}", project.signal_path("down").display()));
        }
        ["a", "b"].into_iter().for_each(|id| counted(&project, id));
        let running = serve(&project, &AUTO[1..]);
        running.reached("main is red at");
        running.reached("[waiting]");
        project.shell(&if is_outside {
            format!("rm {down}")
        } else {
            "git rm -q broken; git commit -qm mend".into()
        });
        settles(&project, "a=done b=done");
        assert_eq!(stop(running).said().matches("main is red at").count(), 1);
        assert_eq!(project.signal_count("attempt"), 2);
    }
}

#[test]
fn landings_outside_a_red_gates_paths_have_nobody_checked_again() {
    let project = red_project();
    project.write(
        ".praetor/config.toml",
        format!("gates.docs = {{ run = '{NOT_BROKEN}', paths = ['a', 'b', 'broken'] }}"),
    );
    ["a", "b"].into_iter().for_each(|id| counted(&project, id));
    let running = serve(&project, &AUTO[1..]);
    running.reached("[waiting]");
    project.task("code", json!({"run": "touch code"}));
    project.task("more", json!({"run": "sleep 1; touch more", "depends_on": "code"}));
    settles(&project, "a=pending b=pending code=done more=done");
    // One of them may have gone to see whether the base is still red.
    let is_untouched = |id| project.ok(&["show", id]).stdout.matches("saved").count() == 1;
    assert!(["a", "b"].into_iter().any(is_untouched));
    project.shell("git rm -q broken; git commit -qm mend");
    settles(&project, "a=done b=done code=done more=done");
    stop(running);
}

#[test]
fn kept_work_does_not_land_for_a_task_that_was_rewritten_meanwhile() {
    let project = red_project();
    project.task("a", json!({"run": "touch old"}));
    project.praetor(AUTO).exits(3);
    project.task("a", json!({"run": "touch new"}));
    project.shell("git rm -q broken; git commit -qm mend");
    project.ok(AUTO);
    project.shell("test -e new -a ! -e old");
}

#[test]
fn a_merge_lands_the_results_that_waited_for_the_base_that_it_has_mended() {
    let project = Project::new();
    gate(&project, NOT_BROKEN);
    ["a", "b", "c", "d", "e"].into_iter().for_each(|id| counted(&project, id));
    project.ok(MANUAL);
    project.write("broken", "");
    project.commit();
    project.task("z", json!({"run": "rm broken", "verify": NOT_BROKEN}));
    project.ok(MANUAL);
    project.ok(&["merge", "--all", "--merge-batch", "1"]);
    assert_eq!(project.merges().split(' ').count(), 6);
}

#[test]
fn a_task_that_mends_one_of_two_red_gates_is_told_how_to_mend_both() {
    let project = red_project();
    project.write("sad", "");
    project.commit();
    project.write(
        ".praetor/config.toml",
        format!("gates.one = '{NOT_BROKEN}'\ngates.two = '! test -e sad'"),
    );
    let run = "rm -f broken; test $PRAETOR_ATTEMPT = 1 || rm sad";
    project.task("a", json!({"run": run, "verify": NOT_BROKEN, "retry": 1}));
    project.praetor(AUTO).exits(3).says("add that command to its `verify` with `&&`");
    project.task(
        "a",
        json!({"run": run, "verify": format!("{NOT_BROKEN} && ! test -e sad"), "retry": 1}),
    );
    project.ok(&["run"]);
    project.ok(&["merge", "--all"]);
    assert_eq!(project.merges(), "a");
}

#[test]
fn work_is_not_made_again_when_a_run_ends_during_its_checks() {
    for (is_killed, passes) in [(true, true), (false, true), (true, false)] {
        let project = Project::new();
        project.task("a", json!({"run": format!("{}; touch a", project.signal("attempt"))}));
        let gate = format!("tests={}; {passes} || ! test -e a", project.pause("gate"));
        let running = project.start(&[AUTO, &["--gate", &gate]].concat());
        project.reached("gate");
        eventually("its record", || {
            project.ok(&["status"]).stdout.contains("its work is being checked")
        });
        if is_killed {
            running.kill();
        } else {
            project.shell(&format!("kill {}", running.id()));
            running.finish();
        }
        project.resume("gate");
        project.praetor(&["run"]);
        let outcome = (project.statuses(), project.signal_count("attempt"));
        assert_eq!(outcome, (if passes { "a=done" } else { "a=failed" }.into(), 1));
    }
}

#[test]
fn a_setup_that_fails_on_the_base_fails_no_task() {
    let project = red_project();
    project.write(".praetor/config.toml", format!("setup = {NOT_BROKEN:?}"));
    counted(&project, "a");
    project.praetor(AUTO).exits(3).says("main is red at").says("the setup command");
    project.shell("git rm -q broken; git commit -qm mend");
    project.ok(AUTO);
    assert_eq!((project.merges(), project.signal_count("attempt")), ("a".into(), 1));
}

#[test]
fn check_runs_setup_and_every_gate_on_the_base() {
    let project = red_project();
    let last = project.signal("last");
    project.write(".praetor/config.toml", format!("setup = 'touch ready'\n[gates]\nfirst = 'echo sad; {NOT_BROKEN}'\nlast = 'test -e ready && {last}'"));
    project
        .praetor(&["check"])
        .exits(3)
        .says("failed   first")
        .says("sad")
        .says("passed   last")
        .says("your checkout is red");
    project.shell("rm broken");
    project.ok(&["check"]).says("your checkout is green");
    project.praetor(&["check", "--isolation", "worktree"]).exits(3).says("main at");
    project.ok(&["check"]);
    assert_eq!(project.signal_count("last"), 4);
    project
        .praetor(&["check", "--setup", "echo no-luck; false"])
        .exits(3)
        .says("no-luck")
        .omits("last");
    assert!(!project.path("ready").exists());
}

#[test]
fn check_takes_a_failed_task_on_from_its_kept_work() {
    let project = Project::new();
    let (run, ready) =
        (format!("{}; touch a", project.signal("attempt")), project.signal_path("ready"));
    project.task("a", json!({"run": run, "verify": format!("test -e {}", ready.display())}));
    project.task("child", json!({"run": "touch child", "depends_on": "a"}));
    project.task("crashed", json!({"run": "touch half; false"}));
    project.praetor(AUTO).exits(3);
    project.praetor(&["check", "a"]).exits(3);
    project
        .praetor(&["check", "crashed"])
        .exits(1)
        .says("no kept work")
        .says("praetor reset crashed");
    std::fs::write(ready, "").unwrap();
    project.shell("touch newer; git add newer; git commit -qm newer");
    project.ok(&["check", "a"]);
    assert_eq!(project.statuses(), "a=done child=pending crashed=failed");
    assert_eq!((project.merges(), project.signal_count("attempt")), ("a".into(), 1));
}

#[test]
fn check_lets_no_refused_change_through_and_lands_nothing_that_waits_for_a_person() {
    let project = Project::new();
    project.task("refused", json!({"run": "echo x > README.md"}));
    project.task("waits", json!({"run": "touch waits", "verify": NOT_BROKEN}));
    project.praetor(&[MANUAL, &["--protect", "README.md"]].concat()).exits(3);
    project.praetor(&["check", "refused"]).exits(3).says("the result is refused");
    project.ok(&["check", "waits"]).says("waits merged with main at").says("is green");
    project.write("broken", "");
    project.commit();
    project.praetor(&["check", "waits"]).exits(3).says("failed   verify");
    assert_eq!(project.statuses(), "refused=failed waits=pending_merge");
}

#[test]
fn reset_failed_retries_all_that_failed_and_nothing_else() {
    let project = Project::new();
    for (id, run, parents) in [
        ("a", "false", json!([])),
        ("b", "false", json!([])),
        ("c", "true", json!(["a"])),
        ("d", "touch d", json!([])),
    ] {
        project.task(id, json!({"run": run, "depends_on": parents}));
    }
    project.praetor(MANUAL).exits(3);
    project.ok(&["reset", "--failed"]).says("Reset b (was: failed)");
    assert_eq!(project.statuses(), "a=pending b=pending c=pending d=pending_merge");
    project.ok(&["reset", "--failed"]).says("No failed tasks");
}
