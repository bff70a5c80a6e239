//! What lasts as long as a runtime, and is shared by its commands and queries.

use std::sync::Arc;

use praetor_turn::Cancel;

use crate::agents::Registry;
use crate::config::{Project, Settings};
use crate::store::Store;
use crate::workspace::HostCache;

pub(crate) struct Shared {
    pub(crate) project: Project,
    pub(crate) settings: Settings,
    pub(crate) store: Arc<Store>,
    pub(crate) registry: Arc<Registry>,
    pub(crate) cancel: Cancel,
    pub(crate) host_cache: Arc<HostCache>,
}
