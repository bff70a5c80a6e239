//! The stacks that `praetor init` recognises, as data.

use Sign::{All, Any, File, Hooks, Not, Program, Pyproject, Script, Target, Text, Tool};

/// Something that holds for a project's folder.
pub(super) enum Sign {
    File(&'static str),
    /// A file, and some text in it.
    Text(&'static str, &'static str),
    /// A key or table of `pyproject.toml`, by its dotted name.
    Pyproject(&'static str),
    /// A program on the user's `PATH`.
    Program(&'static str),
    /// A script in `package.json` that ends by itself, changes no source, and is not run by one
    /// that is proposed already.
    Script(&'static str),
    /// A target of the Makefile.
    Target(&'static str),
    /// A Python program that the project's environment has, or will have.
    Tool(&'static str),
    /// pre-commit has downloaded every hook that the project uses.
    Hooks,
    Not(&'static Sign),
    Any(&'static [Sign]),
    All(&'static [Sign]),
}

/// How a stack starts its project's scripts and tools.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Runner {
    Direct,
    /// The command that comes before a script's name.
    Scripts(&'static str),
    Uv,
    Poetry,
    Pip,
}

/// A gate's name, its command, and when that applies. Of several with one name, the first counts.
pub(super) struct Gate(pub(super) &'static str, pub(super) &'static str, pub(super) Sign);

pub(super) struct Stack {
    pub(super) name: &'static str,
    /// Of the stacks of one family, only the first that is found counts.
    pub(super) family: &'static str,
    pub(super) sign: Sign,
    pub(super) registry: Option<&'static str>,
    pub(super) runner: Runner,
    pub(super) gates: &'static [Gate],
    /// A command for what praetor's own installs do not cover, and when it is needed.
    pub(super) setup: Option<(&'static str, Sign)>,
}

/// The family whose gates only stand in for those that no other stack has.
pub(super) const FALLBACK: &str = "make";

const ALWAYS: Sign = All(&[]);

const fn stack(name: &'static str, sign: Sign, gates: &'static [Gate]) -> Stack {
    Stack { name, family: name, sign, registry: None, runner: Runner::Direct, gates, setup: None }
}

const fn node(name: &'static str, run: &'static str, sign: Sign) -> Stack {
    let runner = Runner::Scripts(run);
    Stack { family: "node", registry: Some("npm"), runner, ..stack(name, sign, SCRIPTS) }
}

const fn python(name: &'static str, runner: Runner, sign: Sign) -> Stack {
    Stack { family: "python", registry: Some("pypi"), runner, ..stack(name, sign, PYTHON_TOOLS) }
}

const fn script(gate: &'static str, name: &'static str) -> Gate {
    Gate(gate, name, Script(name))
}

const SCRIPTS: &[Gate] = &[
    script("tests", "test"),
    script("tests", "test:ci"),
    script("tests", "test:run"),
    script("tests", "test:unit"),
    script("lint", "lint"),
    script("lint", "lint:check"),
    script("lint", "check:lint"),
    script("types", "typecheck"),
    script("types", "type-check"),
    script("types", "test:types"),
    script("types", "check:types"),
    script("format", "format:check"),
    script("format", "check:format"),
];

const PYTEST: Sign = Any(&[
    File("pytest.ini"),
    File("pytest.toml"),
    File("conftest.py"),
    File("tests"),
    File("test"),
    Pyproject("tool.pytest"),
    Text("setup.cfg", "[tool:pytest]"),
    Text("tox.ini", "[pytest]"),
]);

const RUFF: Sign = Any(&[File("ruff.toml"), File(".ruff.toml"), Pyproject("tool.ruff")]);

const MYPY: Sign = Any(&[
    File("mypy.ini"),
    File(".mypy.ini"),
    Pyproject("tool.mypy"),
    Text("setup.cfg", "[mypy]"),
]);

/// mypy's settings say what to check, so it needs no argument.
const MYPY_FILES: Sign = Any(&[
    Text("mypy.ini", "\nfiles"),
    Text(".mypy.ini", "\nfiles"),
    Pyproject("tool.mypy.files"),
    Pyproject("tool.mypy.packages"),
    Text("setup.cfg", "\nfiles"),
]);

pub(super) const PRE_COMMIT: &str = ".pre-commit-config.yaml";

const PYTHON_TOOLS: &[Gate] = &[
    Gate("tests", "pytest", All(&[PYTEST, Tool("pytest")])),
    Gate("tests", "python -m unittest", File("tests/__init__.py")),
    // A project's settings can turn fixing on.
    Gate("lint", "ruff check --no-fix", All(&[RUFF, Tool("ruff")])),
    Gate("types", "mypy", All(&[MYPY, MYPY_FILES, Tool("mypy")])),
    Gate("types", "mypy src", All(&[MYPY, File("src"), Tool("mypy")])),
    Gate("types", "mypy .", All(&[MYPY, Tool("mypy")])),
    Gate("pre-commit", "pre-commit run --all-files", All(&[Hooks, Tool("pre-commit")])),
];

pub(super) const STACKS: &[Stack] = &[
    Stack {
        registry: Some("crates"),
        ..stack(
            "cargo",
            File("Cargo.toml"),
            &[
                Gate("tests", "cargo test --workspace", ALWAYS),
                Gate(
                    "lint",
                    "cargo clippy --workspace --all-targets",
                    Any(&[
                        File("clippy.toml"),
                        File(".clippy.toml"),
                        Text("Cargo.toml", "lints.clippy"),
                    ]),
                ),
                Gate(
                    "format",
                    "cargo fmt --all --check",
                    Any(&[File("rustfmt.toml"), File(".rustfmt.toml")]),
                ),
            ],
        )
    },
    node("pnpm", "pnpm run", Any(&[File("pnpm-lock.yaml"), Text("package.json", "\"pnpm@")])),
    node("yarn", "yarn run", Any(&[File("yarn.lock"), Text("package.json", "\"yarn@")])),
    node(
        "bun",
        "bun run",
        Any(&[File("bun.lock"), File("bun.lockb"), Text("package.json", "\"bun@")]),
    ),
    node("npm", "npm run", File("package.json")),
    python("uv", Runner::Uv, File("uv.lock")),
    python("poetry", Runner::Poetry, Any(&[File("poetry.lock"), Pyproject("tool.poetry")])),
    python(
        "pip",
        Runner::Pip,
        Any(&[
            Pyproject("project"),
            Pyproject("tool.pytest"),
            File("setup.py"),
            File("requirements.txt"),
            File("requirements-dev.txt"),
            File("pytest.ini"),
        ]),
    ),
    Stack {
        registry: Some("go"),
        ..stack(
            "go",
            File("go.mod"),
            &[
                Gate("tests", "go test ./...", ALWAYS),
                Gate(
                    "lint",
                    "golangci-lint run",
                    All(&[
                        Any(&[
                            File(".golangci.yml"),
                            File(".golangci.yaml"),
                            File(".golangci.toml"),
                        ]),
                        Program("golangci-lint"),
                    ]),
                ),
                Gate("lint", "go vet ./...", ALWAYS),
            ],
        )
    },
    Stack {
        family: "java",
        registry: Some("maven"),
        ..stack(
            "maven",
            File("pom.xml"),
            &[
                // The wrapper would first download Maven.
                Gate("tests", "./mvnw -B test", All(&[File("mvnw"), Not(&Program("mvn"))])),
                Gate("tests", "mvn -B test", ALWAYS),
            ],
        )
    },
    Stack {
        family: "java",
        registry: Some("maven"),
        ..stack(
            "gradle",
            Any(&[
                File("build.gradle"),
                File("build.gradle.kts"),
                File("settings.gradle"),
                File("settings.gradle.kts"),
            ]),
            &[
                Gate("tests", "./gradlew --no-daemon test", File("gradlew")),
                Gate("tests", "gradle --no-daemon test", ALWAYS),
            ],
        )
    },
    stack(
        "ruby",
        File("Gemfile"),
        &[
            Gate("tests", "bundle exec rspec", Any(&[File(".rspec"), File("spec/spec_helper.rb")])),
            Gate("tests", "bin/rails test", All(&[File("bin/rails"), File("test")])),
            Gate("tests", "bundle exec rake test", All(&[File("Rakefile"), File("test")])),
            Gate(
                "lint",
                "bundle exec rubocop",
                All(&[File(".rubocop.yml"), Text("Gemfile", "rubocop")]),
            ),
        ],
    ),
    Stack {
        setup: Some(("composer install --no-interaction", Not(&File("vendor")))),
        ..stack(
            "php",
            File("composer.json"),
            &[
                Gate("tests", "vendor/bin/pest", Text("composer.json", "\"pestphp/pest\"")),
                Gate(
                    "tests",
                    "vendor/bin/phpunit",
                    Any(&[File("phpunit.xml"), File("phpunit.xml.dist"), File("phpunit.dist.xml")]),
                ),
                Gate(
                    "types",
                    "vendor/bin/phpstan analyse",
                    Any(&[File("phpstan.neon"), File("phpstan.neon.dist")]),
                ),
            ],
        )
    },
    stack(
        "pre-commit",
        File(PRE_COMMIT),
        &[Gate("pre-commit", "pre-commit run --all-files", All(&[Hooks, Program("pre-commit")]))],
    ),
    stack(
        FALLBACK,
        Any(&[Target("test"), Target("check")]),
        &[Gate("tests", "make test", Target("test")), Gate("tests", "make check", Target("check"))],
    ),
];

/// A server that tests may need.
pub(super) struct Service {
    pub(super) name: &'static str,
    pub(super) title: &'static str,
    /// The names of its container images and client libraries.
    pub(super) words: &'static [&'static str],
    /// The keys of its table under `[services]`.
    pub(super) keys: &'static str,
}

pub(super) const SERVICES: &[Service] = &[
    Service {
        name: "postgres",
        title: "PostgreSQL",
        words: &[
            "postgres",
            "postgresql",
            "postgis",
            "psycopg",
            "psycopg2",
            "psycopg2-binary",
            "asyncpg",
            "pg",
            "pgx",
            "pq",
            "tokio-postgres",
        ],
        keys: r#"command = 'PATH="$PATH:$(pg_config --bindir)"; initdb -A trust -U postgres /tmp/postgres && exec postgres -D /tmp/postgres -k /tmp'
ready = "pg_isready -h 127.0.0.1"
env = { DATABASE_URL = "postgres://postgres@127.0.0.1/postgres" }"#,
    },
    Service {
        name: "redis",
        title: "Redis",
        words: &["redis", "ioredis", "go-redis", "django-redis", "jedis", "predis"],
        keys: r#"command = "redis-server --dir /tmp --save ''"
ready = "redis-cli ping"
env = { REDIS_URL = "redis://127.0.0.1:6379" }"#,
    },
];

/// Files in which a project names the libraries that it uses.
#[rustfmt::skip]
pub(super) const MANIFESTS: &[&str] = &[
    "Cargo.toml", "package.json", "pyproject.toml", "setup.cfg", "setup.py", "requirements.txt",
    "requirements-dev.txt", "go.mod", "pom.xml", "build.gradle", "build.gradle.kts", "Gemfile",
    "composer.json",
];

/// Folders whose YAML files may start containers for the tests.
pub(super) const CONTAINER_FOLDERS: &[&str] = &["", "docker", ".github/workflows"];
