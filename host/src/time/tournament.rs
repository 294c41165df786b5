//! The lowest of many timestamps, kept up to date as they change one by one.

use crate::model::Timestamp;

/// An entrant's timestamp and index.
type Entrant = (Timestamp, usize);
const NOBODY: Entrant = (Timestamp::MAX, usize::MAX);

/// A binary tree whose leaves are the entrants, and whose other nodes hold the lower of their children.
#[derive(Default)]
pub struct Tournament(Vec<Entrant>);

impl Tournament {
    /// An entrant without a timestamp takes no part.
    pub fn of(times: impl ExactSizeIterator<Item = Option<Timestamp>>) -> Self {
        let count = times.len();
        let mut nodes = vec![NOBODY; count];
        nodes.extend(times.enumerate().map(|(index, at)| at.map_or(NOBODY, |at| (at, index))));
        for node in (1..count).rev() {
            nodes[node] = nodes[2 * node].min(nodes[2 * node + 1]);
        }
        Self(nodes)
    }

    #[inline]
    pub fn set(&mut self, index: usize, at: Option<Timestamp>) {
        let (mut node, mut winner) = (self.0.len() / 2 + index, at.map_or(NOBODY, |at| (at, index)));
        while std::mem::replace(&mut self.0[node], winner) != winner && node > 1 {
            (winner, node) = (winner.min(self.0[node ^ 1]), node / 2);
        }
    }

    /// Of equal ones, the first.
    #[inline]
    pub fn lowest(&self) -> Option<usize> {
        self.0.get(1).filter(|winner| **winner != NOBODY).map(|(_, index)| *index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_winner_is_the_first_of_the_lowest_that_take_part() {
        let mut random = fastrand::Rng::with_seed(1);
        assert_eq!(Tournament::of([].into_iter()).lowest(), None);
        for count in 1..20 {
            let mut times = vec![Some(Timestamp::MAX); count];
            let mut tournament = Tournament::of(times.iter().copied());
            for _ in 0..200 {
                let (index, at) =
                    (random.usize(..count), random.bool().then(|| Timestamp(random.i64(..).rem_euclid(5))));
                times[index] = at;
                tournament.set(index, at);
                assert_eq!(
                    tournament.lowest(),
                    (0..count).filter(|index| times[*index].is_some()).min_by_key(|index| times[*index])
                );
            }
        }
    }
}
