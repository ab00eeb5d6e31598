//! A ConfigMap that only one resource at a time can have created. It goes with its holder.

use anyhow::Result;
use ballast_control::{
    ObjectRef, Reader, kind,
    live::{Bare, Meta},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Lock {
    #[default]
    Free,
    Ours(ObjectRef),
    /// With the holder's kind and name.
    HeldBy(String),
}

impl Lock {
    /// Deleting a holder with `--cascade=orphan` leaves only `is_ours` to say whose it is.
    pub async fn read(
        reader: &Reader,
        name: &str,
        asker: &ObjectRef,
        mut is_ours: impl FnMut(&Meta) -> bool,
    ) -> Result<Self> {
        let Some(Bare { metadata }) = reader.get(kind::CONFIG_MAP, &asker.namespace, name).await? else {
            return Ok(Self::Free);
        };
        Ok(match metadata.controller() {
            Some(holder) if holder.uid != asker.uid => {
                Self::HeldBy(format!("{} {}", holder.kind, holder.name))
            }
            None if !is_ours(&metadata) => Self::HeldBy(format!("The holder of ConfigMap {name}")),
            _ => Self::Ours(metadata.reference(kind::CONFIG_MAP)),
        })
    }
}
