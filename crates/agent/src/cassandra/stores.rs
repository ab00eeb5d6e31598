//! Cassandra's key stores: gives it their passwords, makes them from issued certificates, and reloads them.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use p12_keystore::{Certificate, KeyStore, KeyStoreEntry, PrivateKey, PrivateKeyChain};
use rand::distr::{Alphanumeric, SampleString};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, pem::PemObject};
use serde_json::{Value, json};

use super::{
    agent::Agent,
    configure,
    jolokia::SHIM,
    protocol::{ISSUED_DIR, ISSUED_STORES, ISSUED_VERSION_KEY, PASSWORD_SUFFIX, Phase, STORES, TLS_SECTIONS},
    read,
    yaml::Yaml,
};

const MESSAGING: &str = "org.apache.cassandra.net:type=MessagingService";
/// Cassandra itself looks only every ten minutes.
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

/// One that `cassandra.yaml` names and the pod has.
struct Store<'a> {
    path: &'a str,
    kind: &'a str,
    password: &'a str,
}

fn stores(yaml: &Yaml) -> impl Iterator<Item = Store<'_>> {
    let sections = TLS_SECTIONS.iter().filter_map(|name| yaml.get(*name));
    let named = sections.filter(|section| section["ssl_context_factory"].is_null()).flat_map(|section| {
        STORES.iter().filter_map(move |store| {
            Some(Store {
                path: section[store].as_str()?,
                kind: section["store_type"].as_str().unwrap_or("JKS"),
                password: section[format!("{store}_password")].as_str()?,
            })
        })
    });
    named.filter(|store| ISSUED_STORES.contains(&store.path) || Path::new(store.path).is_file())
}

/// Passwords come from files, so that they are in no resource.
pub fn fill_passwords(yaml: &mut Yaml) -> Result<()> {
    let own = Alphanumeric.sample_string(&mut rand::rng(), 32);
    for (_, section) in yaml.iter_mut().filter(|(name, _)| TLS_SECTIONS.contains(&name.as_str())) {
        for store in STORES {
            let Some(path) = section[store].as_str() else { continue };
            let file = format!("{path}{PASSWORD_SUFFIX}");
            if ISSUED_STORES.contains(&path) {
                section[format!("{store}_password")] = json!(own);
            } else if Path::new(&file).exists() {
                section[format!("{store}_password")] = json!(super::read_line(file.as_ref())?);
            }
        }
    }
    Ok(())
}

/// Before Cassandra starts. Gives what [`follow`] compares with.
pub fn prepare(agent: &Agent) -> Result<u64> {
    let (fingerprint, issued) = (fingerprint(&agent.yaml), convert(&agent.yaml)?);
    agent.change(|facts| facts.issued = issued);
    Ok(fingerprint)
}

pub async fn follow(agent: &Agent, mut loaded: u64) {
    while stores(&agent.yaml).next().is_some() {
        tokio::time::sleep(BETWEEN_LOOKS).await;
        agent.until(|state| matches!(state.phase, Phase::Closed | Phase::Serving)).await;
        let present = fingerprint(&agent.yaml);
        let outcome = if present == loaded { Ok(()) } else { reload(agent).await.map(|()| loaded = present) };
        agent.change(|facts| facts.stores_problem = outcome.err().map(|error| format!("{error:#}")));
    }
}

pub async fn reload(agent: &Agent) -> Result<()> {
    let node = agent.state().node.context("Cassandra does not answer")?;
    ensure!(!node.release_version.starts_with("3."), "Cassandra 3.11 reads its stores only as it starts");
    let issued = convert(&agent.yaml)?;
    for Store { path, kind, password } in stores(&agent.yaml) {
        let opened = agent.jolokia.call::<Value>(SHIM, "openStore", json!([path, kind, password])).await;
        opened
            .with_context(|| format!("{path} does not open with the password that Cassandra started with"))?;
    }
    agent.jolokia.work::<()>(MESSAGING, "reloadSslCertificates", json!([])).await?;
    tracing::info!("reloaded the key stores");
    agent.change(|facts| facts.issued = issued);
    Ok(())
}

fn fingerprint(yaml: &Yaml) -> u64 {
    let mut hasher = DefaultHasher::new();
    fs::read(Path::new(ISSUED_DIR).join(ISSUED_VERSION_KEY)).ok().hash(&mut hasher);
    for store in stores(yaml).filter(|store| !ISSUED_STORES.contains(&store.path)) {
        fs::read(store.path).ok().hash(&mut hasher);
    }
    hasher.finish()
}

/// Releases before 4.1 read no PEM. Gives the version that the stores now have.
fn convert(yaml: &Yaml) -> Result<Option<String>> {
    let Some(store) = stores(yaml).find(|store| ISSUED_STORES.contains(&store.path)) else { return Ok(None) };
    // The kubelet swaps this link, so all files are of one version.
    let folder = fs::canonicalize(Path::new(ISSUED_DIR).join("..data")).context("the issued certificates")?;
    for (path, content) in ISSUED_STORES.iter().zip(pack(&folder, store.password)?) {
        let partial = Path::new(path).with_extension("partial");
        configure::write(&partial, content)?;
        fs::rename(&partial, path).with_context(|| format!("cannot replace {path}"))?;
    }
    read(&folder.join(ISSUED_VERSION_KEY)).map(Some)
}

fn pack(folder: &Path, password: &str) -> Result<[Vec<u8>; 2]> {
    let certificates = |name: &str| -> Result<Vec<Certificate>> {
        CertificateDer::pem_file_iter(folder.join(name))?
            .map(|der| Ok(Certificate::from_der(&der?)?))
            .collect()
    };
    let key =
        PrivateKey::from_der(PrivatePkcs8KeyDer::from_pem_file(folder.join("tls.key"))?.secret_pkcs8_der())?;
    let (mut keys, mut trusted) = (KeyStore::new(), KeyStore::new());
    let chain = PrivateKeyChain::new(b"node".to_vec(), key, certificates("tls.crt")?);
    keys.add_entry("node", KeyStoreEntry::PrivateKeyChain(chain));
    for (index, authority) in certificates("ca.crt")?.into_iter().enumerate() {
        trusted.add_entry(&format!("ca-{index}"), KeyStoreEntry::Certificate(authority));
    }
    // Stretching a random password gains nothing.
    let write = |store: &KeyStore| store.writer(password).encryption_iterations(1).mac_iterations(1).write();
    Ok([write(&keys)?, write(&trusted)?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_file_wins_without_its_line_end() {
        let folder = tempfile::tempdir().unwrap();
        let [keystore, truststore] = STORES.map(|store| folder.path().join(store));
        fs::write(keystore.with_extension("password"), "it's: secret\r\n").unwrap();
        let given = json!({
            "keystore": keystore, "keystore_password": "stock",
            "truststore": truststore, "truststore_password": "given",
        });
        let mut yaml = Yaml::from_iter([(TLS_SECTIONS[1].into(), given)]);
        fill_passwords(&mut yaml).unwrap();
        assert_eq!(yaml[TLS_SECTIONS[1]]["keystore_password"], "it's: secret");
        assert_eq!(yaml[TLS_SECTIONS[1]]["truststore_password"], "given");
    }
}
