use futures::FutureExt;
use serde_json::json;

use super::*;
use crate::kind::{POD, SECRET};

const FEED: Feed = Feed(0);

fn cache() -> Cache {
    Cache::new([POD, SECRET].into(), BTreeSet::new()).0
}

fn object(uid: &str, version: u64, app: &str) -> Value {
    json!({"metadata": {
        "namespace": "db", "name": "a", "uid": uid, "resourceVersion": version.to_string(), "labels": {"app": app},
    }})
}

fn cached_version(cache: &Cache, kind: Kind) -> Option<u64> {
    match cache.lookup(&Key::new(kind, "db", "a")) {
        Lookup::Present(body) => Some(version(&serde_json::from_str(&body).unwrap())),
        Lookup::Absent => None,
        Lookup::Unknown => panic!("only the version is cached"),
    }
}

#[test]
fn a_late_watch_event_does_not_undo_our_own_write() {
    let cache = cache();
    cache.put_reply(POD, &mut object("one", 10, "x"));
    cache.put(POD, &object("one", 9, "x"), true, Some(FEED));
    assert_eq!(cached_version(&cache, POD), Some(10));
}

#[test]
fn a_late_reply_does_not_bring_back_a_deleted_object() {
    let cache = cache();
    cache.put(POD, &object("one", 9, "x"), true, Some(FEED));
    cache.delete(&Key::new(POD, "db", "a"), "one");
    cache.put_reply(POD, &mut object("one", 9, "x"));
    assert_eq!(cached_version(&cache, POD), None);
}

#[test]
fn a_late_deletion_spares_the_successor() {
    let cache = cache();
    cache.put_reply(POD, &mut object("two", 12, "x"));
    cache.delete(&Key::new(POD, "db", "a"), "one");
    assert_eq!(cached_version(&cache, POD), Some(12));
}

#[test]
fn a_fetched_secret_is_kept_until_its_version_changes() {
    let cache = cache();
    cache.put(SECRET, &object("one", 5, "x"), false, Some(FEED));
    cache.put_reply(SECRET, &mut object("one", 5, "x"));
    cache.put(SECRET, &object("one", 5, "x"), false, Some(FEED));
    assert_eq!(cached_version(&cache, SECRET), Some(5));
    cache.put(SECRET, &object("one", 6, "x"), false, Some(FEED));
    assert!(matches!(cache.lookup(&Key::new(SECRET, "db", "a")), Lookup::Unknown));
}

#[test]
fn a_changed_label_wakes_the_group_that_the_object_left() {
    let (cache, wake) = (cache(), Arc::new(Notify::new()));
    let left = Topic::label(POD, "db", "app", "x");
    cache.put(POD, &object("one", 1, "x"), true, Some(FEED));
    cache.subscribe(left, &wake);
    assert!(wake.notified().now_or_never().is_none());
    cache.put(POD, &object("one", 2, "y"), true, Some(FEED));
    assert!(wake.notified().now_or_never().is_some());
    assert_eq!(cache.members(left).first(), None);
    assert_eq!(cache.members(Topic::label(POD, "db", "app", "y")).len(), 1);
}

#[test]
fn a_new_list_drops_only_what_its_own_watch_missed() {
    let cache = cache();
    cache.put(POD, &object("one", 1, "x"), true, Some(FEED));
    let later = Instant::now() + api::TIMEOUT;
    cache.sweep(Feed(1), |_| true, later);
    assert_eq!(cached_version(&cache, POD), Some(1));
    cache.sweep(FEED, |_| true, later);
    assert_eq!(cached_version(&cache, POD), None);
}
