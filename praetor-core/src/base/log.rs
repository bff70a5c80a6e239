//! A task's log: what its agent and its checks printed.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use praetor_turn::Meter;

use crate::base::{Cannot, Result, files};

/// One attempt's log keeps its first `HEAD_BYTES` and its last `TAIL_BYTES`.
const HEAD_BYTES: u64 = 255 << 20;
const TAIL_BYTES: usize = 1 << 20;
/// A prefixed line is broken once it is this long.
const LINE_BYTES: usize = 64 << 10;

/// The last bytes of a stream.
pub(crate) struct Tail {
    kept: VecDeque<u8>,
    limit: usize,
    dropped: u64,
}

impl Tail {
    pub(crate) fn new(limit: usize) -> Self {
        Self { kept: VecDeque::new(), limit, dropped: 0 }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.kept.extend(bytes);
        let excess = self.kept.len().saturating_sub(self.limit);
        self.kept.drain(..excess);
        self.dropped += excess as u64;
    }

    pub(super) fn text(&mut self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.kept.make_contiguous())
    }

    pub(crate) fn last_lines(&mut self, count: usize) -> String {
        let text = self.text();
        let lines: Vec<_> = text.trim_end().lines().collect();
        crate::base::printable(&lines[lines.len().saturating_sub(count)..].join("\n"))
    }
}

/// Appends to a log file, exactly as given. Past the limit, only the end is kept.
///
/// A failed write is ignored: losing a line of the log must not lose the work.
pub(crate) struct Log(Mutex<Writer>);

struct Writer {
    file: Option<File>,
    room: u64,
    tail: Tail,
    mid_line: bool,
    meter: Option<Meter>,
    /// What stands before each line, if others write to the same file at the same time.
    prefix: Option<String>,
    /// The start of a line that is to get the prefix.
    unfinished: Vec<u8>,
}

impl Log {
    pub(crate) fn open(path: &Path, from_scratch: bool) -> Result<Self> {
        files::create_folder(path.parent().unwrap_or(path))?;
        if from_scratch {
            files::remove(path)?;
        }
        let file = File::options().create(true).append(true).open(path).cannot_at("open", path)?;
        Ok(Self::to(Some(file), HEAD_BYTES))
    }

    /// A log that keeps nothing.
    pub(crate) fn discard() -> Self {
        Self::to(None, u64::MAX)
    }

    fn to(file: Option<File>, room: u64) -> Self {
        Self(Mutex::new(Writer {
            file,
            room,
            tail: Tail::new(TAIL_BYTES),
            mid_line: false,
            meter: None,
            prefix: None,
            unfinished: Vec::new(),
        }))
    }

    /// Writes only whole lines, each after `prefix`.
    pub(crate) fn prefixed(self, prefix: String) -> Self {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).prefix = Some(prefix);
        self
    }

    /// From now on, each write resets the idle timer of the turn that owns `meter`.
    pub(crate) fn keep_alive(&self, meter: &Meter) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).meter = Some(meter.clone());
    }

    pub(crate) fn write(&self, bytes: &[u8]) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).write(bytes);
    }

    /// Writes text on lines of its own.
    pub(crate) fn line(&self, text: &str) {
        let mut writer = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let before = if writer.mid_line { "\n" } else { "" };
        writer.write(format!("{before}{}\n", text.trim_end_matches('\n')).as_bytes());
    }
}

impl Writer {
    fn write(&mut self, bytes: &[u8]) {
        if let Some(meter) = &self.meter {
            meter.touch();
        }
        self.mid_line = bytes.last().map_or(self.mid_line, |last| *last != b'\n');
        let Some(prefix) = &self.prefix else { return self.append(bytes) };
        let mut lines = Vec::new();
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.unfinished.extend(part);
            if self.unfinished.pop_if(|last| *last == b'\n').is_some()
                || self.unfinished.len() >= LINE_BYTES
            {
                lines.extend(prefix.bytes().chain(self.unfinished.drain(..)).chain([b'\n']));
            }
        }
        self.append(&lines);
    }

    fn append(&mut self, bytes: &[u8]) {
        let (head, rest) =
            bytes.split_at(bytes.len().min(self.room.try_into().unwrap_or(usize::MAX)));
        if let Some(file) = &mut self.file {
            let _ = file.write_all(head);
        }
        self.room -= head.len() as u64;
        self.tail.push(rest);
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if !self.unfinished.is_empty() {
            self.write(b"\n");
        }
        let Some(file) = &mut self.file else { return };
        if self.tail.dropped > 0 {
            let _ = write!(file, "\npraetor: {} bytes of output left out\n", self.tail.dropped);
        }
        let _ = file.write_all(self.tail.kept.make_contiguous());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_limit_the_head_and_the_tail_are_kept() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let log = Log::to(Some(file.reopen().unwrap()), 4);
        log.write(b"head");
        log.write(&vec![b'x'; TAIL_BYTES + 7]);
        log.line("end");
        drop(log);
        let text = std::fs::read_to_string(file.path()).unwrap();
        assert!(text.starts_with("head\npraetor: 12 bytes of output left out\nxx"));
        assert!(text.ends_with("x\nend\n") && text.len() < TAIL_BYTES + 50);
    }

    #[test]
    fn a_tail_may_start_inside_a_character() {
        for limit in 1..12 {
            let mut tail = Tail::new(limit);
            tail.push("語語語語".as_bytes());
            assert_eq!(tail.last_lines(5).matches('語').count(), limit / 3);
        }
    }
}
