use std::ops::Range;

use super::document::{self, Document, joined, lines};
use super::pattern::LinePattern;
use crate::module::prelude::*;
use crate::template::{expand_replacement, regex};

pub static MODULE: Module =
    Module::new("ansible.builtin.lineinfile", "Puts one line in a file, or takes lines out.", run)
        .params(&[
            document::PATH,
            Param::str("state", "Whether the line should be there.").choices(&["absent", "present"]).default("present"),
            Param::str("line", "The line.").aliases(&["value"]),
            Param::str("regexp", "The last line that matches is replaced; or all that match are removed.")
                .aliases(&["regex"]),
            Param::str("search_string", "Like `regexp`, but plain text."),
            Param::bool("backrefs", "Fill in `regexp`'s groups in `line`, and do nothing without a match.")
                .default("false"),
            Param::str("insertafter", "A new line goes after the last that matches this, or at `EOF`, the default."),
            Param::str("insertbefore", "A new line goes before the last that matches this, or at `BOF`."),
            Param::bool("firstmatch", "Go by the first match, not the last.").default("false"),
            document::CREATE,
        ])
        .shared(&[document::SHARED, file_params::ATTRIBUTES])
        .rules(&[
            Rule::Exclusive(&["insertbefore", "insertafter"]),
            Rule::Exclusive(&["regexp", "search_string"]),
            Rule::Exclusive(&["backrefs", "search_string"]),
        ])
        .notes(super::Encoding::NOTE);

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    if let Some(name) = ["regexp", "search_string"].iter().find(|name| args.opt_str(name) == Some("")) {
        cx.warn(format!("{name} is empty, so every line matches it; leave it out to match none"));
    }
    let wanted =
        args.opt_str("regexp").map(LinePattern::regex).or(args.opt_str("search_string").map(LinePattern::plain));
    let file = Document::of_task(args, cx)?;
    let (outcome, edited, message) = match (args.str("state"), args.opt_str("line")) {
        ("present", None) => bail!("line is required with state=present"),
        ("present", _) if args.flag("backrefs") && wanted.is_none() => bail!("regexp is required with backrefs=true"),
        ("present", _) if !file.exists && !args.flag("create") => return Err(file.missing("Destination")),
        ("present", Some(line)) => {
            let (edited, message) = with_line(args, &file.text, line, wanted.as_ref())?.unzip();
            (Outcome::new(), edited, message.unwrap_or_default().to_owned())
        }
        (_, None) if wanted.is_none() => bail!("one of line, search_string, or regexp is required with state=absent"),
        _ if !file.exists => return Ok(Outcome::new().with("msg", "file not present")),
        (_, line) => {
            let (mut kept, mut found) = (String::new(), 0);
            for (_, candidate) in lines(&file.text) {
                match wanted.as_ref().map_or(Ok(Some(bare(candidate)) == line), |wanted| wanted.matches(candidate))? {
                    true => found += 1,
                    false => kept.push_str(candidate),
                }
            }
            (Outcome::new().with("found", found), (found > 0).then_some(kept), format!("{found} line(s) removed"))
        }
    };
    let written = file.save(args, cx, edited)?;
    Ok(outcome.with("msg", document::summary(&message, &written)).with("backup", written.backup.unwrap_or_default()))
}

fn bare(line: &str) -> &str {
    line.trim_end_matches(['\r', '\n'])
}

fn ended(line: &str) -> String {
    if line.ends_with('\n') { line.into() } else { format!("{line}\n") }
}

/// The text with the line in it, and what was done; nothing when it is there already.
fn with_line(
    args: &Args,
    text: &str,
    line: &str,
    wanted: Option<&LinePattern>,
) -> Result<Option<(String, &'static str)>> {
    let (first, backrefs) = (args.flag("firstmatch"), args.flag("backrefs"));
    let replaced = |old: Range<usize>, new: &str| {
        let new = ended(new);
        (text[old.clone()] != new).then(|| ([&text[..old.start], &new, &text[old.end..]].concat(), "line replaced"))
    };
    if let Some(wanted) = wanted {
        // When only the line itself could match, it does not matter whether it does, and nothing is compiled.
        let mut candidates = lines(text).filter(|(_, candidate)| wanted.may_match(candidate)).peekable();
        let is_line = |(_, candidate): (usize, &str)| candidate.strip_suffix('\n') == Some(line);
        if !backrefs && !first && candidates.peek().is_some() && candidates.all(is_line) {
            return Ok(None);
        }
        if let Some(old) = wanted.find(text, first)? {
            let captures = backrefs.then(|| Ok::<_, Error>(regex(args.str("regexp"))?.captures(&text[old.clone()])?));
            let expanded = captures.transpose()?.flatten().map(|captures| expand_replacement(&captures, line));
            return Ok(replaced(old, expanded.transpose()?.as_deref().unwrap_or(line)));
        }
    }
    let anchor = args.opt_str("insertafter").or(args.opt_str("insertbefore")).unwrap_or("EOF");
    let find_anchor = || match anchor {
        "BOF" | "EOF" => Ok(None),
        anchor => LinePattern::regex(anchor).find(text, first),
    };
    // With `firstmatch`, the line only counts as there up to its place.
    let horizon = if first { find_anchor()?.map_or(text.len(), |anchor| anchor.end) } else { text.len() };
    if let Some((start, old)) = lines(&text[..horizon]).filter(|(_, candidate)| bare(candidate) == line).last() {
        return Ok(replaced(start..start + old.len(), line));
    }
    let place = match find_anchor()? {
        _ if backrefs => return Ok(None),
        Some(anchor) if !args.is_given("insertafter") => anchor.start,
        Some(anchor) if text[anchor.end..].lines().next() == Some(line) => return Ok(None),
        Some(anchor) => anchor.end,
        None if anchor == "BOF" => 0,
        None => text.len(),
    };
    Ok(Some((joined(&text[..place], &[line, "\n", &text[place..]]), "line added")))
}
