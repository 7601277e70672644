use std::ops::Range;

use super::document::{self, Document, DocumentParams, joined, lines};
use super::pattern::LinePattern;
use crate::module::prelude::*;
use crate::template::{expand_replacement, regex};

pub static MODULE: Module = module!(
    "ansible.builtin.lineinfile",
    "Puts one line in a file, or takes lines out.",
    Params,
    run
)
.file_work(FileWork::EditsExisting)
.rules(&[
    Rule::Exclusive(&["insertbefore", "insertafter"]),
    Rule::Exclusive(&["regexp", "search_string"]),
    Rule::Exclusive(&["backrefs", "search_string"]),
])
.notes(super::Encoding::NOTE);

params! {
    struct Params<'a> {
        /// Whether the line should be there.
        state: Presence = "present",
        /// The line.
        line: Option<&'a str> => aliases(&["value"]),
        /// The last line that matches is replaced; or all that match are removed.
        regexp: Option<&'a str> => aliases(&["regex"]),
        /// Like `regexp`, but plain text.
        search_string: Option<&'a str>,
        /// Fill in `regexp`'s groups in `line`, and do nothing without a match.
        backrefs: bool = "false",
        /// A new line goes after the last that matches this, or at `EOF`, the default.
        insertafter: Option<&'a str>,
        /// A new line goes before the last that matches this, or at `BOF`.
        insertbefore: Option<&'a str>,
        /// Go by the first match, not the last.
        firstmatch: bool = "false",
        /// Make the file, and its folders, if it is missing.
        create: bool = "false",
        ..document: DocumentParams,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    for (name, pattern) in [
        ("regexp", args.regexp),
        ("search_string", args.search_string),
    ] {
        if pattern == Some("") {
            cx.warn(format!(
                "{name} is empty, so every line matches it; leave it out to match none"
            ));
        }
    }
    let wanted = args
        .regexp
        .map(LinePattern::regex)
        .or(args.search_string.map(LinePattern::plain));
    let file = Document::of_task(&args.document, cx)?.raw_for(
        &[args.regexp, if args.backrefs { args.line } else { None }],
        &[args.line, args.search_string],
    );
    let (outcome, edited, message) = match (args.state, args.line) {
        (Presence::Present, None) => bail!("line is required with state=present"),
        (Presence::Present, _) if args.backrefs && wanted.is_none() => {
            bail!("regexp is required with backrefs=true")
        }
        (Presence::Present, _) if !file.exists && !args.create => {
            return Err(file.missing("Destination"));
        }
        (Presence::Present, Some(line)) => {
            let (edited, message) = with_line(args, &file.text, line, wanted.as_ref())?.unzip();
            (
                Outcome::new(),
                edited,
                message.unwrap_or_default().to_owned(),
            )
        }
        (_, None) if wanted.is_none() => {
            bail!("one of line, search_string, or regexp is required with state=absent")
        }
        _ if !file.exists => return Ok(Outcome::new().with("msg", "file not present")),
        (_, line) => {
            let mut kept = String::new();
            let mut found = 0;
            for (_, candidate) in lines(&file.text) {
                if wanted
                    .as_ref()
                    .map_or(Ok(Some(bare(candidate)) == line), |wanted| {
                        wanted.matches(candidate)
                    })?
                {
                    found += 1
                } else {
                    kept.push_str(candidate)
                }
            }
            (
                Outcome::new().with("found", found),
                (found > 0).then_some(kept),
                format!("{found} line(s) removed"),
            )
        }
    };
    let written = file.save(&args.document, cx, edited)?;
    Ok(outcome
        .with("msg", document::summary(&message, &written))
        .with("backup", written.backup.unwrap_or_default()))
}

fn bare(line: &str) -> &str {
    line.trim_end_matches(['\r', '\n'])
}

fn ended(line: &str) -> String {
    if line.ends_with('\n') {
        line.into()
    } else {
        format!("{line}\n")
    }
}

/// The text with the line in it, and what was done; `None` when it is there already.
fn with_line(
    args: &Params,
    text: &str,
    line: &str,
    wanted: Option<&LinePattern>,
) -> Result<Option<(String, &'static str)>> {
    let first = args.firstmatch;
    let backrefs = args.backrefs;
    let replaced = |old: Range<usize>, new: &str| {
        let new = ended(new);
        (text[old.clone()] != new).then(|| {
            (
                [&text[..old.start], &new, &text[old.end..]].concat(),
                "line replaced",
            )
        })
    };
    if let Some(wanted) = wanted {
        // When only the line itself could match, it does not matter whether it does, and nothing is compiled.
        let mut candidates = lines(text)
            .filter(|(_, candidate)| wanted.may_match(candidate))
            .peekable();
        let is_line = |(_, candidate): (usize, &str)| candidate.strip_suffix('\n') == Some(line);
        if !backrefs && !first && candidates.peek().is_some() && candidates.all(is_line) {
            return Ok(None);
        }
        if let Some(old) = wanted.find(text, first)? {
            let captures = backrefs.then(|| {
                Ok::<_, Error>(
                    regex(args.regexp.unwrap_or_default())?.captures(&text[old.clone()])?,
                )
            });
            let expanded = captures
                .transpose()?
                .flatten()
                .map(|captures| expand_replacement(&captures, line));
            return Ok(replaced(
                old,
                expanded.transpose()?.as_deref().unwrap_or(line),
            ));
        }
    }
    let anchor = args.insertafter.or(args.insertbefore).unwrap_or("EOF");
    let find_anchor = || match anchor {
        "BOF" | "EOF" => Ok(None),
        anchor => LinePattern::regex(anchor).find(text, first),
    };
    // With `firstmatch`, the line only counts as there up to its place.
    let horizon = if first {
        find_anchor()?.map_or(text.len(), |anchor| anchor.end)
    } else {
        text.len()
    };
    if let Some((start, old)) = lines(&text[..horizon])
        .filter(|(_, candidate)| bare(candidate) == bare(line))
        .last()
    {
        return Ok(replaced(start..start + old.len(), line));
    }
    let place = match find_anchor()? {
        _ if backrefs => return Ok(None),
        Some(anchor) if args.insertafter.is_none() => anchor.start,
        Some(anchor) if text[anchor.end..].lines().next() == Some(line) => return Ok(None),
        Some(anchor) => anchor.end,
        None if anchor == "BOF" => 0,
        None => text.len(),
    };
    Ok(Some((
        joined(&text[..place], &[line, "\n", &text[place..]]),
        "line added",
    )))
}
