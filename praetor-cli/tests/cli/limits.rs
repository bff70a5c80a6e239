//! Input past a limit is refused by name, in little memory.
//!
//! The limits on a result are in `trust::import`, a script's in `scripts`, a line's in
//! `praetor-agents`, and a log's in `praetor-core`.

use std::fs::File;

use praetor_core::{Source, Task};
use serde_json::json;

use crate::fixture::{PRAETOR, Project, Ran};

/// Runs a shell command, in which `praetor` has 1 GiB of address space.
fn capped(project: &Project, line: &str) -> Ran {
    let script = format!(r#"praetor() {{ ulimit -v 1048576; "$0" "$@"; }}; {line}"#);
    // glibc would set 64 MiB of addresses aside for each thread.
    Ran::of(project.command("sh").args(["-c", &script, PRAETOR]).env("MALLOC_ARENA_MAX", "2"))
}

fn sparse(project: &Project, name: &str, bytes: u64) {
    File::create(project.path(name)).unwrap().set_len(bytes).unwrap();
}

#[test]
fn a_task_file() {
    let project = Project::new();
    for bytes in [(8 << 20) + 1, 1 << 36] {
        sparse(&project, ".praetor/tasks/a.md", bytes);
        capped(&project, "praetor status").exits(1).says("a.md").says("limit of 8 MiB");
    }
    for (front_matter, limit) in [
        ("id: a\n".repeat(1_300_000), "limit of 250000 values"),
        (format!("depends_on: {}\n", "b,".repeat(4_000_000)), "limit of 200000 tasks"),
    ] {
        project.write(".praetor/tasks/a.md", format!("---\n{front_matter}---\n"));
        capped(&project, "praetor status").exits(1).says("a.md").says(limit);
    }
}

#[test]
fn standard_input() {
    let project = Project::new();
    for command in ["add --title a --body -", "exec --agent mock", "plan create --no-agent"] {
        // Cut short and trimmed, this would fit.
        let line = format!("{{ echo a; yes ' '; }} | praetor {command}");
        capped(&project, &line).exits(1).says("standard input is over the limit of 8 MiB");
    }
}

#[test]
fn the_files_in_a_prompt() {
    let project = Project::new();
    project.write("large", vec![b'x'; 5 << 20]);
    project.write("larger", vec![b'x'; (8 << 20) + 1]);
    project.commit();
    project.task("many", json!({"agent": "mock", "context_files": vec!["large"; 1000]}));
    project.task("one", json!({"agent": "mock", "context_files": ["larger"]}));
    let refusal = "failed: the prompt is over the limit of 8 MiB";
    let ran = capped(&project, "praetor run").exits(3);
    ran.says(&format!("many {refusal}")).says(&format!("one {refusal}"));

    // Under a budget the files give way instead.
    project.ok(&["reset", "many", "one"]);
    let ran = capped(&project, "praetor run --executor-prompt-chars 100000").exits(0);
    ran.says("many: the executor's prompt was cut to its budget: context_files");
}

#[test]
fn a_plan() {
    let project = Project::new();
    sparse(&project, "p.json", (256 << 20) + 1);
    for verb in ["status", "show"] {
        capped(&project, &format!("praetor plan {verb} p.json")).exits(1).says("limit of 256 MiB");
    }
    project.write("p.json", format!("{{\"tasks\":\n[{}]}}", "{\"id\":0},".repeat(4_000_000)));
    let ran = capped(&project, "praetor plan status p.json").exits(1);
    ran.says("limit of 200000 items").says("p.json:2:1");
    project.write("p.json", "[".repeat(10_000_002));
    capped(&project, "praetor plan status p.json").exits(1).says("limit of 10000000 values");
}

#[test]
fn the_tasks_of_a_graph() {
    let endless = std::iter::repeat(Task::new("a", "").unwrap());
    assert!(Source::tasks("many", endless).unwrap_err().message().contains("limit of 200000"));

    // Links are far quicker to make than files.
    let project = Project::new();
    let name = |number: u32| project.path(&format!(".praetor/tasks/{number}.md"));
    for number in 0..=200_000 {
        match number % 30_000 {
            0 => std::fs::write(name(number), "A task.").unwrap(),
            rest => std::fs::hard_link(name(number - rest), name(number)).unwrap(),
        }
    }
    capped(&project, "praetor status").exits(1).says("limit of 200000 tasks");
}

#[test]
fn a_deeply_nested_script_is_refused_by_every_command_that_loads_it() {
    let project = Project::new();
    project.task("a", json!({"run": project.signal("ran")}));
    project.write(".praetor/hooks.ts", format!("// deep\n{}", "(".repeat(1_000_000)));
    project.praetor(&["run"]).exits(1).says("hooks.ts:2:").says("limit of 2000 levels");
    project.ok(&["status"]).says("limit of 2000 levels");
    assert_eq!(project.signal_count("ran"), 0);
}
