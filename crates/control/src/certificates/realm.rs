//! Moves running servers to other certificates, with no moment at which one distrusts another.
//!
//! Servers reread their own certificates while they run, and CAs only when they start. So pods mount a copy of
//! the users' Secrets, which follows those in steps: trust both CAs and restart, swap the certificates, drop the
//! old CA.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::{
    pki::{self, Pair},
    secret::Secret,
};

/// The CAs that some servers trust, and the certificates that are shown to them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Realm {
    /// One certificate each, as PEM.
    pub authorities: BTreeSet<String>,
    pub pairs: BTreeMap<String, Pair>,
}

impl Realm {
    pub fn trust(&mut self, pem: &str) {
        self.authorities.extend(pki::split(pem));
    }

    /// The realm that [`entries`](Self::entries) stored under this name.
    pub fn read(copy: &Secret, name: &str) -> Self {
        let mut realm = Self::default();
        realm.trust(&copy.text(&Self::authorities_key(name)).unwrap_or_default());
        for key in copy.data.keys() {
            let Some(pair) =
                key.strip_prefix(name).and_then(|rest| rest.strip_prefix('.')?.strip_suffix(".key"))
            else {
                continue;
            };
            if let [Some(certificate), Some(key)] = Self::pair_keys(name, pair).map(|key| copy.text(&key)) {
                realm.pairs.insert(pair.into(), Pair { certificate, key });
            }
        }
        realm
    }

    pub fn entries(&self, name: &str) -> Vec<(String, String)> {
        let pairs = self.pairs.iter().flat_map(|(pair, Pair { certificate, key })| {
            Self::pair_keys(name, pair).into_iter().zip([certificate.clone(), key.clone()])
        });
        pairs.chain([(Self::authorities_key(name), self.authorities.iter().cloned().collect())]).collect()
    }

    pub fn authorities_key(name: &str) -> String {
        format!("{name}.ca")
    }

    /// Those of the certificate and of the key.
    pub fn pair_keys(name: &str, pair: &str) -> [String; 2] {
        ["crt", "key"].map(|end| format!("{name}.{pair}.{end}"))
    }

    /// The next step towards `wanted`. `loaded` if every server has started since the CAs last changed.
    pub fn towards(&self, wanted: &Self, loaded: bool, now: Timestamp) -> Self {
        let mut next = self.clone();
        next.authorities.extend(wanted.authorities.iter().cloned());
        let loaded = loaded && next.authorities == self.authorities;
        for (name, new) in &wanted.pairs {
            let works = |old: &&Pair| {
                self.accepts(old)
                    && pki::details(&old.certificate).is_ok_and(|details| now < details.not_after)
            };
            let is_safe = self.pairs.get(name).filter(|old| *old != new).filter(works).is_none_or(|old| {
                let mut issuers =
                    next.authorities.iter().filter(|authority| pki::vouches(authority, &new.certificate));
                issuers.any(|authority| loaded || pki::vouches(authority, &old.certificate))
            });
            if is_safe {
                next.pairs.insert(name.clone(), new.clone());
            }
        }
        let is_swapped = wanted.pairs.iter().all(|(name, pair)| self.pairs.get(name) == Some(pair));
        if loaded
            && is_swapped
            && self != wanted
            && wanted.pairs.values().all(|pair| wanted.accepts(pair) || !self.accepts(pair))
        {
            next.clone_from(wanted);
        }
        next
    }

    /// The certificates of `wanted` that would not be accepted in the place of one that is.
    pub fn refuses<'a>(&self, wanted: &'a Self) -> impl Iterator<Item = &'a str> {
        let refused = wanted.pairs.iter().filter(|(name, new)| {
            self.pairs.get(*name).is_some_and(|old| old != *new && self.accepts(old))
                && !self.accepts(new)
                && !wanted.accepts(new)
        });
        refused.map(|(name, _)| name.as_str())
    }

    fn accepts(&self, pair: &Pair) -> bool {
        self.authorities.iter().any(|authority| pki::vouches(authority, &pair.certificate))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::pki::{Identity, Usage, YEAR};

    fn realm(trusted: &Pair, issuer: &Pair) -> Realm {
        let pair = pki::issue(issuer, &Identity::default(), Usage::Both, YEAR).unwrap();
        Realm {
            authorities: pki::split(&trusted.certificate).collect(),
            pairs: [("peer".into(), pair)].into(),
        }
    }

    /// Both have one name, as a CA that is issued again has.
    fn authorities() -> [Pair; 2] {
        [(); 2].map(|()| pki::new_authority("CA", YEAR).unwrap())
    }

    #[test]
    fn a_new_ca_is_trusted_before_it_is_used_and_the_old_one_goes_last() {
        let ([old, new], now) = (authorities(), Timestamp::now());
        let (start, wanted) = (realm(&old, &old), realm(&new, &new));
        let both = start.towards(&wanted, true, now);
        assert_eq!((both.authorities.len(), &both.pairs), (2, &start.pairs));
        assert_eq!(both.towards(&wanted, false, now), both);
        let swapped = both.towards(&wanted, true, now);
        assert_eq!((swapped.authorities.len(), &swapped.pairs), (2, &wanted.pairs));
        assert_eq!(swapped.towards(&wanted, true, now), wanted);
    }

    #[test]
    fn a_renewal_needs_no_restart_and_half_a_rotation_breaks_nothing() {
        let ([old, new], now) = (authorities(), Timestamp::now());
        let (start, renewed, leaf_first) = (realm(&old, &old), realm(&old, &old), realm(&old, &new));
        assert_eq!(start.towards(&renewed, false, now), renewed);
        assert_eq!(start.towards(&leaf_first, true, now), start);
        assert_eq!(start.refuses(&leaf_first).collect::<Vec<_>>(), ["peer"]);

        let authority_first = Realm { pairs: start.pairs.clone(), ..realm(&new, &new) };
        let both = start.towards(&authority_first, true, now);
        assert_eq!((both.authorities.len(), both.towards(&authority_first, true, now)), (2, both.clone()));
    }

    #[test]
    fn it_is_read_as_it_was_stored() {
        let [authority, _] = authorities();
        let stored = realm(&authority, &authority);
        let entries: BTreeMap<_, _> = stored.entries("peers").into_iter().collect();
        assert_eq!(Realm::read(&Secret::of_manifest(&json!({"stringData": entries})), "peers"), stored);
    }
}
