//! Deciding what an undo may do to one path, from how it was, how the run left it and how it is now.

use super::attributes;
use super::copies::Copies;
use super::node::{self, LARGEST_HASHED, Node};
use super::snapshot::{After, Expected, Snapshot, replace_file};
use crate::change::Part;
use crate::system::Primitives;
use crate::system::{FileKind, Host, Metadata, Time};
use crate::value::Result;

pub enum Plan {
    /// The change never happened, or is gone.
    Nothing,
    /// The path is exactly as the run left it.
    Restore,
    /// A tree's removal, or its restoration, was cut short.
    FillIn,
    /// Later work has touched other attributes or other lines. The node has the attributes that the path should have.
    Adjust(Box<Node>, Content),
    /// Later work is in the way. The text says what has happened to the path.
    Leave(&'static str),
}

pub enum Content {
    Same,
    Old,
    Merged(Vec<u8>),
}

const CHANGED: Plan = Plan::Leave("has been changed");

impl Snapshot {
    /// `after` is `None` if the run was killed during the change. `now` are the path's present nodes.
    pub fn plan(
        &self,
        after: Option<&After>,
        now: Vec<Node>,
        is_half_undone: bool,
        copies: &Copies,
    ) -> Result<Plan> {
        let mark = node::fingerprint(&now);
        let is_folder = |nodes: &[Node]| {
            nodes
                .first()
                .is_some_and(|top| top.kind == FileKind::Directory)
        };
        let is_cut_short = after.is_none() || is_half_undone;
        let presumed = self.presumed_after(&now);
        let after = after.or(presumed.as_ref());
        if self.part == Part::Attributes {
            return Ok(self.plan_attributes(after, now.first(), &mark));
        } else if mark == self.mark && !is_half_undone
            || after.is_some_and(|after| after.mark == self.mark)
        {
            return Ok(Plan::Nothing);
        } else if mark == self.mark || after.is_some_and(|after| after.mark == mark) {
            return Ok(Plan::Restore);
        } else if is_cut_short && is_folder(&self.nodes) && is_folder(&now) {
            return Ok(Plan::FillIn);
        }
        Ok(match (now.first(), after) {
            (None, _) => Plan::Leave("has been removed"),
            (Some(now), Some(after)) if now.kind == FileKind::File => {
                self.plan_file(after, now, copies)?
            }
            _ if is_folder(&now) => Plan::Leave("has gained files or been changed"),
            _ => CHANGED,
        })
    }

    /// How a change that a kill cut short has left the path, if it was made at all.
    fn presumed_after(&self, now: &[Node]) -> Option<After> {
        let (mut top, wanted) = match (self.expected.as_ref()?, now) {
            (Expected::Absent, _) => {
                return Some(After {
                    mark: node::fingerprint(&[]),
                    ..After::default()
                });
            }
            (Expected::Node(digest, wanted), [only]) if only.digest == *digest => {
                (only.clone(), wanted)
            }
            (Expected::Metadata(wanted), [only]) => (only.clone(), wanted),
            _ => return None,
        };
        if let Some(before) = self.nodes.first().filter(|before| before.kind == top.kind) {
            top.mode = wanted.mode.unwrap_or(before.mode);
            top.uid = wanted.uid.unwrap_or(before.uid);
            top.gid = wanted.gid.unwrap_or(before.gid);
            if self.part == Part::Attributes {
                top.modified = wanted.modified.unwrap_or(before.modified);
                top.xattrs = before.xattrs.clone();
            }
        }
        Some(After {
            mark: node::fingerprint(std::slice::from_ref(&top)),
            top: Some(top),
            edit: None,
        })
    }

    fn plan_attributes(&self, after: Option<&After>, now: Option<&Node>, mark: &str) -> Plan {
        let (Some(before), Some(now)) = (self.nodes.first(), now) else {
            return Plan::Nothing;
        };
        let Some(left) = after.and_then(|after| after.top.as_ref()) else {
            return match after {
                Some(after) if after.mark == mark => Plan::Restore,
                _ if mark == self.mark => Plan::Nothing,
                _ => CHANGED,
            };
        };
        let is_edited = now.kind == FileKind::File && now.modified != left.modified;
        let wanted = if now.kind == left.kind {
            attributes::take_back(before, left, now)
        } else {
            None
        };
        match wanted {
            Some(wanted) if wanted.metadata() == now.metadata() && wanted.xattrs == now.xattrs => {
                Plan::Nothing
            }
            // New content may be a secret, or a program that must not run as root.
            Some(wanted)
                if is_edited
                    && (wanted.mode & !now.mode & 0o077 != 0 || gains_privilege(&wanted, now)) =>
            {
                CHANGED
            }
            // Whoever could write to the file could also set its time back.
            Some(wanted)
                if gains_privilege(&wanted, now)
                    && (wanted.uid != now.uid || now.mode & 0o022 != 0) =>
            {
                Plan::Leave("has been open to another user")
            }
            Some(wanted) => Plan::Adjust(Box::new(wanted), Content::Same),
            None => CHANGED,
        }
    }

    /// For a file that is neither as it was nor as the run left it.
    fn plan_file(&self, after: &After, now: &Node, copies: &Copies) -> Result<Plan> {
        let is_file = |node: &&Node| node.kind == FileKind::File;
        let before = self.nodes.first();
        let Some(left) = after.top.as_ref().filter(is_file) else {
            return Ok(CHANGED);
        };
        let Some(mut wanted) = attributes::take_back(before.unwrap_or(left), left, now) else {
            return Ok(CHANGED);
        };
        if let Some(before) = before {
            // The old content may be a secret that only the old mode kept.
            if !is_file(&before) || wanted.mode & !before.mode & 0o004 != 0 {
                return Ok(CHANGED);
            } else if now.digest == before.digest {
                return Ok(Plan::Adjust(Box::new(wanted), Content::Same));
            } else if now.digest == left.digest {
                wanted.modified = before.modified;
                return Ok(Plan::Adjust(Box::new(wanted), Content::Old));
            }
        }
        let Some(edit) = &after.edit else {
            return Ok(CHANGED);
        };
        let text = Host::local().read_range(&self.path, 0, LARGEST_HASHED + 1)?;
        if text.len() as u64 > LARGEST_HASHED {
            return Ok(CHANGED);
        }
        Ok(match edit.take_back(&self.old_content(copies)?, &text) {
            Some(merged) if merged == text => Plan::Adjust(Box::new(wanted), Content::Same),
            Some(merged) => Plan::Adjust(
                Box::new(Node {
                    modified: Time::now(),
                    ..wanted
                }),
                Content::Merged(merged),
            ),
            None => Plan::Leave("has been changed in the same lines"),
        })
    }

    pub fn carry_out(&self, plan: &Plan, copies: &Copies) -> Result<()> {
        let (wanted, content) = match plan {
            Plan::Nothing | Plan::Leave(_) => return Ok(()),
            Plan::Restore => return self.restore(copies),
            Plan::FillIn => return self.fill_in(copies),
            Plan::Adjust(wanted, content) => (wanted, content),
        };
        match content {
            Content::Same => {}
            Content::Old => {
                let old = Node {
                    copy: self.nodes.first().and_then(|top| top.copy.clone()),
                    ..(**wanted).clone()
                };
                Snapshot {
                    nodes: vec![old],
                    ..self.clone()
                }
                .restore(copies)?;
            }
            Content::Merged(text) => {
                let fill = |staged| Host::local().system().append(staged, text);
                let metadata = Metadata {
                    accessed: None,
                    modified: None,
                    ..wanted.metadata()
                };
                replace_file(&self.path, metadata, true, fill, || Ok(text.clone()))?;
            }
        }
        wanted.restore_attributes(&self.path)
    }
}

/// Whether the file would run with rights that it does not have now.
fn gains_privilege(wanted: &Node, now: &Node) -> bool {
    const CAPABILITIES: &str = "security.capability";
    let changes_hands = wanted.uid != now.uid || wanted.gid != now.gid;
    let set_id = wanted.mode & 0o6000 & if changes_hands { u32::MAX } else { !now.mode };
    let gains_capabilities = wanted
        .xattrs
        .get(CAPABILITIES)
        .is_some_and(|set| now.xattrs.get(CAPABILITIES) != Some(set));
    now.kind == FileKind::File && (set_id != 0 || gains_capabilities)
}
