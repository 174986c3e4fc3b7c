//! Partitioning of runs among machines that have no common file system.

use std::str::FromStr;

/// A subset of an experiment's runs. Parsed from `NUMBER/COUNT`: `2/3` selects every third run,
/// starting with the second. The default, `1/1`, selects all runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    /// Zero-based, and less than `count`.
    index: usize,
    count: usize,
}

/// The text is not a valid [`Shard`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected NUMBER/COUNT with NUMBER from 1 to COUNT, such as 1/3")]
pub struct ParseShardError;

impl Shard {
    /// Returns the indices below `job_count` that belong to this shard.
    pub(crate) fn select_indices(self, job_count: usize) -> impl Iterator<Item = usize> {
        (self.index..job_count).step_by(self.count)
    }
}

impl Default for Shard {
    fn default() -> Self {
        Self { index: 0, count: 1 }
    }
}

impl FromStr for Shard {
    type Err = ParseShardError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (number, count) = text.split_once('/').ok_or(ParseShardError)?;
        match (number.parse::<usize>(), count.parse()) {
            (Ok(number), Ok(count)) if (1..=count).contains(&number) => Ok(Self {
                index: number - 1,
                count,
            }),
            _ => Err(ParseShardError),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selects_every_nth_index() {
        let shard: Shard = "2/3".parse().unwrap();
        assert_eq!(Vec::from_iter(shard.select_indices(8)), [1, 4, 7]);
    }

    #[test]
    fn rejects_malformed_and_out_of_range_text() {
        for text in ["", "1", "0/3", "4/3", "0/0", "a/3", "1/2/3"] {
            assert_eq!(text.parse::<Shard>(), Err(ParseShardError), "{text}");
        }
    }
}
