//! A project whose user has the real programs, signed in to the scripted server.

use std::env;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::{Value, json};

use crate::fixture::isolation::is_offline;
use crate::fixture::{AUTO, Project, Ran, has_program};
use crate::server::Step::Finish;
use crate::server::{Server, Step, access_token, cue};

/// How every made-up key starts. The program's name follows.
pub(crate) const KEY: &str = "canary-key";
/// How every made-up token ends.
pub(crate) const TOKEN: &str = "canary-token";
const PROGRAMS: [&str; 6] = ["claude", "codex", "copilot", "gemini", "kimi", "opencode"];
pub(crate) const DAY: i64 = 86_400;

/// A program, and how it signs in.
#[derive(Clone, Copy)]
pub(crate) struct Mode {
    pub(crate) program: &'static str,
    pub(crate) login: bool,
    /// `key`, `login`, or a set-up that `accounts::set_up` knows.
    pub(crate) account: &'static str,
}

impl Mode {
    /// From a name such as `claude_key` or `codex_login`.
    pub(crate) fn named(name: &'static str) -> Self {
        let (program, auth) = name.split_once('_').unwrap();
        Self { program, login: auth == "login", account: auth }
    }

    /// The one of two values that goes with the program.
    pub(crate) fn pick<T>(self, claude: T, codex: T) -> T {
        if self.program == "claude" { claude } else { codex }
    }
}

pub(crate) struct Rig {
    project: Project,
    /// The folder that holds them.
    pub(crate) programs: PathBuf,
    pub(crate) mode: Mode,
    pub(crate) server: Server,
}

impl Deref for Rig {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl DerefMut for Rig {
    fn deref_mut(&mut self) -> &mut Project {
        &mut self.project
    }
}

impl Rig {
    pub(crate) fn new(mode: Mode) -> Self {
        Self::on(Project::new(), &installed(), mode)
    }

    /// `programs` is a folder in which npm installed them.
    pub(crate) fn on(project: Project, programs: &Path, mode: Mode) -> Self {
        assert!(is_offline(), "a test must be wrapped in `offline`");
        let programs = programs.join("node_modules/.bin");
        let mut rig = Self { project, programs: programs.clone(), mode, server: Server::start() };
        // The pinned programs first, so that no other copy is ever run. Node starts Codex.
        let found = ["node", "git"].map(|name| has_program(name).unwrap());
        let path = [programs].into_iter().chain(found);
        rig.set("PATH", env::join_paths(path.chain(["/usr/bin".into(), "/bin".into()])).unwrap());
        // Codex does less in a home folder that is below the temporary one.
        rig.shell("mkdir ../tmp");
        let temporary = rig.outside("tmp");
        rig.set("TMPDIR", temporary);
        rig.configure("");
        if mode.login {
            rig.log_in()
        } else {
            rig.set_keys()
        }
        crate::accounts::set_up(&mut rig);
        rig
    }

    /// Writes the user's settings, with `more` at their end.
    pub(crate) fn configure(&self, more: &str) {
        let folder = &self.programs;
        let bins = PROGRAMS.map(|name| format!("{name}-bin = {:?}\n", folder.join(name))).concat();
        let (level, agent) = (praetor_core::sandbox::Level::default(), self.mode.program);
        self.settings(&format!("sandbox = '{level}'\nagent = '{agent}'\n{bins}{more}"));
    }

    /// Gives every program a key, and the server's address.
    pub(crate) fn set_keys(&mut self) {
        let url = self.server.url();
        self.set("ANTHROPIC_API_KEY", format!("{KEY}-claude"));
        self.set("ANTHROPIC_BASE_URL", &url);
        self.set("OPENAI_API_KEY", format!("{KEY}-codex"));
        self.set("OPENAI_BASE_URL", format!("{url}/v1"));
        for (program, key, address, model) in [
            ("copilot", "COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BASE_URL", "COPILOT_MODEL"),
            ("gemini", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "GEMINI_MODEL"),
            ("kimi", "KIMI_MODEL_API_KEY", "KIMI_MODEL_BASE_URL", "KIMI_MODEL_NAME"),
            ("opencode", "OPENCODE_API_KEY", "OPENCODE_BASE_URL", "OPENCODE_MODEL"),
        ] {
            self.set(key, format!("{KEY}-{program}"));
            self.set(address, &url);
            self.set(model, "usual-model");
        }
    }

    /// Logs the program in. It keeps its usual addresses, which the server answers as a proxy.
    pub(crate) fn log_in(&mut self) {
        let (url, authority) = (self.server.url(), self.outside("authority.pem"));
        self.write("../authority.pem", self.server.authority());
        self.set("HTTPS_PROXY", url);
        // The program gets this, and must not hand it on to its tools.
        self.set("OF_ANOTHER_SERVICE", TOKEN);
        self.set("NODE_EXTRA_CA_CERTS", &authority);
        self.set("CODEX_CA_CERTIFICATE", &authority);
        self.write(&self.login_file(), self.login(DAY));
    }

    pub(crate) fn login_file(&self) -> String {
        let name = self.mode.pick("home/.claude/.credentials.json", "home/.codex/auth.json");
        self.outside(name).display().to_string()
    }

    /// The text of a login file that is good for `lifetime` more seconds.
    pub(crate) fn login(&self, lifetime: i64) -> String {
        let (access, refresh) = (access_token(TOKEN, lifetime), format!("{TOKEN}-refresh"));
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let oauth = json!({
            "accessToken": access,
            "refreshToken": refresh,
            "expiresAt": now.saturating_add_signed(lifetime) * 1000,
            "scopes": ["user:inference", "user:profile"],
            "subscriptionType": "max",
        });
        let tokens = json!({
            "id_token": access,
            "access_token": access,
            "refresh_token": refresh,
            "account_id": "account",
        });
        let date = self.shell("date -u +%Y-%m-%dT%H:%M:%SZ");
        let codex =
            json!({ "auth_mode": "chatgpt", "last_refresh": date.trim(), "tokens": tokens });
        self.mode.pick(json!({ "claudeAiOauth": oauth }), codex).to_string()
    }

    /// Adds a task, and the steps that the model takes when it is given that task.
    pub(crate) fn scripted(&self, id: &str, mut fields: Value, steps: Vec<Step>) {
        let body = format!("{} {}", cue(id), fields["body"].as_str().unwrap_or_default());
        fields["body"] = body.into();
        self.task(id, fields);
        self.server.script(id, steps);
    }

    /// Writes a shell script, and returns the flag that puts it in the program's place.
    pub(crate) fn wrapper(&self, script: &str) -> String {
        self.write("../bin/wrapper", format!("#!/bin/sh\n{script}\n"));
        self.shell("chmod +x ../bin/wrapper");
        format!("--{}-bin={}", self.mode.program, self.outside("bin/wrapper").display())
    }

    /// Runs the queue, landing what passes. Every task's log is added to the output.
    #[track_caller]
    pub(crate) fn run(&self, flags: &[&str]) -> Ran {
        let mut ran = self.praetor(&[AUTO, flags].concat());
        for task in self.statuses().split(' ') {
            ran.stdout += &self.praetor(&["logs", task.split('=').next().unwrap()]).said();
        }
        assert_eq!(self.server.complaints(), [""; 0], "{:.20000}", ran.said());
        ran
    }

    /// Runs the program in the checkout as its user would, and returns what the model was sent.
    pub(crate) fn by_hand(&self) -> String {
        self.server.script("by-hand", vec![Finish]);
        let program = self.mode.pick("claude -p", "codex exec --dangerously-bypass-hook-trust");
        self.shell(&format!("{program} '{}'", cue("by-hand")));
        self.server.transcript("by-hand")
    }
}

/// The folder in which npm installed the pinned programs.
pub(crate) fn installed() -> PathBuf {
    let usual = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("target/agents");
    let folder = env::var_os("PRAETOR_TEST_AGENTS").map_or(usual, PathBuf::from);
    let has = |name: &&str| folder.join("node_modules/.bin").join(name).exists();
    let complete = ["claude", "codex", "gemini"].iter().all(has);
    assert!(complete, "the programs are not in {}: run .ci/agents/test", folder.display());
    folder
}
