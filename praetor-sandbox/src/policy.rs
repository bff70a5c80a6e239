//! What a sandbox may see, reach and use.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use crate::account::Account;
use crate::caps::Limits;
use crate::egress::AllowList;
use crate::protocol::{Access, Plan};
use crate::{Error, Level, Mount, Upstream, etc, marker, mount, system, token};

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// An allow-list. Whatever it does not name is hidden, the host's environment included.
#[derive(Clone, Debug)]
#[must_use]
pub struct Policy {
    pub(crate) level: Level,
    pub(crate) workdir: PathBuf,
    pub(crate) env: Variables,
    pub(crate) upstream: Upstream,
    /// The allowed hosts; `None` while the egress proxy is off.
    hosts: Option<Vec<String>>,
    mounts: Vec<Mount>,
    home: Option<PathBuf>,
    scratch: Option<PathBuf>,
    marker: Option<PathBuf>,
    limits: Limits,
    lists_folders: bool,
}

impl Policy {
    /// A policy that shows the [system paths](Self::is_system_path) read-only, and at
    /// [`Level::Full`] a private `/tmp` and `/dev/shm`. Commands get a default `PATH`
    /// and, at [`Level::Landlock`] and [`Level::Seatbelt`], variables that keep git from the
    /// system's settings.
    ///
    /// Commands run as the host's user. At [`Level::Full`], root appears as an ordinary user.
    pub fn new(level: Level) -> Self {
        Self {
            level,
            workdir: "/".into(),
            env: Variables::default(),
            upstream: Upstream::default(),
            hosts: None,
            mounts: Vec::new(),
            home: None,
            scratch: None,
            marker: None,
            limits: Limits::default(),
            lists_folders: false,
        }
        .env("PATH", DEFAULT_PATH)
    }

    /// Whether this path of the host is visible inside without a mount. Only the path's text is
    /// looked at: a symlink under `/usr` may still lead to something hidden.
    pub fn is_system_path(path: &Path) -> bool {
        system::contains(path)
    }

    /// Whether this path of the host is a system path or lies in a mount, by its text alone.
    #[doc(hidden)]
    pub fn shows(&self, path: &Path) -> bool {
        Self::is_system_path(path) || self.mounts.iter().any(|it| path.starts_with(&it.source))
    }

    /// Adds a mount. Parents are mounted before their children whatever the order of the calls;
    /// of two mounts at one place, the later wins.
    pub fn mount(mut self, mount: Mount) -> Self {
        self.mounts.push(mount);
        self
    }

    /// Where commands start, as a path inside. The default is `/`.
    pub fn workdir(mut self, inside: impl AsRef<Path>) -> Self {
        self.workdir = Path::new("/").join(inside);
        self
    }

    /// The user's home folder, as a path inside that a [mount](Self::mount) provides. Commands get
    /// `HOME`, `USER` and `LOGNAME`, and at [`Level::Full`] `XDG_RUNTIME_DIR` and a password
    /// database that agrees.
    pub fn home(mut self, inside: impl AsRef<Path>) -> Self {
        let (home, Account { name, ids, .. }) =
            (Path::new("/").join(inside), Account::at(self.level));
        if self.level == Level::Full {
            self.env.set_default("XDG_RUNTIME_DIR", ids.runtime_folder());
        }
        if self.level == Level::Seatbelt {
            // Apple's frameworks ignore `HOME`, and would look for their caches in the user's.
            self.env.set_default("CFFIXED_USER_HOME", &home);
        }
        self.home = Some(home.clone());
        self.env("HOME", home).env("USER", &name).env("LOGNAME", name)
    }

    /// Lets commands list the folders above the workspace at [`Level::Landlock`], as they can at the
    /// other levels. A Landlock rule holds for all that lies below, so this shows every file's name.
    #[doc(hidden)]
    pub fn list_folders(mut self, allowed: bool) -> Self {
        self.lists_folders = allowed;
        self
    }

    /// Sets a variable for every command.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.set(name, value);
        self
    }

    /// A folder of the host for what overlays write, and for `TMPDIR` at the levels that have no
    /// private `/tmp`. The sandbox removes what it put there when it ends.
    ///
    /// At [`Level::Seatbelt`], `TMPDIR` is a private folder in the host's `/tmp` instead.
    pub fn scratch(mut self, dir: impl AsRef<Path>) -> Self {
        self.scratch = Some(dir.as_ref().to_owned());
        self
    }

    /// A folder of the host, hidden from commands, in which the sandbox keeps a file until every
    /// process inside is known to be dead. Whoever reuses the sandbox's files looks there first.
    ///
    /// The file is [locked](std::fs::File::lock) while the sandbox runs or is still ending, even
    /// after the death of the host. One that is left unlocked means that processes may have survived.
    pub fn marker(mut self, dir: impl AsRef<Path>) -> Self {
        self.marker = Some(dir.as_ref().to_owned());
        self
    }

    /// Switches the egress proxy on, even with no host allowed, so that
    /// [`Sandbox::refused_hosts`](crate::Sandbox::refused_hosts) can say what commands asked for.
    ///
    /// Commands get the usual proxy variables, and the [`Upstream`]'s certificate settings.
    pub fn egress(mut self) -> Self {
        self.hosts.get_or_insert_default();
        self
    }

    /// Switches the [egress proxy](Self::egress) on, and lets it connect to `example.com`, to the
    /// names below `*.example.com`, or to an address. Each means ports 80 and 443, unless it ends
    /// in `:port`. An entry that is not [valid](crate::valid_host) fails the sandbox's start.
    ///
    /// A name that resolves to a loopback, link-local or cloud metadata address is still refused,
    /// unless that address, or `localhost` for loopback, is listed too.
    ///
    /// At [`Level::Full`], a name or an address with a port also serves clients that know no proxy.
    /// One on loopback takes that port of the sandbox's own loopback.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.hosts.get_or_insert_default().push(host.into());
        self
    }

    /// How the host itself reaches the network on the sandbox's behalf.
    pub fn upstream(mut self, upstream: Upstream) -> Self {
        self.upstream = upstream;
        self
    }

    /// Caps processes and threads together, where the host allows:
    /// see [`Sandbox::caps`](crate::Sandbox::caps).
    pub fn max_processes(mut self, count: u32) -> Self {
        self.limits.processes = Some(count.into());
        self
    }

    /// Caps memory, where the host allows: see [`Sandbox::caps`](crate::Sandbox::caps).
    pub fn max_memory(mut self, bytes: u64) -> Self {
        self.limits.memory = Some(bytes);
        self
    }

    /// The allowed hosts that level `full` serves by plain TCP, as `host:port`, each with the
    /// address that stands for it inside.
    #[doc(hidden)]
    pub fn forwarded(&self) -> Vec<(String, SocketAddr)> {
        let forwards = self.allowed().ok().flatten().map(|allowed| allowed.forwards());
        forwards.into_iter().flatten().map(|it| (it.to_string(), it.inside)).collect()
    }

    pub(crate) fn allowed(&self) -> Result<Option<AllowList>, Error> {
        self.hosts.as_deref().map(AllowList::parse).transpose()
    }

    /// Checks the policy and reduces it to what the keeper needs to know.
    pub(crate) fn plan(&self) -> Result<Plan, Error> {
        let proxy = self.hosts.is_some();
        let certificates = self.upstream.certificate_paths().into_iter();
        let certificates = certificates.filter(|path| proxy && path.is_absolute());
        let certificates = certificates.map(|path| Mount::read_only(path).optional());
        let mounts: Vec<_> = certificates.chain(self.mounts.iter().cloned()).collect();
        let grants = mount::grants(&mounts, self.level)?;
        let overlay = grants.iter().find(|grant| grant.access == Access::Overlay);
        let scratch = match (&self.scratch, overlay) {
            (None, Some(overlay)) => {
                let cause = "an overlay needs a scratch folder".to_owned();
                return Err(Error::Mount { path: overlay.source.clone().into(), cause });
            }
            // Only there can commands keep unix sockets, whose paths macOS limits to 103 bytes.
            (Some(_), _) if self.level == Level::Seatbelt => {
                Some(format!("/private/tmp/praetor-{}", token::random::<8>()?).into())
            }
            // A fresh name, since the last sandbox to use this folder may still be clearing up.
            (Some(dir), _) if overlay.is_some() || self.level != Level::Full => {
                let dir = std::path::absolute(dir).map_err(Error::io("find the scratch folder"))?;
                Some(dir.join(token::random::<4>()?).into())
            }
            _ => None,
        };
        let marker = self.marker.as_deref().map(marker::name_in).transpose()?.map(Into::into);
        let account = Account::at(self.level);
        let allowed = self.allowed()?.filter(|_| self.level == Level::Full);
        let forwards = allowed.map(|allowed| allowed.forwards()).unwrap_or_default();
        let files = match self.level {
            Level::Full => etc::files(&account, self.home.as_deref(), &forwards)?,
            _ => Vec::new(),
        };
        Ok(Plan {
            level: self.level,
            grants,
            workdir: self.workdir.clone().into(),
            lists_folders: self.lists_folders,
            scratch,
            marker,
            limits: self.limits,
            proxy,
            forwarded: forwards.iter().map(|forward| forward.inside).collect(),
            ids: account.ids,
            host_is_root: rustix::process::getuid().is_root(),
            files,
        })
    }
}

/// An environment whose `Debug` form leaves the values out, as they may be secret.
#[derive(Clone, Default)]
pub(crate) struct Variables(pub(crate) BTreeMap<OsString, OsString>);

impl Variables {
    pub(crate) fn set(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) {
        self.0.insert(name.as_ref().to_owned(), value.as_ref().to_owned());
    }

    pub(crate) fn set_default(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.0.entry(name.into()).or_insert_with(|| value.as_ref().to_owned());
    }
}

impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
