//! Jobs as Temporal's standalone activities.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use praetor_core::workers::{Job, JobState, Storage, Worker};
use praetor_core::{Environment, Error, ErrorKind, Result};
use temporalio_client::errors::{
    ActivityInteractionError, ActivityResultError, ClientConnectError, StartActivityError,
};
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::{Code, IntoRequest};
use temporalio_client::{
    ActivityCancelOptions, ActivityDescribeOptions, ActivityIdConflictPolicy,
    ActivityIdReusePolicy, ActivityStartOptions, Client, ClientOptions, Connection,
    ConnectionOptions, Priority, RetryOptions, RetryPolicy,
};
use temporalio_common::envconfig::{LoadClientConfigProfileOptions, load_client_config_profile};
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeNamespaceRequest;
use tokio::task::JoinHandle;

use crate::serve::Jobs;
use crate::{Store, unavailable};

/// How long the server has to answer a request.
const LIMIT: Duration = Duration::from_secs(8);
/// A job has praetor's own time limits. This only keeps the server from holding one for ever.
const LONGEST_JOB: Duration = Duration::from_secs(14 * 86_400);
/// A wait that has not been taken up again for this long is given up.
const WAIT_KEPT: Duration = Duration::from_secs(60);

/// A connection to a Temporal server, and the store that goes with it.
#[derive(Clone)]
pub struct Temporal {
    pub(crate) client: Client,
    pub(crate) store: Store,
    namespace: String,
    /// What people call the server.
    name: String,
    /// By job, the request that waits for its end.
    waits: Arc<Mutex<HashMap<String, Wait>>>,
}

/// It lasts from one call of [`Worker::wait`] to the next, so that the server is asked only once.
struct Wait {
    task: JoinHandle<Result<String, ActivityResultError>>,
    left: Instant,
}

impl Drop for Wait {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Temporal {
    /// Connects to the server at `HOST:PORT`, and blocks meanwhile.
    ///
    /// The rest comes from Temporal's usual variables: `TEMPORAL_NAMESPACE`, `TEMPORAL_API_KEY`,
    /// `TEMPORAL_TLS` and those that begin with `TEMPORAL_TLS_`, or from the file that
    /// `TEMPORAL_CONFIG_FILE` names.
    pub fn connect(address: &str, store: Store, environment: &Environment) -> Result<Self> {
        let address = address.trim();
        if address.contains('@') {
            return Err(Error::new(ErrorKind::Usage, "the Temporal server's address has a login")
                .with_hint("give a key as TEMPORAL_API_KEY"));
        }
        let name = format!("the Temporal server at {address}");
        let wrong = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Usage, format!("{name} cannot be used as it is set up: {cause}"))
                .with_hint("write its address as HOST:PORT, and look at the variables that begin with TEMPORAL_")
        };
        let variables = environment.variables().filter_map(|(name, value)| {
            Some((
                name.to_str()?.to_owned(),
                value.to_str().filter(|it| !it.is_empty())?.to_owned(),
            ))
        });
        // The usual place of that file depends on the process's own environment.
        let has_file = environment.var("TEMPORAL_CONFIG_FILE").is_some();
        for (variable, path) in environment.variables() {
            let names_file = variable.to_str().is_some_and(|it| {
                it == "TEMPORAL_CONFIG_FILE"
                    || it.starts_with("TEMPORAL_TLS_") && it.ends_with("_PATH")
            });
            if names_file
                && !path.is_empty()
                && let Err(cause) = std::fs::File::open(path)
            {
                return Err(wrong(&format!(
                    "{} names {}: {cause}",
                    variable.display(),
                    path.display()
                )));
            }
        }
        let options = LoadClientConfigProfileOptions::builder().disable_file(!has_file).build();
        let mut profile = load_client_config_profile(options, Some(&variables.collect()))
            .map_err(|it| wrong(&it))?;
        let has_port = address.contains("://")
            || address.rsplit_once(':').is_some_and(|(_, it)| !it.ends_with(']'));
        profile.address = Some(if has_port { address.into() } else { format!("{address}:7233") });
        let namespace = profile.namespace.clone().unwrap_or("default".into());
        if address.starts_with("https://") {
            profile.tls.get_or_insert_default();
        }
        let mut options = ConnectionOptions::try_from(profile).map_err(|it| wrong(&it))?;
        // The client would go by the address, and send a key in the clear.
        let has_tls = options.tls_options.is_some();
        if has_tls && options.target.scheme() != "https" {
            return Err(wrong(&"its variables ask for TLS, and its address for none"));
        }
        // praetor repeats what fails, and says why meanwhile.
        options.retry_options = RetryOptions::builder().max_retries(2).build();
        let hint = if has_tls {
            "TLS is on, by a key or a TEMPORAL_TLS variable; see that the server has it too, and that \
             the address, TEMPORAL_TLS_SERVER_CA_CERT_PATH and any client certificate fit it"
        } else {
            "start one with `temporal server start-dev`, or correct the address; for one with TLS, \
             set TEMPORAL_TLS=true"
        };
        let connected = store.threads.wait((&name, LIMIT), Connection::connect(options));
        let connection = connected
            .and_then(|it| {
                let what = format!("{name} cannot be reached");
                it.map_err(|cause| match &cause {
                    // This one does not give its status as its source.
                    ClientConnectError::SystemInfoCallError(status) => unavailable(&what, status),
                    _ => unavailable(&what, &cause),
                })
            })
            .map_err(|error| error.with_hint(hint))?;
        let client = Client::new(connection, ClientOptions::new(&namespace).build())
            .map_err(|it| wrong(&it))?;
        let temporal = Self { client, store, namespace, name, waits: Arc::default() };
        temporal.check().and_then(|()| temporal.require_standalone_activities()).map(|()| temporal)
    }

    fn require_standalone_activities(&self) -> Result<()> {
        let handle = self.client.get_activity_handle(Jobs::job, "none", None);
        match self.ask(async move { handle.describe(ActivityDescribeOptions::default()).await.map(drop) })? {
            Err(ActivityInteractionError::Rpc(status)) if status.code() == Code::Unimplemented => {
                Err(Error::new(ErrorKind::Usage, format!("{} has no standalone activities: {}", self.name, status.message()))
                    .with_hint("use server 1.31 or newer, with `activity.enableStandalone` in its dynamic configuration"))
            }
            _ => Ok(()),
        }
    }

    fn ask<T: Send + 'static>(
        &self,
        request: impl Future<Output = T> + Send + 'static,
    ) -> Result<T> {
        self.store.threads.wait((&self.name, LIMIT), request)
    }

    pub(crate) fn fault(&self, cause: &(dyn std::error::Error + 'static)) -> Error {
        unavailable(&format!("{} cannot be used", self.name), cause)
    }
}

impl Worker for Temporal {
    fn storage(&self) -> Arc<dyn Storage> {
        Arc::new(self.store.clone())
    }

    fn check(&self) -> Result<()> {
        let (mut client, namespace) = (self.client.clone(), self.namespace.clone());
        let request = DescribeNamespaceRequest { namespace, ..Default::default() }.into_request();
        let answer = self
            .ask(async move { WorkflowService::describe_namespace(&mut client, request).await })?;
        answer.map(drop).map_err(|cause| self.fault(&cause))
    }

    fn start(&self, job: &Job) -> Result<()> {
        // By default, Temporal would run a job again after a failure, and under an id that is used up.
        let options =
            ActivityStartOptions::with_schedule_to_close_timeout(&job.queue, &job.id, LONGEST_JOB)
                .heartbeat_timeout(job.timeout)
                .priority(Priority::builder().priority_key(job.rank.into()).build())
                .retry_policy(RetryPolicy::builder().maximum_attempts(1).build())
                .id_conflict_policy(ActivityIdConflictPolicy::UseExisting)
                .id_reuse_policy(ActivityIdReusePolicy::RejectDuplicate)
                .build();
        let client = self.client.clone();
        match self
            .ask(async move { client.start_activity(Jobs::job, (), options).await.map(drop) })?
        {
            Ok(()) | Err(StartActivityError::AlreadyStarted { .. }) => Ok(()),
            Err(cause) => Err(self.fault(&cause)),
        }
    }

    fn wait(&self, job: &Job, limit: Duration) -> Result<JobState> {
        let waits = || self.waits.lock().unwrap_or_else(PoisonError::into_inner);
        let known = waits().remove(&job.id);
        let mut wait = known.unwrap_or_else(|| {
            let handle = self.client.get_activity_handle(Jobs::job, &job.id, None);
            let task = self.store.threads.handle.spawn(async move {
                Ok(match handle.result().await {
                    Ok(()) => "its worker has left no result".into(),
                    Err(ActivityResultError::TimedOut(_)) => "its worker fell silent".into(),
                    Err(ActivityResultError::ActivityFailed(cause))
                        if cause.as_timeout().is_some() =>
                    {
                        "its worker fell silent".into()
                    }
                    Err(ActivityResultError::ActivityFailed(cause)) => {
                        format!("its worker gave it up: {cause:.400}")
                    }
                    Err(
                        ActivityResultError::Cancelled { .. } | ActivityResultError::Terminated,
                    ) => "somebody ended it on the server".into(),
                    Err(ActivityResultError::NotFound(_)) => "the server has forgotten it".into(),
                    Err(ActivityResultError::PayloadConversion(_)) => {
                        "its worker is no praetor".into()
                    }
                    Err(other) => return Err(other),
                })
            });
            Wait { task, left: Instant::now() }
        });
        let waited =
            self.store.threads.wait((&self.name, limit.saturating_add(LIMIT)), async move {
                (tokio::time::timeout(limit, &mut wait.task).await, wait)
            });
        match waited? {
            (Ok(Ok(Ok(how))), _) => Ok(JobState::Closed(how)),
            (Ok(Ok(Err(cause))), _) => Err(self.fault(&cause)),
            (Ok(Err(cause)), _) => Err(self.fault(&cause)),
            (Err(_), mut wait) => {
                wait.left = Instant::now();
                let mut waits = waits();
                waits.retain(|_, other| other.left.elapsed() < WAIT_KEPT);
                waits.insert(job.id.clone(), wait);
                Ok(JobState::Open)
            }
        }
    }

    fn cancel(&self, job: &Job) -> Result<()> {
        let handle = self.client.get_activity_handle(Jobs::job, &job.id, None);
        match self.ask(async move { handle.cancel(ActivityCancelOptions::default()).await })? {
            Err(ActivityInteractionError::Rpc(status))
                if status.code() == Code::FailedPrecondition =>
            {
                Ok(())
            }
            Ok(()) | Err(ActivityInteractionError::NotFound(_)) => Ok(()),
            Err(cause) => Err(self.fault(&cause)),
        }
    }
}
