//! The cascade of settings.

mod check_flags;
mod effective;
mod field;
mod file;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod job;
mod key;
pub(crate) mod keys;
mod mcp_json;
pub(super) mod project_file;
mod services;
mod tool_servers;
mod user_file;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use key::Value;

use crate::base::{Error, Result, text};
use crate::config::Project;
use crate::model::{Gate, Layer, MergeStrategy, PickRule, Review, Task};

pub use effective::{Effective, Origin};
pub use field::Field;
pub(crate) use file::{checks_in, services_in};
pub use key::{Key, Kind};
pub(crate) use key::{duration, switch};
pub(crate) use mcp_json::{Listed, servers_in};
pub(crate) use services::Service;
pub(crate) use tool_servers::{ToolServer, Transport};
pub use user_file::UserFile;

#[derive(Clone, Debug)]
struct Setting {
    key: Key,
    value: Value,
    layer: Layer,
}

/// The value of every setting, as the manual lists them.
///
/// From weakest to strongest: defaults, the user's file, the repository's `.praetor/config.toml`,
/// the section for this project in the user's file, the task, and [`Settings::set`].
#[derive(Clone, Debug)]
pub struct Settings {
    defaults: Arc<BTreeMap<&'static str, Setting>>,
    /// The values that some layer has set. They are separate from the defaults, so that a copy for
    /// each task is cheap.
    given: BTreeMap<&'static str, Arc<Setting>>,
    warnings: Vec<Error>,
    /// Set for `exec`, whose prompt is no task: it has no checks, and need change nothing.
    pub(crate) is_single_prompt: bool,
    /// Whether the user's own `merge-strategy` is `pr`, whatever a repository or a task has put over it.
    user_wants_pull_requests: bool,
}

impl Settings {
    /// The runtime's own keys.
    pub const KEYS: &[Key] = keys::ALL;

    /// Reads the project's files.
    pub fn load(project: &Project) -> Result<Self> {
        Self::load_with(project, &[])
    }

    /// Reads the project's files, accepting a front end's keys as well as the runtime's.
    pub fn load_with(project: &Project, extra: &[Key]) -> Result<Self> {
        let mut settings = Self::defaults(extra)?;
        file::read_all(project, &mut settings).map(|()| settings)
    }

    fn defaults(extra: &[Key]) -> Result<Self> {
        let mut defaults = BTreeMap::new();
        for &key in Self::KEYS.iter().chain(extra) {
            let setting = Setting { key, value: key.default_value()?, layer: Layer::Default };
            defaults.insert(key.name, setting);
        }
        Ok(Self {
            defaults: Arc::new(defaults),
            given: BTreeMap::new(),
            warnings: Vec::new(),
            is_single_prompt: false,
            user_wants_pull_requests: false,
        })
    }

    /// Sets a value as a flag does, above every file and task. A list gains an item.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let key = self.declared(name)?;
        self.assign(key, key.parse_argument(value)?, Layer::Flag);
        Ok(())
    }

    /// The value of a [`Kind::Text`] or [`Kind::Choice`] setting, unless it is empty.
    pub fn text(&self, key: &Key) -> Option<&str> {
        match self.value(key) {
            Some(Value::Text(text)) if !text.is_empty() => Some(text),
            _ => None,
        }
    }

    /// What was ignored in the files: unknown keys, and keys that only the user may set.
    pub fn warnings(&self) -> &[Error] {
        &self.warnings
    }

    /// The level at which tasks are confined.
    pub fn sandbox(&self) -> Result<praetor_sandbox::Level> {
        Ok(self.text(&keys::SANDBOX).unwrap_or(keys::SANDBOX.default).parse()?)
    }

    /// The value of a [`Kind::Switch`] setting.
    pub fn is_on(&self, key: &Key) -> bool {
        self.value(key) == Some(&Value::Switch(true))
    }

    /// The value of a [`Kind::Count`] setting.
    pub fn count(&self, key: &Key) -> u64 {
        if let Some(Value::Count(count)) = self.value(key) { *count } else { 0 }
    }

    /// The value of a [`Kind::Duration`] setting; `None` for no limit.
    pub fn limit(&self, key: &Key) -> Option<Duration> {
        match self.value(key) {
            Some(Value::Duration(limit)) if !limit.is_zero() => Some(*limit),
            _ => None,
        }
    }

    /// The value of a [`Kind::Number`] setting.
    pub fn number(&self, key: &Key) -> f64 {
        if let Some(Value::Number(number)) = self.value(key) { *number } else { 0.0 }
    }

    /// The entries of a [`Kind::Table`] setting. A stronger layer replaces those of the same name.
    pub fn table(&self, key: &Key) -> &[Field] {
        if let Some(Value::Table(fields)) = self.value(key) { fields } else { &[] }
    }

    /// The items of a [`Kind::List`] setting.
    pub fn list(&self, key: &Key) -> &[String] {
        if let Some(Value::List(items)) = self.value(key) { items } else { &[] }
    }

    pub(crate) fn gates(&self) -> &[Gate] {
        if let Some(Value::Gates(gates)) = self.value(&keys::GATES) { gates } else { &[] }
    }

    pub(crate) fn layer(&self, key: &Key) -> Layer {
        self.setting(key.name).map_or(Layer::Default, |setting| setting.layer)
    }

    /// Reads a length of time as settings write it; `None` for 0, which means no limit.
    #[doc(hidden)]
    pub fn parse_limit(typed: &str) -> Result<Option<Duration>> {
        duration(typed.trim()).map(|limit| Some(limit).filter(|limit| !limit.is_zero()))
    }

    /// Whether a file or a flag has set the key with this name.
    pub fn is_set(&self, name: &str) -> bool {
        self.key(name).is_some_and(|key| self.layer(&key) != Layer::Default)
    }

    /// The settings for a single prompt, whose edits go to the checkout as a person's own would.
    pub(crate) fn for_exec(&self) -> Self {
        let mut settings = Self { is_single_prompt: true, ..self.clone() };
        let plain = [keys::GATES, keys::HOOK, keys::REVIEW, keys::RETRY, keys::ISOLATION];
        let plain = plain.into_iter().chain([keys::MAX_PARALLEL, keys::MERGE_STRATEGY, keys::PUSH]);
        for key in plain {
            settings.given.remove(key.name);
        }
        // A person is waiting for the answer, so a rate limit is not waited out.
        settings.assign(keys::MAX_WAIT, Value::Duration(Duration::from_nanos(1)), Layer::Task);
        settings
    }

    /// Sets a value unless a stronger layer has. An invalid value is ignored.
    pub(crate) fn offer(&mut self, key: Key, typed: &str, layer: Layer) {
        if let Ok(value) = key.parse(typed) {
            self.assign(key, value, layer);
        }
    }

    pub(crate) fn add_gates(&mut self, gates: Vec<Gate>) {
        self.assign(keys::GATES, Value::Gates(gates), Layer::Task);
    }

    /// The settings that apply to one task.
    pub(crate) fn for_task(&self, task: &Task) -> Self {
        let mut settings = Self {
            defaults: Arc::clone(&self.defaults),
            given: self.given.clone(),
            warnings: Vec::new(),
            is_single_prompt: self.is_single_prompt,
            user_wants_pull_requests: self.user_wants_pull_requests,
        };
        // If a flag replaces the task's agent, the task's model is dropped too, since it was meant
        // for the other agent.
        let keeps = |key: Key, own: &Option<String>| {
            let flagged = self.text(&key).filter(|_| self.layer(&key) == Layer::Flag);
            flagged
                .zip(own.as_deref())
                .is_none_or(|(flagged, own)| flagged.eq_ignore_ascii_case(own))
        };
        let texts = [
            (keys::AGENT, task.agent.as_deref()),
            (keys::MODEL, task.model.as_deref().filter(|_| keeps(keys::AGENT, &task.agent))),
            (keys::REVIEWER, task.reviewer.as_deref()),
            (
                keys::REVIEWER_MODEL,
                task.reviewer_model.as_deref().filter(|_| keeps(keys::REVIEWER, &task.reviewer)),
            ),
            (keys::MERGE_STRATEGY, task.merge_strategy.map(MergeStrategy::name)),
            (keys::REVIEW, task.review.map(Review::name)),
            (keys::PICK, task.pick.map(PickRule::name)),
        ];
        let values = texts.map(|(key, text)| (key, text.map(|text| Value::Text(text.into()))));
        let retry = (keys::RETRY, task.retry.map(|retry| Value::Count(retry.into())));
        let protect = (!task.protect.is_empty()).then(|| Value::List(task.protect.clone()));
        let timeout = (keys::ATTEMPT_TIMEOUT, task.timeout.map(Value::Duration));
        let prove = (keys::PROVE, task.prove.map(Value::Switch));
        let values = values.into_iter().chain([prove]);
        for (key, value) in values.chain([retry, timeout, (keys::PROTECT, protect)]) {
            if let Some(value) = value {
                settings.assign(key, value, Layer::Task);
            }
        }
        // The usual agent reviews by default, but it may be none that this task's user has.
        if let Some(first) = settings.executors(task).next().filter(|_| task.candidates.is_some())
            && settings.text(&keys::REVIEWER).is_none()
            && settings.executors(task).all(|it| !it.eq_ignore_ascii_case(settings.agent()))
        {
            settings.assign(keys::REVIEWER, Value::Text(first.into()), Layer::Task);
        }
        settings
    }

    /// The agent of each of the task's candidates, or else its one agent.
    pub(crate) fn executors<'a>(&'a self, task: &'a Task) -> std::vec::IntoIter<&'a str> {
        let named = task.candidates.as_ref().map_or(vec![None], |it| it.agents().collect());
        let all = named.into_iter().map(|own| self.unless_flagged(own).unwrap_or(self.agent()));
        all.collect::<Vec<_>>().into_iter()
    }

    /// A candidate's own agent, unless a flag replaces it as it does any task's.
    pub(crate) fn unless_flagged<'a>(&self, agent: Option<&'a str>) -> Option<&'a str> {
        agent.filter(|_| self.layer(&keys::AGENT) != Layer::Flag)
    }

    pub(crate) fn pick(&self) -> PickRule {
        self.text(&keys::PICK).and_then(|word| word.parse().ok()).unwrap_or_default()
    }

    /// The model that the user chose, if any.
    pub fn model(&self) -> Option<&str> {
        self.text(&keys::MODEL)
    }

    /// The name of the agent that does the work, unless a task names another.
    pub fn agent(&self) -> &str {
        self.text(&keys::AGENT).unwrap_or(keys::AGENT.default)
    }

    pub(crate) fn merge_strategy(&self) -> MergeStrategy {
        self.text(&keys::MERGE_STRATEGY).and_then(|word| word.parse().ok()).unwrap_or_default()
    }

    /// Whether the user has agreed that this project's results may be pushed for pull requests: by
    /// their own `merge-strategy`, or by naming a forge for this project or command. A forge that is
    /// named for all projects is no such word, since it covers whatever they clone.
    pub fn allows_pull_requests(&self) -> bool {
        let is_named = |key| matches!(self.layer(key), Layer::UserProject | Layer::Flag);
        self.user_wants_pull_requests || is_named(&keys::FORGE) || is_named(&keys::FORGE_URL)
    }

    pub(crate) fn review(&self) -> Review {
        self.text(&keys::REVIEW).and_then(|word| word.parse().ok()).unwrap_or_default()
    }

    /// The setting with this name or alias. Pass it to a reader such as [`Settings::count`], which
    /// gives an empty value for a key of another kind.
    pub fn key(&self, name: &str) -> Option<Key> {
        self.defaults.values().map(|setting| setting.key).find(|key| key.is_spelt(name))
    }

    fn declared(&self, name: &str) -> Result<Key> {
        self.key(name).ok_or_else(|| {
            let hint = match text::nearest(name, self.defaults.keys().copied()) {
                Some(known) => format!("did you mean `{known}`?"),
                None => "`praetor config show` lists them all".into(),
            };
            Error::usage(format!("unknown setting `{name}`")).with_hint(hint)
        })
    }

    fn setting(&self, name: &str) -> Option<&Setting> {
        self.given.get(name).map(Arc::as_ref).or_else(|| self.defaults.get(name))
    }

    fn value(&self, key: &Key) -> Option<&Value> {
        self.setting(key.name).map(|setting| &setting.value)
    }

    /// The one rule of the cascade: lists, gates and tables add up, and otherwise the stronger layer wins.
    fn assign(&mut self, key: Key, value: Value, layer: Layer) {
        let Some(default) = self.defaults.get(key.name) else { return };
        if key.name == keys::MERGE_STRATEGY.name
            && matches!(layer, Layer::User | Layer::UserProject | Layer::Flag)
        {
            self.user_wants_pull_requests =
                matches!(&value, Value::Text(word) if word.parse().ok() == Some(MergeStrategy::Pr));
        }
        let setting =
            Arc::make_mut(self.given.entry(key.name).or_insert_with(|| Arc::new(default.clone())));
        match (&mut setting.value, value) {
            // Only `build-folders` can be emptied. Emptying a list such as `protect` would let one
            // file weaken another's rules.
            (Value::List(items), Value::List(more)) if key.name == keys::BUILD_FOLDERS.name => {
                items.retain(|item| !more.contains(item) && more.iter().any(|it| !it.is_empty()));
                items.extend(more.into_iter().filter(|item| !item.is_empty()));
            }
            (Value::List(items), Value::List(more)) => items.extend(more),
            (Value::Gates(gates), Value::Gates(more)) => {
                gates.retain(|gate| more.iter().all(|new| new.name != gate.name));
                gates.extend(more.into_iter().map(|gate| Gate { layer, ..gate }));
            }
            (Value::Table(fields), Value::Table(more)) => {
                fields.retain(|field| more.iter().all(|new| new.name() != field.name()));
                fields.extend(more);
            }
            (current, value) if layer >= setting.layer => *current = value,
            _ => {}
        }
        setting.layer = setting.layer.max(layer);
    }
}
