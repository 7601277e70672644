//! A text file that is edited in place. Bytes that are not UTF-8 come through unharmed.

use crate::change::Written;
use crate::module::file_params::Safeguards;
use crate::module::prelude::*;
use crate::template::charset::{self, escape, unescape};

params! {
    struct DocumentParams<'a> {
        /// The file to edit.
        path: &'a Path => aliases(&["dest", "destfile", "name"]),
        /// The file's character set.
        encoding: &'a str = "utf-8",
        ..safeguards: Safeguards,
        ..file: FileParams,
    }
}

/// A character set, by its name in Python. Nothing stands for UTF-8.
#[derive(Clone, Copy, Default)]
pub struct Encoding<'a>(Option<&'a str>);

impl<'a> Encoding<'a> {
    pub const NOTE: &'static str = "The character sets are those of the C library.";

    pub fn named(name: &'a str) -> Encoding<'a> {
        Encoding(
            Some(name)
                .filter(|name| !matches!(&*name.to_lowercase(), "" | "utf-8" | "utf8" | "utf_8")),
        )
    }

    /// To UTF-8.
    pub fn decode(self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        let Some(name) = self.0 else { return Ok(bytes) };
        charset::decode(&bytes, name).map(String::into_bytes)
    }

    /// From UTF-8.
    pub fn encode(self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        let Some(name) = self.0 else { return Ok(bytes) };
        charset::encode(&charset::decode(&bytes, "utf-8")?, name)
    }
}

pub struct Document<'a> {
    pub path: &'a Path,
    /// Empty when the file does not exist.
    pub text: String,
    pub exists: bool,
    encoding: Encoding<'a>,
    /// The text as it is on disk, if some of its lines end with CRLF. In `text` they all end with LF.
    with_crlf: Option<String>,
}

impl<'a> Document<'a> {
    pub fn read(host: &Host, path: &'a Path, encoding: Encoding<'a>) -> Result<Document<'a>> {
        let bytes = host
            .read_if_exists(path)
            .map_err(|error| match error.errno {
                Some(libc::EISDIR) => {
                    Error::new(format!("Path {} is a directory !", path.display())).with("rc", 256)
                }
                _ => error,
            })?;
        let exists = bytes.is_some();
        let raw = escape(encoding.decode(bytes.unwrap_or_default())?);
        let (text, with_crlf) = if raw.contains("\r\n") {
            (raw.replace("\r\n", "\n"), Some(raw))
        } else {
            (raw, None)
        };
        Ok(Document {
            path,
            text,
            exists,
            encoding,
            with_crlf,
        })
    }

    /// A task sees the carriage returns, and decides the endings itself, if one of its `patterns` asks for one or one of
    /// its `texts` holds one. A pattern that only rules them out, as `[^\r\n]` does, asks for none.
    pub(super) fn raw_for(
        mut self,
        patterns: &[Option<&str>],
        texts: &[Option<&str>],
    ) -> Document<'a> {
        let asks = |pattern: &&str| {
            let pattern = pattern
                .replace(r"\\", "")
                .replace(r"[^\r", "")
                .replace(r"[^\n\r", "");
            ["\r", r"\r", r"\x0d", r"\x0D", r"\015"]
                .iter()
                .any(|form| pattern.contains(form))
        };
        if (patterns.iter().flatten().any(asks)
            || texts.iter().flatten().any(|text| text.contains('\r')))
            && let Some(raw) = self.with_crlf.take()
        {
            self.text = raw;
        }
        self
    }

    pub(super) fn has_mixed_endings(&self) -> bool {
        self.with_crlf
            .as_ref()
            .is_some_and(|raw| raw.matches("\r\n").count() < raw.matches('\n').count())
    }

    /// For text that a program holds, such as a crontab.
    pub fn of(name: &'a Path, bytes: Option<Vec<u8>>) -> Document<'a> {
        Document {
            path: name,
            exists: bytes.is_some(),
            text: escape(bytes.unwrap_or_default()),
            encoding: Encoding::default(),
            with_crlf: None,
        }
    }

    pub fn utf8(host: &Host, path: &'a Path) -> Result<Document<'a>> {
        Document::read(host, path, Encoding::default())
    }

    pub(super) fn of_task(args: &DocumentParams<'a>, cx: &Context) -> Result<Document<'a>> {
        Document::read(cx.host, args.path, Encoding::named(args.encoding))
    }

    pub(super) fn missing(&self, noun: &str) -> Error {
        Error::new(format!("{noun} {} does not exist !", self.path.display())).with("rc", 257)
    }

    /// The bytes that an edited text stands for.
    pub fn bytes(&self, text: String) -> Result<Vec<u8>> {
        let text = match &self.with_crlf {
            Some(raw) => with_old_endings(raw, &self.text, &text.replace("\r\n", "\n")),
            None => text,
        };
        self.encoding.encode(unescape(text))
    }

    /// Gives the file the task's attributes, and the `edited` text if there is one.
    pub(super) fn save(
        &self,
        args: &DocumentParams,
        cx: &Context,
        edited: Option<String>,
    ) -> Result<Written> {
        self.save_with(
            &args.file,
            args.safeguards.backup,
            args.safeguards.validate,
            cx,
            edited,
        )
    }

    pub(super) fn save_with(
        &self,
        file: &FileParams,
        backup: bool,
        validate: Option<&str>,
        cx: &Context,
        edited: Option<String>,
    ) -> Result<Written> {
        let Some(edited) = edited else {
            let changed = self.exists && cx.gate.keep(self.path, &file.attributes()?)?;
            return Ok(Written {
                changed,
                ..Written::default()
            });
        };
        if !self.exists {
            cx.gate.parents(self.path)?;
        }
        let bytes = self.bytes(edited)?;
        let validate = validate.filter(|command| !command.is_empty());
        cx.gate.write(&Write {
            is_edit: true,
            backup,
            validate,
            ..file.write(self.path, Content::Bytes(&bytes))?
        })
    }
}

/// Each line that is kept ends as it did in `raw`, and a new one as most do. `old` is `raw` with LF for CRLF.
fn with_old_endings(raw: &str, old: &str, new: &str) -> String {
    let crlf_count = raw.matches("\r\n").count();
    let line_count = old.matches('\n').count();
    let usual = if crlf_count * 2 >= line_count {
        "\r\n"
    } else {
        "\n"
    };
    if crlf_count == line_count {
        return new.replace('\n', usual);
    }
    let [raw, old, new] =
        [raw, old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let mut text = String::new();
    for step in similar::capture_diff_slices(similar::Algorithm::Myers, &old, &new) {
        match step.as_tag_tuple() {
            (similar::DiffTag::Equal, kept, _) => text += &raw[kept].concat(),
            (_, _, added) => text += &new[added].concat().replace('\n', usual),
        }
    }
    text
}

/// The task's `msg`: what was done to the text, or else to the attributes.
pub fn summary(edit: &str, written: &Written) -> String {
    match (written.content_changed, written.changed) {
        (true, _) => edit.into(),
        (false, true) => "ownership, perms or SE linux context changed".into(),
        (false, false) => String::new(),
    }
}

/// Each line with its newline, and the offset at which it starts.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split_inclusive('\n').scan(0, |next, line| {
        Some((std::mem::replace(next, *next + line.len()), line))
    })
}

/// The two texts, with a newline between them if the first lacks one.
pub fn joined(before: &str, after: &[&str]) -> String {
    let gap = if before.is_empty() || before.ends_with('\n') {
        ""
    } else {
        "\n"
    };
    [&[before, gap], after].concat().concat()
}
