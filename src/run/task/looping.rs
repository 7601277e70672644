//! `loop`, `with_*` and `loop_control`.

use std::time::Duration;

use crate::playbook::{Keyword, Task};
use crate::run::scope::View;
use crate::system::interrupt;
use crate::value::{Error, Map, Result, Value};
use crate::{map, vars};

pub(super) struct Loop {
    items: Value,
    variable: Value,
    index_variable: Option<Value>,
    label: Option<Value>,
    pause: Duration,
    extended: bool,
    with_all_items: bool,
}

impl Loop {
    pub fn of(task: &Task, view: &View) -> Result<Option<Loop>> {
        let Some(terms) = task.own(Keyword::Loop) else {
            return Ok(None);
        };
        let items = match &task.lookup {
            Some(lookup) => view
                .templar()
                .loop_items(lookup, terms, task.source_folder())
                .map_err(|error| error.at(terms.origin()))?
                .into(),
            None => view.render(terms)?,
        };
        if items.as_list().is_none() {
            let error = Error::new(format!(
                "The `loop` value must resolve to a 'list', not '{}'.",
                items.type_name()
            ));
            return Err(error
                .at(terms.origin())
                .hint("use `dict2items` on a mapping, and `query` in place of `lookup`"));
        }
        let control = |key| {
            Ok::<_, Error>(
                task.loop_control(key)
                    .map(|value| view.render(value))
                    .transpose()?
                    .filter(|value| !value.is_omit()),
            )
        };
        let flag = |key| {
            control(key)?
                .map(|flag| flag.to_bool().ok_or_else(|| wrong(key, "bool", &flag)))
                .transpose()
        };
        let seconds = |pause: Value| {
            pause
                .to_float()
                .and_then(|seconds| Duration::try_from_secs_f64(seconds.max(0.0)).ok())
                .ok_or_else(|| wrong("pause", "float", &pause))
        };
        let variable = control("loop_var")?.unwrap_or("item".into());
        let index_variable = control("index_var")?;
        for name in index_variable.iter().chain([&variable]) {
            vars::check_name(name)?;
        }
        Ok(Some(Loop {
            label: task.loop_control("label").cloned(),
            pause: control("pause")?
                .map(seconds)
                .transpose()?
                .unwrap_or_default(),
            extended: flag("extended")? == Some(true),
            with_all_items: flag("extended_allitems")? != Some(false),
            items,
            variable,
            index_variable,
        }))
    }

    pub fn len(&self) -> usize {
        self.items.one_or_many().len()
    }

    pub fn pause_before(&self, index: usize) -> Result<()> {
        if index > 0 && !self.pause.is_zero() {
            interrupt::sleep(self.pause)
        } else {
            Ok(())
        }
    }

    pub fn locals(&self, index: usize) -> Map {
        let items = self.items.one_or_many();
        let length = self.len();
        let mut locals =
            map! { &self.variable => &items[index], "ansible_loop_var" => &self.variable };
        if let Some(name) = &self.index_variable {
            locals.extend(map! { name => index, "ansible_index_var" => name });
        }
        if self.extended {
            let position = map! {
                "index" => index + 1, "index0" => index, "first" => index == 0, "last" => index + 1 == length,
                "length" => length, "revindex" => length - index, "revindex0" => length - index - 1,
            };
            let neighbours = [
                ("allitems", self.with_all_items.then_some(&self.items)),
                ("nextitem", items.get(index + 1)),
                ("previtem", items[..index].last()),
            ];
            let neighbours = neighbours
                .into_iter()
                .filter_map(|(name, item)| Some((name.into(), item?.clone())));
            locals.set(
                "ansible_loop",
                position.into_iter().chain(neighbours).collect::<Map>(),
            );
        }
        locals
    }

    pub fn label(&self, index: usize, view: &View) -> String {
        view.label(
            self.label
                .as_ref()
                .unwrap_or(&self.items.one_or_many()[index]),
        )
    }
}

fn wrong(key: &str, kind: &str, value: &Value) -> Error {
    let shown = value.masked().repr();
    Error::new(format!(
        "The value {shown} could not be converted to '{kind}', which `loop_control.{key}` takes"
    ))
    .at(value.origin())
}
