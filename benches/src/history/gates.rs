//! The gates that a history can use. Each refuses a word that attempts write into their marks.

use std::collections::BTreeSet;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Gate {
    pub(super) name: &'static str,
    /// Shell code that decides, in the root of a tree.
    pub(super) test: &'static str,
}

pub(super) type Gates = BTreeSet<Gate>;

/// The contents of `check.sh`, which tasks can rewrite.
pub(super) const SCRIPT: &str = "! grep -rqx broken work\n";

/// Every gate. Two share a name, as when a person edits a gate's command.
pub(super) const ALL: [Gate; 4] = [
    Gate { name: "tests", test: "sh check.sh" },
    Gate { name: "pair", test: "! grep -rqx left work || ! grep -rqx right work" },
    Gate { name: "style", test: "! grep -rqx untidy work" },
    Gate { name: "style", test: "! grep -rqx loud work" },
];

impl Gate {
    /// The command that praetor is given, which the person can pause.
    pub(super) fn command(self, signals: &Path) -> String {
        format!("sh {}/pause.sh check; {}", signals.display(), self.test)
    }
}

/// The text of a `config.toml` with these gates.
pub(super) fn to_config(gates: &Gates, signals: &Path) -> String {
    let line = |gate: &Gate| format!("{} = '{}'\n", gate.name, gate.command(signals));
    format!("[gates]\n{}", gates.iter().map(line).collect::<String>())
}

/// The gates in a text that [`to_config`] made.
pub(super) fn from_config(config: &str) -> Gates {
    ALL.into_iter().filter(|gate| config.contains(&format!("; {}'", gate.test))).collect()
}
