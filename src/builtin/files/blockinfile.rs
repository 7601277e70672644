use super::document::{self, Document, DocumentParams, joined, lines};
use super::pattern::LinePattern;
use crate::module::prelude::*;
use crate::template::regex;

pub static MODULE: Module = module!(
    "ansible.builtin.blockinfile",
    "Keeps a marked block of lines in a file.",
    Params,
    run
)
.file_work(FileWork::EditsExisting)
.rules(&[Rule::Exclusive(&["insertbefore", "insertafter"])])
.notes(super::Encoding::NOTE);

params! {
    struct Params<'a> {
        /// Whether the block should be there.
        state: Presence = "present",
        /// The lines between the markers; none removes the block.
        block: &'a str = "" => aliases(&["content"]),
        /// The line before and after the block.
        marker: &'a str = "# {mark} ANSIBLE MANAGED BLOCK",
        /// What `{mark}` is before the block.
        marker_begin: &'a str = "BEGIN",
        /// What `{mark}` is after the block.
        marker_end: &'a str = "END",
        /// A new block goes after the last line that matches, or at `EOF`, the default.
        insertafter: Option<&'a str>,
        /// A new block goes before the last line that matches, or at `BOF`.
        insertbefore: Option<&'a str>,
        /// Keep a blank line before the block.
        prepend_newline: bool = "false",
        /// Keep a blank line after the block.
        append_newline: bool = "false",
        /// Make the file, and its folders, if it is missing.
        create: bool = "false",
        ..document: DocumentParams,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let file = Document::of_task(&args.document, cx)?;
    // Where the file has no one ending to give the block, it keeps its own.
    let own_endings = file.has_mixed_endings().then_some(args.block);
    let file = file.raw_for(&[], &[Some(args.marker), own_endings]);
    let present = args.state == Presence::Present;
    match (file.exists, args.create, present) {
        (false, false, _) => return Err(file.missing("Path")),
        (false, true, false) => {
            return Ok(
                Outcome::new().with("msg", format!("File {} not present", file.path.display()))
            );
        }
        _ => {}
    }
    let text = &file.text;
    let [begin, end] =
        [args.marker_begin, args.marker_end].map(|mark| args.marker.replace("{mark}", mark) + "\n");
    if present
        && !args.block.is_empty()
        && (begin == end || begin.matches('\n').count() + end.matches('\n').count() > 2)
    {
        return Err(Error::new(
            "the block could never be found again by its marker, and would be added at each run",
        )
        .hint("make the marker one line that has {mark} in it"));
    }
    let last = |marker: &str| {
        lines(text)
            .filter(|(_, line)| *line == marker)
            .last()
            .map(|(at, line)| (at, at + line.len()))
    };
    let (before, after) = match last(&begin).zip(last(&end)) {
        Some((begin, end)) => (&text[..begin.0.min(end.0)], &text[begin.1.max(end.1)..]),
        None => text.split_at(place(args, text)?),
    };
    let block = match args.block {
        block if present && !block.is_empty() => begin + &joined(block, &[&end]),
        _ => String::new(),
    };
    let blank = |is_wanted, neighbour: Option<&str>| {
        if present && is_wanted && neighbour.is_some_and(|line| line != "\n") {
            "\n"
        } else {
            ""
        }
    };
    let above = blank(
        args.prepend_newline,
        before.split_inclusive('\n').next_back(),
    );
    let below = blank(args.append_newline, after.split_inclusive('\n').next());
    let edited = joined(before, &[above, &block, below, after]);
    let written = file.save(
        &args.document,
        cx,
        (!file.exists || edited != *text).then_some(edited),
    )?;
    let done = match (file.exists, block.is_empty()) {
        (false, _) => "File created",
        (true, true) => "Block removed",
        (true, false) => "Block inserted",
    };
    Ok(Outcome::new()
        .with("msg", document::summary(done, &written))
        .with_some("backup_file", written.backup))
}

/// The offset at which a new block goes.
fn place(args: &Params, text: &str) -> Result<usize> {
    let (anchor, after) = match (args.insertafter, args.insertbefore) {
        (_, Some("BOF")) => return Ok(0),
        (Some("EOF") | None, None) => return Ok(text.len()),
        (after, before) => (after.or(before).unwrap_or_default(), after.is_some()),
    };
    let flags = anchor
        .strip_prefix("(?")
        .and_then(|rest| rest.split_once(')'))
        .map_or("", |(flags, _)| flags);
    let found = if flags.contains('m') && flags.chars().all(|flag| flag.is_ascii_lowercase()) {
        regex(anchor)?.find(text)?.and_then(|found| {
            let inside = if after { found.end() } else { found.start() };
            lines(text)
                .map(|(at, line)| at..at + line.len())
                .find(|line| line.contains(&inside))
        })
    } else {
        LinePattern::regex(anchor).find(text, false)?
    };
    Ok(found.map_or(text.len(), |line| if after { line.end } else { line.start }))
}
