//! `praetor reject`.

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use praetor_core::{LineComment, Rejection, Result, Runtime, Side, Source};

use super::queue::list_reset;
use crate::flags::{self, Flags};
use crate::terminal::say;

#[derive(Args)]
pub(crate) struct Reject {
    /// The task; ID@COMMIT rejects only if the result is still that commit
    pub(crate) id: String,
    /// What the agent should change
    #[arg(short, long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    message: Option<String>,
    /// Comment on a line, or with -LINE on one before the change; may be repeated
    #[arg(short, long = "comment", value_name = "FILE:LINE:TEXT", value_parser = comment_flag)]
    comments: Vec<LineComment>,
    #[command(flatten)]
    pub(crate) flags: Flags<flags::Forge>,
}

impl Reject {
    pub(crate) async fn execute(self, runtime: &Runtime, source: &Source) -> Result<()> {
        let named = self.id.rsplit_once('@').filter(|(_, commit)| commit.len() >= 4);
        let (name, commit) = named.unwrap_or((&self.id, ""));
        let rejection = Rejection::new(self.message.unwrap_or_default());
        send_back(runtime, source, name, rejection.comments(self.comments).commit(commit)).await
    }
}

pub(super) async fn send_back(
    runtime: &Runtime,
    source: &Source,
    name: &str,
    rejection: Rejection,
) -> Result<()> {
    let rejected = runtime.reject_with(source, name, rejection).await?;
    let Some(((id, _), descendants)) = rejected.changed.split_first() else { return Ok(()) };
    say(match rejected.starts_afresh {
        true => format!("Rejected {id}; the next run starts its command afresh"),
        false => format!("Rejected {id}; the next run hands it back to its agent"),
    })?;
    list_reset(descendants)
}

fn comment_flag(text: &str) -> Result<LineComment, &'static str> {
    parse_comment(text).ok_or("write it like `src/date.rs:12: Handle leap years.`")
}

/// Reads `FILE:LINE:TEXT`. The file's name may have colons too.
pub(super) fn parse_comment(text: &str) -> Option<LineComment> {
    text.match_indices(':').find_map(|(at, _)| {
        let (line, comment) = text[at + 1..].split_once(':')?;
        let (side, line) = line.strip_prefix('-').map_or((Side::New, line), |old| (Side::Old, old));
        Some(LineComment::new(&text[..at], side, line.parse().ok()?, comment.trim()))
    })
}
