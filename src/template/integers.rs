//! Arithmetic on integers of any size.

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{Signed, ToPrimitive, Zero};

use super::limits;
use super::tree::Operator;
use crate::value::{Result, Value};

/// `None` where the result is a float, or an error that floats have too.
pub fn binary(operator: Operator, left: &Value, right: &Value) -> Result<Option<Value>> {
    if let (Some(a), Some(b)) = (left.as_int(), right.as_int())
        && let Some(number) = small(operator, a, b)
    {
        return Ok(Some(number.into()));
    }
    match (left.to_big_int(), right.to_big_int()) {
        (Some(a), Some(b)) => large(operator, a, b),
        _ => Ok(None),
    }
}

fn small(operator: Operator, a: i64, b: i64) -> Option<i64> {
    match operator {
        Operator::Add => a.checked_add(b),
        Operator::Subtract => a.checked_sub(b),
        Operator::Multiply => a.checked_mul(b),
        Operator::FloorDivide if b > 0 => Some(a.div_euclid(b)),
        Operator::Remainder if b > 0 => Some(a.rem_euclid(b)),
        _ => None,
    }
}

fn large(operator: Operator, a: BigInt, b: BigInt) -> Result<Option<Value>> {
    let number = match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Power if b.is_negative() => return Ok(None),
        // The powers of 0, 1 and -1 repeat.
        Operator::Power if a.bits() <= 1 && b.bits() > 1 => a.pow(if b.is_even() { 2 } else { 1 }),
        Operator::Power => {
            let power = b.to_u32().unwrap_or(u32::MAX);
            limits::integer_bits(a.bits().saturating_sub(1).saturating_mul(power.into()))?;
            a.pow(power)
        }
        _ if b.is_zero() => return Ok(None),
        Operator::FloorDivide => a.div_floor(&b),
        Operator::Remainder => a.mod_floor(&b),
        Operator::Divide => return Ok(Some(quotient(&a, &b).into())),
        Operator::Join => return Ok(None),
    };
    limits::integer_bits(number.bits())?;
    Ok(Some(number.into()))
}

/// The nearest float, also where the two would lose digits as floats.
fn quotient(a: &BigInt, b: &BigInt) -> f64 {
    let shift = 64 + b.bits() as i64 - a.bits() as i64;
    let dividend = a.abs() << shift.max(0);
    let divisor = b.abs() << (-shift).max(0);
    let (whole, rest) = dividend.div_rem(&divisor);
    // The last bit stands for the rest, so that a near tie rounds the right way.
    let scaled = (whole | BigInt::from(u8::from(!rest.is_zero())))
        .to_f64()
        .unwrap_or(f64::INFINITY);
    let size = scaled * 2f64.powi(-(shift / 2) as i32) * 2f64.powi(-(shift - shift / 2) as i32);
    if a.is_negative() == b.is_negative() {
        size
    } else {
        -size
    }
}

/// To a multiple of ten to the `power`; a tie goes to the even one.
pub fn round(number: &BigInt, power: u32) -> BigInt {
    let unit = BigInt::from(10).pow(power);
    let (count, rest) = number.div_mod_floor(&unit);
    let twice: BigInt = rest * 2;
    let goes_up = twice > unit || twice == unit && count.is_odd();
    (count + u8::from(goes_up)) * unit
}
