//! Task files as people save them.

use std::fs;

use serde_json::json;

use crate::fixture::*;

const CLEAN: &str = "---\n# mine\nstatus: pending\ndepends_on: [first]\nrun: echo é > made\nowner: me\n---\nDo it.\n";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_way_of_saving_reads_the_same_and_only_the_status_is_rewritten() {
    let savers: [fn(&str) -> Vec<u8>; 8] = [
        |text| text.into(),
        |text| format!("\u{feff}{text}").into(),
        |text| utf16(text, u16::to_le_bytes),
        |text| utf16(&text.replace('\n', "\r\n"), u16::to_be_bytes),
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\n  \n{text}").into(),
        |text| text.replace("pending", "PenDing").into(),
        |text| text.replace("[first]", "first").into(),
    ];
    let project = Project::new();
    project.task("first", json!({"run": "true"}));
    let name = |number| format!(".praetor/tasks/t{number}.md");
    savers.iter().enumerate().for_each(|(number, save)| project.write(&name(number), save(CLEAN)));
    let listed = project.ok(&["status", "--json"]).stdout;
    assert_eq!(
        listed.matches(r#""status":"pending","depends_on":["first"]"#).count(),
        savers.len()
    );
    project.ok(&["run"]);
    assert_eq!(project.read("made"), "é\n");
    for (number, save) in savers.iter().enumerate() {
        let now = fs::read(project.path(&name(number))).unwrap();
        assert_eq!(now, save(&CLEAN.replace("pending", "done")), "{number}");
    }
}

#[test]
fn every_key_is_optional() {
    let project = Project::new();
    project.write(".praetor/tasks/bare.md", "Just words.\n");
    project.write(".praetor/tasks/empty.md", "---\n---\nWords.");
    project.ok(&["run", "--adapter", "mock"]);
    assert_eq!(project.statuses(), "bare=done empty=done");
    assert!(project.read(".praetor/tasks/bare.md").ends_with("Just words.\n"));
}

#[test]
fn a_fault_is_named_with_its_place_and_remedy_before_anything_runs() {
    let faults = [
        "---\nid: bad\nDo it.\n",
        "---\nrun: 'true'\nverfy: 'false'\n---\n",
        "---\nid: test\n---\n",
        "---\ndepends_on: [test, tset]\n---\n",
        "---\ndepends_on:\n  - test\n  - ship\n---\n",
        "---\nid: ../../escape\n---\n",
        "---\nid: main.lock\n---\n",
        "---\nstatus: pendign\npriority: urgent\n---\n",
        "---\nagent: codx\n---\n",
        "---\nverify: ! grep TODO x\n---\n",
        "verify: false\n\nDo it.\n",
    ];
    let project = Project::new();
    project.task("test", json!({"run": project.signal("ran")}));
    project.task("ship", json!({"run": "true", "depends_on": "bad"}));
    let report = faults.map(|text| {
        project.write(".praetor/tasks/bad.md", text);
        let said = project.praetor(&["run"]);
        assert_ne!(said.code, Some(0));
        assert_eq!(project.read(".praetor/tasks/bad.md"), text);
        let errors = &said.stderr[said.stderr.find("error:").unwrap()..];
        format!("{text:?}\nexit {}\n{errors}", said.code.unwrap())
    });
    insta::assert_snapshot!(report.join("\n"));
    assert_eq!(project.signal_count("ran"), 0);
    project.task("bad", json!({"run": "true"}));
    project.ok(&["run"]);
    assert_eq!(project.signal_count("ran"), 1);
}

#[test]
fn a_persons_edit_wins_but_cannot_reopen_finished_work() {
    let project = Project::new();
    let ran = project.signal("ran");
    project.task("done", json!({"run": ran, "status": "pending"}));
    project.task("failed", json!({"run": format!("{ran}; test -e fixed"), "status": "pending"}));
    project.task("off", json!({"run": ran, "status": "cancelled"}));
    project.praetor(&["run"]).exits(3);
    project.shell("touch fixed; sed -i 's/^status:.*/status: pending/' .praetor/tasks/*.md");
    project.ok(&["run"]);
    assert_eq!(project.statuses(), "done=done failed=done off=cancelled");
    assert_eq!(project.signal_count("ran"), 3);
    project.ok(&["reset", "done", "off"]).says("Reset done (was: done)").says("(was: cancelled)");
    project.ok(&["run"]);
    assert_eq!(project.signal_count("ran"), 5);
}

#[test]
fn a_key_that_was_pasted_with_its_colour_codes_is_not_passed_over() {
    let project = Project::new();
    project.write(".praetor/tasks/a.md", "---\n\x1b[32mverify: make\x1b[0m\n---\n# A\n");
    project.praetor(&["status"]).exits(1).says("a.md:2:1").says("did you mean `verify`?");
}

#[test]
fn keys_that_miss_the_front_matter_are_refused_with_their_place() {
    let files = [
        ("```markdown\n---\nverify: make\n---\n# A\n```\n", 3),
        ("\n~~~~\n---\nid: a\n# why\ndepends_on:\n  - b\n---\nDo it.\n~~~~\n", 6),
        ("```yaml\nverify: make\n```\n# A\n", 2),
        ("```yaml\n---\nowner: me\nverify: make\n---\n```\n# A\n", 4),
        ("Here is the task:\n\n```md\n---\nrun: make\n---\n# A\n```\nAnything else?\n", 5),
        ("---\n```yaml\nverify: make\n```\n---\n# A\n", 2),
        ("---\n---\nverify: make\n---\n# A\n", 3),
        ("---\n\n---\n\nowner: me\nverify: make\n---\n---\n# A\n", 6),
        ("---\n---\n# mine\nverify: make\n---\n# A\n", 4),
        ("---\r\n---\r\nverify: make\r\n\r\nDo it.\r\n", 3),
        ("---\nid: a\n---\n---\nverify: make\n---\n# A\n", 5),
        ("---\nid: a\n---\nverify: make\n\n# A\n", 4),
        ("---\nid: a\n---\n\ndepends_on: [b]\n\n# A\n", 5),
        ("---\nstatus: failed\n---\n```\n---\nverify: make\n---\n# A\n```\n", 6),
        ("# A\n\n---\nverify: make\n---\n", 4),
        ("```make``` must pass.\n---\nverify: make\n---\n", 3),
        ("> ---\n> verify: make\n> ---\n> Do it.\n", 2),
        ("\\---\ndepends\\_on: b\n\\---\nDo it.\n", 2),
        ("—\nVerify: make\n—\nDo it.\n", 2),
        ("--- verify: make ---\nDo it.\n", 1),
        ("{\n  \"verify\": \"make\"\n}\nDo it.\n", 2),
        ("---\nverify: make\n# A\n", 1),
        ("---\ntask:\n  verify: make\n---\n# A\n", 3),
        ("---\nx-all: &all\n  verify: make\n<<: *all\n---\n# A\n", 3),
    ];
    let project = Project::new();
    for (text, line) in files {
        project.write(".praetor/tasks/a.md", text);
        let ran = project.praetor(&["status"]);
        let is_placed = ran.stderr.contains(&format!("a.md:{line}:"));
        assert!(ran.code == Some(1) && is_placed, "{text:?}\n{}", ran.said());
    }
}

#[test]
fn rules_and_examples_in_the_text_are_left_alone() {
    let example = "```markdown\n---\nverify: make\n---\nText.\n```\n";
    let files = [
        format!("# Document this\n\n{example}"),
        format!("---\nid: t1\n---\n{example}"),
        format!("---\nid: t2\n---\nWrite this:\n{example}"),
        format!("---\nstatus: done\n---\n{example}"),
        "---\nid: t4\n---\n# A\n\n---\nverify: by hand\n---\n".into(),
        "---\nid: t5\n---\n---\nDo it.\n\n---\n".into(),
        "---\nid: t6\n---\n\nrun: the tests, and fix them\n".into(),
        "Add this step:\n```yaml\nrun: make\n```\n".into(),
        "```yaml\nname: Build\nrun: make\n```\nAdd that step.\n".into(),
        "Run: the tests\nVerify: that they pass\n".into(),
        "---\ntitle: A\nci:\n  run: make\n---\nDo it.\n".into(),
    ];
    let project = Project::new();
    let name = |number| format!(".praetor/tasks/t{number}.md");
    files.iter().enumerate().for_each(|(number, text)| project.write(&name(number), text));
    project.ok(&["run", "--adapter", "mock"]).says("11 done");
    for number in 0..files.len() {
        assert!(project.read(&name(number)).contains("status: done"), "{number}");
    }
}
