//! What the data volume holds: a node, an order for one, or nothing.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::statvfs::statvfs;
use serde::{Deserialize, Serialize};

use super::{
    directories::Directories,
    protocol::{Order, OrderState, Switch},
    switch::Restore,
    yaml::Yaml,
};

const RECORD_FILE: &str = "ballast-node.json";
/// An empty file, which even a full disk has room for.
const PARKED_FILE: &str = "ballast-parked";

/// The agent's own note on the volume.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    order: Option<(String, Order)>,
    /// The node has been a full member and has served clients.
    done: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    restore: Option<Restore>,
    /// The node has handed over all of its ranges.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    left: bool,
}

#[derive(Debug)]
pub struct Volume {
    root: PathBuf,
    record: Record,
    has_data: bool,
    directories: Directories,
}

impl Volume {
    pub fn open(root: &Path, yaml: &Yaml) -> Result<Self> {
        let path = root.join(RECORD_FILE);
        let mut record = Record::default();
        if path.try_exists()? {
            record =
                serde_json::from_str(&super::read(&path)?).with_context(|| path.display().to_string())?;
        }
        let mut volume =
            Self { root: root.into(), record, has_data: false, directories: Directories::of(root, yaml) };
        volume.look_for_data();
        Ok(volume)
    }

    fn look_for_data(&mut self) {
        let holds_node = self.directories.of_tables().any(|data| data.join("system").exists());
        self.has_data = holds_node || self.record.restore.is_some();
        if self.record.done && !self.has_data {
            // Started as it is, Cassandra would become a new member that owns ranges and has none of their rows.
            tracing::warn!("this volume held a node, but its data directories are now empty");
            self.record = Record::default();
        }
    }

    pub fn is_empty(&self) -> bool {
        !self.has_data && self.record.order.is_none()
    }

    pub fn is_full(&self) -> bool {
        /// One segment of the commit log.
        const LEAST_ROOM: u64 = 32 << 20;
        self.free().is_some_and(|free| free < LEAST_ROOM)
    }

    pub fn free(&self) -> Option<u64> {
        #[allow(clippy::useless_conversion, reason = "it is narrower on macOS")]
        statvfs(&self.root).ok().map(|disk| u64::from(disk.blocks_available()) * disk.fragment_size())
    }

    pub fn is_parked(&self) -> bool {
        self.root.join(PARKED_FILE).exists()
    }

    pub fn park(&self, parked: bool) -> Result<()> {
        let path = self.root.join(PARKED_FILE);
        let outcome = match (self.is_parked(), parked) {
            (false, true) => std::fs::File::create(&path).and_then(|file| file.sync_all()),
            (true, false) => std::fs::remove_file(&path),
            _ => Ok(()),
        };
        outcome.with_context(|| format!("cannot change {}", path.display()))
    }

    pub fn has_left(&self) -> bool {
        self.record.left
    }

    pub fn mark_left(&mut self) -> Result<()> {
        self.store(Record { left: true, ..self.record.clone() })
    }

    /// The order that has yet to be carried through.
    pub fn pending(&self) -> Option<&Order> {
        self.record.order.as_ref().filter(|_| !self.record.done).map(|(_, order)| order)
    }

    /// A seed skips bootstrap, so only a founder, a restored node or one known to be whole may list itself.
    pub fn may_be_own_seed(&self) -> bool {
        self.record.done
            || self.record.restore.is_some()
            || matches!(self.pending(), Some(Order::Found { .. }))
    }

    pub fn order_state(&self) -> Option<OrderState> {
        self.record.order.as_ref().map(|(id, order)| OrderState {
            id: id.clone(),
            founding: order.is_founding(),
            seeds: order.seeds().to_vec(),
            done: self.record.done,
        })
    }

    pub fn accept(&mut self, id: String, order: Order) -> Result<()> {
        match &self.record.order {
            Some((held, _)) if *held != id => bail!("this volume already has the order {held}"),
            Some(_) if self.record.done => return Ok(()),
            Some((_, held)) => ensure!(
                held.is_founding() == order.is_founding()
                    && held.tokens() == order.tokens()
                    && held.replaces() == order.replaces(),
                "the order {id} may change only its seeds"
            ),
            None => ensure!(!self.has_data, "this volume already holds a node"),
        }
        self.store(Record { order: Some((id, order)), ..Record::default() })
    }

    pub fn mark_done(&mut self) -> Result<()> {
        self.store(Record { done: true, ..self.record.clone() })
    }

    pub fn restore(&self) -> Option<&Restore> {
        self.record.restore.as_ref()
    }

    /// Says whether Cassandra is now held, if the step decides that.
    pub fn switch(&mut self, key: &str, step: Switch, stopped: bool) -> Result<Option<bool>> {
        let (directories, held) = (self.directories.clone(), self.record.restore.clone());
        let mut save = |restore: Option<&Restore>| self.set_restore(restore.cloned());
        let Some(mut restore) = held else {
            return match step {
                Switch::Hold => save(Some(&Restore::staged(&directories, key)?)).map(|()| Some(true)),
                Switch::Try => bail!("this node is not held for restore {key}"),
                Switch::Keep | Switch::Revert => Ok(None),
            };
        };
        restore.take(key, step, stopped, &directories, &mut save)
    }

    pub fn fail_restore(&mut self, reason: String) -> Result<()> {
        self.set_restore(self.record.restore.clone().map(|restore| restore.failed(reason)))
    }

    /// Clients come in only once there is no way back.
    pub fn end_restore(&mut self) -> Result<()> {
        ensure!(self.restore().is_none_or(Restore::is_kept), "a restore may yet be reverted");
        self.set_restore(None)
    }

    fn set_restore(&mut self, restore: Option<Restore>) -> Result<()> {
        self.store(Record { restore, ..self.record.clone() })?;
        self.look_for_data();
        Ok(())
    }

    fn store(&mut self, record: Record) -> Result<()> {
        if record == self.record {
            return Ok(());
        }
        super::write_durably(&self.root.join(RECORD_FILE), &record)?;
        self.record = record;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn found(seed: u8) -> Order {
        Order::Found { seeds: vec![[10, 0, 0, seed].into()], tokens: vec!["1".into()] }
    }

    fn open(root: &tempfile::TempDir) -> Volume {
        Volume::open(root.path(), &Yaml::new()).unwrap()
    }

    fn write_data(root: &tempfile::TempDir) {
        fs::create_dir_all(root.path().join("data/system")).unwrap();
    }

    #[test]
    fn an_order_is_repeated_until_it_is_done() {
        let root = tempfile::tempdir().unwrap();
        assert!(open(&root).is_empty());
        open(&root).accept("a".into(), found(1)).unwrap();
        write_data(&root);
        assert_eq!(open(&root).pending(), Some(&found(1)));

        open(&root).mark_done().unwrap();
        open(&root).accept("a".into(), found(2)).unwrap();
        assert_eq!(open(&root).pending(), None);
        assert!(!open(&root).is_empty());
    }

    #[test]
    fn only_the_seeds_of_an_order_can_change() {
        let root = tempfile::tempdir().unwrap();
        let mut volume = open(&root);
        volume.accept("a".into(), found(1)).unwrap();
        volume.accept("a".into(), found(2)).unwrap();
        assert!(volume.accept("b".into(), found(2)).is_err());
        assert!(volume.accept("a".into(), Order::Join { seeds: vec![], tokens: vec!["1".into()] }).is_err());
        assert!(volume.accept("a".into(), Order::Found { seeds: vec![], tokens: vec![] }).is_err());
        assert_eq!(open(&root).pending(), Some(&found(2)));
    }

    #[test]
    fn a_node_made_by_someone_else_takes_no_order_and_is_not_its_own_seed() {
        let root = tempfile::tempdir().unwrap();
        write_data(&root);
        let mut volume = open(&root);
        assert!(volume.accept("a".into(), found(1)).is_err());
        assert!(!volume.is_empty() && !volume.may_be_own_seed());
    }

    #[test]
    fn a_node_whose_data_is_gone_does_not_start_unaided() {
        let root = tempfile::tempdir().unwrap();
        let mut volume = open(&root);
        volume.accept("a".into(), found(1)).unwrap();
        volume.mark_done().unwrap();
        assert!(open(&root).is_empty());
    }
}
