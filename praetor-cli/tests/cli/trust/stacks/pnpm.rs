//! pnpm, with its store and with a version of itself that `packageManager` names.

use std::fs;

use serde_json::{Value, json};

use super::*;

/// Publishes the versions of a package, each from the folder `package` that its script makes.
fn publish(project: &Project, registry: &Server, name: &str, scripts: &[&str]) {
    let mut versions = json!({});
    for script in scripts {
        let folder = registry.path("");
        let manifest = project.shell(&format!(
            "cd {} && rm -rf package && {script} && tar c package | gzip -1 > new && cat package/package.json",
            folder.display()
        ));
        let mut manifest: Value = serde_json::from_str(&manifest).unwrap();
        let version = manifest["version"].as_str().unwrap().to_owned();
        let file = format!("{name}-{version}.tgz");
        fs::rename(registry.path("new"), registry.path(&file)).unwrap();
        let sum = project.shell(&format!("sha1sum {}", registry.path(&file).display()));
        manifest["dist"] =
            json!({"tarball": format!("{}/{file}", registry.url()), "shasum": sum[..40]});
        versions[version] = manifest;
    }
    let ids = || versions.as_object().unwrap().keys();
    let time: Value = ids().map(|id| (id.clone(), json!("2020-01-01T00:00:00.000Z"))).collect();
    let tags = json!({"latest": ids().next_back()});
    let page = json!({"name": name, "versions": versions, "time": time, "dist-tags": tags});
    registry.publish(name, page.to_string());
}

/// A project whose user has `program` as `pnpm`.
fn stack(mut project: Project, program: &str, manager: Option<&str>) -> Stack {
    let registry = Server::start();
    let program = installed("node_modules").join(program);
    project.shell(&format!("mkdir ~/bin && ln -s {} ~/bin/pnpm", program.display()));
    project.prepend_path(project.outside("home/bin"));
    let dep = |n: u8| {
        let manifest = json!({"name": "dep", "version": format!("{n}.0.0"), "bin": "index.js"});
        format!(
            "mkdir package && echo '{manifest}' > package/package.json &&
            printf '#!/usr/bin/env node\\nconsole.log(\"dep {n}\")' > package/index.js"
        )
    };
    publish(&project, &registry, "dep", &[&dep(1), &dep(2)]);
    let mut manifest = json!({"name": "app", "version": "0.1.0", "scripts": {"test": "dep"}});
    if let Some(manager) = manager {
        let copy = format!("cp -r {} package", installed("node_modules/pnpm-managed").display());
        publish(&project, &registry, "pnpm", &[&copy]);
        manifest["packageManager"] = json!(manager);
    }
    let npmrc = format!("registry={}/\n//other.invalid/:_authToken=canary\n", registry.url());
    project.write("../home/.npmrc", npmrc);
    project.write("package.json", format!("{manifest:#}\n"));
    project.write(".gitignore", "node_modules/\n");
    project.shell("pnpm add dep@1");
    project.commit();
    Stack { project, registry, tests: "pnpm test" }
}

fn managed(project: Project) -> Stack {
    stack(project, "pnpm-10/bin/pnpm.cjs", Some("pnpm@10.27.0"))
}

fn native(project: Project) -> Stack {
    stack(project, "pnpm-12/pnpm", None)
}

fn works_offline(stack: &Stack) {
    stack.works_from_the_users_caches();
    let project = &stack.project;
    // From the store alone.
    let again = "rm -rf node_modules/* node_modules/.[a-z]*; pnpm install --offline; pnpm test";
    project.inside(again).exits(0).says("dep 1");
    project.assert_copy_on_write(&[".local/share/pnpm/store"]);
    project.write("../home/.config/pnpm/auth.ini", "//other.invalid/:_authToken=canary\n");
    project.assert_credentials_hidden(&[".npmrc", ".config/pnpm/auth.ini"]);
}

fn installs_once(stack: &Stack) {
    let release = "sed -i s/0.1.0/$1/ package.json";
    stack.installs_once("pnpm add dep@2", release, "dep-2.0.0.tgz", INSTALLING);
}

#[test]
fn the_version_that_the_project_names_runs_with_no_host_allowed() {
    with_tools(&["node"], |project| {
        let stack = managed(project);
        assert_ne!(stack.project.shell("cd / && pnpm --version"), "10.27.0\n");
        assert_eq!(stack.project.inside("pnpm --version").stdout, "10.27.0\n");
        works_offline(&stack);
    });
}

#[test]
fn the_version_that_the_project_names_installs_each_lock_file_once() {
    with_tools(&["node"], |project| installs_once(&managed(project)));
}

#[test]
fn version_12_runs_with_no_host_allowed() {
    with_tools(&["node"], |project| works_offline(&native(project)));
}

#[test]
fn version_12_installs_each_lock_file_once() {
    with_tools(&["node"], |project| installs_once(&native(project)));
}
