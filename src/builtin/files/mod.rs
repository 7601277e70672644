//! Modules that read and write files.

mod document;
mod fetched;
mod pattern;
mod source;

pub use document::{Document, Encoding, joined};
pub use fetched::{Fetched, without_login};
pub use source::Source;

family! {
    assemble,
    blockinfile,
    copy,
    fetch,
    file,
    find,
    ini_file,
    lineinfile,
    replace,
    slurp,
    stat,
    tempfile,
    template,
    unarchive,
}
