//! Modules that read and write files.

mod document;
mod pattern;
mod source;

pub use document::{Document, Encoding};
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
}
