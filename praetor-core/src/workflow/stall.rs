//! Notices attempts that keep failing in the same way, and escalates.

use super::pipeline::Verdict;
use crate::agents;
use crate::base::digest;
use crate::config::{Settings, keys};
use crate::model::{Entry, EventKind, Feedback, StallAction};

/// The third stall fails the task.
const STALLS: u32 = 3;

/// What identifies a failed attempt, apart from times, ids and paths.
pub(super) fn fingerprint(answer: &str, feedback: &Feedback) -> String {
    let text = format!("{answer} {} {}", feedback.reason, feedback.output).to_lowercase();
    let words = text.split_whitespace().map(|word| {
        let digits = word.chars().filter(char::is_ascii_digit).count();
        let is_duration = digits > 0 && word.trim_end_matches([')', ',', '.']).ends_with('s');
        if digits >= 4 || is_duration || word.contains('/') { "*" } else { word }
    });
    format!("{:.16}", digest(words.collect::<Vec<_>>().join(" ").as_bytes()))
}

/// Adds a rejected attempt to the task's window. On a stall, the next attempt gets a new
/// conversation and the fallback agent or a smaller prompt; in the end there is no next attempt.
pub(super) fn watch(
    entry: &mut Entry,
    settings: &Settings,
    fingerprint: String,
    verdict: &mut Verdict,
    events: &mut Vec<EventKind>,
) {
    let (Verdict::Rejected(feedback, work), true) = (verdict, settings.is_on(&keys::STALL)) else {
        return;
    };
    let (window, stall) = (settings.count(&keys::STALL_WINDOW), &mut entry.record.progress.stall);
    stall.recent.push(fingerprint);
    stall.recent.drain(..stall.recent.len().saturating_sub(window as usize));
    let count = |one| stall.recent.iter().filter(|other| *other == one).count();
    let commonest = stall.recent.iter().map(count).max().unwrap_or(0);
    let similarity = (commonest as f64 / window as f64 * 100.0).round() / 100.0;
    let is_full = stall.recent.len() as u64 == window;
    stall.afresh = is_full && similarity >= settings.number(&keys::STALL_THRESHOLD);
    if !stall.afresh {
        return;
    }
    stall.count += 1;
    let mut spare = agents::fallbacks(settings, settings.agent()).into_iter();
    let spare = spare.find(|(kind, _)| kind.is_none() && entry.task.run.is_none());
    let action = match (stall.count, spare) {
        (1, Some((_, agent))) => {
            let cause =
                praetor_turn::AgentError::new(praetor_turn::ErrorKind::Stalled, "it has stalled");
            events.push(EventKind::switched(settings.agent(), &agent, &cause));
            stall.agent = Some(agent);
            StallAction::Fallback
        }
        (..STALLS, _) => {
            stall.halvings += 1;
            StallAction::BudgetReduced
        }
        _ => {
            feedback.reason = format!("it has stalled: {}", feedback.reason);
            *work = None;
            StallAction::MarkFailed
        }
    };
    events.push(EventKind::Stalled { similarity, window, action });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_ids_and_paths_do_not_tell_attempts_apart_but_counts_do() {
        let print =
            |answer| fingerprint(answer, &Feedback::new(crate::model::Step::Check, "failed"));
        let first = print("3 FAILED in 0.5s at 2026-01-31T10:00:00Z in /tmp/a1");
        assert_eq!(first, print("3 failed  in 12s at 2026-02-01T09:30:11Z in /tmp/b2"));
        assert_ne!(first, print("2 failed in 0.5s at 2026-01-31T10:00:00Z in /tmp/a1"));
    }
}
