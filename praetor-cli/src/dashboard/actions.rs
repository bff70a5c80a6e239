//! What a person can do from the page. Each is one of the runtime's commands.

use praetor_core::{LineComment, Rejection, Reset, Result, Runtime, Source};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Action {
    Reject {
        id: String,
        text: String,
        commit: Option<String>,
        #[serde(default)]
        comments: Vec<LineComment>,
    },
    Read {
        id: String,
        commit: String,
    },
    Answer {
        id: String,
        text: String,
    },
    Tell {
        id: String,
        text: String,
    },
    Pick {
        id: String,
        candidate: u32,
    },
    Retry {
        id: String,
    },
    RetryAll {
        ids: Vec<String>,
    },
    Cancel {
        id: String,
    },
    Accept {
        id: String,
    },
    Dismiss {
        id: String,
    },
    Pause {},
    Resume {},
}

impl Action {
    /// Returns what to tell the person.
    pub(super) async fn apply(self, runtime: &Runtime, source: &Source) -> Result<String> {
        let when = if runtime.is_running(source)? { "in this run" } else { "in the next run" };
        Ok(match self {
            Self::Reject { id, text, commit, comments } => {
                let rejection = commit.into_iter().fold(Rejection::new(text), Rejection::commit);
                match runtime.reject_with(source, &id, rejection.comments(comments)).await? {
                    it if it.starts_afresh => format!("The command of {id} starts afresh {when}"),
                    _ => format!("{id} goes back to work {when}"),
                }
            }
            Self::Read { id, commit } => {
                runtime.mark_read(source, [(id, commit)]).await.map(|()| String::new())?
            }
            Self::Answer { id, text } => {
                format!("{} gets your answer {when}", runtime.answer(source, &id, &text).await?)
            }
            Self::Tell { id, text } => {
                format!("{} gets your message {when}", runtime.tell(source, &id, &text).await?)
            }
            Self::Pick { id, candidate } => {
                let is_new = !runtime.pick(source, &id, candidate).await?.is_empty();
                crate::commands::candidates::outcome(runtime, source, &id, candidate, is_new)?
            }
            Self::Retry { id } => {
                runtime.reset(source, Reset::tasks([&id])).await?;
                format!("{id} starts again {when}")
            }
            Self::RetryAll { ids } => {
                runtime.reset(source, Reset::tasks(&ids)).await?;
                format!("Retrying {} {when}", crate::table::counted(ids.len(), "task"))
            }
            Self::Cancel { id } => format!("Cancelled {}", runtime.cancel(source, &id).await?.0),
            Self::Accept { id } => format!("Created task {}", runtime.accept(&id)?.id),
            Self::Dismiss { id } => format!("Dismissed {}", runtime.dismiss(&id)?.id),
            Self::Pause {} => {
                runtime.pause(source).map(|()| "Paused; attempts under way finish")?.into()
            }
            Self::Resume {} => runtime.resume(source).map(|()| "Resumed")?.into(),
        })
    }
}
