//! Reading plans.

use std::path::Path;

use super::*;

#[test]
fn plans_of_the_older_tool_load() {
    let project = project();
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/data/plans");
    for (name, tasks) in [("minimal", 1), ("chain", 3), ("diamond", 4), ("providers", 6)] {
        let path = data.join(name).with_extension("json");
        project
            .ok(&["plan", "status", path.to_str().unwrap()])
            .says(&format!("0/{tasks} tasks done"));
    }
    project.shell(&format!("mkdir .praetor; cp -r '{}/templates' .praetor", data.display()));
    let vars = [
        "Package=left \"pad\"",
        "Executor=claude",
        "TestCommand=make 'a\\b'",
        "Ticket=",
        "Name=Up",
        "Summary=Go",
    ];
    let vars = vars.into_iter().flat_map(|var| ["--var", var]);
    let args: Vec<_> = ["plan", "create", "--dry-run", "--from-template", "upgrade"]
        .into_iter()
        .chain(vars)
        .collect();
    let made = json_of(&project, &args);
    assert_eq!(made["quality"]["commands"]["tests"], "make 'a\\b'");
    assert!(made["tasks"].to_string().contains(r#"left \"pad\""#));
    project.ok(&["plan", "list"]).says("No plans");
}

#[test]
fn every_fault_comes_at_once_with_its_place() {
    let project = project();
    let text = r#"{
  "name": " ",
  "settings": {
    "agents": { "executor": { "agent": "claud" } },
    "execution_policy": { "timeout": "90", "max_parallel_tasks": -1, "cost": { "warn_threshold": 80 } }
  },
  "tasks": [
    { "id": "a", "title": "A", "depends_on": ["c"], "acceptance": [" "] },
    { "id": "b", "titel": "B", "depends_on": ["", "aa"], "acceptance": "x" },
    { "id": "c", "title": "C", "title": "C", "depends_on": ["a"], "acceptance": ["x"] },
    { "id": " b", "title": "B", "acceptance": [] }
  ]
}"#;
    project.write("bad.json", text);
    insta::assert_snapshot!(project.praetor(&["plan", "run", "bad.json"]).exits(1).stderr);
    project.write("bad.json", "{\n  \"name\": \"x\"\n  \"tasks\": []\n}");
    project
        .praetor(&["plan", "status", "bad.json"])
        .exits(1)
        .says("this is not JSON")
        .says("bad.json:2:");
    project.write("bad.json", "[".repeat(100_000));
    project.praetor(&["plan", "status", "bad.json"]).exits(1).says("this is not JSON");
    project.ok(&["plan", "show", "bad.json"]).says("[[[");
    assert_eq!(asked(&project), "");
}

#[test]
fn a_plan_reads_the_same_however_it_was_saved() {
    let project = project();
    let clean = format!("{:#}", plan(&[&["a"], &["b", "a"]]));
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        utf16,
        clean.replace("depends_on", "Depends_On").replace("claude", " Claude").into(),
        clean
            .replacen('{', r#"{"$schema": "plan.schema.json", "summary": null, // mine"#, 1)
            .into(),
    ] {
        project.write("p.json", bytes);
        assert_eq!(
            json_of(&project, &["plan", "status", "p.json", "--json"])["Tasks"][1]["depends_on"],
            json!(["a"])
        );
    }
    assert_eq!(
        json_of(&project, &["plan", "schema"])["required"],
        json!(["name", "settings", "tasks"])
    );
}

#[test]
fn wrong_usage_exits_with_1_as_in_the_older_tool() {
    let mut project = project();
    save(&project, "mine", &plan(&[&["a"]]));
    project.praetor(&["plan", "run"]).exits(1).says("no plan is named");
    project.praetor(&["plan", "run", "mien"]).exits(1).says("did you mean `mine`?");
    project.praetor(&["plan", "path", "My Plan"]).exits(1).says("as in `my-plan`");
    project.praetor(&["plan", "run", "mine", "--bogus"]).exits(1);
    project.praetor(&["plan", "eval", "mine"]).exits(1).says("has not run yet");
    Project::empty().praetor(&["plan", "list"]).exits(1).says("not in a git repository");
    project.set("EDITOR", "sed -i s/acceptance/acceptence/");
    project.praetor(&["plan", "edit", "mine"]).exits(1).says("did you mean `acceptance`?");
    project.ok(&["plan", "list"]).says("invalid");
}
