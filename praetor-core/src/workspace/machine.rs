//! This machine as one command uses it: the project, its repository, and the user's toolchains.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use praetor_sandbox::Upstream;
use praetor_turn::{Cancel, Launcher};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::CheckoutCache;
use super::check_slots::CheckSlots;
use super::confine::{Confined, FailedInstalls, Toolchains};
use super::shortage::Shortages;
use crate::base::{Cannot, Error, Result, files, locked};
use crate::config::prompts::Prompts;
use crate::config::registries::Registry;
use crate::config::{FOLDER, Project, Settings, keys, registries};
use crate::git::{self, Repo};

/// This machine's system and processor.
pub(crate) fn platform() -> String {
    format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH)
}

/// What is looked up on the host once, and kept for as long as the runtime lives.
#[derive(Default)]
pub(crate) struct HostCache {
    toolchains: OnceLock<Toolchains>,
    upstream: OnceLock<Upstream>,
}

/// Lasts for one command. Its methods block, and run on the command's own threads.
pub(crate) struct Machine {
    project: Project,
    pub(crate) settings: Settings,
    pub(crate) cancel: Cancel,
    pub(crate) checkout: CheckoutCache,
    pub(crate) check_slots: CheckSlots,
    host_cache: Arc<HostCache>,
    handle: Handle,
    repo: OnceLock<Result<Repo>>,
    prompts: OnceLock<Result<Prompts>>,
    base: OnceLock<Result<String>>,
    checked_out: OnceLock<String>,
    remarks: Mutex<BTreeSet<String>>,
    /// The versions of `CLAUDE.md` in the history, once they were needed.
    pub(crate) earlier_instructions: OnceLock<Vec<String>>,
    pub(crate) shortages: Shortages,
    pub(super) failed_installs: FailedInstalls,
}

impl Machine {
    /// Call this within a tokio runtime, on which agents and sandboxes will run.
    pub(crate) fn new(
        project: Project,
        settings: Settings,
        cancel: Cancel,
        host_cache: Arc<HostCache>,
    ) -> Self {
        Self {
            project,
            check_slots: CheckSlots::new(settings.count(&keys::MAX_PARALLEL_CHECKS)),
            settings,
            cancel,
            checkout: CheckoutCache::default(),
            host_cache,
            handle: Handle::current(),
            repo: OnceLock::new(),
            prompts: OnceLock::new(),
            base: OnceLock::new(),
            checked_out: OnceLock::new(),
            remarks: Mutex::default(),
            earlier_instructions: OnceLock::new(),
            shortages: Shortages::default(),
            failed_installs: FailedInstalls::default(),
        }
    }

    pub(crate) fn project(&self) -> &Project {
        &self.project
    }

    /// True the first time that it is asked about a subject, so that a remark is made once.
    pub(crate) fn is_first_mention(&self, subject: &str) -> bool {
        locked(&self.remarks).insert(subject.into())
    }

    pub(crate) fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        self.handle.block_on(future)
    }

    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
        self.handle.spawn(work)
    }

    pub(crate) fn repo(&self) -> Result<&Repo> {
        let open = || {
            let project = self.project();
            project.check_folders()?;
            project.create_state()?;
            let home = project.home().canonicalize()?;
            match home.strip_prefix(project.checkout()) {
                Ok(inside) if !inside.iter().any(|part| part == FOLDER) => Err(Error::invalid(
                    format!("the praetor home {} lies inside the project", home.display()),
                )
                .with_hint("point PRAETOR_HOME at a folder outside it")),
                _ => {
                    let repo = Repo::open(project)?;
                    let users = repo.git().filter(|_| !project.is_replica());
                    users.map(|git| git::check_repository(project, git)).transpose()?;
                    Ok(repo)
                }
            }
        };
        self.repo.get_or_init(open).as_ref().map_err(Error::clone)
    }

    /// What tasks will not see, or will see besides the project, because of how repositories nest.
    pub(crate) fn layout_warnings(&self) -> Result<Vec<Error>> {
        self.repo()?.git().map_or(Ok(Vec::new()), |git| git::layout_warnings(self.project(), git))
    }

    pub(crate) fn prompts(&self) -> Result<&Prompts> {
        self.prompts.get_or_init(|| Prompts::load(self.project())).as_ref().map_err(Error::clone)
    }

    /// The name of the base branch.
    pub(crate) fn base(&self) -> Result<String> {
        let choose =
            || self.repo()?.require_git()?.choose_base(self.settings.text(&keys::BASE_BRANCH));
        self.base.get_or_init(choose).clone()
    }

    /// What git in a sandbox calls the branch when work starts from the checkout.
    pub(crate) fn checked_out(&self) -> &str {
        let current = || self.repo().ok()?.git()?.current_branch().ok()?;
        self.checked_out.get_or_init(|| current().unwrap_or_else(|| "main".into()))
    }

    pub(crate) fn toolchains(&self) -> &Toolchains {
        self.host_cache.toolchains.get_or_init(|| Toolchains::find(self.project()))
    }

    /// The hosts that tasks may reach, with those of each registry that `allow-host` names.
    pub(crate) fn allowed_hosts(&self) -> Vec<String> {
        registries::expand(self.settings.list(&keys::ALLOW_HOST), self.project().environment())
    }

    /// Whether tasks may reach the registry with this name, or the user's mirror of it.
    pub(crate) fn allows_registry(&self, name: &str) -> bool {
        let listed = self.settings.list(&keys::ALLOW_HOST);
        Registry::named(name).is_some_and(|it| it.is_among(listed, self.project().environment()))
    }

    /// Whether sandboxes can reach no host at all.
    pub(super) fn is_offline(&self) -> bool {
        self.settings.text(&keys::SANDBOX) != Some("off")
            && self.settings.list(&keys::ALLOW_HOST).is_empty()
    }

    pub(crate) fn upstream(&self) -> &Upstream {
        let var = |name: &str| Some(self.project().environment().var(name)?.to_str()?.to_owned());
        self.host_cache.upstream.get_or_init(|| Upstream::from_vars(var))
    }

    /// The user's side of the boundary, in the given folder.
    pub(crate) fn host(&self, folder: PathBuf) -> Confined {
        Confined::on_host(self.project().environment(), self.upstream(), folder)
    }

    /// A folder of the user's own, for as long as the result is kept.
    pub(crate) fn scratch(&self) -> Result<tempfile::TempDir> {
        let parent = self.project().state("git/scratch");
        self.project().create_state().and_then(|()| files::create_folder(&parent))?;
        tempfile::tempdir_in(&parent).cannot_at("create a folder in", &parent)
    }

    /// Asks something of the host, in an empty folder. Whatever that starts has ended on return.
    pub(crate) fn ask_host<T>(&self, question: impl AsyncFnOnce(&dyn Launcher) -> T) -> Result<T> {
        let folder = self.scratch()?;
        let host = self.host(folder.path().to_owned());
        let answer = self.wait(question(&host));
        self.wait(host.stop()).map(|()| answer)
    }
}
