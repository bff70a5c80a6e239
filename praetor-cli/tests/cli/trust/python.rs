//! A Python project with a `.venv` and an editable install.

use praetor_core::sandbox::Level;
use serde_json::json;

use super::Delivery;
use super::server::Server;
use crate::fixture::*;

/// A build backend that needs nothing from a registry. It also makes the registry's one wheel.
const BACKEND: &str = r#"import os, zipfile

def wheel(folder, name, files, needs=()):
    info, file = f"{name}-1.dist-info", f"{name}-1-py3-none-any.whl"
    needs = "".join(f"Requires-Dist: {need}\n" for need in needs)
    files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n{needs}"
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in files)
    with zipfile.ZipFile(os.path.join(folder, file), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return file

def build_editable(folder, config_settings=None, metadata_directory=None):
    files = {
        "app.pth": os.path.abspath("src") + "\n",
        "app-1.dist-info/entry_points.txt": "[console_scripts]\napp = app:main\n",
    }
    return wheel(folder, "app", files, ["extra"] * ("extra" in open("pyproject.toml").read()))
"#;

const PYPROJECT: &str = "[build-system]\nrequires = []\nbuild-backend = 'backend'
backend-path = ['.']\n[project]\nname = 'app'\nversion = '1'\n";

const INSTALLED: &str = "find .venv -type f -exec cksum {} + | sort | cksum";

fn project(tool: &str, install: &str) -> Option<(Project, Server)> {
    let (mut project, index) = (Project::new(), Server::start());
    if !project.uses("python3") || !project.uses(tool) {
        return None;
    }
    if project.shell("python3 -c 'import ensurepip' && echo yes; true").is_empty() {
        skip("python3 cannot make a virtual environment");
        return None;
    }
    project.write("backend.py", BACKEND);
    project.write("pyproject.toml", PYPROJECT);
    project.write("src/app.py", "def main(): print('old')\n");
    project.write(".gitignore", ".venv\n__pycache__/\n");
    index.publish("extra/index.html", "<a href='extra-1-py3-none-any.whl'>extra</a>");
    project.shell(&format!(
        "python3 -c 'import backend; backend.wheel({:?}, \"extra\", {{\"extra.py\": \"\"}})'",
        index.path("extra")
    ));
    let url = index.url();
    let pip = format!("[global]\nindex-url = {url}\nproxy = http://me:canary@proxy.invalid\n");
    project.set("UV_DEFAULT_INDEX", url);
    project.shell(install);
    project.write("../home/.config/pip/pip.conf", pip);
    project.commit();
    Some((project, index))
}

/// At each level, a task edits the code and wrecks the environment, and another adds a dependency.
fn works(project: &Project, index: &Server) {
    let (start, before) = (project.shell("git rev-parse HEAD"), project.shell(INSTALLED));
    for level in super::every_level() {
        project.shell(&format!("git reset -q --hard {start}"));
        project.confine(level, "");
        let run = format!("sed -i s/old/at-{level}/ src/app.py; rm -rf .venv; test ! -e .venv/bin");
        let verify = format!(
            "app | grep at-{level} && .venv/bin/python -c 'import app; app.main()' | grep at-{level}"
        );
        project.task(&format!("edit-{level}"), json!({"run": run, "verify": verify}));
        project.deliver(Delivery::Auto);
        if level == Level::Off {
            continue;
        }
        project.confine(level, &format!("allow-host = ['{}']", index.address));
        let run = "echo 'dependencies = [\"extra\"]' >> pyproject.toml";
        let verify = "python -c 'import extra, app' && ! env | grep canary";
        project.task(&format!("add-{level}"), json!({"run": run, "verify": verify}));
        project.deliver(Delivery::Auto);
    }
    assert_eq!(project.shell(INSTALLED), before);
}

#[test]
fn an_environment_made_by_pip() {
    let install = "python3 -m venv .venv && .venv/bin/pip install -q --no-index -e .";
    project("python3", install).inspect(|(project, index)| works(project, index));
}

#[test]
fn an_environment_made_by_uv_which_has_no_pip() {
    let install = "uv venv -q --python python3 && uv pip install -q --offline -e .";
    project("uv", install).inspect(|(project, index)| works(project, index));
}

#[test]
fn a_dropped_requirement_is_removed_and_what_the_user_added_by_hand_stays() {
    let install = "python3 -m venv .venv && .venv/bin/pip install -q --no-index -e .";
    let Some((project, index)) = project("python3", install) else { return };
    project.shell("git rm -q pyproject.toml; echo Extra > requirements.txt");
    project.shell(&format!(
        ".venv/bin/pip install -q --no-index {}/*.whl",
        index.path("extra").display()
    ));
    project.commit();
    project.inside("python -c 'import extra'").exits(0);
    let verify = "app && ! python -c 'import extra'";
    project.task("drop", json!({"run": "echo > requirements.txt", "verify": verify}));
    project.deliver(Delivery::Auto);
}
