//! Events, diagnostics and evals.

use super::*;

/// `a` passes its gate at the second attempt; `b` passes at once, and its first review is unreadable.
fn eventful() -> Project {
    let project = project();
    let mut plan = plan(&[&["a"], &["b", "a"]]);
    plan["tasks"][1]["agents"] = json!({"reviewer": "codex"});
    plan["quality"] =
        json!({"required": ["tests"], "commands": {"tests": "test $(wc -l < a.txt) = 2"}});
    save(&project, "p", &plan);
    let mumble = format!(
        "[ -e {} ] || answer=Hmm; {}",
        project.signal_path("mumbled").display(),
        project.signal("mumbled")
    );
    think(&project, &format!("[ -n \"$PRAETOR_TASK\" ] || {{ {mumble}; }}"));
    project.ok(&["plan", "run", "p"]);
    project
}

fn diagnose(project: &Project, flags: &[&str]) -> String {
    project.ok(&[&["plan", "diagnose", "p", "--format", "json"], flags].concat()).stdout
}

#[test]
fn the_event_stream_and_its_files_tell_the_run() {
    let project = eventful();
    let stream = diagnose(&project, &[]);
    let lines: Vec<Value> =
        stream.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let told = lines.iter().map(|line| {
        format!("{} {} {}", line["task_id"], line["type"], line["agent"]).replace('"', "")
    });
    insta::assert_snapshot!(told.collect::<Vec<_>>().join("\n"));
    let (home, run) = (project.state().display().to_string(), lines[0]["run_id"].as_str().unwrap());
    assert_eq!(project.read(&format!("{home}/runtime/{run}/events.jsonl")), stream);
    assert_eq!(
        project.read(&format!("{home}/runtime/{run}/diagnostics/performance.jsonl")),
        diagnose(&project, &["--query", "costs"])
    );
    let costs = project
        .shell(&format!("cut -f4-6,8- {home}/costs/tracking.tsv | sed -n '1p;2p;$p' | tr '\t' ,"));
    assert_eq!(
        costs,
        "task_id,agent,role,status,cost_usd\na,claude,executor,ok,0.250000\nb,codex,reviewer,ok,\n"
    );
    let checkpoints = project.shell(&format!(
        "cut -f2 {home}/checkpoints/history.tsv | xargs; grep status= {home}/checkpoints/p.state"
    ));
    assert_eq!(
        checkpoints,
        "status review_rejected completed review_rejected completed\nstatus=completed\n"
    );
    assert_eq!(diagnose(&project, &["--query", "errors"]).lines().count(), 1);
    assert_eq!(diagnose(&project, &["--query", "stalls"]), "{}\n");

    for _ in 0..2 {
        project.ok(&["plan", "run", "p", "--keep-last-runs", "2"]);
    }
    assert_eq!(project.shell(&format!("ls {home}/runtime | wc -l")), "2\n");
    assert_eq!(diagnose(&project, &["--run-id", run]), stream);
}

#[test]
fn a_summary_counts_each_dollar_once_and_is_compared_with_a_baseline() {
    let project = eventful();
    let mut summary: Value =
        serde_json::from_str(&diagnose(&project, &["--query", "summary"])).unwrap();
    let counts = ["errors", "gate_failures", "total_cost_usd", "cost_by_actor"]
        .map(|key| summary[key].clone());
    assert_eq!(
        counts,
        [json!(1), json!(1), json!(1.0), json!({"executor:claude": 1.0, "reviewer:codex": null})]
    );
    let verdict = |baseline: &Value| {
        project.write("../baseline.json", baseline.to_string());
        let report =
            diagnose(&project, &["--query", "regressions", "--baseline", "../baseline.json"]);
        serde_json::from_str::<Value>(&report).unwrap()["verdict"].clone()
    };
    assert_eq!(verdict(&json!({"summary": summary})), "pass");
    summary["total_cost_usd"] = json!(0);
    assert_eq!(verdict(&summary), "warn");
    summary["total_cost_usd"] = json!(0.8);
    assert_eq!(verdict(&summary), "fail");
}

#[test]
fn a_fault_that_a_retry_mended_warns_and_only_a_failure_fails() {
    let project = eventful();
    let report = json_of(&project, &["plan", "eval", "p", "--format", "json", "--fail-on-fail"]);
    assert_eq!(
        (&report["summary"]["verdict"], &report["summary"]["accepted_count"]),
        (&json!("warn"), &json!(2))
    );
    assert_eq!(
        (&report["tasks"][0]["observed_required_gates"], &report["tasks"][1]["parse_error_count"]),
        (&json!(["tests:PASS"]), &json!(1))
    );

    save(&project, "unfinished", &plan(&[&["c"], &["d", "c"]]));
    project.praetor(&["plan", "run", "unfinished", "--max-iterations", "1"]).exits(1);
    project.ok(&["plan", "eval", "unfinished"]).says("1 of 2 tasks are not finished");
    project.ok(&["eval", "--fail-on-fail"]);
    project.ok(&["init"]);
    project.task("e", json!({"run": "true", "verify": "false"}));
    project.praetor(&["run"]).exits(3);
    project.ok(&["diagnose"]).says("verify FAIL");
    project.praetor(&["eval", "--queue", "--fail-on-fail"]).exits(1).says("verify:FAIL");
    let all = json_of(&project, &["eval", "--format", "json"]);
    assert_eq!(
        (&all["plans"][0]["plan_slug"], &all["summary"]["verdict"], &all["summary"]["task_count"]),
        (&json!("queue"), &json!("fail"), &json!(5))
    );
    assert_eq!(
        json_of(&project, &["eval", "--window", "1ns", "--format", "json"])["summary"]["verdict"],
        "warn"
    );
}
