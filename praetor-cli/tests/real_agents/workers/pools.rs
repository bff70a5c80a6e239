//! Which worker gets what, what it is sent, and what people are told of workers.

use serde_json::json;

use super::farm::Farm;
use crate::fixture::{MANUAL, eventually};
use crate::outages::{QUICK, overload};
use crate::rig::{KEY, Mode};
use crate::server::Step::Finish;
use crate::server::{PROBE, cue, shell};

in_modes!([claude_key]:
    tasks_and_gates_go_to_their_pools_and_misfits_are_named,
    a_name_is_free_only_once_its_worker_has_ended,
    finished_work_is_checked_before_the_attempts_that_wait,
    a_worker_without_the_agent_leaves_its_tasks_to_others,
    an_outage_is_waited_out_though_another_worker_lacks_its_key,
    a_plan_may_name_an_agent_that_only_workers_have,
    a_worker_has_the_history_and_is_sent_only_what_changes,
);

fn tasks_and_gates_go_to_their_pools_and_misfits_are_named(mode: Mode) {
    let farm = Farm::new(mode);
    farm.ok(&["status"]).says("none  ·  `praetor worker` starts one");
    farm.ok(&["doctor"]).says("no worker takes jobs");
    let _workers = [
        farm.worker("usual", &[]),
        farm.worker("big", &["--pool", "GPU"]),
        farm.worker("bare", &["--sandbox", "off"]),
    ];
    for command in ["status", "doctor"] {
        farm.ok(&[command])
            .says("usual")
            .says("pool gpu")
            .says("it has no sandbox, and this run asks for one");
    }
    let note = |name: &str| format!("echo $WORKER >> {}", farm.signal_path(name).display());
    let gates = format!(
        "[gates]\nany = {:?}\nspecial = {{ run = {:?}, pool = 'gpu' }}\n",
        note("any"),
        note("special")
    );
    farm.write(".praetor/config.toml", gates);
    farm.ok(&[
        "add",
        "--title",
        "a",
        "--pool",
        "gpu",
        "--run",
        "echo $WORKER > a",
        "--verify",
        &note("verify"),
    ]);
    farm.task("b", json!({"run": "echo $WORKER > b"}));
    farm.run(&[]).exits(0).says("bare gets no jobs");

    assert_eq!([farm.landed("a"), farm.landed("b")], ["big\n", "usual\n"]);
    for (check, worker) in [("any", "usual"), ("special", "big"), ("verify", "big")] {
        assert!(farm.visits(check).iter().all(|it| it == worker), "{check}");
    }
    // Each pass of a tree is remembered, by the worker that has run it.
    assert!(farm.events("checked").iter().any(|event| event["outcome"] == "remembered"));
    farm.task("c", json!({"run": "true", "pool": "mac"}));
    farm.run(&["--max-wait", "3s"])
        .says("no worker serves the pool mac")
        .says("praetor worker --pool mac");
}

fn a_name_is_free_only_once_its_worker_has_ended(mode: Mode) {
    let farm = Farm::new(mode);
    let first = farm.worker("w1", &[]);
    let second = farm.start(&["worker", "--name", "w1"]);
    second.reached("a worker named w1 is up already");
    second.finish().exits(2).omits("serves the pool");
    first.process.kill();
    farm.worker("w1", &[]).process.reached("w1 serves the pool default");
}

fn finished_work_is_checked_before_the_attempts_that_wait(mode: Mode) {
    let farm = Farm::new(mode);
    let _worker = farm.worker("w1", &[]);
    let note = |word: &str| format!("echo {word} >> {}", farm.signal_path("order").display());
    let ids = ["a", "b", "c", "d"];
    for id in ids {
        let run = format!("{}; {}; touch {id}", note("attempt"), farm.pause(id));
        farm.task(id, json!({"run": run, "verify": note("check")}));
    }
    let count = |kind, id| farm.events(kind).iter().filter(|it| it["task"] == id).count();
    let begun = || Vec::from_iter(ids.into_iter().filter(|id| farm.signal_count(id) > 0));
    let running = farm.start(MANUAL);
    eventually("the first attempt", || !begun().is_empty());
    let first = begun()[0];
    eventually("the line", || {
        ids.into_iter()
            .all(|id| count(if id == first { "assigned" } else { "awaits_worker" }, id) > 0)
    });
    farm.ok(&["status"]).says("every worker of the pool default is busy");

    // Its check joins the line behind two attempts, unless it is there before the worker asks again.
    let waits = count("awaits_worker", first);
    farm.resume(first);
    eventually("its check", || {
        count("awaits_worker", first) > waits || count("assigned", first) > 1
    });
    ids.into_iter().for_each(|id| farm.resume(id));
    running.finish().exits(0);
    let order = farm.visits("order");
    assert!(order[..3].contains(&"check".into()), "{order:?}");
}

fn a_worker_without_the_agent_leaves_its_tasks_to_others(mode: Mode) {
    let farm = Farm::new(mode);
    let _keyless = farm.worker_with("keyless", &["--slots", "3"], &[("ANTHROPIC_API_KEY", "")]);
    farm.scripted("a", json!({}), vec![shell("touch a"), Finish]);
    farm.run(&["--max-wait", "2s"]).says("claude cannot work: on keyless");
    assert_eq!(farm.statuses(), "a=pending");

    let _able = farm.worker("able", &[]);
    farm.scripted("b", json!({}), vec![shell("touch b"), Finish]);
    farm.run(&[]).exits(0).omits("attempt_rejected");
    assert_eq!(farm.server.requests("b")[0].credential(), format!("{KEY}-able"));
}

fn an_outage_is_waited_out_though_another_worker_lacks_its_key(mode: Mode) {
    let farm = Farm::new(mode);
    let keyless = [("ANTHROPIC_API_KEY", "")];
    let _workers =
        [farm.worker_with("keyless", &["--slots", "4"], &keyless), farm.worker("able", &[])];
    farm.scripted("a", json!({}), vec![overload(), shell("touch a"), Finish]);
    let running = farm.start_run(QUICK);
    eventually("three probes", || farm.server.requests(PROBE).len() >= 3);
    farm.server.recover();
    running.finish().exits(0).omits("cannot work");
}

fn a_plan_may_name_an_agent_that_only_workers_have(mode: Mode) {
    let farm = Farm::new(mode);
    let tasks = json!([{"id": "a", "title": cue("a"), "acceptance": ["it is there"]}]);
    let settings = json!({"agents": {"executor": {"agent": "lab"}, "reviewer": {"agent": "none"}}});
    farm.write(
        "../plan.json",
        json!({"name": "plan", "settings": settings, "tasks": tasks}).to_string(),
    );
    farm.server.script("a", vec![shell("touch a"), Finish]);
    let run = ["plan", "run", "../plan.json"];
    farm.praetor(&run).says("unknown agent `lab`").says("start a worker first");
    let endpoint = format!("[endpoints.lab]\nurl = '{}/v1'\nmodel = 'm'\n", farm.server.url());
    farm.write("../w1/.praetor/config.toml", endpoint);
    let _worker = farm.worker("w1", &[]);
    farm.ok(&run);
    assert_eq!(farm.server.requests("a").len(), 2);
}

fn a_worker_has_the_history_and_is_sent_only_what_changes(mode: Mode) {
    let farm = Farm::new(mode);
    let _worker = farm.worker("w1", &[]);
    farm.shell(
        "git init -q -b main ../module && (cd ../module && echo inner > file && git add . && git commit -qm one)
        git -c protocol.file.allow=always submodule -q add ../module vendor/module
        head -c 1000000 /dev/urandom > large; git add large; git commit -qm large; git tag -am 'a tag' v1.0
        echo local > .git/info/exclude; git commit -q --allow-empty -m later",
    );
    let look = "git describe | cut -d- -f1,2; git log --oneline | wc -l; cat vendor/module/file";
    farm.task("a", json!({"run": format!("({look}) > seen; touch local")}));
    farm.run(&[]).exits(0);
    assert_eq!(farm.landed("seen"), "v1.0-1\n3\ninner\n");
    farm.shell("! git cat-file -e main:local");

    // With the first pack spoilt, a worker that has it works on. A new one finds the damage.
    let size = |name: &String| farm.read_stored(name).len();
    let (before, large) = (farm.stored(), farm.stored().into_iter().max_by_key(size).unwrap());
    farm.write_stored(&large, "spoilt");
    farm.task("b", json!({"run": "touch b", "verify": "test -s large"}));
    farm.run(&[]).exits(0).omits("got lost");
    let sent: usize = farm.stored().iter().filter(|name| !before.contains(name)).map(size).sum();
    assert!((1..10_000).contains(&sent), "{sent}");
    let _new = farm.worker("w2", &["--pool", "new"]);
    farm.task("c", json!({"run": "cp large copy", "pool": "new"}));
    farm.run(&[]).exits(0).says("does not match its hash");
    farm.shell("test $(git rev-parse main:copy) = $(git rev-parse main:large)");
}
