//! How a step waits for a worker, the queue or the store: it says why, and not for ever.

use std::time::{Duration, Instant};

use praetor_turn::Urgency;

use super::exchange::is_outage;
use super::protocol::Spec;
use super::{Farm, Request};
use crate::base::{Error, Result, locked};
use crate::config::keys;
use crate::model::EventKind;

const PAUSE: Duration = Duration::from_millis(250);
/// A person hears of an obstacle once it has lasted this long. Workers may just be starting.
const UNMENTIONED: Duration = Duration::from_secs(2);

pub(super) struct Waiting<'a> {
    farm: &'a Farm,
    request: &'a Request,
    source: String,
    step: &'static str,
    /// Whether no work is lost if it never begins.
    is_new_work: bool,
    pub(super) began: Instant,
    /// Since when something has been in the way.
    obstructed: Option<Instant>,
    /// What the task's events last gave as the reason.
    shown: Option<String>,
}

impl<'a> Waiting<'a> {
    pub(super) fn new(farm: &'a Farm, request: &'a Request, spec: &Spec) -> Self {
        let is_new_work = matches!(spec, Spec::Attempt(_) | Spec::Probe { .. });
        let (source, began) = (spec.step().attempt.source.clone(), Instant::now());
        Self {
            farm,
            request,
            source,
            step: spec.name(),
            is_new_work,
            began,
            obstructed: None,
            shown: None,
        }
    }

    /// Whether a step that no worker has taken is to be given up. A run that is to start nothing new
    /// still has finished work checked, unless there is nobody to do that.
    pub(super) fn is_cancelled_unbegun(&self) -> bool {
        let cancel = self.request.port.cancel();
        if cancel.is(Urgency::Drain) && (self.is_new_work || self.obstructed.is_some()) {
            cancel.request(Urgency::NextPhase);
        }
        cancel.is(Urgency::NextPhase)
    }

    fn show(&mut self, reason: String) {
        if self.shown.as_ref() != Some(&reason) {
            self.shown = Some(reason.clone());
            self.request.port.emit(EventKind::AwaitsWorker { reason });
        }
    }

    /// The job is in a queue that has workers.
    pub(super) fn in_line(&mut self) {
        self.obstructed = None;
        self.show(format!("every worker of the pool {} is busy", self.request.pool));
    }

    /// Nothing is in the way any more. `worker` has the job, and is named if that is news.
    pub(super) fn over(&mut self, worker: &str, is_news: bool) {
        self.obstructed = None;
        if self.shown.take().is_some() || is_news {
            locked(&self.farm.obstacles).remove(&self.request.pool);
            self.request
                .port
                .emit(EventKind::Assigned { worker: worker.into(), step: self.step.into() });
        }
    }

    /// Notes what is in the way. Fails once that has lasted for `max-wait`.
    pub(super) fn obstructed(&mut self, reason: String) -> Result<()> {
        let lasted = self.obstructed.get_or_insert_with(Instant::now).elapsed();
        if self.farm.machine.settings.limit(&keys::MAX_WAIT).is_some_and(|most| lasted >= most) {
            return Err(Error::unavailable(reason)
                .with_hint("the run has waited for `max-wait`; the next one goes on from here"));
        }
        if lasted >= UNMENTIONED {
            let told =
                locked(&self.farm.obstacles).insert(self.request.pool.clone(), reason.clone());
            // The words of one outage change from request to request.
            if told.is_none() && self.request.key.is_some() {
                self.farm.store.emit(
                    &self.source,
                    None,
                    EventKind::Obstructed { reason: reason.clone() },
                );
            } else if told.is_none() {
                self.farm.store.notice(&self.source, None, reason.clone());
            }
            self.show(reason);
        }
        Ok(())
    }

    pub(super) fn pause(&mut self, reason: String) -> Result<()> {
        self.obstructed(reason).map(|()| std::thread::sleep(PAUSE))
    }

    /// Repeats `work` while the queue or the store cannot be reached. `None` if the step is cancelled
    /// meanwhile.
    pub(super) fn outlast<T>(&mut self, mut work: impl FnMut() -> Result<T>) -> Result<Option<T>> {
        loop {
            match work() {
                Err(error) if is_outage(&error) && self.is_cancelled_unbegun() => return Ok(None),
                Err(error) if is_outage(&error) => self.pause(error.brief())?,
                done => return done.map(Some),
            }
        }
    }
}
