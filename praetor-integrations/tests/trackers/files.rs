//! What holds for every format: how it is found, named, decoded, watched and written.

use praetor_core::Status;
use praetor_core::task_sources::StatusUpdate;

use crate::Folder;

/// Each format's kind, usual file and text, and the change that finishes its last item.
const FORMATS: [(&str, &str, &str, (&str, &str)); 5] = [
    (
        "beads",
        ".beads/issues.jsonl",
        "{\"id\":\"a\",\"title\":\"é\"}\n{\"id\":\"b\",\"status\":\"open\"}\n",
        ("open", "closed"),
    ),
    (
        "task-master",
        ".taskmaster/tasks/tasks.json",
        "{\n\"tasks\": [\n{\"id\": 1, \"title\": \"é\", \"status\": \"pending\"}]}\n",
        ("pending", "done"),
    ),
    ("spec-kit", "specs/001-a/tasks.md", "## é\n\n- [x] T001 a\n- [ ] T002 b\n", ("[ ]", "[x]")),
    (
        "backlog-md",
        "backlog/tasks/task-1 - a.md",
        "---\nid: task-1\ntitle: é\nstatus: To Do\n---\nText\n",
        ("To Do", "Done"),
    ),
    ("checklist", "TODO.md", "# é\n\n- [x] a\n- [ ] b\n  c\n", ("[ ]", "[x]")),
];

#[test]
fn each_spelling_of_a_tracker_has_one_name() {
    let folder = Folder::with(&FORMATS.map(|(_, name, text, _)| (name, text)));
    std::os::unix::fs::symlink("TODO.md", folder.path("link")).unwrap();
    for (name, spellings) in [
        (".beads/issues.jsonl", [".beads", "specs/../.beads/"]),
        (".taskmaster/tasks/tasks.json#master", [".taskmaster", ".taskmaster/tasks"]),
        ("specs", ["specs/", "specs/001-a/.."]),
        ("specs/001-a/tasks.md", ["specs/001-a", "./specs/001-a/tasks.md"]),
        ("backlog", ["backlog/tasks", "backlog/."]),
        ("TODO.md", ["link", "./TODO.md"]),
    ] {
        for spelling in spellings.into_iter().chain([name]) {
            assert_eq!(folder.named(spelling).unwrap().1, name);
        }
    }
    let several = ": .beads/issues.jsonl, .taskmaster/tasks/tasks.json, backlog, specs";
    assert!(folder.refusal(".").ends_with(several), "{}", folder.refusal("."));
    assert_eq!(folder.refusal("TODO.md#a"), "TODO.md has no tags");
}

#[test]
fn a_format_is_known_by_its_folder_or_its_content() {
    for (kind, name, text, _) in FORMATS {
        let folder = Folder::with(&[
            (name, text),
            ("a [b]#c", text),
            ("../outside", text),
            ("TODO.md", FORMATS[4].2),
        ]);
        for path in [".", "a [b]#c", "../outside"] {
            assert_eq!(folder.named(path).unwrap().0, kind, "{path}");
        }
        assert_eq!(folder.list("a [b]#c").tasks[0].task.get_protect(), [r"/a\ \[b\]#c"]);
        assert!(folder.named("../outside").unwrap().1.starts_with('/'));
        assert!(folder.list("../outside").tasks[0].task.get_protect().is_empty());
    }
    assert!(
        Folder::with(&[("README.md", "- [ ] a")])
            .refusal(".")
            .starts_with("there is no tracker in")
    );
    assert_eq!(
        Folder::with(&[(".beads/config.yaml", "")]).refusal("."),
        ".beads holds no export of its issues"
    );
}

#[test]
fn any_encoding_reads_the_same_and_keeps_its_other_bytes() {
    let savings: [fn(&str) -> Vec<u8>; 4] = [
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| text.replace('\n', "\r").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| {
            text.replace("- [", "-\u{a0}[")
                .replace("[ ]", "[\u{a0}]")
                .replace("  ", "\u{a0}\u{a0}")
                .into()
        },
    ];
    for (_, name, text, (old, new)) in FORMATS {
        let folder = Folder::with(&[(name, text)]);
        let last = || folder.list(".").tasks.pop().unwrap().task;
        let task = last();
        for save in savings {
            folder.write(name, save(text));
            assert_eq!(last(), task);
            for _ in 0..2 {
                assert!(folder.finish(".", &task).unwrap());
                assert_eq!(
                    std::fs::read(folder.path(name)).unwrap(),
                    save(&text.replace(old, new))
                );
            }
        }
    }
}

#[test]
fn only_done_is_written_and_only_to_an_item_that_is_there() {
    for (_, name, text, _) in FORMATS {
        let folder = Folder::with(&[(name, text)]);
        let (tracker, project) = (folder.find(".").unwrap(), &folder.project);
        let (task, stamp) = (folder.list(".").tasks.pop().unwrap().task, tracker.stamp(project));
        let write = |to| {
            tracker.write_status(project, &StatusUpdate::new(task.clone(), Status::Pending, to))
        };
        assert!(write(Status::Failed).unwrap());
        assert_eq!((folder.read(name).as_str(), tracker.stamp(project)), (text, stamp));

        let others = text
            .replace("\"b\"", "\"cc\"")
            .replace(": 1", ": 22")
            .replace("-1", "-22")
            .replace("T002 b", "T0033 cc")
            .replace('é', "other")
            .replace("] b", "] cc");
        folder.write(name, &others);
        assert_ne!(tracker.stamp(project), stamp);
        assert!(!write(Status::Done).unwrap());
        assert_eq!(folder.read(name), others);
    }
}
