//! Connections and HTTP requests. Each runs on a thread of its own, so that no server can hold up the
//! end of a run.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use ureq::tls::{
    self, Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, TlsProvider,
};
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport,
};

use crate::system::http::{Head, Request, Trust};
use crate::system::interrupt;
use crate::value::{Error, Result};

const CHUNK: usize = 1 << 17;

/// What a peer sends, piece by piece.
type Incoming = Receiver<Result<Vec<u8>>>;

/// The open connections, by number.
#[derive(Default)]
pub struct Streams {
    open: Mutex<HashMap<u64, Incoming>>,
    count: AtomicU64,
}

impl Streams {
    fn open(&self) -> MutexGuard<'_, HashMap<u64, Incoming>> {
        self.open.lock()
    }

    pub fn keep(&self, incoming: Incoming) -> u64 {
        let id = self.count.fetch_add(1, Ordering::Relaxed);
        self.open().insert(id, incoming);
        id
    }

    pub fn take(&self, id: u64) -> Result<Incoming> {
        self.open()
            .remove(&id)
            .ok_or_else(|| Error::new("the connection is closed"))
    }

    /// Empty at the end.
    pub fn next_piece(&self, id: u64) -> Result<Vec<u8>> {
        // It is taken out while it waits, so that the others need not.
        let incoming = self.take(id)?;
        let piece = wait(&incoming);
        self.open().insert(id, incoming);
        piece.map(Option::unwrap_or_default)
    }
}

fn wait<T>(receiver: &Receiver<Result<T>>) -> Result<Option<T>> {
    loop {
        interrupt::check()?;
        match receiver.recv_timeout(interrupt::TICK) {
            Ok(result) => return result.map(Some),
            Err(RecvTimeoutError::Disconnected) => return Ok(None),
            Err(RecvTimeoutError::Timeout) => {}
        }
    }
}

fn start<T: Send + 'static, R: Read>(
    open: impl FnOnce() -> Result<(T, R)> + Send + 'static,
) -> Result<(T, Incoming)> {
    let (announce, opened) = sync_channel(1);
    let (send, pieces) = sync_channel(4);
    std::thread::Builder::new().spawn(move || match open() {
        Ok((head, stream)) => announce
            .send(Ok(head))
            .map_or((), |()| forward(stream, &send)),
        Err(error) => announce.send(Err(error)).unwrap_or(()),
    })?;
    Ok((
        wait(&opened)?.ok_or_else(|| Error::new("the connection was lost"))?,
        pieces,
    ))
}

fn forward(mut stream: impl Read, send: &SyncSender<Result<Vec<u8>>>) {
    let mut buffer = vec![0; CHUNK];
    loop {
        let piece = stream
            .read(&mut buffer)
            .map(|length| buffer[..length].to_vec());
        let is_last = !piece.as_ref().is_ok_and(|piece| !piece.is_empty());
        if send.send(piece.map_err(Error::from)).is_err() || is_last {
            return;
        }
    }
}

pub fn connect(name: String, port: u16, timeout: Duration) -> Result<Incoming> {
    let connected = start(move || {
        let mut attempts = (name, port)
            .to_socket_addrs()?
            .map(|address| TcpStream::connect_timeout(&address, timeout));
        let first = attempts
            .next()
            .ok_or_else(|| Error::new("the name has no address"))?;
        let stream = first.or_else(|cause| attempts.find_map(Result::ok).ok_or(cause))?;
        stream.set_read_timeout(Some(timeout))?;
        Ok(((), stream))
    });
    connected.map(|((), incoming)| incoming)
}

pub fn request(request: Request) -> Result<(Head, Incoming)> {
    start(move || {
        let mut message = ureq::http::Request::builder()
            .method(&*request.method)
            .uri(&request.url);
        for (name, value) in &request.headers {
            message = message.header(name, value);
        }
        let agent = agent(&request)?;
        let sends_body =
            request.body.is_some() || matches!(&*request.method, "POST" | "PUT" | "PATCH");
        let response = if sends_body {
            agent.run(
                message
                    .body(request.body.unwrap_or_default())
                    .map_err(ureq::Error::from)?,
            )
        } else {
            agent.run(message.body(()).map_err(ureq::Error::from)?)
        };
        let (parts, body) = response?.into_parts();
        let headers = parts.headers.iter().map(|(name, value)| {
            (
                name.to_string(),
                String::from_utf8_lossy(value.as_bytes()).into(),
            )
        });
        Ok((
            Head {
                status: parts.status.as_u16(),
                headers: headers.collect(),
            },
            body.into_reader(),
        ))
    })
}

impl From<ureq::Error> for Error {
    fn from(cause: ureq::Error) -> Error {
        match cause {
            ureq::Error::Io(cause) => cause.into(),
            ureq::Error::Timeout(_) => Error::new("timed out"),
            // Its text would quote the URL, which may hold a token.
            ureq::Error::BadUri(_) => Error::new("the URL is not valid"),
            ureq::Error::NativeTls(cause) => Error::new(format!("TLS failed: {cause}"))
                .hint("if the server's authority is your own, give its certificate or add it to the system's"),
            other => Error::new(other.to_string()),
        }
    }
}

fn agent(request: &Request) -> Result<ureq::Agent> {
    let timeout = Some(request.timeout);
    let config = ureq::Agent::config_builder()
        .tls_config(tls_config(request)?)
        .proxy(request.proxy.as_deref().map(ureq::Proxy::new).transpose()?)
        .http_status_as_error(false)
        .max_redirects(0)
        .allow_non_standard_methods(true)
        .user_agent(concat!("haler/", env!("CARGO_PKG_VERSION")))
        .accept("")
        .timeout_resolve(timeout)
        .timeout_connect(timeout)
        .timeout_recv_response(timeout)
        .timeout_per_read(timeout)
        .timeout_per_write(timeout)
        .build();
    Ok(match &request.unix_socket {
        Some(path) => {
            ureq::Agent::with_parts(config, SocketFile(path.clone()), SocketFile(path.clone()))
        }
        None => config.new_agent(),
    })
}

fn certificates(path: &Path) -> Result<Vec<Certificate<'static>>> {
    let pem = std::fs::read(path).map_err(Error::io("read", path))?;
    let found: Vec<_> = tls::parse_pem(&pem)
        .filter_map(|item| {
            if let Ok(PemItem::Certificate(one)) = item {
                Some(one)
            } else {
                None
            }
        })
        .collect();
    if found.is_empty() {
        Err(Error::new(format!(
            "{} holds no certificate in PEM form",
            path.display()
        )))
    } else {
        Ok(found)
    }
}

fn tls_config(request: &Request) -> Result<TlsConfig> {
    let roots = match &request.trust {
        Trust::System | Trust::Anyone => RootCerts::PlatformVerifier,
        Trust::Only(path) => RootCerts::new_with_certs(&certificates(path)?),
        Trust::SystemAnd(path) => {
            let system = openssl_probe::probe()
                .cert_file
                .and_then(|file| certificates(&file).ok());
            RootCerts::new_with_certs(&[system.unwrap_or_default(), certificates(path)?].concat())
        }
    };
    let identity = |(certificate, key): &(PathBuf, PathBuf)| -> Result<ClientCert> {
        let pem = std::fs::read(key).map_err(Error::io("read", key))?;
        // The TLS library takes a key only as PKCS #8.
        let converted = openssl::pkey::PKey::private_key_from_pem_passphrase(&pem, b"")
            .and_then(|key| key.private_key_to_pem_pkcs8());
        let converted = converted.map_err(|_| {
            Error::new(format!(
                "{} holds no private key without a passphrase",
                key.display()
            ))
        })?;
        Ok(ClientCert::new_with_certs(
            &certificates(certificate)?,
            PrivateKey::from_pem(&converted)?,
        ))
    };
    Ok(TlsConfig::builder()
        .provider(TlsProvider::NativeTls)
        .root_certs(roots)
        .client_cert(
            request
                .client_certificate
                .as_ref()
                .map(identity)
                .transpose()?,
        )
        .disable_verification(request.trust == Trust::Anyone)
        .build())
}

/// Sends every request to a Unix socket, whatever host the URL names.
#[derive(Debug)]
struct SocketFile(PathBuf);

#[derive(Debug)]
struct SocketStream(UnixStream, LazyBuffers);

impl Resolver for SocketFile {
    fn resolve(
        &self,
        _: &ureq::http::Uri,
        _: &ureq::config::Config,
        _: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        Ok(self.empty())
    }
}

impl Connector for SocketFile {
    type Out = SocketStream;

    fn connect(
        &self,
        details: &ConnectionDetails,
        _: Option<()>,
    ) -> Result<Option<SocketStream>, ureq::Error> {
        let stream = UnixStream::connect(&self.0)?;
        stream.set_read_timeout(details.config.timeout_per_read())?;
        stream.set_write_timeout(details.config.timeout_per_write())?;
        Ok(Some(SocketStream(stream, LazyBuffers::new(CHUNK, CHUNK))))
    }
}

impl Transport for SocketStream {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.1
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), ureq::Error> {
        Ok(self.0.write_all(&self.1.output()[..amount])?)
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, ureq::Error> {
        let length = self.0.read(self.1.input_append_buf())?;
        self.1.input_appended(length);
        Ok(length > 0)
    }

    fn is_open(&mut self) -> bool {
        false
    }
}
