//! The merge queue lands several results on one run of the checks, and says truly what was checked.

use serde_json::json;

use crate::fixture::*;

/// A project in which `count` results wait, each of which adds a file with its task's id.
fn waiting(count: usize) -> Project {
    let project = Project::new();
    for id in (1..=count).map(|number| format!("t{number:02}")) {
        project.task(&id, json!({"run": format!("touch {id}")}));
    }
    project.ok(MANUAL);
    project
}

fn gate(project: &Project, command: &str) {
    project.write(".praetor/config.toml", format!("gates.tests = {command:?}\n"));
}

/// Each merge's `Praetor-Checks` and `Praetor-Checked-With`, oldest first.
fn trailers(project: &Project) -> Vec<String> {
    let of = |key| format!("%(trailers:key=Praetor-{key},valueonly,separator=%x20)");
    let log = format!(
        "git log --first-parent --merges --reverse --format='{}/{}' main",
        of("Checks"),
        of("Checked-With")
    );
    project.shell(&log).lines().map(Into::into).collect()
}

#[test]
fn waiting_results_share_runs_of_the_gate_and_only_checked_commits_say_so() {
    let project = waiting(28);
    let seen = project.signal_path("seen");
    gate(&project, &format!("echo t* >> {}", seen.display()));
    project.ok(&["merge", "--all"]).says("Merged t28");

    let seen = std::fs::read_to_string(seen).unwrap();
    assert_eq!(seen.lines().map(|files| files.split(' ').count()).collect::<Vec<_>>(), [4, 12, 28]);
    let expected =
        (1..=28).map(|at| match [4, 12, 28].into_iter().find(|end| at <= *end).unwrap() {
            end if end == at => "tests/".to_owned(),
            end => format!("none/t{end:02}"),
        });
    assert_eq!(trailers(&project), expected.collect::<Vec<_>>());
    assert_eq!(project.shell("git diff --name-only main~6 main~5"), "t23\n");
    assert_eq!(project.shell("git status --porcelain -uno; git reflog main | wc -l"), "4\n");
    project.ok(&["show", "t05"]).says("in a batch that was checked as");
    project.ok(&["show", "t12"]).says("on a batch of 8").omits("checked as");
}

#[test]
fn a_batch_of_one_has_every_commit_checked() {
    let project = waiting(5);
    gate(&project, &project.signal("gate"));
    project.ok(&["merge", "--all", "--merge-batch", "1"]);
    assert_eq!(
        (project.signal_count("gate"), trailers(&project)),
        (5, vec!["tests/".to_owned(); 5])
    );
}

#[test]
fn a_result_that_breaks_its_batch_is_found_and_the_others_land() {
    for flags in [&[][..], &["--max-parallel-checks", "3"]] {
        let project = waiting(14);
        gate(&project, "! test -e t07 && ! test -e t03 -a -e t12");
        project.praetor(&[&["merge", "--all"], flags].concat()).exits(3);
        assert_eq!(project.merges(), "t01 t02 t03 t04 t05 t06 t08 t09 t10 t11 t13 t14");
        for id in ["t07", "t12"] {
            project.ok(&["show", id]).says("once merged with main, tests");
        }
        project.ok(&["show", "t08"]).omits("rejected").omits("Attempt 2");
    }
}

#[test]
fn with_no_gate_each_verify_runs_once_for_a_batch_and_still_protects_its_task() {
    let project = Project::new();
    for id in (1..=12).map(|number| format!("t{number:02}")) {
        let verify = format!("{}; test -e {id} -a ! -e not-{id}", project.signal("verify"));
        project.task(&id, json!({"run": format!("touch {id}"), "verify": verify}));
    }
    project.task("z", json!({"run": "touch not-t02"}));
    project.ok(MANUAL);
    let ids = (1..=12).map(|number| format!("t{number:02}")).collect::<Vec<_>>();
    project.ok(&["merge"].into_iter().chain(ids.iter().map(String::as_str)).collect::<Vec<_>>());
    assert_eq!(project.signal_count("verify"), 12 + 4 + 12);
    project.ok(&["merge", "z"]).says("verify of t02");
    assert!(!project.merges().contains('z'));
}

#[test]
fn a_stack_lands_in_one_batch_and_no_child_lands_without_its_parent() {
    for is_broken in [false, true] {
        let project = Project::new();
        for (id, parents) in [("a", json!([])), ("b", json!(["a"])), ("c", json!(["b"]))] {
            project.task(id, json!({"run": format!("touch {id}"), "depends_on": parents}));
        }
        project.ok(&[MANUAL, &["--stack"]].concat());
        gate(&project, &format!("{}; ! ({is_broken} && test -e b)", project.signal("gate")));
        project.praetor(&["merge", "--all"]);
        match is_broken {
            false => {
                assert_eq!((project.merges(), project.signal_count("gate")), ("a b c".into(), 1))
            }
            true => assert_eq!(project.statuses(), "a=done b=merge_failed c=pending_merge"),
        }
    }
}

#[test]
fn a_result_that_a_person_takes_back_during_its_batch_does_not_land() {
    for command in [
        &["cancel", "t02"][..],
        &["reject", "t02", "-m", "no"],
        &["reset", "t02"],
        &["cancel", "t04"],
    ] {
        let project = waiting(4);
        gate(&project, &project.pause("gate"));
        let merging = project.start(&["merge", "--all"]);
        project.reached("gate");
        project.ok(&["status"]).says("its result is in the merge queue of main");
        project.ok(command);
        eventually("the checks of the others", || project.signal_count("gate") == 2);
        project.resume("gate");
        merging.finish();
        let others: Vec<_> =
            ["t01", "t02", "t03", "t04"].into_iter().filter(|id| *id != command[1]).collect();
        assert_eq!(project.merges(), others.join(" "), "{command:?}");
        let status = if command[0] == "cancel" { "cancelled" } else { "pending" };
        assert!(project.statuses().contains(&format!("{}={status}", command[1])));
        assert!(!project.path(command[1]).exists());
    }
}

#[test]
fn an_interrupted_merge_finishes_its_batch_and_leaves_the_rest_to_a_person() {
    let project = waiting(6);
    gate(&project, &project.pause("gate"));
    let merging = project.start(&["merge", "--all"]);
    project.reached("gate");
    merging.interrupt();
    merging.reached("Ctrl-C again");
    project.resume("gate");
    merging.finish().exits(130);
    project.ok(MANUAL);
    assert!(project.statuses().ends_with("t04=done t05=pending_merge t06=pending_merge"));
}

#[test]
fn checks_are_capped_across_sessions_and_the_merge_queue() {
    for (cap, may_meet) in [("1", false), ("0", true)] {
        let project = Project::new();
        let (lock, met) = (project.signal_path("lock"), project.signal("met"));
        let hold = format!(
            "for i in $(seq 15); do test -e {} || sleep 0.02; done",
            project.signal_path("met").display()
        );
        gate(
            &project,
            &format!("if mkdir {0}; then {hold}; rmdir {0}; else {met}; fi", lock.display()),
        );
        let all_started = format!(
            "until [ $(wc -l < {}) = 4 ]; do sleep 0.02; done",
            project.signal_path("started").display()
        );
        for id in ["a", "b", "c", "d"] {
            project.task(
                id,
                json!({"run": format!("{}; {all_started}; touch {id}", project.signal("started"))}),
            );
        }
        project.ok(&[AUTO, &["--max-parallel-checks", cap]].concat());
        assert_eq!(project.signal_count("met") > 0, may_meet);
    }
}

#[test]
fn a_gate_with_paths_runs_only_when_those_change() {
    let project = Project::new();
    let docs = format!("{}; ! grep -r bad docs", project.signal("docs"));
    project.write(
        ".praetor/config.toml",
        format!("gates.docs = {{ run = {docs:?}, paths = ['docs/', '*.md'] }}"),
    );
    project.task("code", json!({"run": "touch main.c"}));
    project.ok(AUTO);
    assert_eq!((project.signal_count("docs"), trailers(&project)), (0, vec!["none/".to_owned()]));
    project.task("bad", json!({"run": "mkdir docs; echo bad > docs/a"}));
    project.praetor(AUTO).exits(3).says("docs (`");
    assert_eq!(project.merges(), "code");
}

#[test]
fn no_pattern_and_no_change_to_its_script_switches_a_gate_off() {
    let project = Project::new();
    project.write("ci/lint.sh", "! test -e bad\n");
    project.commit();
    let with = |paths: &str| {
        project.write(
            ".praetor/config.toml",
            format!("gates.lint = {{ run = 'sh ci/lint.sh', paths = [{paths:?}] }}"),
        )
    };
    for paths in ["[docs", "docs, src", "../lib/", " src", "!src", "{a,b"] {
        with(paths);
        project.praetor(AUTO).exits(1).says("config.toml:1").says("no file");
    }
    for (paths, run) in [
        (".", "touch bad"),
        ("./", "touch bad"),
        ("{a,bad}", "touch bad"),
        ("src/", "echo false > ci/lint.sh"),
    ] {
        with(paths);
        project.task("a", json!({"run": run}));
        project.praetor(AUTO).exits(3).says("lint (`");
        project.ok(&["reset", "a"]);
    }
}

#[test]
fn a_stacked_child_may_undo_what_its_parents_verify_looked_for() {
    let project = Project::new();
    project.task("parent", json!({"run": "touch old", "verify": "test -e old"}));
    project.task("child", json!({"run": "mv old new", "depends_on": "parent"}));
    project.ok(&[MANUAL, &["--stack"]].concat());
    project.ok(&["merge", "--all"]);
    assert_eq!(project.merges(), "parent child");
}

#[test]
fn a_gate_for_the_merge_runs_only_on_the_tree_that_will_land() {
    let project = Project::new();
    let slow = format!("{}; ! test -e bad", project.signal("slow"));
    project.write(
        ".praetor/config.toml",
        format!("gates.slow = {{ run = {slow:?}, when = 'merge' }}"),
    );
    for id in ["a", "b", "bad"] {
        project.task(id, json!({"run": format!("touch {id}")}));
    }
    project.ok(MANUAL).omits("nothing checked it");
    assert_eq!(project.signal_count("slow"), 0);
    project.ok(&["merge", "a", "b"]);
    assert_eq!(project.signal_count("slow"), 1);
    project.ok(&["merge", "bad"]).says("once merged with main, slow");
    assert_eq!(project.merges(), "a b");

    // The checkout has no merge queue.
    project.ok(&["reset", "bad"]);
    project.praetor(&["run"]).exits(3).says("slow (`");
    assert!(!project.path("bad").exists());
}

#[test]
fn a_gate_with_a_bad_when_is_refused_with_its_place() {
    let project = Project::new();
    project.write(".praetor/config.toml", "[gates.slow]\nrun = 'true'\nwhen = 'merged'\n");
    project.praetor(&["run"]).exits(1).says("config.toml:").says("merge");
}
