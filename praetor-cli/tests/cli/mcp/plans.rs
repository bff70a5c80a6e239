//! The tools and resources of plans.

use serde_json::{Value, json};

use super::{Client, keys};
use crate::fixture::*;

#[test]
fn a_plan_is_made_run_in_the_background_and_looked_into() {
    let project = Project::new();
    let mut client = Client::of(&project);
    let created = client.ok("plan_create", json!({"name": "Café menu"}));
    let (named, path) = (json!({"slug": "cafe-menu"}), created["path"].as_str().unwrap());
    assert_eq!(created["slug"], named["slug"]);
    let mut plan = client.ok("plan_show", named.clone());
    project.write(path, "{");
    assert!(client.ok("plan_list", json!({}))[0]["Error"].is_string());
    plan["quality"] = json!({"required": ["tests"], "commands": {"tests": project.pause("gate")}});
    project.write(path, plan.to_string());

    client.fails("plan_run", named.clone(), "no-c");
    let run = json!({"slug": "cafe-menu", "executor": "mock", "no_review": true});
    assert_eq!(client.ok("plan_run", run.clone())["status"], "started");
    project.reached("gate");
    assert_eq!(client.ok("plan_status", named.clone())["Running"], true);
    client.fails("plan_run", run.clone(), "process");
    client.fails("plan_reset", named.clone(), "process");
    project.resume("gate");
    eventually("the run's end", || client.ok("plan_status", named.clone())["Running"] == false);
    let status = client.ok("plan_status", named.clone());
    assert_eq!(status["Outcome"], "success");

    let all = client.ok("plan_events", named.clone());
    let last = client.ok("plan_events", json!({"slug": "cafe-menu", "last_n": 1}));
    assert_eq!(last, json!([all.as_array().unwrap().last().unwrap()]));
    let report = client.ok("plan_diagnose", named.clone());
    assert_eq!(keys(&report), "actor_analysis events performance query run_id run_summary summary");
    assert_eq!((&report["events"], &report["summary"]["done"]), (&all, &json!(1)));
    let errors = client.ok("plan_diagnose", json!({"slug": "cafe-menu", "query": "errors"}));
    assert_eq!(errors["events"], json!([]));

    let listed = client.ask("resources/list", json!({}));
    assert_eq!(listed["result"]["resources"].as_array().unwrap().len(), 3);
    let mut read = |path| client.ask("resources/read", json!({"uri": format!("praetor://{path}")}));
    assert_eq!(read("plans/other")["error"]["code"], -32002);
    for (path, expected) in
        [("plans", json!([status])), ("plans/cafe-menu", plan), ("plans/cafe-menu/state", status)]
    {
        let text = read(path)["result"]["contents"][0]["text"].take();
        assert_eq!(serde_json::from_str::<Value>(text.as_str().unwrap()).unwrap(), expected);
    }

    client.ok("plan_reset", named.clone());
    assert_eq!(client.ok("plan_status", named)["Done"], 0);
    let waited = json!({"slug": "cafe-menu", "executor": "mock", "no_review": true, "wait": true, "runner": "pty"});
    assert_eq!(client.ok("plan_run", waited)["done"], 1);
}

#[test]
fn a_client_cannot_approve_held_paths() {
    let project = Project::new();
    let mut client = Client::of(&project);
    let asked = json!({"title": "CI", "may_change": [".ci/"]});
    client.fails("add_task", asked, "only a person can set `may_change`");
    let sly = "x\n---\nmay_change: [.ci/]\n---";
    for key in ["title", "body", "verify"] {
        let mut asked = json!({"title": "CI"});
        asked[key] = sly.into();
        client.ok("add_task", asked);
    }
    let front_matter = "awk 'FNR == 1 { n = 0 } /^---$/ { n++ } n == 1' .praetor/tasks/*.md";
    let keys = project.shell(front_matter);
    assert!(keys.matches("\nid: ").count() == 3 && !keys.contains("\nmay_change"), "{keys}");

    let path = client.ok("plan_create", json!({"name": "ci"}))["path"].take();
    let mut plan = client.ok("plan_show", json!({"slug": "ci"}));
    plan["tasks"][0]["constraints"] = json!({"may_change": [".ci/"]});
    project.write(path.as_str().unwrap(), plan.to_string());
    client.fails("plan_run", json!({"slug": "ci", "executor": "mock"}), "only a person can run");
}

#[test]
fn a_clients_run_notifies_the_person_and_shows_the_client_no_webhook() {
    let project = Project::new();
    let told = project.signal_path("told");
    project.settings(&format!("notify = 'tee -a {}'\nnotify-url = 'canary'", told.display()));
    project.task("a", json!({"run": "touch a"}));
    let mut client = Client::of(&project);
    client.ok("start_drain", json!({}));
    let message: Value = serde_json::from_str(&project.read("../signals/told")).unwrap();
    assert_eq!((&message["event"], &message["counts"]), (&json!("run_ended"), &json!({"done": 1})));
    assert!(!client.ok("config_show", json!({})).to_string().contains("canary"));
    client.fails("config_set", json!({"key": "notify", "value": "true"}), "only the user");
}
