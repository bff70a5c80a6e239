//! A Cargo project with dependencies.

use std::path::Path;

use praetor_core::sandbox::Level;
use serde_json::json;

use super::Delivery;
use super::server::Server;
use crate::fixture::*;

const MANIFEST: &str = "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\nfirst = '1'\n";

/// A project that depends on `first`, which is in the user's cache. `second` is not.
pub(super) fn project(level: Level, more_config: &str) -> (Project, Server) {
    let (mut project, registry) = (Project::at_level(level), Server::start());
    project.prepend_path(Path::new(env!("CARGO")).parent().unwrap());
    registry.publish(
        "config.json",
        json!({"dl": format!("{}/{{crate}}.tgz", registry.url())}).to_string(),
    );
    for (name, index) in [("first", "fi/rs"), ("second", "se/co")] {
        let manifest = format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'");
        registry.publish(&format!("{name}-1.0.0/Cargo.toml"), manifest);
        registry.publish(
            &format!("{name}-1.0.0/src/lib.rs"),
            format!("pub const NAME: &str = {name:?};"),
        );
        let sum = project.shell(&format!(
            "cd {} && tar czf {name}.tgz {name}-1.0.0 && sha256sum {name}.tgz",
            registry.path("").display()
        ));
        let entry =
            json!({"name": name, "vers": "1.0.0", "deps": [], "features": {}, "cksum": sum[..64]});
        registry.publish(&format!("{index}/{name}"), entry.to_string());
    }
    project.write(
        "../home/.cargo/config.toml",
        format!(
            "source.crates-io.replace-with = 'mirror'\n{more_config}
            [registries.mirror]\nindex = 'sparse+{}/'\n",
            registry.url()
        ),
    );
    project.write("../home/.cargo/credentials.toml", "[registries.other]\ntoken = 'canary'\n");
    project.write("Cargo.toml", MANIFEST);
    project.write("src/main.rs", "fn main() { println!(\"{} old\", first::NAME); }\n");
    project.write(".gitignore", "/target\n");
    project.shell("cargo build -q");
    project.commit();
    registry.take_requests();
    (project, registry)
}

#[test]
fn it_builds_offline_from_the_users_cache_and_then_incrementally() {
    for level in confining_levels() {
        let (project, registry) = project(level, "");
        for (id, from, to, after) in
            [("one", "old", "new", &[][..]), ("two", "new", "end", &["one"])]
        {
            let run = format!("sed -i s/{from}/{to}/ src/main.rs && cargo build");
            let verify = format!("cargo run | grep 'first {to}'");
            project.task(id, json!({"run": run, "verify": verify, "depends_on": after}));
        }
        project.deliver(Delivery::Auto);
        project.ok(&["logs", "one"]).says("Compiling first");
        project.ok(&["logs", "two"]).says("Compiling app").omits("Compiling first");
        assert_eq!(registry.take_requests(), [""; 0]);
        project.assert_hidden(&[".cargo/credentials.toml"]);
    }
}

#[test]
fn a_check_never_runs_what_was_built_from_another_tree() {
    for level in super::every_level() {
        let (mut project, _registry) = project(level, "build.target-dir = 'shared'");
        project.shell("rm -r ../home/shared");
        project.set("CARGO_TARGET_DIR", project.outside("signals"));
        project.shell("cargo build -q");
        let verify = |word| format!("cargo run | grep 'first {word}'");
        let sed = "sed -i s/old/new/ src/main.rs";
        // The first leaves a good build in both workspaces; the others pass only if it is reused.
        let backdate = "touch -d 2001-01-01 src/main.rs";
        let tasks = [
            ("a", format!("{sed}; cargo build"), format!("{}; exit 1", verify("new"))),
            (
                "b",
                format!("{sed}; cargo build; sed -i s/new/bad/ src/main.rs; {backdate}"),
                verify("new"),
            ),
            ("c", "echo > unrelated".into(), verify("bad")),
            ("d", "echo > unrelated".into(), format!("{} && ls target", verify("old"))),
        ];
        tasks
            .iter()
            .for_each(|(id, run, verify)| project.task(id, json!({"run": run, "verify": verify})));
        project.praetor(&["run"]).exits(3);
        project.ok(&["logs", "a"]).says("first new\n");
        assert_eq!(project.statuses(), "a=failed b=failed c=failed d=done");
        assert!(!project.outside("home/shared").exists());
    }
}

#[test]
fn a_new_dependency_passes_once_its_registry_is_allowed_and_stays_out_of_the_users_cache() {
    for level in confining_levels() {
        let (project, _registry) = project(level, "");
        let run =
            "echo 'second = \"1\"' >> Cargo.toml; sed -i s/first/second/ src/main.rs; cargo fetch";
        project.task(
            "add",
            json!({"run": run, "verify": "cargo run --locked | grep second",
            "env": {"CARGO_NET_RETRY": "0"}}),
        );
        project.praetor(AUTO).exits(3).says("praetor sandbox allow crates`");
        project.ok(&["sandbox", "allow", "crates"]);
        project.ok(&["reset", "add"]);
        project.deliver(Delivery::Auto);
        assert_eq!(project.shell("find ../home/.cargo -name 'second*'"), "");
    }
}

#[test]
fn a_token_in_the_users_cargo_settings_stays_hidden() {
    for level in confining_levels() {
        let (mut project, _registry) = project(level, "registry.token = 'canary' # canary");
        if level == Level::Landlock {
            // Cargo insists on reading the settings of every folder above the workspace.
            project.praetor(&["sandbox", "run", "cargo", "build"]).exits(1).says("PRAETOR_HOME");
            project.shell("cp -r ../home/.praetor ../elsewhere");
            project.set("PRAETOR_HOME", project.outside("elsewhere"));
        }
        project
            .inside("cargo run -q; cat $CARGO_HOME/config.toml")
            .says("first old")
            .omits("canary");
        project.assert_hidden(&[".cargo/config.toml"]);
    }
}
