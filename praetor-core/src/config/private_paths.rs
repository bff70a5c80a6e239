//! Which of the user's paths must stay hidden from tasks.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::Project;
use crate::base::files;

/// Folders that hold too much to be shown whole.
const TOO_WIDE: &[&str] =
    &["/etc", "/home", "/root", "/run", "/tmp", "/var", "/var/lib", "/var/tmp", "/Users"];

/// Folders of devices, processes and sockets, of which no part is suggested.
const LIVE: &[&str] = &["/dev", "/proc", "/run", "/sys", "/var/run"];

/// Where programs keep credentials, relative to a home folder.
#[rustfmt::skip]
const CREDENTIALS: &[&str] = &[
    ".aws", ".azure", ".cache/huggingface/token", ".cargo/credentials", ".cargo/credentials.toml",
    ".claude", ".claude.json", ".codex", ".composer/auth.json", ".config/composer/auth.json",
    ".config/gcloud", ".config/gh", ".config/git/credentials", ".config/github-copilot",
    ".config/glab-cli", ".config/google-chrome", ".config/chromium", ".config/hub", ".config/op",
    ".config/opencode", ".config/pypoetry/auth.toml", ".config/rclone", ".config/sops", ".copilot",
    ".docker", ".gem/credentials", ".gemini", ".git-credentials", ".gnupg",
    ".gradle/gradle.properties", ".kimi", ".kube", ".local/share/keyrings", ".local/share/opencode",
    ".local/share/uv/credentials", ".m2/settings.xml", ".m2/settings-security.xml", ".mozilla",
    ".my.cnf", ".netrc", ".npmrc", ".password-store", ".pgpass", ".pki", ".pypirc", ".ssh",
    ".terraform.d", ".vault-token", ".yarnrc", ".yarnrc.yml", "Library/Keychains",
    ".bundle/config", ".bunfig.toml", ".condarc", ".config/pip", ".config/pnpm", ".config/uv",
    ".nuget/NuGet", ".pip",
];

/// What the user's shell, git or desktop runs or obeys, relative to a home folder.
#[rustfmt::skip]
const STARTUP: &[&str] = &[
    ".bash_login", ".bash_profile", ".bashrc", ".cargo/config.toml", ".config/autostart",
    ".config/fish", ".config/git", ".config/husky", ".config/systemd", ".gitconfig", ".profile",
    ".zprofile", ".zshenv", ".zshrc",
];

/// The same for the whole system.
const SYSTEM: &[&str] = &["/bin", "/etc", "/lib", "/sbin", "/usr"];

/// Parts of a file's name that suggest a secret.
#[rustfmt::skip]
const SECRET_NAMES: &[&str] = &[
    ".env", ".jks", ".kdbx", ".key", ".p12", ".pem", "auth.", "cookies", "credential", "_history",
    "id_dsa", "id_ecdsa", "id_ed25519", "id_rsa", "keyring", "passw", "secret", "token",
];

/// The ends of names of source files, which are often named for such things and hold none.
const SOURCES: &[&str] =
    &["example", "go", "java", "js", "md", "mjs", "php", "py", "pyc", "rb", "rs", "sample", "ts"];

/// Words in a program's settings that suggest a secret.
const SECRET_WORDS: &[&str] =
    &["_auth", "api_key", "api-key", "apikey", "passw", "private key", "secret", "token"];

impl Project {
    /// Why tasks must not be given a path that lies outside the checkout. Completes "it …".
    pub(crate) fn objection_to_showing(&self, path: &Path) -> Option<&'static str> {
        let (real, home) = (resolved(path), self.environment().path("HOME"));
        let holds = |inner: &Path| resolved(inner).starts_with(&real);
        let mut credentials =
            home.iter().flat_map(|home| CREDENTIALS.iter().map(|it| home.join(it)));
        let is_credential = |folder: &Path| CREDENTIALS.iter().any(|it| folder.ends_with(it));
        if home.as_deref().is_some_and(holds) {
            Some("would show your whole home folder")
        } else if holds(self.home())
            || holds(&self.user_config())
            || real.starts_with(resolved(self.home()))
        {
            Some("would show praetor's own files")
        } else if holds(self.checkout()) {
            Some("holds the checkout")
        } else if TOO_WIDE.iter().any(|folder| holds(Path::new(folder)))
            || real == Path::new("/proc")
        {
            Some("would show too much")
        } else if real.ancestors().chain(path.ancestors()).any(is_credential)
            || credentials.any(|it| it.exists() && files::are_nested(&resolved(&it), &real))
        {
            Some("may hold credentials")
        } else {
            None
        }
    }

    /// Whether a task that may change a path could have its code run outside the sandbox: the path
    /// has git's hooks, programs on `PATH`, or what a shell loads.
    pub(crate) fn is_run_on_host(&self, path: &Path) -> bool {
        let (real, environment) = (resolved(path), self.environment());
        let of_home = environment.path("HOME").into_iter();
        let startup = of_home.flat_map(|home| STARTUP.iter().map(move |it| home.join(it)));
        let mut obeyed =
            startup.chain(environment.search_path()).chain(SYSTEM.iter().map(Into::into));
        let mut git = std::process::Command::new("git");
        git.env_clear().envs(environment.vars());
        let hooks =
            git.current_dir(self.checkout()).args(["rev-parse", "--git-path", "hooks"]).output();
        let hooks = hooks.ok().filter(|it| it.status.success());
        let hooks =
            hooks.map(|it| self.checkout().join(files::path_of(it.stdout.trim_ascii_end())));
        real.ancestors().any(|folder| folder.ends_with(".git"))
            || hooks.is_some_and(|it| files::are_nested(&resolved(&it), &real))
            || obeyed.any(|it| files::are_nested(&resolved(&it), &real))
    }

    /// Whether praetor may itself suggest showing a path. A task can choose the path, so a mere
    /// sign of a secret is enough to say no.
    pub(crate) fn may_suggest(&self, path: &Path) -> bool {
        let real = resolved(path);
        let is_live = LIVE.iter().any(|folder| real.starts_with(folder));
        let mut own_parts = real.ancestors().take_while(|it| !self.checkout().starts_with(it));
        self.objection_to_showing(path).is_none()
            && !is_live
            && !own_parts.any(|part| part.ends_with(".git") || has_secret_name(part))
            && !self.may_hold_secret(&real, 2)
    }

    /// Whether a file, or one down to `depth` folders below it, shows a sign of a secret.
    pub(crate) fn may_hold_secret(&self, path: &Path, depth: u8) -> bool {
        let Ok(found) = path.symlink_metadata() else { return true };
        if has_secret_name(path)
            || CREDENTIALS.iter().any(|it| found.is_dir() && path.ends_with(it))
        {
            return true;
        }
        if found.is_dir() {
            let is_installed =
                ["node_modules", "target", ".venv"].iter().any(|it| path.ends_with(it));
            let inner = match path.ends_with(".git") {
                true => Vec::from_iter(Some(path.join("config")).filter(|it| it.exists())),
                false if depth == 0 || is_installed => Vec::new(),
                false => files::list(path),
            };
            return inner.iter().any(|inner| self.may_hold_secret(inner, depth.saturating_sub(1)));
        }
        // A link inside a shown folder shows nothing of what it leads to.
        if !found.is_file() {
            return !found.is_symlink();
        }
        let mut own_parts = path.ancestors().take_while(|it| !self.checkout().starts_with(it));
        let is_setting = path.starts_with("/etc")
            || own_parts.any(|part| name_of(part).starts_with('.') && !part.ends_with(".cache"));
        let is_text_about_code = [".github", ".gitignore", ".gitlab-ci.yml"]
            .iter()
            .any(|name| path.iter().any(|part| part == *name));
        let mentions_secret = || {
            let text = files::read_limited(path, 1 << 20).unwrap_or_default();
            let text = String::from_utf8_lossy(&text).to_lowercase();
            let has_login =
                |url: &str| url.split(['/', '\n']).next().is_some_and(|it| it.contains('@'));
            SECRET_WORDS.iter().any(|word| text.contains(word))
                || text
                    .split("http")
                    .skip(1)
                    .filter_map(|it| it.split_once("://"))
                    .any(|it| has_login(it.1))
        };
        found.permissions().mode() & 0o004 == 0 && found.len() > 0
            || is_setting && !is_text_about_code && mentions_secret()
    }

    /// A path as a setting or a command would have it: with `~/` if it is below the home folder.
    pub(crate) fn abbreviate(&self, path: &Path) -> String {
        let homes = self.environment().path("HOME").into_iter().flat_map(|it| [resolved(&it), it]);
        let mut homes = homes.filter(|home| home.parent().is_some());
        match homes.find_map(|home| path.strip_prefix(home).ok()) {
            Some(rest) => format!("~/{}", rest.display()),
            None => path.display().to_string(),
        }
    }
}

fn resolved(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn has_secret_name(path: &Path) -> bool {
    let name = name_of(path);
    let is_source = name.rsplit_once('.').is_some_and(|(_, end)| SOURCES.contains(&end));
    !is_source && !name.contains("tokeniz") && SECRET_NAMES.iter().any(|it| name.contains(it))
}
