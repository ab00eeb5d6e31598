//! Calls to one member, at its pod's address. No name is looked up, so no miss is ever cached.

pub mod wire;

use std::{
    io::Write,
    net::{IpAddr, SocketAddr},
    sync::{Arc, LazyLock, OnceLock},
    time::Duration,
};

use anyhow::{Context, Result};
use ballast_agent::etcd::{EMPTY_PATH, METRICS_PORT};
use ballast_control::trust;
use http::uri::PathAndQuery;
use prost::Message;
use rustls::client::danger::ServerCertVerifier;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use tonic::{
    Request, Status,
    client::Grpc,
    metadata::AsciiMetadataValue,
    transport::{Channel, ClientTlsConfig, Endpoint, Identity},
};
use tonic_prost::ProstCodec;

use crate::model::CLIENT_PORT;

pub const ROOT: &str = "root";
/// How a member fails that has started but has not yet seen a quorum: it accepts connections and says nothing.
pub const NO_ANSWER: &str = "no answer in time";
const READ_TIMEOUT: Duration = Duration::from_secs(2);
/// Also for a login, which hashes a password within the member's CPU limit.
const WRITE_TIMEOUT: Duration = Duration::from_secs(7);

/// For work that takes as long as the database is large.
const WORK_TIMEOUT: Duration = Duration::from_mins(10);

/// What the operator needs in order to talk to a cluster.
#[derive(Clone, Default)]
pub struct Access {
    /// `None` without TLS.
    pub verifier: Option<Arc<dyn ServerCertVerifier>>,
    pub identity: Option<Identity>,
    pub password: Option<String>,
}

/// The same as text, which a pod can be given.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Keys {
    pub trusted: Option<String>,
    /// A certificate and its key.
    pub identity: Option<(String, String)>,
    pub password: Option<String>,
}

impl Keys {
    pub fn access(&self) -> Result<Access> {
        Ok(Access {
            verifier: self.trusted.as_deref().map(trust::verifier).transpose()?,
            identity: self.identity.as_ref().map(|(certificate, key)| Identity::from_pem(certificate, key)),
            password: self.password.clone(),
        })
    }
}

pub struct Client {
    channel: Channel,
    password: Option<String>,
    token: OnceLock<AsciiMetadataValue>,
}

impl Client {
    /// `host` is the name that the member's certificate is checked for. The first call connects.
    pub fn new(address: IpAddr, host: &str, access: &Access) -> Result<Self> {
        let scheme = if access.verifier.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", SocketAddr::new(address, CLIENT_PORT));
        let mut endpoint = Endpoint::from_shared(url)?.connect_timeout(READ_TIMEOUT);
        if let Some(verifier) = &access.verifier {
            let tls = access.identity.iter().cloned().fold(ClientTlsConfig::new(), ClientTlsConfig::identity);
            endpoint = endpoint.tls_config_with_verifier(tls.domain_name(host), verifier.clone())?;
        }
        Ok(Self {
            channel: endpoint.connect_lazy(),
            password: access.password.clone(),
            token: OnceLock::new(),
        })
    }

    pub async fn status(&self) -> Result<wire::Status, Status> {
        self.call("/etcdserverpb.Maintenance/Status", (), READ_TIMEOUT).await
    }

    /// Linearizable, so an answer also proves a quorum.
    pub async fn members(&self) -> Result<Vec<wire::Member>, Status> {
        let request = wire::MemberListRequest { linearizable: true };
        let list: wire::MemberList =
            self.call("/etcdserverpb.Cluster/MemberList", request, READ_TIMEOUT).await?;
        Ok(list.members)
    }

    pub async fn auth_enabled(&self) -> Result<bool, Status> {
        let status: wire::AuthStatus = self.call("/etcdserverpb.Auth/AuthStatus", (), READ_TIMEOUT).await?;
        Ok(status.enabled)
    }

    pub async fn add_learner(&self, peer_url: String) -> Result<(), Status> {
        let request = wire::MemberAddRequest { peer_urls: vec![peer_url], is_learner: true };
        self.write("/etcdserverpb.Cluster/MemberAdd", request).await
    }

    pub async fn promote(&self, id: u64) -> Result<(), Status> {
        self.write("/etcdserverpb.Cluster/MemberPromote", wire::MemberId { id }).await
    }

    pub async fn remove(&self, id: u64) -> Result<(), Status> {
        self.write("/etcdserverpb.Cluster/MemberRemove", wire::MemberId { id }).await
    }

    /// Only the leader takes this call.
    pub async fn move_leader(&self, id: u64) -> Result<(), Status> {
        self.write("/etcdserverpb.Maintenance/MoveLeader", wire::MemberId { id }).await
    }

    pub async fn compact(&self, revision: i64) -> Result<(), Status> {
        match self
            .call("/etcdserverpb.KV/Compact", wire::Compaction { revision, physical: true }, WORK_TIMEOUT)
            .await
        {
            Err(refusal) if refusal.message().ends_with("has been compacted") => Ok(()),
            outcome => outcome,
        }
    }

    pub async fn defragment(&self) -> Result<(), Status> {
        self.call("/etcdserverpb.Maintenance/Defragment", (), WORK_TIMEOUT).await
    }

    /// A hash of all that the member holds, and the revision that it reaches.
    pub async fn hash(&self) -> Result<(u32, i64), Status> {
        let reply: wire::HashReply =
            self.call("/etcdserverpb.Maintenance/HashKV", (), WORK_TIMEOUT / 10).await?;
        Ok((reply.hash, reply.header.revision))
    }

    pub async fn disarm(&self, alarm: wire::Alarm) -> Result<(), Status> {
        const PATH: &str = "/etcdserverpb.Maintenance/Alarm";
        let raised: wire::AlarmList = self.call(PATH, wire::AlarmRequest::default(), WRITE_TIMEOUT).await?;
        for wire::RaisedAlarm { member_id, alarm } in
            raised.alarms.into_iter().filter(|raised| raised.alarm == alarm as i32)
        {
            self.write(PATH, wire::AlarmRequest { action: 2, member_id, alarm }).await?;
        }
        Ok(())
    }

    /// Whether this client's password is root's, or none is needed.
    pub async fn knows_password(&self) -> Result<bool, Status> {
        match self.log_in().await {
            Err(refusal) if refusal.message().contains("authentication failed") => Ok(false),
            Err(refusal) if !refusal.message().ends_with("not enabled") => Err(refusal),
            _ => Ok(true),
        }
    }

    pub async fn change_password(&self, password: String) -> Result<(), Status> {
        self.write("/etcdserverpb.Auth/UserChangePassword", wire::User { password, ..self.root() }).await
    }

    /// Without a password, `root` is known by its certificate alone.
    pub async fn enable_auth(&self) -> Result<(), Status> {
        let user = wire::User {
            options: Some(wire::UserOptions { no_password: self.password.is_none() }),
            ..self.root()
        };
        if !created(self.write("/etcdserverpb.Auth/UserAdd", user).await)? && self.password.is_some() {
            // An older password would lock the operator out.
            self.write("/etcdserverpb.Auth/UserChangePassword", self.root()).await?;
        }
        created(self.write("/etcdserverpb.Auth/RoleAdd", wire::Role { name: ROOT.into() }).await)?;
        self.write("/etcdserverpb.Auth/UserGrantRole", wire::Grant { user: ROOT.into(), role: ROOT.into() })
            .await?;
        self.write("/etcdserverpb.Auth/AuthEnable", ()).await
    }

    pub async fn disable_auth(&self) -> Result<(), Status> {
        self.write("/etcdserverpb.Auth/AuthDisable", ()).await
    }

    /// Streams the member's database, with its checksum at the end.
    pub async fn snapshot(&self, file: &mut impl Write) -> Result<()> {
        const SILENCE: Duration = Duration::from_mins(1);
        let refused = |status: Status| anyhow::anyhow!("etcd gives no snapshot: {}", describe(&status));
        // A stream reports a refusal too late to log in and repeat it.
        if self.password.is_some() && self.auth_enabled().await.map_err(refused)? {
            self.log_in().await.map_err(refused)?;
        }
        let mut grpc = Grpc::new(self.channel.clone());
        grpc.ready().await?;
        let path = PathAndQuery::from_static("/etcdserverpb.Maintenance/Snapshot");
        let opened = grpc.server_streaming::<(), wire::SnapshotChunk, _>(
            self.request(()),
            path,
            ProstCodec::default(),
        );
        let mut stream = timeout(SILENCE, opened).await.context(NO_ANSWER)?.map_err(refused)?.into_inner();
        while let Some(chunk) =
            timeout(SILENCE, stream.message()).await.context(NO_ANSWER)?.map_err(refused)?
        {
            file.write_all(&chunk.blob).context("cannot keep the snapshot in the pod")?;
        }
        Ok(())
    }

    async fn log_in(&self) -> Result<(), Status> {
        let reply: wire::Token =
            self.send("/etcdserverpb.Auth/Authenticate", self.root(), WRITE_TIMEOUT).await?;
        let token = reply.token.parse().map_err(|_| Status::internal("the token is malformed"))?;
        self.token.get_or_init(|| token);
        Ok(())
    }

    fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        if let Some(token) = self.token.get() {
            request.metadata_mut().insert("token", token.clone());
        }
        request
    }

    fn root(&self) -> wire::User {
        wire::User { name: ROOT.into(), password: self.password.clone().unwrap_or_default(), options: None }
    }

    async fn write(&self, path: &'static str, request: impl Message + Clone + 'static) -> Result<(), Status> {
        self.call(path, request, WRITE_TIMEOUT).await
    }

    /// Logs in only when asked to: a login is slow, needs a quorum, and fails while authentication is off.
    async fn call<Reply: Message + Default + 'static>(
        &self,
        path: &'static str,
        request: impl Message + Clone + 'static,
        limit: Duration,
    ) -> Result<Reply, Status> {
        match self.send(path, request.clone(), limit).await {
            Err(refusal) if self.password.is_some() && wants_login(&refusal) => {
                self.log_in().await?;
                self.send(path, request, limit).await
            }
            reply => reply,
        }
    }

    async fn send<Reply: Message + Default + 'static>(
        &self,
        path: &'static str,
        message: impl Message + 'static,
        limit: Duration,
    ) -> Result<Reply, Status> {
        let (request, mut grpc) = (self.request(message), Grpc::new(self.channel.clone()));
        let exchange = async {
            grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
            Ok(grpc
                .unary(request, PathAndQuery::from_static(path), ProstCodec::default())
                .await?
                .into_inner())
        };
        timeout(limit, exchange).await.map_err(|_| Status::deadline_exceeded(NO_ANSWER))?
    }
}

/// Whether the thing was new. That it exists already is no error.
fn created(result: Result<(), Status>) -> Result<bool, Status> {
    match result {
        Err(status) if status.message().ends_with("already exists") => Ok(false),
        result => result.map(|()| true),
    }
}

/// etcd's gRPC codes for these differ from call to call; its messages do not.
fn wants_login(status: &Status) -> bool {
    ["user name is empty", "not found", "permission denied"]
        .iter()
        .any(|text| status.message().ends_with(text))
}

pub fn rejects_credentials(status: &Status) -> bool {
    wants_login(status) || status.message().contains("authentication failed")
}

/// etcd refuses a change of membership until its members have been in touch for 5 s, and a learner has caught up.
pub fn is_too_early(status: &Status) -> bool {
    ["unhealthy cluster", "in sync with leader", "not enough started members"]
        .iter()
        .any(|text| status.message().ends_with(text))
}

/// The innermost cause, which for a failed connection is the only telling one.
pub fn describe(status: &Status) -> String {
    let causes = std::iter::successors(std::error::Error::source(status), |cause| cause.source());
    causes.last().map_or_else(|| status.message().into(), ToString::to_string)
}

/// Why a member gave no answer. Under TLS 1.3 its objection to our certificate comes after the handshake, and
/// races with our request: the same fault shows as an alert, a reset or a broken pipe.
pub fn explain_silence(status: &Status, access: &Access) -> String {
    const NOT_HUNG_UP: [&str; 6] =
        ["refused", "route", "unreachable", "time", "deadline", "invalid peer certificate"];
    let why = describe(status);
    let is_transport = std::error::Error::source(status).is_some();
    if access.verifier.is_some()
        && is_transport
        && !NOT_HUNG_UP.iter().any(|sign| why.to_lowercase().contains(sign))
    {
        return "it hangs up, as etcd does on a client certificate that it does not accept".into();
    }
    why
}

/// Whether the agent in the pod with this UID says that its volume is empty.
pub async fn reports_empty(address: IpAddr, pod_uid: &str) -> bool {
    from_metrics_port(address, EMPTY_PATH).await.is_ok_and(|answer| answer == pod_uid)
}

/// The revision of a member's data, and then the index in its log.
pub async fn progress(address: IpAddr) -> Option<(u64, u64)> {
    let metrics = from_metrics_port(address, "/metrics").await.ok()?;
    let gauge = |name: &str| {
        let value: f64 =
            metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))?.parse().ok()?;
        format!("{value:.0}").parse().ok()
    };
    gauge("etcd_debugging_mvcc_current_revision").zip(gauge("etcd_server_proposals_applied_total"))
}

/// The IDs of the members that this one has a connection to.
pub async fn links(address: IpAddr) -> Option<Vec<u64>> {
    let metrics = from_metrics_port(address, "/metrics").await.ok()?;
    let active = metrics
        .lines()
        .filter_map(|line| line.strip_prefix("etcd_network_active_peers{")?.strip_suffix("\"} 1"));
    Some(
        active
            .filter_map(|labels| u64::from_str_radix(labels.rsplit_once("Remote=\"")?.1, 16).ok())
            .collect(),
    )
}

async fn from_metrics_port(address: IpAddr, path: &str) -> Result<String> {
    static HTTP: LazyLock<Option<reqwest::Client>> = LazyLock::new(|| {
        let plain = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        plain.pool_max_idle_per_host(0).timeout(READ_TIMEOUT).build().ok()
    });
    let url = format!("http://{}{path}", SocketAddr::new(address, METRICS_PORT));
    Ok(HTTP.as_ref().context("no HTTP client")?.get(url).send().await?.text().await?)
}
