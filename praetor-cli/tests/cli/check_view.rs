//! What git shows to a check, and what checks leave for one another.

use serde_json::json;

use crate::fixture::*;

/// A project with a script that parses, the gate `syntax`, a task that breaks a script and one that
/// adds a sound one.
fn with_gate(gate: &str) -> Project {
    let project = Project::new();
    project.write("old.sh", "true\n");
    project.commit();
    project.write(".praetor/config.toml", format!("[gates]\nsyntax = {gate}\n"));
    project.task("bad", json!({"run": "echo 'if then' > broken.sh"}));
    project.task("good", json!({"run": "echo true > fine.sh"}));
    project
}

/// A gate's command that parses each file which `list` prints.
fn parsing(list: &str) -> String {
    format!("{:?}", format!("for file in $({list}); do sh -n $file || exit 1; done"))
}

#[track_caller]
fn only_the_sound_one_lands(gate: &str) -> Ran {
    let project = with_gate(gate);
    let ran = project.praetor(AUTO).exits(3);
    assert_eq!(project.statuses(), "bad=failed good=done", "{gate}\n{}", ran.said());
    ran
}

#[test]
fn a_gate_written_for_ci_sees_the_changed_files() {
    for range in ["main...HEAD", "origin/main...HEAD", "HEAD~1 HEAD", "origin/HEAD HEAD", "main"] {
        only_the_sound_one_lands(&parsing(&format!("git diff --name-only {range}")))
            .omits("more than once");
    }
    only_the_sound_one_lands(&parsing("git diff --name-only $(git merge-base main HEAD) HEAD"));
}

#[test]
fn a_gate_written_for_staged_changes_sees_them() {
    for list in [
        "git diff --cached --name-only",
        "git diff --name-only HEAD",
        "git status --porcelain | cut -c4-",
        "git diff-index --cached --name-only $(git rev-parse HEAD) --",
        "git diff --staged --quiet || ls *.sh",
        "git diff HEAD | sed -n 's,^+++ b/,,p'",
        "env -i PATH=$PATH HOME=$HOME git diff --cached --name-only",
        "env -i PATH=$PATH git diff --cached --name-only",
        "git status --porcelain -- '*.sh' | cut -c4-",
        "HOME=/ git -c safe.directory='*' diff --cached --name-only",
    ] {
        only_the_sound_one_lands(&parsing(list)).says(r#"`view = "staged"`"#);
    }
}

#[test]
fn a_gate_that_mixes_the_two_or_names_the_wrong_one_passes_on_neither() {
    only_the_sound_one_lands(&parsing("git status >&2; git diff --name-only main...HEAD"));
    let for_ci = parsing("git diff --name-only main...HEAD");
    only_the_sound_one_lands(&format!("{{ run = {for_ci}, view = 'staged' }}"));
}

#[test]
fn a_gate_that_names_its_view_runs_once() {
    let project = Project::new();
    let gate = format!("{}; git diff --cached --name-only | grep -q new", project.signal("gate"));
    project.write(
        ".praetor/config.toml",
        format!("gates.hook = {{ run = '{gate}', view = 'staged' }}"),
    );
    project.task("a", json!({"run": "echo > new"}));
    project.ok(AUTO);
    assert_eq!(project.signal_count("gate"), 1);
    project.write(".praetor/config.toml", "gates.hook = { run = 'true', view = 'stage' }");
    project.praetor(AUTO).exits(1).says("config.toml:1:7").says("did you mean `staged`?");
}

#[test]
fn the_result_is_a_commit_on_its_branch_with_a_clean_status() {
    let project = Project::new();
    project.shell("git tag v1; git branch develop");
    let verify = "test $(git branch --show-current) = praetor/a && test -z \"$(git status --porcelain)\" \
                  && git diff --quiet HEAD && git show HEAD:a && test $(git describe --tags main) \
                  && test $(git rev-parse main) = $(git rev-parse origin/main) && git rev-parse develop \
                  && test $(git symbolic-ref --short refs/remotes/origin/HEAD) = origin/main";
    project.task("a", json!({"run": "echo > a", "verify": verify}));
    project.ok(MANUAL);
    project.write("moved", "");
    project.commit();
    project.ok(&["merge", "a"]).says("Merged a");
}

#[test]
fn a_gate_that_demands_a_clean_status_still_catches_what_a_formatter_changes() {
    for clean in ["test -z \"$(git status --porcelain)\"", "git diff --exit-code HEAD"] {
        let project = Project::new();
        project.write("text", "tidy\n");
        project.commit();
        project.task("bad", json!({"run": "echo 'tidy ' > text"}));
        project.task("good", json!({"run": "echo > other"}));
        let gate = format!("format=sed -i 's/ $//' text; {clean}");
        project.praetor(&[AUTO, &["--gate", &gate]].concat()).says(r#"`view = "committed"`"#);
        assert_eq!(project.statuses(), "bad=failed good=done", "{clean}");
    }
}

#[test]
fn a_check_that_names_an_unknown_revision_does_not_pass_on_nothing() {
    let project = with_gate(&parsing("git diff --name-only trunk...HEAD"));
    project.praetor(AUTO).exits(3).says("git does not know a revision that it names");
    assert_eq!(project.merges(), "");
    only_the_sound_one_lands(&parsing(
        "git diff --name-only trunk...HEAD || git diff --name-only main...HEAD",
    ));
}

#[test]
fn what_a_test_asks_of_its_own_repository_is_not_a_question_about_the_result() {
    let project = Project::new();
    let own = "cd $(mktemp -d); git init -q; git status; git diff --cached; git diff x...y; true";
    project
        .task("a", json!({"run": "echo > a", "verify": format!("{}; {own}", project.signal("a"))}));
    project.ok(AUTO);
    assert_eq!(project.signal_count("a"), 1);
}

#[test]
fn no_check_sees_what_another_left() {
    for place in ["marker", "ignored", "$HOME/marker", "${TMPDIR:-/tmp}/marker"] {
        let project = Project::new();
        project.write(".gitignore", "ignored\n");
        project.commit();
        project.task(
            "a",
            json!({"run": "echo > a", "verify": format!("touch {place} && test -f {place}")}),
        );
        let gate = format!("needs=test -f {place}");
        project.praetor(&[AUTO, &["--gate", &gate]].concat()).exits(3).says("needs (`test");
    }
}

#[test]
fn a_pass_is_forgotten_when_something_that_it_depended_on_changes() {
    for (check, change) in [
        ("grep good node_modules/dep/index.js", "echo evil > node_modules/dep/index.js"),
        ("grep good web/node_modules/index.js", "echo evil > web/node_modules/index.js"),
        ("grep good .env.test", "echo evil > .env.test"),
        ("tool", "echo 'exit 1' >> ../bin/tool"),
        ("git rev-parse v1", "git tag -d v1"),
    ] {
        let mut project = Project::new();
        project.settings("copy = ['.env.test']");
        project.write(".gitignore", "node_modules\n.env.test\n");
        for name in ["package.json", "web/package.json"] {
            project.write(name, "{}");
        }
        for name in ["node_modules/dep/index.js", "web/node_modules/index.js", ".env.test"] {
            project.write(name, "good\n");
        }
        project.write("../bin/tool", "#!/bin/sh\n");
        let path = project.shell("chmod +x ../bin/tool; printf %s \"$PATH\"");
        project.set("PATH", format!("{}:{path}", project.outside("bin").display()));
        project.commit();
        project.shell("git tag v1; git branch same");
        let verify = format!("{}; {check}", project.signal("checked"));
        for id in ["a", "b"] {
            project.task(id, json!({"run": format!("echo > {id}"), "verify": verify}));
        }
        project.ok(MANUAL);
        if !check.starts_with("git") {
            project.ok(&["merge", "a", "--base-branch", "same"]);
            assert_eq!(project.signal_count("checked"), 2, "{check}");
        }
        project.shell(change);
        project.praetor(&["merge", "b"]).exits(3);
        assert_eq!(project.merges(), "", "{check}");
    }
}

#[test]
fn a_gate_that_demands_generated_files_to_be_current_lets_current_ones_pass() {
    for clean in [
        "test -z \"$(git status --porcelain gen)\"",
        "git diff --exit-code HEAD -- gen/out",
        "git diff --exit-code && git status -s && git log --oneline main..HEAD | grep .",
    ] {
        let project = Project::new();
        project.shell("mkdir gen; echo 1 | tee source gen/out");
        project.commit();
        project.task("bad", json!({"run": "echo 3 > source"}));
        project.task("good", json!({"run": "echo 2 | tee source gen/out"}));
        project.praetor(
            &[MANUAL, &["--gate", &format!("current=cp source gen/out; {clean}")]].concat(),
        );
        assert_eq!(project.statuses(), "bad=failed good=pending_merge", "{clean}");
    }
}
