//! The operator's API, and the kubelet's probes.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use axum::{
    Json, Router,
    extract::{self, ConnectInfo, Query},
    http::StatusCode,
    routing::{get, post},
};
use tokio::net::TcpListener;

use super::{
    agent::Agent,
    configure::Pod,
    operations,
    protocol::{
        API_PORT, DRAIN_PATH, LIVENESS_PATH, OPERATIONS_PATH, ORDER_PATH, Operation, Order, PARK_PATH,
        PROBE_PORT, Phase, Poll, READINESS_PATH, RESTORE_PATH, Request, STATE_PATH, State, Switch, TLS_DIR,
    },
};
use crate::mutual;

const LONGEST_POLL: Duration = Duration::from_mins(10);

type Shared = extract::State<Arc<Agent>>;
pub(super) type Refusal = (StatusCode, String);

/// Binds both ports and serves them in the background.
pub async fn serve(agent: &Arc<Agent>) -> Result<()> {
    let listener = mutual::listener(bind(&agent.pod, API_PORT).await?, TLS_DIR.as_ref());
    tokio::spawn(axum::serve(listener, operator_routes(agent)).into_future());
    let probes = probe_routes(agent).into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(bind(&agent.pod, PROBE_PORT).await?, probes).into_future());
    Ok(())
}

pub(super) async fn bind(pod: &Pod, port: u16) -> Result<TcpListener> {
    TcpListener::bind((pod.any_address(), port))
        .await
        .with_context(|| format!("cannot listen on port {port}"))
}

fn operator_routes(agent: &Arc<Agent>) -> Router {
    Router::new()
        .route(STATE_PATH, get(state))
        .route(ORDER_PATH, post(order))
        .route(OPERATIONS_PATH, post(operation))
        .route(RESTORE_PATH, post(restore))
        .route(PARK_PATH, post(park))
        .with_state(Arc::clone(agent))
}

fn probe_routes(agent: &Arc<Agent>) -> Router {
    Router::new()
        .route(LIVENESS_PATH, get("OK"))
        .route(READINESS_PATH, get(readiness))
        .route(DRAIN_PATH, post(drain))
        .with_state(Arc::clone(agent))
}

async fn state(agent: Shared, Query(poll): Query<Poll>) -> Json<State> {
    let patience = Duration::from_secs(poll.seconds).min(LONGEST_POLL);
    tokio::time::timeout(patience, agent.until(|state| state.revision != poll.after)).await.ok();
    Json(agent.answer())
}

async fn order(agent: Shared, Json(request): Json<Request<Order>>) -> Result<Json<State>, Refusal> {
    answer(&agent, request, |id, order| agent.change(|facts| facts.volume.accept(id, order)))
}

async fn operation(agent: Shared, Json(request): Json<Request<Operation>>) -> Result<Json<State>, Refusal> {
    answer(&agent, request, |id, operation| operations::start(&agent, id, operation))
}

async fn restore(agent: Shared, Json(request): Json<Request<Switch>>) -> Result<Json<State>, Refusal> {
    answer(&agent, request, |key, step| agent.change(|facts| facts.switch(&key, step)))
}

async fn park(agent: Shared, Json(request): Json<Request<bool>>) -> Result<Json<State>, Refusal> {
    answer(&agent, request, |_, parked| agent.change(|facts| facts.park(parked)))
}

fn answer<T>(
    agent: &Agent,
    request: Request<T>,
    act: impl FnOnce(String, T) -> Result<()>,
) -> Result<Json<State>, Refusal> {
    is_for(&agent.pod, &request.pod)?;
    act(request.id, request.body).map_err(|error| (StatusCode::CONFLICT, format!("{error:#}")))?;
    Ok(Json(agent.answer()))
}

pub(super) fn is_for(pod: &Pod, addressee: &str) -> Result<(), Refusal> {
    let refusal = || (StatusCode::MISDIRECTED_REQUEST, format!("this is {}, not {addressee}", pod.name));
    (addressee == pod.name).then_some(()).ok_or_else(refusal)
}

async fn readiness(agent: Shared) -> Result<&'static str, Refusal> {
    match agent.state().phase {
        Phase::Serving => Ok("OK"),
        phase => Err((StatusCode::SERVICE_UNAVAILABLE, format!("{phase:?}"))),
    }
}

async fn drain(agent: Shared, ConnectInfo(client): ConnectInfo<SocketAddr>) -> Result<&'static str, Refusal> {
    if !client.ip().to_canonical().is_loopback() {
        return Err((StatusCode::FORBIDDEN, "only the pod itself may ask for a drain".into()));
    }
    if agent.state().node.is_some() {
        agent
            .jolokia
            .drain()
            .await
            .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")))?;
    }
    Ok("OK")
}

#[cfg(test)]
mod tests {
    use super::{super::volume::Volume, *};
    use crate::cassandra::{protocol::NodeConfig, yaml::Yaml};

    fn agent(volume: &tempfile::TempDir) -> Shared {
        let ip = [10, 0, 0, 1].into();
        let pod = Pod { name: "db-0".into(), ip, host_ip: ip, rack: "r1".into() };
        let volume = Volume::open(volume.path(), &Yaml::new()).unwrap();
        extract::State(Arc::new(Agent::new(NodeConfig::default(), pod, Yaml::new(), volume).unwrap()))
    }

    fn to<T>(pod: &str, body: T) -> Json<Request<T>> {
        Json(Request { id: "a".into(), pod: pod.into(), body })
    }

    fn found() -> Order {
        Order::Found { seeds: vec![], tokens: vec![] }
    }

    #[tokio::test]
    async fn a_long_poll_ends_when_an_order_arrives() {
        let volume = tempfile::tempdir().unwrap();
        let agent = agent(&volume);
        let poll = Query(Poll { after: agent.state().revision, seconds: 600 });
        let (seen, accepted) =
            tokio::join!(state(agent.clone(), poll), order(agent.clone(), to("db-0", found())));
        assert_eq!(seen.phase, Phase::Starting);
        assert_eq!(seen.revision, accepted.unwrap().revision);
    }

    #[tokio::test]
    async fn a_parked_node_and_one_that_has_left_stay_so_in_the_next_pod() {
        let volume = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(volume.path().join("data/system")).unwrap();
        for (parked, phase) in [(true, Phase::Parked), (false, Phase::Starting)] {
            assert_eq!(park(agent(&volume), to("db-0", parked)).await.unwrap().phase, phase);
            assert_eq!(agent(&volume).state().phase, phase);
        }
        agent(&volume).change(|facts| facts.volume.mark_left()).unwrap();
        assert_eq!(agent(&volume).state().phase, Phase::Left);
    }

    #[tokio::test]
    async fn an_empty_node_refuses_all_but_its_own_order() {
        let volume = tempfile::tempdir().unwrap();
        let agent = agent(&volume);
        let stranger = ConnectInfo(([10, 0, 0, 2], 1).into());
        assert_eq!(
            order(agent.clone(), to("db-1", found())).await.unwrap_err().0,
            StatusCode::MISDIRECTED_REQUEST
        );
        assert_eq!(
            operation(agent.clone(), to("db-0", Operation::Open)).await.unwrap_err().0,
            StatusCode::CONFLICT
        );
        assert_eq!(drain(agent.clone(), stranger).await.unwrap_err().0, StatusCode::FORBIDDEN);
        assert_eq!(readiness(agent.clone()).await.unwrap_err().0, StatusCode::SERVICE_UNAVAILABLE);
        assert_eq!(agent.state().phase, Phase::Empty);
    }
}
