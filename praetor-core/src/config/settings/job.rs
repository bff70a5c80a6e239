//! The part of the settings that goes with a job to its worker.

use std::sync::Arc;

use super::{Field, Setting, Settings, Value, keys};
use crate::base::{Cannot, Result};
use crate::config::Project;
use crate::model::{JobSettings, Layer};

impl Settings {
    /// All that not only a user may set.
    pub(crate) fn for_job(&self) -> Result<JobSettings> {
        let shared = self.given.values().filter(|it| !it.key.user_only);
        let values = shared.map(|setting| {
            let value = serde_json::to_value(&setting.value).cannot("describe the settings")?;
            Ok((setting.key.name.to_owned(), setting.layer, value))
        });
        values.collect::<Result<_>>().map(JobSettings)
    }

    /// A job's settings, together with these for all that only a user may set.
    pub(crate) fn with_job(&self, job: &JobSettings) -> Result<Self> {
        let mut given = self.given.clone();
        given.retain(|_, setting| setting.key.user_only);
        for (name, layer, value) in &job.0 {
            let known = self.defaults.get(name.as_str()).map(|default| default.key);
            if let Some(key) = known.filter(|key| !key.user_only) {
                let value =
                    serde_json::from_value(value.clone()).cannot("read a job's settings")?;
                given.insert(key.name, Arc::new(Setting { key, value, layer: *layer }));
            }
        }
        let defaults = Arc::clone(&self.defaults);
        let (warnings, is_single_prompt, user_wants_pull_requests) = Default::default();
        Ok(Self { defaults, given, warnings, is_single_prompt, user_wants_pull_requests })
    }

    /// A worker's own settings, as they are for a run that has `run` and these `prices`.
    pub(crate) fn for_run_elsewhere(&self, run: &JobSettings, prices: &[Field]) -> Result<Self> {
        let mut settings = self.with_job(run)?;
        // The first three would give a job more than the worker's sandbox. The run itself holds the
        // limits on how much goes on at once.
        let barred = [keys::SCRIPT_HOST_EFFECTS, keys::MCP_SERVERS, keys::ALLOW_MCP_SERVER];
        let limits = [keys::MAX_PER_AGENT, keys::MAX_PARALLEL_CHECKS, keys::MIN_FREE_MIB];
        for key in barred.iter().chain(&limits) {
            settings.given.remove(key.name);
        }
        settings.given.extend(
            self.given
                .get_key_value(keys::MIN_FREE_MIB.name)
                .map(|(name, own)| (*name, Arc::clone(own))),
        );
        settings.assign(keys::PRICES, Value::Table(prices.into()), Layer::Flag);
        Ok(settings)
    }

    /// Makes the allowed paths absolute, so that they mean the same for every project.
    pub(crate) fn anchor_paths(&mut self, project: &Project) {
        for key in [keys::ALLOW_READ, keys::ALLOW_WRITE] {
            let Some(setting) = self.given.get_mut(key.name).map(Arc::make_mut) else { continue };
            let Value::List(paths) = &mut setting.value else { continue };
            for path in paths {
                *path = project.environment().expand(path, project.root()).display().to_string();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_brings_its_limits_and_cannot_widen_the_workers_sandbox() {
        let with = |pairs: &[(&str, &str)]| {
            let mut settings = Settings::defaults(&[]).unwrap();
            pairs.iter().for_each(|(name, value)| settings.set(name, value).unwrap());
            settings
        };
        let home = with(&[("retry", "7"), ("allow-host", "home.example")]);
        let worker = with(&[("retry", "1"), ("stack", "true"), ("allow-host", "worker.example")]);
        let mut job = home.for_job().unwrap();
        assert!(!serde_json::to_string(&job).unwrap().contains("home.example"));
        job.0.push((
            "allow-host".into(),
            Layer::Flag,
            serde_json::json!({"List": ["forged.example"]}),
        ));
        let used = worker.with_job(&job).unwrap();
        assert_eq!(used.count(&keys::RETRY), 7);
        assert!(!used.is_set("stack"));
        assert_eq!(used.list(&keys::ALLOW_HOST), worker.list(&keys::ALLOW_HOST));
    }
}
