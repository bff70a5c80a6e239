//! The rules that hold for any task file.

use std::path::Path;
use std::sync::Arc;

use super::{render, status_line, task_file};
use crate::base::{front_matter, text};
use crate::fuzz::check_faults;
use crate::model::{Status, Task};

pub(crate) fn task(bytes: &[u8]) {
    let path = Path::new("t.md");
    let Ok((source, encoding)) = text::decode(bytes, path) else { return };
    assert!(encoding.encode(&source) == bytes);
    the_shortcut_agrees(&source, path);
    let task = match task_file::parse(&source, path) {
        Ok(listed) => listed.task,
        Err(error) => return check_faults(&error, &source),
    };
    if let Ok(rewritten) =
        status_line::rewrite(&source, Arc::clone(&task), path, Status::MergeFailed)
    {
        assert!(
            task_file::parse(&rewritten, path).is_ok_and(|it| it.status == Status::MergeFailed)
        );
        only_the_status_differs(&source, &rewritten);
    }
    let written = task_file::parse(&render(&task), path).map(|listed| listed.task);
    let texts = |task: Arc<Task>| {
        let Task { title, run, verify, env, acceptance, may_change, .. } =
            Arc::unwrap_or_clone(task);
        (title, run, verify, env, acceptance, may_change)
    };
    assert_eq!(written.map(texts).map_err(|error| error.to_string()), Ok(texts(task)));
}

fn the_shortcut_agrees(source: &str, path: &Path) {
    let source = text::plain(source);
    let yaml = source.split("---\n").nth(1).unwrap_or(&source);
    if let Some(quick) = front_matter::simple_pairs(yaml, 1) {
        assert_eq!(Some(quick), front_matter::any_pairs(yaml, 1, path).ok());
    }
}

fn only_the_status_differs(before: &str, after: &str) {
    let lines = |text| front_matter::lines(text).map(|(_, line)| line).collect::<Vec<_>>();
    let (old, new) = (lines(before), lines(after));
    let head = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let (old, new) = (&old[head..], &new[head..]);
    let tail = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b).count();
    let added = |new: &[&str]| new.concat().split_whitespace().collect::<Vec<_>>().join(" ");
    match (&old[..old.len() - tail], &new[..new.len() - tail]) {
        ([], []) => {}
        ([], new) => assert_eq!(added(new).trim_matches(['-', ' ']), "status: merge_failed"),
        ([old], [new]) => {
            assert!(new.contains("merge_failed"));
            let comment = |line: &str| line.rsplit_once(" #").map(|(_, rest)| rest.to_owned());
            assert!(comment(old).is_none() || comment(old) == comment(new), "{old:?} {new:?}");
        }
        (old, new) => unreachable!("{old:?} became {new:?}"),
    }
}
