//! An operator inside the test's own process. It has its real permissions, sees one namespace, and can be made to
//! die at a chosen write.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use ballast::{install::objects, systems};
use ballast_control::{Operator, Settings};
use ballast_harness::{Namespace, eventually, kubectl, run};
use futures::future::pending;
use http::{Method, Request};
use kube::{Client, Config, client::Body};
use serde_json::json;
use tokio::{process::Command, task::JoinSet, time::sleep};

const QUIET: Duration = Duration::from_secs(2);

/// Dropping it kills the operator.
pub struct Rig {
    /// Each as a method and a path.
    writes: Arc<Mutex<Vec<String>>>,
    lifespan: usize,
    answered: Arc<Mutex<usize>>,
    _operator: JoinSet<()>,
}

impl Rig {
    pub async fn start(namespace: &Namespace) -> Result<Self> {
        Self::dying_after(usize::MAX, namespace).await
    }

    /// The API server carries out the last write, and the operator never hears of it.
    pub async fn dying_after(lifespan: usize, namespace: &Namespace) -> Result<Self> {
        Self::launch(lifespan, namespace, Settings::default()).await
    }

    /// Confined to these namespaces.
    pub async fn among(namespaces: &[&Namespace]) -> Result<Self> {
        let names = namespaces.iter().map(|namespace| namespace.name.clone()).collect();
        Self::launch(usize::MAX, namespaces[0], Settings { namespaces: names, ..Settings::default() }).await
    }

    async fn launch(lifespan: usize, namespace: &Namespace, settings: Settings) -> Result<Self> {
        let (writes, answered) = (Arc::<Mutex<Vec<_>>>::default(), Arc::<Mutex<usize>>::default());
        let (server, name) = (as_operator().await?, namespace.name.clone());
        let (log, count) = (writes.clone(), answered.clone());
        let proxy = tower::service_fn(move |request: Request<Body>| {
            let request = within(&name, request);
            let number = (request.method() != Method::GET).then(|| {
                let mut log = log.lock().unwrap();
                log.push(format!("{} {}", request.method(), request.uri().path()));
                log.len()
            });
            let (server, count) = (server.clone(), count.clone());
            async move {
                if number > Some(lifespan) {
                    return pending().await;
                }
                let reply = server.send(request).await;
                *count.lock().unwrap() += usize::from(number.is_some());
                if number == Some(lifespan) { pending().await } else { reply }
            }
        });
        let controllers = systems::controllers(&systems::all());
        let operator = Operator::start(Client::new(proxy, "default"), controllers, settings).await;
        let mut tasks = JoinSet::new();
        tasks.spawn(async { match operator.run().await {} });
        Ok(Self { writes, lifespan, answered, _operator: tasks })
    }

    pub fn is_dead(&self) -> bool {
        *self.answered.lock().unwrap() >= self.lifespan
    }

    pub fn writes(&self) -> Vec<String> {
        self.writes.lock().unwrap().clone()
    }

    /// Waits until the writes stop.
    pub async fn settle(&self) -> Result<()> {
        eventually("the operator to stop writing", async || {
            let before = self.writes().len();
            sleep(QUIET).await;
            let more = self.writes().split_off(before);
            ensure!(more.is_empty(), "it wrote {more:#?}");
            Ok(())
        })
        .await
    }
}

/// Narrows a cluster-wide list or watch to one namespace, so that tests can run side by side.
fn within(namespace: &str, mut request: Request<Body>) -> Request<Body> {
    let path = request.uri().path();
    if !path.contains("/namespaces/") && !path.contains("certificatesigningrequests") {
        let narrowed = format!("{}&fieldSelector=metadata.namespace%3D{namespace}", request.uri());
        *request.uri_mut() = narrowed.parse().unwrap();
    }
    request
}

/// A client with the roles of `ballast install`, and no others.
async fn as_operator() -> Result<Client> {
    const HOME: &str = "rig";
    static GRANTED: tokio::sync::OnceCell<()> = tokio::sync::OnceCell::const_new();
    let user = format!("system:serviceaccount:{HOME}:{}", objects::NAME);
    let grant = async || {
        let roles: Vec<_> =
            systems::all().iter().flat_map(|system| objects::access(HOME, system, None)).collect();
        let list = json!({"apiVersion": "v1", "kind": "List", "items": roles});
        run(Command::new("kubectl").args(["apply", "--filename=-"]), &list.to_string()).await?;
        let check = ["auth", "can-i", "list", "tenants.minio.min.io", "--all-namespaces", "--as", &user];
        eventually("the roles to count", async || kubectl(&check).await.map(drop)).await
    };
    GRANTED.get_or_try_init(grant).await?;
    let mut config = Config::infer().await?;
    config.auth_info.impersonate = Some(user);
    Ok(config.try_into()?)
}
