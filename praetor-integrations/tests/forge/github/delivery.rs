//! The runtime's pull requests, through `PullRequests`.

use std::fs;
use std::process::Command;

use praetor_core::task_sources::Origin;
use praetor_core::{Environment, Project, Runtime, Settings, Source, Task};
use praetor_integrations::PullRequests;
use serde_json::json;

use super::Reply::{Json, Raw};
use super::{TOKEN, failure, ok, pull, pull_data, with_github};

#[test]
fn a_result_outlasts_a_weak_token_and_is_kept_up_to_date_around_peoples_edits() {
    with_github(|github, _| {
        let scratch = tempfile::tempdir().unwrap();
        let [home, work, bare] = ["home", "work", "bare"].map(|name| scratch.path().join(name));
        fs::create_dir(&home).unwrap();
        fs::create_dir(&work).unwrap();
        let git = |line: &str| {
            let ran =
                Command::new("git").current_dir(&work).args(line.split(' ')).output().unwrap();
            assert!(ran.status.success(), "{line}: {ran:?}");
            String::from_utf8(ran.stdout).unwrap()
        };
        let advance = |file: &str| {
            fs::write(work.join(file), "x").unwrap();
            git(&format!("add {file}"));
            git("commit -m Add");
            git("push origin main");
        };
        git("init -b main");
        git(&format!("init --bare {}", bare.display()));
        git(&format!("config url.{}.insteadOf git@github.test:o/r", bare.display()));
        git("config user.name Me");
        git("config user.email me@example.test");
        git("remote add origin git@github.test:o/r");
        advance("first");

        let run = || {
            let environment = Environment::capture().unwrap().in_folder(&work);
            let environment =
                environment.with_var("HOME", &home).with_var("GH_ENTERPRISE_TOKEN", TOKEN);
            let project = Project::here(environment).unwrap();
            let mut settings = Settings::load(&project).unwrap();
            for (name, value) in [
                ("merge-strategy", "pr"),
                ("forge", "github"),
                ("forge-url", github.url.as_str()),
                ("sandbox", "off"),
            ] {
                settings.set(name, value).unwrap();
            }
            let origin = Origin::new("github", "9", "https://github.test/o/r");
            let tasks = [Task::new("a", "").unwrap().run("echo a > a").origin(origin)];
            let source = Source::tasks("plan", tasks).unwrap();
            let outcome = tokio::runtime::Runtime::new().unwrap().block_on(async {
                let builder = Runtime::builder(project).settings(settings);
                builder.delivery(PullRequests::connect).build().unwrap().run(&source).await.unwrap()
            });
            assert_eq!(outcome.tasks[0].status.to_string(), "pending_merge", "{outcome:?}");
            outcome.tasks[0].pull_request.clone()
        };
        let none = json!({ "pageInfo": { "hasNextPage": false, "endCursor": null }, "nodes": [] });
        github.on("Reviews", [pull_data(json!({ "headRefOid": super::HEAD, "reviews": none }))]);
        github.on("Threads", [pull_data(json!({ "reviewThreads": none }))]);
        github.on("Conversation", [pull_data(json!({ "comments": none }))]);
        github.on("GET /branches/main", [ok(json!({ "protected": false }))]);
        github.on("GET /commits/*/status", [ok(json!({ "statuses": [] }))]);
        github.on("GET /commits/*/check-runs", [ok(json!({ "check_runs": [] }))]);
        github.on("GET /pulls", [ok(json!([]))]);
        github.on("POST /statuses/*", [Raw(failure(403, "Resource not accessible"))]);
        assert_eq!(run(), None);
        assert!(!github.sent("POST /statuses/*").is_empty());

        let mut open = pull(1, "open");
        github.on("POST /statuses/*", [Json(201, json!({ "id": 1 }))]);
        github.on("POST /pulls", [Json(201, open.clone())]);
        github.on("GET /pulls/1", [ok(open.clone())]);
        assert_eq!(run().as_deref(), open["html_url"].as_str());

        // The rules look lax to this token, and yet GitHub says that the head is behind.
        advance("second");
        let created = github.sent("POST /pulls").remove(0);
        let old = created["body"].as_str().unwrap();
        assert!(old.contains("\nFor the issue https://github.test/o/r/issues/9\n"), "{old}");
        open["body"] = json!(format!("Fixes #7\n{}\nNote", old.replace("Checks", "Stale")));
        (open["mergeable"], open["mergeable_state"]) = (json!(true), json!("behind"));
        github.on("GET /pulls/1", [ok(open.clone())]);
        github.on("PATCH /pulls/1", [ok(open)]);
        run();
        let files =
            git(&format!("ls-tree --name-only origin/{}", created["head"].as_str().unwrap()));
        assert_eq!(files, "a\nfirst\nsecond\n");
        assert_eq!(
            github.sent("PATCH /pulls/1"),
            [json!({ "body": format!("Fixes #7\n{old}\nNote") })]
        );
    });
}
