//! A run goes on at once, whatever else is slow or has died.

use std::sync::Arc;
use std::time::Duration;

use praetor_core::turn::{HookContext, Hooks, Launcher, Needs, Point};
use praetor_core::{
    Agent, AgentError, Cancel, HookFactory, Reply, Runtime, Settings, Source, Turn, Urgency,
    async_trait,
};
use serde_json::json;

use crate::fixture::*;
use crate::live::{serve, settles, stop};

#[test]
fn a_reset_of_a_task_without_a_file_wakes_the_loop() {
    let project = Project::new();
    let run = format!("test -e {} && touch made", project.signal_path("mended").display());
    project
        .write(".praetor/hooks.ts", format!("workflow.task({});", json!({"id": "s", "run": run})));
    let running = serve(&project, &AUTO[1..]);
    settles(&project, "s=failed");
    running.reached("[waiting]");
    // The loop's one look of its own is over by now, so only the command can wake it.
    std::thread::sleep(Duration::from_millis(900));
    project.shell(&project.signal("mended"));
    project.ok(&["reset", "s"]);
    settles(&project, "s=done");
    stop(running);
}

#[test]
fn a_loop_finishes_the_work_of_a_merge_that_is_killed_beside_it() {
    let project = Project::new();
    // It is the merged tree that waits, since only that has the user's file.
    let verify = format!("if test -e theirs; then {}; fi", project.pause("merging"));
    project.task("a", json!({"run": "touch a", "verify": verify}));
    project.task("b", json!({"run": "touch b", "depends_on": ["a"], "merge_strategy": "auto"}));
    let running = serve(&project, &MANUAL[1..]);
    settles(&project, "a=pending_merge b=pending");
    project.write("theirs", "");
    project.commit();
    let merge = project.start(&["merge", "a"]);
    project.reached("merging");
    std::thread::sleep(Duration::from_millis(900));
    assert_eq!(project.statuses(), "a=running b=pending");
    merge.kill();
    project.resume("merging");
    settles(&project, "a=done b=done");
    assert_eq!(project.merges(), "a b");
    stop(running).says("its last run was cut short");
}

#[test]
fn a_loop_runs_the_hooks_that_a_killed_merge_left_due() {
    let project = Project::new();
    let script = format!(
        "hooks.after('task.merge', async (ctx) => {{ if (ctx.task.id == 'a') await effects.shell(`{}`).catch(() => {{}}); }});
         workflow.followUp((ctx) => ctx.task.id == 'a' ? [{{ id: 'next', run: 'touch next' }}] : []);",
        project.pause("landed")
    );
    project.write(".praetor/hooks.ts", script);
    project.task("a", json!({"run": "touch a"}));
    project.ok(MANUAL);
    let merge = project.start(&["merge", "a"]);
    project.reached("landed");
    // The queue is empty for now, so that the loop cannot find the hooks due as it starts.
    project.shell("mv .praetor/tasks/a.md ../a.md");
    let running = serve(&project, &MANUAL[1..]);
    running.reached("[waiting]");
    project.shell("mv ../a.md .praetor/tasks/a.md");
    merge.kill();
    project.resume("landed");
    settles(&project, "a=done next=pending_merge");
    stop(running);
}

#[test]
fn a_task_that_is_added_to_the_script_starts_in_an_idle_loop() {
    let project = Project::new();
    project.write(".praetor/hooks.ts", "");
    let running = project.start(&["loop", "--poll-interval", "0.1"]);
    running.reached("[waiting]");
    std::thread::sleep(Duration::from_millis(900));
    project.write(".praetor/hooks.ts", "workflow.task({ id: 's', run: 'touch s' });");
    settles(&project, "s=done");
    stop(running);
}

#[test]
fn a_loop_starts_and_lands_tasks_during_a_slow_push() {
    let project = Project::new();
    project.shell("git clone -q --bare . ../remote; git remote add origin ../remote");
    project.write("../remote/hooks/pre-receive", format!("#!/bin/sh\n{}\n", project.pause("push")));
    project.shell("chmod +x ../remote/hooks/pre-receive");
    project.task("a", json!({"run": "touch a"}));
    let running = serve(&project, &[&AUTO[1..], &["--push"]].concat());
    project.reached("push");
    project.task("b", json!({"run": "touch b"}));
    settles(&project, "a=done b=done");
    assert_eq!(project.shell("git -C ../remote ls-tree --name-only main"), "README.md\n");
    project.resume("push");
    running.reached("[waiting]");
    assert_eq!(project.shell("git -C ../remote ls-tree --name-only main"), "README.md\na\nb\n");
    stop(running);
}

/// Says that it has been asked, and answers only once the test lets it.
#[derive(Clone)]
struct Slow(Arc<Project>);

impl Slow {
    async fn dawdle(&self) {
        std::fs::write(self.0.signal_path("asked"), "\n").unwrap();
        while !self.0.signal_path("asked.go").exists() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

#[async_trait]
impl Agent for Slow {
    async fn probe(&self, _: &dyn Launcher) -> Result<Needs, AgentError> {
        self.dawdle().await;
        Ok(Needs::new())
    }

    async fn stream(&self, _: &mut Turn<'_>) -> Result<Reply, AgentError> {
        Ok(Reply::text("RESULT: PASS"))
    }
}

#[async_trait]
impl Hooks for Slow {
    fn watches(&self, point: &Point) -> bool {
        *point == Point::Agent
    }

    async fn run(&self, _: &mut HookContext<'_>) -> Result<(), AgentError> {
        self.dawdle().await;
        Ok(())
    }
}

impl HookFactory for Slow {
    fn create(&self) -> Option<Box<dyn Hooks>> {
        Some(Box::new(self.clone()))
    }
}

/// Adds tasks for `agent` to a loop with one session, and then a command, which must not wait for them.
fn a_command_overtakes(agent: &str, has_hooks: bool) {
    let project = Arc::new(Project::new());
    let (cancel, mut settings) = (Cancel::new(), Settings::load(&project.embedded()).unwrap());
    settings.set("max-parallel", "1").unwrap();
    let builder = Runtime::builder(project.embedded()).settings(settings).cancel(cancel.clone());
    let slow = Slow(Arc::clone(&project));
    let runtime = if has_hooks { builder.hooks(slow.clone()) } else { builder }.build().unwrap();
    runtime.register("slow", slow).unwrap();
    runtime.register("quick", Scripted::new(|asked| format!("touch {}", asked.task))).unwrap();
    let tokio = tokio::runtime::Runtime::new().unwrap();
    // A failed test must not wait for the loop.
    let tokio = std::mem::ManuallyDrop::new(tokio);
    let served = tokio.spawn({
        let runtime = runtime.clone();
        async move { runtime.serve(Duration::from_secs(3600)).await }
    });
    eventually("the loop", || runtime.is_running(&Source::queue()).unwrap());
    project.task("first", json!({"agent": agent, "priority": "high"}));
    project.reached("asked");
    project.task("like", json!({"agent": agent, "priority": "high"}));
    project.task("second", json!({"run": "touch second"}));
    settles(&project, "first=pending like=pending second=done");
    project.ok(&["show", "like"]).says("or for that agent's probe");
    project.resume("asked");
    settles(&project, "first=done like=done second=done");
    cancel.request(Urgency::Drain);
    tokio.block_on(served).unwrap().unwrap();
    drop(std::mem::ManuallyDrop::into_inner(tokio));
}

#[test]
fn other_tasks_go_on_during_a_slow_probe() {
    a_command_overtakes("slow", false);
}

#[test]
fn other_tasks_go_on_while_a_hook_chooses_an_agent() {
    a_command_overtakes("quick", true);
}
