//! The validating webhook: `ballast check`'s findings, through `kubectl apply`. Safety never rests on it.

mod certificate;

use std::{collections::BTreeSet, net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    routing::post,
};
use ballast_agent::tls::TlsListener;
use ballast_core_api::Finding;
use kube::Client;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::{install::NAME, rules::Rules};

/// The name of its Service and of its Secret.
pub const SERVICE: &str = "ballast-webhook";
pub const PATH: &str = "/validate";
/// A resource or a namespace with this label is not put to the webhook.
pub const SKIP: (&str, &str) = ("ballast.dev/webhook", "skip");
/// An object and its predecessor, each as large as the API server allows.
const LARGEST_REVIEW: usize = 7 << 20;

struct Webhook {
    rules: Rules,
    client: Client,
}

/// Returns once it listens and the API server has been told whom to trust.
pub async fn serve(address: SocketAddr, rules: Rules, client: Client) -> Result<()> {
    let acceptor = certificate::register(client.clone()).await?;
    let tcp = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let listener = TlsListener::new(tcp, move |stream| {
        let accept = acceptor.accept(stream);
        async { Ok(accept.await?) }
    });
    let routes = Router::new().route(PATH, post(answer)).layer(DefaultBodyLimit::max(LARGEST_REVIEW));
    tokio::spawn(axum::serve(listener, routes.with_state(Arc::new(Webhook { rules, client }))).into_future());
    Ok(())
}

async fn answer(State(webhook): State<Arc<Webhook>>, Json(review): Json<Value>) -> Json<Value> {
    let (errors, warnings) = webhook.judge(&review["request"]).await;
    let said = |finding: &Finding| format!("[{}] {finding}", finding.code);
    let refusal = errors.iter().map(said).collect::<Vec<_>>().join("\n");
    let response = json!({
        "uid": review["request"]["uid"],
        "allowed": errors.is_empty(),
        "status": (!errors.is_empty()).then(|| json!({"code": 400, "message": refusal})),
        "warnings": warnings.iter().map(|finding| said(finding).replace(char::is_control, " ")).collect::<Vec<_>>(),
    });
    Json(json!({"apiVersion": review["apiVersion"], "kind": "AdmissionReview", "response": response}))
}

impl Webhook {
    /// The reasons to refuse, and what is only worth saying.
    async fn judge(&self, request: &Value) -> (Vec<Finding>, Vec<Finding>) {
        let (new, old) = (&request["object"], &request["oldObject"]);
        // What the operator writes is judged by the child's own status, which its parent passes on.
        let operator = format!("system:serviceaccount:{}:{NAME}", self.client.default_namespace());
        let is_deleting = new["metadata"]["deletionTimestamp"].is_string();
        if new["spec"] == old["spec"] || is_deleting || request["userInfo"]["username"] == operator {
            return (Vec::new(), Vec::new());
        }
        let findings = self.findings(new).await;
        let known: BTreeSet<_> = if findings.iter().any(Finding::is_error) && old.is_object() {
            self.findings(old).await.into_iter().map(|finding| (finding.code, finding.field)).collect()
        } else {
            BTreeSet::new()
        };
        findings.into_iter().partition(|finding| {
            finding.is_error() && !known.contains(&(finding.code.clone(), finding.field.clone()))
        })
    }

    async fn findings(&self, manifest: &Value) -> Vec<Finding> {
        let mut rendered = self.rules.render(manifest);
        match self.rules.preview(manifest, &rendered.objects, &self.client).await {
            Ok(previews) => {
                rendered.findings.extend(previews.into_iter().flat_map(|preview| preview.refusals));
            }
            Err(error) => tracing::warn!(error = format!("{error:#}"), "cannot review an edit"),
        }
        rendered.findings
    }
}
