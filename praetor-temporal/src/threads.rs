//! The threads on which the clients run. Their callers block, perhaps inside a runtime of their own.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use praetor_core::{Error, ErrorKind, Result};
use tokio::runtime::{Builder, Handle, Runtime};

#[derive(Clone)]
pub(crate) struct Threads {
    pub(crate) handle: Handle,
    _owner: Arc<Owner>,
}

struct Owner(Option<Runtime>);

impl Threads {
    pub(crate) fn new() -> Result<Self> {
        // ring has no post-quantum key exchange, but is the provider that builds quickly anywhere.
        // This fails only if the program has chosen one already.
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        Ok(Self { handle: runtime.handle().clone(), _owner: Arc::new(Owner(Some(runtime))) })
    }

    /// Waits for `work`. If that takes longer than `limit`, says that `who` does not answer.
    pub(crate) fn wait<T: Send + 'static>(
        &self,
        (who, limit): (&str, Duration),
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T> {
        let (sender, outcome) = mpsc::channel();
        self.handle
            .spawn(async move { sender.send(tokio::time::timeout(limit, work).await).is_ok() });
        let silent = || {
            Error::new(ErrorKind::Unavailable, format!("{who} has not answered within {limit:.0?}"))
        };
        outcome.recv().ok().and_then(Result::ok).ok_or_else(silent)
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // A plain drop would wait, which is not allowed inside another runtime.
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
