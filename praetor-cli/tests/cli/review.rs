//! Review by an agent.

use praetor_core::Summary;
use praetor_core::sandbox::Level;
use serde_json::json;

use crate::fixture::*;

const PASS: &str = r#"echo '{"decision": "PASS", "reason": "fine"}'"#;

async fn run(project: &Project, executor: &Scripted, judge: &Scripted, limit: &str) -> Summary {
    let flags = [LANDING, &[("reviewer", "judge"), ("check-timeout", limit)]].concat();
    project.run_team(&[("executor", executor), ("judge", judge)], &flags).await
}

#[tokio::test]
async fn the_reviewer_gets_the_task_the_checks_and_the_whole_diff() {
    let project = Project::new();
    project.shell("seq 1000 1020 > before; echo doomed-line > doomed");
    project.commit();
    project.write(
        ".praetor/config.toml",
        "gates.lint = { run = 'echo untidy-$((6*7)); false', required = false }",
    );
    let task = json!({"review": "strict", "acceptance": ["It is tidy"], "verify": "test -e new", "body": "Tidy up."});
    project.task("a", task);
    project.task("unreviewed", json!({"run": "true"}));
    let executor = Scripted::new(|_| "mv before after; rm doomed; echo new-line > new");
    let judge = Scripted::new(|_| format!("cat new; {PASS}"));
    assert!(!run(&project, &executor, &judge, "0").await.has_failures());
    let [review] = &judge.turns("")[..] else { panic!("{:?}", judge.turns("")) };
    for text in [
        "Tidy up.",
        "- It is tidy",
        "not fully met",
        "verify (`test -e new`): passed",
        "untidy-42",
        "+new-line",
        "-doomed-line",
        "- deleted before",
        "- added after",
    ] {
        assert!(review.prompt.contains(text), "{text} is not in {}", review.prompt);
    }
    assert!(
        review.has_schema
            && review.answer.starts_with("new-line")
            && !review.prompt.contains("was cut")
    );
}

#[tokio::test]
async fn the_reviewer_is_told_of_a_cut() {
    let project = Project::new();
    project.task("a", json!({"review": "lenient"}));
    let judge = Scripted::new(|_| PASS);
    run(&project, &Scripted::new(|_| "seq 200000 > big"), &judge, "0").await;
    let prompt = &judge.turns("")[0].prompt;
    assert!(prompt.contains("This was cut") && prompt.contains("only for a real defect"));
}

#[tokio::test]
async fn the_reviewer_cannot_edit_and_has_none_of_the_executors_home() {
    if !has_level(Level::Full) {
        return;
    }
    let project = Project::new();
    project.task("a", json!({"review": "lenient"}));
    let probe = "echo x >> made && echo wrote; cat \"$HOME/note\"; echo tried";
    let executor = Scripted::new(move |_| format!("echo planted > \"$HOME/note\"; {probe}"));
    let judge = Scripted::new(move |_| format!("{probe}; {PASS}"));
    run(&project, &executor, &judge, "0").await;
    assert_eq!(executor.turns("a")[0].answer, "wrote\nplanted\ntried\n");
    assert!(judge.turns("")[0].answer.starts_with("tried\n"));
    assert_eq!(project.landed("made"), "x\n");
}

#[tokio::test]
async fn an_unclear_review_never_approves_and_uses_up_an_attempt() {
    let disagreeing = format!("{PASS}; echo 'FAIL|on second thought'");
    for (answer, limit, reason) in [
        ("true", "0", "gave no verdict"),
        ("echo Looks good to me.", "0", "gave no verdict"),
        (r#"echo '{"decision": "PASS"'"#, "0", "malformed"),
        (&disagreeing, "0", "disagree"),
        ("echo PASS; sleep 1000", "200ms", "no answer within"),
    ] {
        let project = Project::new();
        project.task("a", json!({"review": "lenient", "retry": 1}));
        let (executor, answer) = (Scripted::new(|_| "echo >> a"), answer.to_owned());
        let summary =
            run(&project, &executor, &Scripted::new(move |_| answer.clone()), limit).await;
        assert!(summary.tasks[0].reason.as_ref().unwrap().contains(reason), "{summary:?}");
        assert_eq!((project.statuses(), project.merges()), ("a=failed".into(), String::new()));
        assert_eq!(executor.turns("a").len(), 2);
    }
}

#[tokio::test]
async fn a_rejection_reaches_the_executor_with_its_hints() {
    let project = Project::new();
    project.task("a", json!({"review": "strict", "retry": 1}));
    let executor = Scripted::new(|asked| format!("echo {} >> a", asked.turn));
    let judge = Scripted::new(|asked| match asked.turn {
        1 => "echo 'FAIL|too short|HINT: add a line'",
        _ => PASS,
    });
    run(&project, &executor, &judge, "0").await;
    let second = &executor.turns("a")[1].prompt;
    assert!(second.contains("too short") && second.contains("Hint: add a line"), "{second}");
    assert_eq!((project.landed("a"), judge.turns("")[1].messages), ("1\n2\n".into(), 1));
    project
        .ok(&["show", "a"])
        .says("failed   review by judge")
        .says("passed   review by judge: fine");
}

#[tokio::test]
async fn an_executors_word_can_fail_its_task_but_never_pass_it() {
    let project = Project::new();
    project.task("bold", json!({}));
    project.task("boastful", json!({"verify": "false"}));
    project.task("honest", json!({"verify": "true"}));
    let agent = Scripted::new(|asked| match &*asked.task {
        "honest" => "echo 'RESULT: FAIL'",
        _ => "echo '**RESULT: PASS**'",
    });
    project.run_with(&agent, LANDING).await;
    assert_eq!(project.statuses(), "boastful=failed bold=done honest=failed");
}
