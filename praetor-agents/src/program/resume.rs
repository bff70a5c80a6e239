//! Carrying a program's own conversation from one turn to the next.

use praetor_turn::{AgentError, ErrorKind, Image, Message, Turn, Usage};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

/// The program's own session, stored in the conversation so that a later turn can resume it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SavedSession {
    /// The session id, as the program printed it. An adapter that puts it on a command line must
    /// validate it first.
    pub(crate) id: String,
    /// The usage reported so far, for a program whose counts are totals for the whole conversation.
    /// `None` after a run that ended without reporting.
    #[serde(default)]
    pub(crate) spent: Option<Usage>,
}

impl SavedSession {
    pub(crate) fn new(id: impl ToString) -> Self {
        Self { id: id.to_string(), spent: None }
    }

    /// Reads an id from a program's event. Only a UUID is taken, so it is safe as an argument.
    pub(crate) fn from_uuid(id: &Value) -> Option<Self> {
        id.as_str()?.parse::<Uuid>().ok().map(Self::new)
    }

    /// The session of `program`, or `None` if another program has taken the conversation over.
    pub(crate) fn load(turn: &Turn<'_>, program: &str) -> Option<Self> {
        Self::deserialize(turn.state().get(program)?).ok()
    }

    pub(crate) fn store(self, turn: &mut Turn<'_>, program: &str) {
        turn.set_state(json!({ program: self }));
    }
}

/// What one run of a program is given: the prompt, and any session to resume.
pub(crate) struct RunRequest {
    pub(crate) resumes: Option<SavedSession>,
    pub(crate) prompt: String,
    pub(crate) images: Vec<Image>,
    /// Whether the program should open no image itself.
    pub(crate) is_text_only: bool,
}

impl RunRequest {
    /// Resumes the saved session of `program` if there is one, and else starts a new one.
    pub(crate) fn resume_or_start(turn: &Turn<'_>, program: &str) -> Self {
        match SavedSession::load(turn, program) {
            Some(saved) => Self {
                resumes: Some(saved),
                prompt: turn.prompt().to_owned(),
                images: turn.images().into_iter().cloned().collect(),
                is_text_only: false,
            },
            None => Self::fresh(turn),
        }
    }

    /// Starts a new session. Its prompt repeats all earlier prompts, since feedback means little
    /// without the task.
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
        let images = turn.images_of_all_prompts().into_iter().cloned().collect();
        Self { resumes: None, prompt, images, is_text_only: false }
    }

    /// Starts a new session after an image was refused, which the old one would send again.
    pub(crate) fn without_images(turn: &Turn<'_>) -> Self {
        let Self { prompt, .. } = Self::fresh(turn);
        let notice = "An image was refused, so none is attached. Open no image, and do \
                      without. Files may already hold work of yours.";
        Self {
            resumes: None,
            prompt: format!("{prompt}\n\n{notice}"),
            images: Vec::new(),
            is_text_only: true,
        }
    }

    /// Puts the project's instructions before the first prompt of a conversation.
    pub(crate) fn with_instructions(mut self, instructions: Option<String>) -> Self {
        if self.resumes.is_none()
            && let Some(instructions) = instructions
        {
            self.prompt = format!("{instructions}\n\n# The request\n\n{}", self.prompt);
        }
        self
    }

    /// Refuses a prompt of `limit` characters or more, which `program` would not take whole.
    pub(crate) fn check_length(self, limit: usize, program: &str) -> Result<Self, AgentError> {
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
