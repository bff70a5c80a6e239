//! Which tools a model may call.

/// The usual kinds of tool, each with the names that it goes by.
const KINDS: [&[&str]; 5] = [
    &["read", "view", "read_file"],
    &["write", "create", "write_file"],
    &["edit", "multiedit", "apply_patch", "patch", "replace"],
    &["search", "grep", "glob"],
    &["shell", "bash", "execute", "exec_command"],
];

/// Lists of tools, by name.
///
/// Letter case does not count, and the usual names for one kind of tool are the same name: `Bash`
/// is `shell`, and `Grep` is `search`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct ToolRules {
    allowed: Vec<String>,
    denied: Vec<String>,
}

impl ToolRules {
    /// Allows a tool. Once any tool is allowed, all that are not listed are denied.
    pub fn allow(mut self, name: &str) -> Self {
        self.allowed.push(kind(name));
        self
    }

    /// Bars a tool, even if it is allowed.
    pub fn deny(mut self, name: &str) -> Self {
        self.denied.push(kind(name));
        self
    }

    /// Whether a tool may be called.
    pub fn permit(&self, name: &str) -> bool {
        let name = kind(name);
        (self.allowed.is_empty() || self.allowed.contains(&name)) && !self.denied.contains(&name)
    }

    /// Whether every tool may be called.
    pub fn is_empty(&self) -> bool {
        self.allowed.is_empty() && self.denied.is_empty()
    }
}

/// The first name of the kind of tool that goes by this name.
pub(crate) fn canonical_name(name: &str) -> Option<&'static str> {
    KINDS.iter().find(|names| names.contains(&&*name.to_lowercase())).map(|names| names[0])
}

fn kind(name: &str) -> String {
    // Most providers' formats cannot carry the dot in a name such as `git.diff`.
    let name = name.trim().to_lowercase().replace('.', "_");
    canonical_name(&name).map_or(name, Into::into)
}
