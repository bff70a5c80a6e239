//! What one command works with.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use praetor_sandbox::Upstream;
use praetor_turn::{Cancel, Launcher};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::Shared;
use crate::agent_pool::AgentPool;
use crate::confine::{Confined, Toolchains};
use crate::git::Repo;
use crate::project::FOLDER;
use crate::prompts::Prompts;
use crate::settings::keys;
use crate::store::Store;
use crate::workflow::Journals;
use crate::workspace::CheckoutCache;
use crate::{Error, Project, Result, Settings};

/// What lasts for one command. Its methods block, and run on threads of the command's own.
pub(crate) struct Context {
    pub(crate) shared: Arc<Shared>,
    pub(crate) settings: Settings,
    pub(crate) cancel: Cancel,
    handle: Handle,
    repo: OnceLock<Result<Repo>>,
    pub(crate) checkout: CheckoutCache,
    pub(crate) agent_pool: AgentPool,
    prompts: OnceLock<Result<Prompts>>,
    pub(crate) journals: Journals,
    /// Set for a dry run, whose tasks leave no events.
    pub(crate) is_dry_run: bool,
    /// Whether a result has landed since the last push.
    pub(crate) has_landed: AtomicBool,
    base: OnceLock<Result<String>>,
    checked_out: OnceLock<String>,
}

impl Context {
    pub(super) fn new(shared: Arc<Shared>, settings: Settings) -> Self {
        Self {
            cancel: shared.cancel.child(),
            shared,
            settings,
            handle: Handle::current(),
            repo: OnceLock::new(),
            checkout: CheckoutCache::default(),
            agent_pool: AgentPool::default(),
            prompts: OnceLock::new(),
            journals: Journals::default(),
            is_dry_run: false,
            has_landed: AtomicBool::new(false),
            base: OnceLock::new(),
            checked_out: OnceLock::new(),
        }
    }

    pub(crate) fn project(&self) -> &Project {
        &self.shared.project
    }

    pub(crate) fn store(&self) -> &Store {
        &self.shared.store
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
                    repo.git().map(|git| project.check_repository(git)).transpose()?;
                    Ok(repo)
                }
            }
        };
        self.repo.get_or_init(open).as_ref().map_err(Error::clone)
    }

    /// What tasks will not see, or will see besides the project, because of how repositories nest.
    pub(crate) fn layout_warnings(&self) -> Result<Vec<Error>> {
        self.repo()?.git().map_or(Ok(Vec::new()), |git| self.project().layout_warnings(git))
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
        self.shared.toolchains.get_or_init(|| Toolchains::find(self.project()))
    }

    pub(crate) fn upstream(&self) -> &Upstream {
        let var = |name: &str| Some(self.project().environment().var(name)?.to_str()?.to_owned());
        self.shared.upstream.get_or_init(|| Upstream::from_vars(var))
    }

    /// The user's side of the boundary, in the given folder.
    pub(crate) fn host(&self, folder: PathBuf) -> Confined {
        Confined::on_host(self.project().environment(), self.upstream(), folder)
    }

    /// A folder of the user's own, for as long as the result is kept.
    pub(crate) fn scratch(&self) -> Result<tempfile::TempDir> {
        use crate::error::Context as _;
        let parent = self.project().state("git/scratch");
        self.project().create_state().and_then(|()| crate::files::create_folder(&parent))?;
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
