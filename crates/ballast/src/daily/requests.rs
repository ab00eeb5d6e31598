//! `restart`, `replace` and `recover`. Each sets an annotation, and follows what the operator makes of it.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ballast_control::{
    Kind, Reader,
    directive::{self, APPROVED, RECOVER, REPLACE, RESTART},
    kind,
    live::Bare,
};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::resource::{Resource, Target, UNSEEN};
use crate::{
    connection::Connection,
    follow::{Bar, Place, confirm},
    print,
};

const BETWEEN_LOOKS: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
struct Common {
    /// Such as k8ssandracluster/demo, tenant/store or etcdcluster/config.
    #[arg(value_name = "KIND/NAME")]
    target: Target,
    /// Only ask for it.
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct Restart {
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct Replace {
    #[command(flatten)]
    common: Common,
    /// The pod whose volumes are lost or out of reach.
    pod: String,
    /// Delete its claims without asking.
    #[arg(long, short)]
    yes: bool,
}

#[derive(clap::Args)]
pub struct Recover {
    #[command(flatten)]
    common: Common,
    /// Go on from this member. The default is the one whose data has come furthest.
    #[arg(long, value_name = "POD")]
    member: Option<String>,
    /// Go on from this backup.
    #[arg(long, value_name = "NAME", conflicts_with = "member")]
    backup: Option<String>,
    /// Give up the other members' data without asking.
    #[arg(long, short)]
    yes: bool,
}

impl Restart {
    pub async fn run(self) -> Result<()> {
        let cluster = Cluster::find(&self.common).await?;
        let is_held = |resource: &Resource| resource.finding("RestartPending").is_some();
        let (releases, now) = (is_held(&cluster.settled().await?), Timestamp::now().to_string());
        let mut annotations = json!({APPROVED: now});
        if !releases {
            annotations[RESTART] = json!(now);
        }
        cluster.annotate(annotations).await?;
        eprintln!(
            "{} the restart. It goes on if this command is interrupted.",
            if releases { "Released" } else { "Asked for" }
        );
        let has_begun = async |resource: &Resource| {
            Ok(!is_held(resource) && (releases || resource.is_restarting() || !resource.ready().holds()))
        };
        cluster.follow(RESTART, has_begun).await
    }
}

impl Replace {
    pub async fn run(self) -> Result<()> {
        let cluster = Cluster::find(&self.common).await?.part_with(&self.pod).await?;
        let reader = Reader::uncached(cluster.place.client.clone());
        let uid = async || {
            anyhow::Ok(
                reader
                    .get::<Bare>(kind::POD, &cluster.place.namespace, &self.pod)
                    .await?
                    .map(|pod| pod.metadata.uid),
            )
        };
        let old = uid().await?;
        if !self.yes {
            confirm(
                &format!("This deletes the claims of pod {}, and refills it from the others.", self.pod),
                &self.pod,
            )?;
        }
        cluster.request(REPLACE, &self.pod).await?;
        cluster.follow(REPLACE, async |_| Ok(uid().await? != old)).await
    }
}

impl Recover {
    pub async fn run(self) -> Result<()> {
        let cluster = Cluster::find(&self.common).await?;
        ensure!(
            cluster.kind.name == "EtcdCluster",
            "only etcd is recovered; see `ballast replace` and `ballast restore`"
        );
        ensure!(!cluster.settled().await?.ready().holds(), "{} serves, and needs no recovery", cluster.name);
        if !self.yes {
            let kept =
                self.backup.as_ref().map_or("one member's data".into(), |name| format!("backup {name}"));
            confirm(&format!("This keeps only {kept}, which may lack acknowledged writes."), &cluster.name)?;
        }
        let source = self.backup.map(|name| format!("backup/{name}")).or(self.member);
        cluster.request(RECOVER, source.as_deref().unwrap_or(ballast_etcd::BEST_SURVIVOR)).await?;
        cluster.follow(RECOVER, async |_| Ok(true)).await
    }
}

struct Cluster {
    place: Place,
    kind: Kind,
    name: String,
}

impl Cluster {
    async fn find(common: &Common) -> Result<Self> {
        let place = Place::of(&common.connection, !common.no_wait).await?;
        let resource = common.target.find(&place.client, &place.namespace).await?;
        ensure!(
            resource.finding("Paused").is_none(),
            "{} is paused; remove the annotation {}",
            resource.title(),
            directive::PAUSED
        );
        Ok(Self { kind: resource.api_kind()?, name: resource.metadata.name, place })
    }

    /// Of a K8ssandraCluster, the datacenter that has the pod.
    async fn part_with(mut self, pod: &str) -> Result<Self> {
        if self.kind.name != "K8ssandraCluster" {
            return Ok(self);
        }
        let mut all = crate::datacenters::of_cluster(&self.manifest().await?).into_iter();
        let found = all.find(|datacenter| datacenter.pods.iter().any(|other| other == pod));
        let found = found.with_context(|| format!("{} has no node {pod}", self.name))?.here()?;
        self.place.namespace = found.namespace;
        Ok(Self { kind: ballast_cassandra::DATACENTER, name: found.name, ..self })
    }

    async fn manifest(&self) -> Result<Value> {
        self.place.find(self.kind, &self.name).await?.with_context(|| format!("{} was deleted", self.name))
    }

    async fn annotate(&self, annotations: Value) -> Result<()> {
        self.place.annotate(self.kind, &self.name, annotations).await
    }

    /// An earlier refusal is cleared first, so that it is not taken for this one's.
    async fn request(&self, annotation: &str, target: &str) -> Result<()> {
        if refusal(&self.settled().await?, annotation).is_some() {
            self.annotate(json!({annotation: null})).await?;
            self.until(async |resource| Ok(refusal(resource, annotation).is_none())).await?;
        }
        self.annotate(json!({annotation: format!("{target}@{}", Timestamp::now())})).await?;
        eprintln!("Asked for it. It goes on if this command is interrupted.");
        Ok(())
    }

    /// Once its status speaks of the newest edit.
    async fn settled(&self) -> Result<Resource> {
        self.until(async |resource| Ok(![UNSEEN, "Applying"].contains(&&*resource.ready().reason))).await
    }

    async fn follow(
        &self,
        annotation: &str,
        has_begun: impl AsyncFn(&Resource) -> Result<bool>,
    ) -> Result<()> {
        if !self.place.wait {
            return Ok(());
        }
        let mut began = false;
        let has_ended = async |resource: &Resource| {
            if let Some(refusal) = refusal(resource, annotation) {
                bail!("{} {}", refusal.cause, refusal.fix);
            }
            let was_under_way = began;
            began = began || has_begun(resource).await?;
            Ok(was_under_way && resource.ready().holds() && !resource.is_restarting())
        };
        self.until(has_ended).await?;
        Ok(print(&format!("{}/{} serves.\n", self.kind.name, self.name))?)
    }

    async fn until(&self, mut holds: impl AsyncFnMut(&Resource) -> Result<bool>) -> Result<Resource> {
        let bar = Bar::new();
        loop {
            let resource = Resource::deserialize(self.manifest().await?)?;
            if holds(&resource).await? {
                return Ok(resource);
            }
            bar.show(&resource.ready().message, None);
            tokio::time::sleep(BETWEEN_LOOKS).await;
        }
    }
}

fn refusal<'a>(resource: &'a Resource, annotation: &str) -> Option<&'a ballast_core_api::Finding> {
    let mut findings = resource.status.findings.iter();
    findings.find(|finding| finding.code == "RequestRefused" && finding.field == directive::field(annotation))
}
