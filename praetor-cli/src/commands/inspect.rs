//! Commands that show what a task left.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use praetor_core::{Result, Runtime, Source, Status, printable};

use crate::terminal::{self, say};

/// A log's line may be as long as the log, so it is read in pieces of this size.
const PIECE_BYTES: u64 = 1 << 20;

/// How often a followed log is looked at.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) async fn logs(
    runtime: &Runtime,
    source: &Source,
    name: &str,
    follow: bool,
) -> Result<()> {
    let (id, path) = runtime.log(source, name)?;
    // The file stays open, so that a later one cannot have its inode.
    let (mut log, mut unfinished) = (None::<BufReader<File>>, Vec::new());
    loop {
        let began = Instant::now();
        // Asked before the log is read, so that its last lines are not missed.
        let keeps_following = follow
            && terminal::has_reader()
            && runtime.overview(source)?.tasks.iter().any(|task| {
                task.id == id && matches!(task.status, Status::Pending | Status::Running)
            });
        let pause = POLL_INTERVAL.max(began.elapsed() * 10);
        match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
            // A task that starts afresh starts a new file.
            Ok(file) => {
                let known = log.as_ref().map(|log| log.get_ref().metadata()).transpose()?;
                if known.map(|known| known.ino()) != Some(file.metadata()?.ino()) {
                    log = Some(BufReader::new(file));
                }
            }
        }
        let is_read = log
            .as_mut()
            .map(|log| print_rest(log, &mut unfinished, keeps_following))
            .transpose()?;
        match (is_read, keeps_following) {
            (None, false) => return say(format!("No log found for {id}")),
            (Some(false), _) | (_, false) => return Ok(()),
            _ => tokio::time::sleep(pause).await,
        }
    }
}

/// Prints the rest of a log. While it `grows`, a last line without an end stays in `piece`, since it
/// may stop inside a character. Returns false once stdout is closed.
fn print_rest(log: &mut BufReader<File>, piece: &mut Vec<u8>, grows: bool) -> Result<bool> {
    loop {
        log.by_ref().take(PIECE_BYTES).read_to_end(piece)?;
        log.by_ref().take(PIECE_BYTES).read_until(b'\n', piece)?;
        let whole = match grows && (piece.len() as u64) < PIECE_BYTES {
            true => piece.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1),
            false => piece.len(),
        };
        let text = printable(&String::from_utf8_lossy(&piece[..whole]));
        piece.drain(..whole);
        if whole == 0 || !terminal::print_raw(text.as_bytes())? {
            return Ok(whole == 0);
        }
    }
}

/// `praetor show --feedback`.
pub(crate) fn rejections(runtime: &Runtime, source: &Source, name: &str) -> Result<()> {
    terminal::print_json(&runtime.history(source, name)?.feedback())
}

pub(crate) async fn open(runtime: &Runtime, source: &Source, name: &str) -> Result<()> {
    say(runtime.open_worktree(source, name).await?.display())
}
