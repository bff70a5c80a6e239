//! Disk use follows the number of sessions, and work waits when the disk is nearly full.

use serde_json::json;

use crate::fixture::*;

#[test]
fn finished_tasks_leave_nothing_behind_but_their_record() {
    for level in confining_levels() {
        let project = Project::at_level(level);
        project.write(".gitignore", "target/\nnode_modules/\njunk\n");
        project.write("node_modules/dep", "");
        project.commit();
        let litter =
            "mkdir -p target; for f in target/out node_modules/new junk ~/cache $(mktemp); do
            head -c 1000000 /dev/urandom > $f; done";
        let kibibytes_after = |tasks: std::ops::Range<u32>| {
            for n in tasks {
                let run = format!("{litter}; echo > made-{n}");
                let after: Vec<_> = (0..n).map(|earlier| format!("t{earlier}")).collect();
                project.task(
                    &format!("t{n}"),
                    json!({"run": run, "verify": litter, "depends_on": after}),
                );
            }
            project.ok(&["run", "--isolation", "worktree", "--merge-strategy", "auto"]);
            let used = project.shell("du -sck --exclude '*.db*' ../home .praetor .git | tail -1");
            used.split('\t').next().unwrap().parse::<u32>().unwrap()
        };
        let (few, more) = (kibibytes_after(0..1), kibibytes_after(1..5));
        assert!(few > 2000 && more < few + 900, "{few} KiB grew to {more}");
        assert_eq!(project.shell("ls -d ../home/.praetor/projects/*/workspaces/*/ | wc -l"), "2\n");
    }
}

#[test]
fn no_task_starts_below_the_floor_and_none_pays_for_it() {
    let project = Project::new();
    project.task("t", json!({"run": project.signal("started")}));
    project.praetor(&["run", "--min-free-mib", "999999999999"]).exits(1).says("(min-free-mib)");
    assert_eq!((project.signal_count("started"), project.statuses()), (0, "t=pending".into()));
    project.ok(&["run"]);
    project.ok(&["show", "t"]).says("Attempt 1").omits("Attempt 2");
}
