//! The sources that tasks were imported from, by the names of their imports.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::TaskSource;
use crate::base::{Result, locked};
use crate::config::{Project, Settings};

type Open = dyn Fn(&str, &Project, &Settings) -> Result<Option<Box<dyn TaskSource>>>
    + Send
    + Sync
    + 'static;

/// Clones share the sources that they were given.
#[derive(Clone, Default)]
pub(crate) struct Trackers {
    /// Opens the source of an earlier process's import.
    pub(crate) open: Option<Arc<Open>>,
    given: Arc<Mutex<HashMap<String, Arc<dyn TaskSource>>>>,
}

impl Trackers {
    pub(crate) fn remember(&self, name: &str, source: &Arc<dyn TaskSource>) {
        locked(&self.given).insert(name.into(), Arc::clone(source));
    }

    /// `None` if the import was another program's.
    pub(crate) fn get(
        &self,
        name: &str,
        project: &Project,
        settings: &Settings,
    ) -> Result<Option<Arc<dyn TaskSource>>> {
        if let Some(given) = locked(&self.given).get(name) {
            return Ok(Some(Arc::clone(given)));
        }
        let opened = self.open.as_ref().map(|open| open(name, project, settings)).transpose()?;
        Ok(opened.flatten().map(Arc::from))
    }
}
