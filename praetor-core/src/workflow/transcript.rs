//! Runs a turn, and carries what it says to the task's log and the event log.

use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use praetor_turn::{
    Agent, AgentError, Budget, Conversation, ErrorKind, Launcher, Recorder, ToolRules, TurnBuilder,
    TurnEvent, Usage,
};
use serde_json::Value;

use super::hooks::HookRunner;
use super::{ConversationDir, Job};
use crate::base::{Log, Result, locked};
use crate::config::keys;
use crate::model::{EventKind, Feedback, Id, Role, Step};

/// How long a phase may go on once the turn is cancelled.
const GRACE: Duration = Duration::from_secs(5);

/// The files in which projects keep standing instructions for agents.
const INSTRUCTION_FILES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];

/// One turn of one agent.
pub(super) struct TurnRunner<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) log: &'a Log,
    pub(super) conversation_dir: &'a ConversationDir,
    pub(super) session: &'a str,
    pub(super) role: Role,
    /// The agent's name, which changes if a fallback takes over.
    pub(super) speaker: Mutex<String>,
    pub(super) model: Option<&'a str>,
    /// Whether the project's hooks have a part in it.
    pub(super) scripted: bool,
    pub(super) schema: Option<&'a Value>,
    pub(super) limit: Option<Duration>,
    pub(super) listener: Option<&'a dyn Recorder>,
}

/// Why a step did not succeed.
pub(super) enum Setback {
    /// Another attempt may do better.
    Rejected(Feedback),
    /// No further attempt can.
    Fatal(Feedback),
    /// It goes on later, for a reason that is not the task's and costs no attempt.
    Paused(String),
    /// A hook keeps it from starting in this run.
    Held(String),
}

impl Setback {
    pub(super) fn into_reason(self) -> String {
        match self {
            Self::Rejected(feedback) | Self::Fatal(feedback) => feedback.reason,
            Self::Paused(reason) | Self::Held(reason) => reason,
        }
    }
}

impl<'a> TurnRunner<'a> {
    pub(super) fn new(
        job: &'a Job<'a>,
        log: &'a Log,
        conversation_dir: &'a ConversationDir,
        session: &'a str,
        role: Role,
        agent: &str,
    ) -> Self {
        let (model, schema, limit, listener) = Default::default();
        let (speaker, scripted) = (Mutex::new(agent.into()), true);
        Self {
            job,
            log,
            conversation_dir,
            session,
            role,
            speaker,
            model,
            scripted,
            schema,
            limit,
            listener,
        }
    }

    pub(super) fn speaker(&self) -> String {
        locked(&self.speaker).clone()
    }

    /// `start` is the commit that holds the project's instructions. The outer error is the host's.
    pub(super) fn run(
        &self,
        agent: &dyn Agent,
        sandbox: &dyn Launcher,
        start: Option<Id>,
        prompt: String,
    ) -> Result<Result<String, Setback>> {
        let (cx, task) = (self.job.cx, &self.job.task);
        let instructions = start.map(|start| instructions(self.job, start)).transpose()?;
        let host = cx.host(self.conversation_dir.outside()?);
        let hook_runner = self.scripted.then(|| HookRunner::of(self.job, self.session)).flatten();
        let is_executor = self.role == Role::Executor;
        let prompt = match hook_runner.as_ref().filter(|_| !is_executor || task.run.is_none()) {
            None => prompt,
            Some(hook_runner) => match hook_runner.prompt(self.role, prompt, Some(sandbox)) {
                Ok(prompt) => prompt,
                Err(why) => return self.setback(AgentError::new(ErrorKind::Hook, why)).map(Err),
            },
        };
        let mut rules = ToolRules::default();
        if self.role == Role::Executor {
            rules = task.allowed_tools.iter().fold(rules, |rules, name| rules.allow(name));
            rules = task.denied_tools.iter().fold(rules, |rules, name| rules.deny(name));
        }
        let heard = self.job.handle.heard();
        let prompt = [prompt].into_iter().chain(self.interject()).collect::<Vec<_>>().join("\n\n");
        let tools = if is_executor { super::ask_tools::of(self.job) } else { Vec::new() };
        let mut conversation = self.conversation_dir.load(&self.speaker());
        let turn = TurnBuilder::new(prompt)
            .subject(self.job.subject(self.session))
            .instructions(instructions.as_deref().unwrap_or_default())
            .model(self.model)
            .schema(self.schema)
            .sandbox(sandbox)
            .host(&host)
            .recorder(self)
            .tool_rules(rules)
            .prices(cx.agents.prices()?)
            .idle_limit(self.job.settings.limit(&keys::IDLE_TIMEOUT))
            .time_limit(self.limit)
            .tools(&tools)
            .cancel(self.job.handle.cancel.clone(), GRACE);
        let turn = match hook_runner.as_ref().filter(|_| is_executor) {
            Some(hook_runner) => {
                turn.hooks(Some(&*hook_runner.hooks)).journal(hook_runner.journal.clone())
            }
            None => turn,
        };
        let answer = cx.wait(turn.run(agent, &mut conversation));
        cx.wait(host.stop())?;
        match answer {
            Ok(answer) => {
                cx.agents.note_answer(&self.speaker());
                Ok(Ok(answer))
            }
            Err(error) => {
                // The agent may never have got as far as its messages.
                self.job.handle.rewind(heard);
                self.setback(error).map(Err)
            }
        }
    }

    /// What follows from each class of failure, once retries and fallbacks have had their turn.
    fn setback(&self, error: AgentError) -> Result<Setback> {
        let (job, agent, role) = (self.job, self.speaker(), self.role);
        let (class, reason) = (error.kind, error.to_string());
        job.emit(EventKind::AgentFailed {
            agent: agent.clone(),
            role,
            class,
            reason: reason.clone(),
        });
        let step = if role == Role::Executor { Step::Execute } else { Step::Review };
        let feedback = Feedback::new(step, &reason).with_remedy(error.hint.clone());
        Ok(match class {
            ErrorKind::RateLimit => {
                Setback::Paused(job.cx.agents.park(job.source.name(), &agent, &error)?)
            }
            ErrorKind::Budget if job.cx.agents.budgets().any(Budget::is_exhausted) => {
                Setback::Paused(reason)
            }
            ErrorKind::Budget => Setback::Fatal(feedback),
            _ => Setback::Rejected(feedback),
        })
    }

    fn spent(&self, usage: Usage) {
        let (job, agent) = (self.job, self.speaker());
        let in_dollars = [keys::TASK_DOLLARS, keys::RUN_DOLLARS, keys::PLAN_DOLLARS]
            .iter()
            .any(|key| job.settings.number(key) > 0.0);
        if in_dollars && usage.cost.is_none() && job.cx.is_news(&format!("unpriced {agent}")) {
            job.notice(format!(
                "the price of {agent}'s model is unknown, so no budget in dollars can count it; \
                 add it under [prices], or set a budget in tokens"
            ));
        }
        job.emit(EventKind::Spent { agent, role: self.role, usage });
    }

    fn switched(&self, to: &str, cause: &AgentError) {
        let (job, from) = (self.job, std::mem::replace(&mut *locked(&self.speaker), to.into()));
        self.log.line(&format!("praetor: {to} takes over from {from}: {cause}"));
        job.emit(EventKind::switched(&from, to, cause));
        if cause.kind == ErrorKind::RateLimit
            && let Err(error) = job.cx.agents.park(job.source.name(), &from, cause)
        {
            job.notice(error.brief());
        }
    }
}

impl Recorder for TurnRunner<'_> {
    fn event(&self, event: TurnEvent<'_>) {
        let budget = |budget: &Budget, spent| {
            let (scope, message) = (budget.name().into(), budget.to_string());
            self.job.emit(EventKind::Budget { scope, spent, message });
        };
        self.listener.inspect(|listener| listener.event(event));
        match event {
            TurnEvent::Phase(phase) => self.job.emit(EventKind::Phase { phase }),
            TurnEvent::Text(text) | TurnEvent::Note(text) => self.log.line(text),
            TurnEvent::Call(call) => {
                self.log.line(&format!("> {} {}", call.name, call.input));
                self.job.emit(EventKind::ToolCalled { tool: call.name.clone() });
            }
            TurnEvent::Result(result) => {
                if !result.output.is_empty() {
                    self.log.line(&result.output);
                }
                self.job.emit(EventKind::ToolReturned);
            }
            TurnEvent::Usage(usage) => self.spent(usage),
            TurnEvent::BudgetLow(low) => budget(low, false),
            TurnEvent::BudgetSpent(spent) => budget(spent, true),
            TurnEvent::Switched { to, cause, .. } => self.switched(to, cause),
            TurnEvent::Retrying { cause, delay, .. } => {
                self.log.line(&format!("praetor: trying again in {delay:.0?}: {cause}"));
            }
            TurnEvent::Compacted { before, after, .. } => {
                self.log.line(&format!("praetor: compacted {before} bytes to {after}"));
            }
            _ => {}
        }
    }

    fn interject(&self) -> Option<String> {
        // If the store cannot be read now, the messages stay unheard, and no result passes.
        let messages =
            (self.role == Role::Executor).then(|| self.job.collect_messages().ok())??;
        messages.inspect(|text| self.log.line(&format!("praetor: {text}")))
    }

    fn persist(&self, conversation: &Conversation) -> std::io::Result<()> {
        self.conversation_dir.save(&self.speaker(), conversation)
    }
}

/// The instruction files of the commit that the work starts from, outermost folder first.
fn instructions(job: &Job<'_>, start: Id) -> Result<Vec<(String, String)>> {
    let objects = job.cx.repo()?.objects()?;
    let tree = objects.tree_of(start)?;
    let mut folders: Vec<&Path> = job.cx.project().prefix().ancestors().collect();
    folders.reverse();
    let read = |name: &str| {
        let texts = folders.iter().filter_map(|folder| objects.file(tree, &folder.join(name)));
        let texts: Vec<_> = texts.map(|text| String::from_utf8_lossy(&text).into_owned()).collect();
        (!texts.is_empty()).then(|| (name.to_owned(), texts.join("\n\n")))
    };
    Ok(INSTRUCTION_FILES.into_iter().filter_map(read).collect())
}
