//! What a sandbox sees of the user's machine: programs and toolchains, never the credentials that
//! lie beside them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};

use praetor_sandbox::Policy;

use crate::{Project, files};

/// A version manager or toolchain: the variable that moves its folder, where that is by default,
/// and the parts of it that hold only programs.
const ROOTS: &[(&str, &str, &[&str])] = &[
    ("RUSTUP_HOME", ".rustup", &["toolchains", "settings.toml"]),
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
    ("HOMEBREW_PREFIX", "/home/linuxbrew/.linuxbrew", &["Cellar", "lib", "opt", "share"]),
];

/// Variables that name a folder of programs.
const NAMED_ROOTS: &[&str] = &["GOROOT", "JAVA_HOME"];

/// Variables that say nothing secret and that builds expect.
const PASSED: &[&str] = &[
    "GOROOT",
    "JAVA_HOME",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "LOGNAME",
    "PYENV_VERSION",
    "RUSTUP_TOOLCHAIN",
    "TZ",
    "USER",
];

/// Where a prefix such as a Python or conda environment keeps what its `bin` folder needs.
const PREFIX_PARTS: &[&str] = &["bin", "include", "lib", "lib64", "libexec", "pyvenv.cfg"];

/// A set of read-only paths that refuses those which would show too much.
#[derive(Clone)]
pub(crate) struct Toolchains {
    paths: BTreeSet<PathBuf>,
    pub(super) vars: BTreeMap<OsString, OsString>,
    /// Folders that no shown path may contain.
    private: Vec<PathBuf>,
    checkout: PathBuf,
}

impl Toolchains {
    pub(crate) fn find(project: &Project) -> Self {
        let environment = project.environment();
        let home = environment.path("HOME");
        let private = home.iter().map(PathBuf::as_path).chain([project.home(), project.checkout()]);
        let mut found = Self {
            paths: BTreeSet::new(),
            vars: BTreeMap::new(),
            private: private
                .map(|path| fs::canonicalize(path).unwrap_or(path.to_owned()))
                .collect(),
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
        for root in NAMED_ROOTS.iter().filter_map(|variable| environment.path(variable)) {
            found.show(&root);
        }
        let folders: Vec<_> =
            environment.search_path().filter(|folder| found.show(folder)).collect();
        // The distribution's own folders link only into the system, and are long.
        let added = environment.search_path().filter(|folder| folder.starts_with("/usr/local"));
        for folder in folders.into_iter().chain(added) {
            found.show_surroundings(&folder);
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
        self.show_surroundings(&real);
        self.show(&real);
        if let (Ok(target), Some(folder)) = (fs::read_link(program), program.parent()) {
            let next = normalized(&folder.join(target));
            self.show_surroundings(&next);
            self.show(&next);
        }
    }

    /// Shows the outermost `node_modules` around a path, or the Python environment that it is in.
    fn show_surroundings(&mut self, path: &Path) {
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
        let marked = ["pyvenv.cfg", "conda-meta"].iter().any(|marker| prefix.join(marker).exists());
        if (marked || files::list(&prefix.join("lib")).iter().any(is_python))
            && !self.covers(&prefix.join("lib"))
            && PREFIX_PARTS.iter().filter(|part| self.show(&prefix.join(part))).count() > 0
        {
            self.show_program(&prefix.join("bin/python"));
        }
    }

    /// Says whether the path is now in the set.
    fn show(&mut self, path: &Path) -> bool {
        let (path, Ok(real)) = (normalized(path), fs::canonicalize(path)) else { return false };
        let too_much = self.private.iter().any(|private| private.starts_with(&real))
            || real.starts_with(&self.checkout)
            || path.starts_with(&self.checkout)
            || real == Path::new("/tmp");
        if too_much || Policy::is_system_path(&path) {
            return false;
        }
        self.paths.insert(path);
        true
    }

    pub(super) fn covers(&self, path: &Path) -> bool {
        Policy::is_system_path(path) || path.ancestors().any(|folder| self.paths.contains(folder))
    }

    /// The outermost paths of the set.
    pub(super) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.paths.iter().filter(|path| !path.parent().is_some_and(|folder| self.covers(folder)))
    }
}

/// Without `.` and `..`, by the path's text alone.
fn normalized(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}
