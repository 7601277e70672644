//! The repositories that make up a revision: its own, and those of its submodules.

use std::path::Path;

use git2::{Config, ErrorCode, FileMode};

use super::store::{Fault, Store};
use super::{Revision, Source, Wanted};
use crate::value::{Error, ErrorKind, Result};

const DEEPEST: usize = 16;

pub struct Part {
    /// From the top of the checkout; empty for the revision's own repository.
    pub path: String,
    pub source: Source,
    pub commit: String,
    /// The commit is not the one that the tree records.
    pub is_tracked: bool,
}

struct Submodule {
    path: String,
    url: String,
    branch: Option<String>,
    commit: String,
}

/// Each part comes after the one that holds it, and has been fetched. With `track`, submodules are at the
/// tips of their branches.
pub fn parts(source: &Source, revision: &Revision, track: bool) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    let top = Part {
        path: String::new(),
        source: source.clone(),
        commit: revision.commit.clone(),
        is_tracked: false,
    };
    gather(top, revision, track, 0, &mut parts).map_err(|error| match error.kind {
        ErrorKind::Usage => error.with_kind(ErrorKind::Fetch).context("in .gitmodules"),
        _ => error,
    })?;
    Ok(parts)
}

fn gather(
    part: Part,
    revision: &Revision,
    track: bool,
    depth: usize,
    parts: &mut Vec<Part>,
) -> Result<()> {
    let submodules = part.source.mended(|store| declared(store, &part.commit))?;
    let parent = part.source.clone();
    let prefix = if depth == 0 {
        String::new()
    } else {
        format!("{}/", part.path)
    };
    parts.push(part);
    for submodule in submodules {
        let path = format!("{prefix}{}", submodule.path);
        let source = parent.submodule(&submodule.url)?;
        if depth == DEEPEST {
            return Err(Error::of(
                ErrorKind::Fetch,
                format!("the submodule {path} is nested too deeply"),
            ));
        }
        let mut commit = revision
            .submodules
            .get(&path)
            .unwrap_or(&submodule.commit)
            .clone();
        let wanted = if track {
            let branch = submodule.branch.as_deref().and_then(|branch| {
                if branch == "." {
                    revision.branch()
                } else {
                    Some(branch)
                }
            });
            Some(branch.map_or(Wanted::Head, |branch| {
                Wanted::name(format!("refs/heads/{branch}"))
            }))
        } else {
            (!source.mended(|store| Ok(store.has(&commit)))?).then(|| Wanted::name(commit.clone()))
        };
        if let Some(wanted) = wanted {
            commit = source
                .fetch(&wanted)
                .map_err(|error| error.context(format_args!("submodule {path}")))?
                .commit;
        }
        gather(
            Part {
                path,
                source,
                is_tracked: commit != submodule.commit,
                commit,
            },
            revision,
            track,
            depth + 1,
            parts,
        )?;
    }
    Ok(())
}

/// The repository and the recorded commit of each submodule of one commit. Nothing is fetched.
pub fn direct(parent: &Source, store: &Store, commit: &str) -> Result<Vec<(Source, String)>> {
    let submodules = declared(store, commit)?;
    submodules
        .into_iter()
        .map(|submodule| Ok((parent.submodule(&submodule.url)?, submodule.commit)))
        .collect()
}

/// The entries of `.gitmodules` for which the tree records a commit.
fn declared(store: &Store, commit: &str) -> Result<Vec<Submodule>, Fault> {
    let tree = store.commit(commit)?.tree()?;
    let Some(file) = tree.get_name(".gitmodules") else {
        return Ok(Vec::new());
    };
    let file = file.to_object(&store.repository)?;
    let text = String::from_utf8_lossy(file.as_blob().map_or(&[], |blob| blob.content()));
    let config = Config::create_from_str(text.trim_start_matches('\u{feff}')).map_err(|cause| {
        Error::of(
            ErrorKind::Parse,
            format!("cannot read .gitmodules: {}", cause.message()),
        )
    })?;
    let mut settings = std::collections::BTreeMap::new();
    config.entries(None)?.for_each(|entry| {
        if let (Ok(name), true) = (entry.name(), entry.has_value()) {
            settings.insert(
                name.to_owned(),
                String::from_utf8_lossy(entry.value_bytes()).into_owned(),
            );
        }
    })?;
    let mut submodules = Vec::new();
    for (section, path) in settings
        .iter()
        .filter_map(|(name, path)| Some((name.strip_suffix(".path")?, path)))
    {
        let setting = |name: &str| settings.get(&format!("{section}.{name}")).cloned();
        let path = path.trim_end_matches('/');
        if path
            .split('/')
            .any(|name| !super::tree::is_safe(name.as_bytes()))
            || setting("update").as_deref() == Some("none")
        {
            continue;
        }
        match (tree.get_path(Path::new(path)), setting("url")) {
            (Ok(entry), Some(url)) if entry.filemode() == i32::from(FileMode::Commit) => {
                let commit = entry.id().to_string();
                submodules.push(Submodule {
                    path: path.into(),
                    url,
                    branch: setting("branch"),
                    commit,
                });
            }
            (Err(cause), _) if cause.code() != ErrorCode::NotFound => return Err(cause.into()),
            _ => {}
        }
    }
    Ok(submodules)
}
