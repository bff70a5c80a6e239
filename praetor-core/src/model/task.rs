//! A unit of work, whichever source it came from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use crate::base::{Error, Result, format_time};
use crate::model::{Candidates, MergeStrategy, Origin, PickRule, Priority, Review, TaskId};

/// Where in its file a task's keys stand, for faults that show only beside other tasks or agents.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct KeyPlaces {
    pub(crate) path: PathBuf,
    pub(crate) id: (usize, usize),
    /// That of `agent`, or of the `candidates` that name agents.
    pub(crate) agent: (usize, usize),
    pub(crate) depends_on: Vec<(usize, usize)>,
}

/// A task's part in one change to many items.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Share {
    /// A digest of what is asked for each item, which all tasks of the change have.
    pub(crate) group: String,
    pub(crate) items: Vec<String>,
}

/// What to do, after what, and how to tell that it is done.
///
/// Whatever a task leaves unset comes from the [`Settings`](crate::Settings).
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Task {
    pub(crate) id: TaskId,
    pub(crate) title: Option<String>,
    pub(crate) body: String,
    pub(crate) acceptance: Vec<String>,
    pub(crate) depends_on: Vec<String>,
    pub(crate) parallel_ok: bool,
    pub(crate) priority: Priority,
    pub(crate) run: Option<String>,
    pub(crate) verify: Option<String>,
    pub(crate) prove: Option<bool>,
    pub(crate) pool: Option<String>,
    pub(crate) agent: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) reviewer: Option<String>,
    pub(crate) reviewer_model: Option<String>,
    pub(crate) merge_strategy: Option<MergeStrategy>,
    pub(crate) review: Option<Review>,
    pub(crate) retry: Option<u32>,
    pub(crate) candidates: Option<Candidates>,
    pub(crate) pick: Option<PickRule>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) context_files: Vec<String>,
    pub(crate) paths: Vec<String>,
    pub(crate) protect: Vec<String>,
    pub(crate) may_change: Vec<String>,
    pub(crate) allowed_tools: Vec<String>,
    pub(crate) denied_tools: Vec<String>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) created: Option<Timestamp>,
    pub(crate) labels: Vec<String>,
    pub(crate) origin: Option<Origin>,
    pub(crate) each: Option<Box<Share>>,
    /// Whether its dependents wait until it has landed, even in a run that stacks.
    pub(crate) canary: bool,
    pub(crate) file: Option<KeyPlaces>,
    /// Whether a script has asked for its pull request, which is not the user's word.
    pub(crate) is_push_scripted: bool,
}

impl Task {
    /// A task whose prompt is `body`. Fails if the id is unsafe as a file or branch name.
    pub fn new(id: &str, body: impl Into<String>) -> Result<Self> {
        Ok(Self::with_id(id.parse()?, body.into()))
    }

    /// A task with a new id made from its title, created now.
    pub fn titled(title: &str, body: &str) -> Self {
        let title = title.split_whitespace().collect::<Vec<_>>().join(" ");
        let id = TaskId::like(&title, &uuid::Uuid::new_v4().to_string());
        let body = format!("# {title}\n\n{body}").trim_end().to_owned();
        Self { created: Some(Timestamp::now()), ..Self::with_id(id, body) }
    }

    pub(crate) fn with_id(id: TaskId, body: String) -> Self {
        Self {
            id,
            title: None,
            body,
            acceptance: Vec::new(),
            depends_on: Vec::new(),
            parallel_ok: true,
            priority: Priority::Normal,
            run: None,
            verify: None,
            prove: None,
            pool: None,
            agent: None,
            model: None,
            reviewer: None,
            reviewer_model: None,
            merge_strategy: None,
            review: None,
            retry: None,
            candidates: None,
            pick: None,
            env: BTreeMap::new(),
            context_files: Vec::new(),
            paths: Vec::new(),
            protect: Vec::new(),
            may_change: Vec::new(),
            allowed_tools: Vec::new(),
            denied_tools: Vec::new(),
            timeout: None,
            created: None,
            labels: Vec::new(),
            origin: None,
            each: None,
            canary: false,
            file: None,
            is_push_scripted: false,
        }
    }

    /// Its id.
    pub fn id(&self) -> &TaskId {
        &self.id
    }

    /// Its title: the one given, else the first line of its body, else its id.
    pub fn title(&self) -> &str {
        let title = self.title.as_deref().unwrap_or(&self.body);
        let mut lines = title.lines().map(|line| line.trim_start_matches('#').trim());
        let line = lines.find(|line| !line.is_empty()).unwrap_or(self.id.as_str());
        &line[..line.floor_char_boundary(200)]
    }

    /// A digest of what it asks for within `scope`, and not of how or when it is to run. Commits and
    /// records hold it, so it is a stored format.
    pub(crate) fn fingerprint(&self, scope: &str) -> String {
        let asked = (self.title(), self.body.trim(), &self.run, &self.acceptance);
        let text = serde_json::json!([scope, self.id, self.created, asked]).to_string();
        format!("{:.16}", crate::base::digest(text.as_bytes()))
    }

    /// The task as a node of a graph.
    pub(crate) fn node<T>(&self, payload: T) -> praetor_graph::Node<T> {
        let priority = match self.priority {
            Priority::Low => -1,
            Priority::Normal => 0,
            Priority::High => 1,
        };
        let node = praetor_graph::Node::new(self.id.as_str(), payload).after(&self.depends_on);
        node.priority(priority).alone(!self.parallel_ok)
    }

    /// The answer to anything but a person that tries to set [`Task::may_change`].
    pub fn may_change_refusal() -> Error {
        Error::invalid("only a person can set `may_change`").with_hint(
            "leave it out; they can write it in a task file, or release the held result with \
             `praetor merge ID --accept-held`",
        )
    }

    pub(crate) fn require_verify_to_prove(&self) -> Result<()> {
        match (self.prove, &self.verify) {
            (Some(true), None) => Err(Error::invalid("`prove` needs a `verify` command to try")
                .with_hint("give the task one, or leave `prove` out")),
            _ => Ok(()),
        }
    }

    /// The agents that it names for its work.
    pub(crate) fn named_agents(&self) -> impl Iterator<Item = &str> {
        self.agent.as_deref().into_iter().chain(self.candidates.iter().flat_map(Candidates::names))
    }

    /// Fails if its candidates name agents, and another key says who does the work.
    pub(crate) fn check_candidates(&self) -> Result<()> {
        let names_agents = self.candidates.as_ref().is_some_and(|it| it.names().next().is_some());
        match [("run", &self.run), ("agent", &self.agent)].iter().find(|(_, it)| it.is_some()) {
            Some((key, _)) if names_agents => {
                Err(Error::invalid(format!("`candidates` names agents, but the task has `{key}`"))
                    .with_hint(format!("give a number of candidates, or remove `{key}`")))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        self.file.as_ref().map(|file| file.path.as_path())
    }

    /// Starts only once the task with this id is done.
    pub fn after(mut self, id: impl Into<String>) -> Self {
        self.depends_on.push(id.into());
        self
    }

    /// With `false`, runs while no other task does.
    pub fn parallel_ok(self, parallel_ok: bool) -> Self {
        Self { parallel_ok, ..self }
    }

    /// Sets its rank among ready tasks.
    pub fn priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    /// Runs this shell command in place of an agent.
    pub fn run(self, command: impl Into<String>) -> Self {
        Self { run: Some(command.into()), ..self }
    }

    /// Accepts a result only if this shell command succeeds on it.
    pub fn verify(self, command: impl Into<String>) -> Self {
        Self { verify: Some(command.into()), ..self }
    }

    /// With `true`, its `verify` must also fail on the starting tree with only the result's tests.
    pub fn prove(self, prove: bool) -> Self {
        Self { prove: Some(prove), ..self }
    }

    /// Names the pool of [workers](crate::workers) for its attempts, its `verify` and its review.
    /// Fails if no pool can have that name.
    pub fn pool(self, name: &str) -> Result<Self> {
        Ok(Self { pool: Some(super::pool_name(name)?), ..self })
    }

    /// Names the registered agent that does the work.
    pub fn agent(self, name: impl Into<String>) -> Self {
        Self { agent: Some(name.into()), ..self }
    }

    /// Names the model that the agent uses.
    pub fn model(self, name: impl Into<String>) -> Self {
        Self { model: Some(name.into()), ..self }
    }

    /// Says who lands the result.
    pub fn merge_strategy(self, strategy: MergeStrategy) -> Self {
        Self { merge_strategy: Some(strategy), is_push_scripted: false, ..self }
    }

    /// Has an agent review the result.
    pub fn review(self, review: Review) -> Self {
        Self { review: Some(review), ..self }
    }

    /// Adds a criterion that the result must meet.
    pub fn acceptance(mut self, criterion: impl Into<String>) -> Self {
        self.acceptance.push(criterion.into());
        self
    }

    /// Allows this many attempts after the first.
    pub fn retry(self, retries: u32) -> Self {
        Self { retry: Some(retries), ..self }
    }

    /// Gives it several tries side by side, of which one lands.
    pub fn candidates(self, candidates: Candidates) -> Self {
        Self { candidates: Some(candidates), ..self }
    }

    /// Says which of its candidates becomes its result.
    pub fn pick(self, rule: PickRule) -> Self {
        Self { pick: Some(rule), ..self }
    }

    /// Sets a variable for the agent and the checks.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Puts a file of the project into the prompt.
    pub fn context_file(mut self, path: impl Into<String>) -> Self {
        self.context_files.push(path.into());
        self
    }

    /// Declares a path or glob that the task will change. Tasks that overlap do not run together.
    pub fn touches(mut self, path: impl Into<String>) -> Self {
        self.paths.push(path.into());
        self
    }

    /// Fails any attempt that changes a path matching this pattern, in `.gitignore` syntax.
    pub fn protect(mut self, pattern: impl Into<String>) -> Self {
        self.protect.push(pattern.into());
        self
    }

    /// Approves changes to paths that match this pattern, which would otherwise be held for a
    /// person. It has the syntax of [`Task::protect`]. Never pass it text that a model wrote.
    pub fn may_change(mut self, pattern: impl Into<String>) -> Self {
        self.may_change.push(pattern.into());
        self
    }

    /// Allows the agent a tool, and from now on no tool that is not allowed.
    pub fn allow_tool(mut self, name: impl Into<String>) -> Self {
        self.allowed_tools.push(name.into());
        self
    }

    /// Bars the agent from a tool.
    pub fn deny_tool(mut self, name: impl Into<String>) -> Self {
        self.denied_tools.push(name.into());
        self
    }

    /// Limits how long its agent or its command may take in each attempt.
    pub fn timeout(self, limit: Duration) -> Self {
        Self { timeout: Some(limit), ..self }
    }

    /// Sets its title, in place of the first line of its body.
    pub fn with_title(self, title: impl Into<String>) -> Self {
        Self { title: Some(title.into()), ..self }
    }

    /// Gives it another id.
    #[doc(hidden)]
    pub fn named(self, id: TaskId) -> Self {
        Self { id, ..self }
    }

    /// Adds a label, by which commands can choose it. A comma separates several.
    pub fn label(mut self, label: impl AsRef<str>) -> Self {
        self.add_labels(label.as_ref());
        self
    }

    pub(crate) fn add_labels(&mut self, labels: &str) {
        for label in labels.split(',').map(str::trim).filter(|label| !label.is_empty()) {
            if !self.labels.iter().any(|known| known == label) {
                self.labels.push(label.into());
            }
        }
    }

    /// Names the tracker's item that it stands for.
    pub fn origin(self, origin: Origin) -> Self {
        Self { origin: Some(origin), ..self }
    }
}

/// The getters of a task's fields. `None` means that the task leaves the value to the settings, or
/// has none. [`TaskStatus`](crate::TaskStatus) has the values that apply.
impl Task {
    /// Its text, from which its prompt is made.
    pub fn body(&self) -> &str {
        &self.body
    }

    /// When it was created, in RFC 3339.
    pub fn created(&self) -> Option<String> {
        self.created.map(format_time)
    }

    /// The ids of the tasks that must be done first.
    pub fn get_depends_on(&self) -> &[String] {
        &self.depends_on
    }

    /// Whether it may run beside other tasks.
    pub fn get_parallel_ok(&self) -> bool {
        self.parallel_ok
    }

    /// Its rank among ready tasks.
    pub fn get_priority(&self) -> Priority {
        self.priority
    }

    /// The shell command that runs in place of an agent.
    pub fn get_run(&self) -> Option<&str> {
        self.run.as_deref()
    }

    /// The shell command that must succeed on its result.
    pub fn get_verify(&self) -> Option<&str> {
        self.verify.as_deref()
    }

    /// The agent that does the work.
    pub fn get_agent(&self) -> Option<&str> {
        self.agent.as_deref()
    }

    /// The model that the agent uses.
    pub fn get_model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// The agent that reviews its result.
    pub fn get_reviewer(&self) -> Option<&str> {
        self.reviewer.as_deref()
    }

    /// The model that the reviewer uses.
    pub fn get_reviewer_model(&self) -> Option<&str> {
        self.reviewer_model.as_deref()
    }

    /// Who lands its result.
    pub fn get_merge_strategy(&self) -> Option<MergeStrategy> {
        self.merge_strategy
    }

    /// How its result is reviewed.
    pub fn get_review(&self) -> Option<Review> {
        self.review
    }

    /// The criteria that its result must meet.
    pub fn get_acceptance(&self) -> &[String] {
        &self.acceptance
    }

    /// How many attempts it has after the first.
    pub fn get_retry(&self) -> Option<u32> {
        self.retry
    }

    /// Its tries, if it has several.
    pub fn get_candidates(&self) -> Option<&Candidates> {
        self.candidates.as_ref()
    }

    /// Which of its candidates becomes its result.
    pub fn get_pick(&self) -> Option<PickRule> {
        self.pick
    }

    /// The variables for its agent and its checks.
    pub fn get_env(&self) -> &BTreeMap<String, String> {
        &self.env
    }

    /// The files that go into its prompt.
    pub fn get_context_files(&self) -> &[String] {
        &self.context_files
    }

    /// The paths and globs that it says it will change.
    pub fn get_touches(&self) -> &[String] {
        &self.paths
    }

    /// The patterns of the paths that it must not change.
    pub fn get_protect(&self) -> &[String] {
        &self.protect
    }

    /// The patterns of the held paths that it may change.
    pub fn get_may_change(&self) -> &[String] {
        &self.may_change
    }

    /// The only tools that its agent may use. Empty allows all.
    pub fn get_allowed_tools(&self) -> &[String] {
        &self.allowed_tools
    }

    /// The tools that its agent must not use.
    pub fn get_denied_tools(&self) -> &[String] {
        &self.denied_tools
    }

    /// How long its agent or its command may take in each attempt.
    pub fn get_timeout(&self) -> Option<Duration> {
        self.timeout
    }

    /// Its labels.
    pub fn get_labels(&self) -> &[String] {
        &self.labels
    }

    /// The tracker's item that it stands for.
    pub fn get_origin(&self) -> Option<&Origin> {
        self.origin.as_ref()
    }
}
