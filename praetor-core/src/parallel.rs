//! Shares a long list among the cores.

use std::thread;

/// Fewer items are not worth a thread.
const SMALLEST_SHARE: usize = 500;

/// The results come in the order of the items.
pub(crate) fn map<T: Sync, U: Send>(items: &[T], each: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let work = |share: &[T]| share.iter().map(&each).collect::<Vec<_>>();
    if items.len() <= SMALLEST_SHARE {
        return work(items);
    }
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let mut shares = items.chunks(items.len().div_ceil(cores).max(SMALLEST_SHARE));
    let own = shares.next().unwrap_or_default();
    thread::scope(|scope| {
        let start =
            |share| (share, thread::Builder::new().spawn_scoped(scope, move || work(share)));
        let (others, mut all) =
            (shares.map(start).collect::<Vec<_>>(), Vec::with_capacity(items.len()));
        all.extend(own.iter().map(&each));
        for (share, other) in others {
            // The system may have no thread to give.
            all.extend(other.ok().and_then(|it| it.join().ok()).unwrap_or_else(|| work(share)));
        }
        all
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_order_is_kept_at_any_length() {
        for length in [0, 1, 500, 501, 1001, 4321] {
            let items: Vec<_> = (0..length).collect();
            assert_eq!(super::map(&items, |item| *item), items);
        }
    }
}
