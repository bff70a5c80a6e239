//! What `praetor init` proposes for a project's stack, and where it writes that.

use serde_json::json;

use crate::fixture::*;

const CONFIG: &str = ".praetor/config.toml";
const USER_CONFIG: &str = "../home/.praetor/config.toml";
const DETECT: &[&str] = &["init", "--no-agents", "--detect"];

/// The project's settings after `init --detect` in a folder with these files.
fn detected(files: &[(&str, &str)]) -> String {
    let project = Project::empty();
    files.iter().for_each(|(name, text)| project.write(name, text));
    project.ok(DETECT);
    std::fs::read_to_string(project.path(CONFIG)).unwrap_or_default().replace("[gates]\n", "")
}

#[test]
fn without_the_flag_proposals_are_only_printed_and_with_it_they_join_what_is_there() {
    let project = Project::new();
    project.write("go.mod", "module a\n");
    let own = "# Ours.\n[gates]\ntests = 'make all' # slow\n";
    project.write(CONFIG, own);
    let user = project.read(USER_CONFIG);
    project
        .ok(&["init"])
        .says("go vet ./...")
        .says("allow go")
        .says("--detect")
        .says("--no-agents");
    assert_eq!([project.read(CONFIG), project.read(USER_CONFIG)], [own, &user]);
    assert_eq!(project.shell("grep -rl \"$PWD\" . --exclude-dir=.git || true"), "");

    project.ok(DETECT).omits("go test");
    assert_eq!(project.read(CONFIG), format!("{own}lint = \"go vet ./...\"\n"));
    assert!(project.read(USER_CONFIG).contains("allow-host = [\"go\"]"));
    project.ok(DETECT).says("nothing to add");
}

#[test]
fn a_terminal_gets_to_choose_among_the_proposals() {
    let Some(_) = has_program("script") else { return };
    let project = Project::empty();
    project.write("go.mod", "module a\n");
    project.shell(&format!("echo tests | script -qec '{PRAETOR} init --no-agents' /dev/null"));
    assert_eq!(project.read(CONFIG), "[gates]\ntests = \"go test ./...\"\n");
    assert!(!project.read(USER_CONFIG).contains("allow-host"));
}

#[test]
fn a_proposed_gate_runs_in_the_sandbox_and_notices_a_fault() {
    let Some(_) = has_program("make") else { return };
    let project = Project::new();
    project.write("Makefile", "TEST := test:\nall test: ; test ! -e broken\n");
    project.ok(DETECT);
    project.ok(&["check"]).says("is green");
    project.write("broken", "");
    project.praetor(&["check"]).exits(3).says("make test");
}

#[test]
fn only_scripts_that_end_by_themselves_and_rewrite_nothing_become_gates() {
    for (scripts, expected) in [
        (json!({"test": "echo \"Error: no test specified\" && exit 1"}), ""),
        (json!({"test": "jest --watch", "lint": "eslint --fix .", "typecheck": "tsc -w"}), ""),
        (json!({"lint": "run-s lint:*", "lint:a": "eslint .", "lint:b": "prettier -w ."}), ""),
        (json!({"test": "jest --watchAll", "test:ci": "jest"}), "tests = \"npm run test:ci\"\n"),
        (json!({"test": "vitest"}), "tests = \"CI=true npm run test\"\n"),
        (
            json!({"test": "npm run lint && vitest run", "lint": "eslint .", "typecheck": "tsc"}),
            "tests = \"npm run test\"\ntypes = \"npm run typecheck\"\n",
        ),
        (json!({"test": "npm test", "lint": 1}), "tests = \"npm run test\"\n"),
        (json!([]), ""),
    ] {
        let manifest = json!({"scripts": scripts}).to_string();
        assert_eq!(detected(&[("package.json", &manifest)]), expected, "{scripts}");
    }
}

#[test]
fn each_stack_gets_its_own_commands() {
    let node = ("package.json", "\u{feff}{\"scripts\": {\"test\": \"node --test\"}}");
    let pyproject = "[project]\noptional-dependencies.types = ['mypy']\n[dependency-groups]\n\
        dev = ['ruff']\ntest = ['pytest>=8']\n[tool.pytest]\n[tool.ruff]\n[tool.mypy]\nfiles = 'a'";
    let lock = "\nname = \"pytest\"\n\nname = \"ruff\"\n\nname = \"mypy\"\n";
    let tox = "[testenv]\ndeps =\n  old: six\n  pytest\n  lz4>=1\n  pytest-xdist\n\
        commands_pre = x\ncommands =\n  {envpython} -m pytest -n 4 {posargs}\n[pytest]\n";
    let stacks: &[&[(&str, &str)]] = &[
        &[("Cargo.toml", ""), ("rustfmt.toml", ""), node, ("Makefile", "test:")],
        &[("pnpm-lock.yaml", ""), node],
        &[("yarn.lock", ""), node],
        &[("bun.lock", ""), node],
        &[("uv.lock", lock), ("pyproject.toml", pyproject)],
        &[("poetry.lock", lock), ("pytest.ini", "")],
        &[("setup.py", ""), ("tox.ini", tox), ("ruff.toml", "")],
        &[("venv/pyvenv.cfg", ""), ("venv/bin/pytest", ""), ("pyproject.toml", pyproject)],
        &[
            (".venv/pyvenv.cfg", ""),
            (".venv/bin/pre-commit", ""),
            ("setup.py", ""),
            (".pre-commit-config.yaml", "repos:\n- repo: local"),
        ],
        &[("pom.xml", "")],
        &[("build.gradle.kts", ""), ("gradlew", "")],
        &[("Gemfile", ""), (".rspec", "")],
        &[("composer.json", ""), ("phpunit.xml.dist", "")],
        &[("pyproject.toml", "[broken"), ("package.json", "{"), ("Makefile", "check: all")],
    ];
    let all = stacks.iter().map(|files| format!("# {}\n{}", files[0].0, detected(files)));
    insta::assert_snapshot!(all.collect::<Vec<_>>().join("\n"));
}

#[test]
fn what_only_a_person_can_set_up_is_described_until_it_is_there() {
    let project = Project::empty();
    project.write(".pre-commit-config.yaml", "repos:\n  - repo: https://forge.invalid/hooks\n");
    project.write("requirements.txt", "psycopg[binary]>=3\n");
    project.write("docker/compose.yml", "services:\n  cache:\n    image: \"redis:7\"\n");
    project.write(".venv/pyvenv.cfg", "");
    project.write(".venv/bin/pre-commit", "");
    project.ok(DETECT).says("install-hooks").says("[services.postgres]").says("[services.redis]");
    assert!(!project.path(CONFIG).exists());

    project.write("../home/.cache/pre-commit/db.db", "\0https://forge.invalid/hooksv1\0");
    project.write(CONFIG, "[services.cache]\ncommand = 'redis-server'\nready = 'true'\n");
    project.ok(DETECT).omits("install-hooks").says("--all-files").omits("[services.redis]");
}

#[test]
fn settings_that_a_link_leads_elsewhere_are_not_written() {
    let project = Project::new();
    project.write("go.mod", "module a\n");
    project.write("../elsewhere.toml", "");
    project.shell("ln -s ../../elsewhere.toml .praetor/config.toml");
    assert_ne!(project.praetor(DETECT).says("link").code, Some(0));
    assert_eq!(project.read("../elsewhere.toml"), "");
}
