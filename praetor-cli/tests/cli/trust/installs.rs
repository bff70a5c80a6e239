//! Each set of dependencies is installed once, and serves only the trees that ask for it.

use praetor_core::sandbox::Level;
use serde_json::json;

use super::Delivery;
use super::server::{DOWN, Server};
use crate::fixture::*;

const BUMP: &str = "npm version --no-git-tag-version patch";

/// An npm project with `dep` 1, whose own script signals each install and runs `hook.sh`.
fn project(level: Level) -> Option<(Project, Server)> {
    let (project, registry) = super::npm::project(level, "true")?;
    let scripts = json!({"postinstall": format!("{}; sh hook.sh", project.signal("install"))});
    let manifest = json!({"name": "app", "version": "1.0.0", "scripts": scripts});
    project.write("package.json", manifest.to_string());
    project.write("hook.sh", "[ ! -e extra.sh ] || sh extra.sh\n");
    project.shell("npm install dep@1");
    project.commit();
    project.confine(level, &format!("allow-host = ['{}']", registry.address));
    assert_eq!(project.signal_count("install"), 0);
    Some((project, registry))
}

fn has(version: &str) -> String {
    format!("node -p 'require(\"dep\")' | grep 'dep {version}'")
}

const UPGRADE: &str = "npm install --package-lock-only --ignore-scripts dep@2";

#[test]
fn tasks_and_checks_share_one_install_for_each_lock_file_and_a_new_version_needs_none() {
    for level in confining_levels() {
        let Some((project, registry)) = project(level) else { return };
        project.task("bump", json!({"run": BUMP, "verify": has("1")}));
        project.task("again", json!({"run": BUMP, "verify": has("1"), "depends_on": ["bump"]}));
        project.deliver(Delivery::Auto);
        assert_eq!(project.signal_count("install"), 0);

        project.task("up", json!({"run": UPGRADE, "verify": has("2")}));
        for id in ["a", "b", "c"] {
            let run = format!("{} > {id} && rm node_modules/dep/index.js", has("2"));
            project.task(id, json!({"run": run, "verify": has("2"), "depends_on": ["up"]}));
        }
        project.task("z", json!({"run": BUMP, "verify": has("2"), "depends_on": ["up"]}));
        project.deliver(Delivery::Auto);
        registry.take_requests();
        project.inside(&has("2")).exits(0);
        assert_eq!((project.signal_count("install"), registry.take_requests()), (1, vec![]));
        project.shell(&has("1"));

        project.ok(&["gc"]).says("1 installs");
        project.inside(&has("2")).exits(0);
        assert_eq!(project.signal_count("install"), 2);
    }
}

#[test]
fn sessions_that_need_one_install_at_once_wait_for_it() {
    let Some((project, _registry)) = project(confining_levels()[0]) else { return };
    project.shell("rm -r node_modules");
    for id in ["a", "b", "c", "d"] {
        project.task(id, json!({"run": format!("{} > {id}", has("1")), "verify": has("1")}));
    }
    project.deliver(Delivery::Auto);
    assert_eq!(project.signal_count("install"), 1);
}

#[test]
fn an_install_that_a_task_steered_serves_no_other_lock_file() {
    let Some((project, _registry)) = project(confining_levels()[0]) else { return };
    let steer = "echo 'touch node_modules/planted ~/.npm/_cacache/planted' > extra.sh";
    let verify = format!("test -e node_modules/planted && {}; false", project.signal("planted"));
    project.task("steer", json!({"run": format!("{steer}; {UPGRADE}"), "verify": verify}));
    project.praetor(AUTO).exits(3);
    assert_ne!(project.signal_count("planted"), 0);

    let clean = "test ! -e node_modules/planted -a ! -e ~/.npm/_cacache/planted";
    project.inside(&format!("{clean}; {}", has("1"))).exits(0);
    project.shell("rm -r node_modules");
    project.inside(&format!("{clean}; {}", has("1"))).exits(0);
}

#[test]
fn a_set_that_the_base_has_is_installed_from_the_base_whatever_the_task_changed() {
    let Some((project, _registry)) = project(confining_levels()[0]) else { return };
    project.shell("rm -r node_modules");
    let run = format!("echo 'touch node_modules/planted' > extra.sh; {}", project.pause("work"));
    let verify = format!("test ! -e node_modules/planted && {}", has("1"));
    project.task("steer", json!({"run": run, "verify": verify}));
    let run = project.start(AUTO);
    project.reached("work");
    // The check is then the first to need the install.
    project.shell(&format!("rm {}/installs/*/install.json", project.state().display()));
    project.resume("work");
    run.finish().exits(0);
    assert_eq!(project.signal_count("install"), 2);
}

#[test]
fn a_script_that_the_manifest_names_is_part_of_the_set_and_its_output_is_made_for_each_tree() {
    let Some((project, _registry)) = project(confining_levels()[0]) else { return };
    let run = "echo 'cp source built' > hook.sh; echo built >> .gitignore; echo one > source";
    project.task("one", json!({"run": run, "verify": "grep one built"}));
    let fields =
        json!({"run": "echo two > source", "verify": "grep two built", "depends_on": ["one"]});
    project.task("two", fields);
    project.deliver(Delivery::Auto);
}

#[test]
fn the_projects_scripts_run_again_where_a_file_that_they_read_differs() {
    let Some((project, _registry)) = project(confining_levels()[0]) else { return };
    project.write("extra.sh", "grep good schema > node_modules/made");
    project.write("schema", "good 1");
    project.commit();
    project.shell("rm -r node_modules");
    project.task("other", json!({"run": "touch other", "verify": "grep 1 node_modules/made"}));
    project.deliver(Delivery::Auto);
    project
        .task("two", json!({"run": "echo good 2 > schema", "verify": "grep 2 node_modules/made"}));
    project.deliver(Delivery::Auto);
    project.task("bad", json!({"run": "echo bad > schema", "verify": "true"}));
    project.praetor(AUTO).says("makes the project's install scripts fail");
    assert_eq!(project.statuses(), "bad=pending_merge other=done two=done");
}

#[test]
fn what_the_scripts_made_in_the_users_own_install_is_made_again_when_its_source_changes() {
    let Some((project, _registry)) = project(confining_levels()[0]) else { return };
    project.write("extra.sh", "cat schemas/* > node_modules/made");
    project.write("hook.sh", "sh extra.sh");
    project.write("schemas/a", "one");
    project.shell("npm install");
    project.commit();
    project.task("other", json!({"run": "touch other", "verify": "grep one node_modules/made"}));
    project.deliver(Delivery::Auto);
    assert_eq!(project.signal_count("install"), 1, "only the user has installed");
    let verify = "grep two node_modules/made";
    project.task("two", json!({"run": "echo two > schemas/b", "verify": verify}));
    project.deliver(Delivery::Auto);
}

#[test]
fn a_result_that_leaves_npms_lock_file_behind_is_held() {
    let Some((project, _registry)) = project(confining_levels()[0]) else { return };
    project.write("lib/package.json", r#"{"name": "lib", "version": "1.0.0"}"#);
    project.shell("npm pkg set 'workspaces[]=lib' dependencies.lib=^1.0.0; npm install");
    project.commit();
    for (id, change) in [
        ("major", "version=2.0.0 -w lib"),
        ("up", "dependencies.dep=2"),
        ("wider", "'dependencies.dep=>=1'"),
    ] {
        project.task(id, json!({"run": format!("npm pkg set {change}"), "verify": "true"}));
        let said = project.praetor(AUTO);
        match id {
            "major" => drop(said.says("no fitting version of lib")),
            _ => drop(said.says("no fitting version of dep")),
        }
    }
    assert_eq!(project.statuses(), "major=pending_merge up=pending_merge wider=done");
    project.shell("git checkout -qd praetor/up; npm ci && exit 1; git checkout -q main; npm ci");
}

#[test]
fn a_checkout_with_more_or_less_than_its_lock_file_is_not_taken_as_it_is() {
    let Some((project, _registry)) = project(confining_levels()[0]) else { return };
    project.shell("npm install --save-dev dep@1 && git commit -qam dev");
    for by_hand in [
        "npm install --no-save dep@2",
        "npm install own-file@file:own --install-links --no-save --omit=dev",
    ] {
        project.shell(by_hand);
        project.inside(&format!("{}; test ! -e node_modules/own-file", has("1"))).exits(0);
    }
}

#[test]
fn a_failed_install_names_the_host_and_is_not_kept() {
    let level = confining_levels()[0];
    let Some((project, registry)) = project(level) else { return };
    project.confine(level, "");
    project.shell(&format!("{UPGRADE}; git commit -qam up; rm -r ~/.npm; git checkout -q HEAD~"));
    project.shell("git tag up main; git checkout -q -B main");
    project.task("up", json!({"run": "git diff HEAD up | git apply", "verify": has("2")}));
    project.praetor(AUTO).exits(3).says("praetor sandbox allow npm`");
    project.ok(&["sandbox", "allow", &registry.address.to_string()]);
    project.ok(&["check", "up", "--merge-strategy=auto", "--max-parallel=2"]);
    assert_eq!(project.statuses(), "up=done");
}

#[test]
fn an_upgrade_that_could_not_be_installed_is_held_though_its_checks_pass() {
    let level = confining_levels()[0];
    let Some((project, registry)) = project(level) else { return };
    project.confine(level, "");
    project
        .task("up", json!({"run": "npm pkg set dependencies.dep=2", "verify": "node -r dep -e 0"}));
    project.task("other", json!({"run": "touch other", "verify": has("1")}));
    project.praetor(AUTO).says("checked with the old dependencies");
    assert_eq!(project.statuses(), "other=done up=pending_merge");
    project.ok(&["sandbox", "allow", &registry.address.to_string()]);
    project.ok(&["merge", "up", "--accept-held", "--gate", &format!("new={}", has("2"))]);
    assert_eq!(project.statuses(), "other=done up=done");
}

#[test]
fn a_refused_fetch_that_no_check_needed_is_not_blamed() {
    let mut project = Project::new();
    if !has_level(Level::Full) {
        return;
    }
    project.prepend_path(std::path::Path::new(env!("CARGO")).parent().unwrap());
    project.write("Cargo.toml", "[package]\nname = 'app'\n[dependencies]\ndep = '1'\n");
    project.write("src/lib.rs", "");
    project.write(".cargo/config.toml", "net.retry = 0");
    project.commit();
    project.confine(Level::Full, "allow-host = ['other.test']");
    project.task("a", json!({"run": "touch a", "verify": "false"}));
    project.praetor(AUTO).exits(3).omits("sandbox allow");
    project.ok(&["logs", "a"]).says("fetching dependencies").says("403");
}

#[test]
fn a_registrys_outage_is_waited_out() {
    let Some((project, registry)) = project(confining_levels()[0]) else { return };
    project.shell(
        "echo fetch-retries=0 >> .npmrc; git commit -qam retries; rm -r node_modules ~/.npm",
    );
    registry.publish(DOWN, "");
    project.task("a", json!({"run": format!("{} > a", has("1"))}));
    let run = project.start(AUTO);
    eventually("a pause", || project.praetor(&["logs", "a"]).said().contains("a registry is down"));
    std::fs::remove_file(registry.path(DOWN)).unwrap();
    run.finish().exits(0);
}

#[test]
fn a_fixtures_manifest_installs_nothing_and_a_workspaces_does() {
    let Some((project, _registry)) = project(confining_levels()[0]) else { return };
    project.write("test/fixture/package.json", "{}");
    project.write("packages/lib/package.json", r#"{"name": "lib"}"#);
    project.shell("npm pkg set 'workspaces[]=packages/*'; npm install --ignore-scripts");
    project.commit();
    let run = r#"echo '{"name": "other"}' > test/fixture/package.json"#;
    project.task("fixture", json!({"run": run, "verify": has("1")}));
    project.deliver(Delivery::Auto);
    assert_eq!(project.signal_count("install"), 0);
    let verify = format!("{} && cd packages/lib && {}", has("1"), has("2"));
    project.task("lib", json!({"run": format!("{UPGRADE} -w lib"), "verify": verify}));
    project.deliver(Delivery::Auto);
    assert_eq!(project.signal_count("install"), 1);
}
