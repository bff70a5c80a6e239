//! What lands is what a person approved, and nothing that they took back.

use serde_json::json;

use crate::fixture::*;

/// The task `a` appends to a file, waits, and conflicts with what the base has since gained.
fn with_conflict() -> Project {
    let project = Project::new();
    project.task("a", json!({"run": "echo task >> README.md"}));
    project.ok(MANUAL);
    project.shell("echo user >> README.md; git commit -qam user");
    project
}

#[test]
fn a_result_that_had_to_be_redone_waits_again() {
    for merge in [["merge", "a"], ["merge", "--all"]] {
        let project = with_conflict();
        project.ok(&merge).says("Skipping a: it was redone, because it conflicts with main");
        project.ok(AUTO);
        project.ok(&["status"]).says("it was redone");
        assert_eq!((project.statuses(), project.merges()), ("a=pending_merge".into(), "".into()));
        project.ok(&merge).says("Merged a");
        assert_eq!(project.landed("README.md"), "A project.\nuser\ntask\n");
    }
    with_conflict().ok(&["merge", "a", "--accept-repairs"]).says("Merged a");
    let project = with_conflict();
    project.write(".praetor/config.toml", "merge-strategy = 'auto'");
    project.ok(&["merge", "a"]).says("it was redone");
}

#[test]
fn a_repair_that_a_later_command_finishes_waits_as_well() {
    for resume in [MANUAL, &["merge", "--all"]] {
        let project = Project::new();
        let run = format!(
            "test $PRAETOR_ATTEMPT != 2 || {{ {}; }}; echo task >> README.md",
            project.pause("a")
        );
        project.task("a", json!({"run": run}));
        project.ok(MANUAL);
        project.shell("echo user >> README.md; git commit -qam user");
        let merge = project.start(&["merge", "a"]);
        project.reached("a");
        merge.kill();
        project.ok(resume).says("it was redone");
        assert_eq!(project.merges(), "");
    }
}

#[test]
fn a_manual_run_lands_nothing_of_what_a_killed_automatic_one_had_yet_to_do() {
    let project = Project::new();
    project.task("a", json!({"run": format!("{}; echo > a", project.pause("a"))}));
    let run = project.start(AUTO);
    project.reached("a");
    run.kill();
    project.resume("a");
    project.ok(MANUAL);
    assert_eq!(project.statuses(), "a=pending_merge");
}

#[test]
fn an_approval_of_a_commit_is_refused_once_the_branch_has_moved() {
    let project = Project::new();
    project.task("a", json!({"run": "echo > a"}));
    project.ok(MANUAL);
    let read = format!("a@{:.10}", project.shell("git rev-parse praetor/a"));
    project.ok(&["diff", "a"]).says(&format!("`praetor merge {read}`"));
    project.ok(&["show", "a"]).says(&format!("Commit  {}", &read[2..]));
    project.ok(&["open", "a"]);
    project.shell("cd .praetor/worktrees/a; echo > extra; git add extra; git commit -qm extra");
    project.praetor(&["merge", &read]).exits(1).says("nothing was merged");
    project.praetor(&["merge", "a@xyz"]).exits(1).says("four digits");
    assert_eq!(project.merges(), "");
    project.ok(&["merge", &format!("a@{}", project.shell("git rev-parse praetor/a").trim())]);
    assert_eq!(project.landed("extra"), "\n");
}

/// `merge a b --accept-held` is under way, and waits in the check of `a`.
fn merging_two() -> (Project, Running) {
    let project = Project::new();
    let verify = format!("test ! -e moved || {{ {}; }}", project.pause("merging"));
    project.task("a", json!({"run": "echo > a", "verify": verify, "priority": "high"}));
    project.task("b", json!({"run": "echo $PRAETOR_ATTEMPT > b; echo > .envrc"}));
    project.ok(MANUAL);
    project.write("moved", "");
    project.commit();
    let merge = project.start(&["merge", "a", "b", "--accept-held"]);
    project.reached("merging");
    (project, merge)
}

#[test]
fn a_merge_under_way_lands_no_later_attempt_and_no_later_commit() {
    let (project, merge) = merging_two();
    project.ok(&["reject", "b", "-m", "again"]);
    project.ok(MANUAL);
    project.resume("merging");
    merge.finish().says("Merged a").says("Skipping b");
    assert_eq!(project.statuses(), "a=done b=pending_merge");

    let (project, merge) = merging_two();
    project
        .shell("git branch -f praetor/b $(git commit-tree -p praetor/b -m more praetor/b^{tree})");
    project.resume("merging");
    merge.finish().says("Skipping b: its branch has moved since");
    assert_eq!(project.merges(), "a");
}

#[test]
fn an_approval_ends_with_its_merge() {
    let project = Project::new();
    project.task("a", json!({"run": "echo task >> README.md; echo > .envrc"}));
    project.ok(MANUAL);
    project.write("README.md", "mine\n");
    project.ok(&["merge", "a", "--accept-held"]).says("overlap");
    project.shell("git restore README.md");
    project.ok(&["merge", "--all"]).says("held, because");
    assert_eq!(project.merges(), "");
}

/// Runs praetor with a `git` that kills it, once it has run a command that matches `pattern`.
fn killed_after(project: &mut Project, pattern: &str, args: &[&str]) {
    let (git, path) = (project.shell("command -v git"), project.shell("printf %s \"$PATH\""));
    let git = git.trim();
    let script = format!(
        "#!/bin/sh\ncase \"$*\" in {pattern}) {git} \"$@\"; kill -9 $PPID; exit 1 ;; esac\nexec {git} \"$@\"\n"
    );
    project.write("../bin/git", script);
    project.shell("chmod +x ../bin/git");
    project.set("PATH", format!("{}:{path}", project.outside("bin").display()));
    assert_eq!(project.praetor(args).code, None);
    project.set("PATH", path);
}

/// A waiting result that edits, adds and removes a file, beside an edit of the user's.
fn with_result() -> Project {
    let project = Project::new();
    project.shell("echo old > gone; echo old > mine");
    project.commit();
    project.task("a", json!({"run": "echo task >> README.md; mkdir z; echo new > z/new; rm gone"}));
    project.ok(MANUAL);
    project.write("mine", "edited\n");
    project
}

#[track_caller]
fn assert_untouched(project: &Project) {
    project.ok(&["merge", "--all", "--retry"]);
    assert_eq!(project.merges(), "");
    assert_eq!(
        project.shell("git status --porcelain -- . ':!.praetor'; cat mine"),
        " M mine\nedited\n"
    );
}

const TAKING_BACK: [&[&str]; 3] = [&["reject", "a", "-m", "no"], &["reset", "a"], &["cancel", "a"]];

#[test]
fn a_landing_that_a_filter_stopped_is_not_finished_once_it_is_taken_back() {
    for command in TAKING_BACK {
        let project = with_result();
        project.write(".git/info/attributes", "new filter=flaky\n");
        project.shell(
            "git config filter.flaky.required true; git config filter.flaky.clean cat
             git config filter.flaky.smudge false",
        );
        project.praetor(&["merge", "a"]).exits(3);
        project.ok(command);
        project.shell("git config filter.flaky.smudge cat");
        assert_untouched(&project);
    }
}

#[test]
fn a_landing_that_was_killed_halfway_is_undone_when_it_is_taken_back() {
    for command in &TAKING_BACK[1..] {
        let mut project = with_result();
        killed_after(&mut project, "*read-tree*", &["merge", "a"]);
        assert_eq!(project.read("z/new"), "new\n");
        project.ok(command);
        assert!(!project.path("z").exists());
        assert_untouched(&project);
    }
}

#[test]
fn a_killed_landing_must_pass_the_gates_of_the_command_that_finishes_it() {
    let mut project = with_result();
    killed_after(&mut project, "*read-tree*", &["merge", "a"]);
    project.praetor(&["merge", "a", "--gate", "tests=test -e gone"]).exits(3);
    assert_eq!((project.merges(), project.read("gone")), ("".into(), "old\n".into()));
}

#[test]
fn work_that_landed_just_before_a_crash_is_done_and_not_cancelled() {
    for by_command in [true, false] {
        let mut project = with_result();
        killed_after(&mut project, "*read-tree*", &["merge", "a"]);
        // What the git process that held the branch would have done, had it been told to go on.
        let merge = "git fsck --dangling | sed -n 's/^dangling commit //p'";
        eventually("git's end", || !project.path(".git/refs/heads/main.lock").exists());
        project.shell(&format!("git update-ref refs/heads/main $({merge})"));
        assert_eq!(project.merges(), "a");
        if by_command {
            project.praetor(&["cancel", "a"]).exits(1).says("is done already");
        } else {
            project.shell("sed -i 's/^status:.*/status: cancelled/' .praetor/tasks/a.md");
            project.ok(MANUAL);
        }
        assert_eq!((project.statuses(), project.read("z/new")), ("a=done".into(), "new\n".into()));
    }
}

#[test]
fn a_result_that_is_halfway_into_the_checkout_is_taken_out_by_a_cancel() {
    for (written, status) in [("echo > one", "a=cancelled"), ("echo | tee one two", "a=done")] {
        let project = Project::new();
        let hook = format!(
            "hooks.before('task.merge', () => effects.shell({:?}));",
            project.pause("merge")
        );
        project.write(".praetor/hooks.ts", hook);
        project.task("a", json!({"run": "echo | tee one two"}));
        let run = project.start(&["run"]);
        project.reached("merge");
        run.kill();
        project.shell(written);
        project.praetor(&["cancel", "a"]);
        assert_eq!(project.statuses(), status);
        assert_eq!(project.path("one").exists(), status == "a=done");
    }
}

#[test]
fn a_status_line_that_git_puts_back_revives_no_result() {
    for command in &TAKING_BACK[..2] {
        let project = Project::new();
        project.task("a", json!({"run": "echo > a"}));
        project.ok(MANUAL);
        project.shell("git add .praetor/tasks; git commit -qm tasks");
        project.ok(command);
        project.shell("git restore .");
        project.ok(&["merge", "a"]).says("Skipping a: it is pending");
        assert_eq!(project.merges(), "");
    }
}

#[test]
fn a_stacked_result_names_the_parent_that_it_waits_for_only_while_it_does() {
    let project = Project::new();
    project.task("a", json!({"run": "echo > a"}));
    project.task("b", json!({"run": "echo > b", "depends_on": "a"}));
    project.task("c", json!({"run": "echo > c", "depends_on": "a", "merge_strategy": "auto"}));
    project.task("d", json!({"run": "echo > d", "depends_on": "b"}));
    project.ok(&[MANUAL, &["--stack"]].concat());
    project.ok(&["merge", "b"]).says("Skipping b: it builds on a (pending_merge)");
    project.ok(&["merge", "a"]);
    project.ok(&["cancel", "b"]);
    project.ok(&["status"]).omits("builds on a").says("it builds on b (cancelled)");
}

/// The test holds the task's delivery lock, so that `reset` waits between reading and writing.
#[test]
#[cfg(target_os = "linux")]
fn a_reset_spares_the_conversation_of_a_task_that_a_run_has_just_claimed() {
    let project = Project::new();
    project.task("first", json!({"run": "true"}));
    project.ok(&["run"]);
    let run = format!("echo kept > $HOME/note; {}; cp $HOME/note a", project.pause("a"));
    project.task("a", json!({"run": run}));
    let name = project.shell("printf queue/a | sha256sum");
    let lock =
        std::fs::File::create(project.state().join(format!("locks/arrival-{name:.16}"))).unwrap();
    lock.lock().unwrap();
    let reset = project.start(&["reset", "a"]);
    eventually("the wait for the lock", || {
        let (locks, waiter) =
            (std::fs::read_to_string("/proc/locks").unwrap(), format!(" {} ", reset.id()));
        locks.lines().any(|line| line.contains("->") && line.contains(&waiter))
    });
    let run = project.start(&["run"]);
    project.reached("a");
    lock.unlock().unwrap();
    reset.finish().exits(1).says("is running");
    project.resume("a");
    run.finish().exits(0);
    assert_eq!(project.read("a"), "kept\n");
}

#[test]
fn a_result_that_is_cancelled_and_reset_on_its_way_is_made_again() {
    for sessions in ["1", "2"] {
        let project = Project::new();
        let script = format!(
            "hooks.before('task.merge', () => effects.shell(`{}`));",
            project.pause("merge")
        );
        project.write(".praetor/hooks.ts", script);
        project.task("a", json!({"run": "echo $PRAETOR_ATTEMPT > a", "merge_strategy": "auto"}));
        let running = crate::live::serve(&project, &["--max-parallel", sessions]);
        project.reached("merge");
        // Once the loop is idle and holds no lock, it is stopped, to hear of both commands at once.
        std::thread::sleep(std::time::Duration::from_millis(1500));
        project.shell(&format!("kill -STOP {}", running.id()));
        project.ok(&["cancel", "a"]);
        project.ok(&["reset", "a"]);
        project.shell(&format!("kill -CONT {}", running.id()));
        project.resume("merge");
        crate::live::settles(&project, "a=done");
        assert_eq!(project.read("a"), "2\n");
        crate::live::stop(running);
    }
}
