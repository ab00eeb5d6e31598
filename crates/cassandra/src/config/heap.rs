//! Sizes the heap so that both the launcher and the JVM accept it.

use ballast_agent::cassandra::flags::{self, Collector};

use super::{
    collector,
    jvm::{Flag, Place},
    report::Report,
};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
/// No version of Cassandra gets through its start with less.
const LEAST: u64 = 64 * MIB;

pub fn is_size(flag: &str) -> bool {
    ["-Xms", "-Xmx", "-Xmn"].iter().any(|prefix| flag.starts_with(prefix))
}

/// The shortest exact spelling that the JVM reads, in M at most.
pub fn notation(bytes: u64) -> String {
    let exact =
        [(MIB, "M"), (1024, "k")].into_iter().find(|(unit, _)| bytes >= *unit && bytes.is_multiple_of(*unit));
    exact.map_or_else(|| bytes.to_string(), |(unit, letter)| format!("{}{letter}", bytes / unit))
}

/// Leaves `-Xms` and `-Xmx` both or neither, and `-Xmn` only where it works. Returns the heap, if known.
pub fn settle(
    flags: &mut Vec<Flag>,
    collector: Collector,
    memory: Option<u64>,
    report: &mut Report,
) -> Option<u64> {
    let [initial, most, young] = ["-Xms", "-Xmx", "-Xmn"].map(|prefix| take(flags, prefix, report));
    let given = most.as_ref().or(initial.as_ref());
    if let Some((bytes, field)) = given {
        check(*bytes, field, memory, report);
    }
    if let (Some((initial, field)), Some((most, _))) = (&initial, &most)
        && initial > most
    {
        let cause = format!(
            "The initial heap of {} is above the maximum of {}.",
            notation(*initial),
            notation(*most)
        );
        report.invalid(field, cause, "Make the two equal.");
    }
    let heap = given.map(|(bytes, _)| *bytes).or(memory.map(share_of));
    let young = young.filter(|(bytes, field)| young_fits(*bytes, field, heap, collector, report));

    // A derived heap is left to the agent, so that MAX_HEAP_SIZE in the pod still counts.
    if let Some(heap) = heap.filter(|_| given.is_some() || young.is_some()) {
        let sizes = [
            ("-Xms", Some(initial.map_or(heap, |(bytes, _)| bytes))),
            ("-Xmx", Some(heap)),
            ("-Xmn", young.map(|(bytes, _)| bytes)),
        ];
        let flag = |(prefix, bytes): (&str, Option<u64>)| {
            Some(Flag::new(format!("{prefix}{}", notation(bytes?)), Place::Named, ""))
        };
        flags.extend(sizes.into_iter().filter_map(flag));
    }
    heap
}

/// Cassandra's own rule, applied to the container instead of the machine.
fn share_of(memory: u64) -> u64 {
    (memory / 2).min(GIB).max((memory / 4).min(8 * GIB)).max(LEAST) / MIB * MIB
}

fn take(flags: &mut Vec<Flag>, prefix: &str, report: &mut Report) -> Option<(u64, String)> {
    let flag = flags.extract_if(.., |flag| flag.text.starts_with(prefix)).last()?;
    let bytes = flags::size(&flag.text[prefix.len()..]);
    if bytes.is_none() {
        report.invalid(
            &flag.field,
            format!("{prefix} is not followed by a size."),
            "Write one such as 512M or 8G.",
        );
    }
    Some((bytes?, flag.field))
}

fn check(heap: u64, field: &str, memory: Option<u64>, report: &mut Report) {
    if heap < LEAST {
        let fix =
            "Give at least 256M. In a Kubernetes quantity that is 256Mi, and a small m means thousandths.";
        report.invalid(field, format!("Cassandra cannot start in a heap of {heap} bytes."), fix);
    } else if let Some(memory) = memory.filter(|memory| heap >= *memory) {
        let cause = format!(
            "A heap of {} fills the container's {} of memory, so Cassandra is likely to be killed.",
            notation(heap),
            notation(memory)
        );
        report.warn("HeapAboveMemory", field, cause, "Give the container at least twice the heap.");
    }
}

fn young_fits(young: u64, field: &str, heap: Option<u64>, collector: Collector, report: &mut Report) -> bool {
    let (cause, fix) = match heap {
        Some(heap) if young >= heap => (
            format!(
                "A young generation of {} does not fit in a heap of {}.",
                notation(young),
                notation(heap)
            ),
            "Remove it, or give about a quarter of the heap.",
        ),
        _ if ![Collector::Cms, Collector::Custom].contains(&collector) => (
            format!("A fixed young generation does not go with {}.", collector::label(collector)),
            "Remove it, or choose CMS.",
        ),
        None => ("A young generation needs a known heap.".into(), "Set the heap's size too."),
        Some(_) => return true,
    };
    report.warn("YoungGenerationDropped", field, format!("{cause} It is left out."), fix);
    false
}
