//! A task's arguments, checked against its module's declaration.

use super::{FreeForm, Kind, Module, Param, Rule};
use crate::bail;
use crate::change::Mode;
use crate::playbook::FREE_FORM;
use crate::value::{Error, Map, Result, Value};

/// Aliases are resolved, defaults filled in and types converted. Null counts as not given.
pub struct Args {
    module: &'static Module,
    values: Map,
    given: Map,
}

impl Module {
    /// `expand` fills in `~` and `$NAME` in paths.
    pub fn bind(&'static self, given: Map, expand: &dyn Fn(&str) -> String) -> Result<Args> {
        if let Some(unknown) = self.unknown_parameters(&given).next() {
            return Err(unknown);
        }
        let values = bind(self.params.iter(), &given, expand)?;
        let args = Args {
            module: self,
            values,
            given,
        };
        for rule in self.rules {
            args.obey(rule)?;
        }
        Ok(args)
    }

    /// All that is wrong with the arguments as they are written, their templates aside.
    /// With `complete`, no others will be added to them.
    pub fn faults(&self, given: &Map, complete: bool) -> Vec<Error> {
        let fault = |param: &'static Param| match given
            .iter()
            .find(|(name, _)| param.is_called(&name.text()))
        {
            Some((_, value)) if value.is_lazy() || value.is_null() => None,
            Some((_, value)) => checked(param, value, &str::to_owned)
                .err()
                .map(|error| error.at(value.origin())),
            None => (complete && param.required)
                .then(|| Error::new(format!("missing required arguments: {}", param.name))),
        };
        self.unknown_parameters(given)
            .chain(self.params.iter().filter_map(fault))
            .collect()
    }

    /// What is allowed in the arguments, and is most likely a slip.
    pub fn doubts(&self, given: &Map) -> Vec<Error> {
        let modes = self
            .params
            .iter()
            .filter(|param| param.is_mode)
            .filter_map(|param| given.get(param.name));
        modes
            .filter_map(|mode| Some(Error::new(Mode::doubt(mode)?).at(mode.origin())))
            .collect()
    }

    /// An error for each parameter that the module does not take.
    pub fn unknown_parameters(&self, given: &Map) -> impl Iterator<Item = Error> {
        let takes = |name: &str| {
            self.open
                || (name == FREE_FORM && self.free_form != FreeForm::None)
                || self.params.iter().any(|param| param.is_called(name))
        };
        given
            .keys()
            .filter(move |key| !takes(&key.text()))
            .map(|key| match key.as_str() {
                Some(FREE_FORM) => Error::new(format!("{} takes no free-form argument", self.name))
                    .hint("write each argument as key=value"),
                _ => Error::new(format!(
                    "Unsupported parameters for ({name}) module: {0}. It is not a valid option",
                    key.text(),
                    name = self.name
                ))
                .at(key.origin())
                .hint(format!(
                    "`haler doc {}` lists its parameters",
                    self.short_name()
                ))
                .suggest(&key.text(), self.params.iter().map(|param| param.name)),
            })
    }
}

fn bind(
    params: impl Iterator<Item = &'static Param>,
    given: &Map,
    expand: &dyn Fn(&str) -> String,
) -> Result<Map> {
    let mut values = Map::new();
    let mut missing = Vec::new();
    for param in params {
        // As in Ansible, an alias beats the main name.
        let spelled = param
            .aliases
            .iter()
            .rev()
            .chain([&param.name])
            .find_map(|name| given.get(*name));
        let default = || param.default.map(Value::from);
        let value = match spelled {
            Some(null)
                if null.is_null()
                    && param.required
                    && matches!(param.kind, Kind::Str | Kind::Path | Kind::Expression) =>
            {
                Some("".into())
            }
            spelled => spelled
                .filter(|value| !value.is_null())
                .cloned()
                .or_else(default),
        };
        match value {
            Some(value) => values.set(
                param.name,
                checked(param, &value, expand)
                    .map_err(|error| error.at(value.origin()))?
                    .secret_if(param.secret),
            ),
            None if param.required => missing.push(param.name),
            None => {}
        }
    }
    if !missing.is_empty() {
        bail!("missing required arguments: {}", missing.join(", "));
    }
    Ok(values)
}

fn checked(param: &'static Param, given: &Value, expand: &dyn Fn(&str) -> String) -> Result<Value> {
    let name = param.name;
    let Some(mut value) = param.kind.convert(given, expand) else {
        bail!(
            "argument '{name}' is of type {} and we were unable to convert to {}",
            given.type_name(),
            param.kind.name()
        );
    };
    let is_text = matches!(
        param.kind,
        Kind::Str | Kind::Path | Kind::List(Kind::Str | Kind::Path)
    );
    let is_bytes = |item: &Value| {
        item.as_bytes()
            .is_some_and(|bytes| str::from_utf8(bytes).is_err())
    };
    if is_text && !param.takes_bytes && given.one_or_many().iter().any(is_bytes) {
        bail!("argument '{name}' holds bytes that are not UTF-8, and must be text");
    }
    // YAML has turned a choice such as `yes` or `off` into a boolean.
    if let Some(choice) = given.as_bool().and_then(|flag| {
        param
            .choices
            .iter()
            .find(|choice| Value::from(**choice).to_bool() == Some(flag))
    }) {
        value = param
            .kind
            .convert(&(*choice).into(), expand)
            .unwrap_or(value);
    }
    if let Some(wrong) = value
        .one_or_many()
        .iter()
        .find(|item| !param.choices.is_empty() && !param.choices.contains(&&*item.text()))
    {
        bail!(
            "value of {name} must be one of: {}, got: {}",
            param.choices.join(", "),
            wrong.masked().text()
        );
    }
    if !param.options.is_empty() {
        let options = |item: &Value| {
            let given = item.as_map().cloned().unwrap_or_default();
            match given.keys().find(|key| {
                !param
                    .options
                    .iter()
                    .any(|option| option.is_called(&key.text()))
            }) {
                Some(unknown) => {
                    bail!("Unsupported parameters found in {name}: {}", unknown.text())
                }
                None => bind(param.options.iter(), &given, expand).map(Value::from),
            }
        };
        value = if param.kind == Kind::Dict {
            options(&value)?
        } else {
            value
                .one_or_many()
                .iter()
                .map(options)
                .collect::<Result<_>>()?
        };
    }
    Ok(value)
}

impl Args {
    fn obey(&self, rule: &Rule) -> Result<()> {
        let count = |names: &[&str]| names.iter().filter(|name| self.is_given(name)).count();
        let missing = |names: &[&str]| {
            names
                .iter()
                .filter(|name| self.get(name).is_none())
                .copied()
                .collect::<Vec<_>>()
                .join(", ")
        };
        let has_value = |name, wanted: &str| {
            self.get(name)
                .is_some_and(|value| value.text().eq_ignore_ascii_case(wanted))
        };
        match *rule {
            Rule::Exclusive(names) if count(names) > 1 => {
                bail!("parameters are mutually exclusive: {}", names.join("|"))
            }
            Rule::OneOf(names) if names.iter().all(|name| self.get(name).is_none()) => {
                bail!("one of the following is required: {}", names.join(", "))
            }
            Rule::Together(names) if count(names) > 0 && !missing(names).is_empty() => {
                bail!("parameters are required together: {}", names.join(", "))
            }
            Rule::RequiredIf(name, value, names)
                if has_value(name, value) && !missing(names).is_empty() =>
            {
                bail!(
                    "{name} is {value} but all of the following are missing: {}",
                    missing(names)
                )
            }
            Rule::RequiredBy(name, names) if self.is_given(name) && !missing(names).is_empty() => {
                bail!(
                    "missing parameter(s) required by '{name}': {}",
                    missing(names)
                )
            }
            _ => Ok(()),
        }
    }

    /// The arguments as the task wrote them: for an open module, and for handing on to another.
    pub fn given(&self) -> &Map {
        &self.given
    }

    /// The arguments of an open module that are none of its parameters.
    pub fn undeclared(&self) -> Map {
        self.given
            .iter()
            .filter(|(name, _)| {
                !self
                    .module
                    .params
                    .iter()
                    .any(|param| param.is_called(&name.text()))
            })
            .collect()
    }

    /// Whether the task itself set the parameter, under any of its names.
    pub fn is_given(&self, name: &str) -> bool {
        let aliases = self
            .module
            .params
            .iter()
            .find(|param| param.name == name)
            .map_or(&[][..], |param| param.aliases);
        aliases
            .iter()
            .chain([&name])
            .any(|name| self.given.get(*name).is_some_and(|value| !value.is_null()))
    }

    /// Whether any argument holds a credential.
    pub fn hold_secret(&self) -> bool {
        self.values
            .values()
            .chain(self.given.values())
            .any(Value::holds_credential)
    }

    pub fn values(&self) -> &Map {
        &self.values
    }

    /// Modules read their struct instead, but for the parameters of a table.
    pub fn get(&self, name: &str) -> Option<&Value> {
        debug_assert!(
            self.module.params.iter().any(|param| param.name == name),
            "{} does not declare {name}",
            self.module.name
        );
        self.values.get(name)
    }

    /// The words that were not `key=value`.
    pub fn free_form(&self) -> Option<&Value> {
        self.given.get(FREE_FORM)
    }
}
