//! The routes by which the page reads a result.

use serde_json::{Value, json};

use super::{Dashboard, written_in};
use crate::fixture::*;

#[track_caller]
fn file<'a>(diff: &'a Value, path: &str) -> &'a Value {
    let found = diff["files"].as_array().unwrap().iter().find(|file| file["path"] == path);
    found.unwrap_or_else(|| panic!("{path} is not in {:.3000}", diff.to_string()))
}

#[test]
fn every_file_of_a_large_result_is_listed_with_what_it_is_and_any_cut_is_said() {
    let project = Project::new();
    project.write(".gitattributes", "gen/** linguist-generated\nyarn.lock -linguist-generated\n");
    project.write("gen/.gitattributes", "mine.txt !linguist-generated\n");
    project.write("dos.txt", "one\r\ntwo\r\n");
    project.shell("seq 50 > .envrc; seq 100 200 > long.txt");
    project.commit();
    project.write(
        "../signals/work.sh",
        r#"mkdir src .vscode; for n in $(seq 300); do echo $n > src/$n.txt; done
        for n in $(seq 12); do echo $n > .vscode/$n.json; done
        mv .envrc moved; seq 3000 > Cargo.lock; echo > yarn.lock; echo > gen/api.txt; echo > gen/mine.txt
        echo 'src/** linguist-generated' >> .gitattributes
        printf 'one\r\n2\r\n' > dos.txt; sed -i.old s/150/half/ long.txt; rm long.txt.old
        yes "$(printf %0999d 0)" | head -n 5000 > big.txt; yes "$(printf %0999d 1)" | head -n 9000 > huge.txt
        printf '\211PNG\r\n\032\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1' > picture.txt
        echo '<html><script>alert(1)</script><svg></svg>' > fake.png
        echo '<?xml version="1.0"?><svg onload="alert(1)"/>' > logo.svg"#,
    );
    project.task("a", json!({"run": format!("sh {}", project.signal_path("work.sh").display())}));
    project.ok(MANUAL);
    let ui = Dashboard::of(&project);
    let diff = ui.get("diff?id=a");
    let with = |key: &str, value: Value| {
        let files = diff["files"].as_array().unwrap().iter().filter(|file| file[key] == value);
        files.map(|file| file["path"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(diff["files"].as_array().unwrap().len(), 325);
    assert_eq!(with("generated", true.into()), "Cargo.lock gen/api.txt");
    assert_eq!(with("held", json!(["changes editor settings"])).split(' ').count(), 12);
    assert_eq!(with("held", json!(["changes settings that run commands"])), "moved");
    assert_eq!(
        [with("renamed_from", ".envrc".into()), with("status", "renamed".into())],
        ["moved"; 2]
    );
    assert_eq!(
        [with("binary", true.into()), with("too_large", true.into())],
        ["picture.txt", "huge.txt"]
    );
    assert_eq!(file(&diff, "src/300.txt")["patch"], "@@ -0,0 +1 @@\n+300\n");
    let dos = file(&diff, "dos.txt");
    assert!(dos["old"]["crlf"] == true && dos["new"]["crlf"] == true && dos["removed"] == 1);

    for (path, lines, is_whole) in [("Cargo.lock", 3000, true), ("big.txt", 5000, false)] {
        let (listed, alone) = (file(&diff, path), ui.get(&format!("diff?id=a&path={path}")));
        assert!(listed["patch"] == "" && listed["added"] == lines, "{listed}");
        let (patch, left_out) =
            (alone["files"][0]["patch"].as_str().unwrap(), &alone["files"][0]["left_out"]);
        assert_eq!(listed["left_out"], patch.len() as u64 + left_out.as_u64().unwrap());
        assert!(patch.ends_with('\n') && (left_out == 0) == is_whole);
    }

    let blob = |path, side: &str| file(&diff, path)[side]["blob"].as_str().unwrap();
    let lines = |side| ui.get(&format!("lines?blob={}&from=50&count=2", blob("long.txt", side)));
    assert_eq!(lines("old"), json!({"lines": ["149", "150"], "total": 101}));
    assert_eq!(lines("new")["lines"], json!(["149", "half"]));
    for (path, start) in
        [("picture.txt", "data:image/png;base64,iVBOR"), ("logo.svg", "data:image/svg+xml;")]
    {
        let image = ui.get(&format!("image?blob={}", blob(path, "new")));
        assert!(
            file(&diff, path)["new"]["image"] == true
                && image["url"].as_str().unwrap().starts_with(start)
        );
    }
    for (query, error) in [
        (format!("image?blob={}", blob("fake.png", "new")), "is not a PNG"),
        (format!("lines?blob={}", blob("huge.txt", "new")), "over 8 MiB"),
        (format!("lines?blob={}", diff["commit"].as_str().unwrap()), "there is no file"),
        ("lines?blob=../x".into(), "there is no file"),
        ("diff?id=a&attempt=x".into(), "whole number"),
        ("diff?id=a&since=7".into(), "no attempt 7"),
        ("diff?id=a&path=README.md".into(), "not among the changed files"),
        ("diff?".into(), "none of these tasks"),
        ("prompt?id=a".into(), "has no prompt"),
    ] {
        let fault = ui.json(&format!("GET /api/{query}"), &Value::Null, 400);
        assert!(fault["error"].as_str().unwrap().contains(error), "{query}: {fault}");
    }
}

#[tokio::test]
async fn comments_reach_the_agent_and_come_back_beside_what_changed_since() {
    let project = Project::new();
    project.task("a", json!({"verify": "seq 40; test ! -e bad || echo 'error: bad'; seq 359; test ! -e bad", "retry": 1}));
    let agent = Scripted::new(|asked| match asked.turn {
        1 => "seq 240 > list; touch bad",
        2 => "rm bad; echo I listed them.",
        _ => "sed -i.old s/^7$/seven/ list; rm list.old; echo Spelt out.",
    });
    project.run_with(&agent, &[("max-parallel", "2")]).await;
    let ui = Dashboard::of(&project);
    let (task, first) = (ui.get("task?id=a"), ui.get("diff?id=a&since=review"));
    assert_eq!((&task["summary"], &first["kind"]), (&json!("I listed them."), &json!("result")));
    let failed =
        task["events"].as_array().unwrap().iter().find(|it| it["type"] == "checked").unwrap();
    let output = failed["output"].as_str().unwrap();
    assert_eq!(
        output.lines().nth(failed["failure_line"].as_u64().unwrap() as usize),
        Some("error: bad")
    );
    assert!(
        output.contains("[… 287 lines left out …]") && agent.turns("a")[1].prompt.contains(output)
    );

    let reject = |commit: &Value, line, code| {
        let comment = json!({"path": "list", "side": "new", "line": line, "text": "Spell it.", "blob": first["files"][0]["new"]["blob"]});
        let action = json!({"action": "reject", "id": "a", "text": "", "commit": commit, "comments": [comment]});
        ui.json("POST /api/act", &action, code).to_string()
    };
    assert!(reject(&task["attempts"][0]["commit"], 7, 400).contains("nothing was rejected"));
    assert!(reject(&first["commit"], 241, 400).contains("has no line 241"));
    reject(&first["commit"], 7, 200);
    project.run_with(&agent, &[("max-parallel", "2")]).await;
    let turns = agent.turns("a");
    assert!(turns[2].prompt.contains("list:7\n> 7\nSpell it."), "{}", turns[2].prompt);
    assert_eq!(ui.get("prompt?id=a&attempt=1")["text"], turns[0].prompt);

    // Reading the new version does not take away what it is compared with.
    let read = json!({"action": "read", "id": "a", "commit": ui.get("diff?id=a")["commit"]});
    ui.json("POST /api/act", &read, 200);
    let since = ui.get("diff?id=a&since=review");
    assert!(
        since["kind"] == "since"
            && since["files"][0]["added"] == 1
            && since["commit"] == read["commit"]
    );
    assert!(
        since["review"]["attempt"] == 2 && since["review"]["comments"][0]["quote"] == "7",
        "{since}"
    );
    assert_eq!(file(&ui.get("diff?id=a&since=1&attempt=2"), "bad")["status"], "deleted");

    project.ok(&["merge", "a"]);
    let report = written_in(&project.ok(&["report", "-o", "-"]).stdout)["tasks"]["a"].take();
    assert!(report["task"]["summary"] == "Spelt out." && report["diff"]["kind"] == "landed");
    assert_eq!(report["prompt"]["text"], turns[2].prompt);
}
