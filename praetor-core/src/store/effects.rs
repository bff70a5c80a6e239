//! The effects that hooks fired in the step that a task is in.

use praetor_turn::Effect;

use super::{Durability, Store, json, text};
use crate::base::Result;

/// One step of one task.
pub(crate) struct StepKey {
    pub(crate) source: String,
    pub(crate) task: String,
    pub(crate) step: String,
}

impl Store {
    pub(crate) fn effect(&self, key: &StepKey, place: &str) -> Result<Option<Effect>> {
        let sql =
            "SELECT effect FROM effects WHERE source = ? AND task = ? AND step = ? AND place = ?";
        Ok(self.rows(sql, [&*key.source, &key.task, &key.step, place], |row| json(row, 0))?.pop())
    }

    pub(crate) fn effects(&self, key: &StepKey) -> Result<Vec<(String, Effect)>> {
        let sql = "SELECT place, effect FROM effects WHERE source = ? AND task = ? AND step = ?";
        self.rows(sql, [&key.source, &key.task, &key.step], |row| Ok((row.get(0)?, json(row, 1)?)))
    }

    pub(crate) fn record_effect(&self, key: &StepKey, place: &str, effect: &Effect) -> Result<()> {
        // A lost result is reported. A lost beginning would let the effect fire twice.
        let durability =
            if effect.result.is_none() { Durability::Synced } else { Durability::Deferred };
        self.write(durability, |store| {
            let mut insert =
                store.prepare_cached("INSERT OR REPLACE INTO effects VALUES (?, ?, ?, ?, ?)")?;
            insert.execute([&*key.source, &key.task, &key.step, place, &text(effect)?]).map(drop)
        })
    }

    /// Drops the effects of all the task's steps, which are over.
    pub(crate) fn forget_effects(&self, key: &StepKey) -> Result<()> {
        let sql = "DELETE FROM effects WHERE source = ? AND task = ?";
        self.execute(Durability::Deferred, sql, [&key.source, &key.task])
    }
}
