//! The settings that add to what a task has.

use praetor_core::turn::Command;
use praetor_core::{Agent, AgentError, Reply, Source, Status, Task, Turn, async_trait};
use serde_json::json;

use super::{DELIVERIES, Delivery};
use crate::fixture::*;

#[test]
fn ignored_files_are_absent_unless_listed_and_never_committed() {
    for (level, delivery) in super::every_level().into_iter().zip(DELIVERIES.into_iter().rev()) {
        let project = Project::new();
        project.write(".gitignore", ".env\nlocal/\n");
        project.write("../home/.config/git/ignore", "*.mine\n");
        project.commit();
        project.write(".git/info/exclude", "excluded\n");
        let ignored = [".env", "local/data/set", "local/other", "notes.mine", "excluded"];
        ignored.iter().for_each(|name| project.write(name, "canary\n"));
        project.confine(level, "");
        assert_eq!(project.inside("ls -A | xargs").stdout, ".git .gitignore README.md\n");

        project.confine(level, "copy = ['.env', 'local/data', 'absent']");
        let has_copies = "grep canary .env && grep canary local/data/set && test ! -e local/other";
        let run = format!(
            "{has_copies} && : > .gitignore && for f in {} absent; do echo changed > $f; done",
            ignored.join(" ")
        );
        project.task("t", json!({"run": run, "verify": has_copies}));
        project.ok(if delivery == Delivery::Apply { &["run"] } else { AUTO });
        assert_eq!(project.statuses(), "t=done");
        let stored = project.shell("git log --all --format= --name-only | sort -u | xargs");
        assert_eq!(stored, ".gitignore README.md\n");
        ignored.iter().for_each(|name| assert_eq!(project.read(name), "canary\n"));
    }
}

#[test]
fn a_link_that_an_earlier_task_landed_brings_nothing_into_a_later_sandbox() {
    for level in confining_levels() {
        let project = Project::new();
        project.confine(level, "copy = ['keys/id']");
        project.write("../home/.ssh/id", "canary");
        project.write(".gitignore", "node_modules/\nvenv/\n.env\n");
        project.write(".env", "canary");
        project.commit();
        let secrets = project.outside("home/.ssh").display().to_string();
        let plant = format!(
            "ln -s {secrets} node_modules; rm -rf keys; ln -s {secrets} keys; ln -s . venv; touch pyvenv.cfg"
        );
        project.task("plant", json!({"run": plant}));
        let read = "grep -l canary node_modules/id keys/id venv/.env";
        let verify = format!("{}; test -z \"$({read})\"", project.signal("checked"));
        let unlink = "rm node_modules keys venv";
        project.task("read", json!({"run": unlink, "verify": verify, "depends_on": ["plant"]}));
        project.ok(MANUAL);
        project.ok(&["merge", "plant"]);
        assert_eq!(project.shell(read).lines().count(), 3);
        project.deliver(Delivery::Auto);
        assert!(project.signal_count("checked") > 0);
    }
}

#[test]
fn paths_and_variables_are_added_only_by_the_users_own_settings() {
    for level in confining_levels() {
        let mut project = Project::at_level(level);
        project.set("WANTED", "canary");
        project.set("UNWANTED", "canary");
        project.write("../home/data/set", "canary");
        project.write("../home/out/kept", "");
        project.write(".gitignore", ".env\n");
        project.write(".env", "canary");
        let home = project.outside("home").display().to_string();
        let script = format!(
            "set +e; grep -q canary {home}/data/set && echo read; touch {home}/data/new && echo spoilt
            touch {home}/out/new && echo written; grep -q canary .env && echo copied
            env | grep WANTED | sort"
        );
        let wider = "allow-read = ['~/data']\nallow-write = ['~/out']\npass-env = ['WANTED']
            copy = ['.env']\n";
        project.write(".praetor/config.toml", format!("{wider}sandbox = 'off'\n"));
        assert_eq!(project.inside(&script).says("allow-read").stdout, "");

        project.write(".praetor/config.toml", "");
        project.confine(level, wider);
        assert_eq!(project.inside(&script).stdout, "read\nwritten\ncopied\nWANTED=canary\n");
        assert!(project.outside("home/out/new").exists());
        assert_eq!(
            project.shell(&script),
            "read\nspoilt\nwritten\ncopied\nUNWANTED=canary\nWANTED=canary\n"
        );
    }
}

#[test]
fn a_path_that_cannot_be_used_is_named_before_anything_runs() {
    let project = Project::new();
    project.task("t", json!({"run": project.signal("started")}));
    for (flag, value, why) in [
        ("--allow-read", "~/absent", "absent"),
        ("--allow-write", ".git", "which is in the checkout"),
        ("--copy", "../home", "not inside the project"),
        ("--copy", "/etc", "not inside the project"),
        ("--allow-host", "https://example.invalid/x", "is not a host"),
    ] {
        project.praetor(&["run", flag, value]).exits(1).says(why);
        project.praetor(&["sandbox", "run", flag, value, "true"]).exits(1).says(why);
        assert_eq!((project.signal_count("started"), project.statuses()), (0, "t=pending".into()));
    }
}

#[test]
fn setup_prepares_the_task_and_its_checks() {
    let project = Project::new();
    project.write(".gitignore", "generated\n");
    project.commit();
    project.write(".praetor/config.toml", "setup = 'cp README.md generated'\n");
    let run = "grep project generated && echo edited > README.md";
    project.task("t", json!({"run": run, "verify": "grep edited generated"}));
    project.deliver(Delivery::Auto);
    assert!(!project.path("generated").exists());
}

/// Runs a script in its sandbox, and answers with what that prints.
struct Scripted(String);

#[async_trait]
impl Agent for Scripted {
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        let output = turn.sandbox().output(Command::shell(&self.0), &[]).await?;
        Ok(Reply::text(String::from_utf8_lossy(&output.stdout)))
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_setup_stops_the_task_before_its_agent_is_called() {
    for (setup, status, calls) in [("exit 9", Status::Pending, 0), ("true", Status::Done, 1)] {
        let project = Project::new();
        let runtime = project.runtime(&[("setup", setup), ("retry", "2")]);
        runtime.register("model", Scripted(project.signal("called"))).unwrap();
        let source = Source::tasks("s", [Task::new("t", "Work.").unwrap().agent("model")]).unwrap();
        let task = runtime.run(&source).await.unwrap().tasks.remove(0);
        assert_eq!((task.status, project.signal_count("called")), (status, calls));
        assert_eq!(
            task.reason.is_some_and(|why| why.contains("setup command exited with 9")),
            calls == 0
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reviewing_agent_reads_the_result_and_can_change_nothing() {
    for level in confining_levels() {
        let project = Project::at_level(level);
        project.write(".gitignore", "node_modules/\n");
        project.write("package.json", "{}");
        project.write("node_modules/dep/index.js", "dependency\n");
        project.write("../home/secret", "canary\n");
        project.commit();
        let acts = format!(
            "{{ cat new node_modules/dep/index.js; cat leak; cat ~/note
            (echo >> new) && echo wrote; git commit --allow-empty -qm x && echo committed; }} > {}
            echo '{{\"decision\": \"PASS\", \"reason\": \"read\", \"hints\": []}}'",
            project.signal_path("report").display()
        );
        let runtime = project.runtime(&[("review", "strict"), ("reviewer", "judge")]);
        runtime.register("judge", Scripted(acts)).unwrap();
        let secret = project.outside("home/secret");
        let run = format!("echo result > new; echo note > ~/note; ln -s {} leak", secret.display());
        let source = Source::tasks("s", [Task::new("t", "").unwrap().run(run)]).unwrap();
        assert_eq!(runtime.run(&source).await.unwrap().tasks[0].status, Status::Done);
        assert_eq!(project.read("../signals/report"), "result\ndependency\n");
        assert_eq!(project.shell("cat leak && echo >> new"), "canary\n");
    }
}
