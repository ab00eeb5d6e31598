//! `ballast check`: findings for manifests, before they are applied.

mod live;
mod names;
mod output;
mod placement;
mod places;
mod source;

use std::{convert::Infallible, path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::Result;
use ballast_control::{Kind, Restarts, kind, merge};
use ballast_core_api::Finding;
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{Request, Response};
use kube::{Client, client::Body};
use serde_json::{Value, json};

use self::{live::Live, names::Names, source::Source};
use crate::{
    connection::Connection,
    options::Output,
    print,
    rules::{Rules, text},
    systems,
};

#[derive(clap::Args)]
pub struct Check {
    /// Files, folders, or - for standard input.
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Also ask the cluster, and preview each edit. Nothing is changed.
    #[arg(long)]
    cluster: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

/// All that there is to say about one resource.
struct Verdict<'a> {
    source: &'a Source,
    /// Among the source's objects. `None` is about the file itself.
    index: Option<usize>,
    findings: Vec<Finding>,
    restarts: Vec<Restarts>,
}

impl Check {
    pub async fn run(self) -> Result<ExitCode> {
        let sources = source::gather(&self.paths)?;
        let client = if self.cluster { Some(self.connection.client().await?) } else { None };
        let namespace = self.connection.namespace(client.as_ref()).to_owned();
        let live = if let Some(client) = &client { Some(Live::survey(client.clone()).await?) } else { None };
        let with_files = over_files(&sources, &namespace, client);
        let rules = Rules::new(&systems::all(), ballast_control::Settings::default());

        let (mut verdicts, mut names) = (Vec::new(), Names::default());
        for source in &sources {
            let findings = Vec::from_iter(source.fault.as_ref().map(|(finding, _)| finding.clone()));
            verdicts.push(Verdict { source, index: None, findings, restarts: Vec::new() });
            for (index, object) in
                source.objects.iter().enumerate().filter(|(_, object)| rules.concerns(object))
            {
                let mut manifest = object.clone();
                let rendered = rules.review(&mut manifest, &namespace);
                let mut verdict =
                    Verdict { source, index: Some(index), findings: rendered.findings, restarts: Vec::new() };
                verdict.findings.extend(names.take(&manifest, &rendered.objects));
                if !rendered.objects.is_empty() {
                    let mut found = rules.check_references(&manifest, &rendered.objects, &with_files).await?;
                    match &live {
                        Some(live) => {
                            verdict.restarts = live.check(&rules, &manifest, &with_files, &mut found).await?;
                        }
                        // It may well be in the cluster.
                        None => found.retain(|finding| {
                            !["SecretMissing", "ConfigMapMissing", "TargetMissing", "NotGranted"]
                                .contains(&&*finding.code)
                        }),
                    }
                    for finding in found {
                        if !verdict.findings.contains(&finding) {
                            verdict.findings.push(finding);
                        }
                    }
                }
                verdicts.push(verdict);
            }
        }
        print(&if self.output.is_json() { output::json(&verdicts) } else { output::text(&verdicts) })?;
        let failed = verdicts.iter().flat_map(|verdict| &verdict.findings).any(Finding::is_error);
        Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

/// A client for which what the files have to refer to is already applied. Without a cluster nothing else exists.
fn over_files(sources: &[Source], namespace: &str, cluster: Option<Client>) -> Client {
    let mut given = std::collections::BTreeMap::new();
    for object in sources.iter().flat_map(|source| &source.objects) {
        let kinds =
            [kind::SECRET, kind::CONFIG_MAP, kind::NAMESPACE, ballast_cassandra::backup::CONFIGURATION];
        let is_it = |kind: &Kind| object["apiVersion"] == kind.api_version && object["kind"] == kind.name;
        let Some(kind) = kinds.into_iter().find(is_it) else { continue };
        let (metadata, mut data) = (&object["metadata"], serde_json::Map::new());
        let entries = |key: &str| object[key].as_object().into_iter().flatten();
        data.extend(entries("data").map(|(key, value)| (key.clone(), json!(text(value)))));
        data.extend(
            entries("stringData")
                .map(|(key, value)| (key.clone(), json!(BASE64_STANDARD.encode(text(value))))),
        );
        let within = if kind.namespaced { metadata["namespace"].as_str().unwrap_or(namespace) } else { "" };
        let mut object = json!({
            "metadata": {"name": metadata["name"], "annotations": metadata["annotations"]},
            "data": data,
            "spec": object["spec"],
        });
        merge::drop_nulls(&mut object);
        given.insert(format!("{}/{}", kind.path(within), text(&metadata["name"])), object);
    }
    let given = Arc::new(given);
    let service = tower::service_fn(move |request: Request<Body>| {
        let (given, cluster) = (given.clone(), cluster.clone());
        async move {
            let reply = |code: u16, body: &Value| {
                let mut response = Response::new(Body::from(body.to_string().into_bytes()));
                *response.status_mut() = code.try_into().unwrap_or_default();
                response
            };
            let failure = |code, message: String| {
                reply(code, &json!({"status": "Failure", "code": code, "message": message}))
            };
            Ok::<_, Infallible>(match (given.get(request.uri().path()), cluster) {
                (Some(object), _) => reply(200, object),
                (None, Some(cluster)) => {
                    cluster.send(request).await.unwrap_or_else(|error| failure(503, error.to_string()))
                }
                (None, None) => failure(404, String::new()),
            })
        }
    });
    Client::new(service, namespace)
}
