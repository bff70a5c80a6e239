//! The git folder that a sandbox sees: enough for `status`, `diff`, `log` and `restore`, with none
//! of the real configuration, hooks or logins, and no way to write an object or a ref. It is laid
//! out as a linked worktree is.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use praetor_sandbox::{Level, Mount};

use super::{Inventory, Workspace};
use crate::base::{Result, files};
use crate::git::{Git, Repo};
use crate::model::Id;

/// Settings that decide whether a file counts as changed.
pub(crate) const CHECKOUT_SETTINGS: [&str; 5] =
    ["autocrlf", "eol", "filemode", "ignorecase", "symlinks"];

/// The ref from which scripts learn the name of the default branch.
const ORIGIN_HEAD: &str = "refs/remotes/origin/HEAD";

/// The worktree's own folder, within the common one.
const OWN: &str = "common/worktrees/task";

/// The history that git shows in a sandbox.
#[derive(Clone, Copy)]
pub(crate) struct Refs<'a> {
    /// The name of the base branch.
    pub(crate) base: &'a str,
    /// Where that branch and its remote-tracking branch are.
    pub(crate) start: Id,
    /// The branch that is checked out and its commit, if not the base branch.
    pub(crate) head: Option<(&'a str, Id)>,
}

impl Refs<'_> {
    /// These refs and the user's other ones, as a `packed-refs` file.
    pub(crate) fn packed(&self, repo: &Repo) -> Result<String> {
        let (Self { base, start, head }, listed) = (*self, repo.listed_refs()?);
        let remote = repo.git().map_or("origin", |git| git.remote_of(base).name);
        let is_name =
            |remote: &&str| remote.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        let remotes = ["origin", remote].into_iter().filter(is_name);
        let mut ours = BTreeMap::from([(format!("refs/heads/{base}"), start)]);
        ours.extend(remotes.map(|remote| (format!("refs/remotes/{remote}/{base}"), start)));
        ours.extend(head.map(|(branch, commit)| (format!("refs/heads/{branch}"), commit)));
        let theirs = listed.lines().filter(|line| {
            line.split_once(' ').is_some_and(|(_, it)| !ours.contains_key(it) && it != ORIGIN_HEAD)
        });
        let own_lines = ours.iter().map(|(name, commit)| format!("{commit} {name}\n"));
        Ok(own_lines.collect::<String>() + &theirs.flat_map(|it| [it, "\n"]).collect::<String>())
    }
}

pub(crate) struct Shadow {
    pub(crate) mounts: Vec<Mount>,
    /// What the workspace's `.git` file says.
    pub(crate) pointer: Vec<u8>,
}

impl Shadow {
    /// Writes a shadow whose index holds the inventory. The host never reads it back.
    pub(crate) fn create(
        repo: &Repo,
        checkout: &Path,
        workspace: &Workspace,
        inventory: &Inventory,
        level: Level,
        refs: Refs<'_>,
    ) -> Result<Self> {
        let folder = workspace.slot.join("git");
        let (common, own) = (folder.join("common"), folder.join(OWN));
        // The workspace is mounted over the checkout, which hides the real objects, so they need
        // another path.
        let inside = |real: &Path, name: &str| match level.remaps_paths() {
            true => Path::new("/run/praetor/git").join(name),
            false => real.to_owned(),
        };
        let mut mounts = vec![Mount::read_only(&common).at(inside(&common, "common"))];
        // Without mounts, the person's own shell or editor could be led to obey what is written here.
        let own_mount = match level {
            Level::Full | Level::Off => Mount::writable(&own),
            _ => Mount::read_only(&own),
        };
        mounts.push(own_mount.at(inside(&own, OWN)));
        let mut alternates = Vec::new();
        for (number, objects) in repo.object_folders().into_iter().enumerate() {
            // Alternate object stores keep their paths, since the first store's `alternates` file
            // names them.
            let at: PathBuf =
                if number == 0 { inside(&objects, "objects") } else { objects.clone() };
            alternates.extend([at.as_os_str().as_bytes(), b"\n"].concat());
            mounts.push(Mount::read_only(objects).at(at));
        }
        let mut config = String::from("[core]\n\trepositoryformatversion = 0\n\tbare = false\n");
        for name in CHECKOUT_SETTINGS {
            if let Some(value) = repo.git().and_then(|git| git.config(&format!("core.{name}"))) {
                config += &format!("\t{name} = {}\n", value.escape_default());
            }
        }
        config.extend(repo.git().map(|git| remote_settings(git, refs.base)));
        let mirror = workspace.mirror();
        let tree = if level.remaps_paths() { checkout } else { &mirror.folder };
        let pointer_inside = [tree.join(".git").as_os_str().as_bytes(), b"\n"].concat();
        let branch = refs.head.map_or(refs.base, |(branch, _)| branch);
        let default_branch = format!("ref: refs/remotes/origin/{}\n", refs.base);
        let shallow = repo.git().and_then(|git| fs::read(git.common_folder.join("shallow")).ok());
        let pointer = [b"gitdir: ", inside(&own, OWN).as_os_str().as_bytes(), b"\n"].concat();

        let layout: [(_, &[_]); 9] = [
            ("common", &["HEAD", "config", "info", "objects", "packed-refs", "refs", "worktrees"]),
            ("common/info", &["exclude"]),
            ("common/objects", &["info"]),
            ("common/objects/info", &["alternates"]),
            ("common/refs", &["remotes"]),
            ("common/refs/remotes", &["origin"]),
            ("common/refs/remotes/origin", &["HEAD"]),
            ("common/worktrees", &["task"]),
            (OWN, &["HEAD", "commondir", "gitdir", "index"]),
        ];
        layout.iter().try_for_each(|(name, held)| files::keep_only(&folder.join(name), held))?;
        let contents = [
            (common.join("HEAD"), Some(format!("{}\n", refs.start).into_bytes())),
            (common.join("config"), Some(config.into_bytes())),
            (common.join("packed-refs"), Some(refs.packed(repo)?.into_bytes())),
            (common.join(ORIGIN_HEAD), Some(default_branch.into_bytes())),
            (common.join("shallow"), shallow),
            (common.join("info/exclude"), Some(repo.excludes())),
            (common.join("objects/info/alternates"), Some(alternates)),
            (own.join("HEAD"), Some(format!("ref: refs/heads/{branch}\n").into_bytes())),
            (own.join("commondir"), Some(b"../..\n".into())),
            (own.join("gitdir"), Some(pointer_inside)),
            (own.join("index"), Some(inventory.to_index_at(level))),
            (mirror.folder.join(".git"), Some(pointer.clone())),
        ];
        for (path, text) in contents {
            if let Some(text) = text {
                files::overwrite(&path, &text)?;
            }
        }
        Ok(Self { mounts, pointer })
    }
}

/// Describes `origin`, if the user has it: builds stamp its address into what they make, and
/// compare with `@{upstream}`.
fn remote_settings(git: &Git, base: &str) -> String {
    let Some(url) = git.config("remote.origin.url") else { return String::new() };
    let mut settings =
        String::from("[remote \"origin\"]\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n");
    if let Some(url) = without_login(url) {
        // At level `off`, nothing else would stop a push.
        settings += &format!("\turl = {url}\n\tpushurl = /dev/null\n");
    }
    // Git allows no backslash or line break in a branch's name.
    let base = base.replace('"', "\\\"");
    settings + &format!("[branch \"{base}\"]\n\tremote = origin\n\tmerge = \"refs/heads/{base}\"\n")
}

/// The address of a repository on another machine, less any login but the customary `git@`. `None`
/// for a local path, and where the rest has room for a token.
pub(crate) fn without_login(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |end| end + 3));
    let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
    let is_remote = match scheme {
        "" => place.split('/').next().is_some_and(|host| host.contains(':')),
        _ => ["https://", "http://", "ssh://", "git://"].contains(&scheme),
    };
    let is_token = |part: &str| part.len() >= 16 && part.contains(|c: char| c.is_ascii_digit());
    let is_plain = place.chars().all(|c| c.is_ascii_alphanumeric() || "/.:_-~".contains(c))
        && !place.split(['/', '.', ':']).any(is_token)
        && !login.contains('/');
    let login = if login == "git" { "git@" } else { "" };
    (is_remote && is_plain).then(|| format!("{scheme}{login}{place}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_is_shown_without_its_login_or_not_at_all() {
        for (url, shown) in [
            ("git@a.test:team/app.git", Some("git@a.test:team/app.git")),
            ("ssh://git@a.test:2222/app", Some("ssh://git@a.test:2222/app")),
            ("https://canary@a.test/app", Some("https://a.test/app")),
            ("https://git:can@ary@a.test/app", Some("https://a.test/app")),
            ("https://a.test/app?key=canary", None),
            ("https://a.test/app?key=x@canary", None),
            ("https://a.test/canary0123456789/app", None),
            ("https://a.test/app\n[core]", None),
            ("ext::sh -c canary", None),
            ("file:///srv/app", None),
            ("../app", None),
        ] {
            assert_eq!(without_login(url).as_deref(), shown, "{url}");
        }
    }
}
