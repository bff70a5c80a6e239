//! `praetor pick`, and the table of a task's candidates.

use anstyle::Style;
use praetor_core::{CandidateStatus, CandidateVerdict, Result, Runtime, Source, Status};

use super::queue;
use crate::table::{self, Row, counted};
use crate::terminal::{BAD, BOLD, GOOD, Text, WARNING, say};

pub(crate) async fn pick(runtime: &Runtime, source: &Source, id: &str, number: u32) -> Result<()> {
    let changed = runtime.pick(source, id, number).await?;
    say(outcome(runtime, source, id, number, !changed.is_empty())?)?;
    queue::list_reset(changed.get(1..).unwrap_or_default())
}

/// What to tell a person who has picked a candidate.
pub(crate) fn outcome(
    runtime: &Runtime,
    source: &Source,
    id: &str,
    number: u32,
    is_new: bool,
) -> Result<String> {
    let task = runtime.history(source, id)?.task;
    let picked = format!("Picked candidate {number} of {}", task.id);
    Ok(match task.status {
        _ if !is_new => format!("Candidate {number} is the result of {} already", task.id),
        Status::PendingMerge if task.held.is_empty() => format!("{picked}; it waits for a merge"),
        Status::PendingMerge => {
            format!("{picked}; it is held, since it {}", task.held.join("; it "))
        }
        _ => format!("{picked}; the next run or `praetor sync` opens its pull request"),
    })
}

pub(super) fn table(candidates: &[CandidateStatus]) -> Text {
    let row = |candidate: &CandidateStatus| {
        let CandidateStatus { number, agent, verdict, attempt, chosen, held, spent, .. } =
            candidate;
        let colour = match verdict {
            CandidateVerdict::Passed => GOOD,
            CandidateVerdict::Failed => BAD,
            _ => WARNING,
        };
        let size = candidate.size.map(|it| {
            format!("+{} -{} in {}", it.added, it.removed, counted(it.files as usize, "file"))
        });
        let cost = (spent.tokens() > 0 || spent.cost.is_some()).then(|| spent.to_string());
        let plain = |text: Option<String>| (text.unwrap_or_else(|| "-".into()), Style::new());
        let cells = [
            if *chosen {
                (format!("{number} chosen"), BOLD)
            } else {
                plain(Some(number.to_string()))
            },
            plain(Some(agent.clone())),
            (verdict.to_string(), colour),
            plain(attempt.map(|it| it.to_string())),
            plain(size),
            plain(cost),
        ];
        let holds = held.iter().map(|cause| format!("held: it {cause}"));
        let detail = candidate.reason.clone().into_iter().chain(holds);
        Row { cells, detail: detail.reduce(|all, line| format!("{all}; {line}")) }
    };
    let headings = ["Candidate", "Agent", "Verdict", "Attempt", "Change", "Cost"];
    table::render(headings, candidates.iter().map(row).collect())
}
