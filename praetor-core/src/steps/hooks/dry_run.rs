//! Runs hooks so that no effect fires and no model is asked.

use std::io;
use std::sync::{Arc, Mutex};

use praetor_turn::{
    Agent, AgentError, Conversation, Effect, HookContext, Journal, Launcher, MemoryJournal, Point,
    Reply, Stage, Turn, TurnBuilder, async_trait,
};
use serde_json::Value;

use super::HookRunner;
use crate::agents;
use crate::base::{Error, Result, locked};
use crate::config::keys;
use crate::model::Role;
use crate::steps::StepContext;

/// Takes hooks through every point of a task, and lets them change its `prompt`. `journal` notes
/// what they would do.
pub(crate) fn dry_run(
    step: &StepContext<'_>,
    journal: &Arc<DryRunJournal>,
    is_command: bool,
    prompt: &mut String,
) {
    if let Some(hook_runner) = HookRunner::fresh(step, journal.clone())
        && let Err(why) = hook_runner.dry_run(is_command, prompt)
    {
        journal.say(&format!("with empty results from its effects, it stops here: {why}"));
    }
}

impl HookRunner<'_> {
    fn dry_run(&self, is_command: bool, prompt: &mut String) -> Result<(), String> {
        let (step, around) = (self.step, |stage| [Point::Before(stage), Point::After(stage)]);
        let host = step.machine.settings.is_on(&keys::SCRIPT_HOST_EFFECTS);
        let pass = |point: Point, prompt: Option<String>| {
            let mut context = self.context(point);
            context.changed = prompt.is_none().then(Vec::new);
            (context.sandbox, context.prompt) = (Some(&Inert as _), prompt);
            context.host = host.then_some(&Inert as &dyn Launcher);
            let hold = self.run(&mut context)?;
            let HookContext { point, prompt, tasks, .. } = context;
            let holds = hold.map(|reason| format!("{point}: holds the task: {reason}"));
            let adds = tasks.iter().map(|task| format!("{point}: adds the task {}", task["id"]));
            holds.into_iter().chain(adds).for_each(|line| self.journal.say(&line));
            Ok::<_, String>(prompt.unwrap_or_default())
        };
        for point in around(Stage::Start) {
            *prompt = pass(point, Some(prompt.clone()))?;
        }
        if !is_command {
            *prompt = self.prompt(Role::Executor, prompt.clone(), Some(&Inert))?;
        }
        let turn = TurnBuilder::new(prompt.clone()).subject(self.subject.clone());
        let turn = turn.hooks(Some(&*self.hooks)).journal(self.journal.clone());
        let (listener, mut conversation) = (Listener(Mutex::new(prompt)), Conversation::new());
        step.machine.wait(turn.run(&listener, &mut conversation)).map_err(|error| error.message)?;
        let review = agents::reviewer(&step.settings).map(|_| Stage::Review);
        let judging = [Stage::Check].into_iter().chain(review).flat_map(around);
        let delivery = [Point::Before, Point::After].map(|at| [Stage::Merge, Stage::Done].map(at));
        (judging.chain(delivery.into_iter().flatten()).chain([Point::FollowUp]))
            .try_for_each(|point| pass(point, None).map(drop))
    }
}

/// Takes down the prompt as the hooks left it, and says nothing.
struct Listener<'a>(Mutex<&'a mut String>);

#[async_trait]
impl Agent for Listener<'_> {
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        turn.prompt().clone_into(&mut locked(&self.0));
        Ok(Reply::default())
    }
}

/// A place in which nothing can start, whatever a hook makes of a dry run.
struct Inert;

#[async_trait]
impl Launcher for Inert {
    async fn spawn(&self, _: praetor_turn::Command) -> io::Result<praetor_turn::Process> {
        Err(io::Error::other(Error::usage("a dry run starts nothing")))
    }

    fn workdir(&self) -> &std::path::Path {
        "/".as_ref()
    }

    fn var(&self, _: &str) -> Option<&std::ffi::OsStr> {
        None
    }
}

#[derive(Default)]
pub(crate) struct DryRunJournal(MemoryJournal);

impl DryRunJournal {
    pub(crate) fn said(&self) -> Vec<String> {
        self.0.said()
    }
}

impl Journal for DryRunJournal {
    fn recall(&self, _: &str) -> io::Result<Option<Effect>> {
        Ok(None)
    }

    fn record(&self, place: &str, effect: &Effect) -> io::Result<()> {
        let point = place.split(',').next().unwrap_or(place);
        self.say(&format!("{point}: {:.2000}", effect.request));
        Ok(())
    }

    fn scratch(&self) -> Value {
        self.0.scratch()
    }

    fn set_scratch(&self, scratch: Value) {
        self.0.set_scratch(scratch);
    }

    fn say(&self, line: &str) {
        self.0.say(line);
    }

    fn is_rehearsal(&self) -> bool {
        true
    }
}
