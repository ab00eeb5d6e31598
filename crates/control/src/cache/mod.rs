//! One shared view of the cluster, fed by watches and by the replies to our own requests.
//!
//! Objects are stored as JSON text, which is several times smaller than parsed. Of those that are not ours, and
//! of all Secrets and ConfigMaps, only the version is kept until somebody reads them.

mod watch;

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::Value;
use tokio::sync::{Notify, mpsc};

pub use watch::Watch;
pub(crate) use watch::{Feed, follow};

use crate::{Kind, api, kind};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }

    pub fn of(kind: Kind, object: &Value) -> Self {
        Self::new(kind, text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
    }
}

/// A set of objects that can be listed and subscribed to, as a hash of its description.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Topic([u8; 16]);

impl Topic {
    pub fn name(key: &Key) -> Self {
        Self::hash(key.kind, &["name", &key.namespace, &key.name])
    }

    pub fn label(kind: Kind, namespace: &str, label: &str, value: &str) -> Self {
        Self::hash(kind, &["label", namespace, label, value])
    }

    pub fn owner(kind: Kind, uid: &str) -> Self {
        Self::hash(kind, &["owner", uid])
    }

    /// Every object of a custom kind, every Secret, or others' disruption budgets, in one namespace.
    pub fn namespace(kind: Kind, namespace: &str) -> Self {
        Self::hash(kind, &["namespace", namespace])
    }

    fn hash(kind: Kind, parts: &[&str]) -> Self {
        let description = [&[kind.api_version, kind.name], parts].concat().join("\0");
        let hash = digest(&SHA256, description.as_bytes());
        Self(std::array::from_fn(|index| hash.as_ref()[index]))
    }
}

/// What the cache knows about a name.
pub(crate) enum Lookup {
    Absent,
    Present(Arc<str>),
    /// Only the API server can tell.
    Unknown,
}

struct Entry {
    uid: Box<str>,
    version: u64,
    body: Option<Arc<str>>,
    groups: Box<[Topic]>,
    /// The watch that last reported it, if any has.
    feed: Option<Feed>,
    touched: Instant,
}

#[derive(Default)]
struct State {
    entries: HashMap<Arc<Key>, Entry>,
    groups: HashMap<Topic, BTreeSet<Arc<Key>>>,
    subscribers: HashMap<Topic, Vec<Arc<Notify>>>,
    /// A reply can arrive after the watch has reported its object's deletion, and must not bring it back.
    deleted: HashMap<Box<str>, Instant>,
    deletion_order: VecDeque<Box<str>>,
}

pub(crate) struct Cache {
    state: Mutex<State>,
    watched: BTreeSet<Kind>,
    /// The kinds that have a driver.
    driven: BTreeSet<Kind>,
    arrivals: mpsc::UnboundedSender<Key>,
}

impl Cache {
    /// The receiver yields each new object of a driven kind.
    pub fn new(watched: BTreeSet<Kind>, driven: BTreeSet<Kind>) -> (Self, mpsc::UnboundedReceiver<Key>) {
        let (arrivals, receiver) = mpsc::unbounded_channel();
        (Self { state: Mutex::default(), watched, driven, arrivals }, receiver)
    }

    pub fn watches(&self, kind: Kind) -> bool {
        self.watched.contains(&kind)
    }

    pub fn lookup(&self, key: &Key) -> Lookup {
        match self.state().entries.get(key) {
            Some(Entry { body: Some(body), .. }) => Lookup::Present(body.clone()),
            None if self.watches(key.kind) => Lookup::Absent,
            _ => Lookup::Unknown,
        }
    }

    pub fn members(&self, topic: Topic) -> Vec<Arc<Key>> {
        self.state().groups.get(&topic).into_iter().flatten().cloned().collect()
    }

    /// Of every namespace.
    pub fn bodies(&self, kind: Kind) -> Vec<Arc<str>> {
        let state = self.state();
        state
            .entries
            .iter()
            .filter(|(key, _)| key.kind == kind)
            .filter_map(|(_, entry)| entry.body.clone())
            .collect()
    }

    pub fn subscribe(&self, topic: Topic, wake: &Arc<Notify>) {
        self.state().subscribers.entry(topic).or_default().push(wake.clone());
    }

    pub fn unsubscribe(&self, topics: impl IntoIterator<Item = Topic>, wake: &Arc<Notify>) {
        let mut state = self.state();
        for topic in topics {
            let Some(subscribers) = state.subscribers.get_mut(&topic) else { continue };
            subscribers.retain(|other| !Arc::ptr_eq(other, wake));
            if subscribers.is_empty() {
                state.subscribers.remove(&topic);
            }
        }
    }

    /// Takes in the reply to one of our requests, so that the next pass sees its own writes.
    pub fn put_reply(&self, kind: Kind, object: &mut Value) {
        strip_managed_fields(object);
        if self.watches(kind) {
            self.put(kind, object, true, None);
        }
    }

    fn put(&self, kind: Kind, object: &Value, with_body: bool, feed: Option<Feed>) {
        let key = Key::of(kind, object);
        let entry = Entry {
            uid: text(&object["metadata"]["uid"]).into(),
            version: version(object),
            body: with_body.then(|| object.to_string().into()),
            groups: self.groups_of(&key, object, with_body),
            feed,
            touched: Instant::now(),
        };
        let mut state = self.state();
        if feed.is_none() && state.deleted.contains_key(&entry.uid) {
            return;
        }
        match state.entries.get_mut(&key) {
            Some(known) if known.version >= entry.version => {
                if known.version == entry.version && known.body.is_none() {
                    known.body = entry.body;
                }
                known.feed = feed.or(known.feed);
                known.touched = entry.touched;
                return;
            }
            None if self.driven.contains(&kind) => drop(self.arrivals.send(key.clone())),
            _ => {}
        }
        state.remove(&key);
        state.insert(key, entry);
    }

    /// Forgets an object, unless its name has passed to another.
    pub fn delete(&self, key: &Key, uid: &str) {
        let mut state = self.state();
        state.remember_deletion(uid);
        if state.entries.get(key).is_some_and(|entry| &*entry.uid == uid) {
            state.remove(key);
        }
    }

    /// After a watch has listed everything anew, forgets what it no longer found.
    fn sweep(&self, feed: Feed, covers: impl Fn(&Key) -> bool, list_began: Instant) {
        let mut state = self.state();
        let missed =
            |entry: &Entry| entry.touched < list_began && entry.feed.is_none_or(|other| other == feed);
        let gone: Vec<_> = state
            .entries
            .iter()
            .filter(|(key, entry)| covers(key) && missed(entry))
            .map(|(key, _)| key.clone())
            .collect();
        for key in gone {
            state.remove(&key);
        }
    }

    /// Whether an object, or its controller, belongs to an API that Ballast serves.
    fn is_ours(&self, kind: Kind, object: &Value) -> bool {
        self.serves(kind.api_version)
            || controller(object).is_some_and(|owner| self.serves(text(&owner["apiVersion"])))
    }

    fn serves(&self, api_version: &str) -> bool {
        self.driven.iter().any(|kind| kind.api_version == api_version)
    }

    fn groups_of(&self, key: &Key, object: &Value, with_labels: bool) -> Box<[Topic]> {
        let labels = object["metadata"]["labels"].as_object().filter(|_| with_labels).into_iter().flatten();
        let owner = controller(object).filter(|owner| self.serves(text(&owner["apiVersion"])));
        let is_listed = self.serves(key.kind.api_version)
            || key.kind == kind::SECRET
            || (key.kind == kind::DISRUPTION_BUDGET && owner.is_none());
        labels
            .map(|(label, value)| Topic::label(key.kind, &key.namespace, label, text(value)))
            .chain(owner.map(|owner| Topic::owner(key.kind, text(&owner["uid"]))))
            .chain(is_listed.then(|| Topic::namespace(key.kind, &key.namespace)))
            .collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn insert(&mut self, key: Key, entry: Entry) {
        let key = Arc::new(key);
        for group in &entry.groups {
            self.groups.entry(*group).or_default().insert(key.clone());
        }
        self.wake(&key, &entry);
        self.entries.insert(key, entry);
    }

    fn remove(&mut self, key: &Key) {
        let Some(entry) = self.entries.remove(key) else { return };
        for group in &entry.groups {
            if self.groups.get_mut(group).is_some_and(|members| members.remove(key) && members.is_empty()) {
                self.groups.remove(group);
            }
        }
        self.wake(key, &entry);
    }

    fn wake(&self, key: &Key, entry: &Entry) {
        for topic in entry.groups.iter().chain([&Topic::name(key)]) {
            self.subscribers.get(topic).into_iter().flatten().for_each(|wake| wake.notify_one());
        }
    }

    fn remember_deletion(&mut self, uid: &str) {
        if self.deleted.insert(uid.into(), Instant::now()).is_none() {
            self.deletion_order.push_back(uid.into());
        }
        while let Some(oldest) =
            self.deletion_order.pop_front_if(|uid| self.deleted[uid].elapsed() > 2 * api::TIMEOUT)
        {
            self.deleted.remove(&oldest);
        }
    }
}

pub(crate) fn controller(object: &Value) -> Option<&Value> {
    object["metadata"]["ownerReferences"].as_array()?.iter().find(|owner| owner["controller"] == true)
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Kubernetes orders the versions of one resource as integers.
fn version(object: &Value) -> u64 {
    text(&object["metadata"]["resourceVersion"]).parse().unwrap_or_default()
}

fn strip_managed_fields(object: &mut Value) {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.remove("managedFields");
    }
}

#[cfg(test)]
mod tests;
