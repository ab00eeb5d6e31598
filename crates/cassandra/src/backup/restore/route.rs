//! How a backup gets into a datacenter.

use std::collections::BTreeMap;

use ballast_agent::cassandra::sidecar::protocol::{Survey, Tables};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{backup::site::Member, datacenter::model::series};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Route {
    /// The nodes of the backup that each pod reads. Every node is there exactly once.
    pub sources: BTreeMap<String, Vec<String>>,
    pub way: Way,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Way {
    /// Every node stops, and takes one node's files and tokens.
    Switch { in_place: bool },
    /// The tables are emptied and streamed into the running ring.
    Load { tables: Tables, from_datacenter: String },
}

pub(super) struct Target<'a> {
    pub members: &'a BTreeMap<String, Member>,
    pub datacenter: &'a str,
    pub version: &'a str,
    /// Other datacenters would bring the newer rows back to one that had only switched its own files.
    pub has_siblings: bool,
    pub whole: bool,
}

impl Route {
    /// An error is a sentence.
    pub fn choose(survey: &Survey, target: &Target) -> Result<Self, String> {
        let backup = &survey.backup;
        let (theirs, ours) = (survey.contents.release.as_deref().map(series), series(target.version));
        let numbers =
            |series: &str| series.split('.').map(|number| number.parse().ok()).collect::<Vec<Option<u32>>>();
        if let Some(theirs) = theirs.filter(|theirs| numbers(theirs) > numbers(ours)) {
            return Err(format!("The backup is from Cassandra {theirs}, whose files {ours} cannot read."));
        }
        let is_random = survey.partitioner.ends_with("RandomPartitioner");
        let mut tokens = backup.nodes.values().flat_map(|node| &node.tokens);
        if tokens.any(|token| if is_random { token.starts_with('-') } else { token.parse::<i64>().is_err() })
        {
            return Err(format!("The backup's tokens are not those of {}.", survey.partitioner));
        }

        let mut from: Vec<_> = backup.nodes.iter().map(|(name, node)| (&node.rack, name)).collect();
        let mut to: Vec<_> = target.members.iter().map(|(pod, member)| (&member.rack, pod)).collect();
        from.sort();
        to.sort();
        let same_ring = from.iter().map(|(rack, _)| rack).eq(to.iter().map(|(rack, _)| rack))
            && backup.datacenter == target.datacenter
            && backup.nodes.values().all(|node| node.tokens.len() as u64 == survey.num_tokens);
        let way = if target.whole
            && same_ring
            && !target.has_siblings
            && theirs.is_none_or(|theirs| theirs == ours)
        {
            Way::Switch { in_place: from == to }
        } else if survey.tables.is_empty() {
            return Err("The backup has no user tables, and its ring is not this one's shape.".into());
        } else {
            Way::Load { tables: survey.tables.clone(), from_datacenter: backup.datacenter.clone() }
        };
        let share = |(place, (_, pod)): (usize, &(_, &String))| {
            (
                (*pod).clone(),
                from.iter().skip(place).step_by(to.len()).map(|(_, node)| (*node).clone()).collect(),
            )
        };
        Ok(Self { sources: to.iter().enumerate().map(share).collect(), way })
    }

    /// As upstream's `restoreMapping`.
    pub fn mapping(&self) -> Value {
        let hosts =
            self.sources.iter().map(|(pod, source)| (pod.clone(), json!({"source": source, "seed": false})));
        json!({"in_place": self.way == Way::Switch { in_place: true }, "host_map": hosts.collect::<Value>()})
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn survey(nodes: &[(&str, &str)], release: &str) -> Survey {
        let node = |(name, rack): &(&str, &str)| {
            (name.to_string(), json!({"rack": rack, "tokens": ["-1"], "finished": true}))
        };
        let backup = json!({"name": "b", "datacenter": "dc1", "differential": true, "started": "2027-01-01T00:00:00Z",
            "nodes": nodes.iter().map(node).collect::<Value>()});
        let survey = json!({"backup": backup, "contents": {"files": 1, "bytes": 1, "release": release},
            "tables": [["shop", "orders"]], "num_tokens": 1, "partitioner": "Murmur3Partitioner"});
        serde_json::from_value(survey).unwrap()
    }

    fn choose(survey: &Survey, pods: &[(&str, &str)], change: fn(&mut Target)) -> Result<Route, String> {
        let members = pods
            .iter()
            .map(|(pod, rack)| (pod.to_string(), Member { host_id: None, rack: rack.to_string() }));
        let members = &members.collect();
        let mut target =
            Target { members, datacenter: "dc1", version: "4.1.10", has_siblings: false, whole: true };
        change(&mut target);
        Route::choose(survey, &target)
    }

    #[test]
    fn only_a_ring_of_the_same_shape_switches() {
        let ring = [("a-0", "r1"), ("b-0", "r2")];
        let same = survey(&ring, "4.1.2");
        assert_eq!(choose(&same, &ring, |_| ()).unwrap().way, Way::Switch { in_place: true });
        let other = choose(&same, &[("y-0", "r2"), ("z-0", "r1")], |_| ()).unwrap();
        assert_eq!(
            (&other.way, &other.sources["z-0"]),
            (&Way::Switch { in_place: false }, &vec!["a-0".to_owned()])
        );

        let changes: [fn(&mut Target); 4] = [
            |target| target.whole = false,
            |target| target.has_siblings = true,
            |target| target.datacenter = "dc2",
            |target| target.version = "5.0.1",
        ];
        let loads = changes.map(|change| choose(&same, &ring, change)).into_iter().chain([
            choose(&same, &[("a-0", "r1"), ("a-1", "r1")], |_| ()),
            choose(&Survey { num_tokens: 16, ..same.clone() }, &ring, |_| ()),
        ]);
        loads.for_each(|route| assert!(matches!(route.unwrap().way, Way::Load { .. })));
    }

    #[test]
    fn every_node_is_read_exactly_once_whatever_the_sizes() {
        let names: Vec<_> = (0..12).map(|ordinal| format!("sts-{ordinal}")).collect();
        let ring: Vec<_> = names.iter().map(|name| (name.as_str(), "r1")).collect();
        for (from, to) in (1..=12).flat_map(|from| (1..=12).map(move |to| (from, to))) {
            let saved = survey(&ring[..from], "4.1.2");
            let route = choose(&saved, &ring[..to], |_| ()).unwrap();
            let mut read: Vec<_> = route.sources.values().flatten().collect();
            read.sort();
            assert!(
                read.into_iter().eq(saved.backup.nodes.keys()) && route.sources.len() == to,
                "{from} to {to}"
            );
        }
    }

    #[test]
    fn files_that_the_target_could_not_read_are_refused() {
        let ring = [("a-0", "r1")];
        assert!(choose(&survey(&ring, "5.0.1"), &ring, |_| ()).unwrap_err().contains("5.0"));
        let random = Survey {
            partitioner: "org.apache.cassandra.dht.RandomPartitioner".into(),
            ..survey(&ring, "3.11.4")
        };
        assert!(choose(&random, &ring, |_| ()).unwrap_err().contains("tokens"));
    }
}
