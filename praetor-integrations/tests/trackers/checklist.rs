use crate::Folder;

fn todo(text: &str) -> Folder {
    Folder::with(&[("TODO.md", text)])
}

/// The graph without the digests in its ids.
fn graph(text: &str) -> Vec<String> {
    let digest = regex::Regex::new("-[0-9a-f]{8}").unwrap();
    todo(text).graph(".").iter().map(|line| digest.replace_all(line, "").into()).collect()
}

#[test]
fn bullets_are_independent_and_numbers_run_in_order() {
    let text = "- [ ] a\n* [-] b\n+ [ ] ~~c~~\n\n1. [ ] d\n2. [x] e\n\nThen:\n\n3. [ ] f\n\n# New\n\n1. [ ] g\n1. [ ] h\n";
    assert_eq!(
        graph(text),
        ["a", "b: it is marked `[-]`", "c: done", "d", "e: done", "f < d", "g", "h < g"]
    );
    assert_eq!(graph("- [ ] 1. a\n- [ ] 2. b\n"), ["a", "b < a"]);
}

#[test]
fn a_parent_waits_for_its_parts_and_they_wait_their_turn() {
    let text = "1. Prepare\n   - [ ] a\n   - [ ] b\n2. [ ] c\n   - [ ] d\n   - [x] e\n3. [ ] f\n";
    assert_eq!(graph(text), ["a", "b", "c < d", "d < a b", "e: done", "f < c"]);
}

#[test]
fn an_item_has_its_own_text_and_its_surroundings() {
    let folder = todo(
        "# Shop\n\nKeep the API.\n\n## Cart\n\n- [ ] Sum it\n  In cents.\n  - a note\n  - [ ] Round\n- [ ] Tidy TODO.md\n",
    );
    let tasks = folder.list(".").tasks;
    let context =
        "## Context\n\nIt is listed under: Shop\n\nKeep the API.\n\nIt is listed under: Cart";
    assert!(
        tasks[0].task.body().starts_with(&format!("# Sum it\n\nIn cents.\n- a note\n\n{context}")),
        "{}",
        tasks[0].task.body()
    );
    assert!(
        tasks[1]
            .task
            .body()
            .starts_with(&format!("# Round\n\n{context}\n\nIt is a part of: Sum it\n\nIn cents."))
    );
    assert_eq!(tasks[0].task.get_protect(), ["/TODO.md"]);
    assert!(tasks[2].task.get_protect().is_empty());
}

#[test]
fn an_id_outlasts_changes_to_other_items() {
    let folder =
        todo("- [ ] Port to C++\n- [ ] Port to C#\n- [ ] 修复\n- [ ] Parser\n  - [ ] Test\n");
    let before = folder.graph(".");
    folder.write("TODO.md", "# Now\n- [ ] Lexer\n  - [ ] Test\n- [ ] 发布\n- [ ] Parser\n  - [ ] Test\n- [ ] 修复\n- [ ] Port  to C#\n- [ ] Port to C++\n");
    let after = folder.graph(".");
    assert_eq!(after.len(), 8);
    assert!(before.iter().all(|line| after.contains(line)), "{before:?} {after:?}");
}

#[test]
fn of_two_items_with_one_text_the_right_one_is_ticked() {
    let folder = todo("- [ ] Test\n- [ ] Test\n- [ ] Test\n");
    let tasks = folder.list(".").tasks;
    for (task, expected) in
        [(1, "- [ ] Test\n- [x] Test\n- [ ] Test\n"), (2, "- [ ] Test\n- [x] Test\n- [x] Test\n")]
    {
        assert!(folder.finish_item(&tasks[task]));
        assert_eq!(folder.read("TODO.md"), expected);
    }
}

#[test]
fn whatever_looks_like_an_item_and_is_none_is_named() {
    let text = "---\n- [ ] matter\n---\n- [ ] real\n- no box\n- [link](x)\n- [ ]\n\n-[ ] cramped\n\n\
                > - [ ] quoted\n\n<!--\n- [ ] comment\n-->\n\n```\n- [ ] code\n<<<<<<< example\n[]\n```\n# Later\n- an idea\n";
    let folder = todo(text);
    assert_eq!(folder.graph("."), ["real"]);
    let mut lines: Vec<_> =
        folder.list(".").warnings.iter().map(|it| it.place().unwrap().line).collect();
    lines.sort_unstable();
    assert_eq!(lines, [2, 5, 6, 7, 9, 11, 14, 18, 23]);
    let warnings = todo(&format!("- [ ] a\n{}", "- b\n".repeat(50))).warnings(".");
    assert_eq!((warnings.len(), warnings[5].as_str()), (6, "more lines that are left out: 45"));
}

#[test]
fn a_conflict_or_a_file_of_prose_is_refused() {
    let conflict = "- [ ] a\n<<<<<<< HEAD\n- [x] b\n=======\n- [ ] b\n>>>>>>> other\n";
    assert_eq!(
        todo(conflict).refusal("."),
        "TODO.md:2:1: this file has an unresolved merge conflict"
    );
    assert!(
        todo("# Notes\n\n- a\n")
            .refusal(".")
            .starts_with("TODO.md:3:1: this file has no checklist")
    );
    assert_eq!(todo("# Notes\n").warnings("."), ["TODO.md has no items"]);
}
