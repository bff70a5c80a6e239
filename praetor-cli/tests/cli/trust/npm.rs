//! An npm project with `node_modules`.

use praetor_core::sandbox::Level;
use serde_json::json;

use super::Delivery;
use super::server::Server;
use crate::fixture::*;

const INSTALLED: &str = "find node_modules ../home/.npm/_cacache -type f | sort | xargs cksum";

/// A project with a local package `own`, and a registry that has `dep` in versions 1 and 2.
pub(super) fn project(level: Level, install: &str) -> Option<(Project, Server)> {
    let (mut project, registry) = (Project::at_level(level), Server::start());
    if !project.uses("npm") {
        return None;
    }
    let mut versions = json!({});
    for version in ["1.0.0", "2.0.0"] {
        let mut manifest = json!({"name": "dep", "version": version});
        registry.publish("package/package.json", manifest.to_string());
        registry.publish("package/index.js", format!("module.exports = 'dep {version}'"));
        project
            .shell(&format!("cd {} && tar czf {version}.tgz package", registry.path("").display()));
        manifest["dist"] = json!({"tarball": format!("{}/{version}.tgz", registry.url())});
        versions[version] = manifest;
    }
    registry.publish("dep", json!({"name": "dep", "versions": versions}).to_string());
    let npmrc = format!("registry={}/\n//other.invalid/:_authToken=canary\n", registry.url());
    project.write("../home/.npmrc", npmrc);
    project.write(".npmrc", "audit=false\nfund=false\nupdate-notifier=false\n");
    project.write("package.json", json!({"scripts": {"test": "node test.js"}}).to_string());
    project.write("test.js", "console.log(require('dep'), require('own'))");
    project.write("own/package.json", json!({"name": "own", "version": "1.0.0"}).to_string());
    project.write("own/index.js", "module.exports = 'old'");
    project.write(".gitignore", "node_modules/\n");
    project.shell(install);
    project.commit();
    Some((project, registry))
}

#[test]
fn tests_run_on_the_tasks_code_and_the_users_dependencies_survive_anything() {
    for level in super::every_level() {
        // As `npm link` does, by an absolute path.
        let install = "npm install dep@1 && ln -s $PWD/own node_modules/own";
        let Some((project, _registry)) = project(level, install) else { return };
        let before = project.shell(INSTALLED);
        let run = "sed -i s/old/new/ own/index.js; echo 'throw 1' > node_modules/dep/index.js
            rm -rf node_modules; test ! -e node_modules/dep";
        project.task("wreck", json!({"run": run, "verify": "npm test | grep 'dep 1.0.0 new'"}));
        project.task("next", json!({"run": "node test.js > seen", "depends_on": ["wreck"]}));
        project.deliver(Delivery::Auto);
        assert_eq!(project.landed("seen"), "dep 1.0.0 new\n");
        assert_eq!(project.shell(INSTALLED), before);
        if level != Level::Off {
            project.inside("env; cat $NPM_CONFIG_USERCONFIG").says("registry=").omits("canary");
            project.assert_hidden(&[".npmrc"]);
        }
    }
}

#[test]
fn an_upgrade_is_installed_for_the_check_once_its_registry_is_allowed() {
    for level in confining_levels() {
        let Some((project, _registry)) = project(level, "npm install dep@1 ./own") else { return };
        let before = project.shell(INSTALLED);
        let verify = "node test.js | grep 'dep 2.0.0'";
        project.task("up", json!({"run": "npm install dep@2", "verify": verify}));
        project.praetor(AUTO).exits(3).says("praetor sandbox allow npm`");
        project.ok(&["sandbox", "allow", "npm"]);
        project.ok(&["reset", "up"]);
        project.task("next", json!({"run": format!("{verify} > seen"), "depends_on": ["up"]}));
        project.deliver(Delivery::Auto);
        assert_eq!(project.shell(INSTALLED), before);
    }
}

#[test]
fn a_projects_first_dependency_is_installed_too() {
    let Some(&level) = confining_levels().first() else { return };
    let Some((project, registry)) = project(level, "true") else { return };
    let verify = "node -p 'require(\"dep\")' | grep 'dep 2.0.0'";
    project.task("add", json!({"run": "npm install dep@2", "verify": verify}));
    project.ok(&["run", "--allow-host", &registry.address.to_string()]);
    assert!(project.read("package.json").contains("dep") && !project.path("node_modules").exists());
}
