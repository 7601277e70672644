use std::ops::Range;

use super::Document;
use crate::module::prelude::*;

const VALUE: Param = Param::str("value", "The option's value.");
const VALUES: Param = Param::list(
    "values",
    "Its values, for an option that stands several times.",
);

pub static MODULE: Module = module!(
    "community.general.ini_file",
    "Sets or removes an option in an INI file.",
    Params,
    run
)
.file_work(FileWork::Edits)
.rules(&[Rule::Exclusive(&["value", "values"])]);

params! {
    struct Params<'a> {
        /// The file to edit.
        path: &'a Path => aliases(&["dest"]),
        /// The section; without one, the lines before the first.
        section: Option<&'a str>,
        /// Of sections with the same name, take the first that has these options.
        section_has_values: Vec<&'a Map>
            => options(&[Param::str("option", "The option's name.").required(), VALUE, VALUES]),
        /// The option's name. Without one, `state: absent` removes the section.
        option: Option<&'a str>,
        /// The option's value.
        value: Option<&'a str>,
        /// Its values, for an option that stands several times.
        values: Vec<&'a str>,
        /// Whether the option is there.
        state: Presence = "present",
        /// Other lines of the option go too, whatever their values.
        exclusive: bool = "true",
        /// An option may stand without `=` and a value.
        allow_no_value: bool = "false",
        /// Write no spaces around `=`.
        no_extra_spaces: bool = "false",
        /// Leave a line that differs only in those spaces.
        ignore_spaces: bool = "false",
        /// Replace a line of the option that is commented out.
        modify_inactive_option: bool = "true",
        /// Make the file if it is missing.
        create: bool = "true",
        /// Edit the file that a link points to, and keep the link.
        follow: bool = "false",
        /// Keep a dated copy of the old file beside it.
        backup: bool = "false",
        ..file: FileParams,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let file = Document::utf8(cx.host, args.path)?;
    let is_wanted = args.state == Presence::Present;
    let values = distinct(args.value.into_iter().chain(args.values.iter().copied()));
    if is_wanted && values.is_empty() && !args.allow_no_value {
        bail!("Parameter 'value(s)' must be defined if state=present and allow_no_value=False.");
    } else if !file.exists && !args.create {
        return Err(file.missing("Destination"));
    }
    let old = file.text.strip_prefix('\u{feff}').unwrap_or(&file.text);
    let lines = if old.is_empty() {
        vec![String::new()]
    } else {
        old.split_terminator('\n').map(String::from).collect()
    };
    let mut ini = Ini {
        args,
        option: args.option.unwrap_or_default(),
        values,
        lines,
    };
    let message = match (ini.section(), is_wanted) {
        (None, true) => Some(ini.add_section()),
        (None, false) => None,
        (Some(body), true) => ini.set(body),
        (Some(body), false) => ini.remove(body),
    };
    if message.is_some() || !old.is_empty() && !old.ends_with('\n') {
        let bytes = file.bytes(ini.lines.iter().flat_map(|line| [line, "\n"]).collect())?;
        cx.gate.parents(file.path)?;
        let written = cx.gate.write(&Write {
            follow: args.follow,
            backup: args.backup,
            is_edit: true,
            ..args.file.write(file.path, Content::Bytes(&bytes))?
        })?;
        return outcome(cx, file.path, message)
            .map(|outcome| outcome.with_some("backup_file", written.backup));
    }
    file.save_with(&args.file, args.backup, None, cx, None)?;
    outcome(cx, file.path, None)
}

fn outcome(cx: &Context, path: &Path, message: Option<&str>) -> Result<Outcome> {
    Ok(Outcome::from(file_params::describe(cx.host, path)?)
        .with("path", path)
        .with("msg", message.unwrap_or("OK")))
}

fn values_of(parameters: &Map) -> Vec<&str> {
    let given = ["value", "values"]
        .into_iter()
        .filter_map(|name| parameters.get(name))
        .flat_map(Value::one_or_many);
    distinct(given.filter_map(Value::as_str))
}

fn distinct<'a>(values: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    values
        .collect::<indexmap::IndexSet<_>>()
        .into_iter()
        .collect()
}

/// The value in a line of the option: none within if the option stands alone.
fn value_in<'l>(line: &'l str, option: &str, also_commented: bool) -> Option<Option<&'l str>> {
    let line = line.trim_start();
    let line = match line.strip_prefix(['#', ';']) {
        Some(rest) if also_commented => rest.trim_start(),
        _ => line,
    };
    match line.strip_prefix(option)?.trim_start() {
        "" => Some(None),
        rest => rest
            .strip_prefix('=')
            .map(|value| Some(value.trim_start().trim_end_matches('\r'))),
    }
}

fn header(line: &str) -> Option<&str> {
    line.strip_prefix('[')?
        .rsplit_once(']')
        .map(|(name, _)| name.trim())
}

struct Ini<'a> {
    args: &'a Params<'a>,
    option: &'a str,
    values: Vec<&'a str>,
    lines: Vec<String>,
}

impl Ini<'_> {
    fn conditions(&self) -> impl Iterator<Item = (&str, Vec<&str>)> {
        self.args
            .section_has_values
            .iter()
            .filter_map(|one| Some((one.get("option")?.as_str()?, values_of(one))))
    }

    /// The lines of the section, after its header.
    fn section(&self) -> Option<Range<usize>> {
        let body = |start: usize| {
            start
                ..self.lines[start..]
                    .iter()
                    .position(|line| header(line).is_some())
                    .map_or(self.lines.len(), |length| start + length)
        };
        let name = self.args.section.unwrap_or_default().trim();
        if name.is_empty() {
            return Some(body(0));
        }
        let fits = |body: &Range<usize>| {
            self.conditions().all(|(option, values)| {
                let mut found = self.lines[body.clone()]
                    .iter()
                    .filter_map(|line| value_in(line, option, false));
                found.any(|value| values.is_empty() || values.contains(&value.unwrap_or_default()))
            })
        };
        (0..self.lines.len())
            .filter(|&index| header(&self.lines[index]) == Some(name))
            .map(|index| body(index + 1))
            .find(fits)
    }

    fn line(&self, option: &str, value: Option<&str>) -> String {
        let sign = if self.args.no_extra_spaces {
            "="
        } else {
            " = "
        };
        value.map_or(option.into(), |value| [option, sign, value].concat())
    }

    /// Each value, or the lack of one.
    fn wanted<'v>(values: &[&'v str]) -> Vec<Option<&'v str>> {
        if values.is_empty() {
            vec![None]
        } else {
            values.iter().copied().map(Some).collect()
        }
    }

    fn add_section(&mut self) -> &'static str {
        let own = Some((self.option, self.values.clone())).filter(|(option, _)| !option.is_empty());
        let options = self
            .conditions()
            .filter(|(option, _)| *option != self.option)
            .chain(own);
        let lines = options.flat_map(|(option, values)| {
            Ini::wanted(&values)
                .into_iter()
                .map(move |value| (option, value))
        });
        let lines: Vec<_> = lines
            .map(|(option, value)| self.line(option, value))
            .collect();
        self.lines
            .push(format!("[{}]", self.args.section.unwrap_or_default()));
        self.lines.extend(lines);
        if self.option.is_empty() {
            "only section added"
        } else {
            "section and option added"
        }
    }

    fn set(&mut self, body: Range<usize>) -> Option<&'static str> {
        if self.option.is_empty() {
            return None;
        }

        let exclusive = self.args.exclusive;
        let old = self.lines[body.clone()].to_vec();
        let mut missing = Ini::wanted(&self.values);
        // A comment stands in for the option only where no real line has it.
        let is_active = |line: &String| value_in(line, self.option, false).is_some();
        let also_commented = self.args.modify_inactive_option && !old.iter().any(is_active);
        let mut new: Vec<_> = old.iter().cloned().map(Some).collect();
        let mut others = Vec::new();
        // A line that has a wanted value keeps it. The other lines take the remaining values, or go.
        for (index, line) in old.iter().enumerate() {
            let Some(value) = value_in(line, self.option, also_commented) else {
                continue;
            };
            // A comment that only names the option is prose.
            if value.is_none() && !is_active(line) && !self.values.is_empty() {
                continue;
            }
            match missing
                .iter()
                .position(|wanted| *wanted == value)
                .map(|place| missing.remove(place))
            {
                Some(_)
                    if self.args.ignore_spaces && value_in(line, self.option, false).is_some() => {}
                Some(value) => new[index] = Some(self.line(self.option, value)),
                None => others.push(index),
            }
        }
        let mut missing = missing
            .into_iter()
            .map(|value| self.line(self.option, value));
        if exclusive {
            for index in others {
                let next = missing.next();
                if next.is_some() || is_active(&old[index]) {
                    new[index] = next;
                }
            }
        }
        let mut new: Vec<_> = new.into_iter().flatten().collect();
        let added: Vec<_> = missing.collect();
        let message = if added.is_empty() {
            (new != old).then_some("option changed")
        } else {
            Some("option added")
        };
        let end = new
            .iter()
            .rposition(|line| !line.trim().is_empty() && !line.trim_start().starts_with(['#', ';']))
            .map_or(0, |last| last + 1);
        new.splice(end..end, added);
        self.lines.splice(body, new);
        message
    }

    fn remove(&mut self, body: Range<usize>) -> Option<&'static str> {
        if self.option.is_empty() {
            return (self
                .lines
                .drain(body.start.saturating_sub(1)..body.end)
                .count()
                > 0)
            .then_some("section removed");
        }
        let goes = |value: Option<&str>| {
            self.args.exclusive || self.values.contains(&value.unwrap_or_default())
        };
        let removed = self
            .lines
            .extract_if(body, |line| {
                value_in(line, self.option, false).is_some_and(goes)
            })
            .count();
        (removed > 0).then_some("option changed")
    }
}
