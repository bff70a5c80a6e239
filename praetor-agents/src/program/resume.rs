//! Carrying a program's own conversation from one turn to the next.

use praetor_turn::{Message, Turn, Usage};
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

/// What a conversation remembers of the program that holds it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Saved {
    /// Parsed, because it comes from a program's output and goes into a command line.
    pub(crate) id: Uuid,
    /// What has been reported so far, for a program that counts from the conversation's start.
    #[serde(default)]
    pub(crate) spent: Usage,
}

impl Saved {
    pub(crate) fn new(id: Uuid) -> Self {
        Self { id, spent: Usage::default() }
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
}
