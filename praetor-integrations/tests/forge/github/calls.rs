//! Pull requests, checks, merging and rules.

use praetor_integrations::forge::{
    CheckState, Error, MergeMethod, Mergeability, NewPullRequest, State, Update, overall,
};
use serde_json::{Value, json};

use super::Reply::{Json, Raw};
use super::http::elsewhere;
use super::{HEAD, OTHER, TOKEN, failure, mutated, ok, pull, pull_data, with_github};
use crate::fixture::http::Response;

#[test]
fn a_pull_request_is_sent_once_whatever_becomes_of_the_answer() {
    with_github(|github, _| {
        let new = NewPullRequest { head: "praetor/a", base: "main", title: "Fix #1", body: "b" };
        let mut fork = pull(9, "open");
        fork["head"]["repo"]["id"] = json!(2);
        let (none, one) = (ok(json!([fork])), ok(json!([pull(1, "open")])));
        for (count, (created, then, expected)) in [
            (Json(201, pull(1, "open")), &none, Some(1)),
            (Raw(failure(502, "")), &one, Some(1)),
            (Raw(Response::json(201, pull(1, "open")).cut()), &one, Some(1)),
            (Raw(failure(422, "A pull request already exists")), &one, Some(1)),
            (Raw(failure(502, "")), &none, None),
        ]
        .into_iter()
        .enumerate()
        {
            github.on("GET /pulls", [none.clone(), then.clone()]);
            github.on("POST /pulls", [created]);
            assert_eq!(github.client().create(&new).ok().map(|pull| pull.number), expected);
            assert_eq!(github.requests("POST /pulls").len(), count + 1);
        }
        github.on("GET /pulls", [one]);
        assert_eq!(github.client().create(&new).unwrap().number, 1);
        let fields =
            json!({ "head": "praetor/a", "base": "main", "title": "Fix #\u{2060}1", "body": "b" });
        assert_eq!(github.sent("POST /pulls"), vec![fields; 5]);
        assert_eq!(
            github.requests("GET /pulls")[0].query,
            "head=o%3Apraetor%2Fa&state=open&per_page=100&page=1"
        );
    });
}

#[test]
fn a_pull_request_is_read_changed_and_closed() {
    with_github(|github, forge| {
        for (mergeable, state, expected) in [
            (Value::Null, "unknown", Mergeability::Unknown),
            (json!(false), "dirty", Mergeability::Conflict),
            (json!(true), "behind", Mergeability::Behind),
            (json!(true), "new_kind", Mergeability::Clean),
        ] {
            let mut open = pull(1, "open");
            (open["mergeable"], open["mergeable_state"]) = (mergeable, json!(state));
            github.on("GET /pulls/1", [ok(open)]);
            let read = forge.read(1).unwrap();
            assert_eq!((read.mergeability, read.merge_commit), (expected, None));
        }
        github.on("PATCH /pulls/1", [ok(pull(1, "closed"))]);
        forge.update(1, &Update { title: Some("t"), body: Some("b"), base: Some("next") }).unwrap();
        forge.close(1).unwrap();

        let mut merged = pull(1, "closed");
        merged["merged_at"] = json!("2026-01-01T00:00:00Z");
        github.on("GET /pulls/1", [ok(merged.clone())]);
        forge.close(1).unwrap();
        let changes =
            [json!({ "title": "t", "body": "b", "base": "next" }), json!({ "state": "closed" })];
        assert_eq!(github.sent("PATCH /pulls/1"), changes);
        github.on("GET /pulls", [ok(json!([])), ok(json!([merged]))]);
        let found = forge.find("praetor/a").unwrap().unwrap();
        assert_eq!((found.state, found.merge_commit.as_deref()), (State::Merged, Some(OTHER)));
    });
}

#[test]
fn statuses_and_check_runs_count_together_and_a_failure_has_its_log() {
    with_github(|github, forge| {
        let report = |statuses: Value, runs: Value| {
            github.on(
                &format!("GET /commits/{HEAD}/status"),
                [ok(json!({ "state": "pending", "statuses": statuses }))],
            );
            github.on(
                &format!("GET /commits/{HEAD}/check-runs"),
                [ok(json!({ "check_runs": runs }))],
            );
            forge.checks(HEAD).unwrap()
        };
        let run = |id, conclusion: Option<&str>| {
            let output = json!({ "title": null, "summary": null, "annotations_count": 1 });
            let app = json!({ "slug": "github-actions" });
            json!({ "id": id, "name": "test", "conclusion": conclusion, "html_url": null, "output": output, "app": app })
        };
        let status = |state| json!([{ "id": 1, "context": "ci", "state": state, "description": "broke", "target_url": null }]);
        for (statuses, runs, expected) in [
            (json!([]), json!([]), CheckState::Pending),
            (status("success"), json!([run(7, None)]), CheckState::Pending),
            (status("success"), json!([run(7, Some("cancelled"))]), CheckState::Pending),
            (
                json!([]),
                json!([run(6, Some("cancelled")), run(7, Some("success"))]),
                CheckState::Passed,
            ),
            (
                json!([]),
                json!([run(7, Some("success")), run(6, Some("failure"))]),
                CheckState::Passed,
            ),
            (
                json!([]),
                json!([run(6, Some("success")), run(7, Some("failure"))]),
                CheckState::Failed,
            ),
            (
                json!([]),
                json!([run(6, Some("failure")), run(7, Some("skipped"))]),
                CheckState::Failed,
            ),
            (status("error"), json!([run(7, Some("skipped"))]), CheckState::Failed),
        ] {
            assert_eq!(overall(&report(statuses, runs), &[]), expected);
        }

        let checks = report(status("failure"), json!([run(7, Some("failure"))]));
        assert_eq!(forge.failure_log(&checks[0], 100).unwrap(), "broke");
        let note = json!({ "path": "a.rs", "start_line": 3, "annotation_level": "failure", "message": "wrong" });
        github.on("GET /check-runs/7/annotations", [ok(json!([note]))]);
        assert_eq!(
            forge.failure_log(&checks[1], 100).unwrap(),
            "failure\na.rs:3: wrong",
            "the log has expired"
        );

        let line = |text: &str| format!("2026-01-01T00:00:00.0000000Z {text}\n");
        let end =
            [&format!("\u{1b}[1;31m{TOKEN}"), "##[error]exit 1", "Cleaning up"].map(line).concat();
        let (storage, seen) = elsewhere(line("é").repeat(50_000) + &end);
        let redirect = failure(302, "").header("location", &format!("{storage}/log?signature=x"));
        github.on("GET /actions/jobs/7/logs", [Raw(redirect)]);
        let log = forge.failure_log(&checks[1], 100).unwrap();
        assert!(log.starts_with("failure\na.rs:3: wrong\n\n") && log.len() <= 100, "{log}");
        assert!(log.ends_with("é\né\n[token]\n##[error]exit 1"), "{log}");
        assert_eq!(seen.lock().unwrap()[0].credential(), "");
        assert_eq!(forge.failure_log(&checks[1], 0).unwrap(), "");

        let hidden = failure(403, "Resource not accessible by personal access token");
        github.on(&format!("GET /commits/{HEAD}/check-runs"), [Raw(hidden)]);
        assert_eq!(forge.checks(HEAD).unwrap(), checks[..1]);
    });
}

#[test]
fn jobs_of_one_name_in_two_workflows_stay_apart() {
    with_github(|github, forge| {
        let job = |id, conclusion| {
            let output = json!({ "title": null, "summary": null, "annotations_count": 0 });
            json!({ "id": id, "name": "test", "conclusion": conclusion, "output": output,
                "app": { "slug": "github-actions" }, "check_suite": { "id": id } })
        };
        let run = |suite, file: &str| json!({ "check_suite_id": suite, "path": format!(".github/workflows/{file}"), "event": "push" });
        let jobs = [job(1, "failure"), job(2, "failure"), job(3, "success"), job(4, "cancelled")];
        let runs =
            [run(1, "api.yml"), run(2, "web.yml"), run(3, "web.yml@main"), run(4, "app.yml")];
        github.on("GET /commits/*/status", [ok(json!({ "statuses": [] }))]);
        github.on("GET /commits/*/check-runs", [ok(json!({ "check_runs": jobs }))]);
        github.on("GET /actions/runs", [ok(json!({ "workflow_runs": runs }))]);
        let checks = forge.checks(HEAD).unwrap();
        let lines = checks.iter().map(|it| format!("{} {:?}", it.job(), it.state));
        assert_eq!(
            lines.collect::<Vec<_>>(),
            ["test (api.yml) Failed", "test (web.yml) Passed", "test (app.yml) Pending"]
        );
        assert!(!checks[2].is_running(), "no verdict is to come of a cancelled job");
    });
}

#[test]
fn a_branch_is_in_use_while_a_pull_request_goes_into_it() {
    with_github(|github, forge| {
        github.on("GET /pulls", [ok(json!([pull(1, "open")]))]);
        assert!(forge.is_in_use("main").unwrap());
        github.on("GET /pulls", [ok(json!([]))]);
        assert!(!forge.is_in_use("main").unwrap());
    });
}

#[test]
fn a_merge_is_asked_for_in_the_way_that_fits_and_always_names_its_head() {
    with_github(|github, _| {
        github.on("GET /pulls/1", [ok(pull(1, "open"))]);
        for (call, field) in [
            ("Merge", "mergePullRequest"),
            ("Enable", "enablePullRequestAutoMerge"),
            ("Enqueue", "enqueuePullRequest"),
            ("Disable", "disablePullRequestAutoMerge"),
            ("Dequeue", "dequeuePullRequest"),
        ] {
            github.on(call, [mutated(field)]);
        }
        let is = |status: &str, queue: bool, queued: bool, auto: bool| {
            let state = json!({
                "id": "PR_1", "mergeStateStatus": status, "isMergeQueueEnabled": queue, "isInMergeQueue": queued,
                "autoMergeRequest": auto.then(|| json!({ "mergeMethod": "SQUASH" })),
            });
            github.on("MergeState", [pull_data(state)]);
            github.client()
        };
        let moved = is("CLEAN", false, false, false).auto_merge(1, OTHER, MergeMethod::Merge);
        assert!(matches!(moved, Err(Error::Refused(_))));
        let early = is("UNKNOWN", false, false, false).auto_merge(1, HEAD, MergeMethod::Merge);
        assert!(early.unwrap_err().is_temporary());
        is("CLEAN", false, false, false).auto_merge(1, HEAD, MergeMethod::Merge).unwrap();
        is("CLEAN", true, false, false).auto_merge(1, HEAD, MergeMethod::Merge).unwrap();
        for (queued, auto) in [(false, false), (true, false), (false, true)] {
            is("BLOCKED", queued, queued, auto).auto_merge(1, HEAD, MergeMethod::Squash).unwrap();
            assert_eq!(github.client().has_dropped_auto_merge(1), Ok(!queued && !auto));
            github.client().cancel_auto_merge(1).unwrap();
        }
        assert_eq!(
            github.sent("Merge"),
            [json!({ "id": "PR_1", "head": HEAD, "method": "MERGE" })]
        );
        assert_eq!(
            github.sent("Enable"),
            [json!({ "id": "PR_1", "head": HEAD, "method": "SQUASH" })]
        );
        assert_eq!(github.sent("Enqueue"), [json!({ "id": "PR_1", "head": HEAD })]);
        assert_eq!([github.sent("Disable").len(), github.sent("Dequeue").len()], [1, 1]);
    });
}

#[test]
fn both_kinds_of_rule_decide_whether_an_unchecked_tree_can_land() {
    with_github(|github, forge| {
        let classic = |contexts: &[&str]| {
            let checks = json!({ "enforcement_level": "everyone", "contexts": contexts });
            let branch = json!({ "protected": !contexts.is_empty(), "protection": { "required_status_checks": checks } });
            github.on("GET /branches/release%2F1", [ok(branch)]);
        };
        let ruleset = |strict| {
            let parameters = json!({ "strict_required_status_checks_policy": strict, "required_status_checks": [{ "context": "lint" }] });
            github.on(
                "GET /rules/branches/release%2F1",
                [ok(json!([{ "type": "required_status_checks", "parameters": parameters }]))],
            );
        };
        let queue = |queue: Value| {
            github.on("Queue", [ok(json!({ "data": { "repository": { "mergeQueue": queue } } }))])
        };
        let unchecked = || forge.rules("release/1").unwrap().can_land_unchecked();
        classic(&[]);
        queue(Value::Null);
        github.on("GET /rules/branches/release%2F1", [Raw(failure(403, "Upgrade your plan"))]);
        assert_eq!(unchecked(), Some(true));
        classic(&["test"]);
        assert_eq!(unchecked(), None);
        for strict in [true, false] {
            github.on(
                "GET /branches/release%2F1/protection/required_status_checks",
                [ok(json!({ "strict": strict }))],
            );
            assert_eq!(unchecked(), Some(!strict));
        }
        for strict in [true, false] {
            ruleset(strict);
            assert_eq!(unchecked(), Some(!strict));
        }
        queue(json!({ "id": "MQ_1" }));
        assert_eq!(unchecked(), Some(false));
        assert_eq!(forge.rules("release/1").unwrap().required_checks, ["lint", "test"]);
    });
}
