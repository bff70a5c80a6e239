//! Maps a long list on all cores.

use std::thread;

use rayon::prelude::*;
use rayon::{ThreadBuilder, ThreadPoolBuilder};

/// The fewest items that are worth a thread of their own.
const ITEMS_PER_THREAD: usize = 250;

/// Applies `each` to every item, and returns the results in the order of the items.
///
/// The threads belong to this call and have ended when it returns. `each` may read files, so it
/// must not run on rayon's global pool, which the embedding program may need.
pub(crate) fn map<T: Sync, U: Send>(items: &[T], each: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let threads = match items.len() / ITEMS_PER_THREAD {
        0 | 1 => 1,
        useful => thread::available_parallelism().map_or(1, usize::from).min(useful),
    };
    if threads > 1 {
        let work = || items.par_iter().with_min_len(ITEMS_PER_THREAD).map(&each).collect();
        let pool = ThreadPoolBuilder::new().num_threads(threads);
        // If the system has no thread to give, this thread does the work.
        if let Ok(results) = pool.build_scoped(ThreadBuilder::run, |pool| pool.install(work)) {
            return results;
        }
    }
    items.iter().map(each).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_order_is_kept_at_any_length() {
        for length in [0, 1, 250, 499, 500, 1001, 4321] {
            let items: Vec<_> = (0..length).collect();
            assert_eq!(super::map(&items, |item| *item), items);
        }
    }
}
