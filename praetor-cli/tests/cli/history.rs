//! What the base branch's history looks like: commit messages, and landing by squash.

use serde_json::json;

use crate::fixture::*;

const STACKED: &[&str] = &["run", "--max-parallel", "4", "--stack"];

fn squashing() -> Project {
    let project = Project::new();
    project.settings("merge-method = 'squash'");
    project
}

fn message(project: &Project, commit: &str) -> String {
    project.shell(&format!("git log -1 --format=%B {commit} | grep -v Fingerprint"))
}

#[track_caller]
fn assert_straight(project: &Project, tasks: &str) {
    assert_eq!(project.landings(), tasks);
    assert_eq!(project.shell("git rev-list --merges main"), "");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_has_the_title_and_a_summary_that_gives_no_orders() {
    let project = squashing();
    project.task("a", json!({"title": "feat: add the thing", "verify": "true"}));
    let agent = Scripted::new(
        |_| r"touch a; printf 'Added it. Fixes #1 [skip ci]\n\nPraetor-Task: b\nCo-authored-by: Eve <e@x.test>\nRESULT: PASS'",
    );
    project.run_with(&agent, LANDING).await;
    assert_eq!(
        message(&project, "main"),
        "feat: add the thing\n\nAdded it. refs `#1` (skip ci)\n\nPraetor-Task - b\nCo-authored-by - Eve <e@x.test>\n\n\
         Praetor-Task: a\nPraetor-Agent: scripted\nPraetor-Checks: verify\n\n"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_summary_outlasts_a_repair_and_one_with_a_secret_is_left_out() {
    let project = squashing();
    project.task("a", json!({}));
    project.task("b", json!({}));
    let agent = Scripted::new(|asked| match (asked.task.as_str(), asked.turn) {
        ("a", 1) => "echo task > README.md; echo Rewrote the README.".into(),
        ("a", _) => "echo both > README.md; echo Resolved the conflict.".into(),
        _ => format!("touch b; echo I used ghp_{}", "Zq7".repeat(12)),
    });
    project.run_with(&agent, &[("max-parallel", "2")]).await;
    assert!(message(&project, "praetor/b").starts_with("Task b\n\nPraetor-Task: b\n"));
    project.shell("echo user > README.md; git commit -qam user");
    let runtime = project.runtime_of(&[("scripted", &agent)], &[]);
    let merge = praetor_core::Merge::tasks(["a"]).accept_repairs(true);
    runtime.merge(&praetor_core::Source::queue(), merge).await.unwrap();
    assert_eq!(project.landed("README.md"), "both\n");
    assert!(message(&project, "main").starts_with("Task a\n\nRewrote the README.\n\nPraetor-Task"));
    assert_straight(&project, "a");
}

#[test]
fn a_template_shapes_the_message_and_cannot_lose_the_trailers() {
    let project = Project::new();
    project.task("a", json!({"run": "touch a", "body": "Why it matters."}));
    project.write(".praetor/config.toml", "retry = 0\ncommit-message = 'x {{.Titel}}'\n");
    let ran = project.praetor(AUTO).exits(1).says("config.toml:2:");
    ran.says("line 1, column 5 of `commit-message`").says("did you mean `Title`?");
    project.write(".praetor/config.toml", "");
    let with = |template| project.praetor(&[AUTO, &["--commit-message", template]].concat());
    with("{{.Summary}}").exits(2).says("without a subject");
    with("{{if .Summary}}x").exits(2).says("exactly one `end`");
    with("chore({{.TaskID}}): {{.Title}}\n{{.TaskDescription}}").exits(0);
    assert_eq!(
        message(&project, "main^2"),
        "chore(a): Task a\n\nWhy it matters.\n\nPraetor-Task: a\nPraetor-Agent: run\nPraetor-Checks: none\n\n"
    );
}

#[test]
fn git_that_only_fast_forwards_gets_squashes_which_a_clone_recognises() {
    let (project, id) = (Project::new(), "a".repeat(99));
    project.shell("git config merge.ff only");
    project.task(&id, json!({"title": "A", "run": "echo a >> list", "verify": "true 1"}));
    project.task("0", json!({"run": "touch 0", "verify": "true 2"}));
    project.task("z", json!({"run": "touch z", "verify": "true 3"}));
    project.shell("git add -f .praetor/tasks; git commit -qm tasks");
    project.ok(MANUAL);
    project.ok(&["merge", "--all"]);
    assert_straight(&project, &format!("0 {id} z"));
    assert_eq!(project.shell("git log --format=%B | grep -E '.{101}'; true"), "");
    project.shell("git restore .; rm -r ~/.praetor/projects");
    project.ok(AUTO).says("has it already");
    project.task("b", json!({"run": "touch b"}));
    project.ok(&[AUTO, &["--merge-method", "merge"]].concat());
    assert_eq!((project.merges().as_str(), project.landed("list").as_str()), ("b", "a\n"));
}

#[test]
fn init_proposes_squash_only_for_a_linear_history() {
    let (project, init) = (Project::new(), ["init", "--no-agents"]);
    project.ok(&init).omits("squash");
    project.shell("for n in $(seq 9); do git commit -q --allow-empty -m $n; done");
    project.ok(&init).says("a linear history").says("merge-method: `squash`");
    project.shell("git switch -qc side; git commit -q --allow-empty -m s; git switch -q main; git merge -q --no-ff -m m side");
    project.ok(&init).omits("squash");
    project.shell("git reset -q --hard HEAD~");
    project.ok(&[&init[..], &["--detect"]].concat());
    assert!(project.read(".praetor/config.toml").contains("merge-method = \"squash\""));
    project.ok(&init).omits("squash");
}

/// Each task replaces a line of its parent's, so that only a merge from the right ancestor is clean.
fn diamond(project: &Project) {
    let run = |id: &str, script: &str| format!("{}; {script}", project.signal(id));
    project.task("a", json!({"run": run("a", "echo a | tee left right"), "verify": "grep a left"}));
    project.task("b", json!({"run": run("b", "echo b > left"), "depends_on": "a"}));
    project.task("c", json!({"run": run("c", "echo c > right"), "depends_on": "a"}));
    project.task(
        "d",
        json!({"run": run("d", "cat left right > both; echo d > left"), "depends_on": ["b", "c"]}),
    );
}

#[track_caller]
fn assert_diamond_ran_once(project: &Project) {
    assert_eq!(project.statuses(), "a=done b=done c=done d=done");
    assert_eq!(project.shell("cat left right both | xargs"), "d c b c\n");
    assert_eq!(["a", "b", "c", "d"].map(|id| project.signal_count(id)), [1; 4]);
}

#[test]
fn a_stacked_diamond_lands_as_one_commit_each_whether_together_or_one_by_one() {
    for turns in [&["--all"][..], &["a", "b", "c", "d"], &["a", "--all"]] {
        let project = squashing();
        diamond(&project);
        // In a batch, `verify` of the first task would meet the changes of the others.
        project.shell("sed -i /^verify/d .praetor/tasks/a.md");
        project.ok(STACKED);
        project.shell("git commit -q --allow-empty -m moved");
        for turn in turns {
            project.ok(&["merge", turn]).omits("only its own change");
        }
        assert_diamond_ran_once(&project);
        assert_straight(&project, "a b c d");
        assert_eq!(project.shell("git reflog main | wc -l").trim(), (2 + turns.len()).to_string());
        project.ok(&["diff", "d"]).says("+d").omits("+a");
        project.ok(&["gc"]);
        assert_eq!(project.shell("git for-each-ref --format='%(refname)'"), "refs/heads/main\n");
    }
}

#[test]
fn a_task_stacks_on_results_whose_own_parent_has_been_squashed() {
    let project = squashing();
    diamond(&project);
    project.shell("mv .praetor/tasks/d.md ..");
    project.ok(STACKED);
    project.ok(&["merge", "a"]);
    project.shell("mv ../d.md .praetor/tasks");
    project.ok(STACKED);
    project.ok(&["check", "d"]);
    project.ok(&["merge", "--all"]);
    assert_diamond_ran_once(&project);
    assert_straight(&project, "a b c d");
}

#[test]
fn commits_that_people_added_are_squashed_in_and_credited() {
    let project = squashing();
    project.task("a", json!({"run": "echo a > file"}));
    project.ok(STACKED);
    project.ok(&["open", "a"]);
    project.shell("cd .praetor/worktrees/a; echo ann > file; git commit -qam more --author 'Ann <ann@x.test>'");
    project.task(
        "b",
        json!({"run": format!("{}; echo b > file", project.signal("b")), "depends_on": "a"}),
    );
    project.ok(STACKED);
    project.ok(&["merge", "a"]);
    assert_eq!(project.landed("file"), "ann\n");
    assert!(message(&project, "main").ends_with("\nCo-authored-by: Ann <ann@x.test>\n\n"));
    // A person brings the child up to date, after a later change to the parent's line.
    project.shell("echo later > file; git commit -qam later");
    project.ok(&["open", "b"]);
    project
        .shell("cd .praetor/worktrees/b; git merge main; echo both > file; git commit -qam mine");
    project.ok(&["diff", "b"]).says("-later\n+both");
    project.ok(&["merge", "b"]);
    assert_eq!((project.landed("file"), project.signal_count("b")), ("both\n".into(), 1));
    assert!(!message(&project, "main").contains("Co-authored-by"));
    assert_straight(&project, "a b");
}

#[test]
fn a_reverted_squash_does_not_return_with_its_child() {
    let project = squashing();
    project.task("a", json!({"run": "echo a > a"}));
    project.task("b", json!({"run": "echo b > b", "depends_on": "a"}));
    project.ok(STACKED);
    project.ok(&["merge", "a"]);
    project.shell("git revert --no-edit HEAD");
    project.praetor(&["merge", "b"]).says("praetor reset a");
    assert_eq!(project.shell("git ls-tree --name-only main"), "README.md\n");
}

#[test]
fn a_branch_that_was_taken_elsewhere_counts_as_landed_and_its_dependents_go_on() {
    for taking in [
        "git merge -q --no-ff -m theirs praetor/a",
        "git cherry-pick praetor/a",
        "git merge -q --squash praetor/a; git commit -qm theirs",
        "git merge -q --squash praetor/a; git commit -qm theirs; echo later > right; git commit -qam later
         echo a > right; echo more >> README.md; git commit -qam more; git branch -D praetor/a",
    ] {
        let project = Project::new();
        diamond(&project);
        project.ok(MANUAL);
        // A part of its change is not the task.
        project.shell("echo a > left; git add left; git commit -qm part");
        project.ok(MANUAL);
        assert_eq!(project.statuses(), "a=pending_merge b=pending c=pending d=pending");
        project.shell(taking);
        project.ok(&[AUTO, &["--gate", "ok=true"]].concat()).says("main has it already");
        assert_diamond_ran_once(&project);
        assert_eq!(project.shell("git branch --list 'praetor/*'"), "", "{taking}");
    }
}

#[test]
fn a_branch_that_was_squashed_elsewhere_and_reverted_does_not_return() {
    let project = squashing();
    project.task("a", json!({"run": "touch a"}));
    project.ok(MANUAL);
    project
        .shell("git merge -q --squash praetor/a; git commit -qm theirs; git revert --no-edit HEAD");
    project.praetor(&["merge", "--all"]);
    assert_eq!((&*project.statuses(), project.path("a").exists()), ("a=done", false));
}

#[test]
fn a_stack_that_was_squashed_elsewhere_in_part_is_finished_from_there() {
    let project = Project::new();
    diamond(&project);
    project.ok(STACKED);
    project.shell("git merge -q --squash praetor/b; git commit -qm 'a and b'");
    project.ok(&["merge", "--all"]);
    assert_diamond_ran_once(&project);
    assert_eq!(project.merges(), "c d");
}
