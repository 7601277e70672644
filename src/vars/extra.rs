//! `-e`: `key=value` pairs, YAML, JSON or `@FILE`.

use std::path::Path;

use super::{Files, Vars, as_vars, combine};
use crate::playbook::{FREE_FORM, FreeForm, key_values};
use crate::system::Host;
use crate::value::{Error, ErrorKind, Result, Value, json, yaml};

pub fn extra_vars(arguments: &[String], directory: &Path, files: &Files) -> Result<Vars> {
    let mut all = Vars::default();
    for argument in arguments {
        let vars = match argument.trim_start().split_at_checked(1) {
            Some(("@", name)) => files.vars(&directory.join(Host::local().expand(name)))?,
            Some(("{" | "[", _)) => as_vars(
                &json::parse(argument)
                    .or_else(|_| yaml::parse(argument))
                    .map_err(|error| error.context("in -e"))?
                    .trusted(),
                "-e",
            )?,
            _ => key_values(&Value::from(argument).trusted(), FreeForm::None)?.into(),
        };
        if vars.contains_key(FREE_FORM) {
            return Err(Error::of(ErrorKind::Usage, "-e has a word that is not key=value")
                .hint("quote a value that has spaces, as in -e 'motd=\"good day\"', and name a file as -e @FILE"));
        }
        combine(&mut all, &vars, files.merge);
    }
    Ok(all)
}
