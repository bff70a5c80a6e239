//! Which item is marked done in a file that has changed since the import.

use serde_json::{Value, json};

use crate::Folder;

/// Imports the first item of `before`, and marks it once the file holds `after`. Returns the places of
/// the items that are then finished.
fn marked(name: &str, before: &str, after: &str) -> Vec<usize> {
    let folder = Folder::with(&[(name, before)]);
    let first = folder.list(".").tasks.remove(0);
    folder.write(name, after);
    let is_marked = folder.finish_item(&first);
    let tasks = folder.list(".").tasks;
    let done: Vec<_> =
        (0..tasks.len()).filter(|it| tasks[*it].status == praetor_core::Status::Done).collect();
    assert_eq!(is_marked, !done.is_empty());
    done
}

#[test]
fn a_checklists_item_is_not_taken_for_another_with_its_text() {
    let (web, api, twice) =
        ("# Web\n- [ ] Test\n", "# Api\n- [ ] Test\n", "- [ ] Test\n- [ ] Test\n");
    let (unit, e2e, docs) = ("- [ ] Test\n  unit\n", "- [ ] Test\n  e2e\n", "- [ ] Test\n  docs\n");
    for (before, after, expected) in [
        (&[web, api][..], &[api][..], &[][..]),
        (&[web], &[api], &[]),
        (&[web], &[api, web], &[1]),
        (&[web, api], &[api, web, "  A note\n"], &[1]),
        (&[twice], &["- [ ] Test\n"], &[]),
        (&["- [ ] Test\n"], &[twice], &[]),
        (&[unit, e2e], &[e2e], &[]),
        (&[unit, e2e], &[e2e, docs], &[]),
        (&[unit, e2e], &[e2e, unit], &[1]),
        (&["- [ ] 1. Test\n"], &["- [ ] 1. Build\n- [ ] 2. Test\n"], &[1]),
    ] {
        assert_eq!(
            marked("TODO.md", &before.concat(), &after.concat()),
            expected,
            "{before:?} {after:?}"
        );
    }
}

#[test]
fn in_no_format_is_an_item_marked_for_having_anothers_id() {
    let task_master = |texts: &[&str]| {
        let task =
            |(text, id)| json!({"id": id, "title": "Test", "details": text, "status": "pending"});
        json!({"tasks": Value::from_iter(texts.iter().zip(1..).map(task))}).to_string()
    };
    let spec_kit = |texts: &[&str]| {
        let task =
            |(text, id)| format!("## Phase {id}: Work\n\n- [ ] T00{id} Test\n  - {text}\n\n");
        texts.iter().zip(1..).map(task).collect::<String>()
    };
    for (name, list) in [
        (".taskmaster/tasks/tasks.json", &task_master as &dyn Fn(&[&str]) -> String),
        ("specs/001-a/tasks.md", &spec_kit),
    ] {
        let both = list(&["web", "api"]);
        assert_eq!(marked(name, &both, &list(&["api"])), [0; 0], "{name}");
        assert_eq!(marked(name, &both, &list(&["web"])), [0], "{name}");
    }
    for (name, text) in [
        (".beads/issues.jsonl", "{\"id\":\"x-1\",\"title\":\"Login\",\"status\":\"open\"}\n"),
        ("backlog/tasks/task-1 - a.md", "---\nid: task-1\ntitle: Login\nstatus: To Do\n---\n"),
    ] {
        assert_eq!(marked(name, text, &text.replace("Login", "Billing")), [0; 0], "{name}");
        assert_eq!(marked(name, text, &format!("{text}\n")), [0], "{name}");
    }
}
