//! Where tools keep what they download, as data.

pub(super) struct Tool {
    /// The ecosystem whose installs fill its caches.
    pub(super) ecosystem: &'static str,
    /// Files that show that a tree uses it.
    pub(super) marks: &'static [&'static str],
    /// Its caches, below the home folder. Credentials may lie beside them, and never in them.
    pub(super) folders: &'static [&'static str],
    /// The variables that move those, each with the path below the home folder that it replaces.
    pub(super) variables: &'static [(&'static str, &'static str)],
    /// How the entries of a cache begin that hold the user's own data, and are left out.
    pub(super) private: &'static [&'static str],
    /// Whether it works from a cache that it cannot write to, as long as nothing is missing.
    pub(super) reads_only: bool,
}

/// The variables that move many tools' caches.
pub(super) const SHARED_VARIABLES: &[(&str, &str)] =
    &[("XDG_CACHE_HOME", ".cache"), ("XDG_DATA_HOME", ".local/share")];

const PLAIN: Tool = Tool {
    ecosystem: "",
    marks: &[],
    folders: &[],
    variables: &[],
    private: &[],
    reads_only: false,
};
const NODE: Tool = Tool { ecosystem: "node", marks: &["package.json"], ..PLAIN };
const PYTHON: Tool = Tool {
    ecosystem: "python",
    marks: &["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt"],
    ..PLAIN
};

pub(super) const TOOLS: &[Tool] = &[
    // Cargo
    Tool {
        ecosystem: "cargo",
        marks: &["Cargo.toml"],
        folders: &[".cargo/registry", ".cargo/git"],
        variables: &[("CARGO_HOME", ".cargo")],
        reads_only: true,
        ..PLAIN
    },
    // npm
    Tool {
        folders: &[".npm/_cacache"],
        variables: &[("npm_config_cache", ".npm")],
        reads_only: true,
        ..NODE
    },
    // Corepack
    Tool {
        folders: &[".cache/node/corepack"],
        variables: &[("COREPACK_HOME", ".cache/node/corepack")],
        ..NODE
    },
    // node-gyp
    Tool { folders: &[".cache/node-gyp"], ..NODE },
    // pnpm: its store, the versions of itself that projects ask for, and packages' metadata
    Tool {
        marks: &["pnpm-lock.yaml", "pnpm-workspace.yaml"],
        folders: &[
            ".local/share/pnpm/store",
            ".local/share/pnpm/.tools",
            ".local/share/pnpm/package-manager-store",
            ".cache/pnpm",
        ],
        variables: &[
            ("npm_config_store_dir", ".local/share/pnpm/store"),
            ("pnpm_config_store_dir", ".local/share/pnpm/store"),
            ("PNPM_HOME", ".local/share/pnpm"),
        ],
        ..NODE
    },
    // Yarn
    Tool {
        marks: &["yarn.lock"],
        folders: &[".cache/yarn", ".yarn/berry/cache", ".yarn/berry/metadata"],
        variables: &[("YARN_GLOBAL_FOLDER", ".yarn/berry")],
        ..NODE
    },
    // Bun
    Tool {
        marks: &["bun.lock", "bun.lockb"],
        folders: &[".bun/install/cache"],
        variables: &[("BUN_INSTALL_CACHE_DIR", ".bun/install/cache"), ("BUN_INSTALL", ".bun")],
        ..NODE
    },
    // Playwright's browsers, without the profiles that its servers keep among them
    Tool {
        folders: &[".cache/ms-playwright"],
        variables: &[("PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright")],
        private: &["mcp", "cli", "daemon"],
        ..NODE
    },
    // Puppeteer's browsers
    Tool {
        folders: &[".cache/puppeteer"],
        variables: &[("PUPPETEER_CACHE_DIR", ".cache/puppeteer")],
        ..NODE
    },
    // pip
    Tool { folders: &[".cache/pip"], variables: &[("PIP_CACHE_DIR", ".cache/pip")], ..PYTHON },
    // uv
    Tool { folders: &[".cache/uv"], variables: &[("UV_CACHE_DIR", ".cache/uv")], ..PYTHON },
    // Poetry
    Tool {
        marks: &["poetry.lock"],
        folders: &[".cache/pypoetry"],
        variables: &[("POETRY_CACHE_DIR", ".cache/pypoetry")],
        ..PYTHON
    },
    // pre-commit's hooks, without the edits that it has set aside in any repository
    Tool {
        ecosystem: "pre-commit",
        marks: &[".pre-commit-config.yaml"],
        folders: &[".cache/pre-commit"],
        variables: &[("PRE_COMMIT_HOME", ".cache/pre-commit")],
        private: &["patch", "pre-commit.log"],
        ..PLAIN
    },
    // Go's modules and its build cache
    Tool {
        ecosystem: "go",
        marks: &["go.mod"],
        folders: &["go/pkg/mod", "go/pkg/sumdb", ".cache/go-build"],
        variables: &[
            ("GOMODCACHE", "go/pkg/mod"),
            ("GOCACHE", ".cache/go-build"),
            ("GOPATH", "go"),
        ],
        ..PLAIN
    },
    // Maven
    Tool { marks: &["pom.xml"], folders: &[".m2/repository", ".m2/wrapper"], ..PLAIN },
    // Gradle. The rest of its `caches` can hold what builds were given, passwords included.
    Tool {
        marks: &["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"],
        folders: &[".gradle/caches/modules-2", ".gradle/wrapper", ".gradle/jdks"],
        variables: &[("GRADLE_USER_HOME", ".gradle")],
        ..PLAIN
    },
];
