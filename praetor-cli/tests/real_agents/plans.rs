//! The programs as planners, and as the executors and reviewers of a plan.

use serde_json::json;

use crate::rig::{Mode, Rig};
use crate::server::Step::{Answer, Finish};
use crate::server::{cue, shell};

in_modes!(all: a_brief_is_planned_and_the_plan_lands);

fn a_brief_is_planned_and_the_plan_lands(mode: Mode) {
    let rig = Rig::new(mode);
    let task = json!({
        "id": "a", "title": "Write", "description": cue("a"), "depends_on": [], "acceptance": ["It is there"],
    });
    let plan = json!({"name": "Mine", "summary": "", "tasks": [task]});
    rig.server.script("brief", vec![shell("cat README.md; echo > stray"), Answer(plan)]);
    rig.server.script("a", vec![shell("echo done > result"), Finish]);
    let agents = ["--planner", mode.program, "--executor", mode.program, "--reviewer", "none"];
    rig.ok(&[&["plan", "create", &cue("brief"), "--slug", "p"], &agents[..]].concat());
    assert!(rig.server.transcript("brief").contains("A project."));

    rig.ok(&["plan", "run", "p"]);
    assert_eq!(rig.shell("git ls-tree --name-only main | xargs"), "README.md result\n");
    assert!(!rig.path("stray").exists());
}
