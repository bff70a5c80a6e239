//! The scripts of a `package.json`, and which of them can be a gate.

use std::collections::{BTreeMap, BTreeSet};

/// Words that make a command wait for changes, open a window or rewrite files.
#[rustfmt::skip]
const ATTENDED: &[&str] = &[
    "--watch", "--watchAll", "--watch=true", "--watchAll=true", "watch", "nodemon", "--ui", "open",
    "--fix", "--write", "--apply", "--updateSnapshot", "--update-snapshots",
];

/// Programs whose short flag means the same. For npm, `-w` names a workspace.
const SHORT_FLAGS: &[(&str, &str)] = &[
    ("ava", "-w"),
    ("jest", "-u"),
    ("mocha", "-w"),
    ("prettier", "-w"),
    ("tsc", "-w"),
    ("vitest", "-u"),
    ("vitest", "-w"),
    ("vitest", "dev"),
    ("ng", "test"),
];

/// Programs that watch for changes unless `CI` is set.
const WATCH_OUTSIDE_CI: &[&str] = &["vitest", "react-scripts", "craco"];

const MANAGERS: &[&str] = &["npm", "pnpm", "yarn", "bun", "run-s", "run-p", "npm-run-all"];

pub(super) struct Scripts(BTreeMap<String, String>);

impl Scripts {
    pub(super) fn parse(manifest: &str) -> Self {
        let manifest: serde_json::Value = serde_json::from_str(manifest).unwrap_or_default();
        let scripts = manifest["scripts"].as_object().into_iter().flatten();
        Self(scripts.filter_map(|(name, it)| Some((name.clone(), it.as_str()?.into()))).collect())
    }

    /// A script, and every script that it runs.
    pub(super) fn reached_from(&self, name: &str) -> BTreeSet<&str> {
        let (mut reached, mut pending) = (BTreeSet::new(), vec![name.to_owned()]);
        while let Some(name) = pending.pop() {
            let Some((name, script)) = self.0.get_key_value(&name) else { continue };
            if !reached.insert(name.as_str()) {
                continue;
            }
            pending.extend([format!("pre{name}"), format!("post{name}")]);
            for words in commands(script).filter(|it| MANAGERS.iter().any(|m| it.contains(m))) {
                for word in words {
                    let start = word.strip_suffix('*');
                    let is_named = |it: &&String| start.map_or(*it == word, |s| it.starts_with(s));
                    pending.extend(self.0.keys().filter(is_named).cloned());
                }
            }
        }
        reached
    }

    fn commands_of(&self, name: &str) -> Vec<Vec<&str>> {
        self.reached_from(name).into_iter().flat_map(|name| commands(&self.0[name])).collect()
    }

    /// Whether a script exists, checks something, ends by itself and rewrites nothing.
    pub(super) fn is_unattended(&self, name: &str) -> bool {
        let is_attended = |words: &Vec<&str>| {
            let has_short_flag = |(program, flag): &(_, _)| {
                words.contains(program) && words.contains(flag) && !words.contains(&"--watch=false")
            };
            words.iter().any(|word| ATTENDED.contains(word))
                || SHORT_FLAGS.iter().any(has_short_flag)
        };
        let does_work = |words: &Vec<&str>| !["echo", "exit", "true"].contains(&words[0]);
        let commands = self.commands_of(name);
        commands.iter().any(does_work) && !commands.iter().any(is_attended)
    }

    /// Whether a script ends only if `CI` is set.
    pub(super) fn needs_ci(&self, name: &str) -> bool {
        self.commands_of(name).iter().any(|words| {
            let mut from = words.iter().skip_while(|word| !WATCH_OUTSIDE_CI.contains(word));
            from.next().is_some() && !from.any(|word| ["run", "--run"].contains(word))
        })
    }
}

/// The words of each command in a script. None is empty.
fn commands(script: &str) -> impl Iterator<Item = Vec<&str>> {
    let commands = script.split(['&', '|', ';']).map(|command| {
        command.split_whitespace().map(|word| word.trim_matches(['"', '\''])).collect::<Vec<_>>()
    });
    commands.filter(|words| !words.is_empty())
}
