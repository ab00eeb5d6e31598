//! Feeds the cache from the API server.

use std::{sync::Arc, time::Instant};

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use kube::{
    Client,
    api::{ApiResource, DynamicObject, PartialObjectMeta},
    runtime::{
        WatchStreamExt,
        watcher::{self, Event, watcher},
    },
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{Cache, Key, strip_managed_fields, text};
use crate::{Kind, kind};

/// Objects that a driver needs to see. Equal watches are shared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Watch {
    pub(crate) kind: Kind,
    selector: Option<&'static str>,
}

impl Watch {
    /// Any object can be read by name. Those of Ballast's kinds, or controlled by one, can be listed too.
    pub const fn all(kind: Kind) -> Self {
        Self { kind, selector: None }
    }

    /// Only what matches the label selector exists for the driver. For pods and claims, which are many.
    pub const fn labelled(kind: Kind, selector: &'static str) -> Self {
        Self { kind, selector: Some(selector) }
    }

    fn metadata_only(self) -> bool {
        self.selector.is_none() && [kind::SECRET, kind::CONFIG_MAP].contains(&self.kind)
    }
}

/// Tells one running watch from the others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Feed(pub usize);

/// Runs for ever, in one namespace or, if it is empty, in all. Signals once the first list is in the cache.
pub(crate) async fn follow(
    client: Client,
    cache: Arc<Cache>,
    (feed, watch, namespace): (Feed, Watch, String),
    listed: oneshot::Sender<()>,
) {
    let kind = watch.kind;
    let mut events = if watch.metadata_only() {
        events::<PartialObjectMeta<DynamicObject>>(client, watch, &namespace)
    } else {
        events::<DynamicObject>(client, watch, &namespace)
    };
    let (mut listed, mut list_began) = (Some(listed), Instant::now());
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Apply(mut object) | Event::InitApply(mut object)) => {
                strip_managed_fields(&mut object);
                // The items of a list of built-in objects come without these.
                object["apiVersion"] = json!(kind.api_version);
                object["kind"] = json!(kind.name);
                let whole =
                    !watch.metadata_only() && (watch.selector.is_some() || cache.is_ours(kind, &object));
                cache.put(kind, &object, whole, Some(feed));
            }
            Ok(Event::Delete(object)) => {
                cache.delete(&Key::of(kind, &object), text(&object["metadata"]["uid"]));
            }
            Ok(Event::Init) => list_began = Instant::now(),
            Ok(Event::InitDone) => {
                let covers =
                    |key: &Key| key.kind == kind && (namespace.is_empty() || key.namespace == namespace);
                cache.sweep(feed, covers, list_began);
                listed.take().map(|listed| listed.send(()));
            }
            Err(error) => {
                tracing::warn!(kind = kind.name, namespace, %error, "a watch failed and will start again");
            }
        }
    }
}

/// Objects stay untyped here, so a malformed one cannot stop the watch.
fn events<K>(
    client: Client,
    watch: Watch,
    namespace: &str,
) -> BoxStream<'static, watcher::Result<Event<Value>>>
where
    K: kube::Resource<DynamicType = ApiResource, Scope = kube::core::DynamicResourceScope>,
    K: Clone + Serialize + DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    // A page is held parsed, which is what sets the operator's peak memory.
    let config = watcher::Config { label_selector: watch.selector.map(String::from), ..Default::default() }
        .page_size(100);
    watcher(watch.kind.api::<K>(client, namespace), config)
        .default_backoff()
        .map_ok(|event| match event {
            Event::Apply(object) => Event::Apply(json!(object)),
            Event::Delete(object) => Event::Delete(json!(object)),
            Event::Init => Event::Init,
            Event::InitApply(object) => Event::InitApply(json!(object)),
            Event::InitDone => Event::InitDone,
        })
        .boxed()
}
