//! Taking back a change to a path's attributes, each by itself, so that a later change to another one stays.

use std::collections::{BTreeMap, BTreeSet};

use super::node::Node;
use crate::system::FileKind;

const ACCESS_ACL: &str = "system.posix_acl_access";
const DEFAULT_ACL: &str = "system.posix_acl_default";

/// The value without the change from `before` to `after`. `None` if someone has set a third value since.
fn without_change<T: PartialEq + Clone>(before: &T, after: &T, now: &T) -> Option<T> {
    if before == after {
        Some(now.clone())
    } else if now == after || now == before {
        Some(before.clone())
    } else {
        None
    }
}

/// `now`, without what the change did to its attributes. `None` if one of those has been changed again since.
pub fn take_back(before: &Node, after: &Node, now: &Node) -> Option<Node> {
    let mut wanted = now.clone();
    wanted.uid = without_change(&before.uid, &after.uid, &now.uid)?;
    wanted.gid = without_change(&before.gid, &after.gid, &now.gid)?;
    // Reading and writing move the times, and that is nobody's setting.
    if now.modified == after.modified
        || now.kind == FileKind::Directory && before.modified != after.modified
    {
        wanted.modified = before.modified;
        wanted.accessed = before.accessed;
    }
    let names: BTreeSet<&String> = before.xattrs.keys().chain(after.xattrs.keys()).collect();
    for name in names
        .into_iter()
        .filter(|name| ![ACCESS_ACL, DEFAULT_ACL].contains(&name.as_str()))
    {
        match without_change(
            &before.xattrs.get(name),
            &after.xattrs.get(name),
            &now.xattrs.get(name),
        )? {
            Some(value) => wanted.xattrs.insert(name.clone(), value.clone()),
            None => wanted.xattrs.remove(name),
        };
    }
    if [before, after, now]
        .iter()
        .any(|node| node.xattrs.contains_key(ACCESS_ACL))
    {
        let acl =
            Acl::without_change(&Acl::access(before), &Acl::access(after), &Acl::access(now))?;
        let special_bits = without_change(
            &(before.mode & 0o7000),
            &(after.mode & 0o7000),
            &(now.mode & 0o7000),
        )?;
        wanted.mode = special_bits | acl.mode();
        acl.store(&mut wanted, ACCESS_ACL, acl.has_mask());
    } else {
        wanted.mode = without_change(&before.mode, &after.mode, &now.mode)?;
    }
    let [old, left, present] = [before, after, now].map(|node| Acl::stored(node, DEFAULT_ACL));
    let defaults = Acl::without_change(&old, &left, &present)?;
    defaults.store(&mut wanted, DEFAULT_ACL, !defaults.0.is_empty());
    Some(wanted)
}

/// The rights of each entry, by its tag and its user's or group's number, as Linux stores them.
#[derive(Clone, Default, PartialEq)]
struct Acl(BTreeMap<(u16, u32), u16>);

impl Acl {
    const VERSION: u32 = 2;
    const OWNER: (u16, u32) = (0x01, u32::MAX);
    const GROUP: (u16, u32) = (0x04, u32::MAX);
    const MASK: (u16, u32) = (0x10, u32::MAX);
    const OTHERS: (u16, u32) = (0x20, u32::MAX);

    fn stored(node: &Node, name: &str) -> Acl {
        let bytes = node
            .xattrs
            .get(name)
            .and_then(|value| hex::decode(value).ok())
            .unwrap_or_default();
        let (entries, _) = bytes.get(4..).unwrap_or_default().as_chunks::<8>();
        let entry = |&[t0, t1, r0, r1, id @ ..]: &[u8; 8]| {
            (
                (u16::from_le_bytes([t0, t1]), u32::from_le_bytes(id)),
                u16::from_le_bytes([r0, r1]),
            )
        };
        Acl(entries.iter().map(entry).collect())
    }

    /// A file with no list has the three entries of its mode.
    fn access(node: &Node) -> Acl {
        let mut acl = Acl::stored(node, ACCESS_ACL);
        for (key, shift) in [(Acl::OWNER, 6), (Acl::GROUP, 3), (Acl::OTHERS, 0)] {
            acl.0.entry(key).or_insert((node.mode >> shift & 7) as u16);
        }
        acl
    }

    fn without_change(before: &Acl, after: &Acl, now: &Acl) -> Option<Acl> {
        if now == after {
            return Some(before.clone());
        }
        let is_named = |key: &(u16, u32)| key.1 != u32::MAX;
        let mut acl = now.clone();
        for key in before
            .0
            .keys()
            .chain(after.0.keys())
            .filter(|key| **key != Acl::MASK)
        {
            match without_change(&before.0.get(key), &after.0.get(key), &now.0.get(key))? {
                Some(rights) => acl.0.insert(*key, *rights),
                None if is_named(key) => acl.0.remove(key),
                // The entries that came later need the three that every list has.
                None => None,
            };
        }
        if before != after {
            acl.fit_mask(before, after, now);
        }
        Some(acl)
    }

    /// The mask loses the rights that the change gave it, but for those that later entries use.
    fn fit_mask(&mut self, before: &Acl, after: &Acl, now: &Acl) {
        let is_masked = |key: &(u16, u32)| ![Acl::OWNER, Acl::MASK, Acl::OTHERS].contains(key);
        let later = self
            .0
            .iter()
            .filter(|(key, rights)| is_masked(key) && before.0.get(key) != Some(rights));
        let used = later.fold(0, |all, (_, rights)| all | rights);
        let gained = after.group_bits() & !before.group_bits() & !used;
        let lost = before.group_bits() & !after.group_bits();
        let mask = if now.group_bits() == after.group_bits() {
            now.group_bits() | lost
        } else {
            now.group_bits()
        };
        if before.has_mask() || self.0.keys().any(|key| key.1 != u32::MAX) {
            self.0.insert(Acl::MASK, mask & !gained);
        } else {
            self.0.remove(&Acl::MASK);
        }
    }

    fn has_mask(&self) -> bool {
        self.0.contains_key(&Acl::MASK)
    }

    fn group_bits(&self) -> u16 {
        self.0
            .get(&Acl::MASK)
            .or(self.0.get(&Acl::GROUP))
            .copied()
            .unwrap_or(0)
    }

    fn mode(&self) -> u32 {
        let rights = |key| u32::from(self.0.get(&key).copied().unwrap_or(0));
        rights(Acl::OWNER) << 6 | u32::from(self.group_bits()) << 3 | rights(Acl::OTHERS)
    }

    fn store(&self, node: &mut Node, name: &str, is_needed: bool) {
        if !is_needed {
            node.xattrs.remove(name);
            return;
        }
        let mut bytes = Acl::VERSION.to_le_bytes().to_vec();
        for ((tag, id), rights) in &self.0 {
            bytes.extend(tag.to_le_bytes());
            bytes.extend(rights.to_le_bytes());
            bytes.extend(id.to_le_bytes());
        }
        node.xattrs.insert(name.into(), hex::encode(bytes));
    }
}
