//! `uv run` in a synced project, which uv builds again with a backend from the index.

use super::*;

const PYPROJECT: &str = r#"[project]
name = "app"
version = "0.1.0"
requires-python = ">=3.11"

[dependency-groups]
dev = ["dep==1"]

[build-system]
requires = ["backend"]
build-backend = "backend"
"#;

fn stack(mut project: Project) -> Stack {
    let registry = Server::start();
    registry.publish("backend.py", include_str!("backend.py"));
    project.shell(&format!("python3 {}", registry.path("backend.py").display()));
    project.set("UV_DEFAULT_INDEX", registry.url());
    project.write("pyproject.toml", PYPROJECT);
    project.write("src/app.py", "NAME = 'old'\n");
    project.write(".gitignore", "__pycache__/\n");
    project.shell("uv sync");
    project.commit();
    Stack { project, registry, tests: "uv run dep" }
}

#[test]
fn a_synced_project_runs_with_no_host_allowed() {
    with_tools(&[], |project| {
        let stack = stack(project);
        stack.works_from_the_users_caches();
        let project = &stack.project;
        project.inside("sed -i s/old/edited/ src/app.py; uv run dep").says("dep 1 edited");
        project.assert_copy_on_write(&[".cache/uv"]);
        let credentials = [".local/share/uv/credentials/credentials.toml", ".netrc", ".pypirc"];
        credentials.iter().for_each(|name| project.write(&format!("../home/{name}"), "canary"));
        project.assert_credentials_hidden(&credentials);
    });
}

#[test]
fn each_lock_file_is_installed_once() {
    with_tools(&[], |project| {
        let release = "sed -i s/0.1.0/$1/ pyproject.toml uv.lock";
        stack(project).installs_once("uv add --dev dep==2", release, "dep-2-py3", INSTALLING);
    });
}

#[test]
fn a_package_that_the_lock_file_lacks_is_removed() {
    with_tools(&[], |project| {
        let Stack { project, registry, .. } = &stack(project);
        project.ok(&["sandbox", "allow", &registry.address.to_string()]);
        project.task("drop", json!({"run": "uv remove --dev dep", "verify": "uv run dep"}));
        project.praetor(AUTO).exits(3).says("verify (`uv run dep`) exited");

        project.shell(
            "uv remove --dev dep && git commit -qam drop && uv pip install dep==1 && .venv/bin/dep",
        );
        project.inside("test ! -e .venv/bin/dep; python -c 'import app'").exits(0);
    });
}
