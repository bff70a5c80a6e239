//! The cascade of settings.

use serde_json::{Value, json};

use crate::fixture::*;

#[test]
fn each_layer_beats_those_before_it() {
    let project = Project::new();
    let attempts = |flags: &[&str]| {
        let before = project.signal_count("tried");
        project.ok(&["reset", "a"]);
        project.praetor(&[&["run"], flags].concat()).exits(3);
        project.signal_count("tried") - before
    };
    let command = format!("{}; false", project.signal("tried"));
    project.task("a", json!({"run": command}));
    assert_eq!(attempts(&[]), 1);
    project.settings("retry = 1\n");
    assert_eq!(attempts(&[]), 2);
    project.write(".praetor/config.toml", "retry = 2\n");
    assert_eq!(attempts(&[]), 3);
    let sections =
        format!("[projects.{:?}]\nretry = 3\n[projects.'/']\nretry = 9\n", project.path(""));
    project.settings(&format!("retry = 1\n{sections}"));
    assert_eq!(attempts(&[]), 4);
    project.task("a", json!({"run": command, "retry": 4}));
    assert_eq!(attempts(&[]), 5);
    assert_eq!(attempts(&["--retry", "0"]), 1);
}

#[test]
fn a_repository_cannot_widen_the_sandbox_or_name_a_program() {
    let mut project = Project::new();
    project.set("CANARY", "canary-value");
    project.task("a", json!({"run": "echo \"[$CANARY]\" > seen"}));
    project.write(".praetor/config.toml", "pass-env = ['CANARY']\nclaude_bin = './evil'\n");
    let ran = project.ok(&["run"]).says("a repository cannot set `pass-env`");
    ran.says(".praetor/config.toml:2:1").says("pass --claude-bin");
    assert_eq!(project.read("seen"), "[]\n");
    project.settings("pass-env = ['CANARY']\n");
    project.ok(&["reset", "a"]);
    project.ok(&["run"]);
    assert_eq!(project.read("seen"), "[canary-value]\n");
}

#[test]
fn a_fault_in_a_file_has_a_place_and_a_remedy() {
    let project = Project::new();
    for (text, place, remedy) in [
        ("\nmax-paralel = 2\n", ":2:1", "did you mean `max-parallel`?"),
        ("review = 'stirct'\n", ":1:10", "did you mean `strict`?"),
        ("check-timeout = 30\n", ":1:17", "give a unit"),
        ("[gates]\ntests = ''\n", ":2:1", "has no command"),
        ("[gates]\ntests = { run = 'x', requierd = false }\n", ":2:1", "did you mean `required`?"),
        ("max-parallel = 2\nmax_parallel = 3\n", ":2:1", "are one setting"),
        ("[gates\n", ":1:7", "settings are TOML"),
    ] {
        project.write(".praetor/config.toml", text);
        project.praetor(&["run"]).exits(1).says(&format!("config.toml{place}")).says(remedy);
    }
}

#[test]
fn bare_values_and_windows_files_load() {
    let project = Project::new();
    project.task("a", json!({}));
    project.write(".praetor/config.toml", "\u{feff}agent = codex\r\nmerge_strategy = AUTO\r\n");
    let rows: Value = serde_json::from_str(&project.ok(&["status", "--json"]).stdout).unwrap();
    assert_eq!((&rows[0]["agent"], &rows[0]["merge_strategy"]), (&json!("codex"), &json!("auto")));
}

#[test]
fn colours_can_be_turned_off_by_a_flag_or_a_setting() {
    let mut project = Project::new();
    project.set("CLICOLOR_FORCE", "1");
    project.task("a", json!({}));
    project.ok(&["status"]).says("\x1b[");
    project.ok(&["status", "--no-color"]).omits("\x1b[");
    project.settings("no-color = yes\n");
    project.ok(&["status"]).omits("\x1b[");
}
