//! The reviewer's choice.

use praetor_core::AgentError;
use praetor_core::turn::ErrorKind;
use serde_json::json;

use super::verdicts;
use crate::fixture::*;

const PASS: &str = r#"echo '{"decision": "PASS", "reason": "fine"}'"#;

fn is_choice(prompt: &str) -> bool {
    prompt.contains("Change A:")
}

/// The label of the change that has this text.
fn label<'p>(prompt: &'p str, text: &str) -> &'p str {
    &prompt.split("\n\nChange ").find(|part| part.contains(text)).unwrap()[..1]
}

#[tokio::test]
async fn the_reviewer_chooses_blind_among_those_that_passed() {
    let project = Project::new();
    project.settings("max-parallel-per-agent.ada = 1");
    let candidates = ["ada", "ada", "bob", "bob", "bob"];
    let task = json!({"candidates": candidates, "model": "ada-large", "review": "strict", "verify": "! grep -q broken out"});
    project.task("a", task);
    let script = "echo I am $AGENT; case $PRAETOR_CANDIDATE in 1) echo tiny;; 2) echo broken;; \
                  3) seq 9; echo thorough;; 4) echo ugly;; 5) echo x > .envrc; echo held;; esac > out";
    let ada = Scripted::new(move |_| format!("AGENT=ada; {script}"));
    let bob = Scripted::new(move |_| format!("AGENT=bob; {script}"));
    let judge = Scripted::new(|asked| match &asked.prompt {
        prompt if is_choice(prompt) => format!(
            r#"env; ls -a; git log --all --format=%an%s; echo '{{"choice": "{}", "reason": "It covers more."}}'"#,
            label(prompt, "+thorough")
        ),
        prompt if prompt.contains("+ugly") => "echo 'FAIL|ugly'".into(),
        _ => PASS.into(),
    });
    let flags = [LANDING, &[("reviewer", "judge")]].concat();
    project.run_team(&[("ada", &ada), ("bob", &bob), ("judge", &judge)], &flags).await;

    assert_eq!(verdicts(&project, "a"), "1=passed 2=failed 3=passed* 4=failed 5=passed");
    assert!(project.landed("out").ends_with("thorough\n") && project.merges() == "a");
    project.ok(&["show", "a"]).says("the reviewer chose it: It covers more.").says("held: it");
    let (reviews, models) =
        (judge.turns(""), [&ada, &bob].map(|it| it.turns("a")[0].model.clone()));
    assert_eq!((reviews.len(), models), (5, [Some("ada-large".into()), None]));
    let choice = reviews.last().unwrap();
    assert!(
        choice.has_schema && choice.prompt.contains("+tiny") && !choice.prompt.contains("Change C")
    );
    for seen in reviews.iter().flat_map(|it| [&it.prompt, &it.answer]) {
        let mut words = seen.split(|c: char| !c.is_alphanumeric() && c != '_');
        assert!(!words.any(|word| ["ada", "bob", "PRAETOR_CANDIDATE"].contains(&word)), "{seen}");
    }
}

#[tokio::test]
async fn a_useless_answer_leaves_the_choice_to_size_and_an_absent_reviewer_is_waited_for() {
    let project = Project::new();
    let run = super::own_signal(&project, "ran") + "; seq $PRAETOR_CANDIDATE 2 > $PRAETOR_TASK";
    let flags =
        [LANDING, &[("reviewer", "judge"), ("review", "lenient"), ("max-wait", "1ms")]].concat();
    let failure = |kind| AgentError::new(kind, "not now");
    for (id, failure, words) in [
        ("garbled", None, "and the reviewer gave no choice"),
        ("failed", Some(failure(ErrorKind::Failed)), "and the reviewer failed"),
        ("limited", Some(failure(ErrorKind::RateLimit)), "the reviewer chose it"),
    ] {
        project.task(id, json!({"candidates": 2, "run": run}));
        let judge = std::sync::Arc::new(std::sync::OnceLock::<Scripted>::new());
        let (own, is_limited) = (judge.clone(), id == "limited");
        let judge = judge.get_or_init(|| {
            Scripted::new(move |asked| match is_choice(&asked.prompt) {
                true if is_limited && asked.turn > 3 => {
                    format!(r#"echo '{{"choice": "{}"}}'"#, label(&asked.prompt, "+1\n"))
                }
                true => {
                    own.get().unwrap().clone().failing(failure.clone());
                    "echo I like them all.".into()
                }
                false => PASS.into(),
            })
        });
        let flags = [&flags[..], &[("provider-retries", "0")]].concat();
        project.run_team(&[("judge", judge)], &flags).await;
        if is_limited {
            assert_eq!(verdicts(&project, id), "1=passed 2=passed");
            project.ok(&["unpark"]);
            // The choice keeps the review flags of the run that made the candidates.
            project.run_team(&[("judge", judge)], LANDING).await;
        }
        project.ok(&["show", id]).says(words);
        assert_eq!(project.landed(id), if is_limited { "1\n2\n" } else { "2\n" });
    }
    assert_eq!([project.signal_count("ran1"), project.signal_count("ran2")], [3, 3]);
}

#[test]
fn no_change_at_all_beats_no_real_work() {
    let project = Project::new();
    for (id, work, pick) in [
        ("held", "echo > .envrc", "best"),
        ("later", "touch later", "first"),
        ("retried", "touch retried; test $PRAETOR_ATTEMPT -gt 2", "best"),
    ] {
        let run = format!("test $PRAETOR_CANDIDATE = 1 || {{ {work}; }}");
        project.task(id, json!({"candidates": 2, "pick": pick, "retry": 1, "run": run}));
    }
    project.ok(&["run", "--isolation", "worktree", "--merge-strategy", "auto"]);
    for id in ["held", "later", "retried"] {
        assert_eq!(verdicts(&project, id), "1=passed 2=passed*", "{id}");
    }
    assert_eq!(project.statuses(), "held=pending_merge later=done retried=done");
}
