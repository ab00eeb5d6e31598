//! Reads for one resource. Whatever it reads wakes that resource's loop when it changes.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use tokio::sync::Notify;

use crate::{
    Kind, ObjectRef,
    api::Api,
    cache::{Cache, Key, Lookup, Topic},
    kind,
    live::Bare,
};

/// `T` is any view of an object: one from [`live`](crate::live), a CRD type or plain JSON.
/// Reads come from the cache, which shows our own writes at once and those of others a little late.
pub struct Reader {
    pub(crate) api: Api,
    pub(crate) cache: Arc<Cache>,
    pub(crate) wake: Arc<Notify>,
    topics: Mutex<HashSet<Topic>>,
}

impl Reader {
    pub(crate) fn new(api: Api, cache: Arc<Cache>) -> Self {
        Self { api, cache, wake: Arc::default(), topics: Mutex::default() }
    }

    /// One whose every read goes to the API server.
    pub fn uncached(client: kube::Client) -> Self {
        Self::new(Api(client), Arc::new(Cache::new([].into(), [].into()).0))
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<T>> {
        let key = Key::new(kind, namespace, name);
        self.subscribe(Topic::name(&key));
        self.body(&key).await?.map(|body| parse(&key, &body)).transpose()
    }

    /// Asks the API server itself. Do so before destroying anything.
    pub async fn get_live<T: DeserializeOwned>(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<T>> {
        let key = Key::new(kind, namespace, name);
        self.subscribe(Topic::name(&key));
        self.fetch(&key).await?.map(|body| parse(&key, &body)).transpose()
    }

    /// The watched objects that have a label, in the order of their names.
    pub async fn labelled<T: DeserializeOwned>(
        &self,
        kind: Kind,
        namespace: &str,
        (label, value): (&str, &str),
    ) -> Result<Vec<T>> {
        if !self.cache.watches(kind) {
            return self.query(kind, namespace, &format!("labelSelector={label}%3D{value}")).await;
        }
        self.list(Topic::label(kind, namespace, label, value)).await
    }

    /// Lists from the API server itself, in one namespace or in all if it is empty. `query` is already escaped.
    pub async fn query<T: DeserializeOwned>(
        &self,
        kind: Kind,
        namespace: &str,
        query: &str,
    ) -> Result<Vec<T>> {
        let items = self.api.list(kind, namespace, query).await;
        items
            .and_then(|items| Ok(serde_json::from_value(items)?))
            .with_context(|| format!("cannot list {}", kind.plural))
    }

    /// The Secrets that a label selector matches. The cache has no labels of Secrets, so this asks the API server.
    pub async fn secrets<T: DeserializeOwned>(&self, namespace: &str, selector: &str) -> Result<Vec<T>> {
        self.subscribe(Topic::namespace(kind::SECRET, namespace));
        let query =
            form_urlencoded::Serializer::new(String::new()).append_pair("labelSelector", selector).finish();
        self.query(kind::SECRET, namespace, &query).await
    }

    /// For the URL of a Service, the authority that signs for Services, as PEM on a line of its own. Else nothing.
    pub async fn authority_for(&self, url: Option<&str>, namespace: &str) -> Result<String> {
        let url =
            url.and_then(|url| url.parse::<http::Uri>().ok()).filter(|url| url.scheme_str() == Some("https"));
        if !url.is_some_and(|url| url.host().is_some_and(|host| host.split('.').any(|label| label == "svc")))
        {
            return Ok(String::new());
        }
        let roots: Option<serde_json::Value> =
            self.get(kind::CONFIG_MAP, namespace, "kube-root-ca.crt").await?;
        Ok(format!("\n{}", roots.unwrap_or_default()["data"]["ca.crt"].as_str().unwrap_or_default()))
    }

    /// The end of a container's log.
    pub async fn log(&self, namespace: &str, pod: &str, container: &str) -> Result<String> {
        self.api.log(namespace, pod, container).await
    }

    /// Whether the API server has another project's kind.
    pub async fn serves(&self, kind: Kind, namespace: &str) -> Result<bool> {
        self.api.serves(kind, namespace).await
    }

    /// Every resource of one of Ballast's own kinds in a namespace, or others' disruption budgets.
    pub async fn all<T: DeserializeOwned>(&self, kind: Kind, namespace: &str) -> Result<Vec<T>> {
        if !self.cache.watches(kind) {
            return self.query(kind, namespace, "").await;
        }
        self.list(Topic::namespace(kind, namespace)).await
    }

    /// The same in every namespace. Only a change to one that is there now wakes the loop.
    pub async fn everywhere<T: DeserializeOwned>(&self, kind: Kind) -> Result<Vec<T>> {
        if !self.cache.watches(kind) {
            return self.query(kind, "", "").await;
        }
        let read = |body: &Arc<str>| {
            let Bare { metadata } = serde_json::from_str(body).ok()?;
            self.subscribe(Topic::name(&Key::new(kind, &metadata.namespace, &metadata.name)));
            serde_json::from_str(body).ok()
        };
        Ok(self.cache.bodies(kind).iter().filter_map(read).collect())
    }

    /// The watched objects that `owner`, a resource of one of Ballast's kinds, controls.
    pub async fn controlled_by<T: DeserializeOwned>(&self, kind: Kind, owner: &ObjectRef) -> Result<Vec<T>> {
        self.list(Topic::owner(kind, &owner.uid)).await
    }

    /// What Ballast itself made for `owner` and is not already deleting: the input of [`Plan::prune`](crate::Plan::prune).
    pub async fn made_for(&self, owner: &ObjectRef, kinds: &[Kind]) -> Result<Vec<ObjectRef>> {
        let mut made = Vec::new();
        for &kind in kinds {
            let children: Vec<Bare> = self.controlled_by(kind, owner).await?;
            let ours = children
                .iter()
                .map(|child| &child.metadata)
                .filter(|meta| meta.made_by_ballast() && !meta.deleting());
            made.extend(ours.map(|meta| meta.reference(kind)));
        }
        Ok(made)
    }

    async fn list<T: DeserializeOwned>(&self, topic: Topic) -> Result<Vec<T>> {
        self.subscribe(topic);
        let mut objects = Vec::new();
        for key in self.cache.members(topic) {
            objects.extend(self.body(&key).await?.map(|body| (key, body)));
        }
        objects.iter().map(|(key, body)| parse(key, body)).collect()
    }

    async fn body(&self, key: &Key) -> Result<Option<Arc<str>>> {
        match self.cache.lookup(key) {
            Lookup::Absent => Ok(None),
            Lookup::Present(body) => Ok(Some(body)),
            Lookup::Unknown => self.fetch(key).await,
        }
    }

    async fn fetch(&self, key: &Key) -> Result<Option<Arc<str>>> {
        let reply = self.api.get(key.kind, &key.namespace, &key.name).await;
        Ok(reply.with_context(|| format!("cannot read {} {}", key.kind.name, key.name))?.map(|mut object| {
            self.cache.put_reply(key.kind, &mut object);
            object.to_string().into()
        }))
    }

    /// Called before the read, so that no change falls between the two.
    fn subscribe(&self, topic: Topic) {
        if self.topics.lock().unwrap_or_else(PoisonError::into_inner).insert(topic) {
            self.cache.subscribe(topic, &self.wake);
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let topics = self.topics.get_mut().unwrap_or_else(PoisonError::into_inner);
        self.cache.unsubscribe(topics.drain(), &self.wake);
    }
}

fn parse<T: DeserializeOwned>(key: &Key, body: &str) -> Result<T> {
    serde_json::from_str(body).with_context(|| format!("{} {} is malformed", key.kind.name, key.name))
}
