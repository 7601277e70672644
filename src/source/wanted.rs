//! What `--checkout` asks for, and which of a remote's refs answers it.

use semver::{Version, VersionReq};
use serde::{Deserialize, Serialize};

use super::Revision;
use crate::value::{Error, ErrorKind, Result};

/// One line of a remote's list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ref {
    pub name: String,
    pub object: String,
    /// The branch that `HEAD` stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
}

impl Ref {
    pub fn is_branch_or_tag(&self) -> bool {
        ["refs/heads/", "refs/tags/"]
            .iter()
            .any(|kind| self.name.starts_with(kind))
            && !self.name.ends_with("^{}")
    }
}

#[derive(Clone, Debug)]
pub enum Wanted {
    /// The remote's default branch.
    Head,
    /// A tag or a branch, else a commit.
    Name(String, Namesake),
    /// The highest tag in a range of versions, but for those listed.
    Range(String, VersionReq, Vec<String>),
}

/// What to take when a name is both a tag and a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Namesake {
    Tag,
    Branch,
    /// The branch if it is the default one, and else neither.
    DefaultBranch,
}

/// The version that a tag stands for: `v1.4` is 1.4.0.
pub fn version_of(tag: &str) -> Option<Version> {
    let text = tag.strip_prefix(['v', 'V']).unwrap_or(tag);
    let (numbers, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let mut numbers = numbers.split('.').map(|number| number.parse::<u64>().ok());
    let mut next = || numbers.next().unwrap_or(Some(0));
    let version = format!("{}.{}.{}{rest}", next()?, next()?, next()?);
    if numbers.next().is_some() {
        return None;
    }
    Version::parse(&version).ok()
}

impl Wanted {
    pub fn parse(text: Option<&str>) -> Result<Wanted> {
        let text = match text.map(str::trim) {
            None | Some("" | "HEAD") => return Ok(Wanted::Head),
            Some(text) => text,
        };
        if !text.contains('*') && !text.starts_with(['^', '~', '<', '>', '=']) {
            return Ok(Wanted::name(text));
        }
        let mut bounds: Vec<String> = Vec::new();
        for word in text.split([',', ' ']).filter(|word| !word.is_empty()) {
            let (operator, version) = word.split_at(
                word.find(|letter| !"^~<>=".contains(letter))
                    .unwrap_or(word.len()),
            );
            let word = format!("{operator}{}", version.trim_start_matches(['v', 'V']));
            match bounds
                .last_mut()
                .filter(|last| last.ends_with(['^', '~', '<', '>', '=']))
            {
                Some(operator) => operator.push_str(&word),
                None => bounds.push(word),
            }
        }
        VersionReq::parse(&bounds.join(","))
            .map(|range| Wanted::Range(text.into(), range, Vec::new()))
            .map_err(|cause| {
                Error::of(
                    ErrorKind::Usage,
                    format!("'{text}' is not a range of versions: {cause}"),
                )
                .hint("write it like 'v1.*', '^1.4' or '>=1.2, <2'")
            })
    }

    pub fn name(name: impl Into<String>) -> Wanted {
        Wanted::Name(name.into(), Namesake::Tag)
    }

    pub fn is_range(&self) -> bool {
        matches!(self, Wanted::Range(..))
    }

    pub fn has_in_range(&self, tag: &str) -> bool {
        matches!(self, Wanted::Range(_, range, _) if version_of(tag).is_some_and(|version| range.matches(&version)))
    }

    pub(super) fn prefers_tags(&self) -> bool {
        matches!(self, Wanted::Range(..) | Wanted::Name(_, Namesake::Tag))
    }

    /// As a node wants it that has `followed` it to this revision, and has refused the tags in `without`.
    pub fn for_node(&self, followed: Option<&Revision>, without: &[String]) -> Wanted {
        match (self.clone(), followed) {
            (Wanted::Range(text, range, _), _) => Wanted::Range(text, range, without.into()),
            (Wanted::Name(name, _), Some(followed)) if followed.tag().is_some() => {
                Wanted::Name(name, Namesake::Tag)
            }
            (Wanted::Name(name, _), Some(followed)) if followed.branch().is_some() => {
                Wanted::Name(name, Namesake::Branch)
            }
            (Wanted::Name(name, _), _) => Wanted::Name(name, Namesake::DefaultBranch),
            (Wanted::Head, _) => Wanted::Head,
        }
    }

    /// The name, if it could be the start of a commit's id.
    pub fn as_commit(&self) -> Option<&str> {
        match self {
            Wanted::Name(name, _)
                if (7..=64).contains(&name.len())
                    && name.bytes().all(|byte| byte.is_ascii_hexdigit()) =>
            {
                Some(name)
            }
            _ => None,
        }
    }

    pub fn select<'r>(&self, refs: &'r [Ref]) -> Option<&'r Ref> {
        let named = |name: &str| refs.iter().find(|candidate| candidate.name == name);
        match self {
            Wanted::Head => named("HEAD"),
            // No ref may stand in for a commit that was asked for in full.
            Wanted::Name(..) if self.as_commit().is_some_and(|id| id.len() >= 40) => None,
            Wanted::Name(name, _) if name.starts_with("refs/") => named(name),
            Wanted::Name(name, namesake) => {
                match (
                    named(&format!("refs/tags/{name}")),
                    named(&format!("refs/heads/{name}")),
                ) {
                    (Some(tag), Some(_)) if *namesake == Namesake::Tag => Some(tag),
                    (Some(_), Some(branch)) => {
                        let is_default = named("HEAD")
                            .is_some_and(|head| head.target.as_ref() == Some(&branch.name));
                        (*namesake == Namesake::Branch || is_default).then_some(branch)
                    }
                    (tag, branch) => tag.or(branch).or_else(|| {
                        named(&format!("refs/heads/{}", name.strip_prefix("origin/")?))
                    }),
                }
            }
            Wanted::Range(_, range, without) => {
                let tags = refs
                    .iter()
                    .filter_map(|tag| Some((tag.name.strip_prefix("refs/tags/")?, tag)));
                let offered =
                    tags.filter(|(name, _)| !without.iter().any(|refused| refused == name));
                let versions = offered.filter_map(|(name, tag)| Some((version_of(name)?, tag)));
                let matching = versions.filter(|(version, _)| range.matches(version));
                matching
                    .max_by(|(a, first), (b, second)| (a, &first.name).cmp(&(b, &second.name)))
                    .map(|(_, tag)| tag)
            }
        }
    }

    /// Whether a node that wants this could ever be given `candidate`.
    pub fn covers(&self, candidate: &Ref, refs: &[Ref]) -> bool {
        match self {
            Wanted::Range(..) => self.select(std::slice::from_ref(candidate)).is_some(),
            _ => self.select(refs) == Some(candidate),
        }
    }

    /// The refs to fetch: the one that answers, or all when a commit must be looked for.
    pub fn narrow(
        wanted: Option<&Wanted>,
        mut refs: Vec<Ref>,
        is_here: impl Fn(&str) -> bool,
    ) -> Result<Vec<Ref>> {
        if let Some(wanted) = wanted {
            match (wanted.select(&refs), wanted.as_commit()) {
                (Some(found), _) => return Ok(vec![found.clone()]),
                (None, Some(id)) if is_here(id) => return Ok(Vec::new()),
                (None, Some(_)) => {}
                (None, None) => return Err(wanted.not_found(&refs)),
            }
        }
        refs.retain(|found| found.is_branch_or_tag() || found.name == "HEAD");
        Ok(refs)
    }

    pub fn not_found(&self, refs: &[Ref]) -> Error {
        let names = refs
            .iter()
            .filter(|found| found.is_branch_or_tag())
            .filter_map(|found| found.name.splitn(3, '/').nth(2));
        let hint = "push it, or name another with --checkout";
        match self {
            Wanted::Head => Error::new("it has no default branch")
                .hint("name a branch or a tag with --checkout"),
            Wanted::Range(text, ..) => {
                Error::new(format!("it has no tag in the range '{text}'")).hint(hint)
            }
            Wanted::Name(name, _) if names.clone().filter(|known| known == name).count() > 1 => {
                Error::new(format!("'{name}' is both a tag and a branch")).hint(format!(
                    "choose with --checkout refs/tags/{name} or --checkout refs/heads/{name}"
                ))
            }
            Wanted::Name(name, _) => {
                Error::new(format!("it has no tag, branch or commit '{name}'"))
                    .hint(hint)
                    .suggest(name, names)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_takes_the_highest_release() {
        let tags = [
            "v1.2.0",
            "v1.9",
            "v1.10.1",
            "v1.10.1^{}",
            "v1.11.0-rc.1",
            "2.0.0",
            "v1.2.3.4",
            "latest",
        ];
        let refs = tags.map(|tag| Ref {
            name: format!("refs/tags/{tag}"),
            object: String::new(),
            target: None,
        });
        for (range, tag) in [
            ("v1.*", "v1.10.1"),
            ("^1.4", "v1.10.1"),
            ("~v1.9", "v1.9"),
            (">= 1.0 <1.9", "v1.2.0"),
            ("v*", "2.0.0"),
        ] {
            let found = Wanted::parse(Some(range)).unwrap().select(&refs).unwrap();
            assert_eq!(found.name, format!("refs/tags/{tag}"), "{range}");
        }
        assert!(Wanted::parse(Some("release-*")).is_err());
    }
}
