//! YAML out, byte for byte as PyYAML writes it through libyaml.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};

use base64::prelude::{BASE64_STANDARD, Engine};
use libyaml_rs as sys;

use super::resolve;
use crate::value::{Data, Error, Result, Value, float_text};

/// The arguments of `yaml.dump`.
#[derive(Clone, Copy)]
pub struct Style {
    pub indent: i32,
    /// Negative for no limit.
    pub width: i32,
    /// Brackets for every collection, for none, or if unset for those that hold only scalars.
    pub flow: Option<bool>,
    /// One of `'`, `"`, `|` and `>`, for every scalar.
    pub quoting: Option<char>,
    pub sort_keys: bool,
    pub unicode: bool,
    pub canonical: bool,
    pub explicit_start: bool,
    pub explicit_end: bool,
}

impl Default for Style {
    fn default() -> Style {
        Style {
            indent: 2,
            width: 80,
            flow: Some(false),
            quoting: None,
            sort_keys: true,
            unicode: true,
            canonical: false,
            explicit_start: false,
            explicit_end: false,
        }
    }
}

struct Emitter {
    /// Boxed, because libyaml keeps pointers into it.
    raw: *mut sys::yaml_emitter_t,
    style: Style,
    /// The lists and maps that stand more than once, each with whether it has been written.
    anchored: Vec<(Value, Cell<bool>)>,
}

impl Style {
    /// Writing does not mask.
    pub fn write(self, value: &Value) -> Result<String> {
        self.write_with_anchors(value, Vec::new())
    }

    /// Each of `repeated` is written once, with an anchor. It is known by its origin and its content.
    pub fn write_with_anchors(self, value: &Value, repeated: Vec<Value>) -> Result<String> {
        unsafe fn append(out: *mut c_void, bytes: *mut u8, size: u64) -> i32 {
            // SAFETY: `out` is the vector given below, and libyaml hands over `size` bytes.
            unsafe {
                (*out.cast::<Vec<u8>>())
                    .extend_from_slice(std::slice::from_raw_parts(bytes, size as usize))
            };
            1
        }
        let mut out = Vec::<u8>::new();
        let raw = Box::into_raw(Box::new(MaybeUninit::<sys::yaml_emitter_t>::uninit())).cast();
        let emitter = Emitter {
            raw,
            style: self,
            anchored: repeated
                .into_iter()
                .map(|value| (value, Cell::new(false)))
                .collect(),
        };
        // SAFETY: `raw` is a fresh allocation that libyaml initialises, `out` outlives the emitter, and each
        // closure initialises the event that it is given.
        unsafe {
            let _always_ok = sys::yaml_emitter_initialize(raw);
            sys::yaml_emitter_set_output(raw, append, (&raw mut out).cast());
            sys::yaml_emitter_set_indent(raw, self.indent);
            sys::yaml_emitter_set_width(raw, self.width);
            sys::yaml_emitter_set_unicode(raw, self.unicode);
            sys::yaml_emitter_set_canonical(raw, self.canonical);
            emitter.emit(|event| {
                sys::yaml_stream_start_event_initialize(event, sys::YAML_UTF8_ENCODING).ok
            })?;
            emitter.emit(|event| {
                sys::yaml_document_start_event_initialize(
                    event,
                    null_mut(),
                    null_mut(),
                    null_mut(),
                    !self.explicit_start,
                )
                .ok
            })?;
            emitter.value(value)?;
            emitter.emit(|event| {
                sys::yaml_document_end_event_initialize(event, !self.explicit_end).ok
            })?;
            emitter.emit(|event| sys::yaml_stream_end_event_initialize(event).ok)?;
        }
        Ok(String::from_utf8_lossy(&out).into_owned())
    }
}

impl Emitter {
    /// # Safety
    /// `initialise` must initialise the event when it returns true.
    unsafe fn emit(&self, initialise: impl FnOnce(*mut sys::yaml_event_t) -> bool) -> Result<()> {
        let mut event = MaybeUninit::<sys::yaml_event_t>::uninit();
        // SAFETY: the event is initialised, and the emitter takes it over.
        let done = initialise(event.as_mut_ptr())
            && unsafe { sys::yaml_emitter_emit(self.raw, event.as_mut_ptr()).ok };
        if done {
            Ok(())
        } else {
            Err(Error::new("cannot write the value as YAML"))
        }
    }

    fn value(&self, value: &Value) -> Result<()> {
        let place = self
            .anchored
            .iter()
            .position(|(known, _)| known.origin() == value.origin() && known == value);
        let name = place.map(|index| format!("id{:03}\0", index + 1));
        let anchor = name.as_ref().map_or(null(), |name| name.as_ptr());
        if place.is_some_and(|index| self.anchored[index].1.replace(true)) {
            // SAFETY: the closure initialises the event, with a copy of a string that ends in a zero byte.
            return unsafe {
                self.emit(|event| sys::yaml_alias_event_initialize(event, anchor).ok)
            };
        }
        let (children, is_map): (Vec<&Value>, _) = match value.data() {
            Data::List(items) => (items.iter().collect(), false),
            Data::Map(map) => {
                let mut pairs: Vec<_> = map.iter().collect();
                if self.style.sort_keys
                    && pairs
                        .windows(2)
                        .all(|two| two[0].0.partial_cmp(two[1].0).is_some())
                {
                    pairs.sort_by(|a, b| a.0.partial_cmp(b.0).unwrap_or(std::cmp::Ordering::Equal));
                }
                (
                    pairs
                        .into_iter()
                        .flat_map(|(key, item)| [key, item])
                        .collect(),
                    true,
                )
            }
            _ => return self.scalar(value),
        };
        let is_plain = |child: &&Value| {
            !matches!(
                child.data(),
                Data::List(_) | Data::Map(_) | Data::Bytes(_) | Data::Sealed(_)
            )
        };
        let flow = self
            .style
            .flow
            .unwrap_or_else(|| self.style.quoting.is_none() && children.iter().all(is_plain));
        // SAFETY: each closure initialises its event, from strings that end in a zero byte.
        unsafe {
            self.emit(|event| {
                if is_map {
                    let style = if flow {
                        sys::YAML_FLOW_MAPPING_STYLE
                    } else {
                        sys::YAML_BLOCK_MAPPING_STYLE
                    };
                    sys::yaml_mapping_start_event_initialize(
                        event,
                        anchor,
                        c"tag:yaml.org,2002:map".as_ptr().cast(),
                        true,
                        style,
                    )
                    .ok
                } else {
                    let style = if flow {
                        sys::YAML_FLOW_SEQUENCE_STYLE
                    } else {
                        sys::YAML_BLOCK_SEQUENCE_STYLE
                    };
                    sys::yaml_sequence_start_event_initialize(
                        event,
                        anchor,
                        c"tag:yaml.org,2002:seq".as_ptr().cast(),
                        true,
                        style,
                    )
                    .ok
                }
            })?;
            for child in children {
                self.value(child)?;
            }
            self.emit(|event| {
                if is_map {
                    sys::yaml_mapping_end_event_initialize(event).ok
                } else {
                    sys::yaml_sequence_end_event_initialize(event).ok
                }
            })
        }
    }

    fn scalar(&self, value: &Value) -> Result<()> {
        let (tag, text) = tagged(value)?;
        let is_text = value.as_str().is_some();
        let is_block = matches!(value.data(), Data::Bytes(_) | Data::Sealed(_));
        let reads_back = if is_text {
            resolve(&text).is_none() && text != "<<" && text != "="
        } else {
            !is_block
        };
        let style = match if is_block {
            Some('|')
        } else {
            self.style.quoting
        } {
            Some('\'') => sys::YAML_SINGLE_QUOTED_SCALAR_STYLE,
            Some('"') => sys::YAML_DOUBLE_QUOTED_SCALAR_STYLE,
            Some('|') => sys::YAML_LITERAL_SCALAR_STYLE,
            Some('>') => sys::YAML_FOLDED_SCALAR_STYLE,
            _ => sys::YAML_PLAIN_SCALAR_STYLE,
        };
        let length =
            i32::try_from(text.len()).map_err(|_| Error::new("the text is too long for YAML"))?;
        // SAFETY: the closure initialises the event, with copies of the tag and of `length` bytes of text.
        unsafe {
            self.emit(|event| {
                sys::yaml_scalar_event_initialize(
                    event,
                    null(),
                    tag.as_ptr().cast(),
                    text.as_ptr(),
                    length,
                    reads_back,
                    is_text,
                    style,
                )
                .ok
            })
        }
    }
}

fn tagged(value: &Value) -> Result<(&'static CStr, String)> {
    Ok(match value.data() {
        Data::Null => (c"tag:yaml.org,2002:null", "null".into()),
        Data::Bool(flag) => (c"tag:yaml.org,2002:bool", flag.to_string()),
        Data::Int(_) | Data::BigInt(_) => (c"tag:yaml.org,2002:int", value.repr()),
        Data::Float(number) => {
            let text = float_text(*number)
                .replace("inf", ".inf")
                .replace("nan", ".nan");
            (
                c"tag:yaml.org,2002:float",
                if text.contains('.') {
                    text
                } else {
                    text.replacen('e', ".0e", 1)
                },
            )
        }
        Data::Str(text) => (c"tag:yaml.org,2002:str", text.to_string()),
        Data::Sealed(text) => (c"!vault", text.to_string()),
        Data::Bytes(bytes) => (
            c"tag:yaml.org,2002:binary",
            bytes
                .chunks(57)
                .map(|line| BASE64_STANDARD.encode(line) + "\n")
                .collect(),
        ),
        Data::Date(_) | Data::DateTime(..) => (c"tag:yaml.org,2002:timestamp", value.text().into()),
        _ => crate::bail!(
            "a value of type '{}' cannot be written as YAML",
            value.type_name()
        ),
    })
}

impl Drop for Emitter {
    fn drop(&mut self) {
        // SAFETY: `raw` came from a box, was initialised, and is not used again.
        unsafe {
            sys::yaml_emitter_delete(self.raw);
            drop(Box::from_raw(self.raw));
        }
    }
}
