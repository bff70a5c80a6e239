//! Many tasks change one file, and each is repaired at most once.

use serde_json::json;

use crate::fixture::*;

const EIGHT: &[(&str, &str)] = &[("max-parallel", "8"), ("merge-strategy", "auto")];

#[tokio::test]
async fn every_task_that_adds_a_line_to_one_file_lands() {
    for (attributes, most_turns) in [("", 2), ("README.md merge=union", 1)] {
        let project = Project::new();
        project.write(".gitattributes", attributes);
        project.commit();
        let ids: Vec<_> = (1..=16).map(|number| format!("t{number:02}")).collect();
        ids.iter().for_each(|id| project.task(id, json!({})));
        let agent = Scripted::new(|asked| match asked.turn {
            1 => "echo $PRAETOR_TASK >> README.md",
            _ => "sed -i '/^[<=>|]/d' README.md",
        });
        assert!(!project.run_with(&agent, EIGHT).await.has_failures());
        assert_eq!(
            project.shell("git show main:README.md | tail -n +2 | sort | xargs").trim(),
            ids.join(" ")
        );
        assert_eq!(ids.iter().map(|id| agent.turns(id).len()).max(), Some(most_turns));
    }
}

#[test]
fn a_result_under_repair_is_not_overtaken_in_its_files_and_holds_up_no_others() {
    let project = Project::new();
    project.shell("seq 20 > list");
    project.commit();
    let first_or_repair = format!(
        "if [ $PRAETOR_ATTEMPT = 1 ]; then {}; else {}; fi",
        project.pause("first"),
        project.pause("repair")
    );
    project.task("slow", json!({"run": format!("{first_or_repair}; echo slow >> list")}));
    let after_it = project.await_signal("repair");
    project.task("same", json!({"run": format!("{after_it}; sed -i s/^1$/one/ list")}));
    project.task("other", json!({"run": format!("{after_it}; touch other")}));
    let running = project.start(AUTO);
    project.reached("first");
    project.shell("echo mine >> list; git commit -qam mine");
    project.resume("first");
    eventually("the turn", || {
        project.ok(&["status"]).stdout.contains("waits for its turn at list")
    });
    eventually("the other file", || project.merges() == "other");
    project.resume("repair");
    running.finish().exits(0);
    assert_eq!(project.merges(), "other slow same");
}

#[test]
fn a_result_that_others_overtake_between_a_persons_merges_is_not_given_up() {
    let project = Project::new();
    for id in ["a", "b", "c", "d", "e"] {
        project.task(id, json!({"run": format!("echo {id} >> README.md")}));
    }
    project.ok(MANUAL);
    for _ in 0..5 {
        project.ok(&["merge", "--all"]);
    }
    assert_eq!(project.merges(), "a b c d e");
}
