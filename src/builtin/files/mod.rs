//! Modules that read and write files.

mod document;
mod fetched;
mod pattern;
mod source;

pub use document::{Document, Encoding};
pub use fetched::Fetched;
pub use source::Source;

family! {
    assemble,
    blockinfile,
    copy,
    fetch,
    file,
    find,
    lineinfile,
    replace,
    slurp,
    stat,
    tempfile,
    template,
    unarchive,
}
