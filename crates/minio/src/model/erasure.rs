//! How the server cuts a pool into erasure sets, and which parities it will start with.

use std::ops::RangeInclusive;

const SET_SIZES: RangeInclusive<u32> = 2..=16;

/// The sizes of erasure set that spread evenly over a pool's servers, smallest first.
/// The server takes the last unless it is told otherwise.
pub fn set_sizes(servers: u32, volumes: u32) -> Vec<u32> {
    let drives = u64::from(servers) * u64::from(volumes);
    if drives == 1 {
        return vec![1];
    }
    SET_SIZES
        .filter(|&size| drives.is_multiple_of(size.into()))
        .filter(|&size| servers.is_multiple_of(size) || size.is_multiple_of(servers))
        .collect()
}

/// The parity of every pool when no storage class is set, from the first pool's set size.
pub fn default_parity(set_size: u32) -> u32 {
    (set_size / 2).min(4)
}

/// How many drives of a set must take a write.
pub fn write_quorum(set_size: u32, parity: u32) -> u32 {
    let data = set_size.saturating_sub(parity);
    // An even split needs one more, or two halves could both accept writes.
    data + u32::from(data == parity)
}

/// How many servers may stop before a set with `online` drives takes no write.
pub fn spare_servers(set_size: u32, parity: u32, servers: u32, online: u32) -> u32 {
    online.saturating_sub(write_quorum(set_size, parity)) / set_size.div_ceil(servers)
}

/// Reads a storage class such as `EC:2`.
pub fn parse_parity(storage_class: &str) -> Option<u32> {
    storage_class.strip_prefix("EC:")?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn set_sizes_are_those_the_server_chose() {
        let chosen = |servers, volumes| set_sizes(servers, volumes).pop();
        for (servers, volumes, size) in
            [(1, 1, 1), (1, 4, 4), (3, 1, 3), (4, 4, 16), (5, 4, 10), (6, 4, 12), (9, 2, 9)]
        {
            assert_eq!(chosen(servers, volumes), Some(size), "{servers} x {volumes}");
        }
        assert_eq!((chosen(17, 1), chosen(17, 2), chosen(1, 17)), (None, None, None));
    }

    #[test]
    fn parity_and_quorum_follow_the_set_size() {
        assert_eq!([1, 2, 3, 4, 5, 6, 7, 8, 16].map(default_parity), [0, 1, 1, 2, 2, 3, 3, 4, 4]);
        assert_eq!(
            [(1, 0), (4, 2), (5, 2), (16, 4)].map(|(size, parity)| write_quorum(size, parity)),
            [1, 3, 3, 12]
        );
    }
}
