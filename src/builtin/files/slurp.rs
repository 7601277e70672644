use base64::prelude::{BASE64_STANDARD, Engine};

use crate::module::prelude::*;
use crate::value::Grade;

pub static MODULE: Module = module!(
    "ansible.builtin.slurp",
    "Reads a file of the host.",
    Params,
    run
);

params! {
    struct Params<'a> {
        /// The file to read.
        src: &'a Path => aliases(&["path"]),
        /// Return the content in base64.
        armor: bool = "true",
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let path = args.src;
    let bytes = cx
        .host
        .read(path)
        .map_err(|error| unreadable(path, error))?;
    let (content, encoding) = if args.armor {
        (BASE64_STANDARD.encode(bytes).into(), "base64")
    } else {
        (Value::from_bytes(bytes), "utf-8")
    };
    let content = if cx.gate.holds_secret(path) {
        content.marked_whole(Grade::Credential)
    } else {
        content
    };
    Ok(Outcome::new()
        .with("content", content)
        .with("source", path)
        .with("encoding", encoding))
}

pub fn unreadable(path: &Path, error: Error) -> Error {
    let problem = match error.errno {
        Some(libc::ENOENT) => "File not found",
        Some(libc::EACCES) => "File is not readable",
        Some(libc::EISDIR) => "Source is a directory and must be a file",
        _ => "Unable to slurp file",
    };
    error.context(format_args!("{problem}: {}", path.display()))
}
