//! A runtime that stays up, and steering it from another process.

use std::fs::File;
use std::io::Write;

use serde_json::{Value, json};

use crate::fixture::*;
use crate::processes::{detach, is_alive};

/// A loop that never looks by itself, so that whatever it does, something woke it.
pub(crate) fn serve(project: &Project, flags: &[&str]) -> Running {
    let running = project.start(&[&["loop", "--poll-interval", "3600"], flags].concat());
    running.reached("[drain_started]");
    running
}

#[track_caller]
pub(crate) fn settles(project: &Project, statuses: &str) {
    eventually(statuses, || project.statuses() == statuses);
}

#[track_caller]
pub(crate) fn stop(running: Running) -> Ran {
    running.interrupt();
    running.finish().exits(0)
}

pub(crate) fn runtime(project: &Project) -> Value {
    serde_json::from_str(&project.ok(&["status", "--runtime", "--json"]).stdout).unwrap()
}

/// `status` without what differs from run to run.
pub(crate) fn screen(project: &Project) -> String {
    let text = project.ok(&["status"]).stdout;
    let revision = project.shell("git rev-parse main");
    let is_number = |word: &str| word.parse::<u32>().is_ok();
    let lines = text.lines().map(|line| {
        let mut words: Vec<_> = line.split(' ').collect();
        words.retain(|word| !word.strip_suffix('m').is_some_and(is_number));
        for at in 0..words.len() {
            if words[at].strip_suffix('s').is_some_and(is_number) {
                words[at] = "[time]";
            } else if words.get(at + 1) == Some(&"tok/s") {
                words[at] = "[rate]";
            }
        }
        words.join(" ").replace(&revision[..7], "[main]") + "\n"
    });
    lines.collect()
}

#[test]
fn a_loop_takes_new_and_mended_tasks_while_others_run() {
    let project = Project::new();
    project.write(".praetor/tasks/broken.md", "---\nverfy: x\n---\n");
    let running = serve(&project, &AUTO[1..]);
    running.reached("[waiting]");
    running.reached("broken.md:2:1");
    project.task("slow", json!({"run": format!("{}; touch slow", project.pause("slow"))}));
    project.reached("slow");
    project.task("child", json!({"run": "touch child", "depends_on": ["broken"]}));
    running.reached("unknown task `broken`");
    project.task("quick", json!({"run": "touch quick"}));
    settles(&project, "quick=done slow=running");
    project.ok(&["status"]).says("warning:").says("verfy");

    project.task("broken", json!({"run": "touch mended"}));
    settles(&project, "broken=done child=done quick=done slow=running");
    // Ctrl-C lets the task under way finish.
    running.interrupt();
    running.reached("letting running tasks finish");
    project.resume("slow");
    let said = running.finish().exits(0).stderr;
    assert_eq!(project.merges(), "quick broken child slow");
    assert_eq!(said.matches("broken.md:2:1").count(), 1, "{said}");
    let own: Vec<_> = said.lines().filter(|it| it.starts_with('[') && it.ends_with(']')).collect();
    assert_eq!(
        own.join(" "),
        "[drain_started] [drain_finished] [drained] [waiting] [wake] [drain_started] \
         [drain_finished] [stopping]"
    );
    assert_eq!(runtime(&project)["runtime"], Value::Null);
}

#[test]
fn a_file_that_is_still_being_written_does_not_start() {
    let project = Project::new();
    let running = serve(&project, &AUTO[1..]);
    running.reached("[waiting]");
    let mut file = File::create(project.path(".praetor/tasks/half.md")).unwrap();
    file.write_all(b"---\nrun: touch too-early\n---\n").unwrap();
    project.task("whole", json!({"run": "true"}));
    // It stays open and changing until another task has started.
    eventually("the other task", || {
        file.write_all(b"\n").unwrap();
        project.read(".praetor/tasks/whole.md").contains("status:")
    });
    project.task("half", json!({"run": "touch right"}));
    drop(file);
    settles(&project, "half=done whole=done");
    stop(running);
    assert!(project.path("right").exists() && !project.path("too-early").exists());
}

#[test]
fn once_ends_by_itself_and_bad_input_is_refused() {
    let project = Project::new();
    project.task("a", json!({"run": "true"}));
    project.ok(&["loop", "--once"]).says("[drained]").omits("[waiting]").says("1 done");
    for interval in ["0", "nan", "soon"] {
        project.praetor(&["loop", "--poll-interval", interval]).exits(2).says("above 0");
    }
    project.praetor(&["pause"]).exits(1).says("no runtime is up");
    project.praetor(&["cancel", "a"]).exits(1).says("done already");
    project.praetor(&["cancel", "b"]).exits(1).says("there is no task `b`");
    project.praetor(&["tell", "a", "hi"]).exits(1).says("no agent to tell");
    project.praetor(&["tell", "a", " "]).exits(2).says("empty");
    project.praetor(&["answer", "a", "yes"]).exits(1).says("waits for no answer");
    project.praetor(&["accept", "a"]).exits(1).says("no open proposal");
}

#[test]
fn cancel_ends_one_tasks_processes_and_no_others() {
    for step in ["run", "verify"] {
        let project = Project::new();
        let mut doomed = json!({"run": "touch doomed", "retry": 3});
        doomed[step] = format!("touch doomed; {}; {}", detach(&project), project.pause("a")).into();
        project.task("a", doomed);
        project.task("b", json!({"run": format!("{}; touch b", project.pause("b"))}));
        let run = project.start(AUTO);
        ["a", "b"].into_iter().for_each(|name| project.reached(name));
        assert!(is_alive(&project));
        match step {
            "run" => drop(project.ok(&["cancel", "a"]).says("Cancelled a (was: running)")),
            _ => drop(project.shell("sed -i.old 's/running/cancelled/' .praetor/tasks/a.md")),
        }
        eventually("the descendant's end", || !is_alive(&project));
        project.resume("b");
        run.finish().exits(0);
        assert_eq!((&*project.statuses(), &*project.merges()), ("a=cancelled b=done", "b"));
        assert_eq!(project.signal_count("a"), 1);
        project.ok(&["diff", "a"]).says("doomed");
    }
}

#[test]
fn cancel_keeps_results_in_the_merge_queue_from_landing() {
    let project = Project::new();
    // The check waits only on a merged tree, which has the user's later commit.
    let verify = format!("if [ -e later ]; then {}; fi", project.pause("merging"));
    project.task("a", json!({"run": format!("touch a; {}", project.pause("a")), "verify": verify}));
    project.task("b", json!({"run": format!("touch b; {}", project.pause("b"))}));
    let running = serve(&project, &AUTO[1..]);
    ["a", "b"].into_iter().for_each(|name| project.reached(name));
    project.write("later", "");
    project.commit();
    project.resume("a");
    project.reached("merging");
    project.resume("b");
    eventually("both in line", || runtime(&project)["runtime"]["merge_queue"] == json!(["a", "b"]));
    project.ok(&["cancel", "b"]);
    project.ok(&["cancel", "a"]);
    running.reached("[waiting]");
    stop(running);
    assert_eq!((&*project.statuses(), &*project.merges()), ("a=cancelled b=cancelled", ""));
}

#[test]
fn a_paused_run_starts_nothing_and_stays_up_until_it_is_resumed() {
    let project = Project::new();
    project.task("a", json!({"run": project.pause("a")}));
    project.task("b", json!({"run": project.signal("b"), "depends_on": ["a"]}));
    let run = project.start(AUTO);
    project.reached("a");
    project.ok(&["pause"]);
    project.resume("a");
    settles(&project, "a=done b=pending");
    project.ok(&["status"]).says("runtime         paused").says("the run is paused");
    assert_eq!(project.signal_count("b"), 0);
    project.ok(&["resume"]);
    run.finish().exits(0).says("2 done");
}

#[test]
fn max_pending_holds_work_back_until_a_result_is_merged() {
    let project = Project::new();
    project.task("a", json!({"run": "touch a"}));
    project.task("b", json!({"run": "touch b"}));
    let running = serve(&project, &["--isolation", "worktree", "--max-pending", "1"]);
    running.reached("[task_pending_merge] a");
    running.reached("[waiting]");
    assert_eq!(project.statuses(), "a=pending_merge b=pending");
    project.ok(&["status"]).says("max-pending (1) is reached");
    project.ok(&["merge", "a"]);
    settles(&project, "a=done b=pending_merge");
    stop(running);
}

#[test]
fn a_followed_log_comes_as_it_is_written_and_ends_with_its_task() {
    let project = Project::new();
    project.task("a", json!({"run": format!("echo first; {}; printf last", project.pause("a"))}));
    let follower = project.start(&["logs", "a", "--follow"]);
    let run = project.start(&["run"]);
    follower.reached("first");
    let watcher = project.start(&["status", "--watch"]);
    watcher.reached("1 active");
    project.resume("a");
    run.finish().exits(0).omits("\x1b");
    watcher.reached("1 task: 1 done");
    assert_eq!(follower.finish().exits(0).stdout, project.ok(&["logs", "a"]).says("last").stdout);
}

#[test]
fn thousands_of_tasks_are_shortened_to_those_that_matter() {
    let project = Project::new();
    (0..2000).for_each(|n| project.task(&format!("t{n}"), json!({"status": "done"})));
    project.task("zebra", json!({"status": "failed"}));
    let short = project.ok(&["status"]).says("zebra").says("and 1971 more").says("2000 done");
    assert!(short.stdout.lines().count() < 40);
}

#[test]
fn a_terminal_gets_live_lines_and_totals() {
    if has_program("script").is_none() {
        return;
    }
    let mut project = Project::new();
    project.set("TERM", "xterm");
    project.set("NO_COLOR", "1");
    project.task("a-task-with-a-long-name", json!({"run": project.pause("a")}));
    let command = format!("stty cols 60 rows 20; {PRAETOR} run");
    let run = Running::start(project.command("script").args(["-qec", &command, "/dev/null"]));
    run.reached("  session-01    run       a-task-wit…  execute");
    run.reached("────────── 0/1 · ");
    project.resume("a");
    let ran = run.finish().exits(0).omits("\x1b[0m").says("A\x1b[J");
    let frame = ran.stdout.split("\x1b[J").find(|frame| frame.contains("execute")).unwrap();
    let lines = frame.lines().filter(|line| line.contains("session-01") || line.contains("──"));
    let is_time = |word: &str| word.starts_with(char::is_numeric) && word.ends_with('s');
    let timeless = lines.map(|line| {
        let words = line.trim_end().split(' ').map(|word| if is_time(word) { "…" } else { word });
        words.collect::<Vec<_>>().join(" ")
    });
    insta::assert_snapshot!(timeless.collect::<Vec<_>>().join("\n"));
    ran.says("delivered       a-task-with-a-long-name").says("cost            $0 · 0 tokens");
}
