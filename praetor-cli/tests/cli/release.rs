//! What each release stored and offered still works. `data/releases/pin.py` records a release, and
//! `.ci/interface/test` compares its libraries and the types of its scripts.

use std::fs;
use std::path::{Path, PathBuf};

use praetor_core::sandbox::Level;
use serde_json::Value;

use crate::fixture::*;
use crate::models::server::{Server, say, shell};

const RELEASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/data/releases");

/// The folder of each recorded release, or none if this host cannot run them.
fn releases() -> Vec<PathBuf> {
    if !has_level(Level::Full) || has_program("python3").is_none() {
        return Vec::new();
    }
    let all = fs::read_dir(RELEASES).unwrap().map(|entry| entry.unwrap().path());
    let releases: Vec<_> = all.filter(|path| path.join("store.sql").exists()).collect();
    assert!(!releases.is_empty());
    releases
}

fn python(script: &str, release: &Path) -> std::process::Command {
    let mut command = std::process::Command::new("python3");
    command.arg("-B").arg(Path::new(RELEASES).join(script)).arg(release);
    command
}

/// The project as the release left it, with its agent `mine` at `server`.
fn restore(release: &Path, server: &Server) -> Project {
    let project = Project::empty();
    Ran::of(python("archive.py", release).arg(project.outside("")).arg(server.url())).exits(0);
    project
}

/// Whether `now` has every key and value of `then`, and every item in the same order.
fn includes(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(key, then)| now.get(key).is_some_and(|now| includes(now, then)))
        }
        (Value::Array(now), Value::Array(then)) => {
            let mut now = now.iter();
            then.iter().all(|then| now.any(|now| includes(now, then)))
        }
        _ => now == then,
    }
}

/// A line's JSON, or else its words.
fn parse(line: &str) -> Value {
    serde_json::from_str(line).unwrap_or_else(|_| line.split_whitespace().collect())
}

#[test]
fn a_released_project_opens_whole() {
    for release in releases() {
        let server = Server::start(100_000);
        let project = restore(&release, &server);
        let reports = fs::read_to_string(release.join("reports.txt"))
            .unwrap()
            .replace("@ROOT@", project.outside("").to_str().unwrap().trim_end_matches('/'))
            .replace("@STATE@", project.state().file_name().unwrap().to_str().unwrap())
            .replace("@MODEL@", &server.url());
        for report in reports.split("==> ").skip(1) {
            let (command, then) = report.split_once('\n').unwrap();
            let now = project.ok(&command.split(' ').collect::<Vec<_>>()).stdout;
            let mut lines = now.lines().map(parse);
            for line in then.lines().filter(|line| !line.is_empty()) {
                let then = parse(line);
                let is_there = lines.any(|now| includes(&now, &then));
                assert!(is_there, "`praetor {command}` has lost\n{line}\nand says\n{now:.20000}");
            }
        }
    }
}

#[test]
fn a_released_project_can_be_finished() {
    for release in releases() {
        let server = Server::start(100_000);
        let project = restore(&release, &server);
        let run = ["run", "--merge-strategy", "auto"];
        let done = || say("RESULT: PASS");

        server.script([shell("echo signed >> rejected.txt"), done()]);
        project.praetor(&run).exits(3);
        let heard = &server.chats()[0].body;
        assert!(heard.contains("42 lines") && heard.contains("Sign it, please."), "{heard}");
        assert_eq!(project.landed("rejected.txt"), "rejected\nsigned\n");
        assert_eq!(
            project.landed("half-1.txt") + &project.landed("half-2.txt"),
            "half-1\nhalf-2\n"
        );

        project.ok(&["answer", "asking", "Take green."]);
        project.shell("touch needed.txt && git add needed.txt && git commit -q -m Add needed.txt");
        project.ok(&["reset", "failed"]);
        server.script([shell("echo green >> asking.txt"), done()]);
        project.praetor(&run).exits(3);
        let heard = &server.chats()[0].body;
        assert!(heard.contains("Which colour?") && heard.contains("Take green."), "{heard}");

        // The release ran it under a flag that forbids this file.
        project
            .shell("echo > forbidden.txt; git add forbidden.txt; git commit -qm No forbidden.txt");
        project.praetor(&["merge", "gated"]).exits(3).says("`--drop-gate flagged`");
        project.shell("git rm -q forbidden.txt; git commit -qm Gone forbidden.txt");
        project.ok(&["merge", "waiting", "stacked", "gated", "--retry"]);
        project.praetor(&["merge", "held"]).says("--accept-held");
        assert!(!project.merges().contains("held"));
        project.ok(&["merge", "held", "--accept-held"]);
        project.shell(
            "cd .praetor/worktrees/conflicting; git merge main; \
             echo purple > colour.txt && git commit -q -a -m Mix",
        );
        project.ok(&["merge", "--retry", "conflicting"]);

        server.script([
            shell("echo two >> two.txt"),
            done(),
            shell("echo three >> three.txt"),
            done(),
        ]);
        project.ok(&["plan", "run", "steps"]);
        project.ok(&["plan", "status", "steps"]).says("3/3");

        assert_eq!(project.read("notes.txt"), "mine\n");
        project.shell("git restore notes.txt");
        project.ok(&["merge", "for-checkout"]);
        assert_eq!(project.read("notes.txt"), "theirs\n");

        let statuses = project.statuses();
        let open: Vec<_> = statuses.split(' ').filter(|it| !it.ends_with("=done")).collect();
        assert_eq!(open, ["cancelled=cancelled"]);
        let merges = project.merges().replace("steps/", "");
        let mut merges: Vec<_> = merges.split(' ').collect();
        merges.sort_unstable();
        assert_eq!(
            merges.join(" "),
            "asking blocked conflicting done failed gated half-landed held one rejected stacked \
             three two waiting"
        );
        for name in "blocked done failed gated held one stacked three two waiting".split(' ') {
            assert_eq!(project.landed(&format!("{name}.txt")), format!("{name}\n"));
        }
        assert_eq!(project.landed("asking.txt"), "asking\ngreen\n");
        assert_eq!(project.landed("colour.txt"), "purple\n");
        assert_eq!(project.shell("git ls-tree main cancelled.txt"), "");
        assert_eq!(project.shell("git status --porcelain -- ':!.praetor'"), " M notes.txt\n");
        project.shell("git fsck --no-dangling");
    }
}

#[test]
#[cfg(feature = "dashboard")]
fn no_command_flag_setting_key_tool_route_or_hook_of_a_release_has_gone() {
    for release in releases() {
        // Not `Ran::of`, whose patience is meant for one command, while this runs some thousands.
        let checked = python("surface.py", &release).arg(PRAETOR).output().unwrap();
        assert!(checked.status.success(), "{}", String::from_utf8_lossy(&checked.stderr));
    }
}
