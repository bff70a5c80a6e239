//! Shares a long list among the cores.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// How many items a thread takes at a time. Fewer are not worth a thread.
const SHARE: usize = 250;

/// The results come in the order of the items.
pub(crate) fn map<T: Sync, U: Send>(items: &[T], each: impl Fn(&T) -> U + Sync) -> Vec<U> {
    if items.len() <= SHARE {
        return items.iter().map(each).collect();
    }
    // Whoever is free takes the next share, since one core may be busy with something else.
    let next = AtomicUsize::new(0);
    let take = || {
        let number = next.fetch_add(1, Ordering::Relaxed);
        Some((number, items.chunks(SHARE).nth(number)?.iter().map(&each).collect::<Vec<_>>()))
    };
    let work = || std::iter::from_fn(take).collect::<Vec<_>>();
    let threads = thread::available_parallelism().map_or(1, usize::from).min(items.len() / SHARE);
    let mut shares = thread::scope(|scope| {
        // The system may have no thread to give.
        let start = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
        let (others, mut shares) = ((1..threads).filter_map(start).collect::<Vec<_>>(), work());
        for other in others {
            shares.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        shares
    });
    shares.sort_unstable_by_key(|(number, _)| *number);
    let mut all = Vec::with_capacity(items.len());
    shares.into_iter().for_each(|(_, share)| all.extend(share));
    all
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_order_is_kept_at_any_length() {
        for length in [0, 1, 250, 251, 1001, 4321] {
            let items: Vec<_> = (0..length).collect();
            assert_eq!(super::map(&items, |item| *item), items);
        }
    }
}
