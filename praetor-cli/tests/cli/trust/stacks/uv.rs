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
