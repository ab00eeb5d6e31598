//! Repairs one segment of this node's share of the ring.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{
    agent::Agent,
    jolokia::{SHIM, STORAGE},
    protocol::{Node, Repair},
};

const PENDING_COMPACTIONS: &str = "org.apache.cassandra.metrics:type=Compaction,name=PendingTasks";
/// Repair adds SSTables, which a node that is this far behind could not absorb.
const MOST_PENDING: u32 = 20;

/// From just after the first token up to the second. It may wrap around the ring.
type Range = (i128, i128);

pub async fn run(agent: &Agent, node: &Node, work: &Repair) -> Result<()> {
    let Repair { keyspace, tables, segment, segments, timeout_seconds } = work;
    let jolokia = &agent.jolokia;
    ensure!(node.keyspaces.contains_key(keyspace), "there is no keyspace {keyspace}");
    let replicas = jolokia.call(STORAGE, "getRangeToEndpointMap", json!([keyspace])).await?;
    let partitioner: String = jolokia.read(STORAGE, json!("PartitionerName")).await?;
    let own = own_ranges(&replicas, node)?;
    let ranges = part(&own, (*segment, *segments), partitioner.ends_with("RandomPartitioner"));
    // With no range, Cassandra would repair all of them.
    if ranges.is_empty() {
        return Ok(());
    }
    let began = Instant::now();
    while let pending = jolokia.read::<u32>(PENDING_COMPACTIONS, json!("Value")).await?
        && pending > MOST_PENDING
    {
        let is_patient = began.elapsed().as_secs() < *timeout_seconds;
        ensure!(
            is_patient,
            "{pending} compactions are pending, and a repair waits for {MOST_PENDING} or fewer"
        );
        tokio::time::sleep(Duration::from_secs(5)).await;
    }
    let ranges: Vec<_> = ranges.iter().map(|(start, end)| format!("{start}:{end}")).collect();
    let options = json!({
        "ranges": ranges.join(","),
        "columnFamilies": tables.join(","),
        "incremental": "false",
        "parallelism": "parallel",
    });
    jolokia.work(SHIM, "repair", json!([keyspace, options, timeout_seconds])).await
}

/// `replicas` has keys such as `[-10, 20]`. A range with one replica has nothing to compare.
fn own_ranges(replicas: &BTreeMap<String, Vec<String>>, node: &Node) -> Result<Vec<Range>> {
    let me = node.members.get(&node.host_id).context("the ring does not list this node")?;
    let is_local = |address: &&String| {
        node.members.values().any(|member| member.address == **address && member.datacenter == me.datacenter)
    };
    let parse = |key: &str| {
        let (start, end) = key.trim_matches(['[', ']']).split_once(',')?;
        start.trim().parse().ok().zip(end.trim().parse().ok())
    };
    let own =
        replicas.iter().filter(|(_, all)| all.len() > 1 && all.iter().find(is_local) == Some(&me.address));
    own.map(|(key, _)| parse(key).with_context(|| format!("{key} is no range of tokens"))).collect()
}

/// The segments together are exactly the ranges.
fn part(ranges: &[Range], (segment, segments): (u32, u32), random_partitioner: bool) -> Vec<Range> {
    let (segment, segments) = (segment as usize, segments.max(1) as usize);
    // Tokens count modulo the ring's size, from its lowest.
    let (lowest, mask) = if random_partitioner { (0, i128::MAX) } else { (i64::MIN.into(), u64::MAX.into()) };
    let wrap = |token: i128| (token.wrapping_sub(lowest) & mask) + lowest;
    let cuts = segments.div_ceil(ranges.len().max(1)) as i128;
    let split = |&(start, end): &Range| {
        let step = (end.wrapping_sub(start) & mask) / cuts;
        let cuts = if step == 0 { 1 } else { cuts };
        let point = move |cut| match cut {
            0 => start,
            _ if cut == cuts => end,
            _ => wrap(start.wrapping_add(step * cut)),
        };
        (0..cuts).map(move |cut| (point(cut), point(cut + 1)))
    };
    let pieces: Vec<Range> = ranges.iter().flat_map(split).collect();
    let bound = |segment: usize| (pieces.len() * segment / segments).min(pieces.len());
    pieces[bound(segment)..bound(segment + 1)].into()
}

#[cfg(test)]
mod tests {
    use super::{super::protocol::Member, *};

    #[test]
    fn the_segments_cover_each_range_once_even_across_the_end_of_the_ring() {
        let murmur = [(-50, 70), (70, 71), (i128::from(i64::MAX) - 5, i128::from(i64::MIN) + 90)];
        for (ranges, random) in [(&murmur[..], false), (&[(i128::MAX - 20, 300)], true)] {
            for segments in [1, 2, 3, 7, 64] {
                let mut joined: Vec<Range> = Vec::new();
                for (start, end) in
                    (0..segments).flat_map(|segment| part(ranges, (segment, segments), random))
                {
                    assert!(start != end && if random { end >= 0 } else { i64::try_from(end).is_ok() });
                    match joined.last_mut().filter(|_| ranges.iter().all(|range| range.0 != start)) {
                        Some(last) => assert_eq!(std::mem::replace(&mut last.1, end), start),
                        None => joined.push((start, end)),
                    }
                }
                assert_eq!(joined, ranges, "{segments}");
            }
        }
    }

    #[test]
    fn a_range_is_its_first_local_replicas() {
        let member = |(name, datacenter): (&str, &str)| {
            (name.into(), Member { address: name.into(), datacenter: datacenter.into(), ..Member::default() })
        };
        let members = [("a", "east"), ("b", "east"), ("c", "west")].map(member).into();
        let replicas =
            json!({"[1, 2]": ["c", "a", "b"], "[2, 3]": ["b", "a"], "[3, -1]": ["a", "c"], "[-1, 1]": ["a"]});
        let node = Node { host_id: "a".into(), members, ..Node::default() };
        assert_eq!(own_ranges(&serde_json::from_value(replicas).unwrap(), &node).unwrap(), [(1, 2), (3, -1)]);
    }
}
