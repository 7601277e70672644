//! Looking for lines. Compiling a regular expression costs more than reading most files, so it is put off
//! until a line has the plain text that every match must have.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use fancy_regex::Regex;

use crate::template::regex;
use crate::value::Result;

pub struct LinePattern<'a> {
    /// `None` when the plain text is all there is to it.
    source: Option<&'a str>,
    needed: &'a str,
    compiled: OnceCell<Result<Arc<Regex>>>,
}

impl<'a> LinePattern<'a> {
    pub fn plain(text: &'a str) -> LinePattern<'a> {
        LinePattern {
            source: None,
            needed: text,
            compiled: OnceCell::new(),
        }
    }

    pub fn regex(source: &'a str) -> LinePattern<'a> {
        LinePattern {
            source: Some(source),
            ..LinePattern::plain(needed_text(source).unwrap_or_default())
        }
    }

    pub fn may_match(&self, line: &str) -> bool {
        line.contains(self.needed)
    }

    pub fn matches(&self, line: &str) -> Result<bool> {
        match self.source {
            _ if !self.may_match(line) => Ok(false),
            Some(source) => Ok(self
                .compiled
                .get_or_init(|| regex(source))
                .as_ref()
                .map_err(Clone::clone)?
                .is_match(line)?),
            None => Ok(true),
        }
    }

    /// The `first` line that matches, or else the last.
    pub fn find(&self, text: &str, first: bool) -> Result<Option<Range<usize>>> {
        let mut lines = text.split_inclusive('\n');
        let mut rest = 0..text.len();
        while let Some(line) = if first {
            lines.next()
        } else {
            lines.next_back()
        } {
            let start = if first {
                rest.start
            } else {
                rest.end - line.len()
            };
            if self.matches(line)? {
                return Ok(Some(start..start + line.len()));
            }
            rest = if first {
                start + line.len()..rest.end
            } else {
                rest.start..start
            };
        }
        Ok(None)
    }
}

/// The longest run of plain text outside all groups and classes. `None` when the pattern has a choice at its
/// top level, a flag, or anything else that makes that hard to be sure of, an error included.
fn needed_text(pattern: &str) -> Option<&str> {
    let mut longest = "";
    let mut start = 0;
    let mut depth = 0u32;
    let mut letters = pattern
        .char_indices()
        .chain([(pattern.len(), '$')])
        .peekable();
    while let Some((at, letter)) = letters.next() {
        let mut run = &pattern[start..at];
        match letter {
            '|' if depth == 0 => return None,
            '(' if pattern[at..].starts_with("(?")
                && !pattern[at + 2..].starts_with([':', '=', '!', '<', 'P']) =>
            {
                return None;
            }
            '\\' => drop(letters.next().filter(|(_, escaped)| {
                !escaped.is_alphanumeric() || "sSdDwWbBAZtn".contains(*escaped)
            })?),
            '[' => {
                letters.next_if(|(_, letter)| *letter == '^');
                letters.next_if(|(_, letter)| *letter == ']');
                while let (_, letter) = letters.next()?
                    && letter != ']'
                {
                    letters.next_if(|_| letter == '\\');
                }
            }
            '?' | '*' | '{' => {
                run = run.strip_suffix(|_| true).unwrap_or(run);
                if letter == '{' {
                    while letters
                        .next_if(|(_, letter)| letter.is_ascii_digit() || *letter == ',')
                        .is_some()
                    {}
                    letters.next_if(|(_, letter)| *letter == '}')?;
                }
            }
            '(' | ')' | '|' | '.' | '^' | '$' | '+' => {}
            _ => continue,
        }
        if depth == 0 && run.len() > longest.len() {
            longest = run;
        }
        depth = depth.checked_add_signed(i32::from(letter == '(') - i32::from(letter == ')'))?;
        start = letters.peek().map_or(pattern.len(), |(next, _)| *next);
    }
    (depth == 0).then_some(longest)
}
