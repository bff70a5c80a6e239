//! What praetor knows of package managers, as data.

/// A package manager's download cache.
pub(super) struct Cache {
    /// The variable that names its folder.
    pub(super) variable: &'static str,
    /// The default folder, relative to the user's home.
    pub(super) default: &'static str,
    /// The parts that hold packages. Credentials may lie beside them.
    pub(super) parts: &'static [&'static str],
}

pub(super) struct Ecosystem {
    /// Files that mark a project and say what it depends on.
    pub(super) manifests: &'static [&'static str],
    /// Ignored folders beside a manifest that hold installed dependencies.
    pub(super) folders: &'static [&'static str],
    /// Whether an install makes the first of those folders when the checkout has none.
    pub(super) makes_folder: bool,
    pub(super) caches: &'static [Cache],
    /// The command that brings such a folder up to date: the first whose file the project has.
    /// `$1` is the folder's name.
    pub(super) installs: &'static [(&'static str, &'static str)],
}

const fn cache(
    variable: &'static str,
    default: &'static str,
    parts: &'static [&'static str],
) -> Cache {
    Cache { variable, default, parts }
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

pub(super) const ECOSYSTEMS: &[Ecosystem] = &[
    Ecosystem {
        manifests: &["Cargo.toml"],
        folders: &[],
        makes_folder: false,
        caches: &[cache("CARGO_HOME", ".cargo", &["registry", "git"])],
        installs: &[],
    },
    Ecosystem {
        manifests: &[
            "package.json",
            "package-lock.json",
            "pnpm-lock.yaml",
            "yarn.lock",
            "bun.lock",
        ],
        folders: &["node_modules"],
        makes_folder: true,
        caches: &[
            cache("npm_config_cache", ".npm", &["_cacache"]),
            cache("COREPACK_HOME", ".cache/node/corepack", &[""]),
        ],
        installs: &[
            ("pnpm-lock.yaml", "CI=true pnpm install --frozen-lockfile --prefer-offline"),
            ("yarn.lock", "yarn install --frozen-lockfile"),
            ("bun.lock", "bun install --frozen-lockfile"),
            ("package.json", "npm install --no-save --no-audit --no-fund --prefer-offline"),
        ],
    },
    Ecosystem {
        manifests: &[
            "pyproject.toml",
            "setup.py",
            "setup.cfg",
            "requirements.txt",
            "uv.lock",
            "poetry.lock",
        ],
        folders: &[".venv", "venv"],
        makes_folder: false,
        caches: &[
            cache("PIP_CACHE_DIR", ".cache/pip", &[""]),
            cache("UV_CACHE_DIR", ".cache/uv", &[""]),
        ],
        installs: &[
            ("uv.lock", r#"UV_PROJECT_ENVIRONMENT="$1" uv sync --frozen --inexact"#),
            ("poetry.lock", r#"VIRTUAL_ENV="$PWD/$1" poetry install --no-interaction"#),
            ("requirements.txt", pip_install!("-r requirements.txt")),
            ("pyproject.toml", pip_install!("-e .")),
            ("setup.py", pip_install!("-e .")),
        ],
    },
    Ecosystem {
        manifests: &["go.mod"],
        folders: &[],
        makes_folder: false,
        caches: &[cache("GOMODCACHE", "go/pkg/mod", &[""])],
        installs: &[],
    },
    Ecosystem {
        manifests: &["composer.json", "composer.lock", "Gemfile", "Gemfile.lock"],
        folders: &["vendor"],
        makes_folder: false,
        caches: &[],
        installs: &[
            ("composer.json", "composer install --no-interaction"),
            ("Gemfile", "bundle install"),
        ],
    },
];
