//! A host over ssh: one connection, with this binary at its far end.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::escalation::OWN_PROGRAM;
use super::{Algorithm, Host, Pipe, environment};
use crate::value::{Error, ErrorKind, Result};

/// Runs on the host. It says what machine that is, is told which binary to run, and asks for the binary
/// only if it has no copy under that hash, or one that has been written to since. Copies that have not run for a month go.
const BOOTSTRAP: &str = r#"echo "haler-machine $(uname -m)"; read -r hash size anew || exit; d="${XDG_CACHE_HOME:-$HOME/.cache}/haler"; f="$d/haler-$hash"; if [ -n "$anew" ] || [ ! -x "$f" ] || [ ! -e "$f.sent" ] || [ "$f" -nt "$f.sent" ] || [ "$(wc -c <"$f")" -ne "$size" ]; then (umask 077; mkdir -p "$d" && echo haler-send && head -c "$size" >"$f.$$" && [ "$(wc -c <"$f.$$")" -eq "$size" ] && chmod 755 "$f.$$" && mv "$f.$$" "$f" && touch "$f.sent" && find "$d" -name "haler-*" -atime +30 -delete) || { rm -f "$f.$$"; exit 1; }; fi; exec "$f" serve"#;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ssh {
    pub program: PathBuf,
    /// All that comes before the host.
    pub arguments: Vec<String>,
    pub address: String,
    /// The binary to send, for a host of another architecture.
    pub binary: Option<PathBuf>,
    /// Where relative paths in the arguments start.
    pub directory: PathBuf,
}

impl Ssh {
    pub fn connect(&self) -> Result<Host> {
        let mut used_old_copy = false;
        match self.start(false, &mut used_old_copy) {
            // The copy may be damaged in a way that neither its size nor its time shows.
            Err(_) if used_old_copy => self.start(true, &mut used_old_copy),
            started => started,
        }
    }

    /// With `sends_anew`, the host takes the binary even if it has a copy.
    fn start(&self, sends_anew: bool, used_old_copy: &mut bool) -> Result<Host> {
        if self.address.starts_with('-') {
            return Err(Error::of(
                ErrorKind::Unreachable,
                "a host's address cannot start with '-'",
            ));
        }
        let mut command = Command::new(&self.program);
        // Wrappers rely on the host and the command being the last two arguments.
        command
            .args(&self.arguments)
            .arg(&self.address)
            .arg(format!("sh -c '{BOOTSTRAP}'"))
            .current_dir(&self.directory)
            .env_clear()
            .envs(environment());
        let local = Host::local();
        let binary = self.binary.as_deref().unwrap_or(Path::new(OWN_PROGRAM));
        // The binary is hashed while ssh shakes hands.
        let path = binary.to_owned();
        let mut hashing = Some(std::thread::spawn(move || fingerprint(&path)));
        let pipe = Pipe::open(command, ErrorKind::Unreachable, |line, input| {
            match line.rsplit_once("haler-machine ") {
                Some((_, machine))
                    if self.binary.is_none() && machine != local.identity().machine =>
                {
                    let error = Error::new(format!(
                        "the host is {machine}, and this haler is for {}",
                        local.identity().machine
                    ));
                    return Err(error
                        .hint("name a haler binary for it in the host's variable `haler_binary`"));
                }
                Some(_) => {
                    let hash = hashing
                        .take()
                        .and_then(|thread| thread.join().ok())
                        .unwrap_or_else(|| fingerprint(binary))?;
                    let size = local.stat(binary)?.map_or(0, |stat| stat.size);
                    writeln!(
                        input,
                        "{hash} {size} {}",
                        if sends_anew { "anew" } else { "" }
                    )?;
                    *used_old_copy = true;
                }
                None if line.ends_with("haler-send") => {
                    *used_old_copy = false;
                    std::io::copy(&mut File::open(binary)?, input)?;
                }
                None => return Ok(false),
            }
            Ok(true)
        });
        pipe.and_then(Host::behind).map_err(|error| {
            error.context(format_args!(
                "Failed to connect to {} via ssh",
                self.address
            ))
        })
    }
}

fn fingerprint(binary: &Path) -> Result<String> {
    struct Fingerprint(String);
    let hash = || {
        Host::local()
            .hash(binary, Algorithm::Sha256)
            .map(Fingerprint)
    };
    Ok(Host::local().cached(&binary.to_string_lossy(), hash)?.0[..32].to_owned())
}
