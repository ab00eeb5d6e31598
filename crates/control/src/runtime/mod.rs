//! Runs the watches, and one task for each resource.

mod execute;
mod fleet;
mod gate;
pub(crate) mod inspect;
pub(crate) mod pass;
mod record;
mod status;
mod worker;

use std::{
    collections::{BTreeSet, HashSet},
    convert::Infallible,
    sync::Arc,
};

use futures::future::join_all;
use tokio::{
    sync::{Semaphore, mpsc, oneshot},
    task::JoinSet,
};

use crate::{
    Controller, Metrics, Settings, Watch,
    api::Api,
    cache::{self, Cache, Feed, Key, Lookup},
};

/// How many passes work at once.
const TURNS: usize = 16;

/// Dropping it stops all work at once, which is always safe: every pass is built to survive a crash.
pub struct Operator {
    shared: Arc<Shared>,
    controllers: Vec<Controller>,
    arrivals: mpsc::UnboundedReceiver<Key>,
    _watches: JoinSet<()>,
}

struct Shared {
    api: Api,
    cache: Arc<Cache>,
    settings: Arc<Settings>,
    turns: Semaphore,
    fleet: Arc<fleet::Fleet>,
}

impl Shared {
    /// Those that an earlier leader began keep their places.
    fn seat_restarts_under_way(&self, controllers: &[Controller]) {
        for kind in
            controllers.iter().filter(|controller| controller.is_database).map(|controller| controller.kind)
        {
            let manifests =
                self.cache.bodies(kind).into_iter().filter_map(|body| serde_json::from_str(&body).ok());
            for manifest in manifests.filter(pass::is_restarting) {
                self.fleet.enter(&Key::of(kind, &manifest), 0, &Arc::default());
            }
        }
    }
}

impl Operator {
    /// Starts the watches and returns once the cache is full. Nothing is written yet.
    pub async fn start(client: kube::Client, controllers: Vec<Controller>, settings: Settings) -> Self {
        let in_role = |controller: Controller| {
            if controller.spans_clusters && !settings.control_plane {
                Controller::inert(controller.kind)
            } else {
                controller
            }
        };
        let controllers: Vec<_> = controllers.into_iter().map(in_role).collect();
        let watches: BTreeSet<Watch> = controllers
            .iter()
            .flat_map(|controller| controller.watches.iter().copied().chain([Watch::all(controller.kind)]))
            .filter(|watch| watch.kind.namespaced || !settings.confined())
            .collect();
        let driven = controllers.iter().map(|controller| controller.kind).collect();
        let (cache, arrivals) = Cache::new(watches.iter().map(|watch| watch.kind).collect(), driven);
        let cache = Arc::new(cache);

        let namespaces = if settings.confined() { settings.namespaces.clone() } else { vec![String::new()] };
        let (mut tasks, mut first_lists) = (JoinSet::new(), Vec::new());
        for watch in watches {
            for namespace in &namespaces {
                let (listed, first_list) = oneshot::channel();
                let source = (Feed(first_lists.len()), watch, namespace.clone());
                tasks.spawn(cache::follow(client.clone(), cache.clone(), source, listed));
                first_lists.push(first_list);
            }
        }
        join_all(first_lists).await;

        let shared = Shared {
            api: Api(client),
            cache,
            settings: Arc::new(settings),
            turns: Semaphore::new(TURNS),
            fleet: Arc::default(),
        };
        Self { shared: Arc::new(shared), controllers, arrivals, _watches: tasks }
    }

    pub fn metrics(&self) -> Metrics {
        Metrics { cache: self.shared.cache.clone(), controllers: self.controllers.clone() }
    }

    /// Reconciles every resource, for ever.
    pub async fn run(mut self) -> Infallible {
        self.shared.seat_restarts_under_way(&self.controllers);
        let (mut workers, mut busy) = (JoinSet::new(), HashSet::new());
        loop {
            let key = tokio::select! {
                Some(key) = self.arrivals.recv() => key,
                // A namesake may have arrived while its predecessor's worker was ending.
                Some(Ok(key)) = workers.join_next() => {
                    busy.remove(&key);
                    self.shared.fleet.leave(&key);
                    key
                }
            };
            let Some(controller) = self.controllers.iter().find(|controller| controller.kind == key.kind)
            else {
                continue;
            };
            if !matches!(self.shared.cache.lookup(&key), Lookup::Absent) && busy.insert(key.clone()) {
                workers.spawn(worker::work(self.shared.clone(), controller.pass, key));
            }
        }
    }
}
