//! Modules that read and write files.

pub mod assemble;
pub mod blockinfile;
pub mod copy;
mod document;
pub mod fetch;
mod fetched;
pub mod file;
pub mod find;
pub mod ini_file;
pub mod lineinfile;
mod pattern;
pub mod replace;
pub mod slurp;
mod source;
pub mod stat;
pub mod tempfile;
pub mod template;
pub mod unarchive;

pub use document::{Document, Encoding, joined};
pub use fetched::{Fetched, without_login};
pub use source::Source;

pub static MODULES: &[&crate::module::Module] = &[
    &assemble::MODULE,
    &blockinfile::MODULE,
    &copy::MODULE,
    &fetch::MODULE,
    &file::MODULE,
    &find::MODULE,
    &ini_file::MODULE,
    &lineinfile::MODULE,
    &replace::MODULE,
    &slurp::MODULE,
    &stat::MODULE,
    &tempfile::MODULE,
    &template::MODULE,
    &unarchive::MODULE,
];
