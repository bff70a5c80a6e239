//! Changes the status in a task file and no other byte.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::task_file;
use crate::base::front_matter::{self, Value};
use crate::base::{Error, Result};
use crate::model::{Status, Task};

/// `source` with its status replaced or added.
pub(super) fn replace(source: &str, path: &Path, status: Status) -> Result<String> {
    let (range, replacement) = edit(source, path, status)?;
    let mut rewritten = source.to_owned();
    rewritten.replace_range(range, &replacement);
    Ok(rewritten)
}

/// The same for a person's text, which reads as `task`.
pub(super) fn rewrite(
    source: &str,
    task: Arc<Task>,
    path: &Path,
    status: Status,
) -> Result<String> {
    let rewritten = replace(source, path, status)?;
    // YAML has more forms than `edit` handles, so check the result: an outdated status is better
    // than a damaged task.
    let unplaced = |task| Task { file: None, ..Arc::unwrap_or_clone(task) };
    let before = unplaced(task);
    let after = task_file::parse(&rewritten, path).map(|new| (new.status, unplaced(new.task)));
    if after.is_ok_and(|after| after == (status, before)) {
        return Ok(rewritten);
    }
    Err(Error::invalid(format!("cannot update the status in {}", path.display()))
        .with_hint("give it a plain line of its own, as in `status: pending`"))
}

fn edit(source: &str, path: &Path, status: Status) -> Result<(Range<usize>, String)> {
    let first = front_matter::lines(source).next().unwrap_or((source.len(), ""));
    let newline = Some(&first.1[first.1.trim_end_matches(['\r', '\n']).len()..]);
    let newline = newline.filter(|end| !end.is_empty()).unwrap_or("\n");
    let Some(yaml) = front_matter::split(source, path)?.yaml else {
        return Ok((
            first.0..first.0,
            format!("---{newline}status: {status}{newline}---{newline}"),
        ));
    };
    let pairs = front_matter::parse(source, yaml.clone(), path)?;
    let found = pairs.iter().find(|(key, _)| matches!(&key.value, Value::Text(k) if k == "status"));
    let Some((key, value)) = found else {
        let first_key = pairs.first().map(|(key, _)| key.at);
        if let Some(at) = first_key.filter(|_| source[yaml.clone()].trim_start().starts_with('{')) {
            let start = offset(source, at);
            return Ok((start..start, format!("status: {status}, ")));
        }
        let indent = " ".repeat(first_key.map_or(0, |(_, column)| column - 1));
        return Ok((yaml.end..yaml.end, format!("{indent}status: {status}{newline}")));
    };
    if let Value::Text(old) = &value.value {
        let start = offset(source, value.at);
        let start = start + source[start..].find(old.trim()).unwrap_or(0);
        return Ok((
            start..source.ceil_char_boundary(start + old.trim().len()),
            status.to_string(),
        ));
    }
    // `status:` with nothing after it, or with a null such as `~`.
    let key_start = offset(source, key.at);
    let start = key_start + source[key_start..].find(':').map_or(0, |colon| colon + 1);
    let old = source[start..].split(['\r', '\n', '#', ',', '}']).next().unwrap_or_default();
    Ok((start..start + old.trim_end().len(), format!(" {status}")))
}

fn offset(source: &str, (line, column): (usize, usize)) -> usize {
    let Some((start, text)) = front_matter::lines(source).nth(line - 1) else {
        return source.len();
    };
    start + text.char_indices().nth(column - 1).map_or(text.len(), |(within, _)| within)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rewrite(source: &str, path: &Path, status: Status) -> Result<String> {
        super::rewrite(source, task_file::parse(source, path)?.task, path, status)
    }

    #[test]
    fn only_the_status_changes() {
        for (before, after) in [
            (
                "\u{feff}\r\n---\r\n# é\r\nstatus:  'Pending' # mine\r\nx: 1\r\n---\r\nstatus: a",
                "\u{feff}\r\n---\r\n# é\r\nstatus:  'done' # mine\r\nx: 1\r\n---\r\nstatus: a",
            ),
            ("---\rrun: |\r  a\r---\r", "---\rrun: |\r  a\rstatus: done\r---\r"),
            ("---\n  run: a\n---\n", "---\n  run: a\n  status: done\n---\n"),
            ("---\nstatus:\nrun: a\n---\n", "---\nstatus: done\nrun: a\n---\n"),
            ("---\nstatus: ~ # c\n---\n", "---\nstatus: done # c\n---\n"),
            ("---\n{title: 語, status: failed}\n---\n", "---\n{title: 語, status: done}\n---\n"),
            ("---\n{run: a}\n---\n", "---\n{status: done, run: a}\n---\n"),
            ("\u{feff}Fix it.\r\n", "\u{feff}---\r\nstatus: done\r\n---\r\nFix it.\r\n"),
        ] {
            assert_eq!(rewrite(before, Path::new("t.md"), Status::Done).unwrap(), after);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_front_matter_is_rewritten_or_refused(
            yaml in r##"(status|run|env|: |:|pending|語|\n|\r\n|  |- |[\[\]{},'"#|>?]|&a |\*a){0,14}"##,
        ) {
            let (source, path) = (format!("---\n{yaml}\n---\nbody"), Path::new("t.md"));
            if let Ok(rewritten) = rewrite(&source, path, Status::Done) {
                prop_assert_eq!(task_file::parse(&rewritten, path).unwrap().status, Status::Done);
                prop_assert!(rewritten.ends_with("---\nbody"));
            }
        }
    }
}
