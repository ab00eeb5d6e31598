//! Waits for DNS names to exist, without making them stay missing.
//!
//! CoreDNS caches "no such name" for up to 30 s, so a server that looks its peers up a moment too early
//! starts half a minute late. That cache is keyed by name and record type, while the answer's code depends
//! on the name alone. Each question here has an unassigned type of its own, so its miss is never met again.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::net::UdpSocket;
use tokio::time::{sleep, timeout};

const UNASSIGNED_TYPES: RangeInclusive<u16> = 0x8002..=0xFEFF;
const BETWEEN_QUESTIONS: Duration = Duration::from_millis(50);
const ANSWER_TIMEOUT: Duration = Duration::from_millis(500);

/// Waits until DNS names exist, leaving no cached miss behind. Succeeds when the time is up, too.
#[derive(Debug, clap::Args)]
pub struct Wait {
    /// How long to wait at most, so that a dead peer does not hold up a restart.
    #[arg(long, default_value_t = 10)]
    seconds: u64,
    /// Full names. The cluster's domain is added to those that end in `.svc`.
    #[arg(required = true)]
    names: Vec<String>,
}

impl Wait {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(wait_for(&self.names, Duration::from_secs(self.seconds)));
        Ok(ExitCode::SUCCESS)
    }
}

/// Returns when all `names` exist or `limit` has passed. Waiting only saves time, so it cannot fail.
pub async fn wait_for(names: &[String], limit: Duration) {
    match still_missing(names, limit).await {
        Ok(missing) if missing.is_empty() => {}
        Ok(missing) => tracing::warn!(?missing, "going on without names that do not exist yet"),
        Err(error) => tracing::warn!("going on without waiting for names: {error:#}"),
    }
}

/// Whether a plain look-up of `name` is safe now. With no way to ask, it is worth trying.
pub async fn exists_now(name: &str) -> bool {
    !still_missing(&[name.into()], ANSWER_TIMEOUT).await.is_ok_and(|missing| !missing.is_empty())
}

async fn still_missing(names: &[String], limit: Duration) -> anyhow::Result<Vec<String>> {
    Resolver::parse(&std::fs::read_to_string("/etc/resolv.conf")?)?.missing_after(names, limit).await
}

#[derive(Debug, PartialEq)]
struct Resolver {
    server: SocketAddr,
    cluster_domain: String,
}

impl Resolver {
    fn parse(resolv_conf: &str) -> anyhow::Result<Self> {
        let values = |key: &'static str| {
            let lines = resolv_conf.lines().map(str::split_whitespace);
            lines.filter_map(move |mut words| (words.next() == Some(key)).then_some(words)).flatten()
        };
        let server: IpAddr = values("nameserver").next().context("resolv.conf names no server")?.parse()?;
        // The last one, since the first belongs to the namespace, which may itself be called `svc`.
        let domain = values("search").filter_map(|suffix| suffix.strip_prefix("svc.")).next_back();
        Ok(Self { server: (server, 53).into(), cluster_domain: domain.unwrap_or("cluster.local").into() })
    }

    fn qualify(&self, name: &str) -> String {
        if name.rsplit('.').next() == Some("svc") {
            format!("{name}.{}", self.cluster_domain)
        } else {
            name.into()
        }
    }

    async fn missing_after(&self, names: &[String], limit: Duration) -> anyhow::Result<Vec<String>> {
        let any: IpAddr =
            if self.server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let socket = UdpSocket::bind((any, 0)).await?;
        socket.connect(self.server).await?;

        let mut missing: Vec<String> = names.iter().map(|name| self.qualify(name)).collect();
        let ask_until_found = async {
            while !missing.is_empty() {
                for index in (0..missing.len()).rev() {
                    if exists(&socket, &missing[index]).await? {
                        missing.remove(index);
                    }
                }
                if !missing.is_empty() {
                    sleep(BETWEEN_QUESTIONS).await;
                }
            }
            anyhow::Ok(())
        };
        timeout(limit, ask_until_found).await.unwrap_or(Ok(()))?;
        Ok(missing)
    }
}

/// A lost packet or a server that is down counts as "not yet".
async fn exists(socket: &UdpSocket, name: &str) -> anyhow::Result<bool> {
    let question = question(rand::random(), name, rand::random_range(UNASSIGNED_TYPES))?;
    let exchange = async {
        socket.send(&question).await?;
        let mut answer = [0; 512];
        // Late answers to earlier questions have another ID.
        while socket.recv(&mut answer).await? < 4 || answer[..2] != question[..2] {}
        let response_code = answer[3] & 0x0F;
        std::io::Result::Ok(response_code == 0)
    };
    Ok(matches!(timeout(ANSWER_TIMEOUT, exchange).await, Ok(Ok(true))))
}

fn question(id: u16, name: &str, record_type: u16) -> anyhow::Result<Vec<u8>> {
    const RECURSION_DESIRED: u16 = 0x0100;
    const CLASS_INTERNET: u16 = 1;
    let header = [id, RECURSION_DESIRED, 1, 0, 0, 0];
    let mut packet: Vec<u8> = header.into_iter().flat_map(u16::to_be_bytes).collect();
    for label in name.trim_end_matches('.').split('.') {
        ensure!((1..=63).contains(&label.len()), "{name:?} is not a DNS name");
        packet.push(u8::try_from(label.len())?);
        packet.extend(label.bytes());
    }
    packet.push(0);
    packet.extend([record_type, CLASS_INTERNET].into_iter().flat_map(u16::to_be_bytes));
    Ok(packet)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A server on which names that contain `late` appear after three misses, and no other ever does.
    async fn resolver() -> Resolver {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let server = socket.local_addr().unwrap();
        tokio::spawn(async move {
            let mut packet = [0; 512];
            let mut asked = 0;
            loop {
                let (length, client) = socket.recv_from(&mut packet).await.unwrap();
                let record_type = u16::from_be_bytes([packet[length - 4], packet[length - 3]]);
                assert!(UNASSIGNED_TYPES.contains(&record_type));
                let late = packet[..length].windows(4).any(|window| window == b"late");
                asked += u32::from(late);
                packet[3] = if late && asked > 3 { 0 } else { 3 };
                socket.send_to(&packet[..length], client).await.unwrap();
            }
        });
        Resolver { server, cluster_domain: "example.test".into() }
    }

    #[tokio::test]
    async fn waits_for_a_name_that_appears_late() {
        let names = ["late.db.ns.svc".into()];
        let missing = resolver().await.missing_after(&names, Duration::from_mins(1)).await.unwrap();
        assert_eq!(missing, Vec::<String>::new());
    }

    #[tokio::test]
    async fn gives_up_on_a_name_that_never_appears() {
        let names = ["dead.db.ns.svc".into()];
        let missing = resolver().await.missing_after(&names, Duration::from_millis(100)).await.unwrap();
        assert_eq!(missing, ["dead.db.ns.svc.example.test"]);
    }

    #[test]
    fn finds_the_cluster_domain_in_the_search_list() {
        let conf = "search svc.svc.corp.test svc.corp.test corp.test\nnameserver 10.96.0.10\noptions ndots:5";
        let expected = Resolver { server: ([10, 96, 0, 10], 53).into(), cluster_domain: "corp.test".into() };
        assert_eq!(Resolver::parse(conf).unwrap(), expected);
    }

    #[test]
    fn encodes_a_question() {
        let expected = b"\x01\x02\x01\0\0\x01\0\0\0\0\0\0\x01a\x02bc\0\xA0\x01\0\x01";
        assert_eq!(question(0x0102, "a.bc.", 0xA001).unwrap(), expected);
        assert!(question(1, "a..b", 0xA001).is_err());
    }
}
