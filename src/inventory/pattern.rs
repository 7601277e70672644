//! Host patterns: `web:&prod:!web3`, `db*`, `~web\d+`, `web[0:2]`.

use indexmap::IndexSet;

use super::{HostId, Inventory};
use crate::template;
use crate::value::{Error, Result};

impl Inventory {
    /// The hosts that `pattern` names, in order. `unmatched` hears of each term that names nothing.
    pub fn select(
        &self,
        pattern: &str,
        unmatched: &mut dyn FnMut(&str),
    ) -> Result<IndexSet<HostId>> {
        let (narrowing, adding): (Vec<&str>, Vec<&str>) = terms(pattern)
            .into_iter()
            .partition(|term| term.starts_with(['&', '!']));
        let mut hosts = if adding.is_empty() && !narrowing.is_empty() {
            self.members("all")
        } else {
            IndexSet::new()
        };
        for term in adding {
            hosts.extend(self.subscripted(term, unmatched)?);
        }
        for term in narrowing {
            let named = self.subscripted(&term[1..], unmatched)?;
            hosts.retain(|host| named.contains(host) == term.starts_with('&'));
        }
        Ok(hosts)
    }

    fn subscripted(&self, term: &str, unmatched: &mut dyn FnMut(&str)) -> Result<IndexSet<HostId>> {
        let subscript = if term.starts_with('~') {
            None
        } else {
            term.strip_suffix(']')
                .and_then(|term| term.rsplit_once('['))
        };
        let bounds = subscript.and_then(|(name, inside)| {
            let (first, last) = inside.split_once(':').unwrap_or((inside, inside));
            let bound = |text: &str, default| {
                if text.is_empty() {
                    Some(default)
                } else {
                    text.parse::<isize>().ok()
                }
            };
            Some((name, bound(first, 0)?, bound(last, -1)?))
        });
        let Some((name, first, last)) = bounds else {
            return self.matching(term, unmatched);
        };
        let hosts = self.matching(name, unmatched)?;
        let place = |index: isize| {
            if index < 0 {
                index + hosts.len() as isize
            } else {
                index
            }
        };
        Ok((0..)
            .zip(&hosts)
            .filter(|(index, _)| (place(first)..=place(last)).contains(index))
            .map(|(_, &host)| host)
            .collect())
    }

    fn matching(&self, term: &str, unmatched: &mut dyn FnMut(&str)) -> Result<IndexSet<HostId>> {
        let is_match: Box<dyn Fn(&str) -> bool> = if let Some(regex) = term.strip_prefix('~') {
            let regex = template::regex(&format!("^(?:{regex})"))?;
            Box::new(move |name| regex.is_match(name).unwrap_or(false))
        } else if term.contains(['*', '?', '[']) {
            let glob = glob::Pattern::new(term).map_err(|cause| {
                Error::new(format!(
                    "the host pattern '{term}' is invalid: {}",
                    cause.msg
                ))
            })?;
            Box::new(move |name| glob.matches(name))
        } else if self.groups.contains_key(term) {
            return Ok(self.members(term));
        } else {
            let host = self.find(term);
            if host.is_none() {
                unmatched(term);
            }
            return Ok(host.into_iter().collect());
        };
        let groups: Vec<&str> = self.group_names().filter(|name| is_match(name)).collect();
        let named = self.listed().filter(|&host| {
            is_match(self.name(host))
                || self.hosts[host].aliases.iter().any(|alias| is_match(alias))
        });
        let hosts: IndexSet<HostId> = groups
            .iter()
            .flat_map(|group| self.members(group))
            .chain(named)
            .collect();
        if hosts.is_empty() && groups.is_empty() {
            unmatched(term);
        }
        Ok(hosts)
    }
}

/// Commas part terms. Where there is none, so do colons and spaces, but not inside brackets or an IPv6 address.
fn terms(pattern: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |letter: char| {
        depth += i32::from(letter == '[') - i32::from(letter == ']');
        depth == 0 && (letter == ':' || letter.is_whitespace())
    };
    let terms: Vec<&str> = match pattern.trim() {
        pattern if pattern.contains(',') => return pattern.split(',').flat_map(terms).collect(),
        pattern
            if pattern
                .trim_start_matches(['&', '!'])
                .parse::<std::net::Ipv6Addr>()
                .is_ok() =>
        {
            vec![pattern]
        }
        pattern => pattern.split(is_separator).collect(),
    };
    terms.into_iter().filter(|term| !term.is_empty()).collect()
}
