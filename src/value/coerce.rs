//! The loose readings that keywords, parameters and settings allow.

use super::{Data, Value};

impl Value {
    /// `yes`, `on`, `true`, `y`, `t`, 1 and their opposites, in any case.
    pub fn to_bool(&self) -> Option<bool> {
        match self
            .as_str()
            .map(|text| text.trim().to_ascii_lowercase())
            .as_deref()
        {
            Some("yes" | "on" | "true" | "y" | "t" | "1") => Some(true),
            Some("no" | "off" | "false" | "n" | "f" | "0") => Some(false),
            Some(_) => None,
            None => self
                .as_number()
                .filter(|&number| number == 0.0 || number == 1.0)
                .map(|number| number == 1.0),
        }
    }

    /// A whole number, also when it is written as text or as a float.
    pub fn to_int(&self) -> Option<i64> {
        let whole = || {
            self.to_float()
                .filter(|number| number.fract() == 0.0 && number.abs() < i64::MAX as f64)
                .map(|number| number as i64)
        };
        self.as_int()
            .or_else(|| self.as_str()?.trim().parse().ok())
            .or_else(whole)
    }

    pub fn to_float(&self) -> Option<f64> {
        match self.data() {
            Data::Str(text) => text.trim().parse().ok(),
            _ => self.as_number(),
        }
    }
}
