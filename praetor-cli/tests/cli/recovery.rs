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
fn a_lock_that_a_killed_runs_child_still_holds_is_waited_for() {
    let project = killed_midway();
    project.resume("a");
    let find = format!("grep -rl '^process ' .praetor {}/locks", project.state().display());
    let paths = project.shell(&find);
    let held: Vec<_> = paths.lines().map(|it| fs::File::open(project.path(it)).unwrap()).collect();
    assert_eq!(held.iter().map(|file| file.lock().unwrap()).count(), 2);
    let run = project.start(AUTO);
    std::thread::sleep(std::time::Duration::from_millis(1500));
    drop(held);
    run.finish().exits(0);
    assert_eq!(project.statuses(), "a=done");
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
        project.task(
            "a",
            json!({"run": format!("{}; echo > a", project.signal("a")), "status": "pending"}),
        );
        project.ok(AUTO);
        project.ok(AUTO);
        // Now only the store knows that the task is done.
        project.task(
            "a",
            json!({"run": format!("{}; echo > a", project.signal("a")), "status": "pending"}),
        );
        let store = project.state().join("store.sqlite");
        let damaged = damage(fs::read(&store).unwrap());
        fs::write(&store, &damaged).unwrap();
        let newest = fs::read_dir(project.state().join("snapshots"))
            .unwrap()
            .map(|at| at.unwrap().path())
            .max();
        fs::write(newest.unwrap(), "damaged too").unwrap();

        project.praetor(&["status"]).exits(1).says("`praetor run`");
        assert_eq!(fs::read(&store).unwrap(), damaged);
        project.ok(AUTO).says("restored from the latest valid snapshot").says("1 done");
        assert_eq!((project.merges(), project.signal_count("a")), ("a".into(), 1));
        let aside = project
            .shell(&format!("cat {}/damaged-*/store.sqlite | wc -c", project.state().display()));
        assert_eq!(aside.trim(), damaged.len().to_string());
    }
}

const QUERIES: [&[&str]; 8] = [
    &["status"],
    &["status", "--runtime", "--json"],
    &["show", "a"],
    &["diff", "a"],
    &["logs", "a"],
    &["events"],
    &["costs"],
    &["graph"],
];

/// A project with a landed task, after `sql` was run on its store.
fn landed_and_then(sql: &str) -> Project {
    let project = Project::new();
    project.task("a", json!({"run": "echo > a"}));
    project.ok(AUTO);
    store(&project).execute_batch(sql).unwrap();
    project
}

fn store(project: &Project) -> rusqlite::Connection {
    rusqlite::Connection::open(project.state().join("store.sqlite")).unwrap()
}

/// The name and checksum of every file of the state.
fn state_files(project: &Project) -> String {
    project.shell(&format!("find {} -type f -exec cksum {{}} + | sort", project.state().display()))
}

#[test]
fn a_value_from_a_newer_version_is_refused_and_left_alone() {
    let changes = [
        ("UPDATE tasks SET record = json_set(record, '$.status', 'novel')", "status"),
        ("UPDATE events SET kind = json_set(kind, '$.type', 'novel') WHERE task = 'a'", "events"),
        ("UPDATE landings SET landing = json_set(landing, '$.env', 'novel')", "run"),
        ("PRAGMA user_version = 1000", "status"),
    ];
    for (sql, reader) in changes {
        let project = landed_and_then(sql);
        let before = state_files(&project);
        for command in [&[reader], AUTO] {
            project.praetor(command).exits(1).says("a newer praetor").omits("damaged");
        }
        QUERIES.iter().for_each(|query| drop(project.praetor(query).omits("damaged")));
        assert_eq!(state_files(&project), before, "{sql}");
    }
}

#[test]
fn queries_read_an_older_store_as_it_is_and_the_first_write_updates_it() {
    let project = landed_and_then(
        "DROP TABLE imports; DROP TABLE imported; DROP TABLE jobs; PRAGMA user_version = 1",
    );
    let before = state_files(&project);
    QUERIES.iter().for_each(|query| drop(project.ok(query)));
    assert_eq!((project.statuses(), state_files(&project)), ("a=done".into(), before));
    project.ok(&["reset", "a"]);
    let version = store(&project).pragma_query_value(None, "user_version", |row| row.get(0));
    assert_eq!(version, Ok(5));
}

#[test]
fn a_query_leaves_the_log_of_a_killed_run_as_it_is() {
    let project = killed_midway();
    let log = project.state().join("store.sqlite-wal");
    let before = fs::read(&log).unwrap();
    assert_eq!(project.statuses(), "a=running");
    assert!(!before.is_empty() && fs::read(&log).unwrap() == before);
}

/// Does what a `status` does to a lock for an instant, until the result is dropped.
fn look_at(path: &std::path::Path) -> fs::File {
    let file = fs::File::options().create(true).append(true).open(path).unwrap();
    file.lock_shared().unwrap();
    file
}

#[test]
fn a_process_that_looks_at_a_dead_owners_lock_is_not_taken_for_the_owner() {
    let project = killed_midway();
    let sql = "SELECT record ->> 'owner' FROM tasks";
    let owner: String = store(&project).query_row(sql, [], |row| row.get(0)).unwrap();
    let lock = project.state().join(format!("locks/owner-{owner}"));
    let _status = look_at(&lock);
    project.ok(&["status"]).says("its runner is gone");
    project.ok(&["status", "--runtime", "--json"]).says(r#""runtime":null"#);
    project.resume("a");
    project.ok(AUTO);
    assert_eq!((project.statuses(), lock.exists()), ("a=done".into(), false));
}

#[test]
#[cfg(target_os = "linux")]
fn a_process_that_looks_at_the_runners_lock_is_not_taken_for_a_run() {
    let project = Project::new();
    project.task("a", json!({"run": "echo > a"}));
    let lock = project.path(".praetor/run.lock");
    let status = look_at(&lock);
    let run = project.start(AUTO);
    // Twice in a row, so that a run which opens the file only to give up does not count.
    let mut sightings = 0;
    eventually("the run to wait or to give up", || {
        let open = fs::read_dir(format!("/proc/{}/fd", run.id())).into_iter().flatten().flatten();
        let waits = open.filter_map(|fd| fs::read_link(fd.path()).ok()).any(|path| path == lock);
        sightings = if waits { sightings + 1 } else { 0 };
        sightings == 2 || run.so_far().said().contains("error")
    });
    status.unlock().unwrap();
    run.finish().exits(0).says("1 done");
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
    project.task("stale", json!({"status": "running", "run": "echo > stale"}));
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
        run() { "$0" run --max-parallel 2 --merge-strategy auto --min-free-mib 0 --max-wait 200ms; }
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
