//! The sidecar `medusa`: backups and restores, apart from Cassandra's memory and CPU.

mod access;
mod backup;
mod bucket;
mod cql;
mod jobs;
mod load;
pub mod protocol;
mod schema;
mod stage;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Query, State},
    routing::post,
};
use ballast_backup::{Bucket, Meter, Storage, lasting, medusa};
use jiff::Timestamp;
use tokio::signal::unix::{SignalKind, signal};

use self::{
    access::Tester,
    jobs::Jobs,
    protocol::{ACCESS_PATH, Access, Answer, Inquiry, JOBS_PATH, Job, JobState, PORT, Work},
};
use super::{
    api::{Refusal, bind, is_for},
    configure::Pod,
    directories::Directories,
    protocol::{CONFIG_DIR, DATA_DIR, Request, TLS_DIR},
    yaml::{self, Yaml},
};
use crate::mutual;

/// A snapshot pins disk space, so one that nobody has resumed for this long is dropped.
const ABANDONED_AFTER: Duration = Duration::from_hours(1);

struct Sidecar {
    pod: Pod,
    yaml: Yaml,
    directories: Directories,
    jobs: Jobs,
    access: Tester,
}

type Shared = State<Arc<Sidecar>>;

pub(super) async fn run(pod: Pod) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let yaml = yaml::load(&Path::new(CONFIG_DIR).join(yaml::FILE))?;
    let listener = mutual::listener(bind(&pod, PORT).await?, TLS_DIR.as_ref());
    let directories = Directories::of(DATA_DIR.as_ref(), &yaml);
    let sidecar =
        Arc::new(Sidecar { pod, yaml, directories, jobs: Jobs::default(), access: Tester::default() });
    let routes =
        Router::new().route(JOBS_PATH, post(start).get(inquire)).route(ACCESS_PATH, post(test_access));
    let routes = routes.layer(DefaultBodyLimit::max(16 << 20)).with_state(Arc::clone(&sidecar));
    tokio::spawn(axum::serve(listener, routes).into_future());
    while tokio::time::timeout(ABANDONED_AFTER / 6, terminate.recv()).await.is_err() {
        if sidecar.jobs.idle_for(ABANDONED_AFTER) {
            backup::abandon(&sidecar).unwrap_or_else(|error| tracing::warn!("{error:#}"));
        }
    }
    Ok(())
}

async fn start(sidecar: Shared, Json(request): Json<Request<Job>>) -> Result<Json<JobState>, Refusal> {
    is_for(&sidecar.pod, &request.pod)?;
    let (Request { id, body: job, .. }, own) = (request, Arc::clone(&sidecar));
    let (exclusive, request) = (!job.work.only_reads(), id.clone());
    Ok(Json(sidecar.jobs.start(id, exclusive, async move |meter| own.perform(&request, job, meter).await)))
}

async fn inquire(sidecar: Shared, Query(inquiry): Query<Inquiry>) -> Result<Json<Option<JobState>>, Refusal> {
    is_for(&sidecar.pod, &inquiry.pod)?;
    Ok(Json(sidecar.jobs.state(&inquiry.id, Duration::from_secs(inquiry.seconds)).await))
}

async fn test_access(
    sidecar: Shared,
    Json(request): Json<Request<Storage>>,
) -> Result<Json<Access>, Refusal> {
    is_for(&sidecar.pod, &request.pod)?;
    Ok(Json(sidecar.access.verdict(request.body, request.pod)))
}

impl Sidecar {
    async fn perform(&self, id: &str, Job { storage, work }: Job, meter: Arc<Meter>) -> Result<Answer> {
        let open = || Bucket::open(storage.clone(), Arc::clone(&meter));
        let is_mounted = |directory: &&PathBuf| directory.exists() || directory.starts_with(DATA_DIR);
        if let Some(unseen) =
            self.directories.of_tables().find(|data| !work.only_reads() && !is_mounted(data))
        {
            return Err(lasting(format!(
                "container medusa does not mount the data directory {}",
                unseen.display()
            )));
        }
        match work {
            Work::List => return bucket::list(&open().await?).await,
            Work::Survey { name, datacenter, only } => {
                return bucket::survey(&open().await?, &self.yaml, &name, &datacenter, &only).await;
            }
            Work::Verify { name, datacenter } => {
                let bucket = open().await?;
                let backup = bucket::choose(&bucket, &name, &datacenter).await?;
                return medusa::verify(&bucket, &backup).await.map(Answer::Verified);
            }
            Work::Purge { datacenter, retention } => {
                let bucket = open().await?;
                return medusa::purge(&bucket, &datacenter, retention, Timestamp::now())
                    .await
                    .map(Answer::Purged);
            }
            Work::Backup { name, differential, pods } => {
                backup::take(self, &open().await?, id, (&name, differential), &pods).await?;
            }
            Work::Abandon => backup::abandon(self)?,
            Work::StageNode { key, name, source, in_place } => {
                stage::node(self, &open().await?, &key, (&name, &source), in_place).await?;
            }
            Work::StageTables { key, name, sources, tables, copies } => {
                stage::tables(self, &open().await?, &key, (&name, &sources), &tables, copies).await?;
            }
            Work::Create { name, source, from_datacenter, datacenter, tables } => {
                let text = medusa::schema(&open().await?, &name, &source).await?;
                load::create(self, &text, (&from_datacenter, &datacenter), &tables).await?;
            }
            Work::SetAside { tables } => load::set_aside(self, &tables).await?,
            Work::Truncate { tables } => load::truncate(&tables).await?,
            Work::Load { key, set_aside } => load::stream(self, &key, set_aside, &meter).await?,
            Work::Tidy { kept } => stage::tidy(self, kept).await?,
            Work::Unknown => {
                return Err(lasting(format!(
                    "sidecar {} does not know this work",
                    env!("CARGO_PKG_VERSION")
                )));
            }
        }
        Ok(Answer::Done)
    }
}
