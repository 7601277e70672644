//! Noticing a node type that nothing in the repository names, which is most likely misspelt.

use std::path::Path;

use super::{Job, Record};
use crate::report;
use crate::system::{Host, own};

const LARGEST_SEARCHED: u64 = 1 << 20;

pub(super) fn warn_if_unnamed(job: &Job, checkout: &Path, record: &mut Record) {
    let Some(name) = job
        .options
        .node_type
        .as_deref()
        .filter(|name| !name.is_empty())
    else {
        return;
    };
    if !is_named(checkout, name) {
        let note = format!(
            "nothing in the repository names the node type '{name}', so only the plays for all nodes apply"
        );
        report::warn(&note);
        record.say(&note);
        record.findings.insert("unnamed_node_type".into(), 1);
    }
}

/// As a word, in any file or in any file's name. The search goes level by level, so a playbook usually ends it.
fn is_named(checkout: &Path, name: &str) -> bool {
    let has_word = |text: &[u8]| {
        let is_letter = |index: Option<usize>| {
            index
                .and_then(|index| text.get(index))
                .is_some_and(u8::is_ascii_alphanumeric)
        };
        memchr::memmem::find_iter(text, name)
            .any(|at| !is_letter(at.checked_sub(1)) && !is_letter(Some(at + name.len())))
    };
    let mut level = own::list(checkout);
    level.retain(|path| !path.ends_with(".git"));
    while !level.is_empty() {
        let mut deeper = Vec::new();
        for path in &level {
            let Ok(Some(found)) = Host::local().lstat(path) else {
                continue;
            };
            if has_word(path.file_name().unwrap_or_default().as_encoded_bytes())
                || found.is_file()
                    && Host::local()
                        .read_range(path, 0, LARGEST_SEARCHED)
                        .is_ok_and(|text| has_word(&text))
            {
                return true;
            } else if found.is_dir() {
                deeper.extend(own::list(path));
            }
        }
        level = deeper;
    }
    false
}
