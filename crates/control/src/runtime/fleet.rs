//! Limits how many clusters restart their pods at once.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::sync::Notify;

use crate::cache::Key;

#[derive(Default)]
pub(crate) struct Fleet(Mutex<Places>);

#[derive(Default)]
struct Places {
    restarting: HashSet<Key>,
    waiting: HashMap<Key, Arc<Notify>>,
}

impl Fleet {
    /// Whether the cluster has a place. If not, `wake` is told when one comes free. A limit of zero is none.
    pub fn enter(&self, key: &Key, limit: usize, wake: &Arc<Notify>) -> bool {
        let mut places = self.places();
        if limit == 0 || places.restarting.len() < limit {
            places.restarting.insert(key.clone());
        } else if !places.restarting.contains(key) {
            places.waiting.insert(key.clone(), wake.clone());
        }
        places.restarting.contains(key)
    }

    pub fn leave(&self, key: &Key) {
        let mut places = self.places();
        if places.restarting.remove(key) {
            places.waiting.drain().for_each(|(_, wake)| wake.notify_one());
        }
    }

    fn places(&self) -> MutexGuard<'_, Places> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::kind;

    #[test]
    fn a_cluster_that_finds_no_place_is_woken_for_the_next() {
        let ([first, second], fleet) =
            (["a", "b"].map(|name| Key::new(kind::POD, "", name)), Fleet::default());
        let wake = Arc::new(Notify::new());
        assert!(
            fleet.enter(&first, 1, &wake) && fleet.enter(&first, 1, &wake) && !fleet.enter(&second, 1, &wake)
        );
        fleet.leave(&first);
        assert!(wake.notified().now_or_never().is_some() && fleet.enter(&second, 1, &wake));
    }
}
