//! What a run does on this machine, it does on workers.

use serde_json::json;

use super::farm::{Farm, S3_KEY, SECRET, TOKENS};
use crate::api_key::RANSACK;
use crate::fixture::{DIFF_SCRIPT, eventually};
use crate::rig::{KEY, Mode};
use crate::server::Step::{Answer, Call, Finish, Meet, Write};
use crate::server::shell;

in_modes!([claude_key]:
    three_workers_take_a_diamond_with_their_own_keys,
    a_conversation_with_a_person_and_the_script_go_on_at_another_worker,
    a_cancel_stops_the_worker_and_the_log_comes_as_it_is_written,
    a_budget_holds_across_workers,
);

fn three_workers_take_a_diamond_with_their_own_keys(mode: Mode) {
    let farm = Farm::new(mode);
    let _workers = farm.three_workers();
    farm.scripted("top", json!({}), vec![Write("top", "from the top"), Finish]);
    for id in ["left", "right"] {
        let steps = vec![Meet(2), shell(RANSACK), shell(format!("cp top {id}")), Finish];
        farm.scripted(id, json!({"depends_on": ["top"]}), steps);
    }
    let verify = format!("test -s bottom && {{ {}; }}", farm.pause_once("verify"));
    let fields = json!({"depends_on": ["left", "right"], "verify": verify, "review": "strict"});
    farm.scripted("bottom", fields, vec![shell("cat left right > bottom"), Finish]);
    let pass = Answer(json!({"decision": "PASS", "reason": "fine", "hints": []}));
    farm.write(
        ".praetor/hooks.ts",
        r#"prompts.define("reviewer", (text) => text + " [script review]");"#,
    );
    farm.server.script("review", vec![pass]);
    let running = farm.start_run(&["--gate", "where=test -n \"$WORKER\""]);

    farm.reached("verify");
    let worker = &farm.visits("verify")[0];
    eventually("the status", || {
        farm.ok(&["status"]).said().contains(&format!("{worker} · pool default"))
    });
    eventually("the task", || farm.ok(&["status"]).said().contains("sandbox full  ←  bottom"));
    let everything: String = farm.stored().iter().map(|name| farm.read_stored(name)).collect();
    assert!(everything.contains("test -s bottom"));
    assert!([KEY, SECRET, S3_KEY].iter().all(|secret| !everything.contains(secret)));
    farm.resume("verify");
    running.finish().exits(0).says("workers: w1, w2, w3").says("claude signs in by api-key");

    assert_eq!(farm.server.complaints(), [""; 0]);
    assert_eq!(farm.statuses(), "bottom=done left=done right=done top=done");
    assert_eq!(farm.landed("bottom"), "from the top\nfrom the top\n");
    let key_of = |script| farm.server.requests(script)[0].credential().to_owned();
    assert!(key_of("review").starts_with(&format!("{KEY}-w")) && key_of("left") != key_of("right"));
    assert!(farm.server.transcript("left").contains("found-1"));
    assert_eq!(
        farm.shell("grep -c canary ../temporal.db*; true")
            .lines()
            .filter(|it| !it.ends_with('0'))
            .count(),
        0
    );
    assert!(!farm.state().join("workspaces").exists());
    assert_eq!(farm.stored().iter().find(|name| name.starts_with("jobs/")), None);
    farm.shell("git fsck --strict --no-dangling");
    farm.ok(&["report", "--output", "../report.html"]);
    assert!(farm.read("../report.html").contains(&format!(r#""worker":"{worker}""#)));
}

const COUNTING: &str = r#"
import { mark } from "./lib/mark.ts";
hooks.before("turn.prepare", (ctx: any) => {
  ctx.scratch.turns = (ctx.scratch.turns ?? 0) + 1;
  ctx.prompt += `\n${mark}-${ctx.scratch.turns}`;
});
hooks.before("task.check", (ctx: any) => console.log(`home counts ${ctx.scratch.turns}, ${ctx.scratch.notes.match(/Task a/)}`));
"#;

fn a_conversation_with_a_person_and_the_script_go_on_at_another_worker(mode: Mode) {
    let farm = Farm::new(mode);
    let first = farm.worker("w1", &[]);
    farm.write(".praetor/hooks.ts", format!("{COUNTING}{DIFF_SCRIPT}"));
    farm.write(".praetor/lib/mark.ts", "export const mark = 'turn-number';");
    let steps = vec![
        shell(format!("echo draft >> README.md; {}", farm.pause("tool"))),
        Finish,
        // The message has brought about this turn.
        Call("propose_task", json!({"title": "Paint the shed", "body": "It is peeling."})),
        Call("ask_person", json!({"question": "Which colour?"})),
        Finish,
        // And the answer this one.
        Call("git_diff", json!({"ref": "HEAD"})),
        Finish,
    ];
    farm.scripted("a", json!({"verify": "grep draft README.md"}), steps);
    let running = farm.start_run(&["--ask-tools"]);
    farm.reached("tool");
    farm.ok(&["tell", "a", "during-tool"]);
    farm.resume("tool");
    running.finish().says("Which colour?").omits("attempt_rejected");
    farm.ok(&["proposals"]).says("# Paint the shed");

    first.process.interrupt();
    first.process.finish().exits(0);
    let _second = farm.worker("w2", &[]);
    farm.ok(&["answer", "a", "Bottle green."]);
    farm.run(&["--ask-tools"]).exits(0).omits("attempt_rejected").says("home counts 3, Task a");
    let last = farm.server.requests("a").pop().unwrap();
    assert_eq!(last.credential(), format!("{KEY}-w2"));
    for text in
        ["during-tool", "The answer: Bottle green.", "turn-number-1", "turn-number-3", "+draft"]
    {
        assert!(last.body.contains(text), "{text}");
    }
}

fn a_cancel_stops_the_worker_and_the_log_comes_as_it_is_written(mode: Mode) {
    let farm = Farm::new(mode);
    let _workers = farm.three_workers();
    let beat = format!("while :; do {}; sleep 0.1; done", farm.signal("beat"));
    farm.task("a", json!({"run": format!("echo $((6 * 7))nd line; touch half; {beat}")}));
    farm.scripted("b", json!({}), vec![shell(format!("touch half; {}", farm.pause("b"))), Finish]);
    let running = farm.start_run(&[]);
    farm.reached("beat");
    farm.start(&["logs", "a", "--follow"]).reached("42nd line");
    farm.reached("b");
    farm.ok(&["cancel", "a"]);
    farm.ok(&["cancel", "b"]);
    running.finish();

    let beats = farm.signal_count("beat");
    assert_eq!((&*farm.statuses(), &*farm.landings()), ("a=cancelled b=cancelled", ""));
    assert_eq!((farm.signal_count("beat"), farm.server.requests("b").len()), (beats, 1));
    // What each had written is kept at home.
    for imported in farm.events("imported") {
        farm.shell(&format!("git show {}:half", imported["commit"]));
    }
    assert_eq!(farm.events("imported").len(), 2);
}

fn a_budget_holds_across_workers(mode: Mode) {
    let farm = Farm::new(mode);
    let _workers = farm.three_workers();
    for id in ["a", "b", "c"] {
        let endless = (0..40).map(|step| shell(format!("echo {step}")));
        farm.scripted(id, json!({}), [Meet(3)].into_iter().chain(endless).collect());
    }
    farm.run(&["--run-token-budget", &(20 * TOKENS).to_string()])
        .says("the run budget stands at")
        .omits("attempt_rejected");

    // As on one machine, each session may have one request under way when the budget is spent.
    let made: usize = ["a", "b", "c"].map(|id| farm.server.requests(id).len()).iter().sum();
    assert!((20..=23).contains(&made), "{made}");
    assert_eq!(
        (farm.tokens_spent(), &*farm.statuses()),
        (made * TOKENS, "a=pending b=pending c=pending")
    );
}
