//! Which hidden paths a failure is due to: those that the output complains of, that the host has,
//! and that the sandbox does not show.

use std::fs;
use std::path::{Path, PathBuf};

use praetor_turn::Launcher;

use super::{ASIDES, Failed, has_any, last_failure, outside, prose, remedy};
use crate::base::{files, text};
use crate::config::{FOLDER, keys};
use crate::workspace::Ignores;

/// What programs print of a path or a package that is not there.
#[rustfmt::skip]
const ABSENT: &[&str] = &[
    "no such file", "not found", "notfound", "enoent", "not exist", "n't exist", "cannot find",
    "can't find", "could not find", "couldn't find", "cannot open", "can't open", "could not open",
    "couldn't open", "unable to open", "failed to open", "cannot read", "could not read",
    "couldn't read", "failed to read", "failed to load", "cannot load", "cannot access", "can't cd",
    "no module named", "not resolve", "failed to resolve", "missing", "permission denied", "eacces",
    "operation not permitted",
];

const READ_ONLY: &[&str] = &["read-only file system", "erofs"];

/// Ignored folders that praetor or a build fills, and that a copy would only make stale.
const INSTALLED: &[&str] = &[".git", FOLDER, ".venv", "node_modules", "target", "vendor", "venv"];

/// More paths than this are a search, and not what one command lacks.
const MOST_NAMED: usize = 4;

pub(super) fn hint(failed: &Failed<'_>) -> Option<String> {
    let (machine, project) = (failed.machine, failed.machine.project());
    let is_complaint = |line: &str| has_any(&prose(line), ABSENT) || has_any(line, READ_ONLY);
    let mut lines = last_failure(failed.output, is_complaint);
    lines.retain(|(lower, _)| is_complaint(lower) && !has_any(&prose(lower), ASIDES));
    if lines.is_empty() {
        return None;
    }
    let mut leads = outside::leads(machine, Some(failed.tree));
    leads.retain(|lead| lines.iter().any(|(lower, _)| lead.is_named_in(lower)));

    let (mut hidden, mut read_only, mut ignored) = (Vec::new(), Vec::new(), Vec::new());
    for (lower, line) in &lines {
        for path in words(line).filter_map(|word| failed.on_host(word)) {
            // What could not be written need not exist.
            let mut ways = path.ancestors().take(if has_any(lower, READ_ONLY) { 8 } else { 1 });
            let Some(real) = ways.find_map(|way| fs::canonicalize(way).ok()) else { continue };
            let (list, path) = match real.starts_with(project.checkout()) {
                true if has_any(lower, READ_ONLY) => continue,
                true => (&mut ignored, failed.left_out(&real)),
                false if has_any(lower, READ_ONLY) => (&mut read_only, failed.read_only(&real)),
                false if leads.iter().any(|lead| lead.holds(&real)) => continue,
                false => (&mut hidden, failed.hidden(&path, &real)),
            };
            let new = path.filter(|path| !list.contains(path) && list.len() < MOST_NAMED);
            list.extend(new);
        }
    }

    let mut parts: Vec<_> =
        leads.iter().take(MOST_NAMED).map(|it| it.warning(machine).brief()).collect();
    if !hidden.is_empty() {
        let words = hidden.iter().map(String::as_str);
        parts.push(format!(
            "the sandbox hides {}; {}",
            text::enumerate(&hidden),
            remedy(machine, words)
        ));
    }
    if !read_only.is_empty() {
        let words = ["--write"].into_iter().chain(read_only.iter().map(String::as_str));
        parts.push(format!(
            "tasks cannot change {}; {}",
            text::enumerate(&read_only),
            remedy(machine, words)
        ));
    }
    parts.extend(ignored.iter().map(|name| {
        format!(
            "git ignores {name}, so tasks lack it; to give them a copy, run \
             `praetor config set copy {} --project .`",
            text::shell_word(name)
        )
    }));
    (!parts.is_empty()).then(|| parts.join("; "))
}

/// The parts of a line that may be paths: its words, and what stands between quotes or colons.
fn words(line: &str) -> impl Iterator<Item = &str> {
    let bare = line.split(|c: char| c.is_whitespace() || "'\"`‘’“”()[]<>,;:=".contains(c));
    let spaced = line.split(['\'', '"', '`', '‘', '’', ':']).map(str::trim);
    let words = bare.chain(spaced).map(|word| word.trim_end_matches(['*', '.']));
    // The text ends up in a command between backticks, for a person to paste.
    let is_plain = |word: &&str| !word.contains(char::is_control) && !word.starts_with('-');
    words.filter(|word| word.contains(['/', '.'])).filter(is_plain).take(64)
}

impl Failed<'_> {
    /// The path on the host that a command would have meant by this word in the user's shell.
    fn on_host(&self, word: &str) -> Option<PathBuf> {
        let (project, workdir) = (self.machine.project(), self.confined.workdir());
        let top = workdir.ancestors().nth(project.prefix().iter().count())?;
        let home = Path::new(self.confined.var("HOME")?);
        let inside = match word.strip_prefix("~/").or(word.strip_prefix("$HOME/")) {
            Some(rest) => home.join(rest),
            None => workdir.join(word),
        };
        let inside = files::normalized(&inside);
        if let Ok(rest) = inside.strip_prefix(home) {
            return Some(project.environment().path("HOME")?.join(rest));
        }
        Some(inside.strip_prefix(top).map_or(inside.clone(), |it| project.checkout().join(it)))
    }

    /// What to allow for a path outside the checkout, if it is hidden and safe to suggest.
    fn hidden(&self, path: &Path, real: &Path) -> Option<String> {
        let project = self.machine.project();
        // A link that the sandbox has leads to a place that it may lack.
        let is_link_shown = path.starts_with(project.checkout()) || self.confined.shows(path);
        let path = if is_link_shown { real } else { path };
        if self.confined.shows(real) || !project.may_suggest(path) {
            return None;
        }
        // A tool needs its whole cache, and a package more than its manifest.
        let whole =
            path.ancestors().find(|it| it.parent().is_some_and(|up| up.ends_with(".cache")));
        let whole = whole.or(path.parent().filter(|_| outside::is_manifest(path)));
        Some(project.abbreviate(whole.filter(|it| project.may_suggest(it)).unwrap_or(path)))
    }

    /// The entry of `allow-read` that holds a path. No other is suggested for writing.
    fn read_only(&self, real: &Path) -> Option<String> {
        let project = self.machine.project();
        let listed = self.machine.settings.list(&keys::ALLOW_READ).iter();
        let mut listed = listed.map(|it| project.environment().expand(it, project.root()));
        let entry = listed.find(|it| fs::canonicalize(it).is_ok_and(|it| real.starts_with(it)))?;
        (project.may_suggest(&entry) && !project.is_run_on_host(&entry))
            .then(|| project.abbreviate(&files::normalized(&entry)))
    }

    /// The name by which `copy` would supply a file of the checkout that workspaces lack.
    fn left_out(&self, real: &Path) -> Option<String> {
        let (project, repo) = (self.machine.project(), self.machine.repo().ok()?);
        let (path, objects) = (real.strip_prefix(project.checkout()).ok()?, repo.objects().ok()?);
        let name = real.strip_prefix(project.root()).ok()?.to_str()?;
        let is_variables = real.file_name()?.as_encoded_bytes().starts_with(b".env");
        let is_left_out = objects.entry(self.tree, path).is_none()
            && !self.supplied.iter().any(|supplied| path.starts_with(supplied))
            && !path.iter().any(|part| INSTALLED.iter().any(|name| part == *name))
            && Ignores::of_tree(repo, &objects, self.tree).covers(path, real.is_dir());
        (is_left_out && (is_variables || project.may_suggest(real))).then(|| name.into())
    }
}
