//! The user's editor.

use std::path::Path;
use std::process::Command;

use praetor_core::{Environment, Error, ErrorKind, Result};

/// Opens a file, and waits until the editor ends. As for git, the variable may hold arguments.
pub(crate) fn open(environment: &Environment, path: &Path) -> Result<()> {
    let Some(editor) = environment.var("VISUAL").or(environment.var("EDITOR")) else {
        crate::terminal::note(format!("set VISUAL or EDITOR, or open {}", path.display()));
        return Ok(());
    };
    let script = if Path::new(editor).is_file() {
        r#""$0" "$1""#.into()
    } else {
        format!(r#"{} "$1""#, editor.display())
    };
    let status = Command::new("/bin/sh").args(["-c", &script]).arg(editor).arg(path).status()?;
    if status.success() {
        return Ok(());
    }
    let failure = format!("the editor `{}` ended with {status}", editor.display());
    Err(Error::new(ErrorKind::Unavailable, failure).with_hint("check VISUAL and EDITOR"))
}
