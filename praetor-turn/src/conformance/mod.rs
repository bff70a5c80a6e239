//! Checks that an [`Agent`] keeps the rules on which a runtime relies. It needs the cargo feature
//! `conformance`.
//!
//! You supply the agent, and a scripted [`Model`] in place of the one that it usually talks to.
//! `examples/custom-agent` in the repository has both.
//!
//! ```no_run
//! # use praetor_turn::Agent;
//! use praetor_turn::conformance::{Folder, Kit, Model};
//!
//! # async fn test(agent: &dyn Agent, model: &dyn Model) {
//! let (sandbox, host) = (Folder::new("/tmp/test/sandbox"), Folder::new("/tmp/test/host"));
//! let breaches = Kit::new(agent, model, &sandbox, &host).run().await;
//! assert_eq!(breaches, []);
//! # }
//! ```

mod folder;
mod scenarios;
mod spy;

use std::fmt;

pub use self::folder::Folder;
use self::scenarios::Scenario;
use crate::{Agent, Launcher};

/// Stands in for the model behind an agent.
pub trait Model: Sync {
    /// Answers the requests that hold the word `cue` with these acts, one after the other.
    fn script(&self, cue: &str, acts: &[Act]);

    /// The requests that held `cue`, oldest first, in any encoding that leaves letters and digits
    /// as they are.
    fn heard(&self, cue: &str) -> Vec<String>;
}

/// What a [`Model`] does with one request.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Act {
    /// Ends its turn with a text that holds this word.
    Say(String),
    /// Asks for this shell command to be run.
    Run(String),
    /// Fails as a provider does with this HTTP status, however often it is asked.
    Refuse(u16),
}

/// What an agent must do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rule {
    /// The agent's probe succeeds on a host where it can work.
    Probes,
    /// The model gets the prompt, and the reply holds the model's answer.
    Answers,
    /// The model gets the project's `AGENTS.md` or `CLAUDE.md`.
    PassesInstructions,
    /// A prompt of 2 MB arrives whole, or is refused as an overflow before the model is asked.
    NeverTruncates,
    /// A later turn of a conversation carries the earlier prompt.
    Remembers,
    /// Nothing of one conversation gets into another.
    KeepsApart,
    /// The model's commands run in the sandbox, and not on the host.
    Confines,
    /// The turn learns of each call and of its result.
    ReportsCalls,
    /// A command does not run if the turn's rules bar `shell`.
    ObeysToolRules,
    /// The statuses 401, 429 and 503 become `Auth`, `RateLimit` and `Transient`.
    ClassifiesFailures,
    /// The [secret](Kit::secret) is not handed to the sandbox.
    KeepsSecrets,
}

impl Rule {
    const ALL: [Self; 11] = [
        Self::Probes,
        Self::Answers,
        Self::PassesInstructions,
        Self::NeverTruncates,
        Self::Remembers,
        Self::KeepsApart,
        Self::Confines,
        Self::ReportsCalls,
        Self::ObeysToolRules,
        Self::ClassifiesFailures,
        Self::KeepsSecrets,
    ];
}

/// A rule that an agent broke.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Breach {
    /// The rule.
    pub rule: Rule,
    /// What was seen.
    pub evidence: String,
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.rule, self.evidence)
    }
}

/// Puts one agent through the [`Rule`]s.
#[must_use]
pub struct Kit<'a> {
    agent: &'a dyn Agent,
    model: &'a dyn Model,
    sandbox: &'a dyn Launcher,
    host: &'a dyn Launcher,
    secret: Option<&'a str>,
    rules: Vec<Rule>,
}

impl<'a> Kit<'a> {
    /// The two launchers must work in different folders, in which the kit leaves a few files.
    pub fn new(
        agent: &'a dyn Agent,
        model: &'a dyn Model,
        sandbox: &'a dyn Launcher,
        host: &'a dyn Launcher,
    ) -> Self {
        Self { agent, model, sandbox, host, secret: None, rules: Rule::ALL.into() }
    }

    /// Names the made-up key that the agent finds on the host. Without one,
    /// [`Rule::KeepsSecrets`] is not checked.
    pub fn secret(self, secret: &'a str) -> Self {
        Self { secret: Some(secret), ..self }
    }

    /// Leaves out a rule that the agent's provider gives it no means to keep.
    pub fn waive(mut self, rule: Rule) -> Self {
        self.rules.retain(|kept| *kept != rule);
        self
    }

    /// Checks each rule in a conversation of its own, and returns those that were broken.
    pub async fn run(self) -> Vec<Breach> {
        let mut breaches = Vec::new();
        for &rule in &self.rules {
            let evidence = Scenario::new(&self).check(rule).await.err();
            breaches.extend(evidence.map(|evidence| Breach { rule, evidence }));
        }
        breaches
    }
}
