//! The parts of the user's tool settings that choose mirrors and versions. Those files also hold
//! credentials, so a sandbox gets excerpts.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use praetor_sandbox::{Level, Mount};
use toml_edit::{DocumentMut, Item, value};

use super::supplies::Supplies;
use crate::base::{Cannot, Error, Result, files};
use crate::config::{keys, registries};
use crate::git::Git;

/// The keys that say where one of cargo's sources or registries is.
const CARGO_PLACES: &[&str] = &["directory", "index", "local-registry", "registry", "replace-with"];

impl Supplies<'_> {
    /// The path that a variable names, or else its default below the home folder.
    fn user_path(&self, variable: &str, default: &str) -> Option<PathBuf> {
        let environment = self.machine.project().environment();
        environment.path(variable).or_else(|| Some(environment.path("HOME")?.join(default)))
    }

    /// Writes the excerpts into the home folder, and tells tools what they cannot reach.
    pub(super) fn pass_on_tool_settings(&mut self, manifests: &[&Path]) -> Result<()> {
        let environment = self.machine.project().environment();
        let read = |path: Option<PathBuf>| fs::read_to_string(path?).ok();
        let config = |variable, default| {
            read(self.user_path(variable, default).map(|folder| folder.join("config.toml")))
        };
        let excerpts = [
            (".cargo/config.toml", config("CARGO_HOME", ".cargo").and_then(cargo_excerpt)),
            (
                ".config/mise/config.toml",
                config("MISE_CONFIG_DIR", ".config/mise").and_then(mise_excerpt),
            ),
            (".npmrc", read(self.user_path("NPM_CONFIG_USERCONFIG", ".npmrc")).map(npm_excerpt)),
            (".m2/settings.xml", maven_excerpt(&registries::maven_mirrors(environment))),
            (".config/git/config", self.machine.repo()?.git().and_then(git_excerpt)),
        ];
        for (name, text) in excerpts {
            if let Some(text) = text {
                self.home.write(Path::new(name), &text);
            }
        }
        let mirrors = registries::mirror_variables(environment).into_iter();
        let mut vars: BTreeMap<_, OsString> = mirrors
            .filter(|(_, url)| is_plain(url))
            .map(|(name, url)| (name, url.into()))
            .collect();
        let has = |name: &str| manifests.iter().any(|path| path.ends_with(name));
        vars.extend(
            has("package.json")
                .then(|| ("NPM_CONFIG_USERCONFIG", self.home.inside.join(".npmrc").into())),
        );
        if has("Cargo.toml") {
            self.mount_cargo_settings_above()?;
            vars.insert("CARGO_HOME", self.fixed_home()?.join(".cargo").into());
            // Without a lock file cargo asks the registry, though the cache may hold everything.
            if self.machine.is_offline() && !has("Cargo.lock") {
                vars.insert("CARGO_NET_OFFLINE", "true".into());
            }
        }
        // uv builds the project again in each workspace, and would ask its index about the builder.
        if has("pyproject.toml") && !self.may_reach_an_index(manifests) {
            vars.insert("UV_OFFLINE", "1".into());
        }
        if self.vars.contains_key(&OsString::from("MISE_DATA_DIR")) {
            vars.insert("MISE_TRUSTED_CONFIG_PATHS", self.inside.into());
            vars.extend(self.inside.parent().map(|above| ("MISE_CEILING_PATHS", above.into())));
        }
        self.vars.extend(vars.into_iter().map(|(name, value)| (name.into(), value)));
        Ok(())
    }

    /// Whether a Python index is allowed: the user's, or one that the project names.
    fn may_reach_an_index(&self, manifests: &[&Path]) -> bool {
        let (machine, hosts) = (self.machine, self.machine.allowed_hosts());
        let names_host = |path: &&Path| {
            let text = files::read_limited(&self.folder.join(path), 64 << 20).unwrap_or_default();
            let text = String::from_utf8_lossy(&text);
            hosts.iter().any(|host| {
                let host = host.trim_start_matches('*').trim_end_matches(":443");
                text.lines().any(|line| line.contains("://") && line.contains(host))
            })
        };
        let own =
            manifests.iter().filter(|it| it.ends_with("pyproject.toml") || it.ends_with("uv.lock"));
        self.level == Level::Off
            || machine.allows_registry("pypi")
            || !hosts.is_empty()
                && (machine.settings.list(&keys::PASS_ENV).iter().any(|it| it.starts_with("UV_"))
                    || own.filter(|path| !self.folder.join(path).is_symlink()).any(names_host))
    }

    /// A path to the home folder that is the same for every sandbox of the workspace. Cargo builds
    /// a dependency again when the path to its source changes.
    fn fixed_home(&mut self) -> Result<PathBuf> {
        if self.level.remaps_paths() {
            return Ok(self.home.inside.clone());
        }
        let (folder, link) = (self.scratch.join("links"), self.scratch.join("links/home"));
        files::create_folder(&folder)?;
        symlink(&self.home.folder, &link).cannot_at("create", &link)?;
        self.mounts.push(Mount::read_only(folder));
        Ok(link)
    }

    /// Shows Cargo's settings from the folders above the workspace. Cargo obeys the settings of
    /// every folder above a project, and gives up on any that it can see but not read. Without
    /// mounts, the home folder is usually among those.
    fn mount_cargo_settings_above(&mut self) -> Result<()> {
        let above = self.folder.ancestors().skip(1).filter(|_| !self.level.remaps_paths());
        let names = [".cargo/config.toml", ".cargo/config"];
        for path in above.flat_map(|folder| names.map(|name| folder.join(name))) {
            let Ok(text) = fs::read_to_string(&path) else { continue };
            let lower = text.to_lowercase();
            let signs = ["token", "secret", "password", "[env", "env."];
            let is_harmless = !signs.iter().any(|sign| lower.contains(sign))
                && text.lines().filter(|line| line.contains("://")).all(is_plain);
            if self.level != Level::Off && !is_harmless {
                return Err(Error::unavailable(format!(
                    "at level {} cargo must read {}, which may hold a credential",
                    self.level,
                    path.display()
                ))
                .with_hint(
                    "move tokens to credentials.toml, or set PRAETOR_HOME outside your home folder",
                ));
            }
            self.mounts.push(Mount::read_only(&path));
            // A folder that all projects share holds what was built from other trees.
            let own = self.inside.join(self.machine.project().prefix()).join("target");
            for (key, variable) in
                [("target-dir", "CARGO_TARGET_DIR"), ("build-dir", "CARGO_BUILD_BUILD_DIR")]
            {
                self.vars.extend(text.contains(key).then(|| (variable.into(), (&own).into())));
            }
        }
        Ok(())
    }
}

/// Whether a URL has no login, no query, and no part that looks like a token.
fn is_plain(url: &str) -> bool {
    let is_token = |part: &str| part.len() >= 16 && part.contains(|c: char| c.is_ascii_digit());
    !url.contains(['@', '?']) && !url.split(['/', '.', ':']).any(is_token)
}

/// The `key = value` lines of an INI file whose value is plain.
fn plain_pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    let pairs = pairs.filter_map(|(key, rest)| Some((key.trim(), rest.split_whitespace().next()?)));
    pairs.filter(|(_, value)| is_plain(value))
}

/// The name of the first branch in a repository that a test makes.
fn git_excerpt(git: &Git) -> Option<String> {
    let is_simple = |name: &&str| name.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c));
    let name = git.config("init.defaultbranch").filter(is_simple)?;
    Some(format!("[init]\n\tdefaultBranch = {name}\n"))
}

fn npm_excerpt(text: String) -> String {
    let names_registry =
        |key: &str| key == "registry" || key.starts_with('@') && key.ends_with(":registry");
    let pairs = plain_pairs(&text).filter(|(key, _)| names_registry(key));
    pairs.map(|(key, url)| format!("{key}={url}\n")).collect()
}

/// Maven takes a cached file only for the mirror that it came from, so it needs these even offline.
fn maven_excerpt(mirrors: &[[String; 3]]) -> Option<String> {
    let plain = mirrors.iter().filter(|[_, _, url]| url.contains("://") && is_plain(url));
    let element = |[id, of, url]: &[String; 3]| {
        format!("<mirror><id>{id}</id><mirrorOf>{of}</mirrorOf><url>{url}</url></mirror>\n")
    };
    let elements: String = plain.map(element).collect();
    (!elements.is_empty())
        .then(|| format!("<settings><mirrors>\n{elements}</mirrors></settings>\n"))
}

fn entries(item: Option<&Item>) -> impl Iterator<Item = (&str, &Item)> {
    item.and_then(Item::as_table_like).into_iter().flat_map(|table| table.iter())
}

fn cargo_excerpt(text: String) -> Option<String> {
    let (whole, mut excerpt) = (text.parse::<DocumentMut>().ok()?, DocumentMut::new());
    for table in ["source", "registries"] {
        for (name, keys) in entries(whole.get(table)) {
            for (key, place) in entries(Some(keys)).filter(|(key, _)| CARGO_PLACES.contains(key)) {
                if let Some(place) = place.as_str().filter(|place| is_plain(place)) {
                    excerpt[table][name][key] = value(place);
                }
            }
        }
    }
    Some(excerpt.to_string())
}

fn mise_excerpt(text: String) -> Option<String> {
    let (whole, mut excerpt) = (text.parse::<DocumentMut>().ok()?, DocumentMut::new());
    for (tool, wanted) in entries(whole.get("tools")) {
        let version = wanted.get("version").or(wanted.get(0)).unwrap_or(wanted);
        if let Some(version) = version.as_str() {
            excerpt["tools"][tool] = value(version);
        }
    }
    Some(excerpt.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mirror_with_room_for_a_secret_is_left_out() {
        let npmrc = "registry = https://npm.test/all/ ; canary\n@a:registry=https://u:canary@a.test
            @b:registry=https://b.test/canary0123456789/\n@c:registry=https://c.test/?key=canary
            @d:registry=https://d.test\n//d.test/:_authToken=canary\n#registry=canary";
        assert_eq!(
            npm_excerpt(npmrc.into()),
            "registry=https://npm.test/all/\n@d:registry=https://d.test\n"
        );
        let cargo = "[registries.own] # canary\nindex = 'https://own.test' # canary
            token = 'canary'\n[source]\nodd = 1\nother.registry = 'https://canary@other.test'";
        let excerpt = cargo_excerpt(cargo.into()).unwrap();
        assert!(excerpt.contains("own.test") && !excerpt.contains("canary"), "{excerpt}");
    }
}
