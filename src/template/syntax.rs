//! From text to a tree, once for the process. minijinja parses; `lower` takes over from there.

use std::collections::{BTreeMap, HashMap};

use minijinja::machinery;
use minijinja::syntax::SyntaxConfig;
use parking_lot::Mutex;

use super::lower::Lowering;
use super::tree::Template;
use crate::bail;
use crate::value::{Error, Map, Result, SourceFile, Value};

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

    fn config(&self) -> Result<SyntaxConfig, minijinja::Error> {
        let text = |name| self.get(name).to_owned();
        let flag = |name| Value::from(self.get(name)).to_bool().unwrap_or(false);
        let mut builder = SyntaxConfig::builder();
        builder
            .block_delimiters(text("block_start_string"), text("block_end_string"))
            .variable_delimiters(text("variable_start_string"), text("variable_end_string"))
            .comment_delimiters(text("comment_start_string"), text("comment_end_string"))
            .line_statement_prefix(text("line_statement_prefix"))
            .line_comment_prefix(text("line_comment_prefix"))
            .trim_blocks(flag("trim_blocks"))
            .lstrip_blocks(flag("lstrip_blocks"))
            .keep_trailing_newline(flag("keep_trailing_newline"));
        builder.build()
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
        let template = Box::leak(Box::new(self.build(text)?));
        parsed.insert(text.into(), template);
        Ok(template)
    }

    /// minijinja has no `+1`. The sign does nothing, so it becomes a space.
    fn without_unary_plus(&self, source: String) -> String {
        let Some(config) = source.contains('+').then(|| self.config().ok()).flatten() else {
            return source;
        };
        let mut bytes = source.clone().into_bytes();
        let mut follows_operand = false;
        for (token, span) in machinery::tokenize(&source, self.form == Form::Expression, config)
            .map_while(Result::ok)
        {
            use machinery::Token::{
                BraceClose, BracketClose, Float, Ident, Int, Int128, ParenClose, Plus, Str, String,
            };
            if matches!(token, Plus) && !follows_operand {
                bytes[span.start_offset as usize] = b' ';
            }
            follows_operand = matches!(
                token,
                Ident(_)
                    | Str(_)
                    | String(_)
                    | Int(_)
                    | Int128(_)
                    | Float(_)
                    | ParenClose
                    | BracketClose
                    | BraceClose
            );
        }
        String::from_utf8(bytes).unwrap_or(source)
    }

    fn build(&self, text: &str) -> Result<Template> {
        let source = hide_backslashes(&text.replace("\r\n", "\n").replace('\r', "\n"));
        let source: &'static str = self.without_unary_plus(source).leak();
        let what = if self.form == Form::Expression {
            "expression"
        } else {
            "template"
        };
        let invalid = |cause: minijinja::Error| {
            let mut error = Error::new(format!("Syntax error in {what}"))
                .detail(cause.detail().unwrap_or_default());
            error.origin = SourceFile::NONE.at(cause.line().unwrap_or(1), 0);
            error
        };
        let lowering = Lowering::new(self);
        match self.form {
            Form::Expression => {
                lowering.expression_template(&machinery::parse_expr(source).map_err(invalid)?)
            }
            _ => lowering.template(
                &machinery::parse(source, "", self.config().map_err(invalid)?).map_err(invalid)?,
            ),
        }
    }
}

/// Unicode sets these aside for a program's own use. They take each backslash, with the quote that it
/// may escape, past minijinja, whose escapes are not Python's.
const STAND_INS: [(&str, &str); 4] = [
    ("\\\\", "\u{fdd0}\u{fdd0}"),
    ("\\'", "\u{fdd1}"),
    ("\\\"", "\u{fdd2}"),
    ("\\", "\u{fdd0}"),
];

fn hide_backslashes(text: &str) -> String {
    if !text.contains('\\') {
        return text.into();
    }
    STAND_INS
        .iter()
        .fold(text.into(), |text, (real, stand_in)| {
            text.replace(real, stand_in)
        })
}

pub fn restore_backslashes(text: &str) -> String {
    if text.is_ascii() {
        return text.into();
    }
    STAND_INS
        .iter()
        .fold(text.into(), |text, (real, stand_in)| {
            text.replace(stand_in, real)
        })
}

/// Reads the escapes of a Python string. An unknown one stays as it is.
pub fn unescape(text: &str) -> String {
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
            Some('\n') => Some((None, 1)),
            Some('x') => number(1..3, 16),
            Some('u') => number(1..5, 16),
            Some('U') => number(1..9, 16),
            Some('0'..='7') => number(0..3, 8)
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
