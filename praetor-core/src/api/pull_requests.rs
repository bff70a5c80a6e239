//! The command and the question that concern pull requests.

use super::run::dispatch;
use crate::api::Runtime;
use crate::base::{Error, Result};
use crate::delivery::pull_request;
use crate::model::{MergeStrategy, Reason};
use crate::reports::Summary;
use crate::scheduler::Scope;
use crate::sources::Source;

impl Runtime {
    /// Looks at each pull request once, and takes it as far as it can go now: it pushes what waits
    /// for that, has failed CI, review comments and conflicts seen to, and notes what was merged or
    /// closed. It starts no other task, and works beside a live run.
    pub async fn sync(&self, source: &Source) -> Result<Summary> {
        self.require_script_support()?;
        let source = source.clone();
        self.command(&self.settings_for(&source), move |cx| {
            let summary = dispatch(&cx, &source, Scope::Sync, None);
            cx.store().ring(source.name()).and(summary)
        })
        .await
    }

    /// Whether pull requests can be opened, and what a person should know about them. `None` unless
    /// the settings ask for pull requests or name a forge.
    pub async fn probe_forge(&self) -> Option<Result<Vec<String>>> {
        let settings = self.settings();
        let is_named = ["forge", "forge-url"].iter().any(|key| settings.is_set(key));
        if settings.merge_strategy() != MergeStrategy::Pr && !is_named {
            return None;
        }
        if !is_named && !settings.allows_pull_requests() {
            let asker = "the repository's .praetor/config.toml".into();
            return Some(Err(Error::usage(Reason::PullRequestNotAllowed { asker }.to_string())));
        }
        let check = |cx: crate::delivery::Context| {
            pull_request::prepare(&cx, &cx.base()?)?
                .map_err(|error| Error::unavailable(error.to_string()))
        };
        Some(self.command(settings, check).await)
    }
}
