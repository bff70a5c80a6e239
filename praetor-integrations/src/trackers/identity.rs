//! Knows an item again in a file that people have changed since. Fingerprints are a stored format.

use std::collections::HashMap;

use praetor_core::task_sources::Origin;
use sha2::{Digest, Sha256};

use super::Format;
use super::item::Item;

/// Each item's fingerprints, the surest first. The last is good enough only for an import, which sees
/// all the items at once and can rule out the others.
pub(super) fn fingerprints(items: &[Item], format: &Format) -> Vec<Vec<String>> {
    let mut all = vec![Vec::new(); items.len()];
    for rank in 0..ranks(format) {
        let ranked = of_rank(items, format, rank);
        all.iter_mut().zip(ranked).for_each(|(own, (fingerprint, _))| own.push(fingerprint));
    }
    all
}

/// The item that surely is the one which had these fingerprints.
pub(super) fn find<'i>(
    items: &'i [Item],
    format: &Format,
    location: &str,
    known: &[String],
) -> Option<&'i Item> {
    known.iter().take(ranks(format) - 1).enumerate().find_map(|(rank, known)| {
        let mut ranked = items.iter().zip(of_rank(items, format, rank));
        let (item, (_, alike)) =
            ranked.find(|(item, (own, _))| own == known && item.location == location)?;
        // Order tells apart only items that are the same in every way.
        (rank == 0 || alike == 1).then_some(item)
    })
}

/// The same, where no fingerprints are known.
pub(super) fn find_by_title<'i>(
    items: &'i [Item],
    origin: &Origin,
    title: &str,
) -> Option<&'i Item> {
    let mut alike = items.iter().filter(|it| it.location == origin.location && it.has_title(title));
    alike.next().filter(|item| item.key == origin.id && alike.next().is_none())
}

fn ranks(format: &Format) -> usize {
    if format.ids_may_shift() { 3 } else { 2 }
}

/// What a fingerprint of this rank is made of.
fn traits<'i>(item: &'i Item, format: &Format, rank: usize) -> [&'i str; 4] {
    let title = item.plain_title.as_ref().unwrap_or(&item.title);
    match (format.ids_may_shift(), rank) {
        (true, 0) => [title, &item.setting, &item.text, &item.context],
        (true, 1) => [title, &item.setting, "", ""],
        (true, _) => [title, "", "", ""],
        (false, 0) => [&item.key, title, "", ""],
        (false, _) => [&item.key, &item.setting, "", ""],
    }
}

/// For each item, a digest of its traits and of its place among the items that share them, and how many
/// those are. So the digest no longer fits once one of them has come or gone.
fn of_rank(items: &[Item], format: &Format, rank: usize) -> Vec<(String, usize)> {
    let mut groups = HashMap::<_, Vec<_>>::with_capacity(items.len());
    for (index, item) in items.iter().enumerate() {
        groups.entry((&item.location, traits(item, format, rank))).or_default().push(index);
    }
    let mut ranked = vec![(String::new(), 0); items.len()];
    for ((_, traits), group) in groups {
        let digest = Sha256::digest(traits.join("\0"));
        let digest = digest.iter().take(8).fold(0, |sum, byte| sum << 8 | u64::from(*byte));
        for (place, index) in group.iter().enumerate() {
            ranked[*index] = (format!("{digest:016x}.{rank}.{place}.{}", group.len()), group.len());
        }
    }
    ranked
}
