//! What a long run leaves behind, and what it reads again.

use serde_json::json;

use crate::crashes::{CANNOT_TRACE, KILLED, tracer};
use crate::fixture::*;
use crate::live::{serve, settles, stop};

/// Enough landings for a round of upkeep.
const MANY: usize = 64;

fn project() -> Project {
    let project = Project::new();
    project.settings("sandbox = 'off'");
    project
}

fn add_many(project: &Project, prefix: &str) {
    for id in (0..MANY).map(|n| format!("{prefix}{n:02}")) {
        project.task(&id, json!({"run": format!("mkdir -p out; echo {id} > out/{id}")}));
    }
}

fn count(project: &Project, script: &str) -> usize {
    project.shell(&format!("{script} | wc -l")).trim().parse().unwrap()
}

fn loose(project: &Project) -> usize {
    count(project, "find .git/objects/?? -type f")
}

fn packs(project: &Project) -> usize {
    count(project, "find .git/objects/pack -name '*.pack'")
}

/// The refs under `refs/praetor/`, without the ids in their names.
fn refs(project: &Project) -> String {
    let list = "git for-each-ref --format='%(refname:lstrip=2)' refs/praetor";
    project.shell(&format!("{list} | sed 's/-[0-9a-f]*$//' | xargs")).trim().into()
}

const COLLECT: &str = "git reflog expire --expire=now --all && git gc -q --prune=now && git fsck";

#[test]
fn a_long_run_leaves_few_refs_and_loose_objects_and_loses_nothing() {
    let project = project();
    let mine = project.shell("echo nothing keeps this | git hash-object -w --stdin");
    let (before, start) = (loose(&project), project.shell("git rev-parse main"));
    add_many(&project, "a");
    project.task("failed", json!({"run": "echo half > half; false"}));
    project.task(
        "again",
        json!({"run": "echo >> two", "verify": "test $(wc -l < two) = 2", "retry": 1}),
    );
    project.praetor(AUTO).exits(3);
    assert_eq!(refs(&project), "done/queue queue/again/1 queue/failed/1");
    // The rest are the user's own, and trees that belong to no commit.
    assert!((before..before + 5).contains(&loose(&project)), "{}", loose(&project));
    project.shell(&format!("git fsck && git cat-file -e {mine}"));

    // A result outlives even the history that it landed in.
    project.shell(&format!("git reset -q --hard {} && {COLLECT}", start.trim()));
    project.ok(&["diff", "a07"]).says("+++ b/out/a07").omits("a08");
    project.ok(&["diff", "failed"]).says("+half");
    let shown = project.ok(&["show", "a07"]).stdout;
    let saved = shown.lines().find_map(|line| line.trim().strip_prefix("saved")).unwrap().trim();
    assert_eq!(project.shell(&format!("git show {saved}:out/a07")), "a07\n");
    project.ok(&["open", "a07"]);
    assert_eq!(project.read(".praetor/worktrees/a07/out/a07"), "a07\n");
    project.task("child", json!({"run": "true", "depends_on": ["a08"]}));
    project.praetor(AUTO);
    project.ok(&["status"]).says("the result of a08 is not on main");

    project.ok(&["reset", "a09"]);
    project.task("a10", json!({"run": "echo a new task by the same name"}));
    project.ok(&["gc"]).says("refs/praetor/done/queue-");
    assert_eq!(refs(&project), "queue/a09/1 queue/a10/1 queue/again/1 queue/failed/1");
    project.shell(COLLECT);
    project.ok(&["diff", "a09"]).says("+a09");
}

#[test]
fn a_loop_tidies_while_it_is_up_and_goes_on_with_what_it_has_packed() {
    let project = project();
    let running = serve(&project, &AUTO[1..]);
    let before = loose(&project);
    for (prefix, landings) in [("a", MANY), ("b", 2 * MANY)] {
        add_many(&project, prefix);
        eventually("the landings", || project.merges().split(' ').count() == landings);
        eventually("the upkeep", || loose(&project) < before + 3 * MANY && packs(&project) > 0);
    }
    project.task("last", json!({"run": "git show HEAD:out/a00 > last", "depends_on": ["a00"]}));
    running.reached("[merge_succeeded] last");
    stop(running).omits("not tidied");
    assert_eq!(project.landed("last"), "a00\n");
    assert_eq!(refs(&project), "done/queue");
    assert!(loose(&project) < before + 5 && packs(&project) <= 2, "{}", packs(&project));
    project.shell(COLLECT);
    project.ok(&["diff", "a00"]).says("+a00");
}

#[test]
fn nothing_is_packed_against_the_users_wish_or_beside_their_gc_and_a_later_run_catches_up() {
    let project = project();
    let mark = || project.state().join("git/queue.upkeep");
    add_many(&project, "a");
    let cases = [
        ("git config gc.auto 0", "git config --unset gc.auto"),
        ("git config maintenance.auto false", "git config --unset maintenance.auto"),
        ("echo 1 host > .git/gc.pid", "rm .git/gc.pid"),
    ];
    for (object, allow) in cases {
        project.shell(object);
        project.ok(AUTO);
        assert_eq!((packs(&project), &*refs(&project)), (0, "done/queue"), "{object}");
        project.shell(allow);
        // So it is after a run that was killed before the end of a round.
        std::fs::remove_file(mark()).unwrap();
    }
    project.ok(AUTO);
    assert!(packs(&project) == 1 && loose(&project) < 10);
}

#[test]
fn a_crash_at_any_step_of_upkeep_loses_nothing_and_the_next_run_finishes_it() {
    let (project, tools) = (project(), tracer());
    add_many(&project, "a");
    project.ok(AUTO);
    let state = project.state().display().to_string();
    let make_due = || project.shell(&format!("rm '{state}/git/queue.upkeep'"));
    let land = |id: &str| {
        project.task(id, json!({"run": format!("echo {id} > {id}")}));
        project.ok(AUTO);
        make_due();
    };
    // The round finds an archive, a large pack, a small one to take in, and a new result.
    land("packed");
    project.ok(AUTO);
    land("new");
    assert_eq!((packs(&project), &*refs(&project)), (2, "done/queue queue/new/1"));
    let parts = format!(".git/objects .git/refs '{state}/git' '{state}'/store.*");
    project.shell(&format!("tar -cPf ../before.tar {parts}"));
    let all_objects = "git cat-file --batch-all-objects --batch-check | sort";
    project.shell(&format!("{all_objects} > ../objects"));
    let require_whole = |when: String| {
        let lost = project.shell(&format!("{all_objects} | comm -13 - ../objects"));
        let kept = count(&project, "git rev-list --glob=refs/praetor --grep='^praetor: attempt'");
        assert_eq!((&*lost, kept), ("", MANY + 2), "{when}");
        project.shell("git fsck --no-dangling");
    };
    for step in 1_u32.. {
        project.shell(&format!("rm -rf {parts}; tar -xPf ../before.tar"));
        let mut tracer = project.command(tools.path("crash_at"));
        tracer.env("CRASH_AT_REMOVALS", "1").args([&step.to_string(), PRAETOR]).args(AUTO);
        let crashed = Ran::of(&mut tracer);
        if crashed.code == Some(CANNOT_TRACE) {
            skip("this host does not let a process trace its child");
            return;
        }
        require_whole(format!("after step {step}"));
        project.ok(AUTO).omits("not tidied");
        require_whole(format!("after step {step} and another run"));
        assert_eq!(refs(&project), "done/queue", "step {step}");
        assert!(loose(&project) < 10, "step {step}");
        project.shell(
            "for pack in .git/objects/pack/pack-*.pack; do ls ${pack%pack}idx || exit; done",
        );
        if crashed.code != Some(KILLED) {
            crashed.exits(0);
            assert!(step > 20 && packs(&project) == 2, "{step} steps");
            return;
        }
    }
}

#[test]
fn a_project_without_git_has_its_results_gathered_too() {
    let project = Project::empty();
    project.settings("sandbox = 'off'");
    project.ok(&["init"]);
    for id in (0..2 * MANY).map(|n| format!("a{n:03}")) {
        project.task(&id, json!({"run": format!("echo {id} > last")}));
    }
    project.ok(&["run"]).omits("not tidied");
    let kept = format!("find '{}' -type f -path '*/refs/praetor/*'", project.state().display());
    assert_eq!(count(&project, &kept), 1);
    project.ok(&["diff", "a007"]).says("+a007");
}

#[test]
fn a_loop_finds_a_change_that_no_watch_reports() {
    let project = project();
    // The watch does not follow a link.
    project.write("../linked.md", "---\nstatus: blocked\nrun: touch linked\n---\n");
    project.shell("ln -s ../../../linked.md .praetor/tasks/linked.md");
    let running = project.start(&[&["loop", "--poll-interval", "0.1"], &AUTO[1..]].concat());
    project.task("first", json!({"run": "touch first"}));
    settles(&project, "first=done linked=blocked");
    project.write("../linked.md", "---\nstatus: pending\nrun: touch linked\n---\n");
    settles(&project, "first=done linked=done");
    stop(running);
}

#[test]
fn tasks_that_are_added_to_a_loop_start_oldest_first_and_after_their_parents() {
    let project = project();
    let running = serve(&project, &["--isolation", "worktree", "--merge-strategy", "auto"]);
    let order = project.signal_path("order");
    let add = |id: &str, year: u32, parents: &[&str]| {
        let run = format!("touch {id}; echo {id} >> {}", order.display());
        let created = format!("{year}-01-01T00:00:00Z");
        project.task(id, json!({"run": run, "created": created, "depends_on": parents}));
        // The complaint about this file shows that the loop has read the task.
        project.write(&format!(".praetor/tasks/after-{id}.md"), "---\nverfy: x\n---\n");
        running.reached(&format!("after-{id}.md"));
    };
    project.task("gate", json!({"run": project.pause("gate"), "created": "2000-01-01T00:00:00Z"}));
    project.reached("gate");
    add("middle", 2020, &[]);
    add("old", 2010, &[]);
    add("parent", 2021, &[]);
    add("child", 2022, &["parent"]);
    project.resume("gate");
    running.reached("[merge_succeeded] child");
    stop(running);
    assert_eq!(std::fs::read_to_string(order).unwrap(), "parent\nold\nmiddle\nchild\n");
}
