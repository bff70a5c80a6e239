//! Recognises a project's stack from its files, and proposes settings for it. Nothing is run.

mod python;
mod scripts;
mod table;

use std::collections::BTreeSet;

use toml_edit::DocumentMut;

use self::scripts::Scripts;
use self::table::{CONTAINER_FOLDERS, FALLBACK, Gate, MANIFESTS, PRE_COMMIT, Runner};
use self::table::{SERVICES, STACKS, Service, Sign, Stack};
use super::registries::Registry;
use super::settings::project_file;
use super::{Allowance, Project, Settings, keys};
use crate::base::{Result, files, text};

/// What a project's files suggest, less what its settings have already.
#[derive(Default)]
#[doc(hidden)]
pub struct Detected {
    /// The names of the stacks that were found.
    pub stacks: Vec<&'static str>,
    /// The settings to add.
    pub suggestions: Vec<Suggestion>,
    /// What only a person can do.
    pub notes: Vec<String>,
}

/// One setting that a project seems to need.
#[derive(Clone, PartialEq)]
#[doc(hidden)]
pub enum Suggestion {
    /// A gate's name and command.
    Gate(String, String),
    /// The `setup` command.
    Setup(String),
    /// A registry's name.
    Registry(&'static str),
    /// `merge-method = "squash"`.
    Squash,
}

impl Suggestion {
    /// Writes it to the file that it belongs in, and says what was done.
    pub fn store(&self, project: &Project) -> Result<String> {
        let what = match self {
            Self::Registry(name) => return Allowance::parse(project, name, false)?.store(project),
            Self::Gate(name, command) => {
                project_file::add(project, keys::GATES, Some(name), command)?;
                format!("the gate {name} (`{command}`)")
            }
            Self::Squash => {
                project_file::add(project, keys::MERGE_METHOD, None, "squash")?;
                "merge-method = \"squash\"".into()
            }
            Self::Setup(command) => {
                project_file::add(project, keys::SETUP, None, command)?;
                format!("setup (`{command}`)")
            }
        };
        Ok(format!("Wrote {what} in .praetor/config.toml"))
    }
}

impl Detected {
    /// Looks at the files in the project's own folder.
    pub fn in_project(project: &Project, settings: &Settings) -> Self {
        let mut folder = Folder::new(project);
        let (mut found, mut families) = (Self::default(), BTreeSet::new());
        let (mut gates, mut setups, mut registries) = (Vec::new(), Vec::new(), Vec::new());
        for stack in STACKS {
            if !folder.shows(&stack.sign, stack.runner) || !families.insert(stack.family) {
                continue;
            }
            found.stacks.push(stack.name);
            let before = gates.len();
            folder.add_gates(stack, &mut gates);
            setups.extend(folder.setup(stack).filter(|_| gates.len() > before));
            registries.extend(stack.registry.and_then(Registry::named));
        }
        if folder.has(PRE_COMMIT) && gates.iter().all(|(name, _)| name != "pre-commit") {
            found.notes.push(
                "`pre-commit run --all-files` can be a gate once pre-commit and its hooks are \
                 installed; run `pre-commit install-hooks`, then `praetor init --detect`"
                    .into(),
            );
        }
        gates.retain(|(name, command)| {
            settings.gates().iter().all(|gate| gate.name != *name && gate.command != *command)
        });
        found.suggestions.extend(gates.into_iter().map(|(name, run)| Suggestion::Gate(name, run)));
        if !setups.is_empty() && !settings.is_set(keys::SETUP.name) {
            found.suggestions.push(Suggestion::Setup(setups.join(" && ")));
        }
        registries
            .retain(|it| !it.is_among(settings.list(&keys::ALLOW_HOST), project.environment()));
        found.suggestions.extend(registries.iter().map(|it| Suggestion::Registry(it.name)));
        let declared = settings.services().unwrap_or_default();
        let is_declared =
            |name| declared.iter().any(|it| it.name == name || it.command.contains(name));
        let needed = SERVICES.iter().filter(|it| !is_declared(it.name) && folder.needs(it));
        for Service { name, title, keys, .. } in needed {
            found.notes.push(format!(
                "the tests seem to need {title}. To start one in each sandbox, add this to \
                 .praetor/config.toml:\n[services.{name}]\n{keys}"
            ));
        }
        found
    }
}

/// A project's own folder. A file that cannot be read or parsed counts as empty.
struct Folder<'a> {
    project: &'a Project,
    pyproject: DocumentMut,
    scripts: Scripts,
    /// The scripts that the gates so far run.
    covered: BTreeSet<String>,
}

impl<'a> Folder<'a> {
    fn new(project: &'a Project) -> Self {
        let read = |name| text::read(&project.root().join(name)).unwrap_or_default();
        let pyproject = read("pyproject.toml").parse().unwrap_or_default();
        let scripts = Scripts::parse(&read("package.json"));
        Self { project, pyproject, scripts, covered: BTreeSet::new() }
    }

    fn has(&self, name: &str) -> bool {
        self.project.root().join(name).exists()
    }

    fn read(&self, name: &str) -> String {
        text::read(&self.project.root().join(name)).unwrap_or_default()
    }

    fn shows(&self, sign: &Sign, runner: Runner) -> bool {
        match sign {
            Sign::File(name) => self.has(name),
            Sign::Text(name, text) => self.read(name).contains(text),
            Sign::Pyproject(name) => self.item(name).is_some(),
            Sign::Program(name) => self.project.environment().find_program(name).is_some(),
            Sign::Script(name) => self.scripts.is_unattended(name) && !self.covered.contains(*name),
            Sign::Target(name) => self.has_target(name),
            Sign::Tool(name) => self.has_tool(runner, name),
            Sign::Hooks => self.has_hooks(),
            Sign::Not(sign) => !self.shows(sign, runner),
            Sign::Any(signs) => signs.iter().any(|sign| self.shows(sign, runner)),
            Sign::All(signs) => signs.iter().all(|sign| self.shows(sign, runner)),
        }
    }

    /// Adds a stack's gates, as names and commands. A name that is taken gets the family's too.
    fn add_gates(&mut self, stack: &Stack, gates: &mut Vec<(String, String)>) {
        let mut own = BTreeSet::new();
        for Gate(name, command, sign) in stack.gates {
            if !self.shows(sign, stack.runner) || !own.insert(name) {
                continue;
            }
            let name = match gates.iter().any(|(taken, _)| taken == name) {
                true if stack.family == FALLBACK || stack.family == *name => continue,
                true => format!("{name}-{}", stack.family),
                false => (*name).into(),
            };
            let command = match stack.runner {
                Runner::Direct => (*command).into(),
                Runner::Scripts(run) => {
                    self.covered
                        .extend(self.scripts.reached_from(command).into_iter().map(Into::into));
                    let ci = if self.scripts.needs_ci(command) { "CI=true " } else { "" };
                    format!("{ci}{run} {command}")
                }
                python => self.python_command(python, command),
            };
            gates.push((name, command));
        }
    }

    fn setup(&self, stack: &Stack) -> Option<String> {
        match (&stack.setup, stack.runner) {
            (Some((command, sign)), runner) => self.shows(sign, runner).then(|| (*command).into()),
            (None, runner) => self.python_setup(runner),
        }
    }

    fn has_target(&self, target: &str) -> bool {
        let rules = ["GNUmakefile", "makefile", "Makefile"].map(|name| self.read(name)).join("\n");
        let rules = rules.lines().filter(|line| !line.starts_with(['\t', '#']));
        rules.filter_map(|line| line.split_once(':')).any(|(targets, rest)| {
            let is_variable = rest.starts_with('=') || targets.contains('=');
            !is_variable && targets.split_whitespace().any(|name| name == target)
        })
    }

    /// pre-commit fetches hooks from forges, which tasks cannot reach. Its database holds the
    /// address of each repository that it has, as plain text.
    fn has_hooks(&self) -> bool {
        let environment = self.project.environment();
        let cache = (environment.path("PRE_COMMIT_HOME"))
            .or_else(|| Some(environment.path("XDG_CACHE_HOME")?.join("pre-commit")))
            .or_else(|| Some(environment.path("HOME")?.join(".cache/pre-commit")));
        let database = cache.and_then(|it| files::read_limited(&it.join("db.db"), 1 << 26).ok());
        let (database, settings) = (database.unwrap_or_default(), self.read(PRE_COMMIT));
        let database = String::from_utf8_lossy(&database);
        let mut repositories = settings.lines().filter_map(|line| yaml_value(line, "repo:"));
        self.has(PRE_COMMIT)
            && repositories.all(|it| ["local", "meta"].contains(&it) || database.contains(it))
    }

    /// Whether the project uses a server.
    fn needs(&self, service: &Service) -> bool {
        let is_named_in = |text: &str| {
            let mut words = text.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c));
            words.any(|word| service.words.contains(&word))
        };
        let folders = CONTAINER_FOLDERS.iter().map(|name| self.project.root().join(name));
        let mut containers = (folders.flat_map(|folder| files::list(&folder)))
            .filter(|path| path.extension().is_some_and(|end| end == "yml" || end == "yaml"))
            .filter_map(|path| text::read(&path).ok());
        let has_image = |yaml: String| {
            yaml.lines().filter_map(|line| yaml_value(line, "image:")).any(is_named_in)
        };
        containers.any(has_image) || MANIFESTS.iter().any(|it| is_named_in(&self.read(it)))
    }
}

/// The value on a line of YAML that has this key.
fn yaml_value<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let value = line.trim_start_matches([' ', '-']).strip_prefix(key)?.split_whitespace().next()?;
    Some(value.trim_matches(['"', '\'']))
}
