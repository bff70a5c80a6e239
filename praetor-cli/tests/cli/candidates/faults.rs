//! Candidates under outages, kills, and a person's commands.

use praetor_core::turn::ErrorKind;
use praetor_core::{AgentError, Source};
use serde_json::json;

use super::{SHRINKING, own_signal, verdicts};
use crate::crashes::{CANNOT_TRACE, KILLED, tracer};
use crate::fixture::*;
use crate::models::server::{Server, call, say, shell};

#[tokio::test]
async fn an_agent_that_cannot_be_had_fails_nobody_and_holds_no_passed_candidate_up() {
    for kind in [ErrorKind::Transient, ErrorKind::Auth, ErrorKind::RateLimit] {
        let project = Project::new();
        project.task("a", json!({"candidates": ["away", "here"]}));
        project.task(
            "b",
            json!({"candidates": ["away", "here"], "retry": 1, "verify": "grep -q 1 b"}),
        );
        let script = "echo $PRAETOR_CANDIDATE > $PRAETOR_TASK";
        let (here, failure) = (Scripted::new(move |_| script), AgentError::new(kind, "not now"));
        let away = match kind {
            ErrorKind::Auth => Scripted::new(move |_| script).down(failure),
            _ => Scripted::new(|_| "true").failing(vec![failure; 50]),
        };
        let flags = [LANDING, &[("max-wait", "1ms"), ("provider-retries", "0")]].concat();
        project.run_team(&[("here", &here), ("away", &away)], &flags).await;
        assert_eq!(project.statuses(), "a=done b=pending", "{kind:?}");
        assert_eq!(
            [verdicts(&project, "a"), verdicts(&project, "b")],
            ["1=stopped 2=passed*", "1=waiting 2=failed"]
        );
        project.ok(&["show", "a"]).says("away");

        project.ok(&["unpark"]);
        project
            .run_team(&[("here", &here), ("away", &Scripted::new(move |_| script))], &flags)
            .await;
        assert_eq!((project.landed("b"), here.turns("b").len()), ("1\n".into(), 2));
    }
}

#[test]
fn a_kill_repeats_only_unfinished_candidates_and_cancel_and_reset_reach_them_all() {
    let project = Project::new();
    let run = format!(
        "{}; [ $PRAETOR_CANDIDATE != 3 ] || {{ {}; }}; {SHRINKING}",
        own_signal(&project, "ran"),
        project.pause("work")
    );
    let verify = format!("grep -q 1 out || {{ {}; }}", project.pause("check"));
    project.task("a", json!({"candidates": 3, "run": run, "verify": verify}));
    let runs = || [1, 2, 3].map(|number| project.signal_count(&format!("ran{number}")));
    let under_way = |round: usize| {
        let running = project.start(AUTO);
        eventually("three candidates under way", || {
            [project.signal_count("work"), project.signal_count("check")] == [round; 2]
                && verdicts(&project, "a") == "1=passed 2=running 3=running"
        });
        running
    };
    let running = under_way(1);
    project.ok(&["cancel", "a"]);
    running.finish();
    assert_eq!(
        (project.statuses(), verdicts(&project, "a")),
        ("a=cancelled".into(), "1=passed 2=stopped 3=stopped".into())
    );
    project.praetor(&["pick", "a", "1"]).exits(1).says("is cancelled");
    project.ok(&["reset", "a"]);
    assert_eq!(verdicts(&project, "a"), "");

    under_way(2).kill();
    assert_eq!((runs(), verdicts(&project, "a")), ([2; 3], "1=passed 2=waiting 3=waiting".into()));
    ["work", "check"].iter().for_each(|name| project.resume(name));
    project.ok(AUTO);
    assert_eq!(
        (runs(), project.merges(), project.landed("out")),
        ([2, 2, 3], "a".into(), "3\n".into())
    );
}

#[test]
fn a_crash_in_a_run_or_in_a_pick_lands_one_candidate() {
    let tools = tracer();
    let prepare = || {
        let project = Project::new();
        project.settings("sandbox = 'off'\nisolation = 'worktree'");
        project.task(
            "a",
            json!({"candidates": 2, "run": "seq $PRAETOR_CANDIDATE 2 > out-$PRAETOR_CANDIDATE"}),
        );
        project
    };
    for (command, stride) in
        [(&["run", "--merge-strategy", "auto"][..], 13), (&["pick", "a", "1"], 4)]
    {
        for step in (1_u32..).step_by(stride) {
            let (project, is_pick) = (prepare(), command[0] == "pick");
            if is_pick {
                project.ok(&["run"]);
            }
            let mut tracer = project.command(tools.path("crash_at"));
            let crashed = Ran::of(tracer.args([&step.to_string(), PRAETOR]).args(command));
            if crashed.code == Some(CANNOT_TRACE) {
                skip("this host does not let a process trace its child");
                return;
            }
            project.ok(if is_pick { &["merge", "a"] } else { command });
            let chosen = if verdicts(&project, "a") == "1=passed* 2=passed" { 1 } else { 2 };
            let landed = project.shell("git log --format= --name-only main -- 'out-*'");
            assert_eq!(
                (project.merges(), landed),
                ("a".into(), format!("out-{chosen}\n")),
                "{command:?} at {step}"
            );
            if crashed.code != Some(KILLED) {
                assert!(step > 2 && chosen == if is_pick { 1 } else { 2 }, "{}", crashed.said());
                break;
            }
        }
    }
}

#[tokio::test]
async fn a_message_reaches_a_candidate_that_had_passed_already() {
    let project = Project::new();
    project.task("a", json!({"candidates": 2}));
    let pause = project.pause("second");
    let agent = Scripted::new(move |asked| match asked.prompt.contains("Use green.") {
        true => "echo green-$PRAETOR_CANDIDATE > out; seq $PRAETOR_CANDIDATE >> out".into(),
        false => format!("[ $PRAETOR_CANDIDATE = 1 ] || {{ {pause}; }}; echo red > out"),
    });
    let runtime = project.runtime_of(&[("agent", &agent)], LANDING);
    let run = tokio::spawn(async move { runtime.run(&Source::queue()).await });
    while verdicts(&project, "a") != "1=passed 2=running" || project.signal_count("second") == 0 {
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
    project.ok(&["tell", "a", "Use green."]);
    project.resume("second");
    run.await.unwrap().unwrap();
    assert_eq!((project.landed("out"), agent.turns("a").len()), ("green-1\n1\n".into(), 4));
}

#[test]
fn a_question_is_put_to_the_person_only_if_no_other_candidate_passes() {
    let server = Server::start(crate::models::ROOMY);
    let project = crate::models::project(&server);
    project.task("a", json!({"candidates": 2, "verify": "test -e a"}));
    project.task("b", json!({"candidates": 2, "verify": "test -e b", "depends_on": "a"}));
    let ask = |question| call("ask_person", json!({"question": question}));
    let for_a = [ask("Needless?"), say("I wait."), shell("touch a"), say("Done.")];
    let for_b = [ask("Which colour?"), say("I wait."), shell("touch wrong"), say("Done.")];
    server.script(for_a.into_iter().chain(for_b));
    let run = ["run", "--agent", "mine", "--ask-tools"];
    project.ok(&run).says("asks: Which colour?").omits("Needless?");
    assert_eq!(
        [verdicts(&project, "a"), verdicts(&project, "b")],
        ["1=stopped 2=passed*", "1=waiting 2=failed"]
    );
    server.script([shell("touch b"), say("Done.")]);
    project.ok(&["answer", "b", "Green."]);
    project.ok(&run);
    assert_eq!(project.statuses(), "a=done b=done");
    assert!(server.last().to_string().contains("The answer: Green."));
}
