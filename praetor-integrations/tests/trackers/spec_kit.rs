use praetor_core::Priority;
use praetor_core::task_sources::Origin;

use crate::Folder;

const LOGIN: &str = "\
# Tasks

## Phase 1: Setup

- [ ] T001 Make the project
- [X] T002 Add the licence
- [ ] T003 [P] Lint with Node.js
- [ ] T004 [P] Format with Node.js, per plan.md

## Phase 2: User Story 1 - Sign in (Priority: P1)

**Goal**: People sign in.

**Independent Test**: Sign in twice.

### Tests

- [ ] T005 [P] [US1] Test in tests/in.py

### Implementation

- [ ] T006 [P] [US1] Model in `src/user.py`
  - **AC**: It saves
  - [ ] and it loads
- [ ] T007 [P] [US1] Index in src/user.py.

## Phase 3: User Story 2 - Sign out (Priority: P3)

- [ ] T008 [US2] Button in src/out.py
- [ ] T009 [US2] Forget in src/user.py

## Phase N: Polish

- [ ] T010 Write the manual
- [ ] TXXX More

```
- [ ] T011 An example
```
";

fn graph(text: &str) -> Vec<String> {
    Folder::with(&[("tasks.md", text)]).graph("tasks.md")
}

#[test]
fn phases_positions_and_files_order_the_tasks() {
    assert_eq!(
        graph(LOGIN),
        [
            "t001",
            "t002: done",
            "t003 < t001",
            "t004 < t001",
            "t005 < t003 t004",
            "t006 < t005",
            "t007 < t005 t006",
            "t008 < t003 t004",
            "t009 < t007 t008",
            "t010 < t006 t007 t009",
        ]
    );
}

#[test]
fn a_task_carries_its_phase_and_points_to_the_design() {
    let file = "specs/001-login/tasks.md";
    let other = "- [ ] T006 Another feature's\n";
    let folder = Folder::with(&[
        (file, LOGIN),
        ("specs/001-login/plan.md", ""),
        ("specs/002-pay/tasks.md", other),
    ]);
    let task = folder.task(".", "001-login-t006");
    assert_eq!((task.title(), task.get_priority()), ("Model in `src/user.py`", Priority::High));
    for text in ["and it loads", "People sign in.", "Sign in twice.", "`specs/001-login/plan.md`"] {
        assert!(task.body().contains(text), "{text}");
    }
    assert_eq!(
        (task.get_acceptance(), task.get_labels()),
        (&["It saves".to_owned()][..], &["US1".to_owned()][..])
    );
    assert_eq!(task.get_origin(), Some(&Origin::new("spec-kit", "T006", file)));
    assert_eq!(
        folder.warnings("."),
        [
            format!("{file}:38:3: this checkbox is in a code block, so it is not an item"),
            format!("{file}:35:6: this checkbox has no id such as `T014`, so it is left out"),
        ]
    );
    assert!(folder.finish(".", &task).unwrap());
    assert_eq!(folder.read(file), LOGIN.replace("[ ] T006", "[x] T006"));
    assert_eq!(folder.read("specs/002-pay/tasks.md"), other);
}

#[test]
fn stated_dependencies_are_read_in_each_spelling() {
    let parallel = "- [ ] T001 [P] a\n- [ ] **T-002** [P]: b\n- [ ] [T003] [P] c\n";
    for (rest, expected) in [
        ("(depends on T001, T003)", "t004 < t001 t003"),
        ("(depends on T001–T003)", "t004 < t001 t002 t003"),
        ("(depends on T001,\n  T002)", "t004 < t001 t002"),
        ("(depends\u{a0}on the model of T002)", "t004 < t002"),
        ("(after T002)", "t004 < t002"),
        ("\n  - **Depends on**: T-001 (its schema), T-003", "t004 < t001 t003"),
        ("\n  - Depends on:\n    - T001\n    - T002", "t004 < t001 t002"),
        ("like T001, but does not depend on T002", "t004"),
        ("\n\n## Dependencies\n\n- Tests (T001-T002) before T004", "t004 < t001 t002"),
        ("\n\n## Dependencies\n\n- T001 and T002 in parallel; T003 blocks T004", "t004 < t003"),
    ] {
        assert_eq!(graph(&format!("{parallel}- [ ] T004 [P] d {rest}\n"))[3], expected, "{rest}");
    }
}

#[test]
fn a_story_waits_for_another_only_if_the_list_says_so() {
    let stories =
        "## Story 1\n- [ ] T001 a\n## Story 2\n- [ ] T002 b\n## Dependencies\n- **User Story 2**: ";
    assert_eq!(graph(&format!("{stories}Depends on US1"))[1], "t002 < t001");
    assert_eq!(graph(&format!("{stories}Starts after setup - May integrate with US1"))[1], "t002");
}

#[test]
fn a_stated_dependency_on_a_later_task_overrules_the_list() {
    let text = "- [ ] T001 a\n- [ ] T002 b (depends on T003, T099)\n- [ ] T003 c\n- [ ] T004 d\n- [ ] T005 [DONE] e\n";
    assert_eq!(
        graph(text),
        ["t001", "t002 < t001 t003", "t003 < t001", "t004 < t002 t003", "t005: done"]
    );
    assert_eq!(
        Folder::with(&[("tasks.md", text)]).warnings("."),
        [
            "tasks.md:2:6: `T002` depends on `T099`, which does not exist",
            "tasks.md:2:6: `T002` runs later than its place in the list, since it depends on `T003`",
        ]
    );
}

#[test]
fn large_groups_keep_their_order_with_few_edges() {
    let phase = |phase: usize| {
        let tasks: String =
            (0..100).map(|task| format!("- [ ] T{phase}{task:02} [P] a\n")).collect();
        format!("## Phase {phase}\n{tasks}")
    };
    let graph = graph(&(phase(1) + &phase(2)));
    assert_eq!(graph[100].matches(" t1").count(), 100);
    assert_eq!(graph[199], "t299 < t200");
}

#[test]
fn a_repeated_id_is_refused() {
    let folder = Folder::with(&[("specs/a/tasks.md", "- [ ] T001 a\n- [ ] T-001 b\n")]);
    assert_eq!(
        folder.refusal("."),
        "specs/a/tasks.md:2:6: two items have the id `T-001`; the other is at specs/a/tasks.md:1"
    );
}
