//! The settings that send work to other machines, and the connection that they describe.

use praetor_core::settings::{Key, Kind};
use praetor_core::workers::Worker;
use praetor_core::{Environment, Error, ErrorKind, Result, RuntimeBuilder, Settings};
#[cfg(feature = "temporal")]
use praetor_temporal::{Store, Temporal};

pub(crate) const GROUP: &str = "Reaching workers";

const TEMPORAL: Key = Key::new(
    GROUP,
    "temporal",
    Kind::Text,
    "",
    "The Temporal server, as HOST:PORT, through which workers get attempts, checks and reviews",
)
.user_only();
const STORE: Key = Key::new(
    GROUP,
    "remote-store",
    Kind::Text,
    "",
    "Where code and results travel to and from workers: s3://BUCKET/PREFIX or file:///FOLDER",
)
.user_only();
const MACHINE_CREDENTIALS: Key = Key::new(
    GROUP,
    "remote-store-machine-credentials",
    Kind::Switch,
    "false",
    "Without keys for the bucket, ask the cloud's metadata address for this machine's",
)
.user_only();

pub(crate) const KEYS: &[Key] = &[TEMPORAL, STORE, MACHINE_CREDENTIALS];

/// A store that is named for one command, with no server, would leave that command on this machine.
pub(crate) fn check_flags(
    settings: &Settings,
    mut flags: impl Iterator<Item = impl AsRef<str>>,
) -> Result<()> {
    match flags.any(|name| name.as_ref() == STORE.name) && !settings.is_set(TEMPORAL.name) {
        true => Err(Error::new(ErrorKind::Usage, "`--remote-store` needs a Temporal server")
            .with_hint("add `--temporal HOST:7233`")),
        false => Ok(()),
    }
}

/// Has the runtime use workers, if the settings ask for them.
pub(crate) fn add_to(
    builder: RuntimeBuilder,
    settings: &Settings,
    environment: &Environment,
) -> RuntimeBuilder {
    if settings.text(&TEMPORAL).is_none() {
        return builder;
    }
    let (settings, environment) = (settings.clone(), environment.clone());
    builder.worker(move || worker(&settings, &environment))
}

#[cfg(feature = "temporal")]
fn worker(settings: &Settings, environment: &Environment) -> Result<Box<dyn Worker>> {
    let or_here = |error: Error| {
        let hint = error.hint().map(|hint| format!("{hint}; ")).unwrap_or_default();
        error.with_hint(format!("{hint}`--temporal=` runs everything on this machine"))
    };
    Ok(Box::new(connect(settings, environment).map_err(or_here)?))
}

#[cfg(not(feature = "temporal"))]
fn worker(_: &Settings, _: &Environment) -> Result<Box<dyn Worker>> {
    Err(not_built_in())
}

#[cfg(not(feature = "temporal"))]
pub(crate) fn not_built_in() -> Error {
    Error::new(ErrorKind::Usage, "this praetor was built without support for workers").with_hint(
        "use a prebuilt release, or add `--features temporal` to the `cargo install` that made this one",
    )
}

/// Blocks until the server has answered.
#[cfg(feature = "temporal")]
pub(crate) fn connect(settings: &Settings, environment: &Environment) -> Result<Temporal> {
    let needed = |key: &Key, example: &str| {
        settings.text(key).ok_or_else(|| {
            Error::new(ErrorKind::Usage, format!("workers need `{}`", key.name)).with_hint(format!(
                "add `--{0} {example}`, or set it with `praetor config set {0} {example}`",
                key.name
            ))
        })
    };
    let (server, store) = (needed(&TEMPORAL, "HOST:7233")?, needed(&STORE, "s3://BUCKET/praetor")?);
    let store = match settings.is_on(&MACHINE_CREDENTIALS) {
        true => Store::open_with_machine_credentials(store, environment),
        false => Store::open(store, environment),
    };
    Temporal::connect(server, store?, environment)
}
