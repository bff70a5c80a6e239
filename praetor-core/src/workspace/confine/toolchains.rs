//! What a sandbox sees of the user's machine: programs and toolchains, never the credentials that
//! lie beside them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use praetor_sandbox::Policy;

use crate::base::files;
use crate::config::Project;

/// A version manager or toolchain: the variable that moves its folder, where that is by default,
/// and the parts of it that hold only programs.
const ROOTS: &[(&str, &str, &[&str])] = &[
    ("RUSTUP_HOME", ".rustup", &["settings.toml", "toolchains", "update-hashes"]),
    ("NVM_DIR", ".nvm", &["versions"]),
    ("VOLTA_HOME", ".volta", &["bin", "tools", "layout.v3", "layout.v4"]),
    ("FNM_DIR", ".local/share/fnm", &["node-versions"]),
    (
        "PYENV_ROOT",
        ".pyenv",
        &["bin", "libexec", "plugins", "pyenv.d", "shims", "version", "versions"],
    ),
    ("RBENV_ROOT", ".rbenv", &["bin", "libexec", "rbenv.d", "shims", "version", "versions"]),
    ("ASDF_DATA_DIR", ".asdf", &["bin", "installs", "lib", "plugins", "shims"]),
    ("MISE_DATA_DIR", ".local/share/mise", &["installs", "migrations", "plugins", "shims"]),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", &[""]),
    ("UV_TOOL_DIR", ".local/share/uv/tools", &[""]),
    ("PYTHONUSERBASE", ".local", &["lib"]),
    ("SDKMAN_DIR", ".sdkman", &["candidates"]),
    ("HOMEBREW_PREFIX", HOMEBREW, &["Cellar", "lib", "opt", "share"]),
];

const HOMEBREW: &str =
    if cfg!(target_os = "macos") { "/opt/homebrew" } else { "/home/linuxbrew/.linuxbrew" };

/// Variables that name a folder of programs.
const NAMED_ROOTS: &[&str] = &["GOROOT", "JAVA_HOME"];

/// Variables that say nothing secret and that builds expect.
const PASSED: &[&str] = &[
    "GOROOT",
    "JAVA_HOME",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "PYENV_VERSION",
    "RUSTUP_TOOLCHAIN",
    "TZ",
];

/// Where a prefix such as a conda environment or a toolchain keeps what its `bin` folder needs.
const PREFIX_PARTS: &[&str] = &["bin", "include", "lib", "lib64", "libexec", "pyvenv.cfg"];

/// Files that mark a folder as such a prefix, each with the further parts that its kind has.
const PREFIX_MARKS: &[(&str, &[&str])] = &[
    ("conda-meta", &["sbin", "share", "ssl/cacert.pem", "ssl/cert.pem", "ssl/openssl.cnf"]),
    ("lib/rustlib", &[]),
    ("pkg/tool", &["VERSION", "go.env", "pkg", "src"]),
    ("pyvenv.cfg", &[]),
];

/// Settings that live inside an installed version, and can hold a registry's token.
const INNER_SETTINGS: &[&str] = &[".condarc", "etc/npmrc", "pip.conf"];

/// A set of read-only paths that refuses those which would show too much.
#[derive(Clone)]
pub(crate) struct Toolchains {
    paths: BTreeSet<PathBuf>,
    pub(super) vars: BTreeMap<OsString, OsString>,
    /// Folders that no shown path may contain.
    private: Vec<PathBuf>,
    /// Files that stay hidden though a folder of the set holds them.
    hidden: Vec<PathBuf>,
    checkout: PathBuf,
}

impl Toolchains {
    pub(crate) fn find(project: &Project) -> Self {
        let environment = project.environment();
        let home = environment.path("HOME");
        // `~/.local` can be a prefix, and its `share` holds keyrings.
        let data = home.as_ref().map(|home| home.join(".local/share"));
        let private =
            [home.as_deref(), data.as_deref(), Some(project.home()), Some(project.checkout())];
        let mut found = Self {
            paths: BTreeSet::new(),
            vars: BTreeMap::new(),
            private: private
                .into_iter()
                .flatten()
                .map(|path| fs::canonicalize(path).unwrap_or(path.to_owned()))
                .collect(),
            hidden: Vec::new(),
            checkout: project.checkout().to_owned(),
        };
        for name in PASSED {
            found.vars.extend(environment.var(name).map(|value| (name.into(), value.into())));
        }
        for (variable, default, parts) in ROOTS {
            let root = environment.path(variable).or_else(|| Some(home.as_ref()?.join(default)));
            let Some(root) = root else { continue };
            if parts.iter().filter(|part| found.show(&root.join(part))).count() > 0 {
                found.vars.insert(variable.into(), root.into());
            }
        }
        let inner = |folder: &PathBuf| files::list(folder).into_iter().filter(|path| path.is_dir());
        let versions = found.paths.iter().flat_map(inner);
        let versions =
            versions.flat_map(|folder| inner(&folder).chain([folder]).collect::<Vec<_>>());
        let settings = versions.flat_map(|at| INNER_SETTINGS.iter().map(move |name| at.join(name)));
        found.hidden = settings.filter(|path| path.is_file()).collect();
        for root in NAMED_ROOTS.iter().filter_map(|variable| environment.path(variable)) {
            found.show(&root);
        }
        let folders: Vec<_> =
            environment.search_path().filter(|folder| found.show(folder)).collect();
        // The distribution's own folders link only into the system, and are slow to list.
        let added = environment.search_path().filter(|folder| folder.starts_with("/usr/local"));
        for folder in folders.into_iter().chain(added) {
            found.show_installation(&folder);
            for link in files::list(&folder).iter().filter(|path| path.is_symlink()) {
                found.show_program(link);
            }
        }
        found
    }

    /// Shows a program: each link on the way to it, and the package or prefix that it belongs to.
    pub(super) fn show_program(&mut self, program: &Path) {
        let Some(real) = fs::canonicalize(program).ok().filter(|real| files::is_executable(real))
        else {
            return;
        };
        if Policy::is_system_path(&real) {
            return;
        }
        self.show_installation(&real);
        self.show(&real);
        if let (Ok(target), Some(folder)) = (fs::read_link(program), program.parent()) {
            let next = files::normalized(&folder.join(target));
            self.show_installation(&next);
            self.show(&next);
        }
    }

    /// Shows the interpreter that a Python environment links to, if that is one.
    pub(super) fn show_interpreter(&mut self, environment: &Path) {
        let link = environment.join("bin/python");
        let real = fs::canonicalize(&link).unwrap_or_default();
        let name = real.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with("python") || name.starts_with("pypy") {
            self.show_program(&link);
        }
    }

    /// Shows the outermost `node_modules` around a path, or the prefix that it is in.
    fn show_installation(&mut self, path: &Path) {
        if let Some(modules) =
            path.ancestors().filter(|folder| folder.ends_with("node_modules")).last()
        {
            self.show(modules);
        }
        let Some(prefix) =
            path.ancestors().take(2).find(|f| f.ends_with("bin")).and_then(Path::parent)
        else {
            return;
        };
        let is_python = |lib: &PathBuf| lib.join("os.py").is_file();
        let marks: Vec<_> =
            PREFIX_MARKS.iter().filter(|(mark, _)| prefix.join(mark).exists()).collect();
        let parts = PREFIX_PARTS.iter().chain(marks.iter().flat_map(|(_, parts)| *parts));
        if (!marks.is_empty() || files::list(&prefix.join("lib")).iter().any(is_python))
            && !self.covers(&prefix.join("lib"))
            && parts.filter(|part| self.show(&prefix.join(part))).count() > 0
        {
            self.show_interpreter(prefix);
        }
    }

    /// Adds a path unless it would show too much, and returns whether it was added.
    fn show(&mut self, path: &Path) -> bool {
        let path = files::normalized(path);
        if !path.exists() || self.is_too_much(&path) || Policy::is_system_path(&path) {
            return false;
        }
        self.paths.insert(path);
        true
    }

    /// Whether a path holds a private folder, such as the user's home, or is in the checkout.
    pub(super) fn is_too_much(&self, path: &Path) -> bool {
        let real = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        self.private.iter().any(|private| private.starts_with(&real))
            || real.starts_with(&self.checkout)
            || path.starts_with(&self.checkout)
            || ["/tmp", "/private/tmp"].map(Path::new).contains(&&*real)
    }

    pub(super) fn covers(&self, path: &Path) -> bool {
        Policy::is_system_path(path) || path.ancestors().any(|folder| self.paths.contains(folder))
    }

    /// The outermost paths of the set. A folder that holds a hidden file is replaced by its other
    /// entries.
    pub(super) fn paths(&self) -> Vec<PathBuf> {
        let is_outermost = |path: &&PathBuf| !path.parent().is_some_and(|up| self.covers(up));
        let mut pending: Vec<_> = self.paths.iter().filter(is_outermost).cloned().collect();
        let mut shown = Vec::new();
        while let Some(path) = pending.pop() {
            match self.hidden.iter().any(|hidden| hidden.starts_with(&path)) {
                true => pending.extend(files::list(&path)),
                false => shown.push(path),
            }
        }
        shown
    }
}
