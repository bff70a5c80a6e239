//! Runs a turn, and carries what it says to the task's log and the event log.

mod probe;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use praetor_turn::{
    Agent, AgentError, Budget, Conversation, ErrorKind, Launcher, Recorder, ToolRules, TurnBuilder,
    TurnEvent, Usage,
};
use serde_json::Value;

use super::guidance::TurnGuidance;
use super::hooks::HookRunner;
use super::tool_servers::ToolServers;
use super::{ConversationDir, StepContext};
use crate::agents::{Fault, Parked, Service, may_be_outage};
use crate::base::{Error, Result, locked};
use crate::config::keys;
use crate::model::{
    AgentSpec, AttemptSpec, EventKind, Feedback, Id, Performer, Reason, Role, Setback, Step, Talk,
};

/// How long a phase may go on once the turn is cancelled.
const GRACE: Duration = Duration::from_secs(5);

/// One turn of one agent.
pub(super) struct TurnRunner<'a> {
    pub(super) step: &'a StepContext<'a>,
    pub(super) conversation_dir: &'a ConversationDir,
    pub(super) role: Role,
    /// The agent's name, which changes if a fallback takes over.
    pub(super) speaker: Mutex<String>,
    /// Whether one has.
    pub(super) has_switched: AtomicBool,
    pub(super) model: Option<&'a str>,
    /// Whether the project's hooks have a part in it.
    pub(super) scripted: bool,
    pub(super) schema: Option<&'a Value>,
    pub(super) guidance: Option<&'a TurnGuidance>,
    pub(super) limit: Option<Duration>,
    pub(super) listener: Option<&'a dyn Recorder>,
    /// For an executor's turn: its attempt, and where its exchange with people stands.
    pub(super) executor: Option<(&'a AttemptSpec, &'a Arc<Mutex<Talk>>)>,
    /// The MCP servers of an executor.
    pub(super) servers: Option<&'a ToolServers>,
}

pub(super) enum TurnEnd {
    Answered(String),
    Stopped(Setback),
}

/// Gives an agent one prompt with the user's own rights, in the user's working folder.
pub(crate) fn ask_unconfined(
    step: &StepContext<'_>,
    agent: &AgentSpec,
    prompt: String,
) -> Result<()> {
    let (machine, scratch) = (step.machine, step.machine.scratch()?);
    let conversation_dir = ConversationDir::in_folder(scratch.path().to_owned());
    let turn = TurnRunner {
        model: agent.model.as_deref(),
        listener: step.port.listener(),
        // This turn's launcher is the host, which scripts must not get.
        scripted: false,
        limit: step.settings.limit(&keys::ATTEMPT_TIMEOUT),
        ..TurnRunner::new(step, &conversation_dir, Role::Reviewer, &agent.name)
    };
    let host = machine.host(machine.project().environment().folder().to_owned());
    let end = turn.run(&step.agent_stack(&agent.name)?.agent, &host, None, prompt);
    machine.wait(host.stop())?;
    match end? {
        TurnEnd::Answered(_) => Ok(()),
        TurnEnd::Stopped(setback) => Err(Error::unavailable(setback.to_string())),
    }
}

impl<'a> TurnRunner<'a> {
    pub(super) fn new(
        step: &'a StepContext<'a>,
        conversation_dir: &'a ConversationDir,
        role: Role,
        agent: &str,
    ) -> Self {
        Self {
            step,
            conversation_dir,
            role,
            speaker: Mutex::new(agent.into()),
            has_switched: AtomicBool::new(false),
            model: None,
            scripted: true,
            schema: None,
            guidance: None,
            limit: None,
            listener: None,
            executor: None,
            servers: None,
        }
    }

    pub(super) fn speaker(&self) -> String {
        locked(&self.speaker).clone()
    }

    /// The agent that has the turn now, with its model.
    fn speaking(&self) -> AgentSpec {
        let model = self.model.filter(|_| !self.has_switched.load(Ordering::Relaxed));
        AgentSpec { name: self.speaker(), model: model.map(Into::into) }
    }

    /// `start` is the commit that the work starts from.
    pub(super) fn run(
        &self,
        agent: &dyn Agent,
        sandbox: &dyn Launcher,
        start: Option<Id>,
        prompt: String,
    ) -> Result<TurnEnd> {
        let (step, machine) = (self.step, self.step.machine);
        let host = machine.host(self.conversation_dir.outside()?);
        let hook_runner = self.scripted.then(|| HookRunner::of(step)).flatten();
        let is_command =
            self.executor.is_some_and(|(spec, _)| matches!(spec.performer, Performer::Command(_)));
        let prompt = match hook_runner.as_ref().filter(|_| !is_command) {
            None => prompt,
            Some(hook_runner) => match hook_runner.prompt(self.role, prompt, Some(sandbox)) {
                Ok(prompt) => prompt,
                Err(why) => {
                    return self
                        .setback(AgentError::new(ErrorKind::Hook, why))
                        .map(TurnEnd::Stopped);
                }
            },
        };
        let (mut rules, mut tools) = (ToolRules::default(), Vec::new());
        if let Some(((spec, talk), servers)) = self.executor.zip(self.servers) {
            rules = servers.with_covered(&spec.allowed_tools).fold(rules, ToolRules::allow);
            rules = servers.with_covered(&spec.denied_tools).fold(rules, ToolRules::deny);
            tools = super::ask_tools::of(step, spec, talk);
            tools.extend(servers.tools());
        }
        let prompt = [prompt].into_iter().chain(self.interject()).collect::<Vec<_>>().join("\n\n");
        if self.executor.is_some() && !is_command {
            step.port.note_prompt(step.spec.attempt.number, &prompt);
        }
        let mut conversation = self.conversation_dir.load(&self.speaker());
        let turn = TurnBuilder::new(prompt)
            .subject(step.subject())
            .instructions(self.guidance.map_or(&[], |it| &it.by_name))
            .guidance(self.guidance.map_or(&[], |it| &it.by_conventions))
            .model(self.model)
            .schema(self.schema)
            .images(self.executor.map_or(&[], |(spec, _)| &spec.images))
            .sandbox(sandbox)
            .host(&host)
            .recorder(self)
            .tool_rules(rules)
            .prices(step.agents.prices()?)
            .idle_limit(self.step.settings.limit(&keys::IDLE_TIMEOUT))
            .time_limit(self.limit)
            .tools(&tools)
            .cancel(step.port.cancel().clone(), GRACE);
        let turn = match hook_runner.as_ref().filter(|_| self.executor.is_some()) {
            Some(hook_runner) => {
                turn.hooks(Some(&*hook_runner.hooks)).journal(hook_runner.journal.clone())
            }
            None => turn,
        };
        let answer = machine.wait(turn.run(agent, &mut conversation));
        machine.wait(host.stop())?;
        match answer {
            Ok(answer) => {
                step.agents.note_answer(&self.speaker());
                step.agents.blame.clear(&step.spec.attempt);
                Ok(TurnEnd::Answered(answer))
            }
            Err(error) => {
                // The agent may never have got as far as its messages.
                if let Some((spec, talk)) = self.executor {
                    locked(talk).heard = spec.heard;
                }
                let setback = self.setback(error.clone())?;
                let wait = match start.filter(|_| self.can_wait_out(error.kind)) {
                    Some(start) => self.wait_for_provider(error, conversation.progress(), start)?,
                    None => None,
                };
                Ok(TurnEnd::Stopped(wait.map_or(setback, Setback::Paused)))
            }
        }
    }

    /// Whether the work can go on later, should this failure be an outage. A person waits for a
    /// single prompt, so that fails at once.
    fn can_wait_out(&self, kind: ErrorKind) -> bool {
        !self.step.machine.settings.is_single_prompt && may_be_outage(kind)
    }

    /// Why the work waits at no cost, unless the failure is the task's own.
    fn wait_for_provider(
        &self,
        failure: AgentError,
        progress: usize,
        start: Id,
    ) -> Result<Option<Reason>> {
        let (step, agent, attempt) = (self.step, self.speaking(), &self.step.spec.attempt);
        let probe = || step.probe(&agent, self.role, start);
        let outage =
            step.agents.confirm_outage(&attempt.source, Service::Agent(&agent), &failure, probe)?;
        let fault = Fault { kind: failure.kind, progress, is_outage: outage.is_some() };
        if step.agents.blame.is_tasks_own(attempt, fault) {
            let name = agent.name;
            step.log()
                .line(&format!("praetor: {name} answers others, so the fault is this task's"));
            return Ok(None);
        }
        // With no outage, the task goes on at once.
        let blip = || {
            let cause = AgentError::new(ErrorKind::Transient, failure.message);
            Parked::new(&agent.name, cause, SystemTime::now())
        };
        Ok(Some(outage.unwrap_or_else(blip).reason()))
    }

    /// What follows from each class of failure, once retries and fallbacks have had their turn.
    fn setback(&self, error: AgentError) -> Result<Setback> {
        let (step, agent, role) = (self.step, self.speaker(), self.role);
        let (class, reason) = (error.kind, error.to_string());
        step.emit(EventKind::AgentFailed {
            agent: agent.clone(),
            role,
            class,
            reason: reason.clone(),
        });
        let at = if role == Role::Executor { Step::Execute } else { Step::Review };
        let feedback = Feedback::new(at, &reason).with_remedy(error.hint.clone());
        Ok(match class {
            ErrorKind::RateLimit => {
                Setback::Paused(step.agents.park(&step.spec.attempt.source, &agent, &error)?)
            }
            ErrorKind::Budget if step.agents.budgets().any(Budget::is_exhausted) => {
                Setback::Paused(Reason::BudgetRanOut { error: reason })
            }
            ErrorKind::Budget => Setback::Fatal(feedback),
            _ => Setback::Rejected(feedback),
        })
    }

    fn spent(&self, usage: Usage) {
        let (step, agent) = (self.step, self.speaker());
        let in_dollars = [keys::TASK_DOLLARS, keys::RUN_DOLLARS, keys::PLAN_DOLLARS]
            .iter()
            .any(|key| step.settings.number(key) > 0.0);
        if in_dollars
            && usage.cost.is_none()
            && step.machine.is_first_mention(&format!("unpriced {agent}"))
        {
            step.notice(format!(
                "the price of {agent}'s model is unknown, so no budget in dollars can count it; \
                 add it under [prices], or set a budget in tokens"
            ));
        }
        step.emit(EventKind::Spent { agent, role: self.role, usage });
    }

    fn switched(&self, to: &str, cause: &AgentError) {
        let (step, from, source) = (self.step, self.speaking(), &self.step.spec.attempt.source);
        *locked(&self.speaker) = to.into();
        self.has_switched.store(true, Ordering::Relaxed);
        self.step.log().line(&format!("praetor: {to} takes over from {}: {cause}", from.name));
        step.emit(EventKind::switched(&from.name, to, cause));
        let parked = match cause.kind {
            ErrorKind::RateLimit => step.agents.park(source, &from.name, cause).map(drop),
            // Other tasks go straight to the fallback, until a probe is answered.
            kind if self.can_wait_out(kind) => {
                step.agents.begin_outage(source, Service::Agent(&from), cause.clone()).map(drop)
            }
            _ => Ok(()),
        };
        if let Err(error) = parked {
            step.notice(error.brief());
        }
    }
}

impl Recorder for TurnRunner<'_> {
    fn event(&self, event: TurnEvent<'_>) {
        let budget = |budget: &Budget, spent| {
            let (scope, message) = (budget.name().into(), budget.to_string());
            self.step.emit(EventKind::Budget { scope, spent, message });
        };
        if let Some(listener) = self.listener {
            listener.event(event);
        }
        match event {
            TurnEvent::Phase(phase) => self.step.emit(EventKind::Phase { phase }),
            TurnEvent::Text(text) | TurnEvent::Note(text) => self.step.log().line(text),
            TurnEvent::Call(call) => {
                self.step.log().line(&format!("> {} {}", call.name, call.input));
                self.step.emit(EventKind::ToolCalled { tool: call.name.clone() });
            }
            TurnEvent::Result(result) => {
                if !result.output.is_empty() {
                    self.step.log().line(&result.output);
                }
                self.step.emit(EventKind::ToolReturned);
            }
            TurnEvent::Usage(usage) => self.spent(usage),
            TurnEvent::BudgetLow(low) => budget(low, false),
            TurnEvent::BudgetSpent(spent) => budget(spent, true),
            TurnEvent::Switched { to, cause, .. } => self.switched(to, cause),
            TurnEvent::Retrying { cause, delay, .. } => {
                self.step.log().line(&format!("praetor: trying again in {delay:.0?}: {cause}"));
                let now = SystemTime::now();
                let until = now.checked_add(delay).unwrap_or(now);
                self.step.emit(EventKind::Retrying { until, reason: cause.to_string() });
            }
            TurnEvent::Compacted { before, after, .. } => {
                self.step.log().line(&format!("praetor: compacted {before} bytes to {after}"));
            }
            _ => {}
        }
    }

    fn interject(&self) -> Option<String> {
        let (_, talk) = self.executor?;
        // If they cannot be read now, the messages stay unheard, and no result passes.
        let told = self.step.port.messages().ok()?;
        let heard = std::mem::replace(&mut locked(talk).heard, told.len());
        let unheard = told.get(heard..).filter(|unheard| !unheard.is_empty())?;
        let text = format!("From the person who gave you this task:\n\n{}", unheard.join("\n\n"));
        self.step.log().line(&format!("praetor: {text}"));
        Some(text)
    }

    fn persist(&self, conversation: &Conversation) -> std::io::Result<()> {
        let save = || self.conversation_dir.save(&self.speaker(), conversation);
        self.step.save(save).map_err(std::io::Error::other)
    }
}
