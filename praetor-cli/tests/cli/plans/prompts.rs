//! Prompt overlays and the manifest.

use super::*;

#[test]
fn overlays_in_the_older_tools_syntax_replace_the_prompts() {
    let project = project();
    let mut plan = plan(&[&["a"]]);
    plan["settings"]["agents"] =
        json!({"executor": {"agent": "codex"}, "reviewer": {"agent": "codex"}});
    save(&project, "p", &plan);
    let task = "{{- if and .IsRetry (or .PlanName .PlanFile) -}} again {{range $i, $f := .PreviousFeedback}}#{{add $i 1}} \
                {{$f.Phase}}{{end}}{{else}}first {{.TaskID}} {{.PlanProgress}} {{.TaskAcceptance}}{{end}}";
    project.write(".praetor/prompts/deep/executor.task.tmpl", task);
    project.write("../home/.praetor/prompts/executor.task.tmpl", "the user's task");
    project.write(
        "../home/.praetor/prompts/reviewer.task.tmpl",
        "one line of JSON on <{{.ExecutorOutput}}> {{.GitDiff}}",
    );
    think(
        &project,
        "case \"$prompt\" in *'first a'*) [ $PRAETOR_ATTEMPT = 2 ] || answer='RESULT: FAIL' ;; esac",
    );
    project.ok(&["plan", "run", "p"]);
    let asked = asked(&project);
    for text in ["first a 0/1 - It is done", "again #1 execute", "on <RESULT: PASS> diff --git"] {
        assert!(asked.contains(text), "{text} is not in {asked}");
    }
    assert!(!asked.contains("the user's task"));
}

#[test]
fn a_broken_overlay_is_an_error_before_any_agent_runs() {
    let project = project();
    save(&project, "p", &plan(&[&["a"]]));
    for (name, text, remedy) in [
        ("reviewer.task", "\n{{if .TaskID}}", "reviewer.task.tmpl:2:"),
        ("reviewer.task", "{{if .IsRetry}}{{.TaskTitel}}{{end}}", "did you mean `TaskTitle`?"),
        ("reviewer.task", "a\n{{end}} b", "reviewer.task.tmpl:2:"),
        ("executer.task", "", "did you mean `executor.task.tmpl`?"),
    ] {
        project.write(&format!(".praetor/prompts/{name}.tmpl"), text);
        project.praetor(&["plan", "run", "p"]).exits(1).says(remedy);
        project.shell("rm .praetor/prompts/*");
    }
    assert_eq!(asked(&project), "");
}

#[tokio::test]
async fn the_manifest_serves_queue_tasks_too() {
    let prompt = async |files: &[(&str, &str)]| {
        let project = Project::new();
        project.write("../home/secret.md", "canary");
        files.iter().for_each(|(name, text)| project.write(name, text));
        project.shell("[ -e praetor.md ] || ln -s ../home/secret.md praetor.md");
        project.write(".praetor/context.md", "From context.md.");
        project.task("a", json!({}));
        let agent = Scripted::new(|_| "true");
        project.run_with(&agent, LANDING).await;
        agent.turns("a").remove(0).prompt
    };
    let lists = "version: 1\ninstructions:\n  - Use tabs\ntest_commands: [make]\n";
    let expected =
        "Instructions:\n- Use tabs\n\nCommands that test the project:\n- make\n\nFrom context.md.";
    assert!(
        prompt(&[("praetor.yml", lists), ("praetor.md", "Second.")]).await.starts_with(expected)
    );
    assert!(prompt(&[("praetor.yaml", "other: 1\n")]).await.starts_with("```\nother: 1\n```"));
    let long = prompt(&[("praetor.md", &"語".repeat(10_000))]).await;
    assert!(long.len() < 18_000 && long.contains("The rest of this file is left out"));
    assert!(prompt(&[]).await.starts_with("From context.md."));
}
