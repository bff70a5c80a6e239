//! What `praetor sandbox allow` adds to the user's own settings.

use std::fs;
use std::path::Path;

use super::registries::{REGISTRIES, Registry};
use super::{Key, Project, UserFile, keys};
use crate::base::{Error, Result, files, text};

/// Tools whose names people give for their registry's.
const MISTAKEN: &[(&[&str], &str)] = &[
    (&["pip", "uv", "poetry", "python"], "pypi"),
    (&["cargo", "rust"], "crates"),
    (&["pnpm", "yarn", "bun", "node"], "npm"),
    (&["mvn", "gradle"], "maven"),
];

/// A host, a registry or a path that tasks are to be given.
#[doc(hidden)]
pub struct Allowance {
    key: Key,
    entry: String,
    /// The hosts that a registry's name stands for.
    hosts: Vec<String>,
}

impl Allowance {
    /// Reads a word as a person types it. One that could be a host is a host, whatever files exist.
    pub fn parse(project: &Project, typed: &str, writable: bool) -> Result<Self> {
        let environment = project.environment();
        let path = environment.resolve(typed);
        if praetor_sandbox::valid_host(typed) {
            if writable {
                return Err(Error::usage(format!("--write is for paths, and `{typed}` is a host"))
                    .with_hint("start a path with /, ~/ or ../"));
            }
            let registry = Registry::named(typed);
            return Ok(Self {
                key: keys::ALLOW_HOST,
                entry: registry.map_or(typed, |registry| registry.name).into(),
                hosts: registry.map(|it| it.all_hosts(environment)).unwrap_or_default(),
            });
        }
        if !typed.starts_with(['/', '~', '.']) && (typed.is_empty() || !path.exists()) {
            let names = text::enumerate(REGISTRIES.iter().map(|registry| registry.name));
            return Err(Error::invalid(format!("`{typed}` is not a host")).with_hint(format!(
                "write NAME, *.NAME or NAME:PORT, with no scheme; a registry ({names}); \
                 or a path that starts with /, ~/ or ../"
            )));
        }
        let key = if writable { keys::ALLOW_WRITE } else { keys::ALLOW_READ };
        let entry = entry_for(project, typed, &path)?;
        if writable && project.is_run_on_host(&path) {
            return Err(Error::invalid(format!(
                "cannot let tasks change `{typed}`: your own programs run or obey what is there"
            ))
            .with_hint("leave --write out, or name only the folder that tasks write to"));
        }
        Ok(Self { key, entry, hosts: Vec::new() })
    }

    /// Writes it to this project's section of the user's file, and says what was done.
    pub fn store(&self, project: &Project) -> Result<String> {
        let file = UserFile::new(project, &[]).for_project();
        file.set(self.key.name, &self.entry)?;
        let what = match self.key.name {
            name if name == keys::ALLOW_READ.name => format!("reading {}", self.entry),
            name if name == keys::ALLOW_WRITE.name => format!("changing {}", self.entry),
            _ if self.hosts.is_empty() => self.entry.clone(),
            _ => format!("{} ({})", self.entry, self.hosts.join(", ")),
        };
        let said = format!("Allowed {what} for this project, in {}", file.path().display());
        let meant = MISTAKEN.iter().find(|(tools, _)| tools.contains(&&*self.entry));
        Ok(match meant {
            Some((_, name)) => {
                format!("{said}\nThat names a machine; the registry is called `{name}`")
            }
            None if self.entry.parse::<u16>().is_ok() => {
                format!("{said}\nThat names a machine; for a port, give 127.0.0.1:{}", self.entry)
            }
            None => said,
        })
    }
}

/// The setting's entry for a path, if tasks may be given it.
fn entry_for(project: &Project, typed: &str, path: &Path) -> Result<String> {
    let real = fs::canonicalize(path).map_err(|why| {
        Error::invalid(format!("cannot allow {}: {why}", files::normalized(path).display()))
            .with_hint("name a file or folder that exists")
    })?;
    if real.starts_with(project.checkout()) {
        let inside = real.strip_prefix(project.root()).ok().and_then(Path::to_str);
        let name = inside.filter(|it| !it.is_empty()).map_or("PATH".into(), text::shell_word);
        return Err(Error::invalid(format!("`{typed}` is in the checkout")).with_hint(format!(
            "tasks have its tracked files; for an ignored one, run \
             `praetor config set copy {name} --project .`"
        )));
    }
    if let Some(objection) = project.objection_to_showing(path) {
        return Err(Error::invalid(format!("cannot allow `{typed}`: it {objection}"))
            .with_hint("name only the file or folder that tasks need"));
    }
    // Tasks look for it under the name that the user knows, so a link stays a link.
    let plain = files::normalized(path);
    let is_usable = !plain.starts_with(project.checkout())
        && fs::canonicalize(&plain).is_ok_and(|it| it == real);
    let path = if is_usable { plain } else { real };
    match path.to_str() {
        Some(_) => Ok(project.abbreviate(&path)),
        None => Err(Error::invalid(format!("the path of `{typed}` is not UTF-8"))
            .with_hint("settings hold only text; rename it")),
    }
}
