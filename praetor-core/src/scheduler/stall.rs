//! Notices attempts that keep failing in the same way, and escalates.

use crate::base::digest;
use crate::model::{EventKind, Feedback, Setback, Stall, StallAction};

/// The third stall fails the task.
const STALLS: u32 = 3;

/// When a task counts as stalled, and who may take it over.
pub(super) struct StallRules {
    /// How many rejected attempts are compared, and the share of them that must be alike.
    pub(super) window: u64,
    pub(super) threshold: f64,
    pub(super) agent: String,
    pub(super) spare: Option<String>,
}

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
    stall: &mut Stall,
    rules: &StallRules,
    fingerprint: String,
    setback: &mut Setback,
    events: &mut Vec<EventKind>,
) {
    let (Some(feedback), window) = (setback.feedback_mut(), rules.window) else { return };
    stall.recent.push(fingerprint);
    stall.recent.drain(..stall.recent.len().saturating_sub(window as usize));
    let count = |one| stall.recent.iter().filter(|other| *other == one).count();
    let commonest = stall.recent.iter().map(count).max().unwrap_or(0);
    let similarity = (commonest as f64 / window as f64 * 100.0).round() / 100.0;
    let is_full = stall.recent.len() as u64 == window;
    stall.afresh = is_full && similarity >= rules.threshold;
    if !stall.afresh {
        return;
    }
    stall.count += 1;
    let action = match (stall.count, rules.spare.clone()) {
        (1, Some(agent)) => {
            let cause =
                praetor_turn::AgentError::new(praetor_turn::ErrorKind::Stalled, "it has stalled");
            events.push(EventKind::switched(&rules.agent, &agent, &cause));
            stall.agent = Some(agent);
            StallAction::Fallback
        }
        (..STALLS, _) => {
            stall.halvings += 1;
            StallAction::BudgetReduced
        }
        _ => {
            feedback.reason = format!("it has stalled: {}", feedback.reason);
            *setback = Setback::Fatal(feedback.clone());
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
