//! Renders the state of a live run: the top of `status`, and the lines beneath a run.

use std::time::Instant;

use anstyle::{AnsiColor, Style};
use praetor_core::workers::WorkerStatus;
use praetor_core::{Event, EventKind, LiveRun, Overview, SessionStatus, Spending, Status};
use unicode_width::UnicodeWidthStr;

use crate::table::cell;
use crate::terminal::{BOLD, DIM, GOOD, Text, WARNING};

const BUSY: Style = AnsiColor::Cyan.on_default();
/// More idle sessions than this are only counted.
const IDLE_SHOWN: usize = 4;
const NAMES_SHOWN: usize = 5;
/// The most sessions beneath a run, so that its events keep most of the terminal.
const SESSIONS_SHOWN: usize = 12;
/// The columns that a session's line takes, apart from its agent and its task.
const FIXED_COLUMNS: usize = 41;

fn labelled_line(text: Text, name: &str, value: impl std::fmt::Display) -> Text {
    text.styled(DIM, format!("{name:<16}")).line(value)
}

/// What `status` shows above the tasks.
pub(crate) fn runtime(overview: &Overview, columns: usize) -> Text {
    let Some(live) = &overview.runtime else {
        let state = match &overview.merging[..] {
            [] => "down  ·  `praetor loop` or `praetor run` starts it".into(),
            results => format!("merging  ·  `praetor merge` has {}", short_list(results)),
        };
        let text = labelled_line(Text::new(), "runtime", state);
        return questions_and_proposals(text, overview).line("");
    };
    let revision = live.revision.as_ref().map(|commit| format!("  ·  rev {commit:.7}"));
    let mut text = Text::new().styled(DIM, format!("{:<16}", "runtime"));
    text = if live.paused { text.styled(WARNING, "paused") } else { text.styled(GOOD, "up") };
    text =
        text.line(format!("  {}{}", duration(live.uptime_seconds), revision.unwrap_or_default()));
    let active = live.sessions.len();
    let idle = (live.max_sessions as usize).saturating_sub(active);
    text = labelled_line(text, "sessions", format!("{active} active · {idle} idle")).line("");

    let names = (1..=live.max_sessions).map(|number| format!("session-{number:02}"));
    let unused = names.filter(|name| live.sessions.iter().all(|session| session.name != *name));
    let mut rows: Vec<_> = unused.take(idle.min(IDLE_SHOWN)).map(|name| (name, None)).collect();
    rows.extend(live.sessions.iter().map(|session| (session.name.clone(), Some(session))));
    rows.sort_by_key(|(name, _)| (name.len(), name.clone()));
    text = sessions(text, &rows, columns);
    if idle > IDLE_SHOWN {
        text = text.styled(DIM, format!("  … and {} more idle", idle - IDLE_SHOWN)).line("");
    }

    let (rate, total) = (with_commas(live.tokens_per_second), with_commas(live.spent.tokens()));
    text = labelled_line(text.line(""), "throughput", format!("{rate} tok/s · {total} total"));
    text = labelled_line(text, "cost", cost(live));
    text = labelled_line(text, "tasks", counts(overview));
    if let Some(next) = &overview.next {
        let arrow = if overview.next_waits_for.is_empty() { "" } else { "  ←  " };
        text = labelled_line(
            text,
            "next",
            format!("{next}{arrow}{}", short_list(&overview.next_waits_for)),
        );
    }
    if !live.merge_queue.is_empty() {
        text = labelled_line(text, "merge queue", short_list(&live.merge_queue));
    }
    if !overview.merging.is_empty() {
        text = labelled_line(text, "praetor merge", short_list(&overview.merging));
    }
    for (agent, until) in &overview.parked {
        text = labelled_line(text, "parked", format!("{agent} until {until}"));
    }
    if let Some(all) = &live.workers {
        text = workers(text, all, &live.sessions);
    }
    let executor = match live.sandbox.as_str() {
        _ if live.workers.is_some() => "each worker's own sandbox".into(),
        "off" => "host, no sandbox".into(),
        level => format!("sandbox: {level}"),
    };
    text = labelled_line(text, "trust", format!("reviewer (host) · executor ({executor})"));
    text = questions_and_proposals(text, overview);
    for SessionStatus { name, phase, pending_calls, .. } in &live.sessions {
        text = match pending_calls {
            0 => text,
            1 => text.line(format!("{name} → {phase} (1 tool call pending)")),
            calls => text.line(format!("{name} → {phase} ({calls} tool calls pending)")),
        };
    }
    text.line("")
}

/// A line for each worker, with the tasks that it has of these sessions.
pub(crate) fn workers(text: Text, workers: &[WorkerStatus], sessions: &[SessionStatus]) -> Text {
    if workers.is_empty() {
        return labelled_line(text, "workers", "none  ·  `praetor worker` starts one");
    }
    workers.iter().fold(text, |text, worker| {
        let WorkerStatus { name, pool, slots, platform, sandbox, .. } = worker;
        let own = sessions.iter().filter(|session| session.worker.as_ref() == Some(name));
        let tasks = short_list(&Vec::from_iter(own.map(|session| &session.task)));
        let about = match &worker.misfit {
            Some(why) => format!("gets no jobs: {why}"),
            None => format!("pool {pool} · slots {slots} · {platform} · sandbox {sandbox}"),
        };
        let tasks = if tasks.is_empty() { tasks } else { format!("  ←  {tasks}") };
        labelled_line(text, "worker", format!("{name} · {about}{tasks}"))
    })
}

/// What `status` shows in place of the workers, if they cannot be asked.
pub(crate) fn workers_unknown(text: Text, why: &praetor_core::Error) -> Text {
    labelled_line(text, "workers", format!("unknown  ·  {why}"))
}

fn questions_and_proposals(mut text: Text, overview: &Overview) -> Text {
    if let Some(first) = overview.questions.keys().next() {
        let count = overview.questions.len();
        text = labelled_line(text, "questions", format!("{count} · `praetor answer {first} TEXT`"));
    }
    match overview.proposals.len() {
        0 => text,
        count => {
            labelled_line(text, "proposals", format!("{count} · `praetor proposals` shows them"))
        }
    }
}

/// What a run shows beneath its events. While it is not `busy`, nothing in it changes with time.
pub(crate) fn progress(overview: &Overview, columns: usize, busy: bool) -> Text {
    let Some(live) = &overview.runtime else { return Text::new() };
    let shown = live.sessions.iter().take(SESSIONS_SHOWN);
    let rows: Vec<_> = shown.map(|session| (session.name.clone(), Some(session))).collect();
    let mut text = sessions(Text::new().line(""), &rows, columns);
    if let more @ 1.. = live.sessions.len() - rows.len() {
        text = text.styled(DIM, format!("  … and {more} more")).line("");
    }
    if !live.merge_queue.is_empty() {
        text = text.styled(DIM, "  merge queue   ").line(short_list(&live.merge_queue));
    }
    let is_open = |status| matches!(status, Status::Pending | Status::Running);
    let all = overview.tasks.len();
    let ended = overview.tasks.iter().filter(|task| !is_open(task.status)).count();
    let length = if columns < 100 { 10 } else { 30 };
    let filled = length * ended / all.max(1);
    text = text.styled(GOOD, "━".repeat(filled)).styled(DIM, "─".repeat(length - filled));
    let state = match (live.paused, busy) {
        (true, _) => "paused".into(),
        (false, true) => duration(live.uptime_seconds),
        (false, false) => "waiting".into(),
    };
    text.styled(BOLD, format!(" {ended}/{all}")).line(format!(
        " · {state} · {} · {}",
        cost(live),
        counts(overview)
    ))
}

fn sessions(text: Text, rows: &[(String, Option<&SessionStatus>)], columns: usize) -> Text {
    let busy = || rows.iter().filter_map(|(_, session)| *session);
    let agents = busy().map(|session| session.agent.width()).max().unwrap_or(0).clamp(8, 16);
    let tasks = busy().map(|session| session.task.as_str().width()).max().unwrap_or(0).max(20);
    let tasks = tasks.min(columns.saturating_sub(FIXED_COLUMNS + agents).max(8));
    let pad = |text: &str, width: usize| {
        let text = cell(text, width);
        format!("{text}{}", " ".repeat(width.saturating_sub(text.width()) + 2))
    };
    rows.iter().fold(text, |text, (name, session)| {
        let (agent, task) = session.map_or(("", ""), |it| (it.agent.as_str(), it.task.as_str()));
        let text = text.plain(format!("  {name:<14}{}{}", pad(agent, agents), pad(task, tasks)));
        match session {
            Some(it) => {
                text.styled(BUSY, format!("{:<10}", it.phase)).styled(DIM, duration(it.seconds))
            }
            None => text.styled(DIM, "idle"),
        }
        .line("")
    })
}

fn counts(overview: &Overview) -> String {
    let counts =
        labels().filter_map(|label| Some(format!("{} {label}", overview.counts.get(label)?)));
    Some(counts.collect::<Vec<_>>().join(" · "))
        .filter(|all| !all.is_empty())
        .unwrap_or("none".into())
}

/// Every label of a task, in the order in which they are counted.
pub(crate) fn labels() -> impl Iterator<Item = &'static str> {
    ["ready", "asking"].iter().chain(Status::NAMES).copied()
}

fn cost(live: &LiveRun) -> String {
    let budget = live.budget_usd.map(|dollars| format!(" of ${dollars:.2}"));
    money(live.spent) + &budget.unwrap_or_default()
}

fn money(spent: Spending) -> String {
    if spent == Spending::default() { "$0".into() } else { spent.to_string() }
}

fn short_list(names: &[impl ToString]) -> String {
    let shown: Vec<_> = names.iter().take(NAMES_SHOWN).map(ToString::to_string).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

fn duration(seconds: u64) -> String {
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, 0, seconds) => format!("{seconds}s"),
        (0, minutes, seconds) => format!("{minutes}m {seconds:02}s"),
        (hours, minutes, seconds) => format!("{hours}h {minutes:02}m {seconds:02}s"),
    }
}

fn with_commas(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", with_commas(thousands), number % 1000),
    }
}

/// What one run has delivered and spent.
pub(crate) struct Totals {
    began: Instant,
    delivered: Vec<String>,
    spent: Spending,
}

impl Totals {
    pub(crate) fn new() -> Self {
        Self { began: Instant::now(), delivered: Vec::new(), spent: Spending::default() }
    }

    pub(crate) fn count(&mut self, event: &Event) {
        match event.kind {
            EventKind::Status { from: Status::Running, to: Status::Done, .. } => {
                self.delivered.extend(event.task.clone())
            }
            EventKind::Spent { usage, .. } => {
                self.spent = [self.spent, usage.into()].into_iter().sum()
            }
            _ => {}
        }
    }

    pub(crate) fn text(&self) -> Text {
        let delivered = Some(short_list(&self.delivered)).filter(|names| !names.is_empty());
        let text =
            labelled_line(Text::new().line(""), "delivered", delivered.unwrap_or("nothing".into()));
        let cost = format!("{} · {} tokens", money(self.spent), with_commas(self.spent.tokens()));
        labelled_line(
            labelled_line(text, "cost", cost),
            "time",
            duration(self.began.elapsed().as_secs()),
        )
        .line("")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_times_read_well() {
        assert_eq!(
            [0, 999, 18_432, 1_000_005].map(with_commas),
            ["0", "999", "18,432", "1,000,005"]
        );
        assert_eq!([0, 61, 8049].map(duration), ["0s", "1m 01s", "2h 14m 09s"]);
    }

    #[test]
    fn a_fitted_text_keeps_within_any_terminal() {
        for columns in 1..20 {
            let text = Text::new().styled(GOOD, "語m語\ta").line("mm語語語").line("x").line("y");
            let fitted = text.fit(columns, 2).encode(anstream::ColorChoice::Never);
            let fitted = String::from_utf8(fitted).unwrap();
            assert_eq!(fitted.lines().count(), 2);
            assert!(fitted.lines().all(|line| line.width() <= columns), "{columns}: {fitted}");
            assert_eq!(fitted.contains('…'), columns < 15);
        }
    }
}
