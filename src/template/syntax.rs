//! The settings of a template's syntax, and its tree, which is made once for the process.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;

use super::parser;
use super::tree::Template;
use crate::bail;
use crate::value::{Error, Map, Result, Value};

/// Where the text stands, which decides what a backslash in a string means.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// A value in YAML: inside `{{ }}` a backslash is itself.
    Inline,
    File,
    Expression,
}

const SETTINGS: [(&str, &str); 12] = [
    ("block_start_string", "{%"),
    ("block_end_string", "%}"),
    ("variable_start_string", "{{"),
    ("variable_end_string", "}}"),
    ("comment_start_string", "{#"),
    ("comment_end_string", "#}"),
    ("line_statement_prefix", ""),
    ("line_comment_prefix", ""),
    ("trim_blocks", "True"),
    ("lstrip_blocks", "False"),
    ("keep_trailing_newline", "False"),
    ("newline_sequence", "\n"),
];

#[derive(Clone, PartialEq)]
pub struct Dialect {
    pub form: Form,
    settings: BTreeMap<&'static str, String>,
}

/// How tags are marked, and which white space goes with them.
#[derive(Clone, Copy)]
pub struct Delimiters<'d> {
    pub print: [&'d str; 2],
    pub tag: [&'d str; 2],
    pub comment: [&'d str; 2],
    /// These two are empty unless they are in use.
    pub line_statement: &'d str,
    pub line_comment: &'d str,
    pub trim_blocks: bool,
    pub lstrip_blocks: bool,
    pub keep_trailing_newline: bool,
}

impl Dialect {
    pub fn of(form: Form) -> Dialect {
        Dialect {
            form,
            settings: BTreeMap::new(),
        }
    }

    /// Takes those of `options` that are settings.
    pub fn with(mut self, options: &Map) -> Dialect {
        for (name, _) in SETTINGS {
            if let Some(value) = options.get(name).filter(|value| !value.is_null()) {
                self.settings.insert(name, value.text().into());
            }
        }
        self
    }

    /// Takes the settings of a `#jinja2:` line, and gives the text after it.
    pub fn read_header<'t>(&mut self, text: &'t str) -> Result<&'t str> {
        let Some(rest) = text.strip_prefix("#jinja2:") else {
            return Ok(text);
        };
        let Some((header, body)) = rest.split_once('\n') else {
            bail!("Missing newline after '#jinja2:' override.")
        };
        for pair in header.split(',').filter(|pair| !pair.trim().is_empty()) {
            let Some((key, value)) = pair.split_once(':') else {
                bail!(
                    "Missing key-value separator `:` in '#jinja2:' override pair {}.",
                    Value::from(pair).repr()
                )
            };
            let Some(&(name, _)) = SETTINGS.iter().find(|(name, _)| *name == key.trim()) else {
                let error =
                    Error::new(format!("Invalid '#jinja2:' override key '{}'.", key.trim()));
                return Err(error.suggest(key.trim(), SETTINGS.map(|(name, _)| name)));
            };
            let value = value.trim();
            let quoted = ['\'', '"']
                .into_iter()
                .find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
            self.settings.insert(
                name,
                quoted.map_or_else(|| if value == "None" { "" } else { value }.into(), unescape),
            );
        }
        Ok(body)
    }

    fn get(&self, name: &str) -> &str {
        let default = || {
            SETTINGS
                .iter()
                .find(|(key, _)| *key == name)
                .map_or("", |(_, value)| value)
        };
        self.settings.get(name).map_or_else(default, String::as_str)
    }

    pub fn newline(&self) -> &'static str {
        match self.get("newline_sequence") {
            "\r\n" | r"\r\n" => "\r\n",
            "\r" | r"\r" => "\r",
            _ => "\n",
        }
    }

    pub fn delimiters(&self) -> Result<Delimiters<'_>> {
        let flag = |name| Value::from(self.get(name)).to_bool().unwrap_or(false);
        let print = [
            self.get("variable_start_string"),
            self.get("variable_end_string"),
        ];
        let tag = [self.get("block_start_string"), self.get("block_end_string")];
        let comment = [
            self.get("comment_start_string"),
            self.get("comment_end_string"),
        ];
        if [print, tag, comment].as_flattened().contains(&"")
            || print[0] == tag[0]
            || comment[0] == print[0]
            || comment[0] == tag[0]
        {
            bail!(
                "Block, variable and comment start strings must be different, and no delimiter may be empty."
            );
        }
        Ok(Delimiters {
            print,
            tag,
            comment,
            line_statement: self.get("line_statement_prefix"),
            line_comment: self.get("line_comment_prefix"),
            trim_blocks: flag("trim_blocks"),
            lstrip_blocks: flag("lstrip_blocks"),
            keep_trailing_newline: flag("keep_trailing_newline"),
        })
    }

    /// An error's origin holds only the line within the text.
    pub fn parse(&self, text: &str) -> Result<&'static Template> {
        type Parsed = HashMap<Box<str>, &'static Template, foldhash::fast::RandomState>;
        static PARSED: Mutex<Vec<(Dialect, Parsed)>> = Mutex::new(Vec::new());
        let mut dialects = PARSED.lock();
        let index = dialects
            .iter()
            .position(|(dialect, _)| dialect == self)
            .unwrap_or_else(|| {
                dialects.push((self.clone(), Parsed::default()));
                dialects.len() - 1
            });
        let parsed = &mut dialects[index].1;
        if let Some(template) = parsed.get(text) {
            return Ok(template);
        }
        let template = Box::leak(Box::new(parser::parse(self, text)?));
        parsed.insert(text.into(), template);
        Ok(template)
    }
}

/// Reads the escapes of a Python string. An unknown one stays as it is.
pub fn unescape(text: &str) -> String {
    read_escapes(text, true)
}

/// Those of a `key=value` argument, where `\1` is left for a replacement to read.
pub fn unescape_argument(text: &str) -> String {
    read_escapes(text, false)
}

fn read_escapes(text: &str, is_literal: bool) -> String {
    let mut out = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('\\') {
        out.push_str(before);
        let number = |digits: std::ops::Range<usize>, radix| {
            let letter =
                char::from_u32(u32::from_str_radix(after.get(digits.clone())?, radix).ok()?)?;
            Some((Some(letter), digits.end))
        };
        let read = match after.chars().next() {
            Some('\n') if is_literal => Some((None, 1)),
            Some('x') => number(1..3, 16),
            Some('u') => number(1..5, 16).or_else(|| Some((Some(surrogate_pair(after)?), 11))),
            Some('U') => number(1..9, 16),
            Some('0'..='7') if is_literal => number(0..3, 8)
                .or_else(|| number(0..2, 8))
                .or_else(|| number(0..1, 8)),
            letter => letter
                .and_then(|letter| "\\'\"abfnrtv".find(letter))
                .map(|index| (Some(b"\\'\"\x07\x08\x0c\n\r\t\x0b"[index].into()), 1)),
        };
        let (letter, length) = read.unwrap_or((Some('\\'), 0));
        out.extend(letter);
        rest = &after[length..];
    }
    out + rest
}

/// The character that `ud83d\ude80` stands for.
fn surrogate_pair(text: &str) -> Option<char> {
    let (high, low) = text.get(1..11)?.split_once("\\u")?;
    char::decode_utf16([
        u16::from_str_radix(high, 16).ok()?,
        u16::from_str_radix(low, 16).ok()?,
    ])
    .next()?
    .ok()
}
