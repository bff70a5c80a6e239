//! Copies a stream of a process to a pipe or a terminal.

use std::sync::{Arc, Mutex, PoisonError};

use praetor_core::printable;
use tokio::io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// How much of a command's output is kept.
const KEPT_BYTES: usize = 16 << 10;

/// The end of what a process wrote to its streams, in the order of arrival.
#[derive(Clone, Default)]
pub(crate) struct Tail(Arc<Mutex<Vec<u8>>>);

impl Tail {
    fn push(&self, bytes: &[u8]) {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.extend(bytes);
        let excess = kept.len().saturating_sub(KEPT_BYTES);
        kept.drain(..excess);
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock().unwrap_or_else(PoisonError::into_inner)).into()
    }
}

/// Copies output, and keeps its end. With `clean`, which a terminal needs, control codes are made harmless.
pub(crate) async fn output(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    clean: bool,
    tail: Tail,
) {
    let mut pending = Vec::with_capacity(1 << 14);
    loop {
        let ended = !matches!(from.read_buf(&mut pending).await, Ok(1..));
        // A character may be split between two reads.
        let split = pending.utf8_chunks().last().filter(|_| clean && !ended);
        let whole = pending.len() - split.map_or(0, |chunk| chunk.invalid().len());
        let mut bytes: Vec<_> = pending.drain(..whole).collect();
        tail.push(&bytes);
        if clean {
            bytes = printable(&String::from_utf8_lossy(&bytes)).into();
        }
        if to.write_all(&bytes).await.and(to.flush().await).is_err() || ended {
            return;
        }
    }
}

/// Copies bytes as they are. Either end may close first, as in any pipeline.
pub(crate) async fn raw(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
    let _ = io::copy(&mut from, &mut to).await;
    let _ = to.flush().await;
}
