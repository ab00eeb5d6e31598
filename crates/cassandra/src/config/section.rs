//! Reads the sections `jvm-options`, `jvm-server-options` and `jvm<N>-server-options` into flags.

use ballast_agent::cassandra::flags;

use super::{
    Series,
    collector::Choice,
    heap,
    jvm::{Flag, Place, Wishes},
    options::{self, Form, Named},
    report::{At, Report},
};

pub const ADDITIONAL: &str = "additional-jvm-opts";
pub const COLLECTOR: &str = "garbage_collector";

/// Which Java a section is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Every,
    /// Named options of the Java 11 section on 5.0, where manifests written for 4.x still have them.
    Inherited(u8),
    Only(u8),
}

impl Scope {
    pub fn covers(self, java: u8) -> bool {
        [Self::Every, Self::Inherited(java), Self::Only(java)].contains(&self)
    }
}

pub fn java_of(name: &str) -> Option<Scope> {
    match name {
        "jvm-options" | "jvm-server-options" => Some(Scope::Every),
        _ => name.strip_prefix("jvm")?.strip_suffix("-server-options")?.parse().ok().map(Scope::Only),
    }
}

/// The section that applies whatever the Java.
pub fn common_name(series: Series) -> &'static str {
    if series == Series::V3_11 { "jvm-options" } else { "jvm-server-options" }
}

pub fn read(
    name: &str,
    scope: Scope,
    section: &At,
    series: Series,
    wishes: &mut Wishes,
    report: &mut Report,
) {
    let common = common_name(series);
    if scope == Scope::Every && name != common {
        let cause = format!("Cassandra {} calls this section {common}. It is read as that.", series.name());
        report.warn("MisnamedConfigSection", &section.path, cause, format!("Rename it to {common}."));
    }
    let usual = series.usual_java();
    let inherited = (scope == Scope::Only(11) && usual > 11).then_some(Scope::Inherited(usual));
    for (key, entry) in section.entries(report) {
        let scopes: Vec<Scope> = [scope].into_iter().chain(inherited.filter(|_| key != ADDITIONAL)).collect();
        if let Scope::Only(java) = scope
            && !scopes.iter().any(|scope| scope.covers(usual))
        {
            let cause = format!(
                "This counts only under Java {java}, and the usual images of {} run Java {usual}.",
                series.name()
            );
            report.warn(
                "NoEffect",
                &entry.path,
                cause,
                "Unless the image has that Java, move it to the options for every Java.",
            );
        }
        if key.starts_with("jmx-") {
            wishes.jmx.read(key, &entry, report);
        } else if key == COLLECTOR {
            let choice = Choice::read(&entry, report);
            wishes.collectors.extend(scopes.iter().filter_map(|scope| Some((*scope, choice.clone()?))));
        } else {
            let flags = read_flags(key, &entry, report);
            wishes.flags.extend(
                scopes.iter().flat_map(|&scope| flags.iter().map(move |flag| Flag { scope, ..flag.clone() })),
            );
        }
    }
}

fn read_flags(key: &str, entry: &At, report: &mut Report) -> Vec<Flag> {
    if key == ADDITIONAL {
        return additional(entry, Place::OptionsFile, report);
    }
    let Some(named) = options::find(key) else {
        report.unknown(&entry.path, "There is no JVM option of this name.");
        return Vec::new();
    };
    named_flag(named, entry, report).into_iter().collect()
}

fn named_flag(named: Named, entry: &At, report: &mut Report) -> Option<Flag> {
    let (value, on) = match named.form {
        Form::Switch => (String::new(), entry.boolean(report)?),
        Form::Boolean => (entry.boolean(report)?.to_string(), true),
        Form::Count => (entry.count(report)?.to_string(), true),
        Form::Word => (entry.word(report)?, true),
        Form::Size => (heap::notation(entry.size(report)?), true),
        Form::Bytes => (entry.size(report)?.to_string(), true),
    };
    let flag = Flag::new(format!("{}{value}", named.flag), Place::Named, &entry.path);
    Some(Flag { on, collector: named.collector.or(flag.collector), ..flag })
}

/// A list of raw flags. An entry may hold several, and `--add-opens` may have its value in the next.
pub fn additional(list: &At, place: Place, report: &mut Report) -> Vec<Flag> {
    let mut flags: Vec<Flag> = Vec::new();
    for item in list.items(report) {
        let Some(text) = item.text(report) else { continue };
        let before = flags.len();
        for word in text.split_whitespace() {
            let wants_value =
                |flag: &&mut Flag| flag.text.starts_with("--add-") && !flag.text.contains([' ', '=']);
            if word.starts_with('-') || place == Place::EnvScript && word.starts_with('$') {
                flags.push(Flag::new(word.into(), place, &item.path));
            } else if let Some(flag) = flags.last_mut().filter(wants_value) {
                flag.text = format!("{} {word}", flag.text);
            } else {
                let cause =
                    "The launcher splits options at spaces, and Java would take a part of this for a class.";
                report.no_effect(
                    &item.path,
                    cause,
                    "Begin each option with a dash, and keep spaces out of its value.",
                );
                flags.truncate(before);
                break;
            }
        }
    }
    // The launcher checks these before it reaches the end of cassandra-env.sh.
    for flag in
        flags.iter_mut().filter(|flag| flags::chooses(&flag.text).is_some() || heap::is_size(&flag.text))
    {
        flag.place = Place::OptionsFile;
    }
    flags
}
