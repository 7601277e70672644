//! A safe face on libyaml's event parser.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use libyaml_rs as sys;

use crate::value::{Error, Origin, Result, SourceFile};

pub enum Event {
    DocumentStart,
    Alias(String),
    Scalar {
        text: String,
        plain: bool,
        properties: Properties,
    },
    ListStart(Properties),
    MapStart(Properties),
    /// Ends a list, a map or a document.
    End,
    StreamEnd,
}

pub struct Properties {
    pub anchor: Option<String>,
    pub tag: Option<String>,
}

pub struct Parser<'text> {
    /// Boxed, because libyaml keeps a pointer to the parser inside it.
    raw: *mut sys::yaml_parser_t,
    file: SourceFile,
    text: PhantomData<&'text [u8]>,
}

impl<'text> Parser<'text> {
    pub fn new(text: &'text [u8], file: SourceFile) -> Parser<'text> {
        let raw = Box::into_raw(Box::new(MaybeUninit::<sys::yaml_parser_t>::uninit())).cast();
        // SAFETY: `raw` is a fresh allocation that libyaml initialises, and `text` outlives the parser.
        unsafe {
            let _always_ok = sys::yaml_parser_initialize(raw);
            sys::yaml_parser_set_input_string(raw, text.as_ptr(), text.len() as u64);
        }
        Parser {
            raw,
            file,
            text: PhantomData,
        }
    }

    pub fn next(&mut self) -> Result<(Event, Origin)> {
        let mut raw = MaybeUninit::<sys::yaml_event_t>::uninit();
        // SAFETY: a successful parse initialises the event, whose type says which member of its union
        // is live. Its strings are copied before it is deleted.
        unsafe {
            if sys::yaml_parser_parse(self.raw, raw.as_mut_ptr()).fail {
                return Err(self.error());
            }
            let event = raw.assume_init_ref();
            let data = &event.data;
            let origin = self.place(event.start_mark);
            let properties = |anchor: *mut u8, tag: *mut u8| Properties {
                anchor: owned(anchor),
                tag: owned(tag),
            };
            let event = match event.type_ {
                sys::YAML_STREAM_START_EVENT => return self.next(),
                sys::YAML_DOCUMENT_START_EVENT => Event::DocumentStart,
                sys::YAML_ALIAS_EVENT => Event::Alias(owned(data.alias.anchor).unwrap_or_default()),
                sys::YAML_SCALAR_EVENT => Event::Scalar {
                    text: String::from_utf8_lossy(std::slice::from_raw_parts(
                        data.scalar.value,
                        data.scalar.length as usize,
                    ))
                    .into(),
                    plain: data.scalar.style == sys::YAML_PLAIN_SCALAR_STYLE,
                    properties: properties(data.scalar.anchor, data.scalar.tag),
                },
                sys::YAML_SEQUENCE_START_EVENT => Event::ListStart(properties(
                    data.sequence_start.anchor,
                    data.sequence_start.tag,
                )),
                sys::YAML_MAPPING_START_EVENT => Event::MapStart(properties(
                    data.mapping_start.anchor,
                    data.mapping_start.tag,
                )),
                sys::YAML_SEQUENCE_END_EVENT
                | sys::YAML_MAPPING_END_EVENT
                | sys::YAML_DOCUMENT_END_EVENT => Event::End,
                _ => Event::StreamEnd,
            };
            sys::yaml_event_delete(raw.as_mut_ptr());
            Ok((event, origin))
        }
    }

    fn place(&self, mark: sys::yaml_mark_t) -> Origin {
        self.file
            .at(mark.line as usize + 1, mark.column as usize + 1)
    }

    fn error(&self) -> Error {
        // SAFETY: the parser is initialised, and its messages are static strings or null.
        let (parser, words) = unsafe {
            let parser = &*self.raw;
            (
                parser,
                [owned(parser.context.cast()), owned(parser.problem.cast())],
            )
        };
        let words = words.into_iter().flatten().collect::<Vec<_>>().join(", ");
        if parser.error == sys::YAML_READER_ERROR {
            let message = format!("invalid YAML: {words} at byte {}", parser.problem_offset);
            return Error::parse(message, self.file.at(0, 0)).hint("save the file as UTF-8");
        }
        Error::parse(
            format!("invalid YAML: {words}"),
            self.place(parser.problem_mark),
        )
    }
}

/// # Safety
/// `text` is null, or a string that ends in NUL.
unsafe fn owned(text: *const u8) -> Option<String> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| {
        unsafe { CStr::from_ptr(text.cast()) }
            .to_string_lossy()
            .into_owned()
    })
}

impl Drop for Parser<'_> {
    fn drop(&mut self) {
        // SAFETY: `raw` came from `Box::into_raw` and was initialised in `new`.
        unsafe {
            sys::yaml_parser_delete(self.raw);
            drop(Box::from_raw(
                self.raw.cast::<MaybeUninit<sys::yaml_parser_t>>(),
            ));
        }
    }
}
