//! The `pty` and `tmux` runners.

use praetor_core::sandbox::Level;
use serde_json::json;

use crate::fixture::*;

#[test]
fn pty_gives_commands_and_checks_a_terminal_on_which_nothing_waits() {
    for level in confining_levels() {
        let project = Project::new();
        project.settings(&format!("sandbox = '{level}'\n"));
        let outside = project.outside("home/written");
        let reopened = if level == Level::Full { "echo reopened > /dev/stderr" } else { "true" };
        let script = |own: &str, other: &str| {
            format!(
                "{}; {}; test -t 1 && test -t 2 && stty size <&2 && git log && ! read line \
                 && ! read line <&2 && ! touch {} && {reopened} && seq 20000",
                project.signal(own),
                project.await_signal(other),
                outside.display()
            )
        };
        project.task("a", json!({"run": script("a", "b"), "verify": "test -t 1"}));
        project.task("b", json!({"run": script("b", "a")}));
        project.ok(&[AUTO, &["--runner", "pty"]].concat());
        let log = project.read(".praetor/logs/a.log");
        assert!(log.contains("40 120\n") && log.contains("\n19999\n20000\n"), "{log:.2000}");
        assert_eq!(log.contains("reopened\n"), level == Level::Full);
        assert!(!outside.exists());
        project.shell(&format!("touch {}", outside.display()));

        project.task("c", json!({"run": "test -t 1"}));
        project.praetor(&["run"]).exits(3);
    }
}

/// A project whose tmux has a socket of its own, and ends with the test.
struct Private(Project);

impl Private {
    fn new() -> Option<Self> {
        let folder = has_program("tmux")?;
        let mut project = Project::new();
        project.set("TMUX_TMPDIR", project.outside("home"));
        let path = project.shell("echo $PATH");
        project.set("PATH", format!("{}:{}", path.trim_end(), folder.display()));
        Some(Self(project))
    }

    fn tmux(&self, args: &str) -> String {
        self.0.shell(&format!("tmux {args} 2>/dev/null; true"))
    }

    /// The window that shows `text`, and all that it shows.
    #[track_caller]
    fn showing(&self, text: &str) -> (String, String) {
        let find = || {
            let panes = self.tmux("list-panes -a -F '#{pane_id}'");
            let screen =
                |pane: &str| (pane.into(), self.tmux(&format!("capture-pane -pJ -t {pane}")));
            panes.lines().map(screen).find(|(_, screen): &(String, String)| screen.contains(text))
        };
        eventually(text, || find().is_some());
        find().unwrap()
    }
}

impl Drop for Private {
    fn drop(&mut self) {
        self.tmux("kill-server");
    }
}

#[test]
fn tmux_shows_each_session_live_and_cleaned_in_a_window_that_closes_with_the_run() {
    let Some(private) = Private::new() else { return };
    let project = &private.0;
    for id in ["a", "b"] {
        let print = format!(r"printf '%s-says \033]2;title\007語\n' {id}");
        project.task(id, json!({"run": format!("{print}; {}", project.pause(id))}));
    }
    let last = format!("echo c-$((1 + 1)); {}", project.pause("c"));
    project.task("c", json!({"run": last, "depends_on": ["a"]}));
    let flags = "run --runner tmux --tmux-session my.work --max-parallel 2 --merge-strategy auto";
    let run = project.start(&flags.split(' ').collect::<Vec<_>>());
    let [(a, screen), (b, _)] = ["a-says \\", "b-says \\"].map(|text| private.showing(text));
    assert!(
        screen.contains("== a: attempt 1") && screen.contains(r"\x1b]2;title\x07語"),
        "{screen}"
    );
    assert_ne!(a, b);
    assert_eq!(private.tmux("list-windows -a -F '#S'"), "my_work\nmy_work\n");

    // Closing a window costs its task nothing, and a session's next task follows in its window.
    private.tmux(&format!("kill-pane -t {b}"));
    project.resume("a");
    assert_eq!(private.showing("c-2").0, a);
    ["b", "c"].into_iter().for_each(|id| project.resume(id));
    run.finish().exits(0).says("tmux attach -t my_work");
    assert_eq!(project.statuses(), "a=done b=done c=done");
    eventually("the windows' end", || private.tmux("list-windows -a").is_empty());
}

#[test]
fn a_plan_gets_windows_too() {
    let Some(private) = Private::new() else { return };
    let project = &private.0;
    let gate = format!("echo gate-$((1 + 1)); {}", project.pause("gate"));
    let plan = json!({
        "name": "p",
        "settings": {"agents": {"executor": {"agent": "mock"}, "reviewer": {"agent": "none"}}},
        "quality": {"required": ["tests"], "commands": {"tests": gate}},
        "tasks": [{"id": "TASK 1", "title": "t", "acceptance": ["a"]}],
    });
    project.write("../plan.json", plan.to_string());
    let run = project.start(&["plan", "run", "../plan.json", "--runner", "tmux"]);
    assert!(private.showing("gate-2").1.contains("The mock agent changed nothing."));
    project.resume("gate");
    run.finish().exits(0).says("tmux attach -t praetor-repo-");
}

#[test]
fn a_killed_run_leaves_no_window_and_the_users_own_stay() {
    let Some(private) = Private::new() else { return };
    let project = &private.0;
    private.tmux("new-session -d -s mine -n own cat");
    project.task("a", json!({"run": format!("echo a-$((1 + 1)); {}", project.pause("a"))}));
    let run = project.start(&["run", "--runner", "tmux", "--tmux-session", "mine"]);
    private.showing("a-2");
    run.kill();
    eventually("the window's end", || private.tmux("list-windows -a -F '#W'") == "own\n");
}

#[test]
fn without_tmux_that_runner_starts_nothing() {
    let mut project = Project::new();
    project.task("a", json!({"run": "true"}));
    project.set("PATH", "/nowhere");
    project.praetor(&["run", "--runner", "tmux"]).exits(1).says("install tmux");
    assert_eq!(project.statuses(), "a=pending");
}
