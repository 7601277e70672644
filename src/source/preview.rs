//! A checkout for a run that only looks. The node's own stays as it is, since links and services may point into it.

use std::path::{Path, PathBuf};

use nix::mount::{MsFlags, mount};

use super::{Checkout, Revision};
use crate::system::own;
use crate::value::Result;

/// It is deleted when it is dropped.
pub struct Preview {
    folder: PathBuf,
    own: Checkout,
    /// The node's checkout, where this run could not be given its own view of that path.
    live: Option<Checkout>,
}

impl Preview {
    /// Where this user may mount, the preview shows at the path of the `live` checkout, to this thread and to what it
    /// starts. `playbook_dir` then has its real value, and a link to it is not taken for a change.
    pub fn open(folder: &Path, live: &Path) -> Result<Preview> {
        own::remove(folder)?;
        let own = Checkout::own(folder)?;
        if let Some(live) = Checkout::already_claimed(live) {
            copy_kept_files(&live, &own)?;
        }
        let (own, live) = match live.canonicalize() {
            Ok(_) if show_at(folder, live).is_ok() => (Checkout::own(live)?, None),
            Ok(_) => (own, Checkout::already_claimed(live)),
            Err(_) => (own, None),
        };
        Ok(Preview {
            folder: folder.into(),
            own,
            live,
        })
    }

    /// The node's checkout serves if it is at the revision already.
    pub fn checkout_for(&self, revision: &Revision) -> &Checkout {
        self.live
            .as_ref()
            .filter(|live| live.commit().as_ref() == Some(&revision.commit))
            .unwrap_or(&self.own)
    }
}

/// A check must see the passwords that runs have stored. It can do without what is large.
fn copy_kept_files(live: &Checkout, preview: &Checkout) -> Result<()> {
    const LARGEST: u64 = 1 << 20;
    let mut copies = Vec::new();
    let mut ahead = Vec::from_iter(live.kept_files());
    while let Some(path) = ahead.pop() {
        let (Ok(found), Ok(name)) = (path.symlink_metadata(), path.strip_prefix(live.path()))
        else {
            continue;
        };
        let copy = preview.path().join(name);
        if found.is_dir() {
            ahead.extend(own::list(&path));
        } else if found.is_file() && found.len() <= LARGEST {
            own::make_open_folder(copy.parent().unwrap_or(&copy))?;
            std::fs::copy(&path, &copy)?;
            copies.push(copy);
        }
    }
    preview.keep_files(&copies)
}

fn show_at(folder: &Path, place: &Path) -> nix::Result<()> {
    const NONE: Option<&str> = None;
    nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNS)?;
    // Else the mount would spread to the rest of the node.
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
    mount(Some(folder), place, NONE, MsFlags::MS_BIND, NONE)
}

impl Drop for Preview {
    fn drop(&mut self) {
        let _ = own::remove(&self.folder);
    }
}
