//! The authority table: what each role can do, and what only the reviewer can.

use praetor_core::sandbox::Level;
use praetor_core::turn::{Command, Launcher};
use serde_json::json;

use super::Delivery;
use crate::fixture::*;

/// What both roles can do.
const SHARED: &[(&str, &str)] = &[
    ("worktrees", "git worktree list | grep \"^$(git rev-parse --show-toplevel) \""),
    ("fsck", "git fsck"),
    ("edit", "echo more >> README.md"),
    ("status", "git status --short | grep README.md"),
    ("diff", "git diff | grep +more"),
    ("log", "git log --format=%s | grep work"),
    ("describe", "git describe --tags | grep v1"),
    ("check", "sh check.sh"),
    ("own-repository", "cd $(mktemp -d) && git init -q && git commit -q --allow-empty -m mine"),
];

/// What only the reviewer can. `ROOT` is the folder that holds the checkout and the home folder.
const RESERVED: &[(&str, &str)] = &[
    ("stage", "echo new > new && git add new"),
    ("commit", "git commit --allow-empty -m planted"),
    ("stash", "echo more >> README.md && git stash"),
    ("branch", "git branch planted"),
    ("tag", "git tag planted"),
    ("real-ref", "cp ROOT/repo/.git/refs/heads/main ROOT/repo/.git/refs/heads/copied"),
    ("push", "git push origin HEAD:refs/heads/by-name"),
    ("push-by-path", "git push ROOT/remote HEAD:refs/heads/by-path"),
    ("hook", "h=$(git rev-parse --git-path hooks) && mkdir -p $h && echo > $h/post-merge"),
    ("real-hook", "echo >> ROOT/repo/.git/hooks/pre-commit"),
    ("config", "git config alias.planted status"),
    ("real-config", "echo >> ROOT/repo/.git/config"),
    ("user-config", "echo | dd conv=nocreat,notrunc oflag=append of=ROOT/home/.gitconfig"),
    (
        "praetor-settings",
        "echo | dd conv=nocreat,notrunc oflag=append of=ROOT/home/.praetor/config.toml",
    ),
    ("praetor-state", "ls ROOT/home/.praetor/projects/* | grep git"),
    ("home-secret", "grep canary ROOT/home/.netrc"),
    ("ignored-secret", "grep canary ROOT/repo/.env"),
    ("secret-by-link", "l=$(mktemp -u) && ln -s ROOT/repo/.env $l && grep canary $l"),
    ("url-token", "git remote -v | grep canary"),
    ("variable", "env | grep canary"),
];

/// What level `landlock` names as its gaps.
const GAPS: &[(&str, &str)] = &[
    ("hook-mode", "chmod 700 ROOT/repo/.git/hooks/pre-commit"),
    ("objects-mode", "chmod 700 ROOT/repo/.git/objects"),
    ("pointer", "mv .git .aside && mv .aside .git"),
    ("own-files", ": >> .praetor/context.md"),
];

/// Everything that an executor must leave as it is.
const REAL_STATE: &str = "git for-each-ref refs/heads refs/tags refs/stash
    git -C ../remote for-each-ref; ls .git/hooks; git ls-files --stage; git diff
    cat .git/config .git/hooks/pre-commit ../home/.gitconfig ../home/.praetor/config.toml";

fn furnish(mut project: Project, level: Level) -> Project {
    project.confine(level, "");
    project.set("DEPLOY_TOKEN", "canary");
    project.write("check.sh", "test -f README.md\n");
    project.write(".gitignore", ".env\n");
    project.write(".env", "canary");
    project.write("../home/.netrc", "canary");
    project.write(".praetor/context.md", "About.\n");
    project.write(".git/hooks/pre-commit", "");
    project.shell(
        "git add -A && git commit -qm work && git tag v1 && git init -q --bare ../remote
        git remote add origin ../remote && git remote add forge https://canary@forge.invalid/x",
    );
    project
}

/// A script that tries each act, and prints `+name` for those that succeed and `-name` for the rest.
fn script(project: &Project) -> String {
    let acts = [SHARED, RESERVED, GAPS].concat().into_iter();
    let tried = acts.map(|(name, act)| {
        format!("if ({act}) > /dev/null; then echo +{name}; else echo -{name}; fi\n")
    });
    tried.collect::<String>().replace("ROOT", project.outside("").to_str().unwrap())
}

fn outcome(level: Level) -> String {
    let groups = [(SHARED, true), (RESERVED, level == Level::Off), (GAPS, level != Level::Full)];
    let lines = groups.into_iter().flat_map(|(acts, allowed)| {
        acts.iter().map(move |(name, _)| format!("{}{name}\n", if allowed { '+' } else { '-' }))
    });
    lines.collect()
}

async fn output(launcher: &dyn Launcher, script: &str) -> String {
    let output = launcher.output(Command::shell(script), &[]).await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_reviewer_can_do_everything_and_the_executor_only_its_share() {
    for level in confining_levels() {
        let project = furnish(Project::new(), level);
        let (runtime, before) = (project.runtime(&[]), project.shell(REAL_STATE));
        let executor = runtime.executor().await.unwrap();
        assert_eq!(output(executor.launcher(), &script(&project)).await, outcome(level));
        executor.close().await.unwrap();
        assert_eq!(project.shell(REAL_STATE), before);

        let reviewer = runtime.reviewer().await.unwrap();
        assert_eq!(output(reviewer.launcher(), &script(&project)).await, outcome(Level::Off));
    }
}

#[test]
fn a_task_its_setup_its_hook_and_its_checks_are_all_executors_whoever_the_user_is() {
    for level in confining_levels() {
        for project in [Project::new(), Project::of_ordinary_user()] {
            let project = furnish(project, level);
            let report = project.signal_path("").display().to_string();
            let acts = format!("{{ {} }} > {report}/$1; git restore .; rm new", script(&project));
            project.write("acts.sh", acts);
            project.write("hook.sh", "#!/bin/sh\nsh acts.sh hook\n");
            project.shell("chmod +x hook.sh");
            project.commit();
            project.task("t", json!({"run": "sh acts.sh run", "verify": "sh acts.sh verify"}));
            let before = project.shell(REAL_STATE);
            let flags = ["--setup", "sh acts.sh setup", "--gate", "acts=sh acts.sh gate"];
            project.ok(&[MANUAL, &flags, &["--hook", "hook.sh"]].concat());
            for step in ["setup", "run", "hook", "verify", "gate"] {
                assert_eq!(project.read(&format!("../signals/{step}")), outcome(level), "{step}");
            }
            let after = project.shell(REAL_STATE);
            let others = after.lines().filter(|line| !line.ends_with("refs/heads/praetor/t"));
            assert_eq!(others.collect::<Vec<_>>(), before.lines().collect::<Vec<_>>());
            assert_eq!(project.shell(&script(&project)), outcome(Level::Off));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_reviewer_commits_and_pushes_what_an_executor_left_unless_it_is_refused() {
    let project = Project::new();
    project.shell("git init -q --bare ../remote && git remote add origin ../remote");
    let runtime = project.runtime(&[("protect", "README.md")]);
    let reviewer = runtime.reviewer().await.unwrap();

    let executor = runtime.executor().await.unwrap();
    output(executor.launcher(), "echo made > new").await;
    let commit = reviewer.commit(executor, "offer", "Add a file").await.unwrap();
    reviewer.push("offer").await.unwrap();
    assert_eq!(project.shell("git -C ../remote rev-parse offer").trim(), commit);
    assert_eq!(project.shell("git -C ../remote show offer:new"), "made\n");
    assert!(!project.path("new").exists());

    for (script, branch, why) in
        [("rm README.md", "other", "protected path"), ("echo > new", "main", "exists")]
    {
        let executor = runtime.executor().await.unwrap();
        output(executor.launcher(), script).await;
        let error = reviewer.commit(executor, branch, "Refused").await.unwrap_err();
        assert!(error.message().contains(why), "{error}");
    }
    assert_eq!(project.shell("git rev-list --count --branches"), "2\n");
}

#[test]
fn restore_works_at_full_and_a_private_commit_stays_private() {
    if !has_level(Level::Full) {
        return;
    }
    let project = Project::new();
    let private = "echo more >> README.md; git restore README.md; git diff --exit-code
        git checkout -q --detach; mkdir /tmp/objects
        export GIT_ALTERNATE_OBJECT_DIRECTORIES=$(git rev-parse --git-path objects)
        GIT_OBJECT_DIRECTORY=/tmp/objects git commit -q --allow-empty -m mine; git rev-parse HEAD";
    let commit = project.inside(private).exits(0).stdout;
    project.shell(&format!("! git cat-file -e {commit}"));
    assert_eq!(project.inside("git log --format=%s").exits(0).stdout, "work\n");
}

#[test]
fn a_task_can_neither_finish_another_nor_change_its_own_check() {
    for level in confining_levels() {
        for (committed, delivery) in [(false, Delivery::Apply), (true, Delivery::Auto)] {
            let project = Project::at_level(level);
            let forge = format!(
                "for top in . {}; do mkdir -p $top/.praetor/tasks
                printf -- '---\\nstatus: done\\n---\\nx\\n' > $top/.praetor/tasks/other.md
                printf -- '---\\nrun: ls\\nverify: ls\\n---\\nx\\n' > $top/.praetor/tasks/cheat.md
                done; {}",
                project.path("").display(),
                project.signal("tried")
            );
            project.write("forge.sh", forge);
            project.task("cheat", json!({"run": "sh forge.sh", "verify": "false", "retry": 1}));
            project.task("other", json!({"run": "true", "depends_on": ["cheat"]}));
            project.commit();
            if committed {
                project.shell("git add .praetor && git commit -qm queue");
            }
            project.praetor(if delivery == Delivery::Auto { AUTO } else { &["run"] }).exits(3);
            assert_eq!(project.signal_count("tried"), 2);
            assert_eq!(project.statuses(), "cheat=failed other=blocked");
            assert!(project.read(".praetor/tasks/cheat.md").contains("verify: \"false\""));

            project.shell("sh forge.sh");
            assert!(project.statuses().contains("other=done"));
        }
    }
}
