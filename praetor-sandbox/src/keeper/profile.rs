//! Turns a plan into a Seatbelt profile.
//!
//! No path is ever part of the text. Each is a parameter, so no name can change a rule's meaning.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::protocol::{Access, Failure, Grant, Plan, SetupContext, untrusted_symlink_error};

const BASE: &str = include_str!("base.sb");

const READ: &str = "file-read* file-map-executable file-clone process-exec";
const WRITE: &str = "file-write* file-link";

pub(super) struct Profile {
    pub(super) text: String,
    paths: Vec<PathBuf>,
}

impl Profile {
    /// `mark` names a Mach service that commands may look up, by which the warden knows them.
    pub(super) fn new(plan: &Plan, system: &[PathBuf], mark: &str) -> Result<Self, Failure> {
        let mut places = Vec::new();
        for grant in &plan.grants {
            places.push((resolve(grant).mounting(&grant.source)?, grant.access));
        }
        let resolve_scratch = |scratch: &OsString| fs::canonicalize(scratch).mounting(scratch);
        let scratch = plan.scratch.as_ref().map(resolve_scratch).transpose()?;
        places.extend(scratch.clone().map(|scratch| (scratch, Access::Writable)));

        let mut profile = Self { text: BASE.to_owned(), paths: Vec::new() };
        let system = system.iter().filter_map(|path| fs::canonicalize(path).ok());
        profile.allow_reading(system.chain(places.iter().map(|(path, _)| path.clone())).collect());
        profile.allow_listing(&places, Path::new(&plan.workdir));
        profile.allow_writing(&places);

        if let Some(scratch) = scratch {
            profile.section("Sockets of the sandbox's own, in the one folder that starts empty.");
            let within = format!("unix-socket (subpath {})", profile.parameter(&scratch));
            profile.rule(format!("allow network-bind network-inbound (local {within})"));
            profile.rule(format!("allow network-outbound (remote {within})"));
        }
        profile.section("The mark of this sandbox's processes.");
        profile.rule(format!(r#"allow mach-lookup (global-name "{mark}")"#));
        Ok(profile)
    }

    pub(super) fn parameters(&self) -> impl Iterator<Item = (String, &Path)> {
        self.paths.iter().enumerate().map(|(index, path)| (name(index), path.as_path()))
    }

    fn allow_reading(&mut self, mut paths: Vec<PathBuf>) {
        // A compiled profile has a limit on its size, so what another path covers is left out.
        paths.sort();
        paths.dedup_by(|inner, outer| inner.starts_with(outer));
        self.section("What can be read.");
        for path in paths {
            let path = self.parameter(&path);
            self.rule(format!("allow {READ} (subpath {path})"));
        }
    }

    /// Bun, and programs that are built with it, open every folder above the one that they start in.
    fn allow_listing(&mut self, places: &[(PathBuf, Access)], workdir: &Path) {
        // Only the ancestors of a grant count, wherever a link in the workspace may lead.
        let workdir = fs::canonicalize(workdir).unwrap_or_default();
        let starts = places
            .iter()
            .filter(|(path, access)| *access == Access::Writable || workdir.starts_with(path));
        let above: BTreeSet<_> = starts.flat_map(|(path, _)| path.ancestors().skip(1)).collect();
        self.section("What can be listed, without what lies in it.");
        for folder in above.into_iter().filter(|folder| folder.parent().is_some()) {
            let folder = self.parameter(folder);
            self.rule(format!("allow file-read-data (literal {folder})"));
        }
    }

    fn allow_writing(&mut self, places: &[(PathBuf, Access)]) {
        let having = |wanted| {
            places.iter().filter(move |(_, access)| *access == wanted).map(|(path, _)| &**path)
        };
        self.section("What can be written.");
        for outer in having(Access::Writable) {
            let mut filter = format!("(subpath {})", self.parameter(outer));
            let guarded: Vec<_> =
                having(Access::ReadOnly).filter(|inner| inner.starts_with(outer)).collect();
            for inner in &guarded {
                filter += &format!(" (require-not (subpath {}))", self.parameter(inner));
            }
            match guarded.is_empty() {
                true => self.rule(format!("allow {WRITE} {filter}")),
                false => self.rule(format!("allow {WRITE} (require-all {filter})")),
            }
        }

        // Seatbelt's rules match paths, not files. A command that could move a folder could take a
        // read-only path out from under its rule, or leave a symlink where the host expects the
        // workspace.
        let is_writable = |path: &&Path| having(Access::Writable).any(|up| path.starts_with(up));
        let mut fixed: Vec<_> =
            places.iter().flat_map(|(path, _)| path.ancestors()).filter(is_writable).collect();
        fixed.sort();
        fixed.dedup();
        self.section("What stays where it is.");
        for path in fixed {
            let path = self.parameter(path);
            self.rule(format!("deny file-write-unlink (literal {path})"));
        }
    }

    fn section(&mut self, title: &str) {
        self.text += &format!("\n;; {title}\n");
    }

    fn rule(&mut self, rule: String) {
        self.text += &format!("({rule})\n");
    }

    fn parameter(&mut self, path: &Path) -> String {
        let index = self.paths.iter().position(|known| known == path).unwrap_or_else(|| {
            self.paths.push(path.to_owned());
            self.paths.len() - 1
        });
        format!(r#"(param "{}")"#, name(index))
    }
}

fn name(index: usize) -> String {
    format!("PATH_{index}")
}

/// Seatbelt judges a file by its real path: `/private/tmp`, never `/tmp`.
fn resolve(grant: &Grant) -> io::Result<PathBuf> {
    let source = Path::new(&grant.source);
    if let Some(outer) = &grant.untrusted_below
        && source.ancestors().take_while(|part| part != outer).any(Path::is_symlink)
    {
        return Err(untrusted_symlink_error());
    }
    fs::canonicalize(source)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::{Level, Mount, Policy};

    struct Host(tempfile::TempDir);

    impl Host {
        fn with(folders: &[&str]) -> Self {
            let host = Self(tempfile::tempdir().unwrap());
            folders.iter().for_each(|folder| fs::create_dir_all(host.path(folder)).unwrap());
            host
        }

        fn path(&self, relative: &str) -> PathBuf {
            self.0.path().join(relative)
        }

        fn profile(&self, policy: Policy) -> Result<Profile, Failure> {
            let mut plan = policy.plan().unwrap();
            // In place of the random folder that the warden would make.
            plan.scratch = plan.scratch.map(|_| self.path("scratch").into());
            Profile::new(&plan, &[self.path("usr"), self.path("absent")], "praetor.sandbox.7")
        }

        /// The text, with each parameter's path in its place. This test's folder is left out of the
        /// paths, and so are the rules for the folders above it.
        fn show(&self, profile: &Profile) -> String {
            let root = fs::canonicalize(self.0.path()).unwrap();
            let mut text = profile.text.clone();
            for (name, path) in profile.parameters() {
                let Ok(path) = path.strip_prefix(&root) else { continue };
                let shown = format!("{:?}", Path::new("/").join(path));
                text = text.replace(&format!(r#"(param "{name}")"#), &shown);
            }
            text.split_inclusive('\n').filter(|line| !line.contains("(param ")).collect()
        }

        fn show_rules(&self, policy: Policy) -> String {
            let shown = self.show(&self.profile(policy).unwrap());
            shown.strip_prefix(BASE).unwrap().trim_start().to_owned()
        }
    }

    fn policy() -> Policy {
        Policy::new(Level::Seatbelt)
    }

    #[test]
    fn an_attempt() {
        let host = Host::with(&[
            "usr/lib/node",
            "repo/objects",
            "work/.git",
            "work/app/.praetor",
            "home",
            "scratch",
        ]);
        let read = ["usr/lib/node", "repo/objects", "work/.git", "work/app/.praetor"];
        let mounts = read.map(|path| Mount::read_only(host.path(path))).into_iter();
        let mounts = mounts.chain(["work", "home"].map(|path| Mount::writable(host.path(path))));
        let policy = mounts.fold(policy(), Policy::mount).scratch(host.path("scratch")).egress();
        insta::assert_snapshot!(host.show(&host.profile(policy).unwrap()));
    }

    #[test]
    fn an_empty_policy() {
        insta::assert_snapshot!(Host::with(&["usr"]).show_rules(policy()));
    }

    #[test]
    fn a_writable_folder_in_a_read_only_one_in_a_writable_one() {
        let host = Host::with(&["work/vendor/cache", "work-2"]);
        let policy = policy()
            .mount(Mount::writable(host.path("work/vendor/cache")))
            .mount(Mount::read_only(host.path("work/vendor")))
            .mount(Mount::read_only(host.path("work-2")))
            .mount(Mount::writable(host.path("work")));
        insta::assert_snapshot!(host.show_rules(policy));
    }

    #[test]
    fn only_the_folders_above_the_workspace_can_be_listed() {
        let host = Host::with(&["home/state/tree/app", "home/tools/bin"]);
        let policy = policy()
            .mount(Mount::read_only(host.path("home/state/tree")))
            .mount(Mount::read_only(host.path("home/tools/bin")))
            .workdir(host.path("home/state/tree/app"));
        let profile = host.profile(policy).unwrap();
        let is_listed = |(name, _): &(String, &Path)| {
            profile.text.contains(&format!(r#"(allow file-read-data (literal (param "{name}")))"#))
        };
        let listed: Vec<_> = profile.parameters().filter(is_listed).map(|(_, path)| path).collect();
        let state = fs::canonicalize(host.path("home/state")).unwrap();
        let mut expected: Vec<_> = state.ancestors().collect();
        expected.reverse();
        assert_eq!(listed, expected[1..]);
    }

    #[test]
    fn no_name_changes_the_text() {
        let profile = |name: &str| {
            let host = Host::with(&[name]);
            host.profile(policy().mount(Mount::writable(host.path(name)))).unwrap()
        };
        for name in [r#"")) (allow default) ;"#, "back\\slash", "new\nline", "[a-z]* é"] {
            let odd = profile(name);
            assert_eq!(odd.text, profile("plain").text);
            assert!(odd.parameters().any(|(_, path)| path.ends_with(name)));
        }
    }

    #[test]
    fn links_are_resolved_unless_a_command_could_have_made_them() {
        let host = Host::with(&["private/work", "secret/keys"]);
        symlink(host.path("private/work"), host.path("work")).unwrap();
        symlink(host.path("secret"), host.path("work/planted")).unwrap();
        let work = policy().mount(Mount::writable(host.path("work")));
        let rules = host.show_rules(work.clone());
        assert!(rules.contains("\"/private/work\"") && !rules.contains("\"/work\""), "{rules}");

        for inner in ["work/planted", "work/planted/keys"] {
            let refused = host.profile(work.clone().mount(Mount::read_only(host.path(inner))));
            assert!(
                matches!(refused, Err(Failure::Mount { cause, .. }) if cause.contains("symlink"))
            );
        }
    }
}
