//! The commands and queries of plans.

use std::path::{Path, PathBuf};

use super::Runtime;
use super::run::take_runner_lock;
use crate::base::{Result, text};
use crate::board::Shared;
use crate::compat::{self, PlanStatus, plan_state};
use crate::scheduler;
use crate::sources::plan::library;
use crate::sources::{Plan, Source};

impl Runtime {
    /// The slugs of the project's plans, sorted.
    pub fn plans(&self) -> Vec<String> {
        library::slugs(self.project())
    }

    /// Each plan, or why it cannot be read, and then the queue if there is one.
    pub fn sources(&self) -> Vec<Result<Source>> {
        let queue = self.project().file("tasks").is_dir().then(|| Ok(Source::queue()));
        self.plans().iter().map(|slug| Ok(self.plan(slug)?.source())).chain(queue).collect()
    }

    /// The file of the plan that a slug or a path names, whether or not it exists.
    #[doc(hidden)]
    pub fn plan_path(&self, name: &str) -> Result<PathBuf> {
        library::locate(self.project(), name).map(|(_, path)| path)
    }

    /// Loads a plan by its slug, or by a path that has a `/` or ends in `.json`.
    pub fn plan(&self, name: &str) -> Result<Plan> {
        let (slug, path) = library::locate_existing(self.project(), name)?;
        let mut plan = parse_plan(&self.shared, &slug, &path, &library::read(&path)?)?;
        plan_state::adopt(self.project(), &mut plan)?;
        Ok(plan)
    }

    /// The text of the file that [`Runtime::plan`] would load, whether or not it is valid.
    pub fn plan_text(&self, name: &str) -> Result<String> {
        let (_, path) = library::locate_existing(self.project(), name)?;
        Ok(text::plain(&library::read(&path)?).into_owned())
    }

    /// Where a plan stands. It works beside a live run.
    pub fn plan_status(&self, plan: &Plan) -> Result<PlanStatus> {
        compat::plan_status(&self.shared, plan)
    }

    /// Writes four files into `folder`, by default `.praetor/exports/<slug>`, and returns that. With
    /// `force` it replaces those four; it never touches another.
    #[doc(hidden)]
    pub fn export_plan(&self, plan: &Plan, folder: Option<&Path>, force: bool) -> Result<PathBuf> {
        compat::export_plan(&self.shared, plan, folder, force)
    }

    /// Makes every task of a plan pending, and its spending nil. Its runs stay on record, and the
    /// results of its attempts under their refs.
    pub async fn reset_plan(&self, plan: &Plan) -> Result<()> {
        let (plan, source) = (plan.clone(), plan.source());
        self.command(self.settings(), move |cx| {
            let _runner = take_runner_lock(&cx, &source)?;
            plan_state::forget(&cx, &plan)
        })
        .await
    }

    /// Puts a plan's progress right after a crash, and runs nothing. Returns what it did.
    #[doc(hidden)]
    pub async fn resume_plan(&self, plan: &Plan) -> Result<Vec<String>> {
        let (plan, source) = (plan.clone(), plan.source());
        self.command(self.settings(), move |cx| {
            let _runner = take_runner_lock(&cx, &source)?;
            let mut done: Vec<_> =
                plan_state::restore_snapshot(cx.project(), plan.slug())?.into_iter().collect();
            let stale = scheduler::reset(&cx, &source, &scheduler::Selection::Stale, None, false)?;
            done.extend(
                stale.iter().map(|(id, _)| format!("{id} was cut short, and is pending again")),
            );
            Ok(done)
        })
        .await
    }
}

pub(super) fn parse_plan(shared: &Shared, slug: &str, path: &Path, text: &str) -> Result<Plan> {
    Plan::parse(&|name| shared.registry.admit(name), slug, path, text)
}
