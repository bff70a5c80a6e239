//! The base branch moves only to a tree that was checked as merged.

use serde_json::json;

use crate::fixture::*;

const ONLY_ONE: &str = "test $(ls *.part | wc -l) -le 1 || { echo too-many-$((6 * 7)); exit 1; }";

/// Shell code for tasks `a` and `b`, by which both start from one base and `a` lands first.
fn race(project: &Project) -> [String; 2] {
    project.task("z", json!({"run": project.signal("a-landed"), "depends_on": "a"}));
    let b = format!("{}; {}", project.signal("b-started"), project.await_signal("a-landed"));
    [project.await_signal("b-started"), b]
}

#[tokio::test]
async fn tasks_that_pass_apart_and_fail_together_never_both_land_as_they_are() {
    for gated in [true, false] {
        let project = Project::new();
        let [a, b] = race(&project);
        project.task(
            "a",
            json!({"run": format!("{a}; echo > a.part"), "verify": (!gated).then_some(ONLY_ONE)}),
        );
        project.task("b", json!({}));
        if gated {
            project.write(".praetor/config.toml", format!("gates.tests = '{ONLY_ONE}'"));
        }
        let agent = Scripted::new(move |asked| match asked.turn {
            1 => format!("{b}; echo > b.part; echo done"),
            _ => "ls *.part; mv b.part b.other".into(),
        });
        assert!(!project.run_with(&agent, LANDING).await.has_failures());
        let second = &agent.turns("b")[1];
        assert!(
            second.prompt.contains("once merged with main")
                && second.prompt.contains("too-many-42")
        );
        assert_eq!((&*second.answer, second.messages), ("a.part\nb.part\n", 3));
        let ever = "for commit in $(git rev-list --first-parent main); do git ls-tree --name-only $commit; done";
        let ever = project.shell(ever);
        assert!(ever.contains("b.other") && !ever.contains("b.part"), "{ever}");
    }
}

#[tokio::test]
async fn a_conflict_goes_back_to_the_agent_with_its_markers() {
    let project = Project::new();
    let [a, b] = race(&project);
    project.task("a", json!({"run": format!("{a}; echo from-a > README.md")}));
    project.task("b", json!({"verify": "grep -q from-b README.md"}));
    let agent = Scripted::new(move |asked| match asked.turn {
        1 => format!("{b}; echo from-b > README.md"),
        2 => "cat README.md".into(),
        _ => "sed -i '/^[<=>|]/d' README.md".into(),
    });
    assert!(!project.run_with(&agent, LANDING).await.has_failures());
    let turns = agent.turns("b");
    assert!(turns[1].prompt.contains("Resolve the conflict in README.md"));
    assert_eq!(turns[1].answer, "<<<<<<< base\nfrom-a\n=======\nfrom-b\n>>>>>>> task\n");
    assert!(turns[2].prompt.contains("conflict markers are left in README.md"));
    assert_eq!(project.landed("README.md"), "from-a\nfrom-b\n");
}

#[test]
fn merge_hands_a_conflict_to_the_agent_that_made_the_result() {
    let project = Project::new();
    project.settings(
        "programs.mine.command = ['sh', '-c', 'cat > /dev/null; echo mine | tee README.md']",
    );
    project.task("a", json!({"agent": "claude"}));
    project.ok(&[MANUAL, &["--adapter", "mine"]].concat());
    project.shell("echo other > README.md; git commit -qam other");
    project.ok(&["merge", "a", "--accept-repairs"]).says("it conflicts with main").says("Merged a");
    project.ok(&["show", "a"]).says("Attempt 2 by mine");
}

#[tokio::test]
async fn a_binary_conflict_that_the_agent_leaves_alone_is_held() {
    let project = Project::new();
    let [a, b] = race(&project);
    project.task("a", json!({"run": format!("{a}; printf 'a\\0' > logo")}));
    project.task("b", json!({}));
    let agent = Scripted::new(move |asked| match asked.turn {
        1 => format!("{b}; printf 'b\\0' > logo"),
        _ => "true".into(),
    });
    project.run_with(&agent, LANDING).await;
    assert!(agent.turns("b")[1].prompt.contains("logo, in a way that markers cannot show"));
    project.ok(&["status"]).says("newer version of the binary file logo");
    assert_eq!(project.landed("logo"), "a\0");
    project.ok(&["merge", "b", "--accept-held"]);
    assert_eq!(project.landed("logo"), "b\0");
}

#[test]
fn a_command_simply_runs_again_on_the_new_base() {
    let project = Project::new();
    for id in ["a", "b"] {
        project.task(id, json!({"run": format!("echo {id} >> README.md")}));
    }
    project.ok(MANUAL);
    project
        .ok(&["merge", "--all", "--accept-repairs"])
        .says("it conflicts with main in README.md")
        .says("Merged b");
    assert_eq!(
        (project.merges(), project.landed("README.md")),
        ("a b".into(), "A project.\na\nb\n".into())
    );
}

#[test]
fn a_command_does_not_run_again_over_a_persons_commits() {
    let project = Project::new();
    project.task("a", json!({"run": "echo task >> README.md"}));
    project.ok(MANUAL);
    project.ok(&["open", "a"]);
    project.shell("cd .praetor/worktrees/a; echo mine > mine; git add mine; git commit -qm mine");
    project.shell("echo other >> README.md; git commit -qam other");
    project.praetor(&["merge", "a"]).exits(3).says("would drop your commits");
    project.shell("cd .praetor/worktrees/a; git merge -q --no-edit -X ours main");
    project.ok(&["merge", "--retry", "a"]);
    assert_eq!(project.landed("mine"), "mine\n");
}

#[test]
fn with_no_attempts_left_a_person_resolves_it_in_a_worktree() {
    let project = Project::new();
    project.task("a", json!({"run": "echo > a.part"}));
    project.task(
        "b",
        json!({"run": format!("{}; echo > b.part", project.signal("b")), "verify": ONLY_ONE}),
    );
    project.ok(MANUAL);
    let ran = project.praetor(&["merge", "--all"]).exits(3).says("Merged a (");
    ran.says("Merge failed for b: ").says("in .praetor/worktrees/b, run `git merge main`");
    assert_eq!(
        (project.statuses(), project.signal_count("b")),
        ("a=done b=merge_failed".into(), 3)
    );
    project.ok(&["merge", "b"]).says("Skipping b: it is merge_failed; add --retry");

    project
        .shell("cd .praetor/worktrees/b && git merge -q --no-edit main && git mv b.part b.other");
    project.praetor(&["merge", "--retry", "b"]).exits(3).says("has uncommitted edits in b.other");
    project.shell("cd .praetor/worktrees/b && git commit -qm 'Make room'");
    project.ok(&["merge", "--all", "--retry"]).says("Merged b (");
    assert_eq!(
        project.shell("ls | xargs; git branch; ls .praetor/worktrees"),
        "README.md a.part b.other\n* main\n"
    );
}

#[test]
fn a_base_that_moves_during_the_check_is_checked_again_while_agents_go_on() {
    let project = Project::new();
    let verify = format!(
        "test ! -e first || {{ {}; }}; test ! -e second || {}",
        project.pause("merging"),
        project.signal("both")
    );
    project.task("a", json!({"run": format!("{}; echo > a", project.pause("a")), "verify": verify, "priority": "high"}));
    project.task("b", json!({"run": project.await_signal("merging")}));
    project.task("c", json!({"run": project.signal("c"), "priority": "low"}));
    let run = project.start(&["run", "--max-parallel", "2", "--merge-strategy", "auto"]);
    project.reached("a");
    project.write("first", "");
    project.commit();
    project.resume("a");
    project.reached("merging");
    project.reached("c");
    project.write("second", "");
    project.commit();
    project.resume("merging");
    run.finish().exits(0);
    assert!(project.signal_count("both") > 0);
    assert_eq!(project.shell("git ls-tree --name-only main | xargs"), "README.md a first second\n");
}

#[test]
fn a_merge_takes_nothing_that_another_one_has() {
    let project = Project::new();
    let verify = format!("test ! -e moved || {{ {}; }}", project.pause("merging"));
    project.task("a", json!({"run": "echo > a", "verify": verify}));
    project.task("b", json!({"run": "echo > b"}));
    project.ok(MANUAL);
    project.write("moved", "");
    project.commit();
    project.shell("git branch release");
    let merge = project.start(&["merge", "--all"]);
    project.reached("merging");
    project
        .ok(&["merge", "b", "--base-branch", "release"])
        .says("Skipping b: its result is in the merge queue of main");
    project.resume("merging");
    merge.finish().exits(0).says("Merged a").says("Merged b");
    assert_eq!(project.shell("git ls-tree --name-only release"), "README.md\nmoved\n");
}

#[test]
fn a_task_that_is_cancelled_in_the_queue_does_not_land() {
    let project = Project::new();
    project.task("a", json!({"run": "echo > a", "verify": format!("test ! -e moved || {{ {}; }}", project.pause("merging"))}));
    project.ok(MANUAL);
    project.write("moved", "");
    project.commit();
    let merge = project.start(&["merge", "a"]);
    project.reached("merging");
    project.shell("sed -i 's/^status:.*/status: cancelled/' .praetor/tasks/a.md");
    project.resume("merging");
    merge.finish().exits(0).says("Skipping a: it is cancelled");
    project.ok(AUTO);
    project.ok(&["merge", "--all", "--retry"]).says("Nothing waits");
    assert_eq!((project.statuses(), project.merges()), ("a=cancelled".into(), String::new()));
}

#[test]
fn a_resumed_landing_that_must_wait_leaves_the_checkout_as_it_was() {
    let mut project = Project::new();
    project.shell("echo old > other");
    project.commit();
    project.task("a", json!({"run": "echo more >> README.md; echo task > other"}));
    project.ok(MANUAL);
    // Praetor dies once it has written the landing down, before any file has changed.
    let (git, path) = (project.shell("command -v git"), project.shell("printf %s \"$PATH\""));
    let dying = "case \"$*\" in *update-ref*--stdin*) kill -9 $PPID; exit 1 ;; esac";
    project.write("../bin/git", format!("#!/bin/sh\n{dying}\nexec {} \"$@\"\n", git.trim()));
    project.shell("chmod +x ../bin/git");
    project.set("PATH", format!("{}:{path}", project.outside("bin").display()));
    assert_eq!(project.praetor(&["merge", "a"]).code, None);
    project.set("PATH", path);
    project.write("other", "mine\n");
    project.ok(&["merge", "a"]).says("overlap it in other;");
    assert_eq!(project.shell("cat README.md other"), "A project.\nmine\n");
}

#[test]
fn each_task_is_one_merge_commit_with_its_title_and_trailers() {
    let project = Project::new();
    project.task("a", json!({"title": "Add the thing", "run": "echo > a", "verify": "true"}));
    project.ok(&[AUTO, &["--gate", "tests=true"]].concat());
    let rest = "\n\nAdd the thing\n\nPraetor-Task: a\nPraetor-Agent: run\nPraetor-Checks: verify, tests\nPraetor-Fingerprint: be493d4ec9bd22d4\n\n";
    let commit = |name| project.shell(&format!("git log -1 --format='%an: %B' {name}"));
    assert_eq!(commit("main"), format!("Test: praetor: merge task a (branch praetor/a){rest}"));
    assert_eq!(commit("main^2"), format!("Test: {}", rest.trim_start()));
}

#[test]
fn landed_commits_are_signed_when_git_is_set_to() {
    let Some(folder) = has_program("ssh-keygen") else { return };
    let project = Project::new();
    project.shell(&format!(
        "set -e; cd ~; {0}/ssh-keygen -q -t ed25519 -N '' -f key; echo \"* $(cat key.pub)\" > signers
         for pair in gpg.format=ssh commit.gpgSign=true user.signingKey=$HOME/key \
             gpg.ssh.allowedSignersFile=$HOME/signers gpg.ssh.program={0}/ssh-keygen; do
             git config --global ${{pair%=*}} ${{pair#*=}}
         done",
        folder.display()
    ));
    project.task("a", json!({"run": "echo > a"}));
    project.ok(AUTO);
    assert_eq!(project.shell("git log --topo-order --format=%G? main | xargs"), "G G N\n");
}

#[test]
fn a_signer_that_fails_or_hangs_loses_nothing() {
    for (signer, cause) in [("exit 2", "gpg failed"), ("exec sleep 1000", "did not finish")] {
        let project = Project::new();
        project.write("../signer", format!("#!/bin/sh\n{signer}\n"));
        project.shell("chmod +x ../signer; git config gpg.program $PWD/../signer; git config commit.gpgSign true");
        project.task("a", json!({"run": format!("{}; echo work > a", project.signal("a"))}));
        let limit = if cause == "gpg failed" { "0" } else { "200ms" };
        project
            .praetor(&[AUTO, &["--sign-timeout", limit]].concat())
            .exits(3)
            .says("cannot sign")
            .says(cause);
        assert_eq!(
            project.shell("git show $(git for-each-ref --format='%(refname)' refs/praetor):a"),
            "work\n"
        );
        project.shell("git config commit.gpgSign false");
        project.ok(&["merge", "--retry", "a"]);
        assert_eq!((project.landed("a"), project.signal_count("a")), ("work\n".into(), 1));
    }
}

#[test]
fn push_sends_the_base_branch_and_never_forces() {
    let project = Project::new();
    project.shell("git clone -q --bare . ../remote; git remote add origin ../remote");
    project.task("a", json!({"run": "echo a > a"}));
    let pushing = [AUTO, &["--push"]].concat();
    project.ok(&pushing).says("pushed main to origin");
    assert_eq!(
        project.shell("git -C ../remote show main:a; git -C ../remote for-each-ref | wc -l"),
        "a\n1\n"
    );

    project.shell("git clone -q ../remote ../other; cd ../other; git commit -q --allow-empty -m theirs; git push -q");
    project.shell("git config remote.origin.push +refs/heads/main:refs/heads/main");
    project.task("b", json!({"run": "echo b > b"}));
    project.ok(&pushing);
    assert_eq!(project.shell("git -C ../remote log -1 --format=%s main~"), "theirs\n");
    assert_eq!(project.statuses(), "a=done b=done");
}
