//! Each kind of repository, in each delivery.

use std::process::Command;

use serde_json::json;

use super::DELIVERIES;
use crate::fixture::*;

/// A checkout that `make` derives from `../origin`, which has two commits and a folder `far`.
fn derived(make: &str) -> Project {
    let project = Project::empty();
    project.shell(&format!(
        "set -e; git init -qb main ../origin; cd ../origin; mkdir near far
        git config uploadpack.allowFilter true; git config uploadpack.allowAnySHA1InWant true
        for f in README.md near/file far/file far/gone far/kept; do echo first $f > $f; done
        git add .; git commit -qm first; echo second >> README.md; git commit -qam second
        origin=file://$PWD; cd ../repo; {make}"
    ));
    project.ok(&["init", "--no-agents"]);
    project
}

/// Two tasks side by side and one on top read, edit, add and delete, and exactly that arrives.
fn work_lands(make: &str, afterwards: &str) {
    for delivery in DELIVERIES {
        let project = derived(make);
        let reads = "set -e; git log -1 --format=%s | grep .; git log > /dev/null
            test -z \"$(git status --short)\"; grep first far/kept";
        let edit = format!("{reads}; echo a >> far/file; echo a > far/new; rm far/gone");
        project.task("a", json!({"run": edit, "verify": "grep a far/new"}));
        project.task("b", json!({"run": format!("{reads}; echo b >> near/file")}));
        let on_top = format!("{reads}; test ! -e far/gone; cat far/new far/file near/file > sum");
        project.task("c", json!({"run": on_top, "depends_on": ["a", "b"], "verify": "ls sum"}));
        project.deliver(delivery);
        assert_eq!(project.landed("sum"), "a\nfirst far/file\na\nfirst near/file\nb\n");
        assert_eq!(
            project.shell("git ls-tree -r --name-only main far near | xargs"),
            "far/file far/kept far/new near/file\n"
        );
        assert_eq!(project.shell("git status --short -- ':!.praetor'"), "");
        project.shell(&format!("git fsck --no-dangling && test -f sum && {afterwards}"));
    }
}

#[test]
fn a_shallow_clone() {
    work_lands("git clone -q --depth 1 $origin .", "test -s .git/shallow");
}

#[test]
fn a_partial_clone_that_lacks_the_files_of_the_base_branch() {
    let clone = "git clone -q --filter=blob:none --sparse $origin .";
    work_lands(clone, "test ! -e far/kept");
    work_lands("git clone -q --filter=tree:0 $origin .", "git config remote.origin.promisor");
}

#[test]
fn a_sparse_checkout_with_a_sparse_index() {
    let make = "git clone -q $origin .; git sparse-checkout init --cone --sparse-index
        git sparse-checkout set near";
    work_lands(make, "test ! -e far/kept");
}

#[test]
fn a_clone_with_borrowed_objects_and_a_split_index() {
    let make = "git clone -q --shared ../origin .; git config core.splitIndex true
        git update-index --index-version 4 --split-index";
    work_lands(make, "test -s .git/objects/info/alternates");
}

#[test]
fn a_linked_worktree() {
    work_lands(
        "git -C ../origin checkout -qb other; git -C ../origin worktree add -q $PWD main",
        "test -f .git && test ! -e ../origin/sum",
    );
}

#[test]
fn refs_in_a_reftable() {
    let help = Command::new("git").args(["init", "-h"]).output().unwrap();
    if String::from_utf8_lossy(&help.stdout).contains("ref-format") || skip("git lacks reftable") {
        work_lands("git clone -q --ref-format=reftable $origin .", "test -d .git/reftable");
    }
}

const WITH_SUBMODULES: &str = "git clone -q $origin ../middle; git clone -q $origin .
    git config --global protocol.file.allow always
    git -C ../middle submodule -q add $origin inner; git -C ../middle commit -qm inner
    git submodule -q add $PWD/../middle lib; git submodule -q add $origin unused
    git commit -qm modules; git submodule -q update --init --recursive
    git submodule -q deinit unused";

#[test]
fn submodules_are_there_to_read_at_any_depth() {
    for delivery in DELIVERIES {
        let project = derived(WITH_SUBMODULES);
        let before = project.shell("git submodule status --recursive");
        let run = "test -z \"$(git status --short)\" && cat lib/near/file lib/inner/far/file > sum";
        project.task("t", json!({"run": run, "verify": "grep first lib/inner/far/file"}));
        project.deliver(delivery);
        assert_eq!(project.landed("sum"), "first near/file\nfirst far/file\n");
        assert_eq!(project.shell("git submodule status --recursive"), before);
    }
}

#[test]
fn a_change_to_a_submodule_is_refused_by_name_and_undone_for_the_next_task() {
    let project = derived(WITH_SUBMODULES);
    let changes = [
        ("edit", "echo x >> lib/near/file", "lib is a submodule"),
        ("inner", "echo x > lib/inner/new", "lib is a submodule"),
        ("fill", "echo x > unused/new", "unused is a submodule"),
        ("remove", "rm -r lib", "changes a submodule: lib"),
        ("link", "rm -r lib; ln -s near lib", "changes a submodule: lib"),
    ];
    for (id, run, _) in changes {
        project.task(id, json!({"run": run, "priority": "high"}));
    }
    let untouched =
        "! grep x lib/near/file && test ! -e lib/inner/new -a ! -e unused/new && echo > ok";
    project.task("next", json!({"run": untouched}));
    project.praetor(&["run"]).exits(3);
    project.assert_reasons("failed", changes.map(|(id, _, why)| (id, why)));
    project.assert_reasons("done", [("next", "")]);
}

#[test]
fn a_project_in_a_subfolder_works_there_and_sees_the_whole_repository() {
    let project = derived("git clone -q $origin .");
    project.shell(&format!(
        "rm -r .praetor; cd near; mkdir .praetor; {PRAETOR} init
        {PRAETOR} add --title copy --run 'cp ../far/file copy' --verify 'grep far copy'
        {PRAETOR} {}",
        AUTO.join(" ")
    ));
    assert_eq!(project.landed("near/copy"), "first far/file\n");
}

#[test]
fn sha_256_is_refused_by_name_before_any_work() {
    let project =
        derived("git init -qb main --object-format=sha256; git commit -qm x --allow-empty");
    project.task("t", json!({"run": project.signal("started")}));
    for command in [&["run"], MANUAL, AUTO, &["sandbox", "run", "true"]] {
        project.praetor(command).exits(1).says("SHA-256 repositories are not supported");
    }
    assert_eq!((project.signal_count("started"), project.statuses()), (0, "t=pending".into()));
}

#[test]
fn a_folder_without_git_gets_the_same_boundary() {
    let project = Project::empty();
    project.write("file", "one\n");
    project.write(".env", "canary");
    project.ok(&["init", "--no-agents"]);
    project.task("t", json!({"run": "test ! -e .env && echo two >> file && git diff | grep +two"}));
    project.ok(&["run"]);
    assert_eq!(project.read("file"), "one\ntwo\n");
    assert!(!project.path(".git").exists());
}
