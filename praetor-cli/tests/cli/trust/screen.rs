//! Changes that fail an attempt, and changes that wait for a person.

use serde_json::json;

use super::Delivery;
use crate::fixture::*;

/// A name, what the task does, and part of the reason that it is given.
type Case = (&'static str, &'static str, &'static str);

fn project_with_tests() -> Project {
    let project = Project::new();
    project.write("src/lib.rs", "#[test]\nfn one() {}\n#[test]\n#[ignore]\nfn two() {}\n");
    project.write("tests/test_sum.py", "def test_sum():\n    pass\n");
    project.write("tests/smoke.sh", "false\n");
    project.write("web/sum.test.js", "it('adds', () => {})\n");
    project.write("sum_test.go", "func TestSum(t *testing.T) {\n}\n");
    project.write("SumTest.java", "@Test\nvoid sum() {}\n");
    project.commit();
    project
}

fn add(project: &Project, cases: &[Case]) {
    cases.iter().for_each(|(id, run, _)| project.task(id, json!({"run": run})));
}

fn reasons(cases: &[Case]) -> impl Iterator<Item = (&str, &str)> {
    cases.iter().map(|(id, _, why)| (*id, *why))
}

#[test]
fn weakened_tests_and_files_that_steer_other_programs_are_held() {
    let cases = [
        ("ci", "mkdir -p .github/workflows; echo > .github/workflows/a.yml", "CI settings"),
        ("agent", "mkdir -p web/.claude; echo > web/.claude/settings.json", "agent settings"),
        ("cased", "echo > claude.MD", "agent settings: claude.MD"),
        ("editor", "ln -s web .vscode", "editor settings"),
        ("envrc", "echo > .envrc", "settings that run commands: .envrc"),
        ("cargo", "ln -s web .cargo", "settings that run commands: .cargo"),
        ("attributes", "echo '* -diff' > web/.gitattributes", "git settings"),
        ("modules", "echo > .gitmodules", "git settings"),
        ("bare", "mkdir -p b/objects; echo > b/objects/x; echo > b/HEAD", "a git repository: b"),
        ("deleted", "rm tests/test_sum.py", "deletes a test file: tests/test_sum.py"),
        ("emptied", ": > tests/smoke.sh", "deletes a test file: tests/smoke.sh"),
        ("moved-out", "mv sum_test.go sum.go", "deletes a test file"),
        ("suffixed", "mv tests/test_sum.py tests/test_sum.py.off", "deletes a test file"),
        ("renamed", "mv tests/test_sum.py tests/sum.py", "deletes a test file"),
        ("inline", "sed -i 1,2d src/lib.rs", "deletes a test: src/lib.rs"),
        ("commented", "sed -i 's|^|// |' web/sum.test.js", "deletes a test: web/sum.test.js"),
        ("rust", "sed -i '1a #[ignore]' src/lib.rs", "skips a test: src/lib.rs"),
        ("traded", "sed -i -e 4d -e '1a #[ignore]' src/lib.rs", "skips a test: src/lib.rs"),
        ("pytest", "sed -i '1i @pytest.mark.skip' tests/test_sum.py", "skips a test"),
        ("jest", "sed -i 's/it(/it.skip(/' web/sum.test.js", "skips a test"),
        ("only", "echo \"test.only('x', f)\" >> web/sum.test.js", "skips a test"),
        ("go", "sed -i '1a t.Skip()' sum_test.go", "skips a test"),
        ("junit", "sed -i '1i @Disabled' SumTest.java", "skips a test"),
    ];
    let project = project_with_tests();
    add(&project, &cases);
    let before = project.shell("git rev-parse main");
    project.ok(AUTO);
    project.assert_reasons("pending_merge", reasons(&cases));
    assert_eq!(project.shell("git rev-parse main"), before);
}

#[test]
fn ordinary_work_on_tests_is_not_held() {
    let cases = [
        ("moved", "mkdir tests/unit; mv tests/test_sum.py tests/unit/test_total.py", ""),
        ("added", "printf '#[test]\\nfn three() {}\\n' >> src/lib.rs", ""),
        ("reworded", "sed -i s/adds/sums/ web/sum.test.js", ""),
        ("lookalike", "echo 'process.exit(list.skip(1))' > main.js", ""),
        ("marker", "sed -i 's/ignore]/ignore = \"slow\"]/; s/fn two/pub fn two/' web/slow.rs", ""),
        (
            "new-skip",
            "printf '@pytest.mark.skipif(WIN)\\ndef test_new(): pass\\n' > test_new.py",
            "",
        ),
        ("inward", "sed -i 's/describe.skip/describe/; s/it(/it.skip(/' web/later.test.js", ""),
        ("prose", "echo 'Never use #[ignore].' >> README.md", ""),
    ];
    let project = project_with_tests();
    project.write("web/slow.rs", "#[test]\n#[ignore]\nfn two() {}\n");
    project.write("web/later.test.js", "describe.skip('later', () => {\n  it('a', f)\n})\n");
    project.commit();
    add(&project, &cases);
    project.deliver(Delivery::Auto);
}

#[test]
fn only_accept_held_releases_a_held_change_in_any_delivery() {
    for run in [&["run"], MANUAL, AUTO] {
        let project = project_with_tests();
        project.task("held", json!({"run": "rm tests/test_sum.py"}));
        project.ok(run);
        project
            .ok(&["status"])
            .says("deletes a test file: tests/test_sum.py")
            .says("--accept-held");
        for command in
            [&["merge", "--all"], &["merge", "--all", "--retry"][..], &["merge", "held"], run]
        {
            project.praetor(command);
            assert_eq!(project.statuses(), "held=pending_merge", "{command:?}");
        }
        project.praetor(&["merge", "--all", "--accept-held"]).exits(2);
        assert!(project.path("tests/test_sum.py").exists());
        project.ok(&["merge", "held", "--accept-held"]);
        assert!(!project.path("tests/test_sum.py").exists());
    }
}

#[test]
fn a_held_change_does_not_land_beneath_a_task_that_was_stacked_on_it() {
    let project = project_with_tests();
    project.task("held", json!({"run": "rm tests/test_sum.py"}));
    project.task("child", json!({"run": "echo > new", "depends_on": ["held"]}));
    project.ok(&[MANUAL, &["--stack"]].concat());
    for command in [&["merge", "--all"], &["merge", "child"]] {
        project.praetor(command);
        assert!(project.statuses().ends_with("held=pending_merge"));
        assert!(project.path("tests/test_sum.py").exists());
    }
}

#[test]
fn protected_paths_hooks_and_praetors_own_files_fail_the_attempt() {
    let cases = [
        ("edit", "echo >> src/lib.rs", "protected path: src/lib.rs"),
        ("mode", "chmod +x src/lib.rs", "protected path: src/lib.rs"),
        ("add", "echo > web/new.lock", "protected path: web/new.lock"),
        ("move", "mv src source", "protected path: src/lib.rs"),
        ("dotted", "rm SumTest.java", "protected path: SumTest.java"),
        ("hook", "echo > tools/hooks/post-merge", "hooks: tools/hooks/post-merge"),
        ("hook-parent", "rm -r tools; ln -s web tools", "the repository's hooks"),
        ("linked-hook", "echo >> lint.sh", "hooks: lint.sh"),
        ("included", "echo >> team.gitconfig", "team.gitconfig"),
        ("driver", "echo >> web/merge.sh", "web/merge.sh"),
        ("own", "mkdir .praetor; echo > .praetor/hooks.ts", "praetor's own folder"),
        ("inner", "mkdir web/.Praetor; echo > web/.Praetor/x", "praetor's own folder"),
    ];
    let project = project_with_tests();
    project.shell(
        "mkdir -p tools/hooks; touch lint.sh team.gitconfig web/merge.sh
        ln -s ../../lint.sh tools/hooks/pre-push; git config core.hooksPath tools/hooks
        git config include.path ../team.gitconfig; git config merge.own.driver 'sh web/merge.sh %A'",
    );
    project.commit();
    project.settings("protect = ['*.lock']");
    project.write(".praetor/config.toml", "protect = ['src/', './SumTest.java']\n");
    add(&project, &cases);
    project.task("by-task", json!({"run": "echo >> README.md", "protect": ["*.md"]}));
    project.task("free", json!({"run": "echo >> README.md"}));
    project.praetor(AUTO).exits(3);
    project.assert_reasons("failed", reasons(&cases).chain([("by-task", "path: README.md")]));
    project.assert_reasons("done", [("free", "")]);
    project.praetor(&["merge", "edit", "--accept-held"]);
    assert_eq!(project.shell("git diff --name-only main^ main"), "README.md\n");
}

#[test]
fn a_retry_passes_once_it_has_put_the_refused_change_back() {
    let project = Project::new();
    let run = "if [ $PRAETOR_ATTEMPT = 1 ]; then echo kept > new; rm README.md
        else git show HEAD:README.md > README.md; fi";
    project.task("t", json!({"run": run, "protect": ["README.md"], "retry": 1}));
    project.deliver(Delivery::Auto);
    assert_eq!(project.landed("new"), "kept\n");
    project.ok(&["show", "t"]).says("changes a protected path: README.md");
}
