//! The few calls of MinIO's S3, admin and health APIs that the operator needs.

mod admin;
mod info;
mod sealed;
mod signature;

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use ballast_control::trust;
use jiff::Timestamp;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

pub use admin::Drain;
pub use info::{Drive, Info, UserInfo};
pub use signature::{Credentials, sha256_hex};
use signature::{Request, escape};

pub const PORT: u16 = 9000;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A server may wait for a silent peer before it answers for the rest.
const TIMEOUT: Duration = Duration::from_secs(15);
const HEALTH_TIMEOUT: Duration = Duration::from_secs(5);
const LARGEST_ANSWER: usize = 32 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unreachable(String),
    #[error("{message} ({code})")]
    Refused { code: String, message: String },
    #[error("the server's answer is not understood: {0}")]
    Garbled(String),
}

impl Error {
    pub fn code(&self) -> Option<&str> {
        match self {
            Self::Refused { code, .. } => Some(code),
            Self::Unreachable(_) | Self::Garbled(_) => None,
        }
    }

    /// Whether it says that the server is busy or starting, and nothing about the request.
    pub fn is_passing(&self) -> bool {
        let starting = ["XMinioServerNotInitialized", "XMinioIAMNotInitialized", "503"];
        matches!(self, Self::Unreachable(_))
            || self.code().is_some_and(|code| starting.contains(&code) || code.starts_with("SlowDown"))
    }

    /// The admin API refuses in JSON, the S3 API in XML.
    fn refusal(status: StatusCode, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let field = |name| json[name].as_str().or_else(|| elements(body, name).next());
        let message = field("Message").or(status.canonical_reason()).unwrap_or_default();
        Self::Refused {
            code: field("Code").unwrap_or(status.as_str()).into(),
            message: message.trim_end_matches('.').replace("&#39;", "'"),
        }
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        // Only the innermost cause tells a refused connection from a bad certificate.
        Self::Unreachable(anyhow::Error::from(error).root_cause().to_string())
    }
}

/// How to reach one server.
#[derive(Clone, Debug)]
pub struct Address {
    /// The pod's own name, which selects a certificate. It is never looked up: a name that is asked for
    /// before it exists stays missing in the cluster's DNS cache.
    pub host: String,
    pub ip: IpAddr,
    /// The tenant's certificates and CAs as PEM, if it speaks TLS.
    pub trusted: Option<String>,
}

/// A connection to one server, as the root user.
#[derive(Clone, Debug)]
pub struct Client {
    http: reqwest::Client,
    scheme: &'static str,
    authority: String,
    /// With `bucketDNS`, a server would take the pod's name for a bucket's.
    host_header: String,
    root: Credentials,
}

impl Client {
    pub fn new(address: &Address, root: Credentials) -> anyhow::Result<Self> {
        let builder = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .resolve(&address.host, SocketAddr::new(address.ip, PORT))
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(TIMEOUT);
        let (scheme, builder) = match &address.trusted {
            Some(pem) => ("https", builder.tls_backend_preconfigured(trust::client_config(pem)?)),
            None => ("http", builder.tls_certs_only([])),
        };
        Ok(Self {
            http: builder.build()?,
            scheme,
            authority: format!("{}:{PORT}", address.host),
            host_header: SocketAddr::new(address.ip, PORT).to_string(),
            root,
        })
    }

    /// Whether every erasure set can take a write.
    pub async fn has_write_quorum(&self) -> Result<bool, Error> {
        self.health("cluster").await
    }

    pub async fn has_read_quorum(&self) -> Result<bool, Error> {
        self.health("cluster/read").await
    }

    /// Whether writes would go on without this server, and no drive is healing.
    pub async fn may_stop(&self) -> Result<bool, Error> {
        self.health("cluster?maintenance=true").await
    }

    pub async fn info(&self) -> Result<Info, Error> {
        parse(&self.send(admin(Method::GET, "info", []), "").await?)
    }

    pub async fn buckets(&self, server_region: &str) -> Result<BTreeSet<String>, Error> {
        let body = self.send(Request { path: "/".into(), ..Request::default() }, server_region).await?;
        Ok(elements(&body, "Name").map(String::from).collect())
    }

    /// Succeeds if the bucket is there already.
    pub async fn make_bucket(&self, bucket: &crate::model::Bucket, server_region: &str) -> Result<(), Error> {
        let path = format!("/{}", escape(&bucket.name));
        let mut request = Request { method: Method::PUT, path, ..Request::default() };
        if bucket.object_lock {
            request.headers.insert("x-amz-bucket-object-lock-enabled", "true".into());
        }
        if let Some(region) = &bucket.region {
            let region = region.replace('&', "&amp;").replace('<', "&lt;");
            let location = format!("<LocationConstraint>{region}</LocationConstraint>");
            request.body =
                format!("<CreateBucketConfiguration>{location}</CreateBucketConfiguration>").into();
        }
        match self.send(request, server_region).await {
            Err(error) if error.code() != Some("BucketAlreadyOwnedByYou") => Err(error),
            _ => Ok(()),
        }
    }

    /// Creates the user or sets its secret key. Its policies stay.
    pub async fn put_user(&self, user: &Credentials) -> Result<(), Error> {
        let text = json!({"secretKey": user.secret_key, "status": "enabled"}).to_string();
        let body = sealed::seal(&self.root.secret_key, text.as_bytes())
            .map_err(|error| Error::Unreachable(format!("cannot encrypt the request: {error}")))?;
        let request = Request { body, ..admin(Method::PUT, "add-user", [("accessKey", &user.access_key)]) };
        self.send(request, "").await.map(drop)
    }

    pub async fn user(&self, name: &str) -> Result<Option<UserInfo>, Error> {
        match self.send(admin(Method::GET, "user-info", [("accessKey", name)]), "").await {
            Err(error) if error.code() == Some("XMinioAdminNoSuchUser") => Ok(None),
            answer => parse(&answer?).map(Some),
        }
    }

    /// Whether a user can sign in, whatever it may then do.
    pub async fn accepts(&self, user: &Credentials, server_region: &str) -> Result<bool, Error> {
        match (Self { root: user.clone(), ..self.clone() }).buckets(server_region).await {
            Err(error) if error.code() == Some("SignatureDoesNotMatch") => Ok(false),
            Err(error) if error.code() != Some("AccessDenied") => Err(error),
            _ => Ok(true),
        }
    }

    /// Replaces the user's policies.
    pub async fn set_policy(&self, user: &str, policy: &str) -> Result<(), Error> {
        let query = [("policyName", policy), ("userOrGroup", user), ("isGroup", "false")];
        self.send(admin(Method::PUT, "set-user-or-group-policy", query), "").await.map(drop)
    }

    async fn health(&self, check: &str) -> Result<bool, Error> {
        let url = format!("{}://{}/minio/health/{check}", self.scheme, self.authority);
        Ok(self.http.get(url).timeout(HEALTH_TIMEOUT).send().await?.status() == StatusCode::OK)
    }

    async fn send(&self, mut request: Request<'_>, region: &str) -> Result<String, Error> {
        let region = if region.is_empty() { "us-east-1" } else { region };
        request.sign(&self.host_header, &self.root, region, Timestamp::now());
        let url = format!("{}://{}{}?{}", self.scheme, self.authority, request.path, request.query_string());
        let call = self.http.request(request.method, url.trim_end_matches('?')).body(request.body);
        let call = request.headers.into_iter().fold(call, |call, (name, value)| call.header(name, value));

        let mut response = call.send().await?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            body.extend_from_slice(&chunk);
            if body.len() > LARGEST_ANSWER {
                return Err(Error::Garbled("it does not end".into()));
            }
        }
        let body = String::from_utf8_lossy(&body);
        if response.status().is_success() {
            Ok(body.into())
        } else {
            Err(Error::refusal(response.status(), &body))
        }
    }
}

fn parse<T: serde::de::DeserializeOwned>(body: &str) -> Result<T, Error> {
    serde_json::from_str(body).map_err(|error| Error::Garbled(error.to_string()))
}

fn admin<'a, const N: usize>(method: Method, call: &str, query: [(&'a str, &'a str); N]) -> Request<'a> {
    Request { method, path: format!("/minio/admin/v3/{call}"), query: query.into(), ..Request::default() }
}

/// The text of each element called `name`. The server's XML has no attributes or nesting where this is used.
fn elements<'a>(xml: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    xml.split('<').filter_map(move |tag| tag.strip_prefix(name)?.strip_prefix('>'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_reads_the_same_every_time() {
        let xml = "<Error><Code>InvalidRegion</Code><Message>Expecting &#39;eu-1&#39;.</Message><RequestId>18F7</RequestId></Error>";
        let json = r#"{"Code":"SignatureDoesNotMatch","Message":"Check your key.","RequestId":"18F7"}"#;
        assert_eq!(
            [xml, json, ""].map(|body| Error::refusal(StatusCode::FORBIDDEN, body).to_string()),
            ["Expecting 'eu-1' (InvalidRegion)", "Check your key (SignatureDoesNotMatch)", "Forbidden (403)"]
        );
    }

    #[test]
    fn a_listing_gives_bucket_names_only() {
        let xml = "<Owner><DisplayName>minio</DisplayName></Owner><Bucket><Name>a</Name></Bucket><Bucket><Name>b</Name></Bucket>";
        assert_eq!(elements(xml, "Name").collect::<Vec<_>>(), ["a", "b"]);
    }
}
