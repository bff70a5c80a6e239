//! Copies a stream of a process to a pipe or a terminal.

use praetor_core::printable;
use tokio::io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// Copies output. With `clean`, which a terminal needs, control codes are made harmless.
pub(crate) async fn output(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    clean: bool,
) {
    if !clean {
        return raw(from, to).await;
    }
    let mut pending = Vec::with_capacity(1 << 14);
    loop {
        let ended = !matches!(from.read_buf(&mut pending).await, Ok(1..));
        // A character may be split between two reads.
        let split = pending.utf8_chunks().last().filter(|_| !ended);
        let whole = pending.len() - split.map_or(0, |chunk| chunk.invalid().len());
        let text = printable(&String::from_utf8_lossy(&pending[..whole]));
        pending.drain(..whole);
        if to.write_all(text.as_bytes()).await.and(to.flush().await).is_err() || ended {
            return;
        }
    }
}

/// Copies bytes as they are. Either end may close first, as in any pipeline.
pub(crate) async fn raw(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
    let _ = io::copy(&mut from, &mut to).await;
    let _ = to.flush().await;
}
