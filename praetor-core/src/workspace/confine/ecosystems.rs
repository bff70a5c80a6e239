//! What praetor knows of package managers' files and commands, as data.

pub(super) struct Ecosystem {
    pub(super) name: &'static str,
    /// Files that mark a package and say what it depends on.
    pub(super) manifests: &'static [&'static str],
    /// Those of the manifests that make a package stand alone, and not a part of one above it.
    pub(super) locks: &'static [&'static str],
    /// Other paths in a package's folder that an install reads. A `*` stands for any ending.
    pub(super) inputs: &'static [&'static str],
    /// Ignored folders beside a manifest that hold installed dependencies. Without any, an install
    /// only fills the caches.
    pub(super) folders: &'static [&'static str],
    /// How to install: the first whose file the package has.
    pub(super) recipes: &'static [Recipe],
}

pub(super) struct Recipe {
    pub(super) file: &'static str,
    /// A script for the package's folder. `$1` is the name of the folder of dependencies.
    pub(super) script: &'static str,
    pub(super) when: When,
}

/// When a recipe is used for a package that has no folder of dependencies in the checkout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum When {
    Never,
    Always,
    /// If the sandbox may reach some host.
    Online,
    /// The same, if a gate or `setup` has this word in its command.
    OnlineAndNamed(&'static str),
}

const fn recipe(file: &'static str, when: When, script: &'static str) -> Recipe {
    Recipe { file, script, when }
}

/// Installs with pip, or with uv in an environment that uv made, which has no pip.
macro_rules! pip_install {
    ($what:literal) => {
        concat!(
            r#"if [ -e "$1/bin/pip" ]; then "$1/bin/python" -m pip install --retries 0 "#,
            $what,
            r#"; else uv pip install --python "$1/bin/python" "#,
            $what,
            "; fi"
        )
    };
}

/// An environment that a failed install has just made would only hide the system's packages.
const UV_SYNC: &str = r#"[ -e "$1" ] || trap '[ $? = 0 ] || rm -rf "$1"' EXIT
UV_PROJECT_ENVIRONMENT="$1" uv sync --frozen --inexact"#;
/// Removes the packages that `$UNWANTED` names from a Python environment.
pub(super) const UNINSTALL: &str = r#"if [ -e "$1/bin/pip" ]; then "$1/bin/python" -m pip uninstall -y $UNWANTED
else uv pip uninstall --python "$1/bin/python" $UNWANTED; fi || exit
"#;
const NPM_INSTALL: &str = "npm install --no-save --no-audit --no-fund --prefer-offline";
const PNPM_INSTALL: &str = "CI=true pnpm install --frozen-lockfile --prefer-offline";
const CARGO_FETCH: &str = r#"cargo fetch --target "$(rustc -vV | sed -n 's/^host: //p')""#;

/// All but the first are lock files.
const NODE_MANIFESTS: &[&str] = &[
    "package.json",
    "package-lock.json",
    "npm-shrinkwrap.json",
    "pnpm-lock.yaml",
    "yarn.lock",
    "bun.lock",
    "bun.lockb",
];

pub(super) const ECOSYSTEMS: &[Ecosystem] = &[
    Ecosystem {
        name: "cargo",
        manifests: &["Cargo.toml", "Cargo.lock"],
        locks: &["Cargo.lock"],
        inputs: &[".cargo/config*", "rust-toolchain*"],
        folders: &[],
        recipes: &[recipe("Cargo.toml", When::Online, CARGO_FETCH)],
    },
    Ecosystem {
        name: "node",
        manifests: NODE_MANIFESTS,
        locks: NODE_MANIFESTS.split_at(1).1,
        inputs: &[
            ".npmrc",
            ".pnpmfile.*",
            "pnpm-workspace.yaml",
            ".yarnrc*",
            ".yarn/patches/*",
            "bunfig.toml",
            "patches/*",
            "prisma/schema*",
            ".nvmrc",
            ".node-version",
        ],
        folders: &["node_modules"],
        recipes: &[
            recipe("pnpm-lock.yaml", When::Always, PNPM_INSTALL),
            recipe("yarn.lock", When::Always, "yarn install --frozen-lockfile"),
            recipe("bun.lock", When::Always, "bun install --frozen-lockfile"),
            recipe("bun.lockb", When::Always, "bun install --frozen-lockfile"),
            recipe("package.json", When::Always, NPM_INSTALL),
        ],
    },
    Ecosystem {
        name: "python",
        manifests: &[
            "pyproject.toml",
            "setup.py",
            "setup.cfg",
            "requirements.txt",
            "uv.lock",
            "poetry.lock",
        ],
        locks: &["uv.lock", "poetry.lock"],
        inputs: &["uv.toml", "poetry.toml", ".python-version"],
        folders: &[".venv", "venv"],
        recipes: &[
            recipe("uv.lock", When::Online, UV_SYNC),
            recipe(
                "poetry.lock",
                When::Never,
                r#"VIRTUAL_ENV="$PWD/$1" poetry install --no-interaction"#,
            ),
            recipe("requirements.txt", When::Never, pip_install!("-r requirements.txt")),
            recipe("pyproject.toml", When::Never, pip_install!("-e .")),
            recipe("setup.py", When::Never, pip_install!("-e .")),
        ],
    },
    Ecosystem {
        name: "go",
        manifests: &["go.mod"],
        locks: &["go.mod"],
        inputs: &["go.sum", "go.work*"],
        folders: &[],
        recipes: &[recipe("go.sum", When::Online, "[ -d vendor ] || go mod download")],
    },
    Ecosystem {
        name: "pre-commit",
        manifests: &[".pre-commit-config.yaml"],
        locks: &[".pre-commit-config.yaml"],
        inputs: &[],
        folders: &[],
        recipes: &[recipe(
            ".pre-commit-config.yaml",
            When::OnlineAndNamed("pre-commit"),
            "pre-commit install-hooks",
        )],
    },
    Ecosystem {
        name: "vendor",
        manifests: &["composer.json", "composer.lock", "Gemfile", "Gemfile.lock"],
        locks: &["composer.lock", "Gemfile.lock"],
        inputs: &[".bundle/config"],
        folders: &["vendor"],
        recipes: &[
            recipe("composer.json", When::Never, "composer install --no-interaction"),
            recipe("Gemfile", When::Never, "bundle install"),
        ],
    },
];
