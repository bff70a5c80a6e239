//! What Codex has spent so far, from the history that it keeps.
//!
//! The program prints its count only when a turn is over. With a login no broker counts either, so
//! without this a budget could not stop it midway.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use praetor_turn::{Meter, Usage};
use serde_json::Value;

use super::events::{parse_usage, usage_since};

/// Longer lines hold a prompt or a tool's output, not a count.
const LINE_LIMIT: u64 = 1 << 20;

pub(super) struct History {
    folder: PathBuf,
    file: Option<BufReader<File>>,
    /// The part of a line that has been written so far.
    line: Vec<u8>,
    model: Option<String>,
    total: Usage,
}

impl History {
    /// Opens the history. For a `resumed` thread, usage from earlier runs is skipped.
    pub(super) fn new(codex_home: &Path, resumed: Option<&str>) -> Self {
        let folder = codex_home.join("sessions");
        let mut history =
            Self { folder, file: None, line: Vec::new(), model: None, total: Usage::default() };
        if let Some(thread) = resumed {
            history.read(thread, |_, _| {});
        }
        history
    }

    /// Adds the usage written since the last call to `meter`, as estimates.
    pub(super) fn estimate(&mut self, thread: &str, meter: &Meter) {
        self.read(thread, |model, usage| meter.estimate(model, usage));
    }

    fn read(&mut self, thread: &str, mut count: impl FnMut(Option<&str>, Usage)) {
        if self.file.is_none() {
            self.file = find(&self.folder, &format!("{thread}.jsonl"), 3).map(BufReader::new);
        }
        let Some(file) = &mut self.file else { return };
        while file.take(LINE_LIMIT).read_until(b'\n', &mut self.line).is_ok_and(|read| read > 0) {
            if !self.line.ends_with(b"\n") && (self.line.len() as u64) < LINE_LIMIT {
                continue;
            }
            let entry: Value = serde_json::from_slice(&self.line).unwrap_or_default();
            self.line.clear();
            let payload = &entry["payload"];
            if entry["type"] == "turn_context" {
                self.model = payload["model"].as_str().map(str::to_owned);
            }
            let total = parse_usage(&payload["info"]["total_token_usage"]);
            if let Some(total) = total.filter(|total| *total != self.total) {
                count(self.model.as_deref(), usage_since(self.total, total));
                self.total = total;
            }
        }
    }
}

/// Opens the history file whose name ends in `suffix`. Histories are in folders by year, month and
/// day, and the newest are searched first.
fn find(folder: &Path, suffix: &str, depth: usize) -> Option<File> {
    let mut paths: Vec<_> = fs::read_dir(folder).ok()?.flatten().map(|it| it.path()).collect();
    paths.sort_unstable();
    paths.iter().rev().find_map(|path| match depth {
        0 => path.to_str()?.ends_with(suffix).then(|| File::open(path).ok())?,
        _ => find(path, suffix, depth - 1),
    })
}
