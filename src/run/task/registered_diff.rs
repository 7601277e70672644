//! The `diff` of a registered result, in the form that each kind of module has in Ansible.
//!
//! It is made of what `--diff` would print, so it holds no secret.

use crate::map;
use crate::module::{FileWork, FreeForm, Module};
use crate::report::Diff;
use crate::value::{Map, Value};

/// `subject` is the path that the task names.
pub fn of(module: &Module, diffs: &[Diff], is_on: bool, subject: Option<Value>) -> Option<Value> {
    let path = subject.unwrap_or_else(|| "".into());
    let headed = |sides: Map, part: &str| {
        let header = path.excerpt(&format!("{}{part}", path.text()));
        sides
            .with("before_header", &header)
            .with("after_header", header)
    };
    let contents: Vec<Map> = diffs.iter().filter_map(content).collect();
    let first_content = || {
        contents
            .first()
            .cloned()
            .unwrap_or_else(|| map! { "before" => "", "after" => "" })
    };
    let has_state = diffs.iter().any(|diff| matches!(diff, Diff::State { .. }));
    Some(match module.file_work {
        FileWork::EditsExisting => {
            let attributes = if has_state {
                states(diffs, Map::new())
            } else {
                Map::new()
            };
            vec![
                headed(first_content(), " (content)"),
                headed(attributes, " (file attributes)"),
            ]
            .into()
        }
        FileWork::Edits => headed(first_content(), " (content)").into(),
        FileWork::Rewrites if !is_on || !contents.is_empty() => contents.into(),
        _ if !is_on || module.free_form == FreeForm::Command => return None,
        FileWork::Rewrites | FileWork::Arranges => states(diffs, map! { "path" => &path }).into(),
        FileWork::None if has_state && contents.is_empty() => {
            states(diffs, map! { "path" => &path }).into()
        }
        FileWork::None => first_content()
            .with(
                "prepared",
                diffs.iter().map(Diff::unified).collect::<String>(),
            )
            .into(),
    })
}

fn content(diff: &Diff) -> Option<Map> {
    let (subject, before, after) = match diff {
        Diff::Text {
            subject,
            before,
            after,
        } => (subject, before.clone(), after.clone()),
        Diff::Withheld { subject, .. } => (subject, String::new(), diff.unified()),
        Diff::State { .. } => return None,
    };
    Some(
        map! { "before" => before, "after" => after, "before_header" => subject, "after_header" => subject },
    )
}

/// Both sides start as `common`.
fn states(diffs: &[Diff], common: Map) -> Map {
    let mut old = common.clone();
    let mut new = common;
    for diff in diffs {
        if let Diff::State { before, after, .. } = diff {
            old.update(before);
            new.update(after);
        }
    }
    map! { "before" => old, "after" => new }
}
