//! `praetor diff`.

use std::io::{self, IsTerminal};

use clap::{ArgGroup, Args};
use praetor_core::{Diff, DiffKind, DiffQuery, Result, Runtime, Source, Status};

use crate::locate::filter;
use crate::terminal::{self, Text};
use crate::{diff_text, pager};

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true).multiple(true))]
pub(crate) struct DiffCommand {
    /// The task; several are read as one diff
    #[arg(value_name = "ID", group = "which")]
    pub(crate) ids: Vec<String>,
    /// Add the results of the tasks with this label; may be repeated
    #[arg(long = "label", value_name = "LABEL", group = "which")]
    labels: Vec<String>,
    /// Add the waiting results that the tasks build on, and those that build on them
    #[arg(long)]
    stack: bool,
    /// List the changed files, without their patches
    #[arg(long)]
    stat: bool,
    /// Show only what changed since you last read or rejected the result
    #[arg(long)]
    since_review: bool,
    /// Show what this attempt left, in place of the result
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,
    /// Show only what changed since this attempt
    #[arg(long, value_name = "N", conflicts_with = "since_review")]
    since_attempt: Option<u32>,
    /// Print the exact bytes, binary files included, for `git apply`
    #[arg(long, conflicts_with = "stat")]
    raw: bool,
    /// Print straight to the terminal, without PRAETOR_PAGER, PAGER or less
    #[arg(long)]
    no_pager: bool,
}

impl DiffCommand {
    pub(crate) async fn execute(self, runtime: &Runtime, source: &Source) -> Result<()> {
        let diff = runtime.changes(source, self.query()).await?;
        let notes = diff_text::notes(&diff, self.since_review);
        if self.raw {
            notes.iter().for_each(terminal::note);
            return terminal::print_raw(&diff.raw.unwrap_or_default()).map(drop);
        }
        let is_terminal = io::stdout().is_terminal();
        let mut text = match self.stat {
            true => diff_text::stat(&diff, usize::MAX),
            false => diff_text::patches(&diff, is_terminal),
        };
        // A pager would cover them, and a pipe is to get only the diff.
        match is_terminal {
            true => text = notes.iter().fold(Text::new(), |all, note| all.note(note)).then(text),
            false => notes.iter().for_each(terminal::note),
        }
        let was_shown = match self.no_pager {
            true => text.print().map(|()| true)?,
            false => pager::page(runtime.project().environment(), text)?,
        };
        if is_terminal && was_shown && self.leaves_nothing_unread(&diff) {
            let shown = diff.tasks.iter().map(|task| (task.id.as_str(), &task.commit));
            runtime.mark_read(source, shown).await?;
        }
        self.conclude(runtime, source, &diff)
    }

    /// Whether a reader of this diff has seen all of a result. In a diff of several, one task's change
    /// can hide another's.
    fn leaves_nothing_unread(&self, diff: &Diff) -> bool {
        let last_read = diff.review.as_ref().map(|review| review.attempt);
        diff.tasks.len() == 1
            && !self.stat
            && self.attempt.is_none()
            && (self.since_attempt.is_none() || self.since_attempt == last_read)
    }

    fn query(&self) -> DiffQuery {
        let query =
            DiffQuery::tasks(filter(&self.ids, &self.labels).unwrap_or_default()).raw(self.raw);
        let query = self.attempt.into_iter().fold(query.stack(self.stack), DiffQuery::attempt);
        let query = self.since_attempt.into_iter().fold(query, DiffQuery::since_attempt);
        if self.since_review { query.since_review() } else { query }
    }

    /// Names the command that lands what was shown.
    fn conclude(&self, runtime: &Runtime, source: &Source, diff: &Diff) -> Result<()> {
        let statuses = runtime.status(source)?.into_iter();
        let waiting: Vec<_> = statuses
            .filter(|task| matches!(task.status, Status::PendingMerge | Status::MergeFailed))
            .map(|task| task.id)
            .collect();
        let shown =
            diff.tasks.iter().filter(|it| self.attempt.is_none() && waiting.contains(&it.id));
        let names: Vec<_> =
            shown.map(|it| format!("{}@{:.10}", source.qualify(&it.id), it.commit)).collect();
        if diff.files.is_empty() && (names.is_empty() || diff.kind == DiffKind::Since) {
            terminal::note("no changes");
        }
        if !names.is_empty() {
            let is_part = self.since_review || self.since_attempt.is_some();
            let what = match is_part {
                _ if names.len() < diff.tasks.len() => "those of them that wait",
                true => "all of this version",
                false => "exactly this",
            };
            terminal::note(format!("`praetor merge {}` lands {what}", names.join(" ")));
        }
        Ok(())
    }
}
