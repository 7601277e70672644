//! Describing files, and walking folders of them.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::system::{Entry, FileKind, Stat, Time, Walk};
use crate::value::{Error, Result};

pub fn describe(file: &fs::Metadata) -> Stat {
    let time = |seconds, nanoseconds| Time {
        seconds,
        nanoseconds,
    };
    Stat {
        kind: match file.mode() & libc::S_IFMT {
            libc::S_IFDIR => FileKind::Directory,
            libc::S_IFLNK => FileKind::Link,
            libc::S_IFIFO => FileKind::Fifo,
            libc::S_IFSOCK => FileKind::Socket,
            libc::S_IFBLK => FileKind::BlockDevice,
            libc::S_IFCHR => FileKind::CharDevice,
            _ => FileKind::File,
        },
        mode: file.mode() & 0o7777,
        uid: file.uid(),
        gid: file.gid(),
        size: file.size(),
        inode: file.ino(),
        device: file.dev(),
        rdev: file.rdev(),
        links: file.nlink(),
        blocks: file.blocks(),
        block_size: file.blksize(),
        accessed: time(file.atime(), file.atime_nsec()),
        modified: time(file.mtime(), file.mtime_nsec()),
        status_changed: time(file.ctime(), file.ctime_nsec()),
    }
}

pub fn walk(root: &Path, options: Walk) -> Result<Vec<Entry>> {
    let top = fs::metadata(root).map_err(Error::io("list", root))?;
    let mut walker = Walker {
        root,
        options,
        ancestors: vec![(top.dev(), top.ino())],
        found: Vec::new(),
    };
    walker.enter(Path::new(""))?;
    Ok(walker.found)
}

struct Walker<'a> {
    root: &'a Path,
    options: Walk,
    ancestors: Vec<(u64, u64)>,
    found: Vec<Entry>,
}

impl Walker<'_> {
    fn enter(&mut self, relative: &Path) -> Result<()> {
        let folder = self.root.join(relative);
        let entries = match list(&folder, relative) {
            Err(_) if self.options.lenient => return Ok(()),
            entries => entries.map_err(Error::io("list", &folder))?,
        };
        let may_descend = self
            .options
            .depth
            .is_none_or(|depth| self.ancestors.len() < depth);
        for entry in entries {
            let followed = (entry.stat.is_link() && self.options.follow)
                .then(|| fs::metadata(self.root.join(entry.path())).ok());
            let stat = followed
                .flatten()
                .map_or(entry.stat, |target| describe(&target));
            let inner = (may_descend
                && stat.is_dir()
                && !self.ancestors.contains(&(stat.device, stat.inode)))
            .then(|| entry.path().to_owned());
            self.found.push(entry);
            if let Some(inner) = inner {
                self.ancestors.push((stat.device, stat.inode));
                self.enter(&inner)?;
                self.ancestors.pop();
            }
        }
        Ok(())
    }
}

fn list(folder: &Path, relative: &Path) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match entry.metadata() {
            Ok(file) => entries.push(Entry {
                relative: relative.join(entry.file_name()).into(),
                stat: describe(&file),
            }),
            Err(gone) if gone.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    entries.sort_unstable_by(|a, b| a.relative.cmp(&b.relative));
    Ok(entries)
}
