//! Reaching the server or the store gives nobody a worker, and a job gives nobody its machine.

use serde_json::{Value, json};

use super::farm::Farm;
use crate::fixture::{Ran, eventually};
use crate::rig::Mode;

in_modes!([claude_key]:
    a_forged_job_or_result_counts_for_nothing,
    a_job_has_the_workers_sandbox_and_its_result_is_screened_at_home,
);

fn a_forged_job_or_result_counts_for_nothing(mode: Mode) {
    let farm = Farm::new(mode);
    let mut workers = farm.three_workers();
    farm.task("a", json!({"run": format!("{}; echo $WORKER > made", farm.pause_once("attempt"))}));
    let running = farm.start_run(&[]);
    farm.reached("attempt");
    let order = farm.stored().into_iter().find(|name| name.ends_with("/order")).unwrap();
    let (id, signed) = (order.split('/').nth(1).unwrap(), farm.read_stored(&order));
    let queue =
        serde_json::from_str::<Value>(signed.lines().nth(1).unwrap()).unwrap()["queue"].clone();
    let submit = |id: &str| {
        let start =
            ["activity", "start", "--type", "praetor-job", "--start-to-close-timeout", "1m"];
        let own = [
            "--activity-id",
            id,
            "--task-queue",
            queue.as_str().unwrap(),
            "--retry-maximum-attempts",
            "1",
        ];
        farm.temporal(&[&start[..], &own].concat()).exits(0);
    };
    let said = |text: &str| {
        eventually(text, || workers.iter().any(|it| it.process.so_far().said().contains(text)))
    };

    // With only the server, there is no order. With the store too, a real one is signed for its own id.
    submit(&"1".repeat(32));
    said("the store has no order for it");
    submit("../workers");
    said("its id is none that praetor makes");
    farm.write_stored(&format!("jobs/{}/order", "2".repeat(32)), &signed);
    submit(&"2".repeat(32));
    said("is not signed with this PRAETOR_REMOTE_SECRET");
    assert_eq!(farm.visits("attempt").len(), 1);

    // The server's word that the job is done ends nothing, and a message that is not signed loses it.
    farm.temporal(&["activity", "terminate", "--activity-id", id]).exits(0);
    let sent = farm.stored().iter().filter(|name| name.contains(&format!("{id}/progress"))).count();
    let first = farm.read_stored(&format!("jobs/{id}/progress-0"));
    (sent..sent + 3)
        .for_each(|number| farm.write_stored(&format!("jobs/{id}/progress-{number}"), &first));
    running
        .finish()
        .exits(0)
        .says("is not signed with this PRAETOR_REMOTE_SECRET")
        .says("costs no attempt");
    assert_eq!(farm.landed("made").trim(), farm.visits("attempt")[1]);

    // A worker with another secret gets nothing, and one with none does not start.
    workers
        .drain(..)
        .for_each(|worker| (worker.process.interrupt(), drop(worker.process.finish())).0);
    let _stranger =
        farm.worker_with("stranger", &[], &[("PRAETOR_REMOTE_SECRET", "canary-of-another-team")]);
    farm.task("b", json!({"run": "true"}));
    farm.run(&["--max-wait", "3s"])
        .says("stranger does not fit: its PRAETOR_REMOTE_SECRET is not this one");
    assert_eq!(farm.statuses(), "a=done b=pending");
    Ran::of(farm.praetor_command(&["worker"]).env_remove("PRAETOR_REMOTE_SECRET"))
        .exits(2)
        .says("PRAETOR_REMOTE_SECRET is not set");
}

fn a_job_has_the_workers_sandbox_and_its_result_is_screened_at_home(mode: Mode) {
    let farm = Farm::new(mode);
    let _worker = farm.worker("w1", &[]);
    farm.write("../w1/private", "canary-file");
    let private = farm.outside("w1/private").display().to_string();
    let pry = format!(
        "cat {private}; echo \"[$PRAETOR_REMOTE_SECRET$AWS_SECRET_ACCESS_KEY]\"; echo tried"
    );
    assert!(farm.shell(&pry).starts_with("canary-file[canary-secret"));
    farm.task("pry", json!({"run": format!("({pry}) > found")}));
    farm.task("guarded", json!({"run": "echo more >> README.md"}));
    farm.task("held", json!({"run": "mkdir -p .github/workflows; touch .github/workflows/ci.yml"}));
    let wide =
        ["--allow-read", &private, "--pass-env", "PRAETOR_REMOTE_SECRET", "--protect", "README.md"];
    farm.run(&wide)
        .says("get nothing from this machine's `allow-read`")
        .says("changes a protected path");
    assert_eq!(farm.statuses(), "guarded=failed held=pending_merge pry=done");
    assert_eq!(farm.landed("found"), "[]\ntried\n");

    // What does not work on a worker is refused before any job.
    farm.task("next", json!({"run": "touch next"}));
    farm.run(&["--hook", "/bin/true"]).exits(2).says("workers do not have the hook `/bin/true`");
    farm.run(&["--mcp-servers", "notes.command=cat"])
        .exits(2)
        .says("no MCP servers, and these are enabled: notes");
    assert_eq!(farm.attempts("next"), [0; 0]);
}
