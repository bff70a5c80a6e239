//! `praetor init`: a queue, and what the user's coding agents need in order to drive praetor.

mod codex;
mod detect;
mod installer;
mod mcp_entry;

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use praetor_core::{Project, Result};

use self::installer::Installer;
use crate::exit::Exit;
use crate::terminal::{self, say};
use crate::wiring::Wiring;
use crate::{locate, menu};

#[derive(Args)]
pub(crate) struct Init {
    /// The agents to set up, separated by commas; by default, those with a folder here
    #[arg(long, value_name = "NAMES", value_delimiter = ',', ignore_case = true)]
    agents: Vec<Client>,
    /// Install no agent commands and no MCP entries
    #[arg(long, conflicts_with_all = ["agents", "no_queue"])]
    no_agents: bool,
    /// Write the gates, `setup`, registries and merge method that suit the project, without asking
    #[arg(long, conflicts_with = "no_queue")]
    detect: bool,
    /// Create no task queue
    #[arg(long)]
    no_queue: bool,
    /// Replace praetor's own commands and MCP entries where they differ
    #[arg(long)]
    force: bool,
}

/// An agent that a person works with in the checkout.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Client {
    Claude,
    Cursor,
    Codex,
}

impl Client {
    fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Cursor => "cursor",
            Self::Codex => "codex",
        }
    }
}

macro_rules! commands {
    ($($name:literal),*) => {
        &[$((concat!("praetor-", $name, ".md"), include_str!(concat!("commands/", $name, ".md")))),*]
    };
}

/// What an editor replaces with the folder that it has open.
const EDITOR_FOLDER: &str = "${workspaceFolder}";

const COMMANDS: &[(&str, &str)] =
    commands!("plan-create", "plan-run", "review-task", "doctor", "diagnose", "workflow");

pub(crate) async fn execute(wiring: &Wiring, project: Project, init: Init) -> Result<Exit> {
    let clients = match init.agents {
        _ if init.no_agents => Vec::new(),
        named if named.is_empty() => choose(project.checkout())?,
        named => named,
    };
    if !init.no_queue {
        let runtime = wiring.runtime(project.clone(), &[])?;
        runtime.init()?;
        say(format!("Initialized .praetor/ in {}", project.root().display()))?;
        detect::propose(&runtime, init.detect).await?;
        runtime.outside_warnings().await?.iter().for_each(terminal::warn);
    }
    if clients.is_empty() {
        return Ok(Exit::SUCCESS);
    }
    let installer = Installer { top: project.checkout(), force: init.force };
    let served = locate::project_in(project.environment(), None)?;
    let mut outcomes = Vec::new();
    let program = wiring.program_name();
    for (name, text) in COMMANDS {
        let text = text.replace("`praetor ", &format!("`{program} "));
        outcomes.push(installer.file(&format!(".agents/commands/{name}"), &text));
        if clients.contains(&Client::Codex) {
            outcomes.push(codex::install_skill(&installer, name, &text));
        }
    }
    for client in clients.iter().filter(|client| **client != Client::Codex) {
        let link = format!(".{}/commands", client.name());
        outcomes.push(installer.link(&link, "../.agents/commands"));
    }
    let registries = [
        (true, ".mcp.json", "mcpServers", "."),
        (clients.contains(&Client::Cursor), ".cursor/mcp.json", "mcpServers", EDITOR_FOLDER),
        (installer.top.join(".vscode").is_dir(), ".vscode/mcp.json", "servers", EDITOR_FOLDER),
    ];
    // These files get committed, so they name the project from the top of the checkout.
    let within = served.root().strip_prefix(installer.top).unwrap_or(Path::new(""));
    for (_, name, table, top) in registries.into_iter().filter(|(wanted, ..)| *wanted) {
        let folder: PathBuf = Path::new(top).join(within).components().collect();
        outcomes.push(mcp_entry::register(&installer, name, table, &program, &folder));
    }
    if clients.contains(&Client::Codex) {
        let folder: PathBuf = Path::new(".").join(within).components().collect();
        outcomes.push(codex::register(&installer, &program, &folder));
    }
    let mut exit = Exit::SUCCESS;
    for outcome in outcomes {
        match outcome {
            Ok(line) => say(line)?,
            Err(error) => {
                terminal::report(&error);
                exit = Exit::ERROR;
            }
        }
    }
    if !init.no_queue {
        terminal::note("the files for agents are optional: `praetor init --no-agents` writes none");
    }
    Ok(exit)
}

/// Chooses the clients that have a folder in the checkout, or all if none has. On a terminal, the
/// user is asked, with that as the default.
fn choose(top: &Path) -> Result<Vec<Client>> {
    let all = Client::value_variants();
    let has_folder = |client: &Client| top.join(format!(".{}", client.name())).is_dir();
    let mut found: Vec<_> = all.iter().copied().filter(has_folder).collect();
    if found.is_empty() {
        found = all.into();
    }
    if !menu::is_interactive() {
        return Ok(found);
    }
    let names = |clients: &[Client]| clients.iter().map(|client| client.name()).collect::<Vec<_>>();
    let question = "Which agents should get praetor's commands and tools?";
    let chosen = menu::choose(question, &names(all), &names(&found))?;
    Ok(chosen.iter().filter_map(|name| Client::from_str(name, true).ok()).collect())
}
