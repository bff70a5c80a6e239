//! `praetor events`.

use std::time::{Duration, SystemTime};

use clap::Args;
use praetor_core::{Environment, Error, ErrorKind, Project, Result, Settings};

use crate::terminal;
use crate::wiring::Wiring;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Args)]
pub(crate) struct Events {
    /// Go on printing events as they happen
    #[arg(short, long)]
    follow: bool,
    /// Start after this `seq`, at a time such as 2026-01-31T22:00:00Z, or so long ago, such as 2h
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
}

pub(crate) async fn events(
    wiring: &Wiring,
    environment: Environment,
    events: Events,
) -> Result<()> {
    let (mut seq, since) =
        events.since.as_deref().map_or(Ok((0, SystemTime::UNIX_EPOCH)), start)?;
    let project = Project::discover(environment.clone())
        .or_else(|error| Project::repository(environment).or(Err(error)))?;
    let runtime = wiring.runtime(project, &[])?;
    loop {
        let batch = runtime.events_since(seq, since)?;
        let Some(last) = batch.last() else {
            if !events.follow || !terminal::has_reader() {
                return Ok(());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
            continue;
        };
        seq = last.seq;
        batch.iter().try_for_each(terminal::print_serialized)?;
    }
}

fn start(when: &str) -> Result<(u64, SystemTime)> {
    let at_time = || {
        when.parse::<jiff::Timestamp>().ok().and_then(|time| {
            Some(SystemTime::UNIX_EPOCH + Duration::try_from(time.as_duration()).ok()?)
        })
    };
    let ago =
        || SystemTime::now().checked_sub(Settings::parse_limit(when).ok()?.unwrap_or_default());
    let by_number =
        when.parse().ok().map(|seq: i64| (seq.max(0).unsigned_abs(), SystemTime::UNIX_EPOCH));
    by_number.or_else(|| Some((0, at_time().or_else(ago)?))).ok_or_else(|| {
        Error::new(
            ErrorKind::Usage,
            format!("`{when}` is not a number, a time or a length of time"),
        )
        .with_hint("write 120, 2026-01-31T22:00:00Z or 2h")
    })
}
