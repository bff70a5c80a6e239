//! What can go wrong, and what a person can do about a host that lacks a level.

use std::io;
use std::path::{Path, PathBuf};

use crate::{AppArmorProfile, Level};

/// A failure of the sandbox itself, as opposed to a command that ran and failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// This host cannot give the level, whatever the policy. See [`Error::ways_forward`].
    #[error("sandbox level `{level}` is not available on this host: cannot {step}: {cause}")]
    #[non_exhaustive]
    Unavailable {
        /// The level that was asked for.
        level: Level,
        /// The step of the set-up that was refused, such as "create a user namespace".
        step: String,
        /// The kernel's answer.
        cause: String,
    },
    /// The policy, a route or a level's name is wrong in itself.
    #[error("{0}")]
    Invalid(String),
    /// One of the policy's mounts could not be made.
    #[error("cannot make {} available in the sandbox: {cause}", path.display())]
    #[non_exhaustive]
    Mount {
        /// The mount's source on the host.
        path: PathBuf,
        /// What stood in the way.
        cause: String,
    },
    /// A program could not be started. One that is missing has [`io::ErrorKind::NotFound`].
    #[error("cannot start `{program}`: {source}")]
    #[non_exhaustive]
    Spawn {
        /// The program as it was named.
        program: String,
        /// The reason.
        source: io::Error,
    },
    /// A command's working directory is not a folder inside the sandbox.
    #[error("the working directory {} is not a folder in the sandbox", path.display())]
    #[non_exhaustive]
    Workdir {
        /// The path inside.
        path: PathBuf,
    },
    /// The sandbox was stopped, or its keeper was killed.
    #[error("the sandbox has stopped")]
    Stopped,
    /// The sandbox ended in a way that may have left processes running.
    #[error("some of the sandbox's processes may still be running: {cause}")]
    #[non_exhaustive]
    Survivors {
        /// Why it is not certain that they have ended.
        cause: String,
    },
    /// An action tried by the [self-test](crate::self_test()) proved nothing either way.
    #[error("cannot tell whether a command can {act}: {cause}")]
    #[non_exhaustive]
    Inconclusive {
        /// The act, named as in a [`Finding`](crate::Finding).
        act: &'static str,
        /// What happened instead.
        cause: String,
    },
    /// An ordinary system call failed on the host, for lack of descriptors for example.
    #[error("cannot {action}: {source}")]
    #[non_exhaustive]
    Io {
        /// What was being done.
        action: &'static str,
        /// The reason.
        source: io::Error,
    },
}

impl Error {
    pub(crate) fn io<E: Into<io::Error>>(action: &'static str) -> impl Fn(E) -> Self {
        move |source| Self::Io { action, source: source.into() }
    }

    /// For [`Error::Unavailable`], several lines that tell a person how to go on.
    pub fn ways_forward(&self) -> Option<String> {
        let Self::Unavailable { level, .. } = self else { return None };
        let off = "Run with no sandbox, if you trust the agent with everything that you can do:\n\n    \
                   --sandbox off\n";
        match level {
            foreign if !foreign.is_native() => Some(format!(
                "Use this system's own level:\n\n    --sandbox {}\n",
                Level::default()
            )),
            Level::Seatbelt => Some(format!(
                "Seatbelt cannot be applied from inside another sandbox, such as an agent's. \
                 Otherwise,\nsee each act of the self-test:\n\n    praetor sandbox check\n\n\
                 Run in a Linux container or virtual machine, at level `full`.\n\n{off}"
            )),
            Level::Full => {
                let program = std::env::current_exe().unwrap_or_else(|_| "/path/to/praetor".into());
                Some(format!("{}\n{off}", ways_to_namespaces(&program)))
            }
            Level::Landlock => Some(format!(
                "Use Linux 5.19 or newer, with `landlock` in the kernel's `lsm=` list, and let a \
                 container's\nseccomp profile pass the three `landlock_*` system calls.\n\n{off}"
            )),
            Level::Off => None,
        }
    }
}

fn ways_to_namespaces(program: &Path) -> String {
    let (profile, setup) =
        (AppArmorProfile::for_program(program), AppArmorProfile::setup_command(program));
    let (path, text) = (profile.path(), profile.text());
    let lines = text.lines().filter(|line| !line.is_empty());
    let (path, text) = (path.display(), lines.collect::<Vec<_>>().join("\n    "));
    format!(
        r#"On Ubuntu 23.10 or newer, let this one program use user namespaces:

    {setup}

That writes this AppArmor profile to {path}, and loads it with `apparmor_parser -r`:

    {text}

On other systems, check that `sysctl user.max_user_namespaces` is not 0, nor
`kernel.unprivileged_userns_clone` where it exists. Linux 5.12 or newer is needed.

In a container, start it with:

    docker run --security-opt seccomp=unconfined --security-opt apparmor=unconfined \
      --security-opt systempaths=unconfined ...
    podman run --security-opt unmask=ALL ...

If the container's host is such an Ubuntu, run `sudo praetor sandbox setup --container` there, and
pass `--security-opt apparmor=praetor-container` in place of `apparmor=unconfined`.

Use the weaker level, which needs no namespaces and names what it does not stop:

    --sandbox landlock
"#
    )
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use super::*;

    #[test]
    fn only_a_missing_level_has_ways_forward() {
        let error = Error::Unavailable { level: Level::Full, step: "x".into(), cause: "y".into() };
        let text = error.ways_forward().unwrap();
        for way in ["userns,", "apparmor_parser", "docker", "--sandbox landlock", "--sandbox off"] {
            assert!(text.contains(way), "{text}");
        }
        assert_eq!(Error::Stopped.ways_forward(), None);
    }
}
