//! A module's parameters as a struct, and its choices as enums.

use std::path::Path;

use super::{Kind, Param};
use crate::value::{Map, Value};

/// Declares a struct of parameters, and with it their table, `Params::TABLE`.
///
/// ```ignore
/// params! {
///     struct Params<'a> {
///         /// Required, since it has no default and is no `Option`.
///         path: &'a Path => aliases(&["dest"]),
///         /// The default is converted as a given value would be.
///         state: Presence = "present",
///         ..file: FileParams,
///     }
/// }
/// ```
///
/// A field's type gives the parameter's kind and choices, and its comment goes into the reference. `=>` calls methods
/// of [`Param`]. `..` takes in another such struct, and `+` a table that the module goes through in a loop. A field that
/// is never read fails the lint, unless its name starts with `_`: it is for the engine, is handed on, or does nothing.
#[macro_export]
macro_rules! params {
    (
        $(#[doc = $about:literal])*
        struct $name:ident<$life:lifetime> {
            $(
                $(#[doc = $doc:literal])+
                $field:ident: $type:ty $(= $default:literal)? $(=> $($method:ident($($argument:expr)?)).+)?,
            )*
            $(..$part:ident: $group:ident,)*
            $(+ $table:expr,)*
        }
    ) => {
        $(#[doc = $about])*
        pub(crate) struct $name<$life> {
            $(pub $field: $type,)*
            $(pub $part: $group<$life>,)*
            /// All arguments by name, for handing them on, or for what the task wrote itself.
            #[allow(dead_code, reason = "few modules need it")]
            pub bound: &$life $crate::module::Args,
        }

        impl<$life> $name<$life> {
            const OWN: &'static [$crate::module::Param] = &[$(
                $crate::module::typed::declare::<$type>(stringify!($field), concat!($($doc),+))
                    $(.default($default))? $($(.$method($($argument)?))+)?,
            )*];

            pub const TABLE: &'static [$crate::module::Param] = {
                const PARTS: &[&[$crate::module::Param]] = &[$name::OWN, $($group::TABLE,)* $($table,)*];
                &$crate::module::typed::join::<{ $crate::module::typed::count(PARTS) }>(PARTS)
            };

            pub fn of(bound: &$life $crate::module::Args) -> Self {
                $name {
                    $($field: $crate::module::typed::Argument::read(
                        bound.get(const { $crate::module::typed::name_of(stringify!($field)) }),
                    ),)*
                    $($part: $group::of(bound),)*
                    bound,
                }
            }
        }
    };
}

/// Declares an enum whose variants are a parameter's choices.
#[macro_export]
macro_rules! choices {
    ($vis:vis enum $name:ident { $($variant:ident = $text:literal),+ $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $vis enum $name {
            $($variant),+
        }

        impl $name {
            pub fn as_str(self) -> &'static str {
                match self {
                    $($name::$variant => $text),+
                }
            }
        }

        impl $crate::module::typed::Argument<'_> for $name {
            const KIND: $crate::module::Kind = $crate::module::Kind::Str;
            const CHOICES: &'static [&'static str] = &[$($text),+];

            fn read(value: Option<&$crate::value::Value>) -> $name {
                match value.and_then($crate::value::Value::as_str) {
                    $(Some($text) => $name::$variant,)+
                    _ => unreachable!("binding has checked the choice"),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str(self.as_str())
            }
        }

        impl From<$name> for $crate::value::Value {
            fn from(choice: $name) -> $crate::value::Value {
                choice.as_str().into()
            }
        }
    };
}

/// A [`Module`](super::Module) with this name and summary, whose `run` takes the struct.
#[macro_export]
macro_rules! module {
    ($name:literal, $summary:literal, $params:ident, $run:ident $(,)?) => {
        $crate::module::Module::new($name, $summary, $params::TABLE, |args, cx| {
            $run(&$params::of(args), cx)
        })
    };
}

choices! {
    pub enum Presence { Absent = "absent", Present = "present" }
}

/// A type that a parameter can have.
pub trait Argument<'a> {
    const KIND: Kind;
    const CHOICES: &'static [&'static str] = &[];
    /// The task must give it, unless it has a default.
    const IS_REQUIRED: bool = true;

    /// Binding has converted the value to `KIND`. It is `None` only where the type is not required.
    fn read(value: Option<&'a Value>) -> Self;
}

macro_rules! arguments {
    ($($type:ty: $kind:ident = $read:expr;)*) => {$(
        impl<'a> Argument<'a> for $type {
            const KIND: Kind = Kind::$kind;

            fn read(value: Option<&'a Value>) -> Self {
                value.and_then($read).unwrap_or_else(|| unreachable!("binding has converted the argument"))
            }
        }
    )*};
}

arguments! {
    bool: Bool = Value::as_bool;
    i64: Int = Value::as_int;
    f64: Float = Value::as_number;
    &'a str: Str = Value::as_str;
    &'a Path: Path = |value| value.as_str().map(Path::new);
    &'a Map: Dict = Value::as_map;
    &'a Value: Raw = Some;
}

impl<'a, T: Argument<'a>> Argument<'a> for Option<T> {
    const KIND: Kind = T::KIND;
    const CHOICES: &'static [&'static str] = T::CHOICES;
    const IS_REQUIRED: bool = false;

    fn read(value: Option<&'a Value>) -> Option<T> {
        value.map(|value| T::read(Some(value)))
    }
}

impl<'a, T: Argument<'a>> Argument<'a> for Vec<T> {
    const KIND: Kind = Kind::List(&T::KIND);
    const CHOICES: &'static [&'static str] = T::CHOICES;
    const IS_REQUIRED: bool = false;

    fn read(value: Option<&'a Value>) -> Vec<T> {
        value
            .map_or(&[][..], Value::one_or_many)
            .iter()
            .map(|item| T::read(Some(item)))
            .collect()
    }
}

pub const fn declare<'a, T: Argument<'a>>(field: &'static str, doc: &'static str) -> Param {
    Param {
        required: T::IS_REQUIRED,
        choices: T::CHOICES,
        ..Param::new(name_of(field), T::KIND, doc.trim_ascii())
    }
}

/// A field's name without the `r#` of a keyword, or the `_` of one that is never read.
pub const fn name_of(field: &'static str) -> &'static str {
    match field.as_bytes() {
        [b'r', b'#', ..] => field.split_at(2).1,
        [b'_', ..] => field.split_at(1).1,
        _ => field,
    }
}

pub const fn count(tables: &[&[Param]]) -> usize {
    match tables {
        [] => 0,
        [first, rest @ ..] => first.len() + count(rest),
    }
}

pub const fn join<const COUNT: usize>(mut tables: &[&[Param]]) -> [Param; COUNT] {
    let mut all = [Param::new("", Kind::Raw, ""); COUNT];
    let mut filled = 0;
    while let [first, rest @ ..] = tables {
        all.split_at_mut(filled)
            .1
            .split_at_mut(first.len())
            .0
            .copy_from_slice(first);
        filled += first.len();
        tables = rest;
    }
    all
}
