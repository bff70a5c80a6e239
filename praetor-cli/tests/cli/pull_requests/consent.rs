//! Only the user can have results pushed for pull requests. The forge is a bare repository.

use serde_json::json;

use super::{RUN, give_agent};
use crate::fixture::Project;
use crate::live::{serve, settles, stop};

/// The user names a forge for all their projects, which is no word for this one.
fn cloned(settings: &str) -> Project {
    let project = Project::new();
    give_agent(&project, &format!("forge = 'gitlab'\n{settings}"));
    project.shell(
        "git clone -q --bare . ../remote; git remote add origin ../remote; git fetch -q
         git -C ../remote config receive.advertisePushOptions true",
    );
    project
}

fn pushed(project: &Project) -> String {
    let branches = "git -C ../remote for-each-ref --format='%(refname:lstrip=3)' | xargs";
    project.shell(branches).trim().into()
}

#[test]
fn a_repositorys_settings_start_no_pull_request_and_those_that_are_open_go_on() {
    let project = cloned("");
    project.write(".praetor/config.toml", "merge-strategy = 'pr'");
    project.task("a", json!({"run": "touch a"}));
    let ran =
        project.praetor(&["run"]).exits(2).says(".praetor/config.toml asks for a pull request");
    ran.says("`praetor config set merge-strategy pr --project .`");
    assert_eq!([project.statuses(), pushed(&project)], ["a=pending", ""]);
    project.ok(RUN);

    project.task("b", json!({"run": "touch b"}));
    project.shell("git -C ../remote update-ref refs/heads/main praetor/a");
    let running = serve(&project, &[]);
    settles(&project, "a=done b=pending");
    running.reached("asks for a pull request");
    stop(running);
    assert_eq!(pushed(&project), "a");

    project.ok(&["config", "set", "merge-strategy", "pr", "--project", "."]);
    project.ok(&["run"]);
    assert_eq!(pushed(&project), "a b");

    // The repository's value lies over the user's own, and takes nothing from it.
    give_agent(&project, "forge = 'gitlab'\nmerge-strategy = 'pr'");
    project.task("c", json!({"run": "touch c"}));
    project.ok(&["run"]);
    assert_eq!(pushed(&project), "a b c");
}

#[test]
fn a_refused_task_says_why_and_can_be_kept_here() {
    let project = cloned("");
    project.task("a", json!({"run": "touch a", "merge_strategy": "pr"}));
    project.shell("git add -f .praetor/tasks/a.md; git commit -qm tasks");
    project.praetor(&["run"]).exits(2).says("`--merge-strategy manual`");
    project.ok(&["status"]).says("asks for a pull request").omits("ready");
    project.ok(&["run", "--merge-strategy", "manual"]);
    assert_eq!([project.statuses(), pushed(&project)], ["a=pending_merge", ""]);
}

#[test]
fn only_a_task_that_the_user_wrote_asks_for_its_own_pull_request() {
    let project = cloned("isolation = 'worktree'");
    for id in ["linked", "own", "tracked"] {
        project.task(id, json!({"run": format!("touch {id}"), "merge_strategy": "pr"}));
    }
    project.task("plain", json!({"run": "touch plain", "merge_strategy": "auto"}));
    project.shell(
        "mv .praetor/tasks/linked.md .; ln -s ../../linked.md .praetor/tasks
         git add -f .praetor/tasks/tracked.md; git commit -qm tasks",
    );
    project.write(
        ".praetor/hooks.ts",
        r#"const task = (id: string) => ({ id, run: `touch ${id}`, merge_strategy: "pr" });
           workflow.task(task("coded"));
           workflow.followUp((ctx) => ctx.task.id == "plain" ? task("next") : []);"#,
    );
    project.ok(&["add", "--title", "Added", "--run", "touch added", "--merge-strategy", "pr"]);
    project
        .praetor(&["run"])
        .says("a task file that comes with the repository asks for a pull request")
        .says("the project's script asks for a pull request");
    let first = pushed(&project);
    assert!(first.starts_with("added-") && first.ends_with(" own"), "{first}");
    assert_eq!(first.split(' ').count(), 2, "{first}");

    project.ok(&["run", "--forge", "gitlab"]);
    assert!(pushed(&project).ends_with(" coded linked next own tracked"), "{}", pushed(&project));
}
