//! Which results the merge queue checks together, and what follows from the verdicts. It does no I/O.
//!
//! A round merges some results into a chain, and checks prefixes of that. Only a prefix that passed
//! lands, and a result is blamed only if it failed alone on the base. So what this remembers of
//! earlier rounds decides how many checks are run, and never what is right.

/// How many results the first round takes.
const FIRST_WINDOW: usize = 4;
/// The bits of [`Batching::history`] by which the rate of failures is judged: twenty results.
const RECENT: u32 = (1 << 20) - 1;

/// What the checks made of one prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Green,
    Red,
    /// They were cut off, which says nothing.
    Unknown,
}

/// What a round is to do about its chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Decision {
    /// Land the prefix of this length. The rest stay in the queue.
    Land(usize),
    /// The first result has failed alone.
    Blame,
    Nothing,
}

#[derive(Clone, Debug)]
pub(super) struct Batching<T> {
    /// The most results that land on one passed check.
    most: usize,
    /// How many prefixes can be checked at once.
    workers: usize,
    window: usize,
    /// The results of the shortest red prefix that have yet to land.
    suspects: Vec<T>,
    /// One bit for each result that has left, the latest lowest, which is set if it was blamed.
    history: u32,
}

impl<T: Clone + PartialEq> Batching<T> {
    pub(super) fn new(most: usize, workers: usize) -> Self {
        let (most, workers) = (most.max(1), workers.max(1));
        Self { most, workers, window: FIRST_WINDOW.min(most), suspects: Vec::new(), history: 0 }
    }

    /// Which of the waiting results may join the next chain, and how many of those at most.
    pub(super) fn choose(&mut self, waiting: &[T]) -> (Vec<T>, usize) {
        self.suspects.retain(|suspect| waiting.contains(suspect));
        match self.suspects.len() {
            0 if self.fails_often() => (waiting.to_vec(), self.workers),
            0 => (waiting.to_vec(), self.window.max(self.workers)),
            count => (self.suspects.clone(), count),
        }
    }

    /// Bisecting costs more than it saves once a fifth of the results fail; with spare workers, a tenth.
    fn fails_often(&self) -> bool {
        (self.history & RECENT).count_ones() > if self.workers == 1 { 4 } else { 2 }
    }

    /// The lengths of the prefixes to check, shortest first.
    pub(super) fn prefixes(&self, chain: usize) -> Vec<usize> {
        // The whole of the suspects is known to be red, so the points lie inside.
        if !self.suspects.is_empty() && chain > 1 {
            let parts = (self.workers + 1).min(chain);
            return (1..parts).map(|part| part * chain / parts).collect();
        }
        // Further prefixes pay only if some result fails, so they are left out while none has.
        let parts = match self.history {
            0 => chain.div_ceil(self.most),
            _ => self.workers.min(chain),
        };
        (1..=parts).map(|part| part * chain / parts).collect()
    }

    /// Takes the verdict on each checked prefix of `chain`, shortest first.
    pub(super) fn apply(&mut self, chain: &[T], verdicts: &[(usize, Verdict)]) -> Decision {
        let with = |wanted| {
            verdicts.iter().filter(move |(_, it)| *it == wanted).map(|(length, _)| *length)
        };
        let reach = |landed: usize, length: usize| {
            if length - landed <= self.most { length } else { landed }
        };
        let green = with(Verdict::Green).fold(0, reach);
        let red = with(Verdict::Red).find(|length| *length > green);
        self.history = self.history.checked_shl(green as u32).unwrap_or(0);
        match red {
            Some(1) => {
                self.history = self.history << 1 | 1;
                if self.suspects.is_empty() {
                    self.window = (chain.len() / 2).max(1);
                }
                self.suspects.clear();
                return Decision::Blame;
            }
            Some(red) => {
                if self.suspects.is_empty() {
                    self.window = (chain.len() / 2).clamp(1, self.most);
                }
                self.suspects = chain[green..red].to_vec();
            }
            None if !self.suspects.is_empty() => {
                self.suspects.retain(|it| !chain[..green].contains(it))
            }
            None if green == chain.len() => {
                self.window = self.window.saturating_mul(2).min(self.most)
            }
            None => {}
        }
        if green > 0 { Decision::Land(green) } else { Decision::Nothing }
    }

    /// Ends a search, none of whose suspects could be merged.
    pub(super) fn forget_suspects(&mut self) {
        self.suspects.clear();
    }

    /// Takes back the last blame, which was the base's. Any result may be the one that mends it, so
    /// each is tried by itself.
    pub(super) fn acquit(&mut self) {
        self.history >>= 1;
        self.window = 1;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    #[derive(Default)]
    struct Night {
        landed: Vec<usize>,
        blamed: Vec<usize>,
        rounds: usize,
        runs: usize,
    }

    /// Empties a queue of `count` results. `judge` gets a tree as the results that it holds, and
    /// `leaves` says whether the first waiting result is taken back before a round.
    fn play(
        (most, workers, count): (usize, usize, usize),
        mut judge: impl FnMut(&[usize]) -> Verdict,
        mut leaves: impl FnMut() -> bool,
    ) -> Night {
        let (mut batching, mut night) = (Batching::new(most, workers), Night::default());
        let mut waiting: Vec<_> = (0..count).collect();
        while !waiting.is_empty() {
            if leaves() {
                waiting.remove(0);
                continue;
            }
            let (mut chain, length) = batching.choose(&waiting);
            chain.truncate(length);
            let prefixes = batching.prefixes(chain.len());
            assert!((1..=workers).contains(&prefixes.len()), "{prefixes:?}");
            assert!(prefixes.is_sorted_by(|a, b| a < b) && prefixes[0] > 0, "{prefixes:?}");
            let tree = |length: usize| [&night.landed[..], &chain[..length]].concat();
            let verdicts: Vec<_> = prefixes.iter().map(|it| (*it, judge(&tree(*it)))).collect();
            (night.rounds, night.runs) = (night.rounds + 1, night.runs + verdicts.len());
            assert!(night.rounds < 40 * count, "the queue never empties");
            let is = |length, verdict| verdicts.contains(&(length, verdict));
            let gone = match batching.apply(&chain, &verdicts) {
                Decision::Land(length) => {
                    assert!(is(length, Verdict::Green), "an unchecked tree lands");
                    let greens: Vec<_> =
                        (0..=length).filter(|it| *it == 0 || is(*it, Verdict::Green)).collect();
                    assert!(
                        greens.windows(2).all(|pair| pair[1] - pair[0] <= most),
                        "too many land on one check"
                    );
                    night.landed.extend(&chain[..length]);
                    &chain[..length]
                }
                Decision::Blame => {
                    assert!(is(1, Verdict::Red), "a result is blamed that did not fail alone");
                    night.blamed.push(chain[0]);
                    &chain[..1]
                }
                Decision::Nothing => &[],
            };
            waiting.retain(|it| !gone.contains(it));
        }
        night
    }

    fn without(bad: &BTreeSet<usize>) -> impl FnMut(&[usize]) -> Verdict {
        |tree| if tree.iter().any(|it| bad.contains(it)) { Verdict::Red } else { Verdict::Green }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, ..crate::seeded() })]

        #[test]
        fn exactly_the_good_results_land_and_of_two_that_clash_the_later_is_blamed(
            shape in (1..20_usize, 1..9_usize, 1..70_usize),
            bad in proptest::collection::btree_set(0..70_usize, 0..12),
            (first, gap) in (0..70_usize, 1..9_usize),
        ) {
            let clashes = |tree: &[usize]| tree.contains(&first) && tree.contains(&(first + gap));
            let judge = |tree: &[usize]| if clashes(tree) { Verdict::Red } else { without(&bad)(tree) };
            let night = play(shape, judge, || false);
            let is_good = |it: &usize| !bad.contains(it) && (*it != first + gap || bad.contains(&first));
            let (good, others): (Vec<_>, Vec<_>) = (0..shape.2).partition(is_good);
            prop_assert_eq!((night.landed, night.blamed), (good, others));
        }

        #[test]
        fn no_flake_interruption_or_cancellation_breaks_a_rule(
            shape in (1..20_usize, 1..9_usize, 1..70_usize),
            chances in proptest::collection::vec(0..10_u8, 50),
        ) {
            let (mut verdicts, mut leavings) = (chances.iter().chain(&[9]).cycle(), chances.iter().rev().cycle());
            let judge = |_: &[usize]| match verdicts.next() {
                Some(0 | 1) => Verdict::Red,
                Some(2) => Verdict::Unknown,
                _ => Verdict::Green,
            };
            let night = play(shape, judge, || leavings.next() == Some(&0));
            let left: BTreeSet<_> = night.landed.iter().chain(&night.blamed).collect();
            prop_assert_eq!(left.len(), night.landed.len() + night.blamed.len());
        }
    }

    #[test]
    fn batches_save_rounds_while_failures_are_rare_and_cost_few_when_they_are_not() {
        for workers in [1, 4] {
            assert_eq!(play((16, workers, 64), without(&BTreeSet::new()), || false).runs, 6);
        }
        for (workers, one_in, most_rounds) in [(1, 20, 80), (4, 20, 45), (1, 2, 215), (4, 2, 215)] {
            let bad = (0..200).filter(|it| it % one_in == one_in / 2).collect();
            let rounds = play((16, workers, 200), without(&bad), || false).rounds;
            assert!(
                rounds <= most_rounds,
                "{workers} workers, one bad in {one_in}: {rounds} rounds"
            );
        }
    }
}
