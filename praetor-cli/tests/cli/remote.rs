//! `--push` to a remote that moves, refuses, is rewritten or is down.

use serde_json::{Value, json};

use crate::crashes::{CANNOT_TRACE, KILLED, tracer};
use crate::fixture::*;
use crate::live::{serve, settles, stop};

const PUSHING: &[&str] = &["run", "--max-parallel", "4", "--merge-strategy", "auto", "--push"];
const METHODS: [&str; 2] = ["merge", "squash"];

/// A project with a bare remote, and a teammate's clone of that in `../other`.
fn with_remote(method: &str) -> Project {
    let project = Project::new();
    project.settings(&format!("merge-method = '{method}'"));
    project.shell(
        "git clone -q --bare . ../remote; git clone -q ../remote ../other
         git remote add origin ../remote; git fetch -q; git branch -qu origin/main",
    );
    project
}

/// Shell code by which the teammate changes files and pushes.
fn teammate(project: &Project, change: &str) -> String {
    format!(
        "(unset GIT_DIR; cd {}; git pull -q --ff-only; {change}; git add -A; git commit -qm theirs; git push -q)",
        project.outside("other").display()
    )
}

fn pushed_files(project: &Project) -> String {
    project
        .shell("git -C ../remote ls-tree --name-only main | grep -v README | xargs")
        .trim()
        .into()
}

fn tip(project: &Project) -> String {
    project.shell("git rev-parse main")
}

fn install_hook(project: &Project, path: &str, script: &str) {
    project.write(path, format!("#!/bin/sh\n{script}\n"));
    project.shell(&format!("chmod +x {path}"));
}

/// Has the teammate push just before each of praetor's first `times` pushes.
fn race(project: &Project, times: usize) {
    let (count, change) = (project.signal_path("raced"), teammate(project, "echo >> theirs"));
    let script = format!(
        "touch {0}; if [ $(wc -l < {0}) -lt {times} ]; then echo >> {0}; {change} >&2 </dev/null; fi
         exec git receive-pack \"$@\"",
        count.display()
    );
    install_hook(project, "../receive", &script);
    project.shell(&format!(
        "git config remote.origin.receivepack {}",
        project.outside("receive").display()
    ));
}

#[test]
fn a_base_that_is_behind_is_brought_up_to_date_before_the_first_task() {
    let project = with_remote("squash");
    project.shell(&teammate(&project, "echo new > theirs"));
    project.task("a", json!({"run": "cp theirs a"}));
    project.ok(PUSHING).says("main is 1 commit behind origin/main").says("pushed main to origin");
    assert_eq!(project.shell("git -C ../remote log --format=%s"), "Task a\ntheirs\nwork\n");
}

#[test]
fn a_remote_that_moves_is_brought_in_checked_and_pushed_to_again() {
    for method in METHODS {
        let project = with_remote(method);
        race(&project, 2);
        project.task("a", json!({"run": "touch a"}));
        project.task("b", json!({"run": "touch b", "depends_on": "a"}));
        let seen = project.signal_path("seen");
        let gate = format!("tests=echo $(ls) $(cat theirs | wc -l) >> {}", seen.display());
        project.ok(&[PUSHING, &["--gate", &gate]].concat()).says("pushed main to origin");
        assert!(
            project.read("../signals/seen").ends_with("a b theirs 1\nREADME.md a b theirs 2\n")
        );
        assert_eq!(project.shell("git -C ../remote rev-parse main"), tip(&project));
        assert_eq!((project.landings(), project.read("theirs")), ("a b".into(), "\n\n".into()));
        let log = "git log --format='%s,%(trailers:key=Praetor-Checks,key=Praetor-Checked-With,valueonly,separator=%x2C)'";
        match method {
            "squash" => assert_eq!(
                project.shell(log),
                "Task b,tests\nTask a,none,b\ntheirs,\ntheirs,\nwork,\n"
            ),
            _ => assert!(
                project
                    .shell(log)
                    .starts_with("Merge remote-tracking branch 'origin/main' into main,tests\n")
            ),
        }
        project.task("c", json!({"run": "cp b c", "depends_on": "b"}));
        project.ok(PUSHING);
        assert_eq!(pushed_files(&project), "a b c theirs");
    }
}

#[test]
fn a_remote_that_never_rests_is_given_up_on() {
    let project = with_remote("squash");
    race(&project, 99);
    project.task("a", json!({"run": "touch a"}));
    project.praetor(PUSHING).exits(1).says("moved again at each of 5 tries");
    assert_eq!((project.signal_count("raced"), project.landings()), (5, "a".into()));
}

#[test]
fn a_conflict_or_a_red_tree_moves_nothing_and_says_whose_it_is() {
    let gate = ["--gate", "tests=! test -e red && ! test -e a -a -e clash"];
    for (method, change, gate, said) in [
        ("merge", "echo other > a", &gate[..], "main conflicts with origin/main in a"),
        ("squash", "echo other > a", &gate, "task a conflicts with origin/main in a"),
        ("squash", "touch clash", &gate, "once main is merged with origin/main, tests"),
        ("merge", "touch red", &gate, "on origin/main itself, tests"),
        ("merge", "touch clash", &[], "merged with origin/main, verify of a"),
    ] {
        let project = with_remote(method);
        project.task("a", json!({"run": "echo a > a", "verify": "! test -e clash"}));
        project.ok(AUTO);
        project.shell(&teammate(&project, change));
        let (before, pushing) = (tip(&project), [PUSHING, gate].concat());
        project.praetor(&pushing).exits(1).says(said).says("1 task: 1 done");
        assert_eq!(tip(&project), before);
        assert_eq!(project.shell("git -C ../remote log -1 --format=%s"), "theirs\n");
        project.ok(&["status"]).says("Not pushed to origin/main: a").says(said);
        project.shell(&teammate(&project, "rm -f a red clash; touch mended"));
        project.ok(&pushing);
        assert_eq!(pushed_files(&project), "a mended");
    }
}

/// Lands a task that adds `a`, unpushed, under committed gates.
fn with_unpushed_task(method: &str, gates: &str) -> Project {
    let project = with_remote(method);
    project.write(".praetor/config.toml", format!("[gates]\n{gates}\n"));
    project.write("test.sh", "! test -e a -a -e clash");
    project.shell("git add -f .praetor/config.toml test.sh; git commit -qm gates; git push -q");
    project.task("a", json!({"run": "touch a"}));
    project.ok(AUTO);
    project
}

#[test]
fn a_tree_that_the_user_has_merged_is_checked_and_their_fix_goes_along() {
    for (method, pull) in [("merge", "--no-rebase --no-edit"), ("squash", "--rebase")] {
        let project = with_unpushed_task(method, "tests = 'sh test.sh'");
        project.shell(&teammate(&project, "touch clash"));
        project.shell(&format!("git pull -q {pull}"));
        project.praetor(PUSHING).exits(1).says("merged with origin/main, tests");
        project.shell("git rm -q clash; git commit -qm mend");
        project.ok(PUSHING).says("with your own commits");
        assert_eq!(pushed_files(&project), ".praetor a test.sh");
    }
}

#[test]
fn gates_that_judge_a_change_or_are_new_see_the_merged_tree_and_a_replaced_one_does_not() {
    let new = r#"echo "new = { run = '! test -e a', paths = ['a'] }" >> .praetor/config.toml"#;
    let renamed = "git mv test.sh new.sh; sed -i s/test.sh/new.sh/ .praetor/config.toml";
    for (gate, change, refusal) in [
        ("{ run = 'sh test.sh', view = 'staged' }", "touch clash", Some("tests")),
        ("'git diff --check HEAD~1..HEAD && sh test.sh'", "touch clash", Some("tests")),
        ("'sh test.sh'", new, Some("new")),
        ("'sh test.sh'", renamed, None),
    ] {
        let project = with_unpushed_task("squash", &format!("tests = {gate}"));
        project.shell(&teammate(&project, change));
        let ran = project.praetor(PUSHING);
        match refusal {
            Some(name) => ran.exits(1).says(&format!("merged with origin/main, {name}")),
            None => ran.exits(0).says("pushed main"),
        };
    }
}

#[test]
fn settings_and_task_files_that_the_first_fetch_brings_count() {
    let project = with_remote("squash");
    project.task("a", json!({"run": "touch a"}));
    project.shell("git add -f .praetor/tasks; git commit -qm tasks");
    project.ok(PUSHING);
    let change = "echo \"protect = ['kept']\" > .praetor/config.toml; \
                  cp -r ../repo/.praetor/tasks .praetor; git add -f .praetor";
    project.shell(&teammate(&project, change));
    project.task("b", json!({"run": "touch kept"}));
    project.praetor(PUSHING).exits(3).says("changes a protected path");
}

#[test]
fn a_task_that_another_clone_has_run_too_is_not_pushed_twice() {
    for method in METHODS {
        let project = with_remote(method);
        project.task("a", json!({"run": "mktemp -p ."}));
        project.shell(&format!(
            "cp -r .praetor ../other; cd ../other; {PRAETOR} {}",
            PUSHING.join(" ")
        ));
        project.ok(AUTO);
        project.praetor(PUSHING).exits(1).says("other results for the same tasks");
        assert_eq!(pushed_files(&project).matches("tmp.").count(), 1);
    }
}

#[test]
fn a_branch_that_was_deleted_on_the_remote_does_not_return_and_no_tag_is_pushed() {
    let project = with_remote("merge");
    project.shell("git config push.followTags true; git tag -am mine mine");
    project.task("a", json!({"run": "touch a"}));
    project.ok(PUSHING);
    project.shell("git -C ../remote update-ref -d refs/heads/main");
    project.task("b", json!({"run": "touch b"}));
    project.praetor(PUSHING).exits(1).says("main has been deleted on origin");
    assert_eq!(project.shell("git -C ../remote for-each-ref"), "");
}

#[test]
fn the_users_own_commits_are_never_rewritten_and_later_ones_stay_here() {
    for method in METHODS {
        let project = with_remote(method);
        project.task("a", json!({"run": "touch a"}));
        project.ok(AUTO);
        project.shell("touch mine; git add mine; git commit -qm mine");
        project.shell(&teammate(&project, "touch theirs"));
        let (before, ran) = (tip(&project), project.praetor(PUSHING));
        assert_eq!(tip(&project), before);
        if method == "squash" {
            ran.exits(1).says("would rewrite your own commits").says("git pull --rebase");
            project.shell("git pull -q --rebase");
            project.ok(PUSHING);
        } else {
            ran.exits(0).says("\"mine\") stay here");
        }
        assert_eq!(pushed_files(&project), "a theirs");
    }
}

#[test]
fn what_was_taken_off_either_side_does_not_return_from_the_other() {
    let project = with_remote("merge");
    project.task("a", json!({"run": "touch a"}));
    project.ok(PUSHING);
    project.shell("git -C ../remote update-ref refs/heads/main main~");
    project.task("b", json!({"run": "touch b"}));
    project.praetor(PUSHING).exits(1).says("origin/main was rewritten");
    assert_eq!(pushed_files(&project), "");

    project.shell("git push -q; git reset -q --keep HEAD~");
    project.ok(PUSHING).says("which you took off main");
    assert!(!project.path("b").exists());
}

#[test]
fn a_child_is_not_pushed_once_the_remote_has_taken_its_parent_out() {
    for method in METHODS {
        let project = with_remote(method);
        project.task("a", json!({"run": "echo a > a"}));
        project.ok(PUSHING);
        project.task("b", json!({"run": "touch b", "depends_on": "a"}));
        project.ok(AUTO);
        project.shell(&teammate(&project, "git rm -q a"));
        project
            .praetor(PUSHING)
            .exits(1)
            .says("b builds on a, whose work origin/main no longer has");
        assert_eq!(pushed_files(&project), "");
        project.ok(&["reset", "a"]);
        project.ok(PUSHING);
        assert_eq!(pushed_files(&project), "a b");
    }
}

#[test]
fn a_refusal_is_in_the_remotes_words_and_status_shows_what_is_left() {
    let project = with_remote("squash");
    project.task("a", json!({"run": "touch a"}));
    project.ok(PUSHING);
    install_hook(&project, "../remote/hooks/pre-receive", "echo 'main needs a review'; exit 1");
    project.task("b", json!({"run": "touch b"}));
    let said = "origin refused the push of main: main needs a review (pre-receive hook declined)";
    project.praetor(PUSHING).exits(1).says(said);
    project.ok(&["status"]).says("Not pushed to origin/main: b\n").says(said);
    let json = |args| serde_json::from_str::<Value>(&project.ok(args).stdout).unwrap();
    let rows = json(&["status", "--json"]);
    assert_eq!([&rows[0]["unpushed"], &rows[1]["unpushed"]], [&Value::Null, &json!(true)]);
    assert_eq!(json(&["status", "--runtime", "--json"])["unpushed"][0]["tasks"], json!(["b"]));
    project.shell("rm ../remote/hooks/pre-receive; git push -q");
    project.ok(&["status"]).omits("pushed").omits("refused");
}

#[test]
fn a_pre_push_hook_is_not_run_and_the_gate_that_is_proposed_runs_it() {
    for (set_up, path) in [
        ("true", ".git/hooks/pre-push"),
        ("git config core.hooksPath tools", "tools/pre-push"),
        ("git config core.hooksPath .husky/_", ".husky/pre-push"),
    ] {
        let project = with_remote("merge");
        project.shell(set_up);
        install_hook(&project, ".husky/_/pre-push", ". \"$(dirname \"$0\")/h\"");
        project.ok(PUSHING).omits("is not run");
        install_hook(&project, path, &project.signal("hook"));
        project.shell(&format!("mkdir scripts; cp {path} scripts"));
        project.commit();
        project.task("a", json!({"run": "touch a"}));
        let said = project.ok(PUSHING).says(&format!("the hook {path} is not run")).said();
        assert_eq!(project.signal_count("hook"), 0);
        let gate = said.split('`').find(|part| part.starts_with("pre-push = ")).unwrap();
        project.write(".praetor/config.toml", format!("[gates]\n{gate}\n"));
        project.task("b", json!({"run": "touch b"}));
        project.ok(PUSHING).omits("is not run");
        assert!(project.signal_count("hook") > 0);
    }
}

#[test]
fn a_loop_outlasts_a_remote_that_is_down_and_follows_a_branch_that_was_squashed_there() {
    let project = with_remote("squash");
    project.shell("mv ../remote ../away");
    project.task("a", json!({"run": "touch a", "merge_strategy": "auto"}));
    project.task("b", json!({"run": "echo b > b", "depends_on": "a"}));
    project.task("c", json!({"run": "cp b c", "depends_on": "b", "merge_strategy": "auto"}));
    let running = serve(&project, &["--max-parallel", "2", "--push", "--fetch-interval", "200ms"]);
    settles(&project, "a=done b=pending_merge c=pending");
    running.reached("git push failed");
    project.shell("mv ../away ../remote");
    eventually("the push", || pushed_files(&project) == "a");
    project.shell(&teammate(&project, "echo b > b"));
    eventually("the dependent's push", || pushed_files(&project) == "a b c");
    assert_eq!(project.statuses(), "a=done b=done c=done");
    assert_eq!(stop(running).said().matches("git push failed").count(), 1);
}

#[test]
fn a_crash_while_the_remote_is_brought_in_loses_and_doubles_nothing() {
    let tools = tracer();
    for step in 1_u32.. {
        let project = with_remote(METHODS[step as usize % 2]);
        project.task("a", json!({"run": "echo a >> README.md"}));
        project.ok(AUTO);
        project.shell(&teammate(&project, "touch theirs"));
        let mut tracer = project.command(tools.path("crash_at"));
        let first = Ran::of(tracer.args([&step.to_string(), PRAETOR]).args(PUSHING));
        if first.code == Some(CANNOT_TRACE) {
            skip("this host does not let a process trace its child");
            return;
        }
        project.ok(PUSHING);
        assert_eq!(project.shell("git -C ../remote rev-parse main"), tip(&project), "step {step}");
        let state = project.shell("cat README.md theirs; git status --porcelain -uno");
        assert_eq!(
            (state.as_str(), project.landings().as_str()),
            ("A project.\na\n", "a"),
            "step {step}"
        );
        if first.code != Some(KILLED) {
            return assert!(step > 5, "only {step} steps were seen");
        }
    }
}

#[test]
fn the_marks_of_write_back_keep_no_commit_out_but_a_persons_edit_beside_them_does() {
    let project = with_remote("squash");
    project.write("TODO.md", "- [ ] one\n- [ ] two\n");
    project.commit();
    project.shell("git push -q");
    project.ok(&["import", "TODO.md", "--write-back", "--run", "touch $PRAETOR_TASK"]);
    project.ok(PUSHING);
    assert_eq!(project.read("TODO.md"), "- [x] one\n- [x] two\n");

    project.shell(&teammate(&project, "echo '- [ ] three' >> TODO.md"));
    project.task("own", json!({"run": "echo '- [ ] four' >> TODO.md"}));
    project.ok(PUSHING);
    let marked = "- [x] one\n- [x] two\n- [ ] three\n- [ ] four\n";
    assert_eq!(project.read("TODO.md"), marked);
    assert_eq!(project.shell("git -C ../remote show main:TODO.md"), marked.replace('x', " "));

    project.write("TODO.md", format!("Mine.\n{marked}"));
    project.task("late", json!({"run": "echo >> TODO.md"}));
    project.praetor(&[PUSHING, &["--max-wait", "1s"]].concat()).says("TODO.md");
    assert_eq!(project.read("TODO.md"), format!("Mine.\n{marked}"));
    assert!(!project.statuses().contains("late=done"));
}
