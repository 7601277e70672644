//! A parameter's declaration, and the conversions that its type allows.

use crate::playbook::{FREE_FORM, FreeForm, key_values};
use crate::value::{Data, Value, json, yaml};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Str,
    Bool,
    Int,
    Float,
    /// Text, with `~` and `$NAME` expanded on the target.
    Path,
    /// A list, or text with commas between its items.
    List(&'static Kind),
    Dict,
    /// Taken as it is.
    Raw,
    /// Handed over untemplated, for the module to evaluate: `assert`'s `that`.
    Expression,
}

#[derive(Clone, Copy, Debug)]
pub struct Param {
    pub name: &'static str,
    pub kind: Kind,
    /// One line, for the reference.
    pub doc: &'static str,
    pub aliases: &'static [&'static str],
    pub required: bool,
    /// Converted as a given value would be.
    pub default: Option<&'static str>,
    pub choices: &'static [&'static str],
    /// The value is a secret wherever it came from, as a password is.
    pub secret: bool,
    /// Text that is not UTF-8 is handed over as bytes. Any other parameter refuses it.
    pub takes_bytes: bool,
    /// It holds permissions.
    pub is_mode: bool,
    /// The keys of a `Dict`, or of each in a list of them.
    pub options: &'static [Param],
}

/// What must hold between parameters.
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    Exclusive(&'static [&'static str]),
    OneOf(&'static [&'static str]),
    Together(&'static [&'static str]),
    /// When the parameter has this value, all of those are needed.
    RequiredIf(&'static str, &'static str, &'static [&'static str]),
    /// When the parameter is given, all of those are needed.
    RequiredBy(&'static str, &'static [&'static str]),
}

macro_rules! constructors {
    ($($name:ident => $kind:expr),*) => {$(
        pub const fn $name(name: &'static str, doc: &'static str) -> Param {
            Param::new(name, $kind, doc)
        }
    )*};
}

impl Param {
    pub const fn new(name: &'static str, kind: Kind, doc: &'static str) -> Param {
        Param {
            name,
            kind,
            doc,
            aliases: &[],
            required: false,
            default: None,
            choices: &[],
            secret: false,
            takes_bytes: false,
            is_mode: false,
            options: &[],
        }
    }

    constructors! {
        str => Kind::Str, bool => Kind::Bool, int => Kind::Int, float => Kind::Float, path => Kind::Path,
        list => Kind::List(&Kind::Str), dict => Kind::Dict, raw => Kind::Raw, expression => Kind::Expression
    }

    pub const fn aliases(self, aliases: &'static [&'static str]) -> Param {
        Param { aliases, ..self }
    }

    /// In place of the kind that the field's type has. A `&Value` can hold any bytes.
    pub const fn kind(self, kind: Kind) -> Param {
        Param {
            kind,
            takes_bytes: matches!(self.kind, Kind::Raw),
            ..self
        }
    }

    pub const fn required(self) -> Param {
        Param {
            required: true,
            ..self
        }
    }

    pub const fn default(self, default: &'static str) -> Param {
        Param {
            default: Some(default),
            required: false,
            ..self
        }
    }

    pub const fn choices(self, choices: &'static [&'static str]) -> Param {
        Param { choices, ..self }
    }

    pub const fn mode(self) -> Param {
        Param {
            is_mode: true,
            ..self
        }
    }

    pub const fn secret(self) -> Param {
        Param {
            secret: true,
            ..self
        }
    }

    pub const fn options(self, options: &'static [Param]) -> Param {
        Param { options, ..self }
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.name == name || self.aliases.contains(&name)
    }
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Kind::Str => "str",
            Kind::Bool => "bool",
            Kind::Int => "int",
            Kind::Float => "float",
            Kind::Path => "path",
            Kind::List(_) => "list",
            Kind::Dict => "dict",
            Kind::Raw | Kind::Expression => "raw",
        }
    }

    /// The value as this kind, with its place and its secrecy; `None` when it cannot be one.
    pub fn convert(self, value: &Value, expand: &dyn Fn(&str) -> String) -> Option<Value> {
        let converted: Value = match (self, value.data()) {
            (Kind::Str, Data::Bytes(bytes)) if str::from_utf8(bytes).is_ok() => value.text().into(),
            (Kind::Raw | Kind::Expression, _)
            | (Kind::Str, Data::Str(_) | Data::Bytes(_))
            | (Kind::Dict, Data::Map(_)) => return Some(value.clone()),
            (Kind::Str | Kind::Path, Data::Null) => "".into(),
            (Kind::Str, _) => value.text().into(),
            (Kind::Path, _) => expand(&value.text()).into(),
            (Kind::Bool, _) => value.to_bool()?.into(),
            (Kind::Int, _) => value.to_int()?.into(),
            (Kind::Float, _) => value.to_float()?.into(),
            (Kind::List(item), Data::List(items)) => items
                .iter()
                .map(|one| item.convert(one, expand))
                .collect::<Option<_>>()?,
            (Kind::List(item), Data::Str(text)) => text
                .split(',')
                .map(|one| item.convert(&one.into(), expand))
                .collect::<Option<_>>()?,
            (Kind::List(_), Data::Map(_) | Data::Null) => return None,
            (Kind::List(item), _) => vec![item.convert(&value.text().into(), expand)?].into(),
            (Kind::Dict, Data::Str(text)) if text.starts_with('{') => {
                json::parse(text).or_else(|_| yaml::parse(text)).ok()?
            }
            (Kind::Dict, Data::Str(text)) => {
                let pairs = key_values(
                    &text.replace(", ", " ").replace(',', " ").into(),
                    FreeForm::None,
                )
                .ok();
                pairs
                    .filter(|pairs| !pairs.is_empty() && !pairs.contains_key(FREE_FORM))?
                    .into()
            }
            (Kind::Dict, _) => return None,
        };
        Some(
            if value.as_list().is_some() || value.as_map().is_some() {
                converted
            } else {
                converted.marked_like(value)
            }
            .at(value.origin()),
        )
    }
}
