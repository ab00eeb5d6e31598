//! What Prometheus is told. It all comes from the resources' status, so every replica says the same.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use prometheus_client::{
    encoding::text::encode,
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::{Controller, cache::Cache};

/// A backup that is complete.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GoodBackup {
    pub namespace: String,
    /// The kind and the name of the resource that was backed up.
    pub of: (&'static str, String),
    pub name: String,
    pub finished: Timestamp,
    pub bytes: Option<u64>,
}

pub struct Metrics {
    pub(crate) cache: Arc<Cache>,
    pub(crate) controllers: Vec<Controller>,
}

impl Metrics {
    pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

    pub fn text(&self) -> String {
        let [times, sizes] = [(); 2].map(|()| Family::<[(&str, String); 3], Gauge>::default());
        for backup in self.latest_backups() {
            let labels =
                [("namespace", backup.namespace), ("kind", backup.of.0.into()), ("name", backup.of.1)];
            times.get_or_create(&labels).set(backup.finished.as_second());
            if let Some(bytes) = backup.bytes.and_then(|bytes| bytes.try_into().ok()) {
                sizes.get_or_create(&labels).set(bytes);
            }
        }
        let (mut registry, mut text) = (Registry::with_prefix("ballast_last_good_backup"), String::new());
        registry.register("timestamp_seconds", "When the newest complete backup finished", times);
        registry.register("size_bytes", "The size of the newest complete backup", sizes);
        encode(&mut text, &registry).expect("a String takes any text");
        text
    }

    fn latest_backups(&self) -> impl Iterator<Item = GoodBackup> {
        let mut latest = BTreeMap::<_, GoodBackup>::new();
        for (kind, read) in self.controllers.iter().filter_map(|one| Some((one.kind, one.good_backup?))) {
            for backup in
                self.cache.bodies(kind).iter().filter_map(|body| read(&serde_json::from_str(body).ok()?))
            {
                let key = (backup.namespace.clone(), backup.of.clone());
                if latest.get(&key).is_none_or(|other| other.finished < backup.finished) {
                    latest.insert(key, backup);
                }
            }
        }
        latest.into_values()
    }
}
