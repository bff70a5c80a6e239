//! Carrying a program's own conversation from one turn to the next.

use praetor_turn::{AgentError, ErrorKind, Message, Turn, Usage};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

/// What a conversation remembers of the program that holds it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Saved {
    /// From a program's output. An adapter that puts it into a command line must check it first.
    pub(crate) id: String,
    /// What has been reported so far, for a program that counts from the conversation's start.
    /// Unknown after a run that ended without its count.
    #[serde(default)]
    pub(crate) spent: Option<Usage>,
}

impl Saved {
    pub(crate) fn new(id: impl ToString) -> Self {
        Self { id: id.to_string(), spent: None }
    }

    /// Reads an id from a program's event. Only a UUID is taken, so it is safe as an argument.
    pub(crate) fn from_uuid(id: &Value) -> Option<Self> {
        id.as_str()?.parse::<Uuid>().ok().map(Self::new)
    }

    /// Finds nothing in a conversation that another program has held since.
    pub(crate) fn load(turn: &Turn<'_>, program: &str) -> Option<Self> {
        Self::deserialize(turn.state().get(program)?).ok()
    }

    pub(crate) fn store(self, turn: &mut Turn<'_>, program: &str) {
        turn.set_state(json!({ program: self }));
    }
}

/// How a run of a program starts.
pub(crate) struct Opening {
    pub(crate) resumes: Option<Saved>,
    pub(crate) prompt: String,
}

impl Opening {
    /// Resumes if there is something to resume.
    pub(crate) fn of(turn: &Turn<'_>, program: &str) -> Self {
        match Saved::load(turn, program) {
            Some(saved) => Self { resumes: Some(saved), prompt: turn.prompt().to_owned() },
            None => Self::fresh(turn),
        }
    }

    /// Feedback means little without the task, so a new conversation is told all earlier prompts.
    pub(crate) fn fresh(turn: &Turn<'_>) -> Self {
        let prompts = turn.messages().iter().filter_map(|message| match message {
            Message::User(prompt) => Some(prompt.as_str()),
            _ => None,
        });
        let prompts: Vec<_> = prompts.collect();
        let prompt = match prompts.split_last() {
            Some((now, earlier)) if !earlier.is_empty() => format!(
                "This continues an earlier conversation, of which only the requests were kept. \
                 Files may already hold work done for them.\n\n\
                 # Earlier requests\n\n{}\n\n# Current request\n\n{now}",
                earlier.join("\n\n---\n\n")
            ),
            _ => turn.prompt().to_owned(),
        };
        Self { resumes: None, prompt }
    }

    /// Puts the project's instructions before the first prompt of a conversation.
    pub(crate) fn instructed(mut self, turn: &Turn<'_>) -> Self {
        if self.resumes.is_none()
            && let Some(instructions) = super::instructions(turn, ["AGENTS.md", "CLAUDE.md"])
        {
            self.prompt = format!("{instructions}\n\n# The request\n\n{}", self.prompt);
        }
        self
    }

    /// Refuses a prompt of `limit` characters or more, which `program` would not take whole.
    pub(crate) fn below(self, limit: usize, program: &str) -> Result<Self, AgentError> {
        let length = self.prompt.chars().count();
        if length < limit {
            return Ok(self);
        }
        let message =
            format!("the prompt has {length} characters, and `{program}` takes fewer than {limit}");
        Err(AgentError::new(ErrorKind::Overflow, message)
            .with_hint("put long material in a file and name that in the task"))
    }
}
