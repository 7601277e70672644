//! How a module says that a program's change can be taken back.
//!
//! A reverse command can only be given together with the thing that it sets. The journal reads that thing before and
//! after the change, and an undo runs the command only while the thing is still as the run left it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Probe;
use crate::change::stored_command::StoredCommand;
use crate::system::{Command, Host};

#[derive(Clone)]
pub enum Undo {
    /// Each part is judged and taken back by itself, the last one first.
    Parts(Vec<Reversal>),
    /// It leaves nothing to take back: a restart, a refreshed cache.
    Needless,
    Impossible,
}

impl Undo {
    /// Whether the program may change files that nothing records, as a command or a package's scripts do.
    pub fn is_beyond_trial(&self) -> bool {
        match self {
            Undo::Parts(parts) => parts
                .iter()
                .any(|part| matches!(part.way, Way::Packages(..) | Way::None(_))),
            Undo::Needless => false,
            Undo::Impossible => true,
        }
    }
}

impl From<Reversal> for Undo {
    fn from(reversal: Reversal) -> Undo {
        Undo::Parts(vec![reversal])
    }
}

/// How much of a path a change is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// All of the file, or of the tree.
    Whole,
    /// Some lines of a file that others edit too.
    Lines,
    /// The owner, mode, times and extended attributes.
    Attributes,
}

/// A list of lines that a program keeps, and that others add to.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Listing {
    /// `None` stands for the crontab of whoever makes the change.
    Crontab { user: Option<String> },
    /// `program` is iptables or ip6tables.
    Firewall { program: PathBuf, table: String },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PackageManager {
    Dpkg,
    Rpm { root: String },
}

/// One thing that a change sets, and the way back.
#[derive(Clone)]
pub struct Reversal {
    /// What people call the thing.
    pub(super) subject: String,
    pub(super) way: Way,
    pub(super) paths: Vec<(PathBuf, Part)>,
    pub(super) commands: Vec<StoredCommand>,
    pub(super) again: Vec<StoredCommand>,
    pub(super) owned_files: Option<StoredCommand>,
}

#[derive(Clone)]
pub(super) enum Way {
    Paths,
    Setting(Vec<Probe>),
    Listing(Listing),
    Packages(PackageManager, Vec<String>),
    /// Why there is no way back.
    None(&'static str),
}

impl Reversal {
    fn new(subject: impl Into<String>, way: Way) -> Reversal {
        Reversal {
            subject: subject.into(),
            way,
            paths: Vec::new(),
            commands: Vec::new(),
            again: Vec::new(),
            owned_files: None,
        }
    }

    /// The same, for an undo that starts in any folder.
    pub(super) fn anchored(&self, host: &Host) -> Reversal {
        let mut anchored = self.clone();
        for command in anchored.commands.iter_mut().chain(&mut anchored.again) {
            command.anchor(host);
        }
        if let Way::Setting(probes) = &mut anchored.way {
            for probe in probes {
                probe.anchor(host);
            }
        }
        anchored
    }

    /// `command` gives the old value back to the setting that `probe` reads.
    pub fn setting(subject: impl Into<String>, probe: Probe, command: Command) -> Reversal {
        Reversal::new(subject, Way::Setting(vec![probe])).then(command)
    }

    /// The program changes no more than this part of the path.
    pub fn path(subject: impl Into<String>, path: impl Into<PathBuf>, part: Part) -> Reversal {
        Reversal::new(subject, Way::Paths).and_path(path, part)
    }

    /// The lines that the change adds to the listing go, and those that it removes come back.
    pub fn listing(subject: impl Into<String>, listing: Listing) -> Reversal {
        Reversal::new(subject, Way::Listing(listing))
    }

    /// New packages, which an undo removes and never purges.
    pub fn packages(manager: PackageManager, names: Vec<String>) -> Reversal {
        Reversal::new("", Way::Packages(manager, names))
    }

    /// A part of the change that cannot be taken back, and that an undo lists.
    pub fn none(subject: impl Into<String>, why: &'static str) -> Reversal {
        Reversal::new(subject, Way::None(why))
    }

    /// One more reading that must be as the run left it.
    pub fn and_while(mut self, probe: Probe) -> Reversal {
        match &mut self.way {
            Way::Setting(probes) => probes.push(probe),
            _ => unreachable!("only a setting has probes"),
        }
        self
    }

    /// `command` makes the change once more. Only then may the lifeline undo a setting on trial.
    pub fn or_again(mut self, command: Command) -> Reversal {
        self.again.push(command.into());
        self
    }

    /// An account stays while it owns data outside the paths that go with it. `test` is `-user` or `-group`.
    pub fn unless_it_owns_files(mut self, test: &str, name: &str) -> Reversal {
        let mut search = Command::of(["find", "/", "(", "-false"]);
        for folder in [
            "/proc",
            "/sys",
            "/dev",
            "/run",
            "/usr/lib",
            "/usr/share",
            "/usr/include",
        ] {
            search = search.args(["-o", "-path", folder]);
        }
        for (path, _) in &self.paths {
            search = search.args(["-o", "-path"]).arg(path);
        }
        for kind in ["nfs", "nfs4", "cifs"] {
            search = search.args(["-o", "-fstype", kind]);
        }
        search = search.args([
            ")", "-prune", "-o", test, name, "!", "-empty", "-print", "-quit",
        ]);
        self.owned_files = Some(search.timeout(std::time::Duration::from_secs(120)).into());
        self
    }

    /// One more path that is put back. If any has changed since, all is left alone.
    pub fn and_path(mut self, path: impl Into<PathBuf>, part: Part) -> Reversal {
        self.paths.push((path.into(), part));
        self
    }

    /// One more command, under the same conditions: a reload, or a second step of the way back.
    pub fn then(mut self, command: Command) -> Reversal {
        self.commands.push(command.into());
        self
    }
}
