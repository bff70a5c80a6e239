//! `plan run`.

use super::*;

const RUN: &[&str] = &["plan", "run", "p"];

fn run(project: &Project, flags: &[&str]) -> Ran {
    project.praetor(&[RUN, flags].concat())
}

#[test]
fn a_plan_lands_on_the_current_branch_with_its_own_agents_gates_and_ids() {
    let project = project();
    project.shell("git branch main");
    let mut plan = plan(&[&["first task/1"], &["b", "first task/1"]]);
    plan["settings"]["agents"] =
        json!({"executor": {"agent": "claude", "model": "big"}, "reviewer": {"agent": "claude"}});
    plan["tasks"][1]["agents"] = json!({"executor": "codex", "reviewer": "none"});
    plan["quality"] =
        json!({"required": ["tests"], "commands": {"tests": "[[ -n $(echo *.txt) ]]"}});
    save(&project, "p", &plan);
    run(&project, &[]).exits(0);
    assert_eq!(progress(&project, "p"), "first task/1=done b=done");
    project.ok(&["logs", "p/first task/1"]).says("attempt 1 by claude");
    project.praetor(&["logs", "p/nothing"]).exits(1).says("`praetor plan status p` lists them");
    assert_eq!(
        project.shell(
            "git rev-list --count --merges trunk main; git status --porcelain; git branch | wc -l"
        ),
        "2\n2\n"
    );
    let asked = asked(&project);
    let calls: Vec<_> = asked
        .lines()
        .filter(|line| line.starts_with("claude ") || line.starts_with("codex "))
        .collect();
    let shapes: Vec<_> = calls
        .iter()
        .map(|call| (&call[..5], call.contains(" big"), call.contains("one line of JSON")))
        .collect();
    assert_eq!(shapes, [("claud", true, false), ("claud", false, true), ("codex", false, false)]);
    assert!(
        calls[0].contains("task first task/1 of the plan") && calls[0].contains("RESULT: PASS")
    );
    project.ok(&["show", "p/b"]).says("passed   tests").says("landed   on trunk");
}

#[test]
fn a_flag_beats_the_plan_and_takes_no_model_from_it() {
    let project = project();
    let mut plan = plan(&[&["a"]]);
    plan["settings"]["agents"] =
        json!({"executor": {"agent": "claude", "model": "big"}, "reviewer": {"agent": "claude"}});
    save(&project, "p", &plan);
    run(
        &project,
        &["--executor", "codex", "--no-review", "--isolation", "off", "--max-parallel-tasks", "1"],
    )
    .exits(0);
    let asked = asked(&project);
    assert!(
        asked.starts_with("codex ") && !asked.contains("big") && !asked.contains("\nclaude "),
        "{asked}"
    );
    assert_eq!(project.shell("git status --porcelain"), "?? a.txt\n");
}

#[test]
fn a_gate_with_no_command_is_an_error_before_any_agent_runs() {
    let project = project();
    let mut plan = plan(&[&["a"]]);
    plan["quality"] = json!({"required": ["spelling"]});
    save(&project, "p", &plan);
    run(&project, &[]).exits(1).says("the plan's gate `spelling` has no command");
    assert_eq!(asked(&project), "");
    run(&project, &["--gate", "spelling=false", "--max-retries", "1"]).exits(3);
}

#[test]
fn a_rerun_after_a_failure_or_an_edit_keeps_what_is_done() {
    let project = project();
    save(&project, "p", &plan(&[&["a"], &["b", "a"], &["c", "b"]]));
    think(
        &project,
        &format!("[ $PRAETOR_TASK != b ] || {{ {}; answer='RESULT: FAIL'; }}", project.signal("b")),
    );
    run(&project, &[]).exits(1).says("`praetor logs p/b` shows why");
    assert_eq!(
        (progress(&project, "p"), project.signal_count("b")),
        ("a=done b=failed c=pending".into(), 3)
    );
    save(&project, "p", &plan(&[&["new"], &["a"], &["b", "a"]]));
    run(&project, &["--max-retries", "1"]).exits(3);
    think(&project, "");
    run(&project, &[]).exits(0);
    assert_eq!(project.shell("cat a.txt b.txt new.txt | xargs"), "a b new\n");
    project.ok(&["plan", "reset", "p"]);
    project.ok(&["plan", "list"]).says("not started");
    run(&project, &[]).exits(0);
    assert_eq!(project.read("a.txt"), "a\na\n");
}

#[test]
fn the_older_tools_progress_is_adopted() {
    let project = project();
    save(&project, "p", &plan(&[&["a"], &["b"], &["c"], &["d"]]));
    let state = |b| {
        let tasks = json!([{"id": "a", "status": "done"}, {"id": "b", "status": b}, {"id": "c", "status": "failed"}]);
        json!({"updated_at": "2026-01-01T00:00:00Z", "total_cost_micros": 1_000_000, "tasks": tasks})
    };
    let home = project.state().display().to_string();
    project.write(&format!("{home}/state/p.state.json"), state("executing").to_string());
    assert_eq!(progress(&project, "p"), "a=done b=pending c=pending d=pending");
    let snapshot =
        json!({"plan_slug": "p", "timestamp": "2026-01-01T00:01:00Z", "state": state("done")});
    project.write(&format!("{home}/runtime/old/snapshot.json"), snapshot.to_string());
    project.ok(&["plan", "resume", "p"]).says("1/4 tasks done");
    project.shell(&format!(r#"cd {home}/runtime/old; echo "{{\"snapshot_sha256\": \"$(sha256sum snapshot.json | cut -c-64)\"}}" > meta.json"#));
    project.ok(&["plan", "resume", "p"]).says("2/4 tasks done");
    run(&project, &["--keep-last-runs", "1"]).exits(0);
    assert_eq!(project.shell("ls *.txt | xargs"), "c.txt d.txt\n");
    project.ok(&["plan", "status", "p"]).says("Cost:     $1.5000");
    project.ok(&["plan", "reset", "p"]);
    project.ok(&["plan", "resume", "p"]).says("0/4 tasks done");
    assert!(project.state().join("runtime/old/snapshot.json").exists());
}

#[test]
fn limits_end_a_run_with_the_older_tools_codes() {
    let project = project();
    let mut plan = plan(&[&["a"], &["b", "a"], &["c", "b"], &["d", "c"], &["e", "d"]]);
    plan["settings"]["execution_policy"] =
        json!({"cost": {"plan_limit_cents": 75}, "max_total_iterations": 0});
    save(&project, "p", &plan);
    run(&project, &["--max-iterations", "1"]).exits(1).says("has reached max-iterations (1)");
    run(&project, &["--max-transitions", "3"]).exits(1).says("has reached max-transitions (3)");
    for _ in 0..2 {
        run(&project, &[]).exits(2).says("the plan budget stands at $0.7500 of $0.7500");
        assert_eq!(progress(&project, "p"), "a=done b=done c=done d=pending e=pending");
    }
    think(&project, "sleep 1000");
    run(&project, &["--no-cost-budget-enforce", "--timeout", "200ms"])
        .exits(2)
        .says("has reached its timeout");
    project.ok(&["plan", "status", "p"]).says("Outcome:  canceled");
    think(&project, "");
    run(&project, &["--plan-cost-budget-usd", "5"]).exits(0);
}

#[test]
fn a_plan_in_the_repository_runs_by_path_and_no_task_can_rewrite_it() {
    let project = project();
    save(&project, "release", &plan(&[&["other"]]));
    project.write("plans/Release.json", plan(&[&["held"], &["sly"]]).to_string());
    project.commit();
    think(
        &project,
        "case $PRAETOR_TASK in held) echo > .envrc ;; sly) echo >> plans/Release.json ;; esac",
    );
    let ran =
        project.praetor(&["plan", "run", "plans/Release.json"]).exits(3).says("plans/Release.json");
    let name =
        ran.stdout.split('`').find_map(|command| command.strip_suffix(" --accept-held")).unwrap();
    let name = name.strip_prefix("praetor merge ").unwrap();
    project.ok(&["diff", name]).says(".envrc");
    project.ok(&["merge", name, "--accept-held"]).says("Merged held");
    assert_eq!(progress(&project, name.split('/').next().unwrap()), "held=done sly=failed");
    assert_eq!(progress(&project, "release"), "other=pending");
}

#[test]
fn two_plans_run_side_by_side_and_leave_each_others_work_alone() {
    let project = project();
    save(&project, "p", &plan(&[&["slow"]]));
    save(&project, "q", &plan(&[&["quick"]]));
    think(&project, &format!("[ $PRAETOR_TASK != slow ] || {{ {}; }}", project.pause("slow")));
    let first = project.start(RUN);
    project.reached("slow");
    run(&project, &["--force"]).exits(1).says("already being run by process");
    project.praetor(&["plan", "reset", "p", "--force"]).exits(1).says("already being run");
    project.ok(&["plan", "run", "q"]);
    project.ok(&["gc", "--unmerged"]);
    project.ok(&["plan", "list"]).says("running").says("completed");
    project.resume("slow");
    first.finish().exits(0);
    assert_eq!(project.shell("cat quick.txt slow.txt | xargs"), "quick slow\n");
}

#[test]
fn an_objective_is_planned_and_then_run() {
    let project = project();
    save(&project, "p", &plan(&[&["a"]]));
    run(&project, &[]).exits(0);
    think(&project, &planning(&plan(&[&["a"], &["b"]])));
    run(&project, &["--objective", "Do more"]).exits(0).says("planned 2 tasks");
    assert_eq!(project.shell("cat a.txt b.txt | xargs"), "a a b\n");
}
