//! The only code that touches a managed host.
//!
//! [`System`] is the list of primitives. [`Local`] makes them, and [`Pipe`] forwards them to a second
//! haler process, which is how both `become_user` and ssh work. Everyone else holds a [`Host`].

mod command;
mod companion;
pub mod dpkg;
mod escalation;
mod glob;
pub mod guard;
mod host;
pub mod http;
pub mod interrupt;
mod local;
mod login;
pub mod own;
mod pipe;
mod reader;
mod restart;
pub mod rpm;
mod ssh;
mod types;

use std::path::{Path, PathBuf};

pub use command::{Command, Output, Prompt, split_words};
pub use companion::Companion;
pub use escalation::{Escalation, OWN_PROGRAM};
pub use host::{Host, Primitives, forget_cached_state, generation};
pub use local::{
    Local, address_space_limit, environment, hidden_name, keep_descriptors_from_children,
};
pub use pipe::{Pipe, serve};
pub use restart::{Invocation, Restart};
pub use ssh::Ssh;
pub use types::{
    Account, Address, Algorithm, DiskUsage, Entry, FileKind, Identity, LinkKind, Metadata, Staged,
    Stat, Time, Walk,
};

pub use self::glob::Wildcard;
use crate::value::Result;

/// Declares each primitive once: for the trait, for the pipe's near end and for its far end.
macro_rules! primitives {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $kind:ty),*) -> $reply:ty;)*) => {
        pub trait System: Send + Sync {
            $($(#[$doc])* fn $name(&self, $($argument: $kind),*) -> Result<$reply>;)*
        }

        impl System for Pipe {
            $(fn $name(&self, $($argument: $kind),*) -> Result<$reply> {
                self.call(stringify!($name), &($($argument,)*))
            })*
        }

        fn answer(system: &dyn System, name: &str, arguments: &[u8]) -> Result<Vec<u8>> {
            match name {
                $(stringify!($name) => {
                    let ($($argument,)*): ($($kind,)*) = pipe::decode(arguments)?;
                    pipe::encode(&system.$name($($argument),*))
                })*
                _ => crate::bail!("the other haler asked for '{name}', which this version does not know"),
            }
        }
    };
}

primitives! {
    /// Who the process is, and where.
    fn identity() -> Identity;
    /// `None` when the path does not exist.
    fn stat(path: &Path, follow: bool) -> Option<Stat>;
    /// At most `limit` bytes from `offset` on.
    fn read(path: &Path, offset: u64, limit: u64) -> serde_bytes::ByteBuf;
    /// The offset and length of each part of a file that is not a hole.
    fn extents(path: &Path) -> Vec<(u64, u64)>;
    /// The hexadecimal digest of a file of any size.
    fn hash(path: &Path, algorithm: Algorithm) -> String;
    /// All that is under a folder, sorted by name, each folder before its contents.
    fn walk(path: &Path, options: Walk) -> Vec<Entry>;
    fn read_link(path: &Path) -> PathBuf;
    /// The path without links, as far as it exists. With `guarded`, a link that would lead this user
    /// astray is an error.
    fn resolve(path: &Path, guarded: bool) -> PathBuf;
    /// Whether this user has the `R_OK`, `W_OK` and `X_OK` rights in `mode`.
    fn access(path: &Path, mode: i32) -> bool;
    /// The names and values of a path's extended attributes. It does not follow a link.
    fn xattrs(path: &Path) -> Vec<(String, Vec<u8>)>;
    /// The `chattr` flags and the generation number of a file or folder, where its file system keeps them.
    fn inode_flags(path: &Path) -> (Option<u32>, Option<u32>);
    fn disk_usage(path: &Path) -> DiskUsage;
    /// The addresses of all network interfaces, each interface's primary one first.
    fn addresses() -> Vec<Address>;
    /// The user with this name or number, also from a directory service.
    fn user(name: &str) -> Option<Account>;
    /// The name and number of the group with this name or number.
    fn group(name: &str) -> Option<(String, u32)>;
    /// Runs a program to its end. An exit code other than 0 is not an error.
    fn run(command: Command) -> Output;
    /// Like `run`, on a terminal whose prompts are answered. The command's timeout holds for each wait, and
    /// `limit` for them all.
    fn converse(command: Command, prompts: Vec<Prompt>, echo: bool, limit: Option<std::time::Duration>) -> Output;
    /// Opens a TCP connection, and gives the number to `receive` from.
    fn connect(name: &str, port: u16, timeout: std::time::Duration) -> u64;
    /// Sends one HTTP request as it is, and gives the number to `receive` the body from.
    fn request(request: http::Request) -> (http::Head, u64);
    /// The next piece; an empty one at the end.
    fn receive(stream: u64) -> serde_bytes::ByteBuf;
    fn hang_up(stream: u64) -> ();

    /// A number that differs once a new login could get other groups, limits or variables.
    fn login_stamp() -> u64;
    /// Starts a haler process as another user of the same machine.
    fn open_peer(escalation: Escalation) -> u64;
    /// Ends that process, and waits until it is gone.
    fn close_peer(peer: u64) -> ();
    /// Hands a request to that process, and returns its reply.
    fn relay(peer: u64, request: &[u8]) -> serde_bytes::ByteBuf;

    /// Opens a private file beside `path`, to take its place on `commit`.
    fn stage(path: &Path) -> Staged;
    fn append(staged: u64, bytes: &[u8]) -> ();
    /// Lengthens the staged file by a hole.
    fn append_hole(staged: u64, length: u64) -> ();
    fn append_file(staged: u64, source: &Path) -> ();
    /// Syncs the staged file and renames it into place. Extended attributes, and whatever `metadata`
    /// leaves open, come from the file that it replaces.
    fn commit(staged: u64, metadata: Metadata) -> ();
    /// Like `commit`, but the content may not outlast a power loss until `sync`.
    fn commit_unsynced(staged: u64, metadata: Metadata) -> ();
    /// Syncs the whole file system that a path is on.
    fn sync(path: &Path) -> ();
    fn discard(staged: u64) -> ();
    /// Writes into a file that cannot be replaced, such as one under `/proc`.
    fn overwrite(path: &Path, bytes: &[u8]) -> ();
    /// It does not follow a link.
    fn set_metadata(path: &Path, metadata: Metadata) -> ();
    /// Sets an extended attribute, or removes it. It does not follow a link.
    fn set_xattr(path: &Path, name: &str, value: Option<&[u8]>) -> ();
    fn make_directory(path: &Path, mode: u32) -> ();
    /// Makes a link, in one step in place of any file or link that is there.
    fn link(path: &Path, target: &Path, kind: LinkKind) -> ();
    fn rename(from: &Path, to: &Path) -> ();
    /// Removes a file, a link or a whole tree.
    fn remove(path: &Path) -> ();
}
