//! The flags that say how work is checked. They stay with work that has yet to pass, so that a later
//! command without them does not land it unchecked.

use super::key::{Kind, Value};
use super::{Key, Settings, keys};
use crate::model::{Gate, Layer};

const KEPT: [Key; 6] =
    [keys::SETUP, keys::PROVE, keys::REVIEW, keys::REVIEWER, keys::REVIEWER_MODEL, keys::PROTECT];

impl Settings {
    /// The gates that were given as flags, and the other such settings, each with a value as typed.
    pub(crate) fn check_flags(&self) -> (Vec<Gate>, Vec<(String, String)>) {
        let gates = self.gates().iter().filter(|gate| gate.layer == Layer::Flag).cloned();
        let flagged = KEPT.iter().filter(|key| self.layer(key) == Layer::Flag).flat_map(|key| {
            let text = self.text(key).or(self.is_on(key).then_some("true"));
            let values = text.into_iter().chain(self.list(key).iter().map(String::as_str));
            values.map(|value| (key.name.to_owned(), value.to_owned()))
        });
        (gates.collect(), flagged.collect())
    }

    /// Applies those again, unless this command drops a gate or gives a setting anew.
    pub(crate) fn restore_check_flags(&mut self, gates: &[Gate], flags: &[(String, String)]) {
        let ((given, _), dropped) = (self.check_flags(), self.list(&keys::DROP_GATE));
        let is_dropped = |name: &str| {
            dropped.iter().any(|it| it == name || name.strip_suffix("@result") == Some(it))
        };
        let standing = gates.iter().filter(|gate| given.iter().all(|new| !new.is_same_check(gate)));
        // No gate replaces another, so one whose name is taken gets a longer one.
        let renamed = standing.cloned().map(|mut gate| {
            let is_taken = |name: &str| given.iter().any(|new| new.name == name);
            if is_taken(&gate.name) {
                gate.name += "@result";
                while gates.iter().any(|other| other.name == gate.name) {
                    gate.name += "@result";
                }
            }
            gate
        });
        let kept = renamed.filter(|gate| !is_dropped(&gate.name)).collect();
        self.assign(keys::GATES, Value::Gates(kept), Layer::Flag);
        for key in KEPT {
            let is_single = self.text(&key).is_some() || matches!(key.kind, Kind::Switch);
            let is_given = is_single && self.layer(&key) == Layer::Flag;
            for (_, value) in flags.iter().filter(|(name, _)| name == key.name && !is_given) {
                self.offer(key, value, Layer::Flag);
            }
        }
    }
}
