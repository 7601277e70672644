//! Where a setting comes from: a flag, else a `HALER_*` variable, else the config file.
//!
//! Variables and the file are turned into more flags, so each flag's one declaration serves all three.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command};

use crate::agent::{Config, StateFolder};
use crate::source::conceal_credentials;
use crate::system::Host;
use crate::value::{Error, ErrorKind, Map, Origin, Result, SourceFile, Value, json, yaml};

/// The commands whose flags are the config file's keys. They may be told of a file that is not there yet.
const CONFIGURED: [&str; 3] = ["pull", "install", "uninstall"];

/// The settings that say where a run is recorded and reported.
const FOR_THE_RECORD: [&str; 7] = [
    "instance",
    "state_dir",
    "metrics_file",
    "report_url",
    "ca_file",
    "node_type",
    "env",
];

/// Flags that one haler process gives another.
const INTERNAL: [&str; 3] = ["probe", "try_loading", "unloadable"];

#[derive(Clone, Copy, PartialEq)]
pub enum Take {
    All,
    /// All, with the last config file that worked in place of the present one.
    FromWorkingCopy,
    /// Of settings that have a fault, what it takes to put that fault on record.
    ForTheRecord,
}

/// A command that has these flags reads the config file.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Settings", about = None, long_about = None)]
pub struct ConfigFlags {
    /// A YAML file whose keys are the long flags, with `_` [default: /etc/haler/config.yml]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Use a config, state and schedule of this name, apart from other teams'
    #[arg(long, value_name = "NAME", value_parser = instance_name)]
    pub instance: Option<String>,
    /// Where state is kept [default: /var/lib/haler for root, else ~/.local/state/haler]
    #[arg(long, value_name = "FOLDER")]
    pub state_dir: Option<PathBuf>,
}

impl ConfigFlags {
    pub fn folder(&self) -> Result<StateFolder> {
        StateFolder::new(self.state_dir.as_deref(), self.instance.as_deref())
    }
}

pub fn default_file(instance: Option<&str>) -> PathBuf {
    instance.map_or("/etc/haler/config.yml".into(), |name| {
        format!("/etc/haler/instances/{name}.yml").into()
    })
}

/// It becomes part of paths and of units' names.
fn instance_name(name: &str) -> Result<String, &'static str> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
    match name.len() {
        1..=64 if name.chars().all(is_plain) && !name.starts_with('-') => Ok(name.into()),
        _ => Err("use up to 64 letters, digits, '-' and '_'"),
    }
}

/// A flag's name in the config file. A positional argument goes by its own name.
pub fn key(flag: &Arg) -> String {
    flag.get_long()
        .unwrap_or(flag.get_id().as_str())
        .replace('-', "_")
}

fn variable(key: &str) -> Option<&'static str> {
    Host::local()
        .env(&format!("HALER_{}", key.to_uppercase()))
        .filter(|value| !value.is_empty())
}

/// The command line with what the variables and the config file add to it, or `None` when they add nothing; and that file.
pub fn complete(
    root: &Command,
    matches: &ArgMatches,
    words: &[OsString],
    take: Take,
) -> Result<(Option<Vec<OsString>>, Config)> {
    let mut command = root;
    let mut matches = matches;
    while let Some((inner, given)) = matches
        .subcommand()
        .and_then(|(name, given)| Some((command.find_subcommand(name)?, given)))
    {
        (command, matches) = (inner, given);
    }
    let (config, file) = match read_config(root, command, matches, take) {
        Err(error) if take == Take::ForTheRecord && error.errno.is_none() => Default::default(),
        config => config?,
    };
    let mut flags = Vec::new();
    let mut positionals = Vec::new();
    for flag in command.get_arguments() {
        let key = key(flag);
        let is_setting = !matches!(flag.get_action(), ArgAction::Help | ArgAction::Version)
            && (!flag.is_positional() || CONFIGURED.contains(&command.get_name()))
            && !INTERNAL.contains(&key.as_str())
            && (take != Take::ForTheRecord || FOR_THE_RECORD.contains(&key.as_str()));
        if !is_setting
            || matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine)
        {
            continue;
        }
        let value = match variable(&key) {
            Some(text) if flag.is_positional() => {
                Some(text.split_whitespace().map(Value::from).collect())
            }
            Some(text) => Some(Value::from(text)),
            None => config.get(key.as_str()).cloned(),
        };
        let added = value
            .filter(|value| !value.is_null())
            .map_or(Ok(Vec::new()), |value| as_words(flag, &value))?;
        if flag.is_positional() {
            &mut positionals
        } else {
            &mut flags
        }
        .extend(added.into_iter().map(OsString::from));
    }
    if flags.is_empty() && positionals.is_empty() {
        return Ok((None, file));
    }
    let (given, rest) = words.split_at(
        words
            .iter()
            .position(|word| word == "--")
            .unwrap_or(words.len()),
    );
    let end = if rest.is_empty() && !positionals.is_empty() {
        &["--".into()]
    } else {
        rest
    };
    Ok((Some([given, &flags, end, &positionals].concat()), file))
}

fn read_config(
    root: &Command,
    command: &Command,
    matches: &ArgMatches,
    take: Take,
) -> Result<(Map, Config)> {
    if !command
        .get_arguments()
        .any(|flag| flag.get_id() == "config")
    {
        return Ok(Default::default());
    }
    let named = matches
        .get_one::<PathBuf>("config")
        .cloned()
        .or(variable("config").map(Into::into));
    let instance = matches
        .get_one::<String>("instance")
        .cloned()
        .or(variable("instance").and_then(|name| instance_name(name).ok()));
    let file = named
        .clone()
        .unwrap_or_else(|| default_file(instance.as_deref()));
    let root_folder = matches.try_get_one::<PathBuf>("root").ok().flatten();
    let file = root_folder.map_or(file.clone(), |folder| {
        folder.join(file.strip_prefix("/").unwrap_or(&file))
    });
    let may_be_missing = named.is_none() || CONFIGURED[1..].contains(&command.get_name());
    let source = match take {
        // A file that has been deleted was most likely meant to stop the pulls.
        Take::FromWorkingCopy => match Config::find_working_copy(&file) {
            Some(copy) if file.exists() => copy,
            _ => return Err(Error::new("no config has worked yet")),
        },
        _ => file.clone(),
    };
    match Host::local().read(&source) {
        Ok(text) => parse(root, &text, &source, take).map(|settings| {
            (
                settings,
                Config {
                    path: std::path::absolute(&file).ok(),
                    text,
                    ..Config::default()
                },
            )
        }),
        // The default file is root's, and says nothing of another user's runs.
        Err(error)
            if error.is_not_found() && may_be_missing
                || error.errno == Some(libc::EACCES) && named.is_none() =>
        {
            Ok(Default::default())
        }
        Err(error) => Err(error),
    }
    .map_err(|error| error.with_kind(ErrorKind::Usage))
}

fn parse(root: &Command, text: &[u8], file: &Path, take: Take) -> Result<Map> {
    let document = yaml::Loader::new(text, SourceFile::new(file), false).single()?;
    let origin = document.origin();
    let is_empty = document.is_null();
    let Some(config) = document.into_map().or(is_empty.then(Map::new)) else {
        return Err(Error::parse("the config file must be a mapping", origin)
            .hint("write lines such as `url: URL`"));
    };
    let commands = CONFIGURED
        .iter()
        .filter_map(|name| root.find_subcommand(name));
    let known: Vec<_> = commands.flat_map(Command::get_arguments).map(key).collect();
    match config.iter().find(|(name, _)| {
        take != Take::ForTheRecord && !known.iter().any(|key| *key == name.text())
    }) {
        Some((name, value)) => Err(Error::parse(
            format!("'{}' is not a setting", name.text()),
            value.origin(),
        )
        .hint("the keys are the long flags of `haler pull`, with `_` for `-`")
        .suggest(&name.text(), known.iter().map(String::as_str))),
        None => Ok(config),
    }
}

fn as_words(flag: &Arg, value: &Value) -> Result<Vec<String>> {
    let long = format!("--{}", flag.get_long().unwrap_or_default());
    let wrong = |origin: Origin, wanted: &str| {
        Error::of(
            ErrorKind::Usage,
            format!("the setting {} must be {wanted}", key(flag)),
        )
        .at(origin)
    };
    let switch = || {
        value
            .to_bool()
            .map(usize::from)
            .ok_or_else(|| wrong(value.origin(), "true or false"))
    };
    let text = |item: &Value| match item.as_str() {
        Some(text) => Ok(text.into()),
        None if item.as_map().is_some() && flag.get_id() == "extra_vars" => {
            Ok(json::Style::default().write(item))
        }
        None if item.as_int().is_some() => Ok(item.text().into()),
        // `1.10` has by now become 1.1, which would be another tag.
        None => Err(wrong(item.origin(), "text").hint("put quotes around it")),
    };
    let items = match flag.get_action() {
        ArgAction::SetTrue => return Ok(vec![long; switch()?]),
        ArgAction::Count => {
            return Ok(vec![
                long;
                value.text().parse().or_else(|_| switch())?.min(9)
            ]);
        }
        ArgAction::Append => value.one_or_many(),
        _ => std::slice::from_ref(value),
    };
    let word = |text: String| {
        conceal_credentials(&text);
        if flag.is_positional() {
            text
        } else {
            format!("{long}={text}")
        }
    };
    items.iter().map(|item| text(item).map(word)).collect()
}
