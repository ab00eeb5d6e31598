//! Lays a [`NodeConfig`] over the image's configuration directory.

use std::{
    fmt::Write as _,
    fs,
    io::{ErrorKind, Write as _},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result};
use serde_json::json;

use super::{
    flags,
    protocol::{ENV_HOST_IP, ENV_POD_IP, ENV_POD_NAME, ENV_RACK, NodeConfig},
    read,
    settings::{Options, Settings},
    yaml::{self, Yaml},
};

const ENV_FILE: &str = "cassandra-env.sh";
/// The management API's images load these, and they fail without its server.
const FOREIGN_AGENTS: [&str; 2] = ["datastax-mgmtapi-agent", "datastax-mcac-agent"];

/// What sets one node apart from the rest of its datacenter.
#[derive(Clone, Debug, clap::Args)]
pub struct Pod {
    #[arg(long, env = ENV_POD_NAME)]
    pub name: String,
    #[arg(long, env = ENV_POD_IP)]
    pub ip: IpAddr,
    #[arg(long, env = ENV_HOST_IP)]
    pub host_ip: IpAddr,
    #[arg(long, env = ENV_RACK)]
    pub rack: String,
}

impl Pod {
    pub(super) fn address(&self, of_host: bool) -> IpAddr {
        if of_host { self.host_ip } else { self.ip }
    }

    /// The address that stands for all of this pod's.
    pub(super) fn any_address(&self) -> IpAddr {
        if self.ip.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() }
    }
}

/// Writes a whole configuration directory into `target`.
pub fn render(config: &NodeConfig, pod: &Pod, image: &Path, target: &Path) -> Result<()> {
    let settings = config.settings.for_pod(&pod.name);
    let stock = ["cassandra_latest.yaml", yaml::FILE].map(|name| image.join(name));
    let stock =
        stock.iter().skip(config.settings.compatible.into()).find(|path| path.exists()).with_context(
            || format!("{} holds no cassandra.yaml: this container needs Cassandra's image", image.display()),
        )?;
    copy_tree(image, target)?;
    // 3.11 would fall back on this sample for nodes that it has not heard from.
    fs::remove_file(target.join("cassandra-topology.properties")).ok();

    yaml::store(&target.join(yaml::FILE), &cassandra_yaml(yaml::load(stock)?, config, pod))?;
    write(&target.join(ENV_FILE), env_script(&read(&image.join(ENV_FILE))?, settings, pod))?;
    write(&target.join("cassandra-rackdc.properties"), rack_properties(config, pod))?;
    for (name, options) in settings.options.iter().filter(|(name, _)| image.join(name).exists()) {
        write(&target.join(name), options_file(&read(&image.join(name))?, options))?;
    }
    settings.files.iter().try_for_each(|(name, text)| write(&target.join(name), text))
}

/// Takes in this pod's files from `source`: YAML is merged, and other text is appended.
pub fn apply_per_node(pod: &Pod, source: &Path, target: &Path) -> Result<()> {
    if !source.exists() {
        return Ok(());
    }
    let prefix = format!("{}_", pod.name);
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let key = entry.file_name();
        let Some(name) = key.to_str().and_then(|key| key.strip_prefix(&prefix)) else { continue };
        let path = target.join(name);
        if name == yaml::FILE {
            let mut merged = yaml::load(&path)?;
            yaml::merge(&mut merged, &yaml::load(&entry.path())?);
            yaml::store(&path, &merged)?;
        } else {
            let mut file = fs::File::options().create(true).append(true).open(&path)?;
            writeln!(file, "\n{}", read(&entry.path())?)?;
        }
    }
    Ok(())
}

fn cassandra_yaml(mut yaml: Yaml, config: &NodeConfig, pod: &Pod) -> Yaml {
    let settings = config.settings.for_pod(&pod.name);
    let broadcast = pod.address(config.host_ip_for_peers);
    let own = [
        ("cluster_name", json!(config.cluster_name)),
        ("endpoint_snitch", json!("GossipingPropertyFileSnitch")),
        ("listen_address", json!(pod.ip)),
        ("broadcast_address", json!(broadcast)),
        ("rpc_address", json!(pod.any_address())),
        ("broadcast_rpc_address", json!(pod.address(config.host_ip_for_clients))),
    ];
    yaml.extend(own.map(|(key, value)| (key.to_owned(), value)));
    yaml::set_seeds(&mut yaml, [broadcast]);
    yaml.retain(|key, value| !value.is_null() && !settings.yaml_without.contains(key));
    yaml::merge(&mut yaml, &settings.yaml);
    yaml
}

fn env_script(stock: &str, settings: &Settings, pod: &Pod) -> String {
    let loads_foreign_agent = |line: &str| {
        line.trim_start().starts_with("JVM_OPTS=") && FOREIGN_AGENTS.iter().any(|jar| line.contains(jar))
    };
    // A command that does nothing, since the line may be the whole body of an `if`.
    let stock = stock.lines().map(|line| if loads_foreign_agent(line) { ":" } else { line });
    let ipv6 = pod.ip.is_ipv6().then_some(r#"JVM_OPTS="$JVM_OPTS -Djava.net.preferIPv4Stack=false""#);
    let before = settings.env_before.iter().map(String::as_str);
    lines(before.chain(stock).chain(settings.env_after.iter().map(String::as_str)).chain(ipv6))
}

fn options_file(stock: &str, options: &Options) -> String {
    let stock_collector = stock.lines().find_map(|line| flags::chooses(line.trim_end()));
    let changes_collector = options.collector.is_some_and(|collector| stock_collector != Some(collector));
    let stays = |line: &&str| {
        let flag = line.trim_end();
        !(options.without.contains(&flags::name(flag)) || changes_collector && flags::tunes_collector(flag))
    };
    lines(stock.lines().filter(stays).chain(options.add.iter().map(String::as_str)))
}

fn rack_properties(config: &NodeConfig, pod: &Pod) -> String {
    let more = config.settings.for_pod(&pod.name).rackdc.iter().map(|(key, value)| (key.as_str(), value));
    let mut text = String::new();
    for (key, value) in [("dc", &config.datacenter), ("rack", &pod.rack)].into_iter().chain(more) {
        text.extend([key, "="]);
        // Java reads properties as Latin-1, with backslash escapes.
        for unit in value.encode_utf16() {
            match u8::try_from(unit) {
                Ok(byte @ b' '..=b'~') if byte != b'\\' => text.push(byte.into()),
                _ => drop(write!(text, "\\u{unit:04x}")),
            }
        }
        text.push('\n');
    }
    text
}

fn lines<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    lines.flat_map(|line| [line, "\n"]).collect()
}

/// Copies contents only. The image's owners and modes would keep later init containers from editing.
pub(super) fn copy_tree(source: &Path, target: &Path) -> Result<()> {
    let entries = fs::read_dir(source).with_context(|| format!("cannot list {}", source.display()))?;
    for entry in entries {
        let entry = entry?;
        let (from, to) = (entry.path(), target.join(entry.file_name()));
        if from.is_dir() {
            fs::create_dir_all(&to)?;
            copy_tree(&from, &to)?;
        } else if from.is_file() {
            let content = fs::read(&from).with_context(|| format!("cannot read {}", from.display()))?;
            // A file that the user mounted in this place wins.
            let mounted = [ErrorKind::ResourceBusy, ErrorKind::ReadOnlyFilesystem];
            if !fs::remove_file(&to).is_err_and(|error| mounted.contains(&error.kind())) {
                write(&to, content)?;
            }
        }
    }
    Ok(())
}

pub(super) fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let write = || {
        fs::write(path, content)?;
        // The JVM refuses a JMX password file that others can read.
        let private = path.extension().is_some_and(|extension| extension == "password");
        fs::set_permissions(path, fs::Permissions::from_mode(if private { 0o600 } else { 0o664 }))
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
