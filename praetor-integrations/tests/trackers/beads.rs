use praetor_core::Priority;
use praetor_core::task_sources::Origin;
use serde_json::{Value, json};

use crate::Folder;

const FILE: &str = ".beads/issues.jsonl";

fn export(records: &[Value]) -> Folder {
    let text: String = records.iter().map(|record| format!("{record}\n")).collect();
    Folder::with(&[(FILE, &text)])
}

fn issue(id: &str, status: &str, edges: &[(&str, &str)]) -> Value {
    let edge = |(kind, to): &(_, _)| json!({"issue_id": id, "depends_on_id": to, "type": kind});
    json!({"id": id, "title": id, "status": status, "dependencies": edges.iter().map(edge).collect::<Vec<_>>()})
}

#[test]
fn an_issue_keeps_its_text() {
    let folder = export(&[json!({
        "id": "Shop-a1.2", "title": "Add a cart", "description": "Why.", "design": "How.", "notes": "Mind.",
        "acceptance_criteria": "- It adds\n  two items\n- [ ] It sums", "comments": [{"text": "Soon."}],
        "priority": 0, "labels": ["web"], "verify": "false", "run": "false",
    })]);
    let task = folder.task(".", "Shop-a1.2");
    assert_eq!((task.title(), task.get_priority()), ("Add a cart", Priority::High));
    assert!(["Why.", "How.", "Mind.", "Soon."].iter().all(|text| task.body().contains(text)));
    assert_eq!(task.get_acceptance(), ["It adds two items", "It sums"]);
    assert_eq!(task.get_labels(), ["web"]);
    assert_eq!(task.get_origin(), Some(&Origin::new("beads", "Shop-a1.2", FILE)));
    assert_eq!(task.get_protect(), ["/.beads/issues.jsonl"]);
    assert_eq!((task.get_run(), task.get_verify()), (None, None));
}

#[test]
fn only_open_work_is_pending() {
    let folder = export(&[
        issue("a", "in_progress", &[]),
        issue("b", "closed", &[]),
        issue("c", "tombstone", &[]),
        json!({"_type": "memory", "key": "k"}),
        json!({"id": "d", "issue_type": "epic"}),
        json!({"id": "e", "defer_until": "2999-01-01T00:00:00+01:00"}),
        json!({"id": "f", "defer_until": "2001-01-01"}),
        json!({"id": "g", "is_template": true}),
        issue("h", "testing", &[]),
    ]);
    assert_eq!(
        folder.graph("."),
        [
            "a: it is in progress",
            "b: done",
            "d: its type is `epic`",
            "e: it is deferred until 2998-12-31T23:00:00Z",
            "f",
            "g: it is a template",
            "h: its status is `testing`",
        ]
    );
    assert_eq!(
        folder.warnings("."),
        [".beads/issues.jsonl:3:1: records that are deleted or are memories are left out: 2"]
    );
}

#[test]
fn each_kind_of_edge_has_its_meaning() {
    let folder = export(&[
        issue("base", "open", &[("related", "epic")]),
        issue("epic", "open", &[("blocks", "base"), ("blocks", "leaf")]),
        issue("child", "open", &[("parent-child", "epic")]),
        issue("leaf", "open", &[("parent-child", "child")]),
        issue("gate", "open", &[("waits-for", "epic")]),
        issue("rescue", "open", &[("conditional-blocks", "base")]),
        issue("later", "deferred", &[]),
        issue("part", "open", &[("parent-child", "later")]),
        issue("over", "closed", &[("blocks", "base")]),
        issue("rest", "open", &[("parent-child", "over"), ("blocks", "gone")]),
    ]);
    assert_eq!(
        folder.graph("."),
        [
            "base",
            "epic < base leaf",
            "child < base",
            "leaf < base",
            "gate < child",
            "rescue: it is to run only if `base` fails",
            "later: it is deferred",
            "part: it is a part of `later`, which is held up",
            "over < base: done",
            "rest",
        ]
    );
    let warnings = folder.warnings(".");
    assert!(
        matches!(&warnings[..], [only] if only.ends_with("`rest` depends on `gone`, which does not exist")),
        "{warnings:?}"
    );
}

#[test]
fn awkward_ids_become_valid_and_stay_the_same_in_any_order() {
    let mut records = ["bd-A", "bd-a", "../x y", "语"].map(|id| issue(id, "open", &[]));
    let mut ids = export(&records).graph(".");
    assert!(
        ids[0].starts_with("bd-a-") && ids[1] == "bd-a" && ids[2].starts_with("x-y-"),
        "{ids:?}"
    );
    records.reverse();
    ids.reverse();
    assert_eq!(export(&records).graph("."), ids);
}

#[test]
fn a_damaged_export_is_refused_with_the_place() {
    for (second, expected) in [
        (r#"{"id":"a"}"#, "2:1: two items have the id `a`; the other is at .beads/issues.jsonl:1"),
        (r#"{"id":"b","status":"open","status":"closed"}"#, "2:27: `status` is given twice"),
        (r#"{"id":"b","title":"cut"#, "2:19: this is not valid JSON"),
        (r#"{"title":"b"}"#, "2:1: expected an item with an `id`"),
        (r#"{"id":"b","defer_until":"soon"}"#, "2:25: expected a time"),
        (r#"{"id":"b","dependencies":["a"]}"#, "2:27: expected an object in `dependencies`"),
        ("<<<<<<< HEAD", "2:1: this file has an unresolved merge conflict"),
    ] {
        let refusal =
            Folder::with(&[(FILE, &format!("{{\"id\":\"a\"}}\r\n{second}\r\n"))]).refusal(".");
        assert!(refusal.starts_with(&format!("{FILE}:{expected}")), "{refusal}");
    }
}

#[test]
fn closing_changes_only_the_status() {
    let text = |status| {
        format!(
            "{{\"id\":\"a\",\"status\":\"open\"}}\n{{\"metadata\":{{\"status\":\"open\"}}, \"id\":\"b\", \"status\" : \"{status}\",\"x\":\"\\u003c\"}}"
        )
    };
    let folder = Folder::with(&[(FILE, &text("open"))]);
    assert!(folder.finish(".", &folder.task(".", "b")).unwrap());
    assert_eq!(folder.read(FILE), text("closed"));
}
