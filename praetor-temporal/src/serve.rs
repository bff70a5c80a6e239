//! A worker: it takes activities from its queue, and has a [`Host`] run them.

use std::sync::Arc;
use std::time::Duration;

use praetor_core::workers::{Host, Worker as _};
use praetor_core::{Error, ErrorKind, Result, Urgency};
use temporalio_client::{ActivityDescribeOptions, PendingActivityState};
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::runtime::PollerBehavior;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::Temporal;

/// How often a job shows life. Its cancellation comes back the same way.
const HEARTBEAT: Duration = Duration::from_secs(1);
const ANNOUNCE_EVERY: Duration = Duration::from_secs(2);
const TIDY_EVERY: Duration = Duration::from_secs(600);
/// Each request for a job holds a slot, and this many wait at once.
const POLLERS: usize = 4;

pub(crate) struct Jobs {
    host: Arc<Host>,
    /// The runtime on which agents and sandboxes run.
    runtime: Handle,
}

#[activities]
impl Jobs {
    /// The activity's id is the job's, so there is no input that could be forged.
    #[activity(name = "praetor-job")]
    pub(crate) async fn job(
        self: Arc<Self>,
        context: ActivityContext,
    ) -> Result<(), ActivityError> {
        let (host, id) = (Arc::clone(&self.host), context.info().activity_id.clone());
        let cancel = host.cancellation().child();
        let (own, own_id) = (cancel.clone(), id.clone());
        let job = self.runtime.spawn_blocking(move || host.run(&own_id, &own));
        let beat = async {
            while context.record_heartbeat(()).await.is_ok() {
                sleep(HEARTBEAT).await;
            }
        };
        // A server that was down also ends activities, and their jobs can go on without it.
        let stop = async {
            context.cancelled().await;
            let handle = context.client().get_activity_handle(Self::job, &id, None);
            let described = handle.describe(ActivityDescribeOptions::default()).await;
            if described.is_ok_and(|it| it.run_state() == PendingActivityState::CancelRequested) {
                cancel.request(Urgency::NextPhase);
            }
        };
        let beside = async {
            tokio::join!(beat, stop);
            std::future::pending().await
        };
        tokio::select! {
            ran = job => Ok(ran??),
            never = beside => never,
        }
    }
}

impl Temporal {
    /// Takes the jobs of `host`'s queue, as many at once as it has slots. Once its
    /// [cancellation](Host::cancel) asks to drain, takes no more, and returns when the last has ended.
    ///
    /// It outlasts a server or a store that is down. Call it in a tokio runtime with I/O and time.
    pub async fn serve(&self, host: Host) -> Result<()> {
        let host = Arc::new(host);
        let joined = |cause: tokio::task::JoinError| Error::new(ErrorKind::Host, cause.to_string());
        let first = Arc::clone(&host);
        spawn_blocking(move || first.join()).await.map_err(joined)??;
        let (temporal, jobs) =
            (self.clone(), Jobs { host: Arc::clone(&host), runtime: Handle::current() });
        // The SDK's worker cannot move between threads.
        let taking =
            spawn_blocking(move || temporal.store.threads.handle.block_on(temporal.take(jobs)));
        let (is_over, mut over) = tokio::sync::watch::channel(false);
        let announcing = async {
            let mut was_down = false;
            while tokio::time::timeout(ANNOUNCE_EVERY, over.wait_for(|it| *it)).await.is_err() {
                let (temporal, own) = (self.clone(), Arc::clone(&host));
                let announced =
                    spawn_blocking(move || temporal.check().and_then(|()| own.announce()));
                match (announced.await.map_err(joined).flatten(), was_down) {
                    (Err(error), false) => host.say(&format!("{error}; this worker keeps trying")),
                    (Ok(()), true) => host.say("the server and the store answer again"),
                    _ => continue,
                }
                was_down = !was_down;
            }
        };
        let tidying = async {
            loop {
                let own = Arc::clone(&host);
                if let Ok(Err(error)) = spawn_blocking(move || own.tidy()).await {
                    host.say(&format!("not all was tidied: {error}"));
                }
                sleep(TIDY_EVERY).await;
            }
        };
        let taking = async {
            let taken = tokio::select! {
                taken = taking => taken.map_err(joined).flatten(),
                never = tidying => never,
            };
            is_over.send_replace(true);
            taken
        };
        let (taken, ()) = tokio::join!(taking, announcing);
        // Without this, runs find after `worker-timeout` that it has gone.
        let _ = spawn_blocking(move || host.leave()).await;
        taken
    }

    async fn take(&self, jobs: Jobs) -> Result<()> {
        let host = Arc::clone(&jobs.host);
        let slots = usize::try_from(host.status().slots).unwrap_or(usize::MAX).min(u16::MAX.into());
        let tuner = TunerHolder::builder()
            .activity_task_slot_supplier(FixedSizeSlotSupplier::new(slots))
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(2))
            .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
            .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1))
            .build();
        let options = WorkerOptions::new(host.queue())
            .client_identity_override(host.status().name.clone())
            .tuner(tuner)
            .activity_task_poller_behavior(PollerBehavior::SimpleMaximum(slots.min(POLLERS)))
            .max_heartbeat_throttle_interval(HEARTBEAT)
            .register_activities(jobs)
            .build();
        let runtime =
            Runtime::from_current_tokio(Default::default()).map_err(|cause| self.fault(&cause))?;
        let mut worker = Worker::new(&runtime, self.client.clone(), options)
            .map_err(|cause| self.fault(&cause))?;
        let drain = worker.shutdown_handle();
        let draining = async {
            host.cancellation().reached(Urgency::Drain).await;
            drain();
            std::future::pending().await
        };
        tokio::select! {
            ran = worker.run() => ran.map_err(|cause| self.fault(&cause)),
            never = draining => never,
        }
    }
}
