//! One line for each step of the demo.

use anstyle::Style;
use praetor_core::{Event, EventKind};

use crate::progress;
use crate::terminal::{BAD, BOLD, GOOD, Text, WARNING};

pub(super) fn narrate(event: &Event) {
    let (style, word, rest) = match &event.kind {
        EventKind::AttemptStarted { attempt: 1, session, agent, .. } => {
            (BOLD, "started", format!("by {agent}, in {session}"))
        }
        EventKind::AttemptStarted { attempt, .. } => {
            (WARNING, "retried", format!("attempt {attempt}, with the failure as feedback"))
        }
        EventKind::Rejected(feedback) => {
            let last = feedback.output.lines().last().map(|line| format!(": {line}"));
            (BAD, "rejected", format!("{}{}", feedback.reason, last.unwrap_or_default()))
        }
        EventKind::Accepted { .. } => (GOOD, "passed", "its check, run by praetor".into()),
        EventKind::Merged { branch, commit, .. } => {
            (GOOD, "landed", format!("on {branch} as {commit:.7}"))
        }
        _ => return progress::print_notice(&event.kind, event.task.as_deref()),
    };
    step(event.task.as_deref().unwrap_or_default(), style, word, &rest);
}

pub(super) fn step(task: &str, style: Style, word: &str, rest: &str) {
    let line = Text::new().plain(format!("{task:<7}")).styled(style, format!("{word:<10}"));
    // A closed stdout must not stop the run.
    let _ = line.line(rest).print();
}
