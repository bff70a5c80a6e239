use praetor_integrations::forge::CheckState;
use serde_json::{Value, json};

use super::client;
use crate::fixture::gitea::Gitea;
use crate::fixture::host::eventually;

const WORKFLOW: &str = "on: push\njobs:\n  lint:\n    runs-on: any\n    steps: [{run: lint}]\n  \
                        test:\n    runs-on: any\n    steps: [{run: test}]\n";

/// The test plays the runner, which reports each job as failed.
pub(super) fn a_failed_job_gives_the_end_of_its_log(gitea: &Gitea) {
    // After the first repository's run, the numbers of a page are not the ids of the API.
    let [_, (repo, commit)] = ["first", "actions"].map(|name| {
        let repo = gitea.repository(name);
        std::fs::create_dir_all(repo.clone_folder().join(".gitea/workflows")).unwrap();
        let commit = repo.commit("bot", "main", "ci", ".gitea/workflows/ci.yml", WORKFLOW);
        eventually("a run", || repo.get("/actions/runs")["total_count"] == 1);
        (repo, commit)
    });

    let call = |method: &str, runner: &Value, body: Value| -> Value {
        let header = |name| format!("x-runner-{name}: {}", runner[name].as_str().unwrap_or(""));
        let (uuid, token) = (header("uuid"), header("token"));
        let args = ["-H", "Content-Type: application/json", "-H", &uuid, "-H", &token, "-d", "@-"];
        let path = format!("/api/actions/runner.v1.RunnerService/{method}");
        let (status, answer) = gitea.curl(&path, &args, &body.to_string());
        assert_eq!(status, 200, "{method}: {answer}");
        serde_json::from_str(&answer).unwrap()
    };
    let token =
        &repo.api("owner", "POST /actions/runners/registration-token", Value::Null)["token"];
    let runner = json!({ "name": "test", "token": token, "labels": ["any"] });
    let runner = &call("Register", &Value::Null, runner)["runner"];
    for _ in 0..2 {
        let mut task = Value::Null;
        eventually("a job", || {
            task = call("FetchTask", runner, json!({}))["task"].clone();
            !task.is_null()
        });
        let last =
            format!("\u{1b}[31m{} went wrong\u{1b}[0m", task["context"]["job"].as_str().unwrap());
        let lines = (0..100).map(|line| format!("line {line}")).chain([last]);
        let rows: Vec<_> =
            lines.map(|line| json!({ "time": "2026-01-01T00:00:00Z", "content": line })).collect();
        call("UpdateLog", runner, json!({ "taskId": task["id"], "rows": rows, "noMore": true }));
        call(
            "UpdateTask",
            runner,
            json!({ "state": { "id": task["id"], "result": "RESULT_FAILURE" } }),
        );
    }

    for (user, is_private, sees_log) in
        [("bot", false, true), ("owner", true, true), ("bot", true, false)]
    {
        repo.api("owner", "PATCH ", json!({ "private": is_private }));
        let forge = client(&repo, user);
        let checks = forge.checks(&commit).unwrap();
        for job in ["lint", "test"] {
            let check = checks.iter().find(|check| check.name.contains(job)).unwrap();
            assert_eq!(check.state, CheckState::Failed);
            let log = forge.failure_log(check, 200).unwrap();
            let end = format!("line 98\nline 99\n{job} went wrong");
            assert_eq!(log.ends_with(&end), sees_log, "{user}: {log}");
            assert!(log.starts_with("Failing") && log.len() <= 200, "{log}");
        }
    }
}
