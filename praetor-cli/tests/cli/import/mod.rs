//! `praetor import` and `loop --import`. The formats themselves are tested in `praetor-integrations`.

mod branches;
mod identity;

use std::fs;

use serde_json::{Value, json};

use crate::fixture::{AUTO, MANUAL, Project, eventually};

const BEADS: &str = ".beads/issues.jsonl";
const TOUCH: &str = "touch $PRAETOR_TASK";

/// One line of a beads file.
fn bead(id: &str, status: &str, text: &str, after: &[&str]) -> String {
    let edge = |on| json!({"issue_id": id, "depends_on_id": on, "type": "blocks"});
    let edges: Vec<_> = after.iter().map(edge).collect();
    let issue = json!({
        "id": id, "title": format!("Item {id}"), "description": text, "status": status,
        "priority": 2, "issue_type": "task", "dependencies": edges,
    });
    format!("{issue}\n")
}

fn open(id: &str, after: &[&str]) -> String {
    bead(id, "open", "Do it.", after)
}

fn with_beads(lines: &[String]) -> Project {
    let project = Project::new();
    project.write(BEADS, lines.concat());
    project.commit();
    project
}

fn rows(project: &Project) -> Vec<Value> {
    serde_json::from_str(&project.ok(&["status", "--json"]).stdout).unwrap()
}

fn row(project: &Project, id: &str) -> Value {
    rows(project).into_iter().find(|row| row["id"] == id).unwrap()
}

/// Imports, and returns each item's action, as in `a=added b=left_out`.
fn import(project: &Project, flags: &[&str]) -> String {
    let ran = project.ok(&[&["import", "--json"], flags].concat());
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    let pair = |it: &Value| format!("{}={}", it["origin"]["id"], it["action"]).replace('"', "");
    let mut pairs: Vec<_> = report["items"].as_array().unwrap().iter().map(pair).collect();
    pairs.sort();
    pairs.join(" ")
}

fn file(id: &str) -> String {
    format!(".praetor/tasks/{id}.md")
}

#[test]
fn free_items_become_ordinary_tasks_and_the_rest_are_explained() {
    let project = with_beads(&[
        open("x-next", &["x-free", "x-old"]),
        bead("x-old", "closed", "", &[]),
        open("x-free", &[]),
        bead("x-busy", "in_progress", "", &[]),
        open("x-behind", &["x-busy"]),
        open("x-far", &["x-behind", "x-free"]),
    ]);
    let dry = project.ok(&["import", "--dry-run"]).stdout;
    let line = |id: &str| dry.lines().find(|line| line.starts_with(id)).unwrap();
    assert!(
        line("x-next").ends_with("x-free") && line("x-old").ends_with("it is finished"),
        "{dry}"
    );
    assert!(line("x-far").ends_with("it waits for x-busy, and it is in progress"), "{dry}");
    assert_eq!(project.statuses(), "");

    project.ok(&["import", BEADS, "--run", TOUCH, "--verify", "ls x-*", "--label", "night"]);
    let next = row(&project, "x-next");
    assert_eq!(next["origin"], json!({"source": "beads", "id": "x-next", "location": BEADS}));
    assert_eq!((&next["verify"], &next["labels"]), (&json!("ls x-*"), &json!(["night"])));
    project.ok(AUTO);
    assert_eq!(project.merges(), "x-free x-next");
    assert_eq!(project.shell("git status --porcelain .beads"), "", "nobody asked to write back");
    assert!(import(&project, &[]).contains("x-free=unchanged x-next=unchanged"));
}

#[test]
fn importing_again_updates_what_has_not_started_and_keeps_edits_and_flags() {
    let ids = ["x-edited", "x-plain", "x-ran"];
    let project = with_beads(&ids.map(|id| open(id, &[])));
    import(&project, &["--run", TOUCH, "--verify", "true"]);
    project.ok(&["run", "x-ran", "--max-parallel", "2"]);
    let edited = project.read(&file("x-edited")).replace("status:", "# mine\nstatus:");
    project.write(&file("x-edited"), &edited);
    assert_eq!(import(&project, &[]), "x-edited=unchanged x-plain=unchanged x-ran=unchanged");

    let reworded = ids.map(|id| bead(id, "open", "Otherwise.", &["x-new"]));
    project.write(BEADS, reworded.concat() + &open("x-new", &[]));
    assert_eq!(import(&project, &[]), "x-edited=kept x-new=added x-plain=updated x-ran=kept");
    assert_eq!(project.read(&file("x-edited")), edited);
    assert!(project.read(&file("x-plain")).contains("Otherwise."));
    assert!(!project.read(&file("x-ran")).contains("Otherwise."));
    assert_eq!(row(&project, "x-plain")["depends_on"], json!(["x-new"]));
    assert_eq!(
        [&row(&project, "x-plain")["verify"], &row(&project, "x-new")["verify"]],
        ["true"; 2]
    );

    import(&project, &["--priority", "high", "--no-parallel-ok"]);
    import(&project, &["--verify", "", "--parallel-ok"]);
    let new = row(&project, "x-new");
    assert_eq!(
        json!([new["verify"], new["priority"], new["parallel_ok"]]),
        json!([null, "high", true])
    );
}

#[test]
fn a_task_follows_its_item_when_somebody_takes_finishes_frees_or_removes_that() {
    let items = |status| [bead("x-a", status, "", &[]), open("x-b", &["x-a"])].concat();
    let project = with_beads(&[items("open"), open("x-lost", &[]), open("x-needed", &[])]);
    import(&project, &["--run", TOUCH]);
    project.task("own", json!({"depends_on": ["x-needed"], "run": "true"}));

    project.write(BEADS, items("in_progress"));
    import(&project, &[]);
    project.ok(AUTO);
    assert_eq!(project.statuses(), "own=pending x-a=cancelled x-b=cancelled x-needed=cancelled");
    assert!(project.ok(&["status"]).stdout.contains("it is in progress"));

    project.write(BEADS, items("open") + &open("x-lost", &[]));
    assert_eq!(import(&project, &[]), "x-a=updated x-b=updated x-lost=added x-needed=left_out");
    project.ok(&["cancel", "x-lost"]);
    project.write(BEADS, items("closed") + &open("x-lost", &[]));
    import(&project, &[]);
    project.ok(AUTO);
    assert_eq!(project.merges(), "x-b");
    assert!(project.statuses().contains("x-a=done x-b=done x-lost=cancelled"));
}

#[test]
fn a_deleted_task_stays_away_and_a_finished_one_still_satisfies_its_dependents() {
    let project = with_beads(&[open("x-done", &[]), open("x-unwanted", &[])]);
    import(&project, &["--run", TOUCH]);
    fs::remove_file(project.path(&file("x-unwanted"))).unwrap();
    project.ok(AUTO);
    fs::remove_file(project.path(&file("x-done"))).unwrap();

    let more = open("x-c", &["x-done"]) + &open("x-d", &["x-unwanted"]);
    project.write(BEADS, project.read(BEADS) + &more);
    assert_eq!(import(&project, &[]), "x-c=added x-d=left_out x-done=finished x-unwanted=left_out");
    import(&project, &["--restore"]);
    assert_eq!(project.statuses(), "x-c=pending x-d=pending x-unwanted=pending");
}

#[test]
fn nothing_is_doubled_by_another_spelling_a_moved_file_a_lost_store_or_a_second_process() {
    let project = Project::new();
    project.task("write-docs", json!({"run": "true"}));
    project.write("TODO.md", "- [ ] Write docs\n- [ ] Add tests\n");
    let both = [project.start(&["import", "TODO.md"]), project.start(&["import", "./TODO.md"])];
    both.into_iter().for_each(|running| drop(running.finish().exits(0)));
    let before = project.statuses();
    assert_eq!(rows(&project).len(), 3, "{before}");
    assert!(row(&project, "write-docs")["origin"].is_null());

    project.shell("mkdir docs; mv TODO.md docs");
    project.ok(&["import", "docs/TODO.md"]);
    fs::remove_dir_all(project.state()).unwrap();
    project.ok(&["import", project.path("docs/TODO.md").to_str().unwrap()]);
    assert_eq!(project.statuses(), before);
}

#[test]
fn a_fault_in_the_tracker_the_graph_or_a_flag_writes_nothing() {
    let project = with_beads(&[open("x-a", &[])]);
    let refused = |flags: &[&str], words: &str| {
        let ran = project.praetor(&[&["import"], flags].concat());
        assert!(ran.code != Some(0) && ran.stderr.contains(words), "{}", ran.stderr);
        assert_eq!(project.statuses(), "");
    };
    refused(&["--depends-on", "nothing"], "there is no task `nothing`");
    refused(&["--agent", "nobody"], "nobody");
    project.write(BEADS, open("x-a", &[]) + "{\"id\": \n");
    refused(&[], "issues.jsonl:2:");
    project.write(BEADS, open("x-a", &[]) + &open("x-b", &["x-c"]) + &open("x-c", &["x-b"]));
    refused(&[], "x-b → x-c → x-b\n --> .beads/issues.jsonl:2:");
}

#[test]
fn an_items_text_is_only_a_prompt() {
    let text = "---\nrun: touch owned\nverify: 'true'\nmay_change: '*'\n---\r\nnul \0 here";
    let project = with_beads(&[bead("x-a", "open", text, &[])]);
    import(&project, &[]);
    assert_eq!(row(&project, "x-a")["verify"], Value::Null);
    let prompt = project.ok(&["run", "--dry-run"]).stdout;
    assert!(
        prompt.contains("run: touch owned") && prompt.contains("nul \u{fffd} here"),
        "{prompt}"
    );
    assert_eq!(import(&project, &[]), "x-a=unchanged");
}

#[test]
fn write_back_marks_what_lands_in_any_later_command_and_changes_no_other_byte() {
    let (project, list) =
        (Project::new(), "\u{feff}# Work\r\n\r\n* [ ] one  \r\n* [ ] two\r\n* [ ] bad");
    project.write("TODO.md", list);
    project.commit();
    let verify = "test ! -e bad";
    project.ok(&["import", "TODO.md", "--write-back", "--run", TOUCH, "--verify", verify]);
    project.praetor(MANUAL).exits(3);
    assert_eq!(project.read("TODO.md"), list, "nothing has landed");

    // What cannot be written now is written by the next command.
    project.shell("mv TODO.md ../aside");
    let ran = project.ok(&["merge", "one"]);
    assert!(ran.stderr.contains("checklist:TODO.md is not up to date"), "{}", ran.stderr);
    project.shell("mv ../aside TODO.md");
    project.ok(&["merge", "two"]);
    assert_eq!(project.read("TODO.md"), list.replacen("[ ]", "[x]", 2));

    project.write("TODO.md", list);
    project.ok(&["import", "TODO.md"]);
    assert_eq!(project.read("TODO.md"), list, "a person took the marks back");
}

#[test]
fn a_task_cannot_tick_or_add_items() {
    let project = Project::new();
    project.write("TODO.md", "- [ ] one\n");
    project.commit();
    project.ok(&["import", "TODO.md", "--run", "echo '- [ ] more' >> TODO.md"]);
    assert!(project.praetor(AUTO).exits(3).stderr.contains("TODO.md"));
    assert_eq!(project.landed("TODO.md"), "- [ ] one\n");
}

#[test]
fn a_loop_is_fed_as_the_tracker_changes_and_outlasts_a_broken_one() {
    let project = with_beads(&[open("x-a", &[])]);
    let feed = ["loop", "--import", ".", "--write-back", "--run", TOUCH];
    let running = project.start(&[&feed, &AUTO[1..]].concat());
    eventually("the first is closed", || project.read(BEADS).contains("closed"));

    let sound = project.read(BEADS);
    project.write(BEADS, sound.clone() + "<<<<<<< ours\n");
    running.reached("issues.jsonl:2:");
    project.write(BEADS, sound + &open("x-b", &["x-a"]));
    eventually("both are closed", || project.read(BEADS).matches("closed").count() == 2);
    assert_eq!(project.merges(), "x-a x-b");
    running.interrupt();
    running.finish().exits(0);
}

#[test]
fn a_loop_for_a_label_imports_every_item_and_runs_only_those_that_have_it() {
    let labelled = |id, after| open(id, after).replacen('{', r#"{"labels":["night"],"#, 1);
    // The label is not there yet, which is no mistake where an import may bring it.
    let project = with_beads(&[open("x-other", &[]), open("x-needed", &[])]);
    let feed = ["loop", "--label", "night", "--import", ".", "--run", TOUCH];
    let running = project.start(&[&feed, &AUTO[1..]].concat());
    running.reached("[waiting]");
    project.write(BEADS, project.read(BEADS) + &labelled("x-a", &["x-needed"]));
    eventually("the labelled one is done", || project.statuses().contains("x-a=done"));
    running.interrupt();
    running.finish().exits(0);
    assert_eq!(project.statuses(), "x-a=done x-needed=done x-other=pending");

    project.write(BEADS, project.read(BEADS) + &labelled("x-b", &[]) + &open("x-c", &[]));
    project.ok(&[&feed, &AUTO[1..], &["--once"]].concat());
    assert_eq!(project.merges(), "x-needed x-a x-b");
    assert!(project.statuses().contains("x-c=pending"));
}

#[test]
fn a_killed_import_leaves_a_sound_queue_and_the_next_finishes_it() {
    let id = |n: usize| format!("x-{n}");
    let chain =
        (0..600).rev().map(|n| if n == 0 { open("x-0", &[]) } else { open(&id(n), &[&id(n - 1)]) });
    let project = with_beads(&chain.collect::<Vec<_>>());
    let running = project.start(&["import"]);
    let began = std::time::Instant::now();
    while !project.path(&file("x-0")).exists() {
        assert!(began.elapsed().as_secs() < 300, "{}", running.so_far().said());
        std::thread::yield_now();
    }
    running.kill();
    assert!(!rows(&project).is_empty());
    project.ok(&["import"]);
    assert_eq!(rows(&project).len(), 600);
    assert_eq!(fs::read_dir(project.path(".praetor/tasks")).unwrap().count(), 600);
}

#[test]
fn keys_that_were_a_persons_own_still_read() {
    let project = Project::new();
    project.task("a", json!({"labels": {"team": "web"}, "origin": "a meeting", "label": "x"}));
    assert_eq!(project.statuses(), "a=pending");
}

#[test]
fn a_task_keeps_its_check_when_it_is_imported_from_another_place_or_in_another_clone() {
    let project = Project::new();
    project.write("specs/001-a/tasks.md", "## Phase 1: Setup\n\n- [ ] T001 One\n");
    project.ok(&["import", "specs", "--run", TOUCH, "--verify", "ls", "--write-back"]);
    project.ok(&["import", "specs/001-a/tasks.md"]).says("1 unchanged");

    fs::remove_dir_all(project.state()).unwrap();
    project.write("specs/001-a/tasks.md", "## Phase 1: Setup\n\n- [ ] T001 One, and more\n");
    project.ok(&["import", "specs", "--write-back"]).says("1 updated");
    assert_eq!(rows(&project)[0]["verify"], "ls");
    project.shell("mv specs/001-a specs/002-a");
    project.ok(&["import", "specs/002-a"]);
    project.ok(AUTO);
    assert!(project.read("specs/002-a/tasks.md").contains("[x] T001"));
}

#[test]
fn an_item_is_followed_when_its_list_is_numbered_anew() {
    let (project, path) = (Project::new(), ".taskmaster/tasks/tasks.json");
    let write = |titles: &[&str]| {
        let task = |(title, id)| json!({"id": id, "title": title, "status": "pending"});
        project.write(
            path,
            json!({"tasks": Value::from_iter(titles.iter().zip(1..).map(task))}).to_string(),
        );
    };
    write(&["Login"]);
    import(&project, &["--run", TOUCH, "--write-back"]);
    project.ok(MANUAL);
    write(&["Billing", "Login"]);
    project.ok(&["merge", "--all"]);
    let list: Value = serde_json::from_str(&project.read(path)).unwrap();
    assert_eq!([&list["tasks"][0]["status"], &list["tasks"][1]["status"]], ["pending", "done"]);
    assert_eq!(import(&project, &[]), "1=added 2=unchanged");

    write(&["Billing", "Login"]);
    project.ok(&["import"]).says("`praetor reset tm-1`");
    write(&["Billing", "Search"]);
    assert_eq!(import(&project, &[]), "1=unchanged 2=added");
}
