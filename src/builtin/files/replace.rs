use super::document::{self, Document, DocumentParams};
use super::pattern::LinePattern;
use crate::module::prelude::*;
use crate::template::{regex, regex_replace};

pub static MODULE: Module = module!(
    "ansible.builtin.replace",
    "Replaces every match of a pattern in a file.",
    Params,
    run
)
.notes(super::Encoding::NOTE);

params! {
    struct Params<'a> {
        /// What to replace; `^` and `$` match at each line.
        regexp: &'a str,
        /// What to put there; `\1` and `\g<name>` stand for groups.
        replace: &'a str = "",
        /// Leave the file alone up to the end of this pattern.
        after: Option<&'a str>,
        /// Leave the file alone from this pattern on.
        before: Option<&'a str>,
        ..document: DocumentParams,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let file = Document::of_task(&args.document, cx)?.raw_for(
        &[
            Some(args.regexp),
            Some(args.replace),
            args.after,
            args.before,
        ],
        &[],
    );
    if !file.exists {
        return Err(file.missing("Path"));
    }
    let text = file.text.as_str();
    let outcome = Outcome::new().with("rc", 0);
    let section = match (
        args.after.unwrap_or_default(),
        args.before.unwrap_or_default(),
    ) {
        ("", "") => 0..text.len(),
        (after, before) => {
            let lazily = if after.is_empty() || before.is_empty() {
                ""
            } else {
                "?"
            };
            let pattern = format!("{after}(?P<subsection>.*{lazily}){before}");
            let found = regex(&format!("(?s){pattern}"))?.captures(text)?;
            match found.and_then(|found| found.name("subsection")) {
                Some(section) => section.range(),
                None => {
                    let message = format!(
                        "Pattern for before/after params did not match the given file: {pattern}"
                    );
                    return Ok(outcome.with("msg", message));
                }
            }
        }
    };
    let old = &text[section.clone()];
    let pattern = args.regexp;
    let replaced = LinePattern::regex(pattern).may_match(old).then(|| {
        regex_replace(&*regex(&format!("(?m){pattern}"))?, old, args.replace, 0)
            .map_err(|error| error.context("Unable to process replace"))
    });
    let (new, count) = replaced.transpose()?.filter(|(new, _)| new != old).unzip();
    let written = file.save(
        &args.document,
        cx,
        new.map(|new| [&text[..section.start], &new, &text[section.end..]].concat()),
    )?;
    let message = document::summary(
        &format!("{} replacements made", count.unwrap_or(0)),
        &written,
    );
    Ok(outcome
        .with("msg", message)
        .with_some("backup_file", written.backup))
}
