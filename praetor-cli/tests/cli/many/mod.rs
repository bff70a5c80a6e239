//! Many tasks at once: adding them, choosing among them, and the estimate of their run.

mod adding;
mod choosing;
mod estimate;

use praetor_core::{Source, Task};

use crate::fixture::*;

/// The queue's tasks, oldest first.
fn tasks(project: &Project) -> Vec<Task> {
    let (runtime, queue) = (project.runtime(&[]), Source::queue());
    let listed = runtime.status(&queue).unwrap().into_iter();
    let read = |task: praetor_core::TaskStatus| {
        let file = project.read(&format!(".praetor/tasks/{}.md", task.id));
        let (keys, body) = file[4..].split_once("\n---\n\n").unwrap();
        let mut object = serde_json::json!({"id": task.id, "body": body});
        for (key, value) in keys.lines().filter_map(|line| line.split_once(": ")) {
            if ["run", "verify", "paths", "depends_on"].contains(&key) {
                object[key] = serde_json::from_str(value).unwrap_or(value.into());
            }
        }
        Task::from_json(&object).unwrap()
    };
    listed.map(read).collect()
}

fn ids(project: &Project) -> String {
    let listed = project.runtime(&[]).status(&Source::queue()).unwrap();
    listed.iter().map(|task| task.id.as_str()).collect::<Vec<_>>().join(" ")
}

/// Runs praetor with arguments as a shell reads them.
fn typed(project: &Project, line: &str) -> Ran {
    let script = format!("praetor() {{ '{PRAETOR}' \"$@\"; }}; {line}");
    Ran::of(project.command("sh").args(["-c", &script]))
}

#[test]
fn lines_that_are_files_of_a_subfolder_count_from_there() {
    let project = Project::new();
    project.shell("mkdir web; touch index.js web/index.js");
    typed(&project, "cd web; ls | praetor add --each-line - --title T --run 'wc {item}'").exits(0);
    project.ok(&["run", "--dry-run"]).says("wc 'web/index.js'");
}
