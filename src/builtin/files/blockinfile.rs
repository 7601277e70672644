use super::document::{self, Document, joined, lines};
use super::pattern::LinePattern;
use crate::module::prelude::*;
use crate::template::regex;

pub static MODULE: Module = Module::new("ansible.builtin.blockinfile", "Keeps a marked block of lines in a file.", run)
    .params(&[
        document::PATH,
        Param::str("state", "Whether the block should be there.").choices(&["absent", "present"]).default("present"),
        Param::str("block", "The lines between the markers; none removes the block.").aliases(&["content"]).default(""),
        Param::str("marker", "The line before and after the block.").default("# {mark} ANSIBLE MANAGED BLOCK"),
        Param::str("marker_begin", "What `{mark}` is before the block.").default("BEGIN"),
        Param::str("marker_end", "What `{mark}` is after the block.").default("END"),
        Param::str("insertafter", "A new block goes after the last line that matches, or at `EOF`, the default."),
        Param::str("insertbefore", "A new block goes before the last line that matches, or at `BOF`."),
        Param::bool("prepend_newline", "Keep a blank line before the block.").default("false"),
        Param::bool("append_newline", "Keep a blank line after the block.").default("false"),
        document::CREATE,
    ])
    .shared(&[document::SHARED, file_params::ATTRIBUTES])
    .rules(&[Rule::Exclusive(&["insertbefore", "insertafter"])])
    .notes(super::Encoding::NOTE);

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let (file, present) = (Document::of_task(args, cx)?, args.str("state") == "present");
    match (file.exists, args.flag("create"), present) {
        (false, false, _) => return Err(file.missing("Path")),
        (false, true, false) => return Ok(Outcome::new().with("msg", format!("File {} not present", args.str("path")))),
        _ => {}
    }
    let text = &file.text;
    let [begin, end] =
        ["marker_begin", "marker_end"].map(|mark| args.str("marker").replace("{mark}", args.str(mark)) + "\n");
    let last =
        |marker: &str| lines(text).filter(|(_, line)| *line == marker).last().map(|(at, line)| (at, at + line.len()));
    let (before, after) = match last(&begin).zip(last(&end)) {
        Some((begin, end)) => (&text[..begin.0.min(end.0)], &text[begin.1.max(end.1)..]),
        None => text.split_at(place(args, text)?),
    };
    let block = match args.str("block") {
        block if present && !block.is_empty() => begin + &joined(block, &[&end]),
        _ => String::new(),
    };
    let blank = |name, neighbour: Option<&str>| {
        if present && args.flag(name) && neighbour.is_some_and(|line| line != "\n") { "\n" } else { "" }
    };
    let above = blank("prepend_newline", before.split_inclusive('\n').next_back());
    let below = blank("append_newline", after.split_inclusive('\n').next());
    let edited = joined(before, &[above, &block, below, after]);
    let written = file.save(args, cx, (!file.exists || edited != *text).then_some(edited))?;
    let done = match (file.exists, block.is_empty()) {
        (false, _) => "File created",
        (true, true) => "Block removed",
        (true, false) => "Block inserted",
    };
    Ok(Outcome::new().with("msg", document::summary(done, &written)).with_some("backup_file", written.backup))
}

/// The offset at which a new block goes.
fn place(args: &Args, text: &str) -> Result<usize> {
    let (anchor, after) = match (args.opt_str("insertafter"), args.opt_str("insertbefore")) {
        (_, Some("BOF")) => return Ok(0),
        (Some("EOF") | None, None) => return Ok(text.len()),
        (after, before) => (after.or(before).unwrap_or_default(), after.is_some()),
    };
    let flags = anchor.strip_prefix("(?").and_then(|rest| rest.split_once(')')).map_or("", |(flags, _)| flags);
    let found = match flags.contains('m') && flags.chars().all(|flag| flag.is_ascii_lowercase()) {
        true => regex(anchor)?.find(text)?.and_then(|found| {
            let inside = if after { found.end() } else { found.start() };
            lines(text).map(|(at, line)| at..at + line.len()).find(|line| line.contains(&inside))
        }),
        false => LinePattern::regex(anchor).find(text, false)?,
    };
    Ok(found.map_or(text.len(), |line| if after { line.end } else { line.start }))
}
