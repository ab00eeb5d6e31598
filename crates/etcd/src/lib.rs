//! Runs etcd clusters, from either of two APIs.
//!
//! Both lower to one [`model`], and one planner manages etcd's real membership. A pod starts etcd on an empty
//! volume only when the planner has ordered that very pod to, which is what keeps a cluster from being founded twice.

mod applied;
pub mod backup;
mod call;
mod client;
mod defrag;
mod driver;
mod model;
mod objects;
mod observe;
mod plan;
#[cfg(test)]
mod tests;

use ballast_control::{Controller, System};
use ballast_etcd_api::{v1alpha1, v1alpha2};

use crate::driver::Etcd;
pub use crate::{defrag::KIND as DEFRAG, plan::BEST as BEST_SURVIVOR};

pub fn system() -> System {
    System {
        name: "etcd",
        crds: ballast_etcd_api::CRDS,
        images: vec![
            model::v1alpha1::DEFAULT_IMAGE.into(),
            format!("{}:v<version>", model::IMAGE_REPOSITORY),
        ],
        controllers: vec![
            Controller::of::<Etcd<v1alpha1::EtcdCluster>>(),
            Controller::of::<Etcd<v1alpha2::EtcdCluster>>(),
            Controller::of::<defrag::Defrag>(),
        ]
        .into_iter()
        .chain(backup::controllers())
        .collect(),
    }
}
