//! pre-commit, with a Python hook from another repository.

use super::*;

const HOOKS: &str =
    "- {id: dep, name: hook, entry: dep, language: python, verbose: true, require_serial: true}\n";

const PYPROJECT: &str = "project = { name = 'dep', version = '1' }
build-system = { requires = [], build-backend = 'backend', backend-path = ['.'] }\n";

fn stack(project: Project) -> Stack {
    let registry = Server::start();
    registry.publish("source/.pre-commit-hooks.yaml", HOOKS);
    registry.publish("source/pyproject.toml", PYPROJECT);
    registry.publish("source/backend.py", include_str!("backend.py"));
    project.shell(&format!(
        r#"set -e; cd {}; mkdir src; git init -q
        for n in 1 2; do
            echo "def main(): print('dep $n')" > src/dep.py; git add .; git commit -qm $n; git tag v$n.0
        done
        git clone -q --bare . ../hooks; cd ../hooks; git repack -adq; git update-server-info"#,
        registry.path("source").display()
    ));
    let config =
        format!("repos:\n- repo: {}/hooks\n  rev: v1.0\n  hooks: [id: dep]\n", registry.url());
    project.write(".pre-commit-config.yaml", config);
    project.commit();
    project.shell("pre-commit install-hooks");
    Stack { project, registry, tests: "pre-commit run --all-files" }
}

#[test]
fn installed_hooks_run_with_no_host_allowed() {
    with_tools(&[], |project| {
        let stack = stack(project);
        stack.works_from_the_users_caches();
        stack.project.assert_copy_on_write(&[".cache/pre-commit"]);
        let credentials = [".git-credentials", ".cache/huggingface/token"];
        credentials
            .iter()
            .for_each(|name| stack.project.write(&format!("../home/{name}"), "canary"));
        stack.project.assert_credentials_hidden(&credentials);
    });
}

#[test]
fn each_set_of_hooks_is_fetched_once() {
    with_tools(&[], |project| {
        let upgrade = "sed -i s/v1/v2/ .pre-commit-config.yaml";
        stack(project).installs_once(upgrade, "echo $1 > VERSION", ".pack", FETCHING);
    });
}
