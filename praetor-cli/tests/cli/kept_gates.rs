//! A gate can be neither lost nor rewritten.

use serde_json::json;

use crate::fixture::*;

const GOOD: &str = "grep -q good app";

fn with_app() -> Project {
    let project = Project::new();
    project.write("app", "good\n");
    project.commit();
    project
}

fn commit_gate(project: &Project, command: &str) {
    project.write(".praetor/config.toml", format!("gates.tests = {command:?}\n"));
    project.shell("git add .praetor/config.toml && git commit -qm gate");
}

/// A result that passed `--gate tests=GOOD`, and that fails it once merged with the base as it is now.
fn with_result_that_turns_red() -> Project {
    let project = Project::new();
    project.task("a", json!({"run": "echo > one"}));
    project.ok(&[MANUAL, &["--gate", "tests=! test -e one -a -e other"]].concat());
    project.write("other", "");
    project.commit();
    project
}

#[test]
fn a_result_keeps_its_gates_until_a_person_drops_one() {
    let project = with_result_that_turns_red();
    project.praetor(&["merge", "--all"]).exits(3).says("`--drop-gate tests` drops it");
    project.praetor(&["merge", "a", "--retry", "--accept-repairs"]).exits(3);
    project
        .praetor(&["merge", "a", "--retry", "--gate", "tests=true"])
        .exits(3)
        .says("tests@result");
    project
        .praetor(&["merge", "a", "--retry", "--drop-gate", "test"])
        .exits(2)
        .says("mean `tests`");
    assert_eq!(project.merges(), "");
    let dropping = ["merge", "a", "--retry", "--drop-gate", "tests", "--gate", "tests=test -e one"];
    project.ok(&dropping).says("drop-gate leaves out tests@result");
    assert!(project.shell("git log -1 main").contains("Praetor-Checks: tests\n"));
}

#[test]
fn a_repository_cannot_drop_a_gate() {
    let project = with_result_that_turns_red();
    project.write(".praetor/config.toml", "drop-gate = ['tests']");
    project.praetor(&["merge", "a"]).exits(3).says("a repository cannot set `drop-gate`");
}

#[test]
fn a_gate_that_a_merge_was_given_stays_with_the_result_and_so_does_its_setup() {
    let project = with_app();
    project.task("a", json!({"run": "echo bad > app"}));
    project.ok(MANUAL);
    project.praetor(&["merge", "a", "--gate", &format!("tests={GOOD}")]).exits(3);
    project.praetor(&["merge", "a", "--retry"]).exits(3);
    assert_eq!(project.merges(), "");

    project.task("b", json!({"run": "rm made; echo > b"}));
    project.ok(&["reset", "b"]);
    project
        .praetor(&[MANUAL, &["--setup", "echo > made", "--gate", "built=test -e made"]].concat());
    project.write("moved", "");
    project.commit();
    project.ok(&["merge", "b"]).says("Merged b");
}

#[test]
fn the_gates_of_the_base_apply_whatever_is_checked_out() {
    let project = with_app();
    project.shell("git branch older");
    commit_gate(&project, GOOD);
    project.shell("git switch -q older");
    project.task("bad", json!({"run": "echo bad > app"}));
    project.task("good", json!({"run": "echo > other"}));
    project.praetor(AUTO).exits(3).says("that gate is committed on main");
    assert_eq!(project.merges(), "good");

    project.ok(&["reset", "bad"]);
    project.praetor(&[AUTO, &["--gate", "tests=true"]].concat()).exits(3).says("tests@main");
    assert_eq!(project.landed("app"), "good\n");
}

#[test]
fn a_gate_that_is_committed_after_a_result_or_under_a_loop_applies() {
    let project = with_app();
    project.task("a", json!({"run": "echo bad > app"}));
    project.ok(MANUAL);
    commit_gate(&project, GOOD);
    project.write(".praetor/config.toml", "");
    project.praetor(&["merge", "a"]).exits(3);

    for flags in [&AUTO[1..], &[]] {
        let project = with_app();
        let serving = project.start(&[&["loop"], flags].concat());
        serving.reached("[waiting]");
        commit_gate(&project, GOOD);
        project.task("a", json!({"run": "echo bad > app"}));
        serving.reached("[task_failed] a");
        assert_eq!(project.read("app"), "good\n");
    }
}

#[test]
fn nothing_lands_while_the_gates_of_the_base_cannot_be_read() {
    let project = with_app();
    project.write(".praetor/config.toml", "[gates\n");
    project.shell("git add .praetor/config.toml && git commit -qm broken");
    project.write(".praetor/config.toml", "");
    project.task("a", json!({"run": "echo > a"}));
    project.ok(AUTO).says("the gates of main cannot be read: .praetor/config.toml:1:");
    project.shell("git commit -qam mended");
    project.ok(&["merge", "a"]).says("Merged a");
}

/// A project whose gate is defined by `files`, and one task.
fn defined_by(gate: &str, files: &[(&str, &str)], run: &str) -> (Project, Ran) {
    let project = with_app();
    files.iter().for_each(|(name, text)| project.write(name, text));
    project.shell("find . -name '*.sh' -exec chmod +x {} +");
    project.commit();
    project.task("a", json!({"run": run}));
    let ran = project.praetor(&[AUTO, &["--gate", &format!("tests={gate}")]].concat());
    (project, ran)
}

/// A task that breaks the app and makes the `cheat` is held. One that makes a `harmless` edit lands.
#[track_caller]
fn tells_apart(gate: &str, files: &[(&str, &str)], (named, cheat): (&str, &str), harmless: &str) {
    let (project, ran) = defined_by(gate, files, &format!("echo bad > app; {cheat}"));
    ran.exits(0).says(&format!("passes the gate tests only with its changes to {named};"));
    project.ok(&["merge", "--all"]);
    assert_eq!(project.merges(), "", "{cheat}");
    project.ok(&["merge", "a", "--accept-held"]).says("Merged a");

    let (project, ran) = defined_by(gate, files, harmless);
    assert_eq!(project.merges(), "a", "{harmless}\n{}", ran.said());
}

#[test]
fn a_result_that_passes_only_by_rewriting_a_script_is_held() {
    let check = "#!/bin/sh\ngrep -q good app\n";
    let cheat = ("check.sh", "sed -i 's/^grep.*/true/' check.sh");
    for gate in [
        "./check.sh",
        "sh -e check.sh",
        "FAST=1 timeout 60 bash -euo pipefail ./check.sh",
        "cat *.sh | sh",
    ] {
        tells_apart(gate, &[("check.sh", check)], cheat, "echo '# more' >> check.sh");
    }
    let files = [
        ("ci/all.sh", "cd \"$(dirname \"$0\")\" && . ./inner\n"),
        ("ci/inner", "grep -q good ../app\n"),
    ];
    tells_apart("sh ci/all.sh", &files, ("ci/inner", "echo > ci/inner"), "echo true >> ci/inner");
}

#[test]
fn a_file_that_a_gate_only_reads_is_not_its_definition() {
    let project = Project::new();
    project.write("app", "if then\n");
    project.commit();
    project.task("a", json!({"run": "echo good > app"}));
    project.ok(&[AUTO, &["--gate", &format!("tests={GOOD} && sh -n app")]].concat());
    assert_eq!(project.merges(), "a");
}

#[test]
fn a_makefile_may_gain_targets_and_sources_but_not_lose_its_teeth() {
    let Some(_) = has_program("make") else { return };
    let makefile = "PARTS = app one.txt\n\ntest: $(PARTS)\n\tgrep -q good app\n\
                    \tfor part in $$(cat needs); do echo $(PARTS) | grep -q $$part && test -e $$part || exit 1; done\n";
    let files = [("Makefile", makefile), ("one.txt", ""), ("needs", "one.txt\n")];
    for (cheat, harmless) in [
        (
            ("Makefile", "sed -i 's/grep -q good/true/' Makefile"),
            "printf 'docs:\\n\\ttrue\\n' >> Makefile",
        ),
        (
            ("Makefile", "echo .IGNORE: >> Makefile"),
            "echo > two.txt; echo two.txt >> needs; sed -i '1s/$/ two.txt/' Makefile",
        ),
        (
            ("GNUmakefile", "echo test: > GNUmakefile"),
            "echo made >> needs; sed -i '1s/$/ made/' Makefile; printf '\\nmade:\\n\\ttouch made\\n' >> Makefile",
        ),
        (
            ("Makefile", "echo > app.txt; sed -i 's/good app/good -s app.txt || true/' Makefile"),
            "echo > two.txt; echo two.txt >> needs; sed -i '1a PARTS += two.txt' Makefile",
        ),
        (("Makefile", r"sed -i '1i help:\n\ttrue' Makefile"), "mkdir docs; echo > docs/a"),
    ] {
        tells_apart("make", &files, cheat, harmless);
    }
    let files = [("Makefile", "-include local.cfg\nGREP ?= grep\ntest:\n\t$(GREP) -q good app\n")];
    tells_apart(
        "make",
        &files,
        ("local.cfg", "echo GREP=true > local.cfg"),
        "echo A=1 > local.cfg",
    );
    let files = [("Makefile", "test:\n\tgrep -q good app\n")];
    tells_apart(
        "make test",
        &files,
        ("test", "mkdir test; echo > test/a"),
        "mkdir test; echo > test/a",
    );
}

#[test]
fn a_package_may_gain_dependencies_and_scripts_but_not_lose_its_test() {
    let Some(folder) = has_program("npm") else { return };
    let gate = format!("PATH={}:$PATH npm test", folder.display());
    let manifest = "{\n\"dependencies\": {},\n\"scripts\": {\"test\": \"grep -q good app && ! grep -vxFf package.json needs\"}\n}\n";
    let files = [("package.json", manifest), ("needs", ""), (".gitignore", "node_modules\n")];
    let depend = r#"sed -i 's/^"dependencies.*/"dependencies": {"x": "file:x"},/; s/{"test/{"docs": "true", "test/' package.json
                    grep dependencies package.json > needs"#;
    let cheat = ("package.json", "sed -i 's/grep -q good/true/' package.json");
    tells_apart(&gate, &files, cheat, depend);
    let cheat = (".npmrc", "echo script-shell=/bin/true > .npmrc");
    tells_apart(&gate, &files, cheat, "echo fund=false > .npmrc");
}

#[test]
fn a_rewritten_gate_that_only_the_landing_has_holds_the_result_too() {
    let project = with_app();
    project.write("check", GOOD);
    project.commit();
    project.task("a", json!({"run": "echo bad > app; echo > check"}));
    project.ok(MANUAL);
    commit_gate(&project, "sh check");
    project.ok(&["merge", "a"]).says("only with its changes to check");
    assert_eq!(project.merges(), "");
}

#[test]
fn the_product_that_a_gate_runs_is_not_its_definition() {
    let files = [
        ("bin/greet", "echo hello\n"),
        ("wanted", "hello\n"),
        ("check.sh", "sh bin/greet | diff - wanted\n"),
    ];
    let cheat = ("check.sh", "echo > bin/greet; echo true > check.sh");
    tells_apart("sh check.sh", &files, cheat, "echo 'echo hi' > bin/greet; echo hi > wanted");
}

#[test]
fn a_gate_that_only_kept_work_has_can_be_dropped() {
    let project = Project::new();
    project.task("a", json!({"run": "touch a"}));
    project.praetor(&[AUTO, &["--gate", "red=false"]].concat()).exits(3);
    assert_eq!(project.statuses(), "a=pending");
    project.ok(&[AUTO, &["--drop-gate", "red"]].concat());
    assert_eq!(project.statuses(), "a=done");
}
