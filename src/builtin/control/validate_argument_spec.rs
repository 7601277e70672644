use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.validate_argument_spec",
    "Checks variables against a specification, as roles do with theirs.",
    Params,
    run
)
.on_controller();

params! {
    struct Params<'a> {
        /// For each variable: `type`, `required`, `default`, `choices`, `elements`, `options`.
        argument_spec: &'a Map,
        /// Values to check, in place of the variables of the same names.
        provided_arguments: Option<&'a Map>,
        /// Returned as it is, to say whose specification this is.
        validate_args_context: Option<&'a Map>,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let spec = args.argument_spec.clone();
    let mut values = Map::new();
    let mut errors = Vec::new();
    for name in spec.keys() {
        values.extend(
            cx.templar
                .var(&name.text())?
                .filter(|value| !value.is_omit())
                .map(|value| (name.clone(), value)),
        );
    }
    if let Some(provided) = args.provided_arguments {
        values.update(provided);
    }
    check_all(&spec, &values, "", &mut errors);
    let context = args.validate_args_context.cloned().unwrap_or_default();
    if errors.is_empty() {
        return Ok(Outcome::new()
            .with("msg", "The arg spec validation passed")
            .with("validate_args_context", context));
    }
    let error = Error::new(format!(
        "Validation of arguments failed:\n{}",
        errors.join("\n")
    ));
    Err(error
        .with("argument_errors", errors)
        .with("argument_spec_data", spec)
        .with("validate_args_context", context))
}

/// `place` says which option these are inside.
fn check_all(spec: &Map, values: &Map, place: &str, errors: &mut Vec<String>) {
    let found_in = if place.is_empty() {
        String::new()
    } else {
        format!(" found in {place}")
    };
    let names = |name: &Value, option: &Value| {
        [
            std::slice::from_ref(name),
            option.get("aliases").map_or(&[][..], Value::one_or_many),
        ]
        .concat()
    };
    let mut missing = Vec::new();
    for (name, option) in spec {
        let is_required = option.get("required").and_then(Value::to_bool) == Some(true);
        match names(name, option)
            .iter()
            .find_map(|name| values.get(name))
            .or(option.get("default"))
        {
            Some(value)
                if value.is_null()
                    && !is_required
                    && option.get("default").is_none_or(Value::is_null) => {}
            Some(value) => check(&name.text(), option, value, place, errors),
            None if is_required => missing.push(name.text()),
            None => {}
        }
    }
    if !missing.is_empty() {
        missing.sort();
        errors.push(format!(
            "missing required arguments: {}{found_in}",
            missing.join(", ")
        ));
    }
    let unknown = values.keys().filter(|given| {
        !spec
            .iter()
            .any(|(name, option)| names(name, option).contains(given))
    });
    let unknown: Vec<String> = unknown
        .map(|name| {
            if place.is_empty() {
                name.text().into()
            } else {
                format!("{}.{}", place.replace(" -> ", "."), name.text())
            }
        })
        .collect();
    if !unknown.is_empty() {
        errors.push(format!(
            "{}. Supported parameters include: {}.",
            unknown.join(", "),
            spec.keys().map(Value::text).collect::<Vec<_>>().join(", ")
        ));
    }
}

fn check(name: &str, option: &Value, value: &Value, place: &str, errors: &mut Vec<String>) {
    let found_in = if place.is_empty() {
        String::new()
    } else {
        format!(" found in '{place}'")
    };
    let converted = |kind: &str, value: &Value| {
        let kind = match kind {
            "str" | "path" => Kind::Str,
            "bool" => Kind::Bool,
            "int" => Kind::Int,
            "float" => Kind::Float,
            "list" => Kind::List(&Kind::Raw),
            "dict" => Kind::Dict,
            _ => Kind::Raw,
        };
        kind.convert(value, &str::to_owned)
    };
    let kind = option.get("type").and_then(Value::as_str).unwrap_or("str");
    let Some(typed) = converted(kind, value) else {
        let actual = value.type_name();
        let reason = if kind == "int" && value.is_null() {
            "\"None\" cannot be converted to an".into()
        } else {
            format!("<class '{actual}'> cannot be converted to a")
        };
        return errors.push(format!(
            "argument '{name}' is of type {actual}{found_in} and we were unable to convert to {kind}: {reason} {kind}"
        ));
    };
    let inner_place = if place.is_empty() {
        name.into()
    } else {
        format!("{place} -> {name}")
    };
    let elements = match option.get("elements").and_then(Value::as_str) {
        Some(elements) if kind == "list" => elements,
        _ => "raw",
    };
    for given in if kind == "list" {
        typed.one_or_many()
    } else {
        std::slice::from_ref(&typed)
    } {
        let Some(item) = converted(elements, given) else {
            errors.push(format!("Elements value for option '{name}'{found_in} is of type {} and we were unable to convert to {elements}", given.type_name()));
            continue;
        };
        let is_it = |choice: &Value| {
            *choice == item
                || value
                    .as_bool()
                    .is_some_and(|flag| choice.to_bool() == Some(flag))
        };
        if let Some(choices) = option
            .get("choices")
            .and_then(Value::as_list)
            .filter(|choices| !choices.iter().any(is_it))
        {
            let shown = item
                .clone()
                .secret_if(option.get("no_log").is_some_and(Value::is_truthy))
                .masked();
            errors.push(format!(
                "value of {name} must be one of: {}, got: {}",
                choices
                    .iter()
                    .map(Value::text)
                    .collect::<Vec<_>>()
                    .join(", "),
                shown.text()
            ));
        }
        if let Some((spec, values)) = option
            .get("options")
            .and_then(Value::as_map)
            .zip(item.as_map())
        {
            check_all(spec, values, &inner_place, errors);
        }
    }
}
