//! Starts the image's launcher, which becomes the JVM, and waits for it as PID 1 must.

use std::{env, process::Command};

use anyhow::{Context, Result};
use nix::{
    sys::wait::{WaitPidFlag, WaitStatus, waitpid},
    unistd::Pid,
};

use super::{
    agent::Agent,
    flags,
    protocol::{LIVE_CONFIG_DIR, Order, TOOLS_DIR},
    settings::Settings,
};
use crate::install::{JOLOKIA_JAR, SHIM_JAR};

const CLOSED: [&str; 2] = ["-Dcassandra.start_native_transport=false", "-Dcassandra.start_rpc=false"];
/// Both waits guard a ring that holds data. A new one has no member to collide with or to hear from.
const FOUNDING: [&str; 3] = [
    "-Dcassandra.allow_unsafe_join=true",
    "-Dcassandra.skip_wait_for_gossip_to_settle=0",
    // 4.0 refuses CREATE ROLE until this has passed.
    "-Dcassandra.superuser_setup_delay_ms=1000",
];

/// `founding` if no member of the ring has an identity yet.
pub fn start(agent: &Agent, closed: bool, founding: bool) -> Result<Pid> {
    let home = env::var("CASSANDRA_HOME").unwrap_or_else(|_| "/opt/cassandra".into());
    let launcher = format!("{home}/bin/cassandra");
    let inherited = env::var("JVM_OPTS").unwrap_or_default();
    let mut command = Command::new(&launcher);
    // Without -R the launcher refuses group 0, which is every pod's on OpenShift.
    command.args(["-f", "-R"]);
    command.args(CLOSED.iter().filter(|_| closed)).args(FOUNDING.iter().filter(|_| founding));
    let replaced = agent.facts().volume.pending().and_then(Order::replaces).map(String::from);
    command.args(replaced.map(|address| format!("-Dcassandra.replace_address_first_boot={address}")));
    command
        .env("CASSANDRA_CONF", LIVE_CONFIG_DIR)
        .env("JVM_OPTS", format!("{inherited} -javaagent:{TOOLS_DIR}/{SHIM_JAR}={TOOLS_DIR}/{JOLOKIA_JAR}"))
        .env("BALLAST_JOLOKIA_OPTIONS", agent.jolokia.options());
    let settings = agent.config.settings.for_pod(&agent.pod.name);
    let sizes = heap_variables(settings, env::var("MAX_HEAP_SIZE").ok().as_deref());
    command.envs(sizes.into_iter().filter(|(name, _)| env::var_os(name).is_none()));

    let child = command.spawn().with_context(|| format!("cannot run {launcher}"))?;
    Ok(Pid::from_raw(child.id().try_into()?))
}

/// Left alone, the launcher sizes both the heap and the young generation from the machine's memory.
fn heap_variables(settings: &Settings, users_heap: Option<&str>) -> Vec<(&'static str, String)> {
    let users_heap = users_heap.and_then(flags::size).map(|bytes| bytes >> 20);
    let Some(heap) = settings.heap_mib.into_iter().chain(users_heap).min() else { return Vec::new() };
    let young = settings.sizes_young_generation.then(|| ("HEAP_NEWSIZE", format!("{}M", heap / 4)));
    [("MAX_HEAP_SIZE", format!("{heap}M"))].into_iter().chain(young).collect()
}

/// Collects every child that has ended, orphans of `kubectl exec` too. Gives the JVM's exit code once it has.
pub fn reap(jvm: Option<Pid>) -> Option<i32> {
    let mut code = None;
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::Exited(pid, status)) if Some(pid) == jvm => code = Some(status),
            Ok(WaitStatus::Signaled(pid, signal, _)) if Some(pid) == jvm => code = Some(128 + signal as i32),
            Ok(WaitStatus::StillAlive) | Err(_) => return code,
            Ok(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_young_generation_fits_the_smaller_heap() {
        let cms = Settings { heap_mib: Some(2048), sizes_young_generation: true, ..Settings::default() };
        assert_eq!(
            heap_variables(&cms, None),
            [("MAX_HEAP_SIZE", "2048M".into()), ("HEAP_NEWSIZE", "512M".into())]
        );
        assert_eq!(heap_variables(&cms, Some("1g"))[1], ("HEAP_NEWSIZE", "256M".into()));
        assert_eq!(heap_variables(&Settings::default(), None), []);
    }
}
