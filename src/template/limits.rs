//! Bounds that turn a runaway template into a quick and clear error.

use std::cell::Cell;

use crate::bail;
use crate::system::interrupt;
use crate::value::{Error, Result, Value};

/// Variables, macros and includes within one another, and the nesting of a value.
pub const MAX_DEPTH: usize = 200;
/// The length of any text that a template makes, in bytes.
pub const MAX_TEXT: usize = 64 << 20;
/// The length of any list that a template makes.
pub const MAX_ITEMS: usize = 1_000_000;
pub const MAX_BULK: usize = 256 << 20;
/// What one value counts for, beside its text.
pub const BULK_OF_ONE: usize = 64;
const MAX_INTEGER_BITS: u64 = 100_000;
/// Loop turns, calls and values visited for one template, with all that it refers to.
const MAX_STEPS: usize = 10_000_000;

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static STEPS: Cell<usize> = const { Cell::new(0) };
}

/// Runs `inner` one level deeper. The outermost level starts a new count of steps.
pub fn descend<T>(inner: impl FnOnce() -> Result<T>) -> Result<T> {
    let depth = DEPTH.get();
    if depth == 0 {
        STEPS.set(0);
    } else if depth >= MAX_DEPTH {
        // Those who put errors aside and go on must not start the same descent again.
        STEPS.set(MAX_STEPS);
        return Err(Error::new(format!(
            "Recursive loop detected in template: it is more than {MAX_DEPTH} levels deep"
        ))
        .hint("a variable, macro or include probably refers to itself"));
    }
    // A level costs about as much as ten plain steps.
    STEPS.set(STEPS.get() + 9);
    step()?;
    DEPTH.set(depth + 1);
    let result = inner();
    DEPTH.set(depth);
    result
}

pub fn step() -> Result<()> {
    let steps = STEPS.replace(STEPS.get() + 1);
    if steps >= MAX_STEPS {
        bail!("the template takes more than {MAX_STEPS} steps");
    }
    interrupt::check()
}

pub fn text_length(length: usize) -> Result<usize> {
    if length > MAX_TEXT {
        bail!(
            "the template makes a text of more than {} MB",
            MAX_TEXT >> 20
        );
    }
    Ok(length)
}

pub fn list_length(length: usize) -> Result<usize> {
    if length > MAX_ITEMS {
        bail!("the template makes a list of more than {MAX_ITEMS} items");
    }
    Ok(length)
}

/// Refuses a list or map that is small only because it holds the same parts many times.
pub fn bulk(value: Value) -> Result<Value> {
    fn left_after(value: &Value, room: usize) -> Option<usize> {
        let room = room.checked_sub(BULK_OF_ONE + value.as_bytes().map_or(0, <[u8]>::len))?;
        let mut inner = value
            .as_list()
            .into_iter()
            .flatten()
            .chain(value.as_map().into_iter().flat_map(|map| map.values()));
        inner.try_fold(room, |room, item| left_after(item, room))
    }
    left_after(&value, MAX_BULK).ok_or_else(too_bulky)?;
    Ok(value)
}

pub fn too_bulky() -> Error {
    Error::new(format!(
        "the template makes a value of more than {} MB",
        MAX_BULK >> 20
    ))
}

pub fn nesting(value: Value) -> Result<Value> {
    if value.depth() > MAX_DEPTH {
        bail!("the template makes a value that is nested more than {MAX_DEPTH} levels deep");
    }
    Ok(value)
}

pub fn integer_bits(bits: u64) -> Result<()> {
    if bits > MAX_INTEGER_BITS {
        bail!("the template makes an integer of more than {MAX_INTEGER_BITS} bits");
    }
    Ok(())
}

/// A count that a template gave, as a length of text. A negative one is 0.
pub fn width(count: i64) -> Result<usize> {
    text_length(usize::try_from(count).unwrap_or(0))
}
