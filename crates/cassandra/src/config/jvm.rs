//! Settles which flags each Java gets, and in which file.

use ballast_agent::cassandra::{
    flags::{self, Collector},
    protocol::Settings,
    settings::Options,
};

use super::{
    Series, Server,
    collector::{self, Choice},
    env::{self, Jmx},
    heap,
    report::Report,
    section::Scope,
};

const UNLOCK_DIAGNOSTICS: &str = "-XX:+UnlockDiagnosticVMOptions";
const DIAGNOSTIC: [&str; 3] =
    ["-XX:DebugNonSafepoints", "-XX:GuaranteedSafepointInterval", "-XX:LogCompilation"];

/// Later JVMs refuse to start with these.
const JAVA_8_ONLY: [&str; 11] = [
    "-XX:+PrintGCDateStamps",
    "-XX:+PrintHeapAtGC",
    "-XX:+PrintTenuringDistribution",
    "-XX:+PrintGCApplicationStoppedTime",
    "-XX:+PrintPromotionFailure",
    "-XX:PrintFLSStatistics",
    "-XX:+UseGCLogFileRotation",
    "-XX:NumberOfGCLogFiles",
    "-XX:GCLogFileSize",
    "-XX:+UseParNewGC",
    "-XX:ThreadPriorityPolicy=42",
];

/// What cass-operator's builder adds to the stock options of 4.0.
const DEFAULTS_OF_4_0: [&str; 8] = [
    "-XX:StringTableSize=1000003",
    "-XX:-RestrictContended",
    "-XX:GuaranteedSafepointInterval=300000",
    "-XX:+DebugNonSafepoints",
    "-XX:+PreserveFramePointer",
    "-Dsun.nio.PageAlignDirectMemory=true",
    "-Djdk.nio.maxCachedBufferSize=1048576",
    "-Dio.netty.eventLoop.maxPendingTasks=65536",
];

/// All that the sections ask of the JVM.
#[derive(Default)]
pub struct Wishes {
    pub flags: Vec<Flag>,
    pub collectors: Vec<(Scope, Choice)>,
    pub jmx: Jmx,
}

#[derive(Clone)]
pub struct Flag {
    pub text: String,
    /// False takes the flag out of the image's files.
    pub on: bool,
    pub place: Place,
    pub scope: Scope,
    /// The only collector that it is for.
    pub collector: Option<Collector>,
    /// Empty for a default.
    pub field: String,
}

/// How a flag was given. A later kind overrides an earlier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Named,
    OptionsFile,
    EnvScript,
}

impl Flag {
    pub fn new(text: String, place: Place, field: &str) -> Self {
        Self {
            on: true,
            place,
            scope: Scope::Every,
            collector: flags::belongs_to(&text),
            field: field.into(),
            text,
        }
    }

    fn is_java_8_only(&self) -> bool {
        JAVA_8_ONLY.iter().any(|flag| self.text.starts_with(flag))
    }

    /// Whether it can go in the file that every Java reads.
    fn is_portable(&self) -> bool {
        self.scope == Scope::Every
            && !(flags::tunes_collector(&self.text) || self.is_java_8_only() || self.text.starts_with("-Xmn"))
    }
}

/// The outcome for one Java.
struct Settled {
    flags: Vec<Flag>,
    collector: Option<Collector>,
    heap: Option<u64>,
}

pub fn translate(mut wishes: Wishes, server: Server, settings: &mut Settings, report: &mut Report) {
    let series = server.series();
    wishes.flags.sort_by_key(|flag| (flag.place == Place::EnvScript, flag.scope, flag.place));
    wishes.collectors.sort_by_key(|(scope, _)| *scope);
    let usual = settle(&wishes, server, series.usual_java(), report);
    settings.heap_mib = usual.heap.map(|bytes| bytes >> 20);
    settings.sizes_young_generation = usual.collector.unwrap_or(collector::stock(series)) != Collector::G1;

    wishes.jmx.write(settings, report);
    let in_script = usual.flags.iter().filter(|flag| flag.place == Place::EnvScript);
    settings.env_after.extend(in_script.map(|flag| env::add_option(&flag.text)));

    if series == Series::V3_11 {
        settings.options.insert("jvm.options".into(), file(&usual, |_| true));
        return;
    }
    let common = Options { collector: None, ..file(&usual, Flag::is_portable) };
    for &java in series.javas() {
        // Findings are about the Java that is expected to run.
        let settled = settle(&wishes, server, java, &mut Report::default());
        let own = file(&settled, |flag| !common.add.contains(&flag.text));
        settings.options.insert(format!("jvm{java}-server.options"), own);
    }
    settings.options.insert("jvm-server.options".into(), common);
}

fn file(settled: &Settled, belongs: impl Fn(&Flag) -> bool) -> Options {
    let added =
        settled.flags.iter().filter(|flag| flag.on && flag.place != Place::EnvScript && belongs(flag));
    Options {
        collector: settled.collector,
        without: settled.flags.iter().map(|flag| flags::name(&flag.text)).collect(),
        add: added.map(|flag| flag.text.clone()).collect(),
    }
}

fn settle(wishes: &Wishes, server: Server, java: u8, report: &mut Report) -> Settled {
    let series = server.series();
    let mut given: Vec<Flag> = wishes.flags.iter().filter(|flag| flag.scope.covers(java)).cloned().collect();
    let named = wishes.collectors.iter().rfind(|(scope, _)| scope.covers(java)).map(|(_, choice)| choice);
    let chosen = collector::choose(named, &given, series, java, report);
    let running = chosen.unwrap_or(collector::stock(series));
    given.retain(|flag| {
        let objection = objection(flag, running, java).filter(|_| flag.on);
        objection.map(|(cause, fix)| report.no_effect(&flag.field, cause, fix)).is_none()
    });

    let mut defaults = chosen.map_or_default(|collector| collector::defaults(collector, series, java));
    defaults.extend(DEFAULTS_OF_4_0.iter().filter(|_| series == Series::V4_0));
    let mut flags: Vec<Flag> = Vec::new();
    for flag in defaults.into_iter().map(|text| Flag::new(text.into(), Place::Named, "")).chain(given) {
        let name = flags::name(&flag.text);
        flags.retain(|earlier| flags::name(&earlier.text) != name);
        flags.push(flag);
    }
    let heap = heap::settle(&mut flags, running, server.memory, report);
    unlock(&mut flags, report);
    Settled { flags, collector: chosen, heap }
}

/// Why a flag would stop the JVM, do harm or do nothing, and what to do about it.
fn objection(flag: &Flag, running: Collector, java: u8) -> Option<(String, &'static str)> {
    let name = flags::name(&flag.text);
    if let Some(owner) = flag.collector.filter(|owner| *owner != running) {
        let [owner, running] = [owner, running].map(collector::label);
        return Some((format!("{name} is for {owner}, and the collector is {running}."), "Remove it."));
    }
    let (cause, fix) = match name.as_str() {
        _ if java > 8 && flag.is_java_8_only() => {
            ("exists only in Java 8", "Remove it. Later JVMs log with -Xlog.")
        }
        "-XX:UnlockCommercialFeatures" => {
            ("exists only in Oracle's JVM", "Remove it; Flight Recorder works without.")
        }
        "-Dcassandra.config" => {
            ("would hide the cassandra.yaml that names the node and its seeds", "Remove it.")
        }
        "-Dcassandra.initial_token" => {
            ("would give every node the same tokens", "Set initial_token for single pods.")
        }
        _ if name.starts_with("-Dcassandra.replace_address") => {
            ("would make every node replace one member", "Remove it.")
        }
        _ if name.contains(".system_") && name.contains("_replication") => (
            "is read only by the management API, and Ballast replicates the system keyspaces itself",
            "Remove it.",
        ),
        _ => return None,
    };
    Some((format!("{name} {cause}."), fix))
}

/// The JVM refuses a diagnostic or experimental flag unless it was unlocked earlier on the command line.
fn unlock(flags: &mut Vec<Flag>, report: &mut Report) {
    let diagnostic = flags.iter().map(|flag| (flag.on, flags::name(&flag.text)));
    if let Some((_, name)) =
        diagnostic.into_iter().find(|(on, name)| *on && DIAGNOSTIC.contains(&name.as_str()))
    {
        for off in flags.extract_if(.., |flag| flag.text == UNLOCK_DIAGNOSTICS).filter(|flag| !flag.on) {
            report.no_effect(&off.field, format!("{name} needs diagnostic options unlocked."), "Remove it.");
        }
        flags.push(Flag::new(UNLOCK_DIAGNOSTICS.into(), Place::Named, ""));
    }
    flags.sort_by_key(|flag| !flag.text.starts_with("-XX:+Unlock"));
    for flag in flags.iter_mut().take_while(|flag| flag.text.starts_with("-XX:+Unlock")) {
        (flag.place, flag.scope) = (Place::Named, Scope::Every);
    }
}
