//! Founders' tokens. Nodes that start together cannot see each other's choice, so theirs are made for them.

use ballast_agent::cassandra::protocol::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partitioner {
    Murmur3,
    Random,
}

impl Partitioner {
    /// `None` for the order-preserving ones, whose tokens depend on the data.
    pub fn of(settings: &Settings) -> Option<Self> {
        let class = settings.yaml.get("partitioner").and_then(|class| class.as_str());
        match class.and_then(|class| class.rsplit('.').next()) {
            None | Some("Murmur3Partitioner") => Some(Self::Murmur3),
            Some("RandomPartitioner") => Some(Self::Random),
            Some(_) => None,
        }
    }

    /// Evenly spaced, with the founders taking turns around the ring, so that all own the same share.
    pub fn tokens(self, place: usize, founders: usize, each: u64) -> Vec<String> {
        let (lowest, highest) = match self {
            Self::Murmur3 => (i64::MIN.into(), i64::MAX.into()),
            Self::Random => (0, i128::MAX),
        };
        let (place, founders, each) = (place as i128, founders as i128, i128::from(each));
        let step = (highest - lowest) / (founders * each).max(1);
        // Half a step in, since the lowest value is not a token that a node may own.
        (0..each).map(|round| (lowest + step / 2 + step * (round * founders + place)).to_string()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn founders_take_turns_at_even_distances() {
        for (partitioner, lowest) in [(Partitioner::Murmur3, i128::from(i64::MIN)), (Partitioner::Random, 0)]
        {
            for (founders, each) in [(1, 1), (3, 16), (7, 256)] {
                let owned = |place| {
                    let tokens = partitioner.tokens(place, founders, each).into_iter();
                    tokens.map(move |token| (token.parse::<i128>().unwrap(), place))
                };
                let mut ring: Vec<_> = (0..founders).flat_map(owned).collect();
                ring.sort_unstable();
                assert_eq!(ring.len() as u64, founders as u64 * each);
                assert!(ring[0].0 > lowest);
                assert!(ring.iter().enumerate().all(|(index, (_, place))| index % founders == *place));
                assert!(ring.windows(3).all(|run| run[1].0 - run[0].0 == run[2].0 - run[1].0));
            }
        }
        assert!(Partitioner::Murmur3.tokens(2, 3, 16).iter().all(|token| token.parse::<i64>().is_ok()));
    }
}
