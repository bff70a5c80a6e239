//! A run in which nothing fires and no model is asked.

use std::io;
use std::sync::{Arc, Mutex};

use praetor_graph::State;
use praetor_turn::{
    Agent, AgentError, Conversation, Effect, HookContext, Journal, Launcher, MemoryJournal, Point,
    Reply, Stage, Turn, TurnBuilder, async_trait,
};
use serde_json::Value;

use super::{Choice, HookRunner};
use crate::base::{Error, Result, locked};
use crate::board::Board;
use crate::delivery::Context;
use crate::model::{Id, Role, TaskId};
use crate::sources::Source;
use crate::workflow::{Job, default_target, prompt, review, starting_point};

/// What a run would do for one task, if every step and every effect succeeded.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DryRun {
    /// The task.
    pub id: TaskId,
    /// Its title.
    pub title: String,
    /// The agent that it would get, or `run`.
    pub agent: String,
    /// What that agent would be sent, or the command.
    pub prompt: String,
    /// The effects that hooks would fire, each after its place, and what else they did.
    pub script: Vec<String>,
}

/// The tasks that would start, in the order that one session would take them.
pub(crate) fn dry_run(cx: &Context, source: &Source) -> Result<Vec<DryRun>> {
    let (mut board, target) = (Board::load(&cx.shared, source)?, default_target(cx)?);
    for key in board.graph.keys() {
        if board.entry(key).state() == State::Running && !board.is_live(board.entry(key)) {
            board.graph.set(key, State::Pending);
        }
    }
    let (start, mut all) = (starting_point(cx, &target)?, Vec::new());
    while let Some(key) = board.graph.start_next(usize::MAX) {
        board.graph.set(key, State::Done);
        let entry = board.entry(key);
        let job = Job {
            handle: crate::workflow::StepHandle::new(cx, 0),
            cx,
            source,
            task: Arc::clone(&entry.task),
            settings: cx.settings.for_task(&entry.task),
            record: entry.record.clone(),
            target: target.clone(),
            agent: None,
            unmerged: Vec::new(),
            parents: Vec::new(),
        };
        all.push(of_task(job, start)?);
    }
    Ok(all)
}

fn of_task(mut job: Job<'_>, start: Id) -> Result<DryRun> {
    let journal = Arc::new(Notes::default());
    journal.set_scratch(job.record.progress.scratch.clone());
    job.agent = Choice::ask(&job).map(|choice| choice.agent).unwrap_or_else(|error| {
        journal.say(&error.brief());
        None
    });
    job.agent.is_some().then(|| job.cx.shared.registry.agent(job.agent_name())).transpose()?;
    let feedback = job.record.progress.rework.as_ref().map(|rework| &*rework.feedback);
    // A file that the prompt quotes may be one that an earlier task has yet to write.
    let mut prompt = prompt::for_executor(&job, start, feedback, false)
        .unwrap_or_else(|error| format!("(it cannot be built yet: {})", error.brief()));
    if let Some(hooks) = job.cx.shared.registry.hooks.fresh() {
        let (hooks, subject) = (hooks.into(), job.subject("session-01"));
        let hook_runner = HookRunner { job: &job, hooks, journal: journal.clone(), subject };
        if let Err(why) = hook_runner.dry_run(&mut prompt) {
            journal.say(&format!("with empty results from its effects, it stops here: {why}"));
        }
    }
    Ok(DryRun {
        id: job.task.id.clone(),
        title: job.task.title().into(),
        agent: job.agent_name().into(),
        prompt: job.task.run.clone().unwrap_or(prompt),
        script: journal.0.said(),
    })
}

impl HookRunner<'_> {
    fn dry_run(&self, prompt: &mut String) -> Result<(), String> {
        let (job, around) = (self.job, |stage| [Point::Before(stage), Point::After(stage)]);
        let host = job.cx.settings.is_on(&crate::config::keys::SCRIPT_HOST_EFFECTS);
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
        if job.task.run.is_none() {
            *prompt = self.prompt(Role::Executor, prompt.clone(), Some(&Inert))?;
        }
        let turn = TurnBuilder::new(prompt.clone()).subject(self.subject.clone());
        let turn = turn.hooks(Some(&*self.hooks)).journal(self.journal.clone());
        let (listener, mut conversation) = (Listener(Mutex::new(prompt)), Conversation::new());
        job.cx.wait(turn.run(&listener, &mut conversation)).map_err(|error| error.message)?;
        let review = review::reviewer(&job.settings).map(|_| Stage::Review);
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
struct Notes(MemoryJournal);

impl Journal for Notes {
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
