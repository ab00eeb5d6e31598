//! Releases of etcd.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// Reads `3.5.21`, `v3.5.21` and `3.5.21-0`.
    pub fn parse(text: &str) -> Option<Self> {
        let release = text.trim_start_matches('v').split(['-', '_']).next()?;
        let mut numbers = release.split('.').map(|number| number.parse().ok());
        Some(Self(numbers.next()??, numbers.next()??, numbers.next()??))
    }

    pub fn of_image(image: &str) -> Option<Self> {
        Self::parse(image.split('@').next()?.rsplit('/').next()?.split_once(':')?.1)
    }

    /// Releases of one series share their storage format.
    pub fn series(self) -> String {
        format!("{}.{}", self.0, self.1)
    }

    pub fn next_series(self) -> String {
        Self(self.0, self.1.saturating_add(1), 0).series()
    }

    /// The oldest release of this series from which etcd's guide allows the next.
    pub fn first_to_upgrade(self) -> Self {
        match self {
            Self(3, 5, _) => Self(3, 5, 32),
            Self(3, 6, _) => Self(3, 6, 11),
            Self(major, minor, _) => Self(major, minor, 0),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_full_tag_tells_the_version() {
        for image in ["etcd:v3.5.21", "mirror.test:5000/etcd:3.5.21-0", "etcd:v3.5.21@sha256:00"] {
            assert_eq!(Version::of_image(image), Some(Version(3, 5, 21)), "{image}");
        }
        for image in ["etcd", "etcd:latest", "etcd:3.5", "mirror.test:5000/etcd", "etcd@sha256:00"] {
            assert_eq!(Version::of_image(image), None, "{image}");
        }
    }
}
