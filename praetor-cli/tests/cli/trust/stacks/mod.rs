//! Small projects with the real tools of common stacks, which `.ci/stacks/install` installs. What
//! passes in the user's shell must pass in the sandbox. No test here has a network.

mod bun;
mod go;
mod maven;
mod playwright;
mod pnpm;
mod pre_commit;
mod services;
mod uv;

use std::path::{Path, PathBuf};

use praetor_core::sandbox::Level;
use serde_json::json;

use super::Delivery;
use super::server::Server;
use crate::fixture::isolation::offline;
use crate::fixture::*;

const INSTALLING: &str = "praetor: installing dependencies";
const FETCHING: &str = "praetor: fetching dependencies";

/// A path among the installed programs.
fn installed(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("target").join("stacks").join(name)
}

/// Gives `test` a project whose user has the installed programs, and `others` of this machine.
fn with_tools(others: &[&str], test: impl FnOnce(Project)) {
    let is_ready = (installed("installed").exists()
        || skip("`.ci/stacks/install` has not been run"))
        && has_level(Level::Full)
        && others.iter().chain(&["unshare"]).all(|name| has_program(name).is_some());
    if is_ready {
        offline(|| {
            let mut project = Project::new();
            assert!(others.iter().all(|name| project.uses(name)));
            project.prepend_path(installed("conda/bin"));
            test(project);
        });
    }
}

impl Project {
    /// Makes `command` the project's one gate.
    pub(super) fn gate(&self, command: &str) {
        self.write(".praetor/config.toml", format!("[gates]\ntests = {}\n", json!(command)));
    }

    /// A task finds each of these folders below its own home. It changes their files and adds one,
    /// which neither the user nor the next task sees.
    #[track_caller]
    fn assert_copy_on_write(&self, caches: &[&str]) {
        let caches = caches.join(" ");
        let sums = format!("cd && find -H {caches} -type f -exec cksum {{}} + | sort | cksum");
        let before = self.shell(&sums);
        let spoil = format!(
            r#"cd; for cache in {caches}; do
                find -H $cache -type f | head -20 | grep . > /tmp/files
                while read -r file; do chmod u+w "$file"; echo spoilt >> "$file"; done < /tmp/files
                echo > $cache/planted
            done"#
        );
        self.inside(&spoil).exits(0);
        assert_eq!(self.shell(&sums), before);
        let unspoilt =
            format!("cd; for cache in {caches}; do test -d $cache -a ! -e $cache/planted; done");
        self.inside(&unspoilt).exits(0);
    }

    /// These files of the home folder can be read neither at their own paths nor below a task's home.
    #[track_caller]
    fn assert_credentials_hidden(&self, names: &[&str]) {
        self.assert_hidden(names);
        let script = format!("cd; cat {} || true", names.join(" "));
        assert!(self.shell(&script).contains("canary"));
        self.inside(&script).exits(0).omits("canary");
    }
}

/// A project that depends on version 1 of `dep`, which its user has installed. The registry also
/// has version 2.
struct Stack {
    project: Project,
    registry: Server,
    /// The project's tests, which print `dep 1` or `dep 2`.
    tests: &'static str,
}

impl Stack {
    /// The tests pass in the shell; then in a task, its check and a gate, with no host allowed.
    fn works_from_the_users_caches(&self) {
        let Self { project, registry, tests } = self;
        assert!(project.shell(tests).contains("dep 1"));
        registry.take_requests();
        project.gate(tests);
        project.ok(&["check"]);
        let run = format!("{tests} > /tmp/said && grep -o 'dep 1' /tmp/said > seen");
        project.task("offline", json!({"run": run, "verify": format!("{tests} | grep 'dep 1'")}));
        project.deliver(Delivery::Auto);
        assert_eq!(project.landed("seen"), "dep 1\n");
        project.ok(&["logs", "offline"]).omits(INSTALLING).omits(FETCHING);
        assert_eq!(registry.take_requests(), [""; 0]);
    }

    /// With the registry allowed, six tasks and their checks work on two lock files. `upgrade` moves
    /// to version 2, whose download has `archive` in its path. `release` changes the project's own
    /// version to `$1`. praetor says `line` for each install.
    fn installs_once(&self, upgrade: &str, release: &str, archive: &str, line: &str) {
        let Self { project, registry, tests } = self;
        // Made by a colleague, so that the user's caches lack the new version.
        project.shell(&format!(
            "set -e; git clone -q . ../colleague; cp -r ../home ../colleagues-home
            (cd ../colleague; export HOME=$PWD/../colleagues-home; {upgrade}; git commit -qam upgrade)
            git fetch -q ../colleague main:upgrade"
        ));
        registry.take_requests();
        project.gate(tests);
        project.ok(&["sandbox", "allow", &registry.address.to_string()]);
        let uses = |version: u8| format!("{tests} | grep 'dep {version}'");
        let tasks = [
            ("first", format!("{} > first", uses(1)), 1, &[][..]),
            ("upgrade", "git diff upgrade^ upgrade | git apply".into(), 2, &["first"]),
            ("left", format!("{} > left", uses(2)), 2, &["upgrade"]),
            ("right", format!("{} > right", uses(2)), 2, &["upgrade"]),
            ("release", format!("set -- 7.0.0; {release}"), 2, &["left", "right"]),
            ("last", format!("{} > last", uses(2)), 2, &["release"]),
        ];
        for (id, run, version, after) in &tasks {
            let keys = json!({"run": run, "verify": uses(*version), "depends_on": after,
                "may_change": [".pre-commit-config.yaml"]});
            project.task(id, keys);
        }
        project.deliver(Delivery::Auto);
        assert!(project.shell("git grep -F 7.0.0 main").contains("7.0.0"));

        let installs = tasks.map(|(id, ..)| project.ok(&["logs", id]).stdout.matches(line).count());
        assert!(installs[0] <= 1 && installs[1..] == [1, 0, 0, 0, 0], "{installs:?}");
        let mut downloads = registry.take_requests();
        downloads.retain(|head| head.starts_with("GET") && head.contains(archive));
        assert_eq!(downloads.len(), 1, "{downloads:#?}");
    }
}
