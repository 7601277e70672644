//! The account files.

use std::sync::Arc;

use crate::system::Host;
use crate::value::Result;

/// `/etc/passwd`, `/etc/group` or `/etc/shadow`: a row of fields for each name.
pub struct Table(String);

impl Table {
    pub fn read(host: &Host, path: &str) -> Result<Arc<Table>> {
        host.cached(path, || {
            Ok(Table(host.read_text(path)?.unwrap_or_default()))
        })
    }

    pub fn row(&self, name: &str) -> Option<Vec<&str>> {
        let line = self.0.lines().find(|line| {
            line.strip_prefix(name)
                .is_some_and(|rest| rest.starts_with(':'))
        });
        line.map(|line| line.split(':').collect())
    }

    /// For `/etc/group`: the groups that list this user.
    pub fn groups_of<'a>(&'a self, user: &'a str) -> impl Iterator<Item = &'a str> {
        let lists = move |line: &&str| {
            line.rsplit(':')
                .next()
                .unwrap_or_default()
                .split(',')
                .any(|member| member == user)
        };
        self.0
            .lines()
            .filter(lists)
            .filter_map(|line| line.split(':').next())
    }
}

/// A setting of `/etc/login.defs`.
pub fn login_default(host: &Host, name: &str) -> Option<String> {
    let file = super::text(host, "/etc/login.defs")?;
    let mut settings = file
        .lines()
        .filter_map(|line| line.trim().split_once([' ', '\t']));
    settings
        .rfind(|(key, _)| *key == name)
        .map(|(_, value)| value.trim().into())
}
