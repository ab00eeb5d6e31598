//! Gives a pod temporary credentials for a tenant, in exchange for its service account's token.

pub mod binding;
mod certificate;
mod policy;

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Path, RawQuery, State},
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::post,
};
use ballast_agent::tls::TlsListener;
use ballast_control::{Kind, Reader, Settings};
use ballast_core_api::StringMap;
use ballast_minio_api::PolicyBinding;
use kube::api::{DynamicObject, PostParams};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::model::is_dns_label;

pub const SERVICE: &str = "sts";
pub const PORT: u16 = 4223;
const AUDIENCE: &str = "sts.min.io";
const TOKEN_REVIEW: Kind =
    Kind::new("authentication.k8s.io/v1", "TokenReview", "tokenreviews").cluster_scoped();
const LARGEST_REQUEST: usize = 32 << 10;
/// MinIO's own limit.
const LONGEST_POLICY: usize = 2048;
const XMLNS: &str = "https://sts.amazonaws.com/doc/2011-06-15/";

struct Exchange {
    client: kube::Client,
    settings: Settings,
}

struct Refusal(StatusCode, &'static str, String);

/// Returns once it listens. Until it has a certificate, every handshake fails.
pub async fn serve(address: SocketAddr, client: kube::Client, settings: Settings) -> Result<()> {
    let tcp = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let acceptor = certificate::keep_current(client.clone(), settings.clone());
    let listener = TlsListener::new(tcp, move |stream| {
        let acceptor = acceptor.borrow().clone();
        async move { Ok(acceptor.context("STS has no certificate yet")?.accept(stream).await?) }
    });
    let routes =
        Router::new().route("/sts/{*path}", post(answer)).layer(DefaultBodyLimit::max(LARGEST_REQUEST));
    tokio::spawn(
        axum::serve(listener, routes.with_state(Arc::new(Exchange { client, settings }))).into_future(),
    );
    Ok(())
}

async fn answer(
    State(exchange): State<Arc<Exchange>>,
    Path(path): Path<String>,
    RawQuery(query): RawQuery,
    body: Bytes,
) -> impl IntoResponse {
    let query = query.unwrap_or_default();
    let form = form_urlencoded::parse(query.as_bytes())
        .chain(form_urlencoded::parse(&body))
        .map(|(key, value)| (key.into(), value.into()))
        .collect();
    let (status, body) = match exchange.credentials(&path, &form).await {
        Ok(credentials) => {
            let result = format!(
                "<AssumeRoleWithWebIdentityResult><Credentials>{credentials}</Credentials></AssumeRoleWithWebIdentityResult>"
            );
            (
                StatusCode::OK,
                format!(
                    r#"<AssumeRoleWithWebIdentityResponse xmlns="{XMLNS}">{result}</AssumeRoleWithWebIdentityResponse>"#
                ),
            )
        }
        Err(Refusal(status, code, message)) => {
            let message = message.replace('&', "&amp;").replace('<', "&lt;");
            (
                status,
                format!(
                    r#"<ErrorResponse xmlns="{XMLNS}"><Error><Code>{code}</Code><Message>{message}</Message></Error></ErrorResponse>"#
                ),
            )
        }
    };
    (status, [(CONTENT_TYPE, "application/xml")], body)
}

impl Exchange {
    /// `path` is a namespace, and then perhaps a tenant.
    async fn credentials(&self, path: &str, form: &StringMap) -> Result<String, Refusal> {
        let given = |key| form.get(key).map(String::as_str).filter(|value| !value.is_empty());
        let invalid =
            |message: &str| Refusal(StatusCode::BAD_REQUEST, "InvalidParameterValue", message.into());
        let denied = |message: String| Refusal(StatusCode::FORBIDDEN, "AccessDenied", message);
        let mut names = path.split('/').filter(|name| !name.is_empty());
        let (Some(namespace), tenant, None, true) =
            (names.next(), names.next(), names.next(), path.split_terminator('/').all(is_dns_label))
        else {
            return Err(invalid("The path is /sts/NAMESPACE or /sts/NAMESPACE/TENANT."));
        };
        if given("Action") != Some("AssumeRoleWithWebIdentity") {
            return Err(invalid("The only Action is AssumeRoleWithWebIdentity."));
        }
        let seconds = given("DurationSeconds")
            .map_or(Some(3600), |text| text.parse().ok())
            .filter(|seconds| (900..=31_536_000).contains(seconds));
        let seconds = seconds.ok_or_else(|| invalid("DurationSeconds is from 900 to 31536000."))?;
        let asked = given("Policy")
            .map(|text| serde_json::from_str::<Value>(text).ok().filter(|_| text.len() <= LONGEST_POLICY));
        let asked = asked
            .map(|policy| {
                policy.ok_or_else(|| {
                    Refusal(
                        StatusCode::BAD_REQUEST,
                        "MalformedPolicyDocument",
                        format!("Policy is JSON of at most {LONGEST_POLICY} characters."),
                    )
                })
            })
            .transpose()?;
        let caller = self
            .caller(given("WebIdentityToken").ok_or_else(|| invalid("WebIdentityToken is missing."))?)
            .await?;

        let reader = Reader::uncached(self.client.clone());
        let first = binding::first_tenant(&reader, namespace).await?;
        let tenant = tenant.map(String::from).or(first.clone());
        let bindings: Vec<Value> = reader.query(binding::KIND, namespace, "").await?;
        let bindings =
            bindings.into_iter().filter_map(|binding| serde_json::from_value::<PolicyBinding>(binding).ok());
        let bound = bindings.filter(|bound| {
            binding::user(bound) == caller && binding::named_tenant(bound).or(first.clone()) == tenant
        });
        let names: Vec<_> = bound.flat_map(|bound| bound.spec.policies).collect();
        let Some(tenant) = tenant.filter(|_| !names.is_empty()) else {
            return Err(denied(format!("No PolicyBinding there grants {caller} anything.")));
        };
        let server = binding::connect(&reader, &self.settings, namespace, &tenant)
            .await?
            .ok_or_else(|| denied(format!("There is no Tenant {tenant}.")))?;
        let mut granted = Vec::new();
        for name in names {
            // The missing one may be what denies something.
            let policy = server.policy(&name).await.map_err(anyhow::Error::from)?;
            granted.push(policy.ok_or_else(|| denied(format!("The tenant has no policy {name}.")))?);
        }
        let policy = policy::session(&granted, asked.as_ref())
            .ok_or_else(|| denied("Nothing that is granted is left.".into()))?
            .to_string();
        if policy.len() > LONGEST_POLICY {
            return Err(Refusal(
                StatusCode::BAD_REQUEST,
                "PackedPolicyTooLarge",
                format!("The policies come to more than {LONGEST_POLICY} characters."),
            ));
        }
        let region = server.info().await.map_err(anyhow::Error::from)?.region;
        let credentials = server.assume_role(&policy, seconds, &region).await.map_err(|error| {
            if error.is_passing() { anyhow::Error::from(error).into() } else { invalid(&error.to_string()) }
        })?;
        tracing::info!(caller, namespace, tenant, "gave out temporary credentials");
        Ok(credentials)
    }

    /// The user name of the token's service account.
    async fn caller(&self, token: &str) -> Result<String, Refusal> {
        let review = json!({"apiVersion": TOKEN_REVIEW.api_version, "kind": TOKEN_REVIEW.name, "spec": {"token": token, "audiences": [AUDIENCE]}, "metadata": {}});
        let review: DynamicObject = serde_json::from_value(review).map_err(anyhow::Error::from)?;
        let answer = TOKEN_REVIEW
            .api(self.client.clone(), "")
            .create(&PostParams::default(), &review)
            .await
            .map_err(anyhow::Error::from)?;
        let status = &answer.data["status"];
        let user = status["user"]["username"]
            .as_str()
            .filter(|_| status["authenticated"] == true && status["audiences"] == json!([AUDIENCE]));
        let invalid = || {
            Refusal(
                StatusCode::FORBIDDEN,
                "InvalidIdentityToken",
                format!("It is no valid token for the audience {AUDIENCE}."),
            )
        };
        user.map(String::from).ok_or_else(invalid)
    }
}

/// The detail is not the caller's business.
impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        tracing::warn!(error = format!("{error:#}"), "cannot give out temporary credentials");
        Self(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable", "The operator's log says why.".into())
    }
}
