//! What can still be read of a task file that has a fault.

use std::path::Path;

use super::task_file;
use crate::base::text;
use crate::model::{Listed, Task};

/// How often the lines at fault are taken out before only the file's name and heading are used.
const ROUNDS: usize = 8;

/// The task without the lines that are at fault. It is for showing, and must never be run.
pub(crate) fn outline(path: &Path) -> Option<Listed> {
    let source = text::read(path).unwrap_or_default();
    let mut lines: Vec<_> = source.lines().collect();
    for _ in 0..ROUNDS {
        let fault = match task_file::parse(&lines.join("\n"), path) {
            Ok(listed) => return Some(listed),
            Err(fault) => fault,
        };
        let mut has_changed = false;
        for number in fault.all().filter_map(|it| it.place()?.line.checked_sub(1)) {
            if let Some(line) = lines.get_mut(number).filter(|line| line.trim() != "---") {
                has_changed |= !std::mem::take(line).is_empty();
            }
        }
        if !has_changed {
            break;
        }
    }
    let heading = source.lines().find(|line| line.starts_with("# ")).unwrap_or_default();
    Some(Listed::pending(Task::with_id(path.file_stem()?.to_str()?.parse().ok()?, heading.into())))
}
