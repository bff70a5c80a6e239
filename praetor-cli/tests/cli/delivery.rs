//! The three deliveries, and what they do to the user's checkout.

use serde_json::json;

use crate::fixture::*;

const LINES: &str = "one\ntwo\nthree\nfour\nfive\nsix\nseven\n";

/// The index and every file, apart from praetor's own.
const SURVEY: &str = "git status --porcelain -uall | grep -v .praetor; git diff; git diff --cached; \
                      cat untracked ignored";

fn diamond(project: &Project) {
    project.task("top", json!({"run": "echo top > top"}));
    project.task("left", json!({"run": "cp top left", "depends_on": "top"}));
    project.task("right", json!({"run": "cp top right", "depends_on": "top"}));
    let parents = ["left", "right"];
    project.task(
        "end",
        json!({"run": "cat left right > end", "verify": "test -s end", "depends_on": parents}),
    );
}

#[test]
fn the_end_of_a_diamond_starts_with_both_parents_in_every_delivery() {
    for project in [Project::new(), Project::of_ordinary_user()] {
        diamond(&project);
        project.ok(AUTO);
        assert_eq!(
            (project.landed("end"), project.read("end")),
            ("top\ntop\n".into(), "top\ntop\n".into())
        );
        assert_eq!(project.shell("git branch; git status --porcelain -uno"), "* main\n");
    }

    let project = Project::new();
    diamond(&project);
    for _ in 0..3 {
        project.ok(MANUAL).says("praetor merge --all");
        project.ok(&["merge", "--all"]);
    }
    assert_eq!(
        (project.merges(), project.landed("end")),
        ("top left right end".into(), "top\ntop\n".into())
    );

    let project = Project::new();
    diamond(&project);
    project.ok(&["run"]);
    assert_eq!(project.read("end"), "top\ntop\n");
    assert_eq!(project.shell("git rev-list --count main; git diff --cached"), "1\n");
}

#[test]
fn one_session_works_without_git() {
    let project = Project::empty();
    project.write("old", "");
    project.ok(&["init", "--no-agents"]);
    diamond(&project);
    project.task(
        "tidy",
        json!({"run": "rm old; mkdir bin; echo : > bin/x; chmod +x bin/x; ln -s bin/x x"}),
    );
    project.praetor(MANUAL).exits(1).says("needs a git repository");
    project.ok(&["run"]);
    assert_eq!(project.shell("./x && ls | xargs"), "bin end left right top x\n");
    project.ok(&["diff", "end"]).says("+top");
}

#[test]
fn one_session_starts_from_uncommitted_edits_and_keeps_later_ones() {
    let project = Project::new();
    project.write("list", LINES);
    project.commit();
    project.write("draft", "draft\n");
    let edit = format!("cp draft copy; sed -i s/one/ONE/ list; {}", project.pause("a"));
    project.task("a", json!({"run": edit}));
    let run = project.start(&["run"]);
    project.reached("a");
    assert_eq!(project.read("list"), LINES);
    project.shell("sed -i s/seven/SEVEN/ list");
    project.resume("a");
    run.finish().exits(0);
    assert_eq!(project.read("list"), LINES.replace("one", "ONE").replace("seven", "SEVEN"));
    assert_eq!(project.read("copy"), "draft\n");
}

#[test]
fn a_result_that_overlaps_later_edits_waits_and_a_failure_touches_nothing() {
    let project = Project::new();
    project.write("list", LINES);
    project.commit();
    let edit = format!("echo > new; sed -i s/one/task/ list; {}", project.pause("a"));
    project.task("a", json!({"run": edit}));
    project.task("b", json!({"run": "echo > stray", "verify": "false"}));
    let run = project.start(&["run"]);
    project.reached("a");
    project.shell("sed -i s/one/mine/ list");
    project.resume("a");
    run.finish().exits(3).says("overlap it in list");
    assert_eq!(project.shell("ls | xargs; head -1 list"), "README.md list\nmine\n");
    project.shell("git checkout -q list");
    project.ok(&["merge", "a"]).says("Applied a");
    assert_eq!(project.shell("ls | xargs; head -1 list"), "README.md list new\ntask\n");
}

#[test]
fn a_parallel_run_waits_for_an_applied_parent_to_be_committed() {
    let project = Project::new();
    project.task("a", json!({"run": "echo a > a"}));
    project.ok(&["run"]);
    project.task("b", json!({"run": "cp a b", "depends_on": "a"}));
    project.ok(AUTO).says("is in your checkout but not on main");
    assert_eq!(project.statuses(), "a=done b=pending");
    project.commit();
    project.ok(AUTO);
    assert_eq!(project.landed("b"), "a\n");
}

#[test]
fn a_task_does_not_start_from_a_checkout_that_lacks_its_landed_parent() {
    for leave in ["git switch -qc feature", "git switch -q --detach"] {
        let project = Project::new();
        project.shell(leave);
        project.task("a", json!({"run": "echo a > a"}));
        project.ok(AUTO);
        project.task("b", json!({"run": "cp a b", "depends_on": "a"}));
        project.ok(&["run"]).says("the result of a is on main but not in your checkout");
        project.shell("git merge -q --squash main");
        project.ok(&["run"]);
        assert_eq!(project.read("b"), "a\n");
    }
}

#[test]
fn work_for_a_merge_starts_from_the_base_branch_whatever_is_checked_out() {
    let project = Project::new();
    project.shell("git branch release; git switch -qc feature; echo > only-here; git add only-here; git commit -qm x");
    project.write("uncommitted", "");
    project.task("a", json!({"run": "ls > seen"}));
    project.ok(AUTO);
    assert_eq!(project.landed("seen"), "README.md\nseen\n");
    project.task("b", json!({"run": "ls > other"}));
    project.ok(&[MANUAL, &["--base-branch", "release"]].concat());
    project.ok(&["merge", "b"]);
    assert_eq!(project.shell("git show release:other"), "README.md\nother\n");
    assert_eq!(project.merges(), "a");
    assert_eq!(
        project.shell("git branch --show-current; ls | xargs"),
        "feature\nREADME.md only-here uncommitted\n"
    );
}

#[test]
fn without_main_the_base_is_the_current_branch() {
    let project = Project::new();
    project.shell("git branch -m trunk");
    project.task("a", json!({"run": "echo a > a"}));
    project.ok(AUTO);
    assert_eq!(project.shell("git show trunk:a"), "a\n");
}

#[test]
fn a_merge_leaves_staged_unstaged_and_untracked_work_as_it_was() {
    let project = Project::new();
    project.shell("for f in staged unstaged both deleted theirs; do echo old > $f; done; echo ignored > .gitignore");
    project.commit();
    project.shell("echo new | tee staged both; git add staged both; echo newer | tee unstaged both untracked ignored; rm deleted");
    let before = project.shell(SURVEY);
    project.task("a", json!({"run": "echo task | tee theirs added"}));
    project.ok(AUTO);
    assert_eq!(project.shell(SURVEY), before);
    assert_eq!(project.shell("cat theirs added"), "task\ntask\n");

    for file in ["staged", "unstaged", "both", "untracked", "ignored"] {
        let clash = format!("echo > harmless-{file}; : > .gitignore; echo task > {file}");
        let clash = if file == "ignored" { "echo ignored >> list" } else { &clash };
        project.task(file, json!({"run": clash}));
        project.ok(MANUAL);
        if file == "ignored" {
            // A task cannot add an ignored file, but a person can add one to its branch.
            project.ok(&["open", file]);
            project.shell("cd .praetor/worktrees/ignored; echo task > ignored; git add -f ignored; git commit -qm x");
        }
        project.ok(&["merge", file]).says(&format!("overlap it in {file};"));
        assert_eq!(project.shell(SURVEY), before, "{file}");
    }
    assert_eq!(project.merges(), "a");
    project.shell("git stash -q");
    project.ok(&["merge", "both"]).says("Merged both");
}

#[test]
fn a_waiting_result_survives_a_stash_of_its_task_file() {
    let project = Project::new();
    project.task("a", json!({"status": "pending", "run": "echo $PRAETOR_ATTEMPT > a"}));
    project.shell("git add -A; git commit -qm tasks");
    project.ok(MANUAL);
    project.shell("git stash -q");
    project.ok(&["merge", "a"]).says("it is pending");
    project.shell("git stash pop -q");
    project.ok(&["merge", "a"]).says("Merged a");
    assert_eq!(project.landed("a"), "1\n");
}

#[test]
fn a_merge_waits_while_git_is_busy_in_the_checkout() {
    let project = Project::new();
    project.task("a", json!({"run": "echo a > a"}));
    project.ok(MANUAL);
    project.write(".git/index.lock", "");
    project.ok(&["merge", "a"]).says("index.lock");
    assert_eq!((project.statuses(), project.merges()), ("a=pending_merge".into(), String::new()));
    project.shell("rm .git/index.lock; git switch -qc side; git commit -q --allow-empty -m x; git switch -q main");
    project.shell("git merge -q --no-ff --no-commit side");
    project.ok(&["merge", "a"]).says("finish your merge");
    project.shell("git commit -qm merged");
    project.ok(&["merge", "a"]).says("Merged a");
}

#[test]
fn a_landing_waits_while_the_user_resolves_a_conflict() {
    for (command, named) in [
        ("cherry-pick main~", "finish your cherry-pick"),
        ("revert main~", "finish your revert"),
        ("stash pop", "finish your conflict resolution"),
    ] {
        let project = Project::new();
        project.shell("echo stashed > README.md; git stash -q");
        project.shell("for n in 1 2; do echo $n > README.md; git commit -qam $n; done");
        project.shell(&format!("! git {command}"));
        project.task("a", json!({"run": "echo a > a"}));
        project.ok(AUTO).says(named);
        project.shell("git reset -q --hard");
        project.ok(&["merge", "a"]).says("Merged a");
    }
}

#[test]
fn every_result_has_a_ref_and_workspaces_are_reused() {
    let project = Project::new();
    for id in ["a", "b", "c"] {
        project.task(
            id,
            json!({"run": format!("echo {id} > {id}"), "verify": "test ! -e c", "retry": 1}),
        );
    }
    project.praetor(&["run"]).exits(3);
    let tasks =
        project.shell("git for-each-ref --format='%(refname)' refs/praetor | cut -d/ -f4 | xargs");
    assert_eq!(tasks, "a b c c\n");
    assert_eq!(
        project.shell(
            "git show $(git for-each-ref --count=1 --format='%(refname)' refs/praetor/queue/c):c"
        ),
        "c\n"
    );
    let workspaces = project.state().join("workspaces");
    assert_eq!(project.shell(&format!("ls -d {}/*/ | wc -l", workspaces.display())), "2\n");
}

#[test]
fn a_result_made_from_uncommitted_edits_never_reaches_a_branch() {
    let project = Project::new();
    project.write("private", "not for the history\n");
    project.task("a", json!({"run": "echo > a; echo > .envrc"}));
    project.ok(&["run"]).says("1 pending_merge");
    project.ok(&["reject", "a", "-m", "Once more."]);
    project.ok(AUTO);
    project.ok(&["merge", "a", "--accept-held", "--base-branch", "main"]).says("Applied a");
    assert_eq!(
        project.shell("git rev-list --branches --count; ls | xargs"),
        "1\nREADME.md a private\n"
    );
}

#[test]
fn edits_that_git_was_told_to_overlook_are_not_overwritten() {
    for flag in ["--skip-worktree", "--assume-unchanged"] {
        for run in [&["run"], AUTO] {
            let project = Project::new();
            project.shell(&format!("git update-index {flag} README.md; echo mine >> README.md"));
            project.task("a", json!({"run": "echo task > README.md"}));
            project.ok(run).says("overlap it in README.md");
            assert_eq!(project.read("README.md"), "A project.\nmine\n");
        }
    }
}

#[test]
fn an_ignored_file_is_not_lost_when_its_folder_becomes_a_file() {
    for run in [&["run"], AUTO] {
        let project = Project::new();
        project.shell("mkdir -p conf/deep; echo > conf/tracked; echo '*.local' > .gitignore");
        project.commit();
        project.write("conf/deep/my.local", "mine\n");
        project.task("a", json!({"run": "rm -r conf; echo task > conf"}));
        project.ok(run).says("overlap it in conf/deep/my.local;");
        assert_eq!(project.read("conf/deep/my.local"), "mine\n");
        project.shell("rm -r conf/deep");
        project.ok(&["merge", "a"]);
        assert_eq!(project.read("conf"), "task\n");
    }
}

#[test]
fn a_link_can_become_a_folder() {
    for run in [&["run"], AUTO] {
        let project = Project::new();
        project.shell("mkdir real; echo real > real/file; ln -s real link");
        project.commit();
        project.task("a", json!({"run": "rm link; mkdir link; echo own > link/file"}));
        project.ok(run).says("1 done");
        assert_eq!(project.shell("cat real/file link/file"), "real\nown\n");
    }
}

#[test]
fn each_task_of_one_session_starts_from_what_the_user_did_during_the_last() {
    // Each edit, and what the next task then finds.
    let edits = [
        ("cp -p list ../was; printf new 1<> list; touch -r ../was list", "head -1 list", "new"),
        ("mkdir -p deep/er; echo added > deep/er/file", "cat deep/er/file", "added"),
        ("chmod +x list", "test -x list && echo runs", "runs"),
        ("rm README.md", "test -e README.md || echo gone", "gone"),
        ("git add -f forced", "cat forced", "forced"),
        (": > .git/info/exclude", "cat excluded", "excluded"),
        (": > .gitignore", "cat ignored", "ignored"),
        ("rm list; ln -s ignored list", "readlink list", "ignored"),
    ];
    let project = Project::new();
    project.write("list", LINES);
    project.write(".gitignore", "ignored\nforced\n");
    project.write(".git/info/exclude", "excluded\n");
    project.commit();
    project.shell("for name in ignored forced excluded; do echo $name > $name; done");
    let looks = ["echo"].into_iter().chain(edits.map(|(_, look, _)| look));
    for (number, look) in looks.enumerate() {
        let id = format!("t{number}");
        project.task(&id, json!({"run": format!("({look}) > {id}.saw; {}", project.pause(&id))}));
    }
    let run = project.start(&["run"]);
    for number in 0..=edits.len() {
        project.reached(&format!("t{number}"));
        edits.get(number).map(|(edit, ..)| project.shell(edit));
        project.resume(&format!("t{number}"));
    }
    run.finish().exits(0);
    for (number, (edit, _, expected)) in edits.iter().enumerate() {
        assert_eq!(project.read(&format!("t{}.saw", number + 1)).trim(), *expected, "{edit}");
    }
}
