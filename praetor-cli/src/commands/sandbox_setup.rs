//! `praetor sandbox setup`. The profile alone goes to stdout, so that it can be saved.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::Command;

use praetor_core::sandbox::{self, AppArmorProfile, Level};
use praetor_core::{Environment, Error, ErrorKind, Result};

use crate::terminal::{self, note};

const ON_THE_HOST: &str = "in a container, install the profile of `praetor sandbox setup \
                           --container` on the host instead";

pub(crate) async fn execute(environment: &Environment, for_containers: bool) -> Result<()> {
    if !Level::Full.is_native() {
        note("This system needs no set-up. `praetor sandbox check` tests its sandbox.");
        return Ok(());
    }
    let program = std::env::current_exe()?;
    let profile = match for_containers {
        true => AppArmorProfile::for_containers(),
        false => AppArmorProfile::for_program(&program),
    };
    terminal::print_raw(profile.text().as_bytes())?;

    if !AppArmorProfile::is_needed() {
        // Something else may stand in the way, and the error lists the remedies.
        if !for_containers {
            sandbox::probe(Level::Full).await?;
        }
        note("Nothing is needed here: AppArmor does not restrict user namespaces.");
        return Ok(());
    }
    // Root is exempt from the restriction, so only another user's probe tells anything.
    let is_root = rustix::process::geteuid().is_root();
    if !is_root && !for_containers && sandbox::probe(Level::Full).await.is_ok() {
        note("Nothing is needed here: the sandbox level full works already.");
        return Ok(());
    }
    note(what_it_grants(&program, for_containers));
    let path = profile.path().display().to_string();
    if is_root {
        install(environment, &profile)?;
        let next = match for_containers {
            true => "Start containers with `--security-opt apparmor=praetor-container`.",
            false => "Try it with `praetor sandbox check`, as yourself.",
        };
        note(format!("Installed and loaded {path}. {next}"));
    } else {
        let flag = if for_containers { " --container" } else { "" };
        let command = AppArmorProfile::setup_command(&program);
        note(format!("Nothing has changed. To install it as {path}, run:\n\n  {command}{flag}"));
    }
    Ok(())
}

fn what_it_grants(program: &Path, for_containers: bool) -> String {
    let effect = "create user namespaces, which exposes more of the kernel to it";
    if for_containers {
        return format!("The profile lets whatever is started under its name {effect}.");
    }
    let text = format!("The profile lets this program, and what it starts on the host, {effect}.");
    let others_can_write =
        |part: &&Path| part.metadata().is_ok_and(|it| it.uid() != 0 || it.mode() & 0o022 != 0);
    match program.ancestors().find(others_can_write) {
        Some(part) => format!(
            "{text}\nNot only root can change {}, and any program put in this one's place gets \
             the same right.\nTo avoid that, copy praetor to /usr/local/bin and set that copy up.",
            part.display()
        ),
        None => text,
    }
}

/// The file gets its name only once the kernel has taken the profile, so a failure leaves none.
fn install(environment: &Environment, profile: &AppArmorProfile) -> Result<()> {
    let path = profile.path();
    let cannot_write = |cause: io::Error| {
        let message = format!("cannot write {}: {cause}", path.display());
        Error::new(ErrorKind::Unavailable, message).with_hint(format!(
            "it needs the package `apparmor` and a writable /etc; {ON_THE_HOST}"
        ))
    };
    let mut draft =
        tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path)).map_err(cannot_write)?;
    draft.write_all(profile.text().as_bytes()).map_err(cannot_write)?;
    draft.as_file().set_permissions(Permissions::from_mode(0o644)).map_err(cannot_write)?;
    draft.as_file().sync_all().map_err(cannot_write)?;
    load(environment, draft.reopen().map_err(cannot_write)?)?;
    draft.persist(&path).map(drop).map_err(|failure| cannot_write(failure.error))
}

fn load(environment: &Environment, profile: File) -> Result<()> {
    // After a plain `su`, root's own folders are not on the path.
    let mut search = environment.var("PATH").unwrap_or_default().to_owned();
    search.push(if search.is_empty() { "/usr/sbin:/sbin" } else { ":/usr/sbin:/sbin" });
    let mut parser = Command::new("apparmor_parser");
    let cause = match parser.arg("--replace").env("PATH", search).stdin(profile).output() {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => {
            format!("{}\n{}", output.status, String::from_utf8_lossy(&output.stderr).trim())
        }
        Err(cause) => cause.to_string(),
    };
    let message = format!("cannot load the profile with apparmor_parser: {}", cause.trim_end());
    Err(Error::new(ErrorKind::Unavailable, message)
        .with_hint(format!("it needs version 4 of the package `apparmor`; {ON_THE_HOST}")))
}
