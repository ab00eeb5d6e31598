//! Options that several commands share.

use ballast_control::{Settings, System};
use clap::{
    ArgAction, Args,
    builder::{BoolishValueParser, PossibleValuesParser},
};

use crate::systems;

#[derive(Args)]
pub struct Systems {
    /// The systems to run, separated by commas. The default is all of them.
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(systems::names()))]
    systems: Vec<String>,
}

impl Systems {
    pub fn chosen(&self) -> Vec<System> {
        let mut all = systems::all();
        all.retain(|system| self.systems.is_empty() || self.systems.iter().any(|name| name == system.name));
        all
    }
}

#[derive(Args)]
#[group(skip)]
pub struct Images {
    /// Ballast's own image, which is also the agent's.
    #[arg(long, visible_alias = "agent-image", value_name = "REF", default_value_t = Settings::default().agent_image)]
    image: String,
    /// Pull every image from this registry, under the same path.
    #[arg(long, value_name = "HOST[/PATH]", value_parser = registry)]
    registry: Option<String>,
    /// Secrets to pull with, separated by commas. Each must exist in every namespace that has pods.
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pull_secrets: Vec<String>,
}

impl Images {
    pub fn settings(&self) -> Settings {
        Settings {
            agent_image: self.image.clone(),
            registry: self.registry.clone().filter(|registry| !registry.is_empty()),
            pull_secrets: distinct(&self.pull_secrets),
            ..Settings::default()
        }
    }
}

#[derive(Args)]
pub struct Output {
    /// The format.
    #[arg(long = "output", short = 'o', value_parser = ["text", "json"], default_value = "text")]
    format: String,
}

impl Output {
    pub fn is_json(&self) -> bool {
        self.format == "json"
    }
}

/// All that shapes the objects made for a resource.
#[derive(Args)]
pub struct Cluster {
    #[command(flatten)]
    images: Images,
    /// The cluster's DNS domain.
    #[arg(long = "cluster-domain", value_name = "DOMAIN", default_value_t = Settings::default().cluster_domain)]
    domain: String,
    /// Work only in these namespaces, separated by commas, with no permission outside them.
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    namespaces: Vec<String>,
    /// How many clusters may restart their pods at once. Zero means any number.
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    max_restarts: usize,
    /// False to run only the datacenters that the operator of another Kubernetes cluster places here.
    #[arg(long, env = "K8SSANDRA_CONTROL_PLANE", value_name = "BOOL", default_value_t = true)]
    #[arg(action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    control_plane: bool,
}

impl Cluster {
    pub fn settings(&self) -> Settings {
        Settings {
            cluster_domain: self.domain.trim_matches('.').into(),
            namespaces: distinct(&self.namespaces),
            max_restarts: self.max_restarts,
            control_plane: self.control_plane,
            ..self.images.settings()
        }
    }
}

/// The Deployment always passes every list, so an empty one arrives as one empty name.
fn distinct(names: &[String]) -> Vec<String> {
    let mut distinct = Vec::new();
    for name in names.iter().map(|name| name.trim().to_owned()) {
        if !name.is_empty() && !distinct.contains(&name) {
            distinct.push(name);
        }
    }
    distinct
}

fn registry(text: &str) -> Result<String, &'static str> {
    let host = text.split('/').next().unwrap_or_default();
    if text.contains("://") {
        Err("leave out the scheme")
    } else if text.is_empty() || host.contains(['.', ':']) || host == "localhost" {
        Ok(text.into())
    } else {
        Err("it must start with a host name that has a dot or a port")
    }
}
