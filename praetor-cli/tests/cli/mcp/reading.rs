//! The tools that read results.

use serde_json::json;

use super::client::Client;
use crate::fixture::*;

#[tokio::test]
async fn a_client_reads_a_long_diff_in_pages_and_the_summary_and_the_prompt() {
    let project = Project::new();
    project.task("a", json!({}));
    project.task("b", json!({"run": "echo > b"}));
    let agent = Scripted::new(|_| "seq 9000 > list; echo pinned > uv.lock; echo Counted.");
    project.run_with(&agent, &[("max-parallel", "2")]).await;
    let mut client = Client::of(&project);
    let (mut text, mut offset, mut pages) = (String::new(), json!(0), 0);
    while !offset.is_null() {
        let mut page = client.ok("get_diff", json!({"task_id": "a", "offset": offset}));
        assert!(page.to_string().len() < 24_000);
        text += page["text"].as_str().unwrap();
        (offset, pages) = (page["next_offset"].take(), pages + 1);
    }
    let added: String = (1..=9000).map(|line| format!("+{line}\n")).collect();
    assert!(pages > 1 && text.contains(&added) && text.ends_with("bytes left out …]\n"));
    let mut read =
        |tool, arguments| client.ok(tool, arguments)["text"].as_str().unwrap().to_owned();
    assert!(read("get_diff", json!({"task_id": "a", "path": "uv.lock"})).contains("+pinned"));
    let history = read("get_history", json!({"task_id": "a"}));
    assert!(history.contains("Counted.") && history.contains("+1 -0  generated"), "{history}");
    assert_eq!(read("get_prompt", json!({"task_id": "a"})), agent.turns("a")[0].prompt);
    let task = |id| {
        let commit = project.shell(&format!("git rev-parse praetor/{id}"));
        json!({"id": id, "commit": commit.trim()})
    };
    let both = client.ok("get_diff", json!({"task_ids": ["a", "b"], "stat": true}));
    assert_eq!(both["tasks"], json!([task("a"), task("b")]));
    client.fails("get_diff", json!({"task_id": "a", "offset": 1 << 30}), "no offset");
}
