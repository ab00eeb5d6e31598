//! A TLS listener for axum.

use std::{io, net::SocketAddr, time::Duration};

use anyhow::Result;
use axum::serve::Listener;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::timeout,
};
use tokio_rustls::server::TlsStream;

const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(10);
/// Bounds the memory that strangers can tie up.
const MOST_HANDSHAKES: usize = 64;

pub struct TlsListener<H> {
    tcp: TcpListener,
    handshake: H,
    /// Side by side, so that a silent client holds up nobody.
    handshakes: JoinSet<Result<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl<H> TlsListener<H> {
    pub fn new(tcp: TcpListener, handshake: H) -> Self {
        Self { tcp, handshake, handshakes: JoinSet::new() }
    }
}

impl<H, F> Listener for TlsListener<H>
where
    H: Fn(TcpStream) -> F + Send + 'static,
    F: Future<Output = Result<TlsStream<TcpStream>>> + Send + 'static,
{
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, client) = Listener::accept(&mut self.tcp), if self.handshakes.len() < MOST_HANDSHAKES => {
                    stream.set_nodelay(true).ok();
                    let handshake = timeout(HANDSHAKE_PATIENCE, (self.handshake)(stream));
                    self.handshakes.spawn(async move { Ok((handshake.await??, client)) });
                }
                Some(Ok(handshake)) = self.handshakes.join_next() => match handshake {
                    Ok(connection) => return connection,
                    Err(error) => tracing::warn!("refused a connection: {error:#}"),
                },
                else => {}
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}
