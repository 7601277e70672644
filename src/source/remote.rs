//! Talking to a git server: one list of refs, a pack if need be, and retries within a time limit.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use git2::{
    AutotagOption, Cred, CredentialType, Direction, ErrorClass, ErrorCode, FetchOptions,
    ProxyOptions, RemoteCallbacks,
};

use super::address::Login;
use super::store::{Fault, Store};
use super::wanted::Ref;
use super::{Access, Address, Wanted, credentials, known_hosts, library, ssh};
use crate::system::{Host, interrupt};
use crate::value::{Error, Result};

/// Each time that this much has come, a download gets a second more. So a large one on a slow link ends, and
/// a server that drips bytes gains nothing.
const BYTES_PER_SECOND: u64 = 100 << 10;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
/// The run's deadline still holds.
const UNLIMITED: Duration = Duration::from_secs(24 * 3600);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub const CERTIFICATE_HINT: &str =
    "check the server's name and the clock; name a private authority with --ca-file";

/// What servers and ssh say when trying again cannot help, and what to do about it.
const LASTING: [(&str, &str); 11] = [
    (
        "HOST IDENTIFICATION HAS CHANGED",
        "if the server's key was changed on purpose, correct known_hosts",
    ),
    (
        "Host key verification failed",
        "add the server's key to known_hosts, or pass --accept-host-key",
    ),
    (
        "Permission denied",
        "check --private-key, and that the server knows its public key",
    ),
    (
        "status code: 40",
        "check the URL, and the credentials in it or in --credentials-file",
    ),
    (
        "content-type",
        "the server does not speak git's smart protocol; a static server needs `haler mirror`",
    ),
    (
        "Content-Type",
        "the server does not speak git's smart protocol; a static server needs `haler mirror`",
    ),
    ("certificate", CERTIFICATE_HINT),
    (
        "cannot redirect from",
        "have the server redirect to an https URL, or name the new URL",
    ),
    ("not exported", "check the repository's path"),
    (
        "does not appear to be a git repository",
        "check the repository's path",
    ),
    (
        "epository not found",
        "check the repository's path, and that this key may read it",
    ),
];

pub enum Setback {
    /// Trying again may help.
    Passing(Error),
    Lasting(Fault),
}

impl<E: Into<Fault>> From<E> for Setback {
    fn from(fault: E) -> Setback {
        Setback::Lasting(fault.into())
    }
}

/// Tries until `attempt` ends well or for good, or `timeout` has passed. An attempt is told how long it has.
pub fn persist<T>(
    timeout: Duration,
    mut attempt: impl FnMut(Duration) -> Result<T, Setback>,
) -> Result<T, Fault> {
    let start = Instant::now();
    let mut pause = FIRST_PAUSE;
    loop {
        let error = match attempt(if timeout.is_zero() {
            UNLIMITED
        } else {
            timeout.saturating_sub(start.elapsed())
        }) {
            Ok(done) => return Ok(done),
            Err(Setback::Lasting(fault)) => return Err(fault),
            Err(Setback::Passing(error)) => error,
        };
        // The last try starts early enough to finish.
        let left = timeout.mul_f32(0.9).saturating_sub(start.elapsed());
        if left < FIRST_PAUSE / 2 {
            return Err(error.into());
        }
        // Uneven, so that a fleet which lost its server together does not come back together.
        let spread = 0.75 + f64::from(getrandom::u32().unwrap_or(0) % 500) / 1000.0;
        interrupt::sleep(pause.mul_f64(spread).min(left))?;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Runs `work` on a thread, and leaves it behind when time runs out: a server that drips bytes outlasts
/// any timeout on a socket. The work counts the bytes that it has received.
pub fn within<T: Send + 'static>(
    time: Duration,
    work: impl FnOnce(&AtomicU64) -> Result<T, Setback> + Send + 'static,
) -> Result<T, Setback> {
    let (sender, receiver) = mpsc::channel();
    let start = Instant::now();
    let received = Arc::new(AtomicU64::new(0));
    let counter = received.clone();
    std::thread::Builder::new()
        .spawn(move || drop(sender.send(work(&counter))))
        .map_err(Error::from)?;
    while start.elapsed()
        < time + Duration::from_secs(received.load(Ordering::Relaxed) / BYTES_PER_SECOND)
    {
        match receiver.recv_timeout(interrupt::TICK) {
            Ok(done) => return done,
            Err(mpsc::RecvTimeoutError::Timeout) => interrupt::check()?,
            Err(mpsc::RecvTimeoutError::Disconnected) => break,
        }
    }
    let hint = "check the server, or raise --fetch-timeout if the download is large";
    Err(Setback::Passing(
        Error::new("timed out waiting for the server").hint(hint),
    ))
}

pub fn download(
    address: &Address,
    access: &Access,
    store: &Store,
    wanted: Option<&Wanted>,
) -> Result<Vec<Ref>, Fault> {
    if let Some(refs) = address.local_path().and_then(|path| {
        already_fetched(path, store, wanted.filter(|wanted| wanted.prefers_tags())?)
    }) {
        return Ok(refs);
    }
    let login = credentials::find(address, access)?;
    persist(access.timeout, |time| {
        let attempt = Arc::new(Attempt {
            address: address.clone(),
            access: access.clone(),
            login: login.clone(),
            store: store.path().into(),
            wanted: wanted.cloned(),
            ssh: ssh::Session::new(access),
            abandoned: AtomicBool::new(false),
            host_key_fault: OnceLock::new(),
        });
        let worker = attempt.clone();
        let done = within(
            if address.is_local() { UNLIMITED } else { time },
            move |received| worker.run(received),
        );
        attempt.abandoned.store(true, Ordering::Relaxed);
        attempt.ssh.end();
        done
    })
}

/// The tag that is wanted from a repository on this machine, if the store has it. libgit2's own listing reads
/// the object of every tag.
fn already_fetched(path: &Path, store: &Store, wanted: &Wanted) -> Option<Vec<Ref>> {
    let source = git2::Repository::open(path).ok()?;
    let describe = |tag: git2::Reference| {
        Some(Ref {
            name: tag.name().ok()?.into(),
            object: tag.target()?.to_string(),
            target: None,
        })
    };
    let tags: Vec<_> = source
        .references_glob("refs/tags/*")
        .ok()?
        .flatten()
        .filter_map(describe)
        .collect();
    wanted
        .select(&tags)
        .filter(|tag| store.has(&tag.object))
        .map(|tag| vec![tag.clone()])
}

struct Attempt {
    address: Address,
    access: Access,
    login: Option<Login>,
    store: PathBuf,
    wanted: Option<Wanted>,
    ssh: Arc<ssh::Session>,
    abandoned: AtomicBool,
    /// libgit2 puts words of its own in place of a callback's.
    host_key_fault: OnceLock<String>,
}

impl Attempt {
    fn run(&self, received: &AtomicU64) -> Result<Vec<Ref>, Setback> {
        let store = Store::open(&self.store)?;
        let mut remote = store
            .repository
            .remote_anonymous(self.address.url())
            .map_err(|cause| self.explain(&cause))?;
        // Git's `insteadOf` may have turned it into another kind of URL.
        let address =
            Address::parse(remote.url().unwrap_or_default()).unwrap_or(self.address.clone());
        if address.ssh().is_some() {
            self.ssh.serve_this_thread();
        } else if address.is_http() {
            library::trust_authorities(self.access.ca_file.as_deref())?;
        }
        let connected = remote.connect_auth(
            Direction::Fetch,
            Some(self.callbacks(&address)),
            Some(proxy()),
        );
        let mut connection = connected.map_err(|cause| self.explain(&cause))?;
        let refs = connection
            .list()
            .map_err(|cause| self.explain(&cause))?
            .iter()
            .filter_map(listed)
            .collect();
        let refs = Wanted::narrow(self.wanted.as_ref(), refs, |id| store.has(id))?;
        let missing: Vec<_> = refs
            .iter()
            .filter(|found| !store.has(&found.object))
            .collect();
        let specs = match missing[..] {
            _ if self.access.lists_only => return Ok(refs),
            [] => return Ok(refs),
            [only] => vec![only.name.as_str()],
            _ => vec![
                "HEAD",
                "refs/heads/*:refs/heads/*",
                "refs/tags/*:refs/tags/*",
            ],
        };
        store.sweep();
        let mut options = FetchOptions::new();
        let mut callbacks = self.callbacks(&address);
        callbacks.transfer_progress(|progress| {
            received.store(progress.received_bytes() as u64, Ordering::Relaxed);
            !self.abandoned.load(Ordering::Relaxed)
        });
        options
            .remote_callbacks(callbacks)
            .proxy_options(proxy())
            .download_tags(AutotagOption::None);
        connection
            .remote()
            .download(&specs, Some(&mut options))
            .map_err(|cause| match cause.class() {
                ErrorClass::Net | ErrorClass::Ssl | ErrorClass::Http | ErrorClass::Ssh => {
                    self.explain(&cause)
                }
                ErrorClass::Os if !cause.message().contains("No space") => self.explain(&cause),
                ErrorClass::Os => Error::from(Fault::from(cause)).into(),
                _ => cause.into(),
            })?;
        Ok(refs)
    }

    fn callbacks<'a>(&'a self, address: &'a Address) -> RemoteCallbacks<'a> {
        let mut callbacks = RemoteCallbacks::new();
        // libgit2 asks again after each refusal, for ever, so each credential is offered once.
        let mut offered = 0;
        let mut asked_by = HashSet::new();
        callbacks.credentials(move |url, user, kinds| {
            let own_name = || {
                Host::local()
                    .user(&Host::local().identity().uid.to_string())
                    .ok()?
                    .map(|user| user.name)
            };
            let ssh_user = || user.map(String::from).or_else(own_name).unwrap_or_default();
            if kinds == CredentialType::USERNAME {
                return Cred::username(&ssh_user());
            }
            offered += 1;
            let credential = if kinds.contains(CredentialType::SSH_KEY) {
                self.ssh_key(&ssh_user(), offered - 1)
            } else if asked_by.insert(url.to_owned()) {
                self.login_for(address, url, user)
            } else {
                None
            };
            credential.ok_or(git2::Error::new(
                ErrorCode::Auth,
                ErrorClass::Net,
                "the server refused access",
            ))
        });
        callbacks.certificate_check(|certificate, _| {
            match (certificate.as_hostkey(), address.ssh()) {
                (Some(offered), Some(target)) => known_hosts::check(
                    &target,
                    offered.hostkey().unwrap_or_default(),
                    self.access.accept_host_key,
                )
                .map(|()| git2::CertificateCheckStatus::CertificateOk)
                .map_err(|error| {
                    git2::Error::from_str(self.host_key_fault.get_or_init(|| error.to_string()))
                }),
                _ => Ok(git2::CertificateCheckStatus::CertificatePassthrough),
            }
        });
        callbacks
    }

    /// `url` is that of the server which asks. After a redirect, it is not the one at `address`.
    fn login_for(&self, address: &Address, url: &str, user: Option<&str>) -> Option<Cred> {
        let asking = Address::parse(url).ok()?.unnamed();
        let login = if address.shares_login_with(&asking) {
            self.login.clone()
        } else {
            credentials::find(&asking, &self.access).ok()?
        };
        match login {
            Some(login) => Cred::userpass_plaintext(&login.user, &login.password).ok(),
            None => git2::Config::open_default()
                .and_then(|git| Cred::credential_helper(&git, url, user))
                .ok(),
        }
    }

    /// For libssh2, on a node that has no ssh program.
    fn ssh_key(&self, user: &str, index: usize) -> Option<Cred> {
        let host = Host::local();
        let usual = ["id_ed25519", "id_ecdsa", "id_rsa"]
            .map(|name| PathBuf::from(host.expand(&format!("~/.ssh/{name}"))));
        let files = self
            .access
            .private_key
            .clone()
            .map_or(usual.into(), |key| vec![key]);
        let from_files = files
            .iter()
            .filter(|file| file.is_file())
            .map(|file| Cred::ssh_key(user, None, file, None));
        from_files
            .chain(
                host.env("SSH_AUTH_SOCK")
                    .map(|_| Cred::ssh_key_from_agent(user)),
            )
            .nth(index)?
            .ok()
    }

    fn explain(&self, cause: &git2::Error) -> Setback {
        let said = self
            .ssh
            .end()
            .or(self.host_key_fault.get().cloned())
            .unwrap_or_else(|| cause.message().trim().into());
        let is_absent = self.address.local_path().is_some_and(|path| !path.exists());
        let said = if is_absent {
            "there is no such folder".into()
        } else {
            said
        };
        let is_busy = said.contains("status code: 408");
        let hint = match (
            LASTING
                .iter()
                .find(|(words, _)| said.contains(words) && !is_busy),
            cause.code(),
        ) {
            _ if said.contains("uses sha256") => {
                "haler reads only repositories whose objects are named by SHA-1"
            }
            _ if self.address.is_local() => "check that the path is a git repository",
            (Some((_, hint)), _) => hint,
            (_, ErrorCode::Auth) if self.address.is_http() => {
                "give a valid token in --credentials-file"
            }
            (_, ErrorCode::Auth) => LASTING[2].1,
            (_, ErrorCode::Certificate) => CERTIFICATE_HINT,
            // libgit2 says this of a server that hangs up, and also of some certificates that name another host.
            _ if said.contains("SSL error: received early EOF") => {
                return Setback::Passing(
                    Error::new(said)
                        .hint("check the server, and that its certificate bears this name"),
                );
            }
            _ => {
                return Setback::Passing(
                    Error::new(said).hint("check the URL, the network and the server"),
                );
            }
        };
        Error::new(said).hint(hint).into()
    }
}

/// From `https_proxy`, `http_proxy` and `no_proxy`, or git's `http.proxy`.
fn proxy() -> ProxyOptions<'static> {
    let mut proxy = ProxyOptions::new();
    proxy.auto();
    proxy
}

/// `None` for a name that is not UTF-8, on which git2 would panic.
fn listed(head: &git2::RemoteHead) -> Option<Ref> {
    // SAFETY: a `RemoteHead` is this pointer and nothing else, as git2's own `list` asserts.
    let raw = unsafe { &**std::ptr::from_ref(head).cast::<*const libgit2_sys::git_remote_head>() };
    let text = |name: *mut libc::c_char| {
        // SAFETY: libgit2 ends each name with a zero, and keeps it for as long as the list.
        (!name.is_null()).then(|| {
            unsafe { std::ffi::CStr::from_ptr(name) }
                .to_str()
                .ok()
                .map(String::from)
        })?
    };
    Some(Ref {
        name: text(raw.name)?,
        object: head.oid().to_string(),
        target: text(raw.symref_target),
    })
}
