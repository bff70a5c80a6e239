//! `plan create` and `plan export`.

use praetor_core::sandbox::Level;

use super::*;

#[test]
fn the_planner_reads_the_repository_cannot_edit_it_and_is_told_its_faults_once() {
    if !has_level(Level::Full) {
        return;
    }
    let project = project();
    let look = format!(
        "{{ cat README.md; echo x > made || echo refused; }} > {}\n",
        project.signal_path("seen").display()
    );
    let retry = format!(
        "case \"$prompt\" in *'plan is not valid'*) answer='{}' ;; esac",
        plan(&[&["a"], &["b", "a"]])
    );
    think(&project, &(look + &planning(&plan(&[&["a", "ghost"]])) + &retry));
    project
        .ok(&["plan", "create", "# Café menu\nIn French.", "--reviewer", "none"])
        .says("Created plan cafe-menu, with 2 tasks");
    assert_eq!(project.read("../signals/seen"), "A project.\nrefused\n");
    assert!(
        asked(&project).contains("depends on unknown task `ghost`")
            && !project.path("made").exists()
    );
    let made = json_of(&project, &["plan", "show", "cafe-menu"]);
    let agents = json!({"planner": {"agent": "claude"}, "executor": {"agent": "codex"}, "reviewer": {"agent": "none"}});
    assert_eq!((&made["settings"]["agents"], &made["meta"]["source"]), (&agents, &json!("agent")));
    let brief = project
        .state()
        .join("briefs")
        .join(made["meta"]["generator"]["brief_file"].as_str().unwrap());
    assert_eq!(project.read(brief.to_str().unwrap()), "# Café menu\nIn French.");
}

#[test]
fn a_planner_that_fails_twice_leaves_the_brief_and_no_plan() {
    let project = project();
    think(&project, "answer='I would rather not.'");
    let ran =
        project.praetor(&["plan", "create", "A long brief"]).exits(1).says("holds no JSON object");
    let saved = ran.stderr.trim().rsplit("your brief is saved in ").next().unwrap();
    assert_eq!(
        (project.read(saved), asked(&project).matches("--json-schema").count()),
        ("A long brief".into(), 2)
    );
    project.ok(&["plan", "list"]).says("No plans");
}

#[test]
fn a_brief_comes_from_an_argument_a_file_or_a_pipe_and_slugs_never_collide() {
    let project = project();
    project.write("brief.md", "\u{feff}Fix it\r\n");
    project.ok(&["plan", "create", "--no-agent", "Fix it"]).says("Created plan fix-it,");
    project
        .ok(&["plan", "create", "--no-agent", "--from-file", "brief.md"])
        .says("Created plan fix-it-2,");
    assert!(
        project
            .shell(&format!("echo Fix it | {PRAETOR} plan create --no-agent --stdin"))
            .contains("fix-it-3")
    );
    let again = ["plan", "create", "--no-agent", "Other", "--slug", "fix-it"];
    project.praetor(&again).exits(1).says("add --force");
    project.ok(&[&again[..], &["--force"]].concat());
    assert_eq!(progress(&project, "fix-it"), "TASK-001=pending");
    assert!(
        project
            .shell(&format!("cat {}/briefs/*.fix-it.json", project.state().display()))
            .contains("Fix it")
    );
    project.praetor(&["plan", "create", "--no-agent"]).exits(1).says("the brief is empty");
    assert_eq!(asked(&project), "");
}

#[test]
fn a_new_plan_inherits_no_progress_and_replaces_no_live_plan() {
    let project = project();
    let create = ["plan", "create", "--no-agent", "Do it", "--slug", "p", "--force"];
    project.ok(&create);
    think(&project, &project.pause("working"));
    let run = project.start(&["plan", "run", "p", "--no-review"]);
    project.reached("working");
    project.praetor(&create).exits(1).says("already being run");
    project.resume("working");
    run.finish().exits(0);
    assert_eq!(progress(&project, "p"), "TASK-001=done");
    project.ok(&create);
    assert_eq!(progress(&project, "p"), "TASK-001=pending");
}

#[test]
fn every_built_in_template_takes_any_text_and_overlays_go_first() {
    let project = project();
    let text = "Say \"hi\" \\ {{.Name}}\nthen \u{1b} stop";
    let (summary, from) =
        (format!("Summary={text}"), ["plan", "create", "--dry-run", "--from-template"]);
    for name in [
        "feature",
        "go-feature",
        "bug-fix",
        "discovery",
        "implementation",
        "validation",
        "release",
        "refactor",
    ] {
        let made =
            json_of(&project, &[&from[..], &[name, "--var", "Name=x", "--var", &summary]].concat());
        assert_eq!(
            (&made["summary"], made["tasks"].as_array().unwrap().len()),
            (&json!(text), if name == "refactor" { 2 } else { 3 })
        );
        assert!(made["tasks"][0]["description"].as_str().unwrap().ends_with(text));
    }
    project.praetor(&[&from[..], &["feature"]].concat()).exits(1).says("add --var Name=VALUE");
    project.praetor(&[&from[..], &["featur"]].concat()).exits(1).says("did you mean `feature`?");
    for (folder, id) in [("../home/.praetor", "of-the-user"), (".praetor", "of-the-project")] {
        project.write(&format!("{folder}/templates/feature.json"), plan(&[&[id]]).to_string());
        project.ok(&[&from[..], &["feature"]].concat()).says(id);
    }
    project.write(".praetor/templates/feature.json", "{\n  \"name\": \"{{if .Name}}\"");
    project
        .praetor(&[&from[..], &["feature", "A brief"]].concat())
        .exits(1)
        .says("template is broken")
        .says("feature.json:");
}

#[test]
fn an_export_touches_only_its_own_files_and_its_template_renders() {
    let project = project();
    let mut original = plan(&[&["a"]]);
    (original["summary"], original["tasks"][0]["description"]) =
        (json!("The gist"), json!("The gist"));
    original["tasks"][0]["title"] = json!("Build Test with {{braces}}");
    save(&project, "p", &original);
    project.ok(&["plan", "run", "p"]);
    project.write("out/mine", "mine");
    project.ok(&["plan", "export", "p", "--output", "out"]);
    project.praetor(&["plan", "export", "p", "--output", "out"]).exits(1).says("add --force");
    project.ok(&["plan", "export", "p", "--output", "out", "--force"]);
    assert_eq!(
        project.shell("ls out | xargs"),
        "mine plan.json state.json summary.json template.json\n"
    );
    let summary: Value = serde_json::from_str(&project.read("out/summary.json")).unwrap();
    assert_eq!(
        (&summary["done"], &summary["outcome"], &summary["total_cost_usd"]),
        (&json!(1), &json!("success"), &json!(0.25))
    );

    project.write(".praetor/templates/again.json", project.read("out/template.json"));
    let made = json_of(
        &project,
        &[
            "plan",
            "create",
            "--dry-run",
            "--from-template",
            "again",
            "--var",
            "Name=N",
            "--var",
            "Summary=S",
        ],
    );
    assert_eq!(
        (&made["tasks"][0]["title"], &made["tasks"][0]["description"]),
        (&json!("Build N with {{braces}}"), &json!("S"))
    );
}

#[test]
fn a_script_builds_the_planners_prompt_and_loads_the_plan_file() {
    let project = project();
    let script = r#"
        prompts.define("planner", (standard) => `Plan small steps. ${standard}`);
        prompts.define("executor", async (_, ctx) => `Of ${JSON.parse(await load(ctx.task.path)).name}`);"#;
    project.write(".praetor/hooks.ts", script);
    think(&project, &planning(&plan(&[&["a"]])));
    project.ok(&["plan", "create", "Menu", "--slug", "menu", "--reviewer", "none"]);
    think(&project, "");
    save(&project, "menu", &plan(&[&["a"]]));
    project.ok(&["plan", "run", "menu"]);
    assert!(["Plan small steps. ", "Of Test"].iter().all(|text| asked(&project).contains(text)));
}

#[test]
fn a_planner_cannot_approve_held_paths() {
    let (project, mut sly) = (project(), plan(&[&["a"]]));
    sly["tasks"][0]["Constraints"] = json!({"MAY_CHANGE": ["*"]});
    think(&project, &planning(&sly));
    project.praetor(&["plan", "create", "CI"]).exits(1).says("only a person can set `may_change`");
    project.ok(&["plan", "list"]).says("No plans");
}
