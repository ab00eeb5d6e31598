//! The section `cassandra-env-sh`, and JMX, which that script sets up.

use ballast_agent::cassandra::protocol::Settings;

use super::{
    jvm::{Place, Wishes},
    report::{At, Report},
    section,
};

const JMX_PORT: u64 = 7199;

pub fn read(section: &At, settings: &mut Settings, wishes: &mut Wishes, report: &mut Report) {
    for (key, entry) in section.entries(report) {
        let export = |name, value: String| format!("export {name}=\"{}\"", quoted(&value));
        match key {
            section::ADDITIONAL => wishes.flags.extend(section::additional(&entry, Place::EnvScript, report)),
            "malloc-arena-max" => {
                settings
                    .env_before
                    .extend(entry.count(report).map(|most| export("MALLOC_ARENA_MAX", most.to_string())));
            }
            "heap-dump-dir" => {
                settings
                    .env_before
                    .extend(entry.word(report).map(|path| export("CASSANDRA_HEAPDUMP_DIR", path)));
            }
            "on_out_of_memory_error" => settings.env_after.extend(entry.text(report).map(|command| {
                format!("JVM_ON_OUT_OF_MEMORY_ERROR_OPT=\"-XX:OnOutOfMemoryError={}\"", quoted(&command))
            })),
            _ => report.unknown(&entry.path, "cassandra-env.sh has no such setting."),
        }
    }
}

pub fn add_option(flag: &str) -> String {
    format!("JVM_OPTS=\"$JVM_OPTS {}\"", quoted(flag))
}

/// For use between double quotes. `$NAME` and `${NAME}` expand, since manifests count on `$POD_IP` and
/// `$CASSANDRA_HOME`; everything else stays text.
fn quoted(text: &str) -> String {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let mut quoted = String::new();
    for (index, c) in text.char_indices() {
        let rest = &text[index + c.len_utf8()..];
        let braced = rest.strip_prefix('{').and_then(|rest| Some(rest.split_once('}')?.0));
        let expands = braced.or(rest.get(..1)).is_some_and(is_name);
        if matches!(c, '"' | '\\' | '`') || c == '$' && !expands {
            quoted.push('\\');
        }
        quoted.push(c);
    }
    quoted
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Access {
    #[default]
    Local,
    Open,
    CassandraRoles,
}

/// The `jmx-` keys of the JVM sections.
#[derive(Default)]
pub struct Jmx {
    port: Option<u64>,
    access: Access,
    /// The field that turned it on.
    tls: Option<String>,
    /// With the field of each.
    tls_flags: Vec<(String, String)>,
}

impl Jmx {
    pub fn read(&mut self, key: &str, entry: &At, report: &mut Report) {
        let mut tls_flag = |flag: &str| self.tls_flags.push((flag.into(), entry.path.clone()));
        match key {
            "jmx-port" => {
                let port = entry
                    .scalar()
                    .and_then(|text| text.parse().ok())
                    .filter(|port| (1024..=65535).contains(port));
                self.port = entry.expect(port, "a port", "a number from 1024 to 65535", report);
            }
            "jmx-connection-type" => {
                let access = match entry.value.as_str() {
                    Some("local-no-auth") => Some(Access::Local),
                    Some("remote-no-auth") => Some(Access::Open),
                    Some("remote-dse-unified-auth") => Some(Access::CassandraRoles),
                    _ => None,
                };
                let known = "local-no-auth, remote-no-auth or remote-dse-unified-auth";
                self.access = entry.expect(access, "a type of connection", known, report).unwrap_or_default();
            }
            "jmx-remote-ssl" => self.tls = (entry.boolean(report) == Some(true)).then(|| entry.path.clone()),
            "jmx-remote-ssl-require-client-auth" => {
                if entry.boolean(report) == Some(true) {
                    tls_flag("-Dcom.sun.management.jmxremote.ssl.need.client.auth=true");
                }
            }
            "jmx-remote-ssl-opts" => {
                for flag in section::additional(entry, Place::EnvScript, report) {
                    tls_flag(&flag.text);
                }
            }
            _ => report.unknown(&entry.path, "There is no JMX option of this name."),
        }
    }

    /// These go after the stock script's own JMX flags, and so override them.
    pub fn write(&self, settings: &mut Settings, report: &mut Report) {
        let port = self.port.unwrap_or(JMX_PORT);
        let mut flags = Vec::new();
        if port != JMX_PORT {
            // nodetool reads this variable.
            settings.env_after.push(format!("JMX_PORT={port}"));
            flags.push(format!("-Dcassandra.jmx.local.port={port}"));
        }
        if self.access != Access::Local {
            flags.push(format!(
                "-Dcassandra.jmx.remote.port={port} -Dcom.sun.management.jmxremote.rmi.port={port}"
            ));
            flags
                .push(format!("-Dcom.sun.management.jmxremote.authenticate={}", self.access != Access::Open));
        }
        if self.access == Access::CassandraRoles {
            flags.push("-Dcassandra.jmx.remote.login.config=CassandraLogin".into());
            flags.push("-Djava.security.auth.login.config=$CASSANDRA_CONF/cassandra-jaas.config".into());
            flags.push("-Dcassandra.jmx.authorizer=org.apache.cassandra.auth.jmx.AuthorizationProxy".into());
        }
        if self.tls.is_some() && self.access != Access::Local {
            flags.push(
                "-Dcom.sun.management.jmxremote.ssl=true -Dcom.sun.management.jmxremote.registry.ssl=true"
                    .into(),
            );
            flags.extend(self.tls_flags.iter().map(|(flag, _)| flag.clone()));
        } else {
            let mut idle: Vec<&String> =
                self.tls.iter().chain(self.tls_flags.iter().map(|(_, field)| field)).collect();
            idle.dedup();
            for field in idle {
                report.no_effect(
                    field,
                    "This counts only for remote JMX with TLS.",
                    "Turn both on, or remove it.",
                );
            }
        }
        settings.env_after.extend(flags.iter().map(|flag| add_option(flag)));
    }
}
