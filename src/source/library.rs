//! Starting libgit2 without its costs, and telling it whom to trust.

use std::path::Path;
use std::sync::Once;

use crate::system::{environment, own};
use crate::value::{Error, Result};

const CERT_FILE: &str = "SSL_CERT_FILE";

/// Call it before any thread starts, and before any other use of git2.
pub fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        // SAFETY: there is no other thread yet, to read the environment or to use libgit2.
        unsafe {
            // OpenSSL would parse every root certificate now, which takes longer than the rest of a pull.
            std::env::set_var(CERT_FILE, "/dev/null");
            // It guards against hooks, which libgit2 never runs, and would refuse a local source of another user.
            let _ = git2::opts::set_verify_owner_validation(false);
            match environment().get(CERT_FILE) {
                Some(file) => std::env::set_var(CERT_FILE, file),
                None => std::env::remove_var(CERT_FILE),
            }
        }
    });
}

/// Loads the authorities for https: the system's, and those of `ca_file` or of git's configuration.
pub fn trust_authorities(ca_file: Option<&Path>) -> Result<()> {
    let probed = openssl_probe::probe();
    // OpenSSL already looks in this folder, and reads only the certificate that it needs.
    let is_indexed = |folder: String| {
        own::list(Path::new(&folder))
            .iter()
            .any(|file| file.extension() == Some("0".as_ref()))
    };
    let indexed = std::env::var("SSL_CERT_DIR").is_ok_and(is_indexed)
        && !environment().contains_key(CERT_FILE);
    let configured = environment().get("GIT_SSL_CAINFO").map(Into::into);
    let configured = configured.or_else(|| {
        git2::Config::open_default()
            .ok()?
            .get_path("http.sslCAInfo")
            .ok()
    });
    let bundle = if indexed { None } else { probed.cert_file };
    for file in [bundle, configured].iter().flatten() {
        // SAFETY: OpenSSL locks the store of certificates that this adds to.
        let _ = unsafe { git2::opts::set_ssl_cert_file(file) };
    }
    // SAFETY: as above.
    ca_file.map_or(Ok(()), |file| {
        unsafe { git2::opts::set_ssl_cert_file(file) }.map_err(|_| {
            Error::new(format!("cannot load a certificate from {}", file.display()))
                .hint("--ca-file takes a file in PEM form")
        })
    })
}
