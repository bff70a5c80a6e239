//! After a crash, damage or a full disk, the next run goes on by itself.

use std::fs;

use praetor_core::sandbox::Level;
use serde_json::json;

use crate::fixture::*;

fn killed_midway() -> Project {
    let project = Project::new();
    project.task("a", json!({"run": format!("echo edit >> a; {}", project.pause("a"))}));
    let run = project.start(AUTO);
    project.reached("a");
    run.kill();
    project.ok(&["status"]).says("its runner is gone");
    project
}

#[test]
fn an_interrupted_attempt_starts_again_for_free_and_its_edits_are_saved() {
    let project = killed_midway();
    project.resume("a");
    project.ok(AUTO).says("the edits of interrupted attempt 1 are saved in commit");
    assert_eq!(project.landed("a"), "edit\n");
    assert_eq!(
        project.shell(
            "git show $(git for-each-ref --format='%(refname)' 'refs/praetor/queue/a/1-*'):a"
        ),
        "edit\n"
    );
}

#[test]
fn stale_tasks_can_be_reset() {
    let project = killed_midway();
    project.ok(&["reset", "--all-stale"]).says("Reset a (was: running)");
    assert_eq!(project.statuses(), "a=pending");
}

#[test]
fn deleting_workspaces_or_all_state_loses_no_result() {
    for doomed in ["workspaces", ""] {
        let project = Project::new();
        project.task("a", json!({"run": format!("{}; echo work > a", project.signal("a")), "verify": "test -s a"}));
        project.task("b", json!({"run": "cp a b", "depends_on": "a"}));
        project.ok(MANUAL);
        project.shell(&format!(
            "rm -rf {}; git gc -q --prune=now",
            project.state().join(doomed).display()
        ));
        project.ok(&["merge", "a"]).says("Merged a");
        project.ok(AUTO);
        assert_eq!((project.landed("b"), project.signal_count("a")), ("work\n".into(), 1));
    }
}

#[test]
fn a_damaged_store_is_set_aside_and_restored() {
    let damages: [fn(Vec<u8>) -> Vec<u8>; 3] = [
        |_| Vec::new(),
        |bytes| vec![b'x'; bytes.len()],
        |bytes| [&bytes[..4096], &vec![0xff; bytes.len() - 4096]].concat(),
    ];
    for damage in damages {
        let project = Project::new();
        project.task("a", json!({"run": project.signal("a"), "status": "pending"}));
        project.ok(AUTO);
        project.ok(AUTO);
        // Now only the store knows that the task is done.
        project.task("a", json!({"run": project.signal("a"), "status": "pending"}));
        let store = project.state().join("store.sqlite");
        let damaged = damage(fs::read(&store).unwrap());
        fs::write(&store, &damaged).unwrap();
        let newest = fs::read_dir(project.state().join("snapshots"))
            .unwrap()
            .map(|at| at.unwrap().path())
            .max();
        fs::write(newest.unwrap(), "damaged too").unwrap();

        project.ok(&["status"]).says("restored from the latest valid snapshot").says("1 done");
        project.ok(AUTO);
        assert_eq!((project.merges(), project.signal_count("a")), ("a".into(), 1));
        let aside = project
            .shell(&format!("cat {}/damaged-*/store.sqlite | wc -c", project.state().display()));
        assert_eq!(aside.trim(), damaged.len().to_string());
    }
}

#[test]
fn what_the_older_tool_left_waiting_is_adopted() {
    let project = Project::new();
    project.shell(
        r#"set -e; echo .praetor-meta.json >> .git/info/exclude
        for id in waits clashed; do
            git worktree add -q -b praetor/$id .praetor/worktrees/$id
            (cd .praetor/worktrees/$id; echo $id > $id; git add .; git commit -qm "praetor: task $id"
             echo "{\"task_id\": \"$id\", \"branch\": \"praetor/$id\", \"base_branch\": \"main\"}" > .praetor-meta.json)
        done"#,
    );
    project.task("waits", json!({"status": "pending_merge", "verify": project.signal("checked")}));
    project.task("clashed", json!({"status": "merge_failed"}));
    project.task("stale", json!({"status": "running", "agent": "mock"}));
    project.ok(&["diff", "waits"]).says("+waits");
    project.ok(&["merge", "--all", "--retry"]);
    project.ok(AUTO);
    assert_eq!(
        (project.merges(), project.signal_count("checked")),
        ("clashed waits stale".into(), 1)
    );
    assert_eq!(project.shell("git branch; ls .praetor/worktrees; cat waits"), "* main\nwaits\n");
}

#[test]
fn a_full_disk_gives_a_clear_error_and_a_state_that_resumes() {
    if !has_level(Level::Full) || has_program("unshare").is_none() {
        return;
    }
    // The home and the checkout lie on a small disk, which the task's check fills to within $1 KiB.
    let script = r#"set -e; mount -t tmpfs -o size=8m none ../disk; cp -a . ../disk/repo; cd ../disk/repo
        export PRAETOR_CONFIG=~/.praetor/config.toml PRAETOR_HOME=$PWD/../home
        run() { "$0" run --max-parallel 2 --merge-strategy auto --min-free-mib 0; }
        run & until [ -e "$2" ]; do sleep 0.02; done
        cat /dev/zero > ../ballast 2>/dev/null || truncate -s -$1K ../ballast; : > "$2.go"
        wait $! || echo "first run: $?"
        rm ../ballast; run; git fsck --no-dangling; git status --porcelain -uno
        git log --merges --format=%s; wc -l < a"#;
    let mut failures = 0;
    for room in [0, 16, 40, 64, 100, 160, 240, 400] {
        let project = Project::new();
        project.shell("mkdir ../disk");
        project.task(
            "a",
            json!({"run": format!("seq 3000 >> a; {}", project.pause("a")), "verify": "test -s a"}),
        );
        let mut command = project.command("unshare");
        command.args([
            "--mount",
            "--map-root-user",
            "sh",
            "-c",
            script,
            PRAETOR,
            &room.to_string(),
        ]);
        let ran = Ran::of(command.arg(project.signal_path("a"))).exits(0);
        assert!(
            ran.stdout
                .ends_with("1 task: 1 done\npraetor: merge task a (branch praetor/a)\n3000\n"),
            "{}",
            ran.said()
        );
        if ran.stdout.contains("first run") {
            ran.says("first run: 1").says("free some space and run the command again");
            failures += 1;
        }
    }
    assert!(failures >= 3, "{failures}");
}
