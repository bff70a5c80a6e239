//! A crash at every durable step of a small graph, in each delivery.

use std::path::Path;

use serde_json::json;

use crate::fixture::*;

pub(crate) const KILLED: i32 = 75;
pub(crate) const CANNOT_TRACE: i32 = 77;

/// A folder with the program `crash_at`.
pub(crate) fn tracer() -> Project {
    let tools = Project::empty();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/crash_at.c");
    let compiled =
        std::process::Command::new("cc").arg(source).arg("-o").arg(tools.path("crash_at")).status();
    assert!(compiled.unwrap().success());
    tools
}

/// Two tasks that append, so that doing or delivering one twice would show. The user has edits too.
/// `merge` lands the two as one batch.
fn graph() -> Project {
    let project = Project::new();
    project.shell("for name in list old mine; do echo start > $name; done");
    project.commit();
    project
        .shell("echo staged >> mine; git add mine; echo unstaged >> mine; echo mine > untracked");
    let first = "echo a >> list; rm old; mkdir new; echo a >> new/a";
    project.task("a", json!({"run": first, "verify": "test -s new/a"}));
    project.task("b", json!({"run": "echo b >> list", "depends_on": "a"}));
    project
}

/// Crashes `command` at its first step, its second, and so on until it has no more. One restart in
/// three crashes as well, at a seeded step, and every other one has stale tasks reset first.
/// The steps take turns at the two merge methods.
fn crash_everywhere(prepare: &[&str], command: &[&str], lands: bool) {
    let tools = tracer();
    let mut random = fastrand::Rng::with_seed(1);
    for step in 1_u32.. {
        let project = graph();
        let squashes = step.is_multiple_of(2) == prepare.is_empty();
        project.settings(if squashes { "merge-method = 'squash'" } else { "" });
        if !prepare.is_empty() {
            project.ok(prepare);
        }
        let crash = |step: u32| {
            let mut tracer = project.command(tools.path("crash_at"));
            Ran::of(tracer.args([&step.to_string(), PRAETOR]).args(command))
        };
        let first = crash(step);
        if first.code == Some(CANNOT_TRACE) {
            skip("this host does not let a process trace its child");
            return;
        }
        let second = (random.u8(..3) == 0).then(|| crash(random.u32(1..=step)).said());
        if random.bool() {
            project.ok(&["reset", "--all-stale"]);
        }
        let last = project.praetor(command);
        let story = format!(
            "step {step}\n{}\nthen\n{}\nthen\n{}",
            first.said(),
            second.unwrap_or_default(),
            last.said()
        );

        assert_eq!((last.code, project.statuses()), (Some(0), "a=done b=done".into()), "{story}");
        let files = project.shell(
            "cat list new/a mine untracked | xargs; git show :mine | xargs; ls -A . new | xargs",
        );
        let expected = "start a b a start staged unstaged mine\nstart staged\n\
                        .: .git .praetor README.md list mine new untracked new: a\n";
        assert_eq!(files, expected, "{story}");
        assert_eq!(project.landings(), if lands { "a b" } else { "" }, "{story}");
        assert_eq!(project.merges().is_empty(), squashes || !lands, "{story}");
        let changed = project
            .shell("git fsck --no-dangling >&2 && git status --porcelain -uno | cut -c4- | xargs");
        assert_eq!(changed, if lands { "mine\n" } else { "list mine old\n" }, "{story}");
        let mirrored = project.shell("grep -l 'status: done' .praetor/tasks/* | wc -l");
        assert_eq!(mirrored, "2\n", "{story}");
        if first.code != Some(KILLED) {
            first.exits(0);
            let moves = project.shell("git reflog main | wc -l");
            assert!(prepare.is_empty() || moves == "3\n", "the merge was no batch");
            assert!(step > 20, "only {step} steps were seen");
            return;
        }
    }
}

#[test]
fn an_automatic_run_lands_each_task_exactly_once() {
    crash_everywhere(&[], AUTO, true);
}

#[test]
fn a_merge_lands_each_task_exactly_once() {
    crash_everywhere(&["run", "--max-parallel", "2", "--stack"], &["merge", "--all"], true);
}

#[test]
fn one_session_applies_each_task_exactly_once() {
    crash_everywhere(&[], &["run"], false);
}
