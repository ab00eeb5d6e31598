//! Stand-ins for the clouds, on this machine's address in the sandbox. No request can reach a real one.

use std::{
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Result, ensure};
use axum::{
    Json, Router,
    body::Bytes,
    extract::DefaultBodyLimit,
    http::{HeaderMap, Method, StatusCode, Uri, header},
    routing::{get, put},
};
use ballast_harness::{
    eventually, run,
    store::{self, Store},
};
use ballast_sandbox::{HUB_ADDRESS, tools};
use base64::{Engine, prelude::*};
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    process::{Child, Command},
    task::JoinSet,
};

const SERVICE_ACCOUNT: &str = "backups@sandbox.iam.example.com";
const INSTANCE_TOKEN: &str = "token-of-the-instance";
const AZURE_ACCOUNT: &str = "sandbox";

/// The metadata services of AWS and Google, and Cloud Storage's XML API in front of a [`Store`].
pub struct Cloud {
    address: String,
    /// While it is set, the answer that carries an IMDSv2 token is lost.
    pub hop_limit: Arc<AtomicBool>,
    pub store: Store,
    azure_port: u16,
    _server: JoinSet<std::io::Result<()>>,
}

impl Cloud {
    pub async fn start(bucket: &str) -> Result<Self> {
        let (store, hop_limit) = (Store::start(bucket, false).await?, Arc::<AtomicBool>::default());
        let listener = TcpListener::bind((HUB_ADDRESS, 0)).await?;
        let (address, mut server) = (listener.local_addr()?.to_string(), JoinSet::new());
        server.spawn(
            axum::serve(listener, aws(hop_limit.clone()).merge(google(store.url.clone()))).into_future(),
        );
        Ok(Self { address, hop_limit, store, azure_port: store::free_port()?, _server: server })
    }

    /// The sidecar's override, with every endpoint that any provider's library could ask.
    pub fn sidecar(&self) -> Value {
        let (address, url) = (&self.address, format!("http://{}", self.address));
        let variables = [
            ("AWS_ENDPOINT_URL", self.store.url.clone()),
            ("AWS_METADATA_ENDPOINT", url.clone()),
            ("AWS_ENDPOINT_URL_STS", format!("https://{address}")),
            ("GCE_METADATA_HOST", address.clone()),
            ("GCE_METADATA_IP", address.clone()),
            ("GOOGLE_BASE_URL", url.clone()),
            ("AZURE_MSI_ENDPOINT", url.clone()),
            ("AZURE_AUTHORITY_HOST", url),
            ("AZURE_STORAGE_ENDPOINT", format!("http://{HUB_ADDRESS}:{}/{AZURE_ACCOUNT}", self.azure_port)),
        ];
        json!({"name": "medusa", "env": variables.map(|(name, value)| json!({"name": name, "value": value}))})
    }

    /// The key of a service account that the Google front accepts.
    pub async fn google_key(&self) -> Result<String> {
        self.store.mc.run(&["anonymous", "set", "public", &self.store.path("")]).await?;
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?.serialize_pem();
        Ok(json!({"type": "service_account", "client_email": SERVICE_ACCOUNT, "private_key_id": "1", "private_key": key}).to_string())
    }

    /// Starts Azurite with this container, and gives Medusa's credentials for it.
    pub async fn azure(&self, container: &str) -> Result<(Child, String)> {
        const CREATE: &str = "import sys; from azure.storage.blob import BlobServiceClient as Client; \
            Client(sys.argv[1], {'account_name': sys.argv[2], 'account_key': sys.argv[3]}, retry_total=0).create_container(sys.argv[4])";
        let (key, port) = (BASE64_STANDARD.encode([7; 64]), self.azure_port.to_string());
        let mut azurite = Command::new("node");
        azurite.arg(tools::azurite()?).args(["--blobHost", HUB_ADDRESS, "--blobPort", &port]);
        azurite.args(["--inMemoryPersistence", "--skipApiVersionCheck", "--disableTelemetry", "--silent"]);
        azurite.env("AZURITE_ACCOUNTS", format!("{AZURE_ACCOUNT}:{key}")).stdout(Stdio::null());
        let (server, url) =
            (azurite.kill_on_drop(true).spawn()?, format!("http://{HUB_ADDRESS}:{port}/{AZURE_ACCOUNT}"));
        let python = tools::medusa()?.join("python");
        eventually("Azurite", async || {
            run(Command::new(&python).args(["-c", CREATE, &url, AZURE_ACCOUNT, &key, container]), "").await
        })
        .await?;
        Ok((server, json!({"storage_account": AZURE_ACCOUNT, "key": key}).to_string()))
    }
}

fn aws(hop_limit: Arc<AtomicBool>) -> Router {
    const ROLES: &str = "/latest/meta-data/iam/security-credentials";
    let token = async move || {
        if hop_limit.load(Ordering::Relaxed) {
            std::future::pending::<()>().await;
        }
        INSTANCE_TOKEN
    };
    let keys = async |headers: HeaderMap| {
        let keys = json!({"AccessKeyId": store::USER, "SecretAccessKey": store::PASSWORD, "Token": "", "Expiration": "2100-01-01T00:00:00Z"});
        let has_token = headers.get("x-aws-ec2-metadata-token").is_some_and(|token| token == INSTANCE_TOKEN);
        has_token.then_some(Json(keys)).ok_or(StatusCode::UNAUTHORIZED)
    };
    Router::new()
        .route("/latest/api/token", put(token))
        .route("/latest/meta-data/", get(StatusCode::UNAUTHORIZED))
        .route(&format!("{ROLES}/"), get("node"))
        .route(&format!("{ROLES}/node"), get(keys))
}

/// That API is S3's with a bearer token, so this checks the token and passes the request on without it.
fn google(store: String) -> Router {
    let token = get(Json(json!({"access_token": INSTANCE_TOKEN, "expires_in": 3600})));
    let front = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
        let forward = async {
            let bearer = headers
                .get(header::AUTHORIZATION)
                .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
            let claims =
                bearer.and_then(|token| BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok());
            let is_account = String::from_utf8_lossy(&claims.unwrap_or_default()).contains(SERVICE_ACCOUNT);
            ensure!(is_account || bearer == Some(INSTANCE_TOKEN), "the token is nobody's");
            let request = reqwest::Client::new().request(method, format!("{store}{uri}"));
            let response = request.header(header::CONTENT_LENGTH, body.len()).body(body).send().await?;
            Ok((response.status(), response.headers().clone(), response.bytes().await?))
        };
        forward.await.map_err(|error| (StatusCode::UNAUTHORIZED, format!("{error:#}")))
    };
    let routes = Router::new().route("/computeMetadata/v1/instance/service-accounts/default/token", token);
    routes.fallback(front).layer(DefaultBodyLimit::disable())
}
