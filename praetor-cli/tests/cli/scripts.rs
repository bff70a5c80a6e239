//! The project's script around the steps of tasks.

use serde_json::json;

use crate::fixture::{AUTO, Project, confining_levels};

/// A project with this script, in which `signal(name)` and `pause(name)` are effects.
fn scripted(script: &str) -> Project {
    let project = Project::new();
    rewrite(&project, script);
    project
}

fn rewrite(project: &Project, script: &str) {
    let (signal, pause) = (project.signal("${name}"), project.pause("${name}"));
    let library = format!(
        "export const signal = (name: string) => effects.shell(`{signal}`);
         export const pause = (name: string) => effects.shell(`{pause}`);"
    );
    project.write(".praetor/signals.ts", library);
    project.write(
        ".praetor/hooks.ts",
        format!("import {{ signal, pause }} from './signals.ts';{script}"),
    );
}

#[test]
fn every_step_has_hooks_and_scratch_follows_the_task() {
    let project = scripted(
        r#"for (const step of ["start", "check", "review", "merge", "done", "failed"])
             for (const when of ["before", "after"])
               hooks[when](`task.${step}`, (ctx) => {
                 (ctx.scratch.seen ??= []).push(`${when[0]}-${step}${ctx.attempt}`);
               });
           workflow.followUp((ctx) => console.log(ctx.task.id, ...ctx.scratch.seen, ctx.failure ?? ctx.changed));"#,
    );
    project
        .task("a", json!({"run": "echo $PRAETOR_ATTEMPT > a", "verify": "grep 2 a", "retry": 1}));
    project.task("b", json!({"run": "exit 7"}));
    let a = r#"a b-start1 a-start1 b-check1 b-start2 a-start2 b-check2 a-check2 b-merge2 b-done2 a-merge2 a-done2 ["a"]"#;
    let b = "b b-start1 a-start1 b-failed1 a-failed1 the command exited with 7";
    project.praetor(AUTO).exits(3).says(a).says(b);
    project.ok(&["reset", "b"]);
    project.praetor(AUTO).exits(3).says(b).omits("a-done");
}

#[test]
fn a_hook_fails_or_holds_its_step() {
    let script = r#"
        for (const step of ["start", "check", "merge", "done"])
          hooks.before(`task.${step}`, (ctx) => {
            if (ctx.task.id == `hold-${step}`) ctx.hold(`not at ${step}`);
            if (ctx.task.id == `fail-${step}`) ctx.fail(`never at ${step}`);
            if (ctx.task.id == `throw-${step}`) null.field;
          });"#;
    for (flags, landing) in [(AUTO, true), (&["run"][..], false)] {
        let project = scripted(script);
        let ids = [
            "fail-check",
            "fail-done",
            "hold-check",
            "hold-merge",
            "hold-start",
            "throw-merge",
            "throw-start",
        ];
        ids.iter().for_each(|id| project.task(id, json!({"run": format!("touch {id}")})));
        let ran = project.praetor(flags).exits(3).says("never at check").says("not at start");
        ran.says("not at merge").says("`before task.merge` failed").says("hooks.ts:6:");
        assert_eq!(
            project.statuses(),
            "fail-check=failed fail-done=merge_failed hold-check=pending_merge \
             hold-merge=pending_merge hold-start=pending throw-merge=merge_failed throw-start=failed"
        );
        let tasks = project.runtime(&[]).overview(&praetor_core::Source::queue()).unwrap().tasks;
        let held = tasks.iter().filter(|task| task.held.iter().any(|why| why.contains("not at")));
        assert_eq!(held.map(|task| task.id.as_str()).collect::<Vec<_>>(), ids[2..4]);
        project.praetor(&["merge", "--all", "--retry"]).exits(3);
        assert_eq!(project.shell("ls"), "README.md\n");
        project.ok(&["merge", "hold-check", "hold-merge", "--accept-held"]);
        assert_eq!(project.shell("ls"), "README.md\nhold-check\nhold-merge\n");
        assert_eq!(project.merges().is_empty(), !landing);
    }
}

#[test]
fn no_effect_fires_twice_across_a_kill() {
    let project = scripted(
        r#"hooks.before("turn.stream", async (ctx) => {
             ctx.scratch.runs = (ctx.scratch.runs ?? 0) + 1;
             await signal(`turn-${ctx.attempt}-${ctx.scratch.runs}`);
             await effects.write("drawn", `${Math.random()} ${Date.now()}`);
           });
           hooks.after("task.done", async () => { await signal("done"); await pause("ending"); });
           workflow.followUp((ctx) => ctx.task.id == "a" ? { id: "next", run: "true" } : []);"#,
    );
    project.task("a", json!({"run": format!("cat drawn; {}", project.pause("work"))}));
    let run = project.start(AUTO);
    project.reached("work");
    crate::fixture::eventually("the log", || project.read(".praetor/logs/a.log").contains("0."));
    let log = project.read(".praetor/logs/a.log");
    run.kill();
    project.resume("work");
    let run = project.start(AUTO);
    project.reached("ending");
    run.kill();
    assert!(log.contains(&project.landed("drawn")), "{log}");
    assert_eq!(["turn-1-1", "work", "done"].map(|name| project.signal_count(name)), [1, 2, 1]);

    project.resume("ending");
    project.ok(AUTO).says("began before and has no recorded result");
    // Once for each of the two tasks.
    assert_eq!(["done", "ending"].map(|name| project.signal_count(name)), [2, 2]);
    assert_eq!(project.statuses(), "a=done next=done");
}

#[test]
fn a_runaway_hook_fails_one_step_while_other_sessions_go_on() {
    let project = scripted(
        r#"const kept = [], down = () => down() + 1;
           const ways = {
             busy() { for (;;); },
             stuck: () => new Promise(() => {}),
             deep: down,
             hog() { for (;;) kept.push(new Uint8Array(1 << 20)); },
           };
           hooks.before("turn.stream", (ctx) => ways[ctx.task.id]?.());"#,
    );
    for id in ["busy", "stuck", "deep", "hog", "x", "y"] {
        project.task(id, json!({"run": format!("touch {id}")}));
    }
    let limits = ["--script-time-limit", "2s", "--script-memory-mib", "16"];
    let ran = project.praetor(&[AUTO, &limits].concat()).exits(3);
    ran.says("more than 2s").says("never settles").says("stack").says("16 MiB");
    assert_eq!(project.statuses(), "busy=failed deep=failed hog=failed stuck=failed x=done y=done");
}

#[test]
fn sessions_share_no_state() {
    let project = scripted(
        r#"hooks.before("turn.stream", async (ctx) => {
             globalThis.seen = (globalThis.seen ?? "") + ctx.task.id;
             Object.prototype[`of_${ctx.task.id}`] = ctx.scratch[ctx.task.id] = 1;
             await pause(ctx.task.id);
             await effects.write(ctx.task.id, [seen, {}.of_a, {}.of_b, Object.keys(ctx.scratch)].join());
           });"#,
    );
    ["a", "b"].iter().for_each(|id| project.task(id, json!({"run": "true"})));
    let run = project.start(AUTO);
    ["a", "b"].iter().for_each(|id| project.reached(id));
    ["a", "b"].iter().for_each(|id| project.resume(id));
    run.finish().exits(0);
    assert_eq!([project.landed("a"), project.landed("b")], ["a,1,,a", "b,,1,b"]);
}

#[test]
fn a_loop_runs_tasks_in_code_and_their_follow_ups_beside_new_files() {
    let project = scripted("");
    let coded = json!({"id": "coded", "run": project.pause("coded")});
    let follow_up = r#"ctx.task.id == "coded" ? { id: "next", run: "true" } : []"#;
    rewrite(&project, &format!("workflow.task({coded}); workflow.followUp((ctx) => {follow_up});"));
    let running = crate::live::serve(&project, &AUTO[1..]);
    project.reached("coded");
    project.task("filed", json!({"run": "true"}));
    crate::live::settles(&project, "coded=running filed=done");
    project.resume("coded");
    crate::live::settles(&project, "coded=done filed=done next=done");
    running.reached("[waiting]");
    crate::live::stop(running).omits("left out");
}

#[test]
fn tasks_in_code_join_the_queue_and_follow_ups_are_bounded() {
    let project = scripted(
        r#"const first = workflow.task({ id: "first", run: "touch first" });
           workflow.task({ id: "second", depends_on: [first, "filed"], run: "cat first filed" });
           workflow.followUp(({ task: { id } }) => id.startsWith("second")
             ? [{ id: `${id}x`, depends_on: [id], run: "true" }, { id: "odd", depends_on: ["none"] }]
             : undefined);"#,
    );
    project.task("filed", json!({"run": "touch filed"}));
    project.ok(&["status"]).says("waits for");
    let ran = project.ok(&[AUTO, &["--max-follow-ups", "2"]].concat());
    ran.says("second has led to 2").says("unknown task `none`");
    assert_eq!(project.statuses(), "filed=done first=done second=done secondx=done secondxx=done");

    rewrite(&project, "\nworkflow.task({ id: 'a', dependsOn: [] });");
    project.praetor(&["hooks", "check"]).exits(1).says("hooks.ts:2:").says("`depends_on`");
    project.praetor(AUTO).exits(1);
    project.ok(&["status"]).says("left out until it loads").says("filed");
}

#[test]
fn a_run_picks_up_edits_and_keeps_the_last_good_version() {
    let version = |name: &str| {
        format!("hooks.before('turn.persist', (ctx) => effects.write(ctx.task.id, '{name}'));")
    };
    let project = scripted(&version("one"));
    project.task("a", json!({"run": project.pause("a")}));
    project.task("b", json!({"run": project.pause("b"), "depends_on": ["a"]}));
    project.task("c", json!({"run": "true", "depends_on": ["b"]}));
    let run = project.start(AUTO);
    for (id, script) in [("a", version("second")), ("b", "\nlet = = ;".into())] {
        project.reached(id);
        project.write(".praetor/hooks.new", script);
        project.shell("mv .praetor/hooks.new .praetor/hooks.ts");
        project.resume(id);
    }
    run.finish().exits(0).says("hooks.ts:2:").says("stays in use");
    assert_eq!(["a", "b", "c"].map(|id| project.landed(id)), ["one", "second", "second"]);
}

#[test]
fn the_host_needs_the_users_switch_and_is_never_open_to_a_turn() {
    if confining_levels().is_empty() {
        return;
    }
    let project = scripted(
        r#"const look = (host) => async (ctx) => {
             const read = await effects.read(SECRET, { host }).catch(String);
             console.log(ctx.changed ? "step" : "turn", host, read);
           };
           hooks.before("turn.stream", look(true));
           hooks.after("task.check", look(true));
           hooks.after("task.check", look(false));
           import { SECRET } from "./secret.ts";"#,
    );
    project.write("../home/secret", "canary");
    project.write(
        ".praetor/secret.ts",
        format!("export const SECRET = {:?};", project.outside("home/secret")),
    );
    project.task("a", json!({"run": "true"}));
    project.ok(AUTO).says("step true Error: only hooks").omits("canary");
    project.write(".praetor/config.toml", "script-host-effects = true");
    project.ok(&["reset", "a"]);
    project.praetor(AUTO).says("script-host-effects").omits("canary");
    project.write(".praetor/config.toml", "");
    project.settings("script-host-effects = true");
    project.ok(&["reset", "a"]);
    let ran = project.ok(AUTO).says("step true canary").says("turn true Error: only hooks");
    ran.says("step false Error: cannot read");
}

#[test]
fn init_writes_a_starter_that_loads_and_never_replaces_a_script() {
    let project = Project::new();
    project.praetor(&["hooks", "check"]).exits(1).says("praetor hooks init");
    project.ok(&["hooks", "init"]).says("praetor.d.ts");
    project
        .ok(&["hooks", "check"])
        .says("tool git.history")
        .says("after task.check  .praetor/hooks.ts:");
    project.task("a", json!({"run": "touch $(seq 101)"}));
    project.ok(AUTO).says("it changes 101 files");
    project.write(".praetor/hooks.ts", "// mine");
    project.ok(&["hooks", "init"]);
    assert_eq!(project.read(".praetor/hooks.ts"), "// mine");
    assert!(project.read(".praetor/praetor.d.ts").contains("declare var effects"));
}

#[test]
fn the_example_scripts_do_what_they_say() {
    let example = |name: &str| {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/scripts");
        scripted(&std::fs::read_to_string(format!("{folder}/{name}.ts")).unwrap())
    };
    let project = example("guardrails");
    project.task("a", json!({"run": "echo 'dbg!(x)' > a.rs"}));
    project.task("b", json!({"run": "touch go.mod"}));
    project.task("c", json!({"run": "touch c.rs"}));
    project.praetor(AUTO).exits(3).says("a.rs:1:dbg!(x)").says("go.mod changes the dependencies");
    assert_eq!(project.statuses(), "a=failed b=pending_merge c=done");

    let project = example("escalate");
    project.task("a", json!({"run": "false", "body": "the-text"}));
    project.task("b", json!({"depends_on": ["a"]}));
    project.ok(&["run", "--dry-run"]).says("b (ollama)");
    project.praetor(AUTO).exits(3).says("added the follow-up a-report");
    project.ok(&["run", "--dry-run"]).says("a-report (claude)").says("the-text");

    let ran = example("migration").ok(&["run", "--dry-run"]).says("1. logging-core");
    ran.says("4. logging-admin").says("5. logging-cleanup").says("npm run --if-present format");
}
