//! Filters on paths, as Python's `os.path` treats them. Those that read, read the controller.

use std::path::{Path, PathBuf};

use crate::bail;
use crate::system::Host;
use crate::template::call::{Call, Plugin, plugins};
use crate::value::{Error, Result, Shape, Value};

pub const FILTERS: &[Plugin] = plugins! {
    Contents "basename" => |call| Ok(split(call.string()?, &['/']).1.to_owned());
    Contents "dirname" => |call| Ok(split(call.string()?, &['/']).0.to_owned());
    Contents "splitext" => |call| {
        let path = call.string()?;
        let name = split(path, &['/']).1.trim_start_matches('.');
        let (stem, extension) = path.split_at(path.len() - name.rfind('.').map_or(0, |dot| name.len() - dot));
        Ok(Value::tuple([stem.into(), extension.into()]))
    };
    Contents "path_join" => |call| match (call.input.as_str(), call.input.as_list()) {
        (Some(_), _) => Ok(call.input.clone()),
        (_, Some(parts)) => {
            let path: PathBuf = parts.iter().map(|part| part.text().into_owned()).collect();
            let is_cut_short = parts.last().is_some_and(|last| last.as_str() == Some("") || last.shape() == Shape::CutShort);
            Ok(Value::from(path).shaped(if is_cut_short { Shape::CutShort } else { Shape::Plain }))
        }
        _ => bail!("|path_join expects string or sequence, got {} instead.", call.input.type_name()),
    };
    Contents "normpath" => |call| Ok(normalize(call.string()?));
    Contents "realpath" => |call| Host::local().real_path(absolute(call, call.string()?));
    Contents "relpath" => relative;
    Contents "commonpath" => |call| {
        let Some(paths) = call.input.as_list() else { bail!("|commonpath expects sequence, got {} instead.", call.input.type_name()) };
        let paths: Vec<PathBuf> = paths.iter().map(|path| PathBuf::from(&*path.text()).components().collect()).collect();
        let common = paths.first().and_then(|first| first.ancestors().find(|above| paths.iter().all(|path| path.starts_with(above))));
        common.map(Value::from).ok_or_else(|| Error::new("the paths must all be absolute or all be relative"))
    };
    Contents "expanduser" => |call| Ok(Host::local().expand_home(call.string()?).unwrap_or_else(|| call.text().into()));
    // The space keeps a leading `~` as it is.
    Contents "expandvars" => |call| Ok(Host::local().expand(&format!(" {}", call.string()?)).split_off(1));
    Contents "fileglob" => |call| {
        let here = call.path(".");
        let pattern = Path::new(&glob::Pattern::escape(&here.to_string_lossy())).join(call.string()?);
        let is_relative = !call.string()?.starts_with('/');
        let as_asked = |path: PathBuf| match path.strip_prefix(&here) {
            Ok(inside) if is_relative => inside.into(),
            _ => path,
        };
        Ok(files_matching(&pattern.to_string_lossy())?.into_iter().map(as_asked).collect::<Value>())
    };
    Contents "win_basename" => |call| Ok(split(drive(call.string()?).1, &['/', '\\']).1.to_owned());
    Contents "win_dirname" => |call| Ok([drive(call.string()?).0, split(drive(call.string()?).1, &['/', '\\']).0].concat());
    Contents "win_splitdrive" => |call| Ok(Value::tuple(<[&str; 2]>::from(drive(call.string()?)).map(Value::from)));
};

pub fn split<'p>(path: &'p str, separators: &[char]) -> (&'p str, &'p str) {
    let (folder, name) = path.split_at(path.rfind(separators).map_or(0, |at| at + 1));
    (
        Some(folder.trim_end_matches(separators))
            .filter(|trimmed| !trimmed.is_empty())
            .unwrap_or(folder),
        name,
    )
}

/// `C:` or `\\server\share`, and the rest.
fn drive(path: &str) -> (&str, &str) {
    let length = match path.as_bytes() {
        [_, b':', ..] => 2,
        [b'\\' | b'/', b'\\' | b'/', ..] => path
            .match_indices(['\\', '/'])
            .nth(3)
            .map_or(path.len(), |(at, _)| at),
        _ => 0,
    };
    path.split_at(length)
}

pub fn normalize(path: &str) -> String {
    let root = if path.starts_with("//") && !path.starts_with("///") {
        "//"
    } else {
        &path[..usize::from(path.starts_with('/'))]
    };
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part != ".." || parts.pop_if(|last| *last != "..").is_none() && root.is_empty() {
            parts.push(part);
        }
    }
    Some([root, &parts.join("/")].concat())
        .filter(|path| !path.is_empty())
        .unwrap_or_else(|| ".".into())
}

fn absolute(call: &Call, path: &str) -> PathBuf {
    call.path(".").join(path)
}

fn relative(call: &Call) -> Result<String> {
    let [path, start] = [call.string()?, &call.bind(["start"])?[0].text_or(".")]
        .map(|path| normalize(&absolute(call, path).to_string_lossy()));
    let [path, start] = [&path, &start].map(|path| {
        path.split('/')
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
    });
    let shared = path.iter().zip(&start).take_while(|(a, b)| a == b).count();
    Ok(normalize(
        &[vec![".."; start.len() - shared], path[shared..].into()]
            .concat()
            .join("/"),
    ))
}

/// The files, and not the folders, that match. A leading dot must be spelled out, as in a shell.
pub fn files_matching(pattern: &str) -> Result<Vec<PathBuf>> {
    let mut pattern = pattern.to_owned();
    while pattern.contains("**") {
        pattern = pattern.replace("**", "*");
    }
    let options = glob::MatchOptions {
        require_literal_leading_dot: !split(&pattern, &['/']).1.starts_with('.'),
        ..glob::MatchOptions::new()
    };
    let found = glob::glob_with(&pattern, options)
        .map_err(|cause| Error::new(format!("invalid pattern: {cause}")))?;
    Ok(found.flatten().filter(|path| path.is_file()).collect())
}
