//! Puts all that a job needs into the store.

use std::time::Instant;

use super::protocol::{Description, Spec};
use super::{Farm, Request, conversation};
use crate::base::{Result, files, locked};
use crate::config::keys;
use crate::model::Id;
use crate::steps::ConversationDir;

/// Hooks can load no more than this.
const TASK_FILE_BYTES: u64 = 8 << 20;

impl Farm {
    /// What is the job's own goes to `folder`. With `goes_on`, its tree is what an earlier job has left.
    pub(super) fn describe(
        &self,
        (spec, goes_on): (&Spec, bool),
        request: &Request,
        folder: &str,
    ) -> Result<Description> {
        let (repo, exchange) = (self.machine.repo()?, &self.connection()?.exchange);
        let script = self.script()?;
        let (project, tip) = {
            let (mut publisher, mut reconciled) = (self.publisher()?, locked(&self.reconciled));
            if reconciled.is_none_or(|at| at.elapsed() > super::sweep::HOUR) {
                publisher.reconcile("")?;
                *reconciled = Some(Instant::now());
            }
            publisher.publish(spec, &script)?
        };
        let objects = self.own_commit(spec)?.map(|commit| {
            Result::<_>::Ok((exchange.put_blob(folder, repo.pack_for(&[commit], &[tip])?)?, commit))
        });
        let conversation = match spec {
            Spec::Attempt(attempt) => {
                let saved = ConversationDir::of_spec(self.machine.project(), attempt);
                // An attempt on this machine may have left a login in the home folder.
                conversation::send(
                    (exchange, folder),
                    repo,
                    &saved,
                    !conversation::has_travelled(&saved),
                )?
            }
            _ => None,
        };
        let has_hooks = !script.is_empty() && matches!(spec, Spec::Attempt(_) | Spec::Review(_));
        let mut effects = if has_hooks { request.port.effects()? } else { Vec::new() };
        // What an effect of another attempt has written is written again, since its workspace is gone.
        effects.iter_mut().filter(|_| !goes_on).for_each(|(_, effect)| effect.attempt = 0);
        let task_file = spec.step().file.as_ref().filter(|_| has_hooks);
        let task_file = task_file.and_then(|file| {
            files::read_limited(&self.machine.project().root().join(file), TASK_FILE_BYTES).ok()
        });
        Ok(Description {
            spec: spec.clone(),
            project,
            objects: objects.transpose()?,
            conversation,
            effects,
            task_file: String::from_utf8_lossy(&task_file.unwrap_or_default()).into(),
            scratch: if has_hooks { request.port.journal().scratch() } else { Default::default() },
            faults: self.agents.blame.of(&spec.step().attempt),
            needs_sandbox: self.machine.settings.text(&keys::SANDBOX) != Some("off"),
        })
    }

    /// A commit that leads to all that the step needs beyond the shared history, if it needs anything.
    fn own_commit(&self, spec: &Spec) -> Result<Option<Id>> {
        let (objects, [start, _]) = (self.machine.repo()?.objects()?, spec.shared_commits());
        let Some((tree, commit)) = spec.own_objects() else { return Ok(None) };
        let commit = commit.unwrap_or(start);
        if objects.tree_of(commit)? == tree {
            return Ok(Some(commit).filter(|_| commit != start));
        }
        let parents = if commit == start { vec![start] } else { vec![start, commit] };
        objects.keep_tree(tree, &parents, "praetor: a job's tree\n").map(Some)
    }
}
