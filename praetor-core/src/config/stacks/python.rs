//! Where a Python project's tools come from, and the command that starts each.

use toml_edit::{Item, Value};

use super::Folder;
use super::table::Runner;
use crate::base::files;
use crate::base::text::shell_word;

const ENVIRONMENTS: [&str; 2] = [".venv", "venv"];

#[rustfmt::skip]
const REQUIREMENTS: &[&str] = &[
    "requirements.txt", "requirements-dev.txt", "requirements_dev.txt", "dev-requirements.txt",
    "requirements-test.txt", "test-requirements.txt", "requirements/test.txt", "requirements/dev.txt",
];

impl Folder<'_> {
    /// The checkout's virtual environment.
    fn environment(&self) -> Option<&'static str> {
        ENVIRONMENTS.into_iter().find(|name| self.has(&format!("{name}/pyvenv.cfg")))
    }

    /// Whether the environment that `runner` uses has a tool, or will have once it is installed.
    pub(super) fn has_tool(&self, runner: Runner, tool: &str) -> bool {
        let is_locked = |lock| self.read(lock).contains(&format!("\nname = \"{tool}\"\n"));
        let is_installed =
            self.environment().is_some_and(|it| self.has(&format!("{it}/bin/{tool}")));
        match runner {
            Runner::Uv => is_installed || is_locked("uv.lock"),
            Runner::Poetry => {
                let is_listed = self.read("pyproject.toml").contains(&format!("\n{tool} ="));
                is_installed || is_locked("poetry.lock") || is_listed
            }
            _ if self.environment().is_some() => is_installed,
            _ => tool == "pytest" || self.requirements().iter().any(|it| names(it, tool)),
        }
    }

    pub(super) fn python_command(&self, runner: Runner, command: &str) -> String {
        let tool = command.split(' ').next().unwrap_or_default();
        let workers = self.workers(runner).filter(|_| tool == "pytest");
        let command =
            workers.map_or_else(|| command.into(), |count| format!("{command} -n {count}"));
        match runner {
            Runner::Uv => format!("uv run --frozen {}{command}", self.uv_selection(tool)),
            Runner::Poetry => format!("poetry run {command}"),
            _ => {
                // As a module, pytest finds packages in the project's folder that are not installed.
                let module = if tool == "pytest" { "python -m " } else { "" };
                format!("{}/bin/{module}{command}", self.environment().unwrap_or(ENVIRONMENTS[0]))
            }
        }
    }

    /// How many workers tox gives pytest, if the plugin for that will be there. A suite that is only
    /// ever run so may be slow, or fail, in one process.
    fn workers(&self, runner: Runner) -> Option<String> {
        let has_plugin = match self.environment() {
            Some(name) => {
                let mut libraries =
                    files::list(&self.project.root().join(name).join("lib")).into_iter();
                libraries.any(|library| library.join("site-packages/xdist").is_dir())
            }
            None => {
                runner == Runner::Pip
                    && self.requirements().iter().any(|it| names(it, "pytest-xdist"))
            }
        };
        let commands = self.tox_setting("commands");
        let words =
            commands.iter().flat_map(|line| line.split_once("pytest ")).next()?.1.split(' ');
        let count = words.skip_while(|word| *word != "-n").nth(1)?;
        (has_plugin && (count == "auto" || count.parse::<u8>().is_ok())).then(|| count.into())
    }

    /// The lines of a setting that tox has for every environment.
    fn tox_setting(&self, key: &str) -> Vec<String> {
        let settings = format!("\n{}\n{}", self.read("tox.ini"), self.read("setup.cfg"));
        let section = settings.split("\n[").find(|section| section.starts_with("testenv]"));
        let start = format!("\n{key}");
        let mut rests = section.into_iter().flat_map(|it| {
            it.match_indices(&start).map(move |(at, found)| &it[at + found.len()..])
        });
        let value = rests.find_map(|rest| rest.trim_start_matches(' ').strip_prefix('='));
        let lines = value.into_iter().flat_map(|value| value.lines().enumerate());
        let lines = lines.take_while(|(at, line)| *at == 0 || line.starts_with([' ', '\t']));
        lines.map(|(_, line)| line.trim().into()).collect()
    }

    /// The command that makes an environment, if the checkout has none to show.
    pub(super) fn python_setup(&self, runner: Runner) -> Option<String> {
        if self.environment().is_some() {
            return None;
        }
        if runner != Runner::Pip {
            return (runner == Runner::Poetry).then(|| "poetry install --no-interaction".into());
        }
        let mut words = Vec::new();
        if self.has("setup.py") || self.item("project").is_some() {
            let extra = self.for_tests("project.optional-dependencies");
            words.extend(["-e".into(), extra.map_or(".".into(), |(name, _)| format!(".[{name}]"))]);
        }
        for file in REQUIREMENTS.iter().filter(|file| self.has(file)) {
            words.extend(["-r".into(), (*file).into()]);
        }
        words.extend(self.test_requirements());
        if !self.requirements().iter().any(|it| names(it, "pytest")) {
            words.push("pytest".into());
        }
        let words: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
        Some(format!("python3 -m venv .venv && .venv/bin/pip install -q {}", words.join(" ")))
    }

    /// What [`Folder::python_setup`] installs by name.
    fn requirements(&self) -> Vec<String> {
        let files: String = REQUIREMENTS.iter().map(|file| self.read(file) + "\n").collect();
        let extra = self.for_tests("project.optional-dependencies");
        let listed = files.lines().map(Into::into).chain(extra.into_iter().flat_map(|(_, it)| it));
        listed.chain(self.test_requirements()).collect()
    }

    /// The dependency group for tests, or else what tox installs in every environment.
    fn test_requirements(&self) -> Vec<String> {
        if let Some((_, group)) = self.for_tests("dependency-groups") {
            return group;
        }
        let mut lines = self.tox_setting("deps");
        lines.retain(|it| it.starts_with(char::is_alphanumeric) && !it.contains([':', '{', '#']));
        lines
    }

    /// The flag that makes uv install a tool, if it would not by default.
    fn uv_selection(&self, tool: &str) -> String {
        let defaults = self.item("tool.uv.default-groups");
        let is_default = |name: &str| match defaults {
            Some(listed) => {
                listed.as_str() == Some("all") || strings(listed).contains(&name.into())
            }
            None => name == "dev",
        };
        let groups: Vec<_> = self.lists("dependency-groups", tool).map(|(name, _)| name).collect();
        let extra = self.lists("project.optional-dependencies", tool).next();
        let always = self.item("project.dependencies").map(strings).unwrap_or_default();
        match (groups.first(), extra) {
            _ if always.iter().any(|requirement| names(requirement, tool)) => String::new(),
            _ if groups.iter().any(|name| is_default(name)) => String::new(),
            (Some(group), _) => format!("--group {} ", shell_word(group)),
            (None, Some((extra, _))) => format!("--extra {} ", shell_word(extra)),
            (None, None) => String::new(),
        }
    }

    /// The list in a table of `pyproject.toml` that has pytest, or else the one named for tests.
    fn for_tests(&self, table: &str) -> Option<(&str, Vec<String>)> {
        let named = |name| Some((name, strings(self.item(table)?.get(name)?)));
        let with_pytest = self.lists(table, "pytest").next();
        with_pytest.or_else(|| ["test", "tests", "testing"].into_iter().find_map(named))
    }

    /// The lists of requirements in a table of `pyproject.toml` that have a tool. Those named for
    /// tests come first.
    fn lists(&self, table: &str, tool: &str) -> impl Iterator<Item = (&str, Vec<String>)> {
        let lists =
            self.item(table).and_then(Item::as_table_like).into_iter().flat_map(|it| it.iter());
        let mut lists: Vec<_> = lists.map(|(name, list)| (name, strings(list))).collect();
        lists.retain(|(_, list)| list.iter().any(|requirement| names(requirement, tool)));
        lists.sort_by_key(|(name, _)| !name.starts_with("test"));
        lists.into_iter()
    }

    /// The item of `pyproject.toml` with this dotted name.
    pub(super) fn item(&self, name: &str) -> Option<&Item> {
        name.split('.').try_fold(self.pyproject.as_item(), |table, key| table.get(key))
    }
}

fn strings(list: &Item) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(Into::into).collect()
}

/// Whether a requirement such as `pytest>=8` is for this package.
fn names(requirement: &str, package: &str) -> bool {
    let mut parts = requirement.trim().split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c));
    parts.next().is_some_and(|name| name.eq_ignore_ascii_case(package))
}
