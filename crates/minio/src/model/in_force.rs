//! The model that runs: the spec's, with what the tenant has come to on the way.

use super::{Issuer, Model, Pool};
use crate::applied::Applied;

impl Model {
    /// `before` is the model that an edit replaces.
    pub fn in_force(&self, applied: &Applied, before: Option<&Self>) -> Self {
        let mut model = self.clone();
        // A pool that has left the spec keeps its place among the others until it is empty.
        for (index, record) in applied.pools.iter().filter(|record| !record.drained).enumerate() {
            let is_it = |pool: &&Pool| pool.shape.name == record.shape.name;
            let spec = before
                .and_then(|before| Some(&before.pools.iter().find(is_it)?.spec))
                .or(record.leaving.as_ref());
            if let Some(spec) =
                spec.filter(|_| record.formatted && !self.pools.iter().any(|pool| is_it(&pool)))
            {
                let set = format!("{}-{}", self.name, record.shape.name);
                let pool = Pool {
                    shape: record.shape.clone(),
                    set,
                    field: "spec.pools".into(),
                    spec: spec.clone(),
                    leaving: true,
                };
                model.pools.insert(index.min(model.pools.len()), pool);
            }
        }
        if applied.own_issuer && self.tls.falls_back {
            model.tls.issuer = Some(Issuer::Ballast);
        }
        model.bucket_services.clone_from(&applied.bucket_services);
        model
    }
}
