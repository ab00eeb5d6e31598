//! Which keys each series of Cassandra accepts in `cassandra.yaml`. It refuses to start on any other.

use super::{Series, Server};

/// The releases that `keys.txt` was read from.
const LISTED_RELEASES: [[u32; 3]; 4] = [[3, 11, 19], [4, 0, 19], [4, 1, 10], [5, 0, 9]];

#[derive(Clone, Copy)]
pub struct Key {
    pub name: &'static str,
    /// `boolean`, `integer`, `duration`, `size`, `rate` or `any`.
    pub kind: &'static str,
    series: &'static str,
    /// Shared by all spellings of one setting.
    newest_name: &'static str,
}

impl Key {
    pub fn is_in(self, series: Series) -> bool {
        self.series.contains(series.name())
    }

    /// The same setting's other names in `series`.
    pub fn other_spellings(self, series: Series) -> impl Iterator<Item = &'static str> {
        let same = move |other: &Key| other.newest_name == self.newest_name && other.name != self.name;
        all().filter(same).filter(move |other| other.is_in(series)).map(|other| other.name)
    }
}

pub fn find(name: &str) -> Option<Key> {
    all().find(|key| key.name == name)
}

/// Whether this release is newer than the list, and so may have keys that the list lacks.
pub fn may_have_more(server: Server) -> bool {
    server.numbers() > LISTED_RELEASES[server.series() as usize]
}

fn all() -> impl Iterator<Item = Key> {
    static KEYS: std::sync::LazyLock<Vec<Key>> = std::sync::LazyLock::new(|| {
        let key = |line: &'static str| {
            let mut words = line.split(' ');
            let (name, kind, series) = (words.next()?, words.next()?, words.next()?);
            Some(Key { name, kind, series, newest_name: words.next().unwrap_or(name) })
        };
        include_str!("keys.txt").lines().filter(|line| !line.starts_with('#')).filter_map(key).collect()
    });
    KEYS.iter().copied()
}
