//! A source's past runs, as the event log has them.

use std::time::SystemTime;

use super::stream::Stream;

use crate::base::{Error, Result};
use crate::model::{Event, EventKind, Limits};
use crate::sources::Source;
use crate::store::Store;

/// One run of a source.
pub(crate) struct Run {
    pub(crate) id: String,
    pub(super) began: SystemTime,
    pub(super) ended: SystemTime,
    /// Empty if it is still going, or was killed.
    pub(super) outcome: &'static str,
    pub(super) limits: Limits,
    pub(crate) stream: Stream,
    /// Where it begins and ends in the log.
    pub(super) first: i64,
    pub(super) last: i64,
}

/// Where a run begins and ends in the log.
pub(crate) struct Span {
    pub(crate) id: String,
    pub(super) first: i64,
    pub(super) last: i64,
}

/// Oldest first.
pub(crate) fn spans(store: &Store, source: &Source) -> Result<Vec<Span>> {
    let starts = store.events_of_type(source.name(), "run_started", 0)?;
    let ends = starts.iter().skip(1).map(|(seq, _)| seq - 1).chain([i64::MAX]);
    let span = |((first, event), last): (&(i64, Event), i64)| {
        let EventKind::RunStarted { process, .. } = event.kind else { return None };
        let time = jiff::Timestamp::try_from(event.time).ok()?.strftime("%Y%m%d-%H%M%S.%9f");
        Some(Span { id: format!("{time}-{process}"), first: *first, last })
    };
    Ok(starts.iter().zip(ends).filter_map(span).collect())
}

/// The run with this id or number, from 1, or else the latest, unless there has been none.
pub(super) fn choose(mut spans: Vec<Span>, id: Option<&str>) -> Result<Option<Span>> {
    let hint = |last: &Span| {
        format!("the latest is {}; a number from 1 to {} names a run too", last.id, spans.len())
    };
    let (latest, mut numbers) = (spans.last().map(hint), 1_usize..);
    spans.retain(|span| {
        let number = numbers.next();
        id.is_none_or(|id| span.id == id || id.parse().ok() == number)
    });
    match (spans.pop(), id.zip(latest)) {
        (None, Some((id, latest))) => {
            Err(Error::usage(format!("there is no run `{id}`")).with_hint(latest))
        }
        (span, _) => Ok(span),
    }
}

/// When and how its last run ended, unless it has been reset since.
pub(crate) fn last_ending(
    store: &Store,
    source: &Source,
) -> Result<Option<(SystemTime, &'static str)>> {
    let since = store.last_reset(source.name(), i64::MAX)?;
    let last = store.events_of_type(source.name(), "run_finished", since)?.pop();
    Ok(last.and_then(|(_, event)| match event.kind {
        EventKind::RunFinished { outcome } => Some((event.time, outcome.name())),
        _ => None,
    }))
}

impl Run {
    pub(crate) fn latest(store: &Store, source: &Source) -> Result<Option<Self>> {
        spans(store, source)?.pop().map(|span| Self::load(store, source, span)).transpose()
    }

    /// The run with this id, or else the latest.
    pub(super) fn find(store: &Store, source: &Source, id: Option<&str>) -> Result<Self> {
        let span = choose(spans(store, source)?, id)?
            .ok_or_else(|| Error::usage(format!("`{}` has not run yet", source.folder())))?;
        Self::load(store, source, span)
    }

    pub(crate) fn load(
        store: &Store,
        source: &Source,
        Span { id, first, last }: Span,
    ) -> Result<Self> {
        let events = store.events_between(source.name(), first, last)?;
        let began = events.first().map_or(SystemTime::UNIX_EPOCH, |event| event.time);
        let (mut ended, mut outcome, mut limits) = (began, "", Limits::default());
        for event in &events {
            match &event.kind {
                EventKind::RunStarted { limits: set, .. } => limits = set.clone(),
                EventKind::RunFinished { outcome: how } => {
                    (ended, outcome) = (event.time, how.name())
                }
                _ if outcome.is_empty() => ended = event.time,
                _ => {}
            }
        }
        let stream = Stream::of(source, &id, &limits, &events);
        Ok(Self { id, began, ended, outcome, limits, stream, first, last })
    }

    pub(super) fn seconds(&self) -> f64 {
        self.ended.duration_since(self.began).unwrap_or_default().as_secs_f64()
    }
}

/// A mean that is 0 for nothing.
pub(super) fn mean(total: f64, count: usize) -> f64 {
    if count == 0 { 0.0 } else { total / count as f64 }
}
