//! Runs the `git` program on the host.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use praetor_turn::countdown::Countdown;
use praetor_turn::{Cancel, Urgency};
use rustix::process::{Pid, Signal, kill_process_group};

use super::pool::Pool;
use super::transaction::RefUpdater;
use crate::base::{Cannot, Error, ErrorKind, Result, files};
use crate::config::Environment;
use crate::model::Id;

const OLDEST: (u32, u32) = (2, 34);

/// Variables that point git at another repository, as they do when praetor is started by a hook.
const REPOSITORY_VARIABLES: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_GLOB_PATHSPECS",
    "GIT_INDEX_FILE",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NAMESPACE",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_WORK_TREE",
];

/// The settings that hold a command, by how their key starts and ends.
const COMMANDS: &[(&str, &str)] = &[
    ("core.", "fsmonitor"),
    ("core.", "sshcommand"),
    ("credential.", "helper"),
    ("diff.", "command"),
    ("diff.", "external"),
    ("diff.", "textconv"),
    ("filter.", "clean"),
    ("filter.", "process"),
    ("filter.", "smudge"),
    ("gpg.", "program"),
    ("merge.", "driver"),
];

/// What git prints, without the system's reason, when a file that it has just made takes no data.
/// The disk may have room again by the time that anyone looks.
const FAILED_WRITES: &[&str] = &[
    "couldn't write '",
    "unable to write new index file",
    "unable to write new_index file",
    "transaction prepare: I/O error",
    "transaction failure: I/O error",
];

/// The user's `git`, and the variables that it gets.
#[derive(Clone)]
pub(super) struct Program {
    path: PathBuf,
    vars: Vec<(OsString, OsString)>,
    /// Git's major and minor version, if it printed one.
    version: Option<(u32, u32)>,
}

impl Program {
    /// Finds the `git` on `PATH`, if there is one.
    pub(super) fn find(environment: &Environment) -> Result<Option<Self>> {
        let Some(path) = environment.find_program("git") else { return Ok(None) };
        let vars = environment
            .vars()
            .iter()
            .filter(|(name, _)| !REPOSITORY_VARIABLES.iter().any(|r| name == r));
        let vars = vars.map(|(name, value)| (name.clone(), value.clone())).collect();
        let mut program = Self { path, vars, version: None };
        let version = program.call(Path::new("/")).arg("version").text()?;
        let mut numbers = version.split([' ', '.']).filter_map(|part| part.parse::<u32>().ok());
        program.version = numbers.next().zip(numbers.next());
        if program.is_older_than(OLDEST) {
            return Err(Error::unavailable(format!("{version} is too old"))
                .with_hint("install git 2.34 or newer"));
        }
        Ok(Some(program))
    }

    pub(super) fn is_older_than(&self, version: (u32, u32)) -> bool {
        self.version.is_some_and(|found| found < version)
    }

    /// The same program, with `settings` in place of the system's, the user's and the environment's.
    pub(super) fn with_only(mut self, settings: Vec<(String, OsString)>) -> Self {
        self.vars.retain(|(name, _)| {
            !name.as_bytes().starts_with(b"GIT_")
                || name == "GIT_EXEC_PATH"
                || name == "GIT_ATTR_NOSYSTEM"
        });
        self.vars.extend([
            ("GIT_CONFIG_NOSYSTEM".into(), "1".into()),
            ("GIT_CONFIG_GLOBAL".into(), "/dev/null".into()),
            ("GIT_CONFIG_COUNT".into(), settings.len().to_string().into()),
        ]);
        for (number, (key, value)) in settings.into_iter().enumerate() {
            self.vars.push((format!("GIT_CONFIG_KEY_{number}").into(), key.into()));
            self.vars.push((format!("GIT_CONFIG_VALUE_{number}").into(), value));
        }
        self
    }

    pub(super) fn call(&self, folder: &Path) -> Call {
        let mut command = Command::new(&self.path);
        command.env_clear().envs(self.vars.iter().map(|(name, value)| (name, value)));
        command.envs([
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("LANGUAGE", "C"),
        ]);
        // In a group of its own, a Ctrl-C meant for praetor cannot stop git halfway.
        command.current_dir(folder).process_group(0);
        Call { command, input: Vec::new(), limit: None, cancel: None }
    }
}

/// The user's repository, reached through their own git and its configuration.
pub(crate) struct Git {
    pub(super) program: Program,
    pub(crate) checkout: PathBuf,
    /// This checkout's own git folder.
    pub(crate) own_folder: PathBuf,
    /// The git folder that linked worktrees share.
    pub(crate) common_folder: PathBuf,
    /// The paths in the checkout that the configuration includes, or names in a command.
    pub(crate) obeyed: Vec<PathBuf>,
    config: HashMap<String, String>,
    pub(super) ref_updaters: Pool<RefUpdater>,
}

impl Git {
    pub(crate) fn open(environment: &Environment, checkout: &Path) -> Result<Self> {
        let program = Program::find(environment)?.ok_or_else(|| {
            Error::unavailable("this is a git repository, but git is not on PATH")
                .with_hint("install git 2.34 or newer")
        })?;
        let mut git = Self {
            program,
            checkout: checkout.to_owned(),
            own_folder: PathBuf::new(),
            common_folder: PathBuf::new(),
            obeyed: Vec::new(),
            config: HashMap::new(),
            ref_updaters: Pool::default(),
        };
        let asked = ["rev-parse", "--show-object-format", "--git-dir", "--git-common-dir"];
        let answers = git.call(asked).run()?;
        let mut answers = answers.split(|&byte| byte == b'\n').map(OsStr::from_bytes);
        if let Some(format) = answers.next().filter(|format| *format != "sha1") {
            let name = if format == "sha256" { "SHA-256".into() } else { format.to_string_lossy() };
            return Err(Error::unavailable(format!("{name} repositories are not supported"))
                .with_hint("praetor needs a repository with SHA-1 object ids"));
        }
        git.own_folder = checkout.join(answers.next().unwrap_or_default());
        git.common_folder = checkout.join(answers.next().unwrap_or_default());
        let listing = git.call_with_hooks(["config", "--list", "-z"]).run()?;
        for entry in String::from_utf8_lossy(&listing).split_terminator('\0') {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            git.config.insert(key.into(), value.into());
            git.obeyed.extend(git.named_by(environment, key, value));
        }
        git.obeyed.sort();
        git.obeyed.dedup();
        Ok(git)
    }

    /// The paths in the checkout that one setting makes git read or run.
    fn named_by(&self, environment: &Environment, key: &str, value: &str) -> Vec<PathBuf> {
        let is = |(start, end): &(&str, &str)| key.starts_with(start) && key.ends_with(end);
        let mut named = Vec::new();
        if is(&("include", ".path")) {
            named.push(environment.expand(value, &self.common_folder));
        } else if COMMANDS.iter().any(is) {
            let words = value.split(|c: char| c.is_whitespace() || "\"'`()<>|&;=!".contains(c));
            // The second form is what follows `$(git rev-parse --show-toplevel)`.
            let words = words.flat_map(|word| [word, word.trim_start_matches('/')]);
            let paths = words.map(|word| environment.expand(word, &self.checkout));
            named.extend(paths.filter(|path| path.is_file()));
        }
        let with_targets = named
            .iter()
            .flat_map(|path| path.canonicalize().into_iter().chain([files::normalized(path)]));
        with_targets
            .filter_map(|path| Some(path.strip_prefix(&self.checkout).ok()?.into()))
            .collect()
    }

    /// A value of the user's configuration. Section and name are in lower case.
    pub(crate) fn config(&self, key: &str) -> Option<&str> {
        self.config.get(key).map(String::as_str)
    }

    pub(super) fn config_is_on(&self, key: &str) -> bool {
        self.config(key).and_then(crate::config::switch).unwrap_or(false)
    }

    /// Whether ignore rules match names in either case.
    pub(crate) fn ignores_case(&self) -> bool {
        self.config_is_on("core.ignorecase")
    }

    pub(super) fn config_keys(&self) -> impl Iterator<Item = &str> {
        self.config.keys().map(String::as_str)
    }

    /// In a partial clone, the remote that has what is missing.
    pub(crate) fn promisor(&self) -> Option<&str> {
        let mut switches = self.config_keys().filter(|key| self.config_is_on(key));
        let remote =
            switches.find_map(|key| key.strip_prefix("remote.")?.strip_suffix(".promisor"));
        remote.or(self.config("extensions.partialclone"))
    }

    /// A git command that runs no hook and no file system monitor. Either could be, or could call,
    /// a file that a task wrote.
    pub(crate) fn call(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Call {
        let guards = ["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor="];
        self.call_with_hooks(guards).args(args)
    }

    fn call_with_hooks(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Call {
        self.program.call(&self.checkout).args(args)
    }
}

/// The error for a git command that has failed with this output.
pub(super) fn failure(command: &str, stderr: &[u8]) -> Error {
    let message = format!("git {command} failed: {}", String::from_utf8_lossy(stderr).trim());
    match FAILED_WRITES.iter().any(|words| message.contains(words)) {
        true => Error::new(ErrorKind::DiskFull, message),
        false => Error::host(message),
    }
}

/// One run of git, being put together.
#[must_use]
pub(crate) struct Call {
    command: Command,
    input: Vec<u8>,
    limit: Option<Duration>,
    cancel: Option<Cancel>,
}

impl Call {
    pub(crate) fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub(crate) fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Adds settings through the environment, after any that the user has there.
    pub(super) fn config(mut self, settings: &[(String, String)]) -> Self {
        let known = self.command.get_envs().find(|(name, _)| *name == "GIT_CONFIG_COUNT");
        let first: usize = known.and_then(|(_, count)| count?.to_str()?.parse().ok()).unwrap_or(0);
        for (number, (key, value)) in (first..).zip(settings) {
            self.command.env(format!("GIT_CONFIG_KEY_{number}"), key);
            self.command.env(format!("GIT_CONFIG_VALUE_{number}"), value);
            self.command.env("GIT_CONFIG_COUNT", (number + 1).to_string());
        }
        self
    }

    pub(crate) fn in_folder(mut self, folder: &Path) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub(crate) fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    /// Gives `paths` on stdin, as `-z --stdin` reads them.
    pub(crate) fn paths(self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let ended = |path: &Path| [path.as_os_str().as_bytes(), b"\0"].concat();
        self.input(paths.into_iter().flat_map(|path| ended(path.as_ref())).collect::<Vec<_>>())
    }

    /// Kills git, and what it started, after this long.
    pub(crate) fn within(self, limit: Option<Duration>) -> Self {
        Self { limit, ..self }
    }

    /// Ends a command that has a time limit early, once the run is to stop at once.
    pub(super) fn unless(self, cancel: Option<Cancel>) -> Self {
        Self { cancel, ..self }
    }

    pub(super) fn spawn(&mut self) -> Result<Child> {
        let piped =
            self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        piped.spawn().cannot("start git")
    }

    /// Runs the command, and returns its output whatever its exit code.
    pub(crate) fn output(&mut self) -> Result<Output> {
        let input = Arc::new(std::mem::take(&mut self.input));
        let output = self.output_for(Arc::clone(&input))?;
        // Ctrl-C reaches git only in the instant before it has a process group of its own. It has
        // done nothing by then, and the run needs it to wind down.
        let was_hit = output.status.signal() == Some(Signal::INT.as_raw());
        if was_hit { self.output_for(input) } else { Ok(output) }
    }

    fn output_for(&mut self, input: Arc<Vec<u8>>) -> Result<Output> {
        let mut child = self.spawn()?;
        let stdin = child.stdin.take();
        let fits_the_pipe = input.len() <= 4096;
        // If git stops reading, its exit code says why.
        let feed = move || drop(stdin.map(|mut stdin| stdin.write_all(&input)));
        if fits_the_pipe {
            feed();
        } else {
            std::thread::Builder::new().spawn(feed).cannot("start a thread")?;
        }
        let Some(limit) = self.limit else { return child.wait_with_output().cannot("run git") };
        let (group, (finished, outcome)) = (Pid::from_child(&child), mpsc::channel());
        let wait = move || drop(finished.send(child.wait_with_output()));
        std::thread::Builder::new().spawn(wait).cannot("start a thread")?;
        let mut left = Countdown::new(limit);
        let is_cancelled = || self.cancel.as_ref().is_some_and(|it| it.is(Urgency::NextPhase));
        let output = loop {
            match outcome.recv_timeout(Duration::from_millis(25)) {
                Err(mpsc::RecvTimeoutError::Timeout) if !left.is_over() && !is_cancelled() => {}
                ended => break ended,
            }
        };
        let Ok(output) = output else {
            // Git removes its lock files on the first of these.
            let _ = kill_process_group(group, Signal::TERM);
            let _ = outcome.recv_timeout(Duration::from_millis(250));
            let _ = kill_process_group(group, Signal::KILL);
            return Err(Error::host(match is_cancelled() {
                true => format!("git {} was interrupted", self.name()),
                false => format!("git {} did not finish within {limit:?}", self.name()),
            }));
        };
        output.cannot("run git")
    }

    /// Runs the command, and returns its stdout if it succeeds.
    pub(crate) fn run(mut self) -> Result<Vec<u8>> {
        let output = self.output()?;
        if output.status.success() { Ok(output.stdout) } else { Err(self.failure(&output)) }
    }

    /// Runs the command between two files, for data that may not fit in memory.
    pub(super) fn between(mut self, from: impl Into<Stdio>, to: impl Into<Stdio>) -> Result<()> {
        let output = self.command.stdin(from).stdout(to).output().cannot("run git")?;
        if output.status.success() { Ok(()) } else { Err(self.failure(&output)) }
    }

    pub(crate) fn text(self) -> Result<String> {
        self.run().map(|output| String::from_utf8_lossy(&output).trim_end().to_owned())
    }

    pub(crate) fn id(self) -> Result<Id> {
        self.text()?.parse()
    }

    pub(super) fn failure(&self, output: &Output) -> Error {
        failure(&self.name(), &output.stderr)
    }

    fn name(&self) -> String {
        let mut words = self.command.get_args().map(OsStr::to_string_lossy);
        words.find(|word| !word.starts_with('-') && !word.contains('=')).unwrap_or_default().into()
    }
}
