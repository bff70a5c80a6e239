//! `praetor loop`.

use std::time::Duration;

use clap::Args;
use praetor_core::{
    Cancel, Event, EventKind, Project, Result, RunOutcome, Settings, Source, Urgency,
};

use super::run;
use crate::exit::Exit;
use crate::flags::{self, Flags};
use crate::locate::{filter, run_queue};
use crate::progress;
use crate::terminal::{BOLD, Text};
use crate::wiring::Wiring;

#[derive(Args)]
pub(crate) struct Loop {
    /// End when nothing more can run
    #[arg(long)]
    once: bool,
    /// How often to look for changes that the file system did not report
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = interval)]
    poll_interval: Duration,
    /// Run only the tasks with this label, and those that they need; may be repeated
    #[arg(long = "label", value_name = "LABEL")]
    labels: Vec<String>,
    #[command(flatten)]
    feeds: super::import::Feeds,
    #[command(flatten)]
    flags: Flags<flags::Run>,
}

fn interval(typed: &str) -> Result<Duration, &'static str> {
    let seconds = typed.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let interval = seconds.or_else(|| Settings::parse_limit(typed).ok()?);
    interval.filter(|interval| !interval.is_zero()).ok_or("give a number of seconds above 0")
}

pub(crate) async fn serve(wiring: &Wiring, project: Project, command: Loop) -> Result<Exit> {
    let (cancel, queue) = (Cancel::new(), Source::queue());
    let runtime = wiring.runtime_for_work(project, &command.flags.0, cancel.clone())?;
    let imports = command.feeds.start(&runtime, !command.once).await?;
    let mut is_draining = true;
    let show = |event: &Event| {
        let names: &[_] = match event.kind {
            EventKind::Drained => &["drain_finished", "drained", "waiting"],
            EventKind::Woke => &["wake", "drain_started"],
            EventKind::RunFinished { .. } if !cancel.is(Urgency::Drain) => {
                &["drain_finished", "drained"]
            }
            EventKind::RunFinished { .. } if is_draining => &["drain_finished", "stopping"],
            EventKind::RunFinished { .. } => &["stopping"],
            _ => return progress::print_event(event),
        };
        is_draining = event.kind == EventKind::Woke;
        names
            .iter()
            .for_each(|name| Text::new().styled(BOLD, format!("[{name}]")).line("").eprint());
    };
    let only = filter(&[], &command.labels);
    let work = async {
        match command.once {
            true => run_queue(&runtime, only.clone()).await,
            false => runtime.serve_only(command.poll_interval, imports, only.clone()).await,
        }
    };
    let ran = run::watch(&runtime, &cancel, &queue, show, work).await;
    let summary = run::show_summary(ran, |summary| {
        super::summary::summarize_only(summary, &queue, only.as_ref()).print()
    })?;
    Ok(match summary.outcome() {
        // An interrupt is the ordinary way to end a loop.
        RunOutcome::Interrupted => Exit::SUCCESS,
        outcome => outcome.into(),
    })
}
