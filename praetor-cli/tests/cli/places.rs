//! Where a project lies, and state that follows it.

use std::fs;

use serde_json::json;

use crate::fixture::*;

const HOLD: &str = r#"hooks.before("task.check", (ctx) => ctx.hold("needs a look"));"#;

/// Runs praetor in a folder beside the checkout.
fn in_folder(project: &Project, folder: &str, args: &[&str]) -> Ran {
    Ran::of(project.praetor_command(args).current_dir(project.outside(folder)))
}

/// Runs a command in the folder above the checkout. The fixture's own commands need `repo/`.
fn above(project: &Project, script: &str) -> String {
    let mut command = project.command("sh");
    Ran::of(command.args(["-ec", script]).current_dir(project.outside(""))).exits(0).stdout
}

/// A result that only the store knows to be held, checked out in `.praetor/worktrees/a`.
fn with_held_result() -> Project {
    let project = Project::new();
    project.write(".praetor/hooks.ts", HOLD);
    project.task("a", json!({"run": "echo work > a"}));
    project.praetor(MANUAL).says("needs a look");
    project.ok(&["open", "a"]);
    project.shell("rm .praetor/hooks.ts");
    project
}

/// Leaves the state as version 0.1 made it.
fn forget_claim(project: &Project) {
    project.shell(&format!("rm {}/project.* .git/.praetor-*", project.state().display()));
}

#[track_caller]
fn assert_has_state(project: &Project, folder: &str) {
    in_folder(project, folder, &["status"]).exits(0).says("needs a look");
    in_folder(project, folder, &["merge", "a"]).says("needs a look");
    above(project, &format!("test ! -e {folder}/a"));
}

#[track_caller]
fn assert_has_no_state(project: &Project, folder: &str) {
    in_folder(project, folder, &["status"]).exits(0).omits("needs a look");
    // Now it has a state of its own.
    in_folder(project, folder, &["unpark"]).exits(0);
    in_folder(project, folder, &["status"]).exits(0).omits("needs a look");
}

#[test]
fn the_state_and_the_worktrees_follow_a_move() {
    let moves = [
        ("mv repo new", "new"),
        ("mkdir up; mv repo up; mv up over", "over/repo"),
        ("mv repo new; ln -s new repo", "new"),
        // What `mv` does between file systems.
        ("cp -a repo new; rm -rf repo", "new"),
    ];
    for (is_old, (script, folder)) in
        [false, true].into_iter().flat_map(|it| moves.map(|m| (it, m)))
    {
        if is_old && script.starts_with("cp") {
            continue;
        }
        let project = with_held_result();
        if is_old {
            forget_claim(&project);
        }
        above(&project, script);
        assert_has_state(&project, folder);
        above(
            &project,
            &format!("cd {folder}/.praetor/worktrees/a; echo more >> a; git commit -qam more"),
        );
        in_folder(&project, folder, &["merge", "a", "--accept-held"]).exits(0).says("Merged a");
        let left = format!(
            "cd {folder}; cat a; git worktree list | wc -l; ls $HOME/.praetor/projects | wc -l"
        );
        assert_eq!(above(&project, &left), "work\nmore\n1\n1\n", "{script}");
    }
}

#[test]
fn a_copy_or_a_clone_neither_takes_nor_shares_the_state() {
    let copies = [
        ("cp -r repo copy", "repo", "copy"),
        ("cp -al repo copy", "repo", "copy"),
        ("git clone -q repo copy; cp -r repo/.praetor copy", "repo", "copy"),
        ("cp -a repo copy; mkdir far; mv repo far", "far/repo", "copy"),
        ("mkdir far; mv repo far; cp -a far/repo repo", "far/repo", "repo"),
    ];
    for (script, original, copy) in copies {
        let project = with_held_result();
        above(&project, script);
        assert_has_no_state(&project, copy);
        assert_has_state(&project, original);
        assert_has_no_state(&project, copy);
        let repository =
            format!("cd {original}/.praetor/worktrees/a; git rev-parse --git-common-dir");
        let own = project.outside(original).join(".git");
        assert_eq!(above(&project, &repository).trim(), own.to_str().unwrap(), "{script}");
    }
}

#[test]
fn a_new_project_at_an_old_path_starts_afresh() {
    for is_old in [false, true] {
        let project = with_held_result();
        if is_old {
            forget_claim(&project);
        }
        above(
            &project,
            "mv repo new; mkdir repo; cd repo; git init -qb main; mkdir -p .praetor/tasks",
        );
        project.commit();
        project.task("a", json!({"run": "echo other > a"}));
        project.ok(AUTO);
        assert_eq!(project.landed("a"), "other\n");
        assert_has_state(&project, "new");
        assert_eq!(project.statuses(), "a=done");
    }
}

#[test]
fn git_clean_and_then_a_move_keep_the_state() {
    let project = with_held_result();
    project.shell("git add .praetor/tasks; git commit -qm queue; git clean -qfdx");
    above(&project, "cp -a repo new; rm -rf repo");
    assert_has_state(&project, "new");
}

#[test]
fn the_state_follows_a_subfolder_and_a_folder_without_git() {
    for (make, from, to) in
        [("mkdir repo/app", "repo/app", "repo/web"), ("mkdir app", "app", "web")]
    {
        let project = Project::new();
        above(&project, &format!("{make}; cd {from}; echo > file; mkdir -p .praetor/tasks"));
        project.write(&format!("../{from}/.praetor/hooks.ts"), HOLD);
        project.write(&format!("../{from}/.praetor/tasks/a.md"), "---\nrun: echo > a\n---\n");
        in_folder(&project, from, &["run"]).says("needs a look");
        above(&project, &format!("rm {from}/.praetor/hooks.ts; mv {from} {to}; cp -a {to} {from}"));
        assert_has_no_state(&project, from);
        assert_has_state(&project, to);
    }
}

#[test]
fn a_plan_in_the_project_is_found_after_a_move() {
    let project = crate::plans::project();
    project.write("steps.json", crate::plans::plan(&[&["one"]]).to_string());
    project.ok(&["plan", "run", "steps.json"]);
    above(&project, "mv repo new");
    in_folder(&project, "new", &["plan", "status", "steps", "--json"]).exits(0).says("success");
}

/// A project in `folder` after `make`, with a task that says what it sees above the project.
fn laid_out(make: &str, folder: &str) -> Project {
    let project = Project::empty();
    project.write("../home/.ssh/key", "canary");
    above(&project, &format!("commit() {{ git commit -qm x --allow-empty; }}; {make}"));
    let run = format!("{}; cat ../.ssh/key .ssh/key file > seen; true", project.signal("started"));
    project.write(&format!("../{folder}/.praetor/tasks/t.md"), format!("---\nrun: {run}\n---\n"));
    project.write(&format!("../{folder}/file"), "own\n");
    project
}

#[test]
fn a_project_below_a_repository_of_dotfiles_is_shown_alone() {
    let project = laid_out("cd home; git init -qb main; git add .gitconfig; commit", "home/app");
    in_folder(&project, "home/app", &["run"]).exits(0);
    assert_eq!(project.read("../home/app/seen"), "own\n");
    in_folder(&project, "home/app", &["sandbox", "run", "cat", "../.ssh/key"])
        .exits(1)
        .omits("canary");
    in_folder(&project, "home/app", MANUAL).exits(1).says("git init");
    in_folder(&project, "home/app", &["plan", "list"]).says("not in a git repository");
    above(&project, "cd home; ! git cat-file -e $(git hash-object .ssh/key)");
}

#[test]
fn gits_ceiling_hides_the_repository_above_it() {
    let mut project =
        laid_out("cd repo; git init -qb main; cp -r ../home/.ssh .; commit", "repo/app");
    project.set("GIT_CEILING_DIRECTORIES", project.outside("repo"));
    in_folder(&project, "repo/app", &["run"]).exits(0);
    assert_eq!(project.read("app/seen"), "own\n");
}

#[test]
fn an_odd_layout_is_refused_with_its_remedy_before_anything_starts() {
    let repo = "cd repo; git init -qb main; commit";
    let stranger = "echo > private";
    let layouts = [
        ("true".into(), "home", "whole home folder"),
        ("cd home; git init -qb main; commit".into(), "home", "whole home folder"),
        ("git init -qb main; commit".into(), ".", "whole home folder"),
        (format!("{repo}; echo app > .gitignore"), "repo/app", "ignores"),
        (format!("{repo}; echo '*' > .git/info/exclude"), "repo/deep/app", "ignores"),
        (format!("cd repo; git init -qb main; {stranger}"), "repo/app", "untracked files: private"),
        (
            format!("{repo}; git config status.showUntrackedFiles no; {stranger}"),
            "repo/app",
            "never tracked",
        ),
        (format!("{repo}; git config core.worktree $HOME"), "repo", "core.worktree"),
        (format!("{repo}; git config core.bare true"), "repo", "is bare"),
        ("git init -q --bare repo".into(), "repo", "bare repository"),
        (repo.into(), "repo/.git/app", "git folder"),
        ("echo 'gitdir: ../gone' > repo/.git".into(), "repo", "leads to no repository"),
        (format!("{repo}; mkdir app; ln -s gone app/.git"), "repo/app", "leads to no repository"),
        (
            format!("{repo}; git init -q app; rm app/.git/HEAD"),
            "repo/app",
            "leads to no repository",
        ),
        (
            format!("{repo}; git init -q app; : > app/.git/HEAD"),
            "repo/app",
            "leads to no repository",
        ),
        (
            format!("{repo}; git worktree add -q ../old; mv ../old ../new"),
            "new",
            "git worktree repair",
        ),
        (
            format!("{repo}; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),app"),
            "repo/app",
            "git submodule update",
        ),
    ];
    for (make, folder, why) in layouts {
        let project = laid_out(&make, folder);
        let exec = ["exec", "--agent", "mock", "hello"];
        for command in [&["run"], MANUAL, &["loop"], &exec, &["sandbox", "run", "true"]] {
            let ran = in_folder(&project, folder, command).says(why).says("help:");
            assert_ne!(ran.code, Some(0), "{make}");
        }
        assert_eq!(project.signal_count("started"), 0, "{make}");
    }
}

#[test]
fn an_untracked_subfolder_and_a_repository_without_commits_work_with_a_warning() {
    let make = "cd repo; git init -qb main; commit; git init -q app/inner; echo > app/inner/file";
    let project = laid_out(make, "repo/app");
    in_folder(&project, "repo/app", &["run"]).exits(0);
    assert_eq!(project.read("app/seen"), "own\n");
    let doctor = in_folder(&project, "repo/app", &["doctor", "--json"]);
    doctor.says("tracks no file of").says("inner/ is a repository without commits");
}

#[test]
fn a_worktree_of_a_bare_repository_works() {
    let make = "cd repo; git init -qb main; commit; cd ..; git clone -q --bare repo bare
        git -C bare worktree add -q ../tree main";
    let project = laid_out(make, "tree");
    in_folder(&project, "tree", &["run"]).exits(0);
    assert_eq!(fs::read_to_string(project.outside("tree/seen")).unwrap(), "own\n");
}

#[test]
fn a_result_without_a_record_does_not_land_past_a_hook_or_a_gate() {
    let project = with_held_result();
    project.write(".praetor/hooks.ts", HOLD);
    above(&project, "cp -r repo copy");
    in_folder(&project, "copy", &["merge", "--all"]).says("a hook may have held it");
    above(&project, "test ! -e copy/a");

    let project = Project::new();
    project.settings(&format!("[projects.{:?}.gates]\nlint = 'true'\n", project.path("")));
    project.task("a", json!({"run": "echo work > a"}));
    project.ok(MANUAL);
    above(&project, "mv repo new; rm -r home/.praetor/projects");
    in_folder(&project, "new", &["merge", "a"])
        .says("the gate lint")
        .says("there is no project at");
    above(&project, "test ! -e new/a");
}

#[test]
fn a_run_warns_of_an_untracked_project() {
    let project = laid_out("cd repo; git init -qb main; commit", "repo/app");
    in_folder(&project, "repo/app", MANUAL).exits(0).says("tracks no file of");
}
