//! Integers of any size. One that fits 64 bits is always a `Data::Int`.

use std::sync::Arc;

use num_bigint::BigInt;
use num_traits::{FromPrimitive, ToPrimitive};

use super::{Data, Value};

/// As in Python: reading a longer one would take too long.
const MOST_DIGITS: usize = 4300;

impl From<BigInt> for Value {
    fn from(number: BigInt) -> Value {
        number
            .to_i64()
            .map_or_else(|| Data::BigInt(Arc::new(number)), Data::Int)
            .into()
    }
}

impl Value {
    /// Digits with an optional sign.
    pub fn parse_integer(text: &str, radix: u32) -> Option<Value> {
        if let Ok(number) = i64::from_str_radix(text, radix) {
            return Some(number.into());
        }
        let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
        if digits.len() > MOST_DIGITS || !digits.chars().all(|digit| digit.is_digit(radix)) {
            return None;
        }
        BigInt::parse_bytes(text.as_bytes(), radix).map(Value::from)
    }

    /// The whole part; `None` for an infinity or NaN.
    pub fn truncated(number: f64) -> Option<Value> {
        BigInt::from_f64(number.trunc()).map(Value::from)
    }

    pub fn is_integer(&self) -> bool {
        matches!(self.data, Data::Int(_) | Data::BigInt(_))
    }

    /// An integer or a boolean.
    pub fn to_big_int(&self) -> Option<BigInt> {
        match &self.data {
            Data::Int(number) => Some((*number).into()),
            Data::BigInt(number) => Some(BigInt::clone(number)),
            Data::Bool(flag) => Some(u8::from(*flag).into()),
            _ => None,
        }
    }
}
