//! What the servers themselves say.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Context;
use ballast_control::{
    certificates::{AUTHORITY, Realm},
    digest,
    live::Pod,
};
use ballast_core_api::Finding;
use futures::future::join_all;
use tokio::time::{sleep, timeout};

use super::Observed;
use crate::Subject;
use crate::client::{Address, Client, Credentials, Drain, Error, Info};
use crate::model::environment::{Environment, Snapshot};
use crate::model::{Model, Role, erasure};
use crate::objects::pod::{snapshot_of, speaks_tls};
use crate::objects::{CERTIFICATE, REALM};

const POLICIES_KEY: &str = "CONSOLE_POLICIES";
/// One server answers for all. A few are asked, in case it is the one that is cut off.
const ASKED: usize = 3;
/// Without quorum the answer may never come, and it only adds detail.
const INFO_WITHOUT_QUORUM: Duration = Duration::from_secs(1);
const FIRST_POLL: Duration = Duration::from_millis(100);
const LAST_POLL: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Servers {
    /// `None` if no server answered.
    pub quorum: Option<bool>,
    /// Why no server answered, or why the one that did would say no more.
    pub problem: Option<String>,
    /// The first pod that did not answer, and the error.
    pub silence: Option<(String, String)>,
    pub info: Option<Info>,
    pub buckets: Option<BTreeSet<String>>,
    /// By the name of the user's Secret. A user whose state is unknown is not here.
    pub accounts: BTreeMap<String, Account>,
    /// Only during a rollout: the pods that see a quorum, and whether it would survive without each.
    pub may_stop: BTreeMap<String, bool>,
    /// The names of the spec's policies that the servers lack or have otherwise. `None` if they did not say.
    pub wanting_policies: Option<Vec<String>>,
    /// Of the retired access keys, those that no longer sign in.
    pub disabled: BTreeSet<String>,
    /// By the pool's argument. Asked only of a tenant that a pool has begun to leave.
    pub drains: BTreeMap<String, Drain>,
    pub tiers: Vec<ballast_minio_api::Tier>,
    /// Asked only for a request to replace a server: whether all data can be read without that one.
    pub others_can_read: bool,
    /// To the server that answered, or else to one that should.
    pub client: Option<Client>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Account {
    /// It was seen to work with the Secret that has this fingerprint.
    Settled(String),
    Wanting {
        key: bool,
        policy: bool,
    },
}

pub struct User {
    pub credentials: Credentials,
    /// A directory keeps the password, and MinIO only the policy.
    pub in_ldap: bool,
    /// Sorted, and joined by commas. `None` leaves them to an administrator.
    pub policies: Option<String>,
}

impl Servers {
    pub fn has_quorum(&self) -> bool {
        self.quorum == Some(true)
    }

    /// Whether all of a pod's drives are in full use.
    pub fn has_drives_of(&self, pod: &str, model: &Model) -> bool {
        let host = format!("{pod}.");
        let Some(info) = &self.info else { return false };
        let own = info
            .servers
            .iter()
            .filter(|server| !model.is_distributed() || server.endpoint.starts_with(&host));
        let mut drives = own.flat_map(|server| &server.drives).peekable();
        drives.peek().is_some() && drives.all(|drive| info.is_used_by_all(drive))
    }
}

impl Observed {
    pub fn user(&self, model: &Model, field: &str, name: &str) -> Result<User, Finding> {
        let skipped = |code, cause: String, fix| {
            Finding::warning(code, field, cause + ", so this user is not made.", fix)
        };
        let Some(secret) = self.secrets.get(name) else {
            let fix = "Create it, with the keys CONSOLE_ACCESS_KEY and CONSOLE_SECRET_KEY.";
            return Err(skipped("SecretMissing", format!("Secret {name} does not exist"), fix));
        };
        let read = |key| {
            let value =
                secret.text(key).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
            value.ok_or_else(|| skipped("KeyMissing", format!("Secret {name} has no key {key}"), "Add it."))
        };
        let uses_ldap = |snapshot: &Snapshot| {
            Environment { model, snapshot: &snapshot.variables }
                .get("MINIO_IDENTITY_LDAP_SERVER_ADDR")
                .is_some()
        };
        let in_ldap = self.snapshots.values().any(uses_ldap);
        let access_key = read("CONSOLE_ACCESS_KEY")?;
        let secret_key = if in_ldap { String::new() } else { read("CONSOLE_SECRET_KEY")? };
        // An empty list must not come to mean the administrator's policy.
        let policies =
            secret.has(POLICIES_KEY).then(|| read(POLICIES_KEY)).transpose()?.as_deref().map(sorted);
        Ok(User { credentials: Credentials { access_key, secret_key }, in_ldap, policies })
    }

    /// The credentials that a pod's server started with.
    pub fn root_of(&self, pod: &Pod) -> Option<Credentials> {
        // Upstream's pods have no snapshot.
        let snapshot = snapshot_of(&pod.spec).and_then(|name| self.snapshots.get(name));
        snapshot.or(self.wanted.as_ref().and_then(|wanted| wanted.as_ref().ok())).and_then(Snapshot::root)
    }

    fn client(&self, model: &Model, pod: &Pod) -> anyhow::Result<Client> {
        let trusted = speaks_tls(&pod.spec).then(|| self.trusted(model));
        let address =
            Address { host: model.pod_host(pod.name()), ip: pod.ip().context("it has no address")?, trusted };
        Client::new(&address, self.root_of(pod).unwrap_or_default())
            .context("the tenant's Secrets hold no certificate to know it by")
    }

    fn trusted(&self, model: &Model) -> String {
        let own = [(model.certificate_secret(), CERTIFICATE), (model.authority_secret(), AUTHORITY)];
        let external = model.tls.with_role(Role::Server).chain(model.tls.with_role(Role::Authority));
        let external = external
            .flat_map(|secret| [secret.certificate_key, AUTHORITY].map(|key| (secret.name.clone(), key)));
        let copy =
            self.secrets.get(&model.certificates_copy()).map_or_default(|copy| Realm::read(copy, REALM));
        own.into_iter()
            .chain(external)
            .filter_map(|(secret, key)| self.text(&secret, key))
            .chain(copy.authorities)
            .chain(copy.pairs.into_values().map(|pair| pair.certificate))
            .collect::<Vec<_>>()
            .join("\n")
    }
}

pub(super) async fn ask(subject: &Subject<'_>, observed: &Observed) -> Servers {
    let mut servers = find_quorum(subject.model, observed).await;
    let Some(client) = servers.client.clone().filter(|_| servers.quorum.is_some()) else { return servers };
    if let Some(pod) = &subject.directives.replace {
        servers.others_can_read = others_can_read(subject.model, observed, pod).await;
    }
    let info = async || client.info().await.map(|info| with_set_sizes(subject.model, info));
    if !servers.has_quorum() {
        if subject.applied.holds_data() {
            servers.info = timeout(INFO_WITHOUT_QUORUM, info()).await.ok().and_then(Result::ok);
        }
        return servers;
    }
    match info().await {
        Ok(info) if observed.is_inherited() => servers.info = Some(info),
        Ok(info) => {
            if !subject.model.buckets.is_empty() || subject.model.bucket_dns {
                let buckets = client.buckets(&info.region).await;
                servers.problem =
                    buckets.as_ref().err().map(|error| format!("The buckets cannot be listed: {error}."));
                servers.buckets = buckets.ok();
            }
            servers.accounts = accounts(subject, observed, &client, &info).await;
            servers.may_stop = may_stop(subject.model, observed).await;
            servers.wanting_policies = wanting_policies(subject.model, &client).await.ok();
            servers.tiers = client.tiers().await.unwrap_or_default();
            for (key, _) in subject.applied.retired_keys.iter().filter(|(_, is_disabled)| !**is_disabled) {
                if client.user(key).await.is_ok_and(|user| user.is_none_or(|user| user.status == "disabled"))
                {
                    servers.disabled.insert(key.clone());
                }
            }
            if subject.applied.pools.iter().any(|record| record.leaving.is_some()) {
                servers.drains = client.drains().await.unwrap_or_default();
            }
            servers.info = Some(info);
        }
        Err(error) => {
            servers.problem = Some(format!("The admin API does not answer the root user: {error}."));
        }
    }
    servers
}

/// Older servers do not report them.
fn with_set_sizes(model: &Model, mut info: Info) -> Info {
    let usual = model
        .pools
        .iter()
        .filter_map(|pool| erasure::set_sizes(pool.shape.servers, pool.shape.volumes).pop());
    info.backend.set_sizes.get_or_insert_with(|| usual.collect());
    info
}

async fn others_can_read(model: &Model, observed: &Observed, without: &str) -> bool {
    let other = observed
        .pods
        .iter()
        .find(|pod| pod.name() != without && pod.ready())
        .and_then(|pod| observed.client(model, pod).ok());
    let Some(other) = other else { return false };
    other.has_read_quorum().await.unwrap_or(false)
}

async fn wanting_policies(model: &Model, client: &Client) -> Result<Vec<String>, Error> {
    let mut wanting = Vec::new();
    for policy in &model.policies {
        if client.policy(&policy.name).await?.is_none_or(|live| live["ID"] != policy.document["ID"]) {
            wanting.push(policy.name.clone());
        }
    }
    Ok(wanting)
}

fn sorted(policies: &str) -> String {
    let names: BTreeSet<_> =
        policies.split([',', '\n']).map(str::trim).filter(|name| !name.is_empty()).collect();
    names.into_iter().collect::<Vec<_>>().join(",")
}

/// No watch shows when the servers have found each other, and they offer no long poll.
pub async fn until_quorum(client: Client) {
    let mut pause = FIRST_POLL;
    while !client.has_write_quorum().await.unwrap_or(false) {
        sleep(pause).await;
        pause = LAST_POLL.min(pause + pause / 64);
    }
}

pub(super) async fn find_quorum(model: &Model, observed: &Observed) -> Servers {
    let mut pods: Vec<_> =
        observed.pods.iter().filter(|pod| pod.ip().is_some() && !pod.metadata.deleting()).collect();
    pods.sort_by_key(|pod| !pod.ready());
    let mut servers = Servers::default();
    for pod in pods.into_iter().take(ASKED) {
        let client = observed.client(model, pod);
        let answer = match &client {
            Ok(client) => client.has_write_quorum().await.map_err(|error| error.to_string()),
            Err(error) => Err(error.to_string()),
        };
        match answer {
            Ok(true) => return Servers { quorum: Some(true), client: client.ok(), ..Servers::default() },
            Ok(false) => servers = Servers { quorum: Some(false), client: client.ok(), ..Servers::default() },
            Err(error) if servers.quorum.is_none() && servers.problem.is_none() => {
                servers.problem = Some(format!("The operator cannot reach pod {}: {error}.", pod.name()));
                (servers.silence, servers.client) = (Some((pod.name().into(), error)), client.ok());
            }
            Err(_) => {}
        }
    }
    servers
}

async fn accounts(
    subject: &Subject<'_>,
    observed: &Observed,
    client: &Client,
    info: &Info,
) -> BTreeMap<String, Account> {
    let mut accounts = BTreeMap::new();
    for (field, secret) in &subject.model.users {
        let Ok(user) = observed.user(subject.model, field, secret) else { continue };
        let Credentials { access_key, secret_key } = &user.credentials;
        let fingerprint = digest(
            &[&info.deployment_id, access_key, secret_key]
                .into_iter()
                .chain(&user.policies)
                .map(String::as_str)
                .collect(),
        );
        let wanting = if subject.applied.users.contains(&fingerprint) {
            Ok((false, false))
        } else {
            wanting(client, &user, subject.applied.retired_keys.contains_key(access_key), &info.region).await
        };
        let account = match wanting {
            Ok((false, false)) => Account::Settled(fingerprint),
            Ok((key, policy)) => Account::Wanting { key, policy },
            Err(error) if error.is_passing() => continue,
            // The attempt will say what is wrong.
            Err(_) => Account::Wanting { key: !user.in_ldap, policy: user.in_ldap },
        };
        accounts.insert(secret.clone(), account);
    }
    accounts
}

/// Whether the user's key, and whether a policy, has yet to be set.
async fn wanting(
    client: &Client,
    user: &User,
    was_retired: bool,
    region: &str,
) -> Result<(bool, bool), Error> {
    let Some(known) = client.user(&user.credentials.access_key).await? else {
        return Ok((!user.in_ldap, true));
    };
    // Setting the key would enable a user whom an administrator has disabled.
    let leave_key = user.in_ldap
        || if known.status == "disabled" {
            !was_retired
        } else {
            client.accepts(&user.credentials, region).await?
        };
    Ok((
        !leave_key,
        user.policies
            .as_ref()
            .map_or(known.policy_name.is_empty(), |wanted| *wanted != sorted(&known.policy_name)),
    ))
}

async fn may_stop(model: &Model, observed: &Observed) -> BTreeMap<String, bool> {
    if !observed.pods.iter().any(|pod| observed.is_outdated(pod)) {
        return BTreeMap::new();
    }
    let answers = observed.pods.iter().map(async |pod| {
        let client = observed.client(model, pod).ok()?;
        client.has_write_quorum().await.ok().filter(|quorum| *quorum)?;
        Some((pod.name().to_owned(), client.may_stop().await.ok()?))
    });
    join_all(answers.collect::<Vec<_>>()).await.into_iter().flatten().collect()
}
