//! `add --each`, `--each-line` and `--id`.

use super::{ids, tasks, typed};
use crate::fixture::*;

#[test]
fn any_name_of_a_file_reaches_its_commands_as_that_file() {
    let project = Project::new();
    let names = ["-n.txt", "[id] {item}.txt", "it's \"$(touch ran)\"\n`touch ran`.txt"];
    names.iter().for_each(|name| project.write(name, "text\n"));
    project.commit();
    let (run, verify) = ("tr a-z A-Z < {item} > '{item}.up'", "grep TEXT \"{item}.up\"");
    project.ok(&["add", "--each", "*.txt", "--title", "Shout", "--run", run, "--verify", verify]);
    assert_eq!(tasks(&project)[1].get_touches(), [r"\[id] \{item}.txt"]);
    project.ok(AUTO).omits("overlap");
    for name in names {
        assert_eq!(project.read(&format!("{name}.up")), "TEXT\n");
    }
    assert!(!project.path("ran").exists());
}

#[test]
fn a_glob_takes_the_projects_files_from_where_the_user_stands() {
    let project = Project::new();
    project.write(".gitignore", "built.*\n");
    for name in ["top.md", "web/b.md", "web/[x]/a.md", "web/gone.md", "web/built.md", "web/c.js"] {
        project.write(name, "");
    }
    project.commit();
    project.shell("rm web/gone.md; touch web/new.md");
    project.task("own", serde_json::json!({}));
    for (line, expected) in [
        ("praetor add --each '**/*.md'", "readme-md top-md web-x-a-md web-b-md web-new-md"),
        ("cd web; praetor add --each '*.{js,md}'", "web-b-md web-c-js web-new-md"),
        ("cd web/*x*; praetor add --each '../../t*' '*'", "top-md web-x-a-md"),
        ("praetor add --each web/*/*.md web/c.* web/c.js", "web-x-a-md web-c-js"),
    ] {
        let shown =
            typed(&project, &format!("{line} --title 'Tidy {{item}}' --id '{{item}}' --dry-run"));
        let shown = shown.exits(0).stdout;
        let named = shown.lines().filter_map(|line| Some(line.split_once(": Tidy")?.0));
        assert_eq!(named.collect::<Vec<_>>().join(" "), expected, "{line}");
    }
    typed(&project, "praetor add --title T --each 'web/n*' --dry-run").says("not track web/new.md");
    for (glob, hint) in [
        ("'*.js'", "'**/*.js' also looks"),
        ("web/*.md", "git ignores it"),
        ("web", "'web/**'"),
        ("'.praetor/**'", "no file of the project matches"),
    ] {
        typed(&project, &format!("praetor add --title T --each {glob}")).exits(1).says(hint);
    }
    assert_eq!(ids(&project), "own");
}

#[test]
fn lines_become_tasks_in_their_order_and_a_repeat_adds_only_what_is_missing() {
    let project = Project::new();
    let add = |lines: &str, more: &str| {
        let flags = "--title 'Port {item}' --body '{item}' --verify 'check {item}' --each-line -";
        typed(&project, &format!("printf '{lines}' | praetor add {flags} {more}")).exits(0)
    };
    let utf_16 = "\u{feff}z \r\n\r\ny\r\nz\r\nx\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    project.write("list", utf_16.collect::<Vec<_>>());
    add("", "--chunk 2 < list").says("`z` on line 4").says("Created 2 tasks for 3 items");
    let first = tasks(&project).remove(0);
    assert_eq!(first.body(), "# Port z and 1 more\n\n- z\n- y");
    assert_eq!(first.get_verify(), Some("check 'z' 'y'"));

    // As a kill between two files leaves it.
    project.shell("rm .praetor/tasks/port-x.md");
    add(r"w\ny\nx\nW\nz", "").says("Created 3 tasks; 2 items had such a task already");
    let listed = ids(&project);
    assert!(listed.starts_with("port-z-and-1-more port-w port-x port-w-"), "{listed}");
    add(r"x\nz", "--retry 2").says("Created 0 tasks").says("keep their own --retry");
    assert_eq!(ids(&project), listed);
}

#[test]
fn a_change_that_cannot_be_right_adds_nothing() {
    let project = Project::new();
    project.task("fix-b", serde_json::json!({}));
    for (flags, message) in [
        ("--run 'echo ${item}'", "the same command"),
        ("--run 'echo `cat {item}`'", "backticks"),
        ("--verify 'cat < {item}' --chunk 2", "only one word fits"),
        ("--depends-on fox-b", "did you mean `fix-b`?"),
        ("--id fix", "`fix-b` already"),
        ("--id 'a/{item}'", "not safe"),
        ("--body -", "cannot both"),
    ] {
        let line = format!(r"printf 'a\nb' | praetor add --title T --each-line - {flags}");
        assert_ne!(typed(&project, &line).says(message).code, Some(0));
    }
    typed(&project, "echo | praetor add --title T --each-line -").exits(1).says("no items");
    assert_eq!(ids(&project), "fix-b");
}

#[test]
fn the_rest_start_only_once_the_canary_has_landed_even_in_a_stack() {
    let project = Project::new();
    let add = r"printf 'a\nb\nc' | praetor add --title T --id '{item}' --each-line - --canary 1";
    typed(&project, &format!("{add} --run 'test -e ok && touch {{item}}'")).exits(0);
    let stacking = [MANUAL, &["--stack"]].concat();
    project.praetor(&stacking).exits(3);
    assert_eq!(project.statuses(), "a=failed b=blocked c=blocked");

    project.write("ok", "");
    project.commit();
    project.ok(&["reset", "a"]);
    project.ok(&stacking).omits("--stack it need not wait");
    assert_eq!(project.statuses(), "a=pending_merge b=pending c=pending");
    project.ok(&["merge", "a"]);
    project.ok(&stacking);
    assert_eq!(project.statuses(), "a=done b=pending_merge c=pending_merge");
}

#[test]
fn adding_one_task_twice_is_noticed() {
    let project = Project::new();
    let named = ["add", "--id", "dates", "--title", "Parse dates", "--depends-on", "later"];
    project.ok(&named).says("Created task dates");
    let file = project.read(".praetor/tasks/dates.md");
    project.ok(&named).says("nothing was changed");
    project.praetor(&[&named[..], &["--retry", "1"]].concat()).exits(2).says("other content");
    assert_eq!(project.read(".praetor/tasks/dates.md"), file);
    let later = ["add", "--id", "later", "--title", "Later"];
    project.praetor(&[&later[..], &["--depends-on", "dates"]].concat()).exits(1).says("itself");
    project.ok(&later);

    let again = project.ok(&["add", "--title", "Parse  dates"]);
    assert!(again.stderr.contains("`dates` (pending) has the same title"), "{}", again.stderr);
    assert!(again.stdout.starts_with("Created task parse-dates-"), "{}", again.stdout);
    assert_eq!(project.ok(&["add", "--title", "Parse times"]).stderr, "");
}
