//! Evaluating expressions.

use std::sync::atomic::Ordering::Relaxed;

use super::call::Arguments;
use super::object::{Frame, Object, object, range_text, undefined};
use super::python::{Chosen, in_python};
use super::render::{Render, Settle};
use super::tree::{Argument, Comparison, Expr, Macro, Name, Operator};
use super::{limits, methods, operators};
use crate::bail;
use crate::value::{Data, Map, Result, Shape, Value};

impl Render<'_> {
    /// The result may be undefined, or hold what is not yet resolved, but is not itself a template.
    pub fn eval(&self, expr: &'static Expr, frame: Frame) -> Result<Value> {
        use Expr::{And, Const, If, List, Map, Or, Tuple, Var};
        limits::nesting(match expr {
            Const(_) | Var(_) | List(_) | Tuple(_) | Map(_) | And(..) | Or(..) | If { .. } => {
                self.choosing(|| self.compute(expr, frame))?
            }
            _ => self.traced(|| self.compute(expr, frame))?,
        })
    }

    fn compute(&self, expr: &'static Expr, frame: Frame) -> Result<Value> {
        let eval = |expr: &'static Expr| self.eval(expr, frame);
        match expr {
            Expr::Const(value) => self.force(value),
            Expr::Var(name) => self
                .variable(frame, name)
                .inspect(|value| self.note_gap(value)),
            Expr::List(items) => limits::bulk(
                items
                    .iter()
                    .map(eval)
                    .collect::<Result<Value>>()?
                    .shaped(Shape::Literal),
            ),
            Expr::Tuple(items) => limits::bulk(Value::tuple(
                items.iter().map(eval).collect::<Result<Vec<_>>>()?,
            )),
            Expr::Map(pairs) => {
                let pairs = pairs
                    .iter()
                    .map(|(key, item)| Ok((self.key(&eval(key)?)?, eval(item)?)));
                limits::bulk(Value::from(pairs.collect::<Result<Map>>()?).shaped(Shape::Literal))
            }
            Expr::Item(container, key) => match eval(container)? {
                text if text.as_bytes().is_some() => self.item(&text, &eval(key)?),
                container => self
                    .choosing(|| self.item(&container, &eval(key)?))
                    .inspect(|value| self.note_gap(value)),
            },
            Expr::Slice(sequence, bounds) => self.slice(eval(sequence)?, bounds, frame),
            Expr::Not(operand) => Ok((!self.truth(&eval(operand)?)?).into()),
            Expr::Negate(operand) => operators::negate(&self.consume(&eval(operand)?)?),
            Expr::And(left, right) | Expr::Or(left, right) => {
                let left = eval(left)?;
                if self.truth(&left)? == matches!(expr, Expr::And(..)) {
                    eval(right)
                } else {
                    Ok(left)
                }
            }
            Expr::Binary(operator, left, right) => {
                self.binary(*operator, eval(left)?, eval(right)?)
            }
            Expr::Compare(first, links) => self
                .compare_chain(eval(first)?, links, frame)
                .map(Value::from),
            Expr::If {
                test,
                then,
                otherwise,
            } => {
                if self.truth(&eval(test)?)? {
                    eval(then)
                } else {
                    otherwise
                        .as_deref()
                        .map_or_else(|| Ok(Object::Blank.into()), eval)
                }
            }
            Expr::Apply {
                kind,
                name,
                native,
                input,
                arguments,
            } => {
                let scope = self.templar.scope;
                let plugin = match native {
                    Some(plugin) if in_python(scope, *kind, name, true).is_none() => {
                        Chosen::Native(plugin)
                    }
                    _ => Chosen::named(scope, *kind, name)?,
                };
                plugin.apply(self, eval(input)?, self.arguments(arguments, frame)?)
            }
            Expr::Call(callee, arguments) => {
                self.call(&eval(callee)?, self.arguments(arguments, frame)?)
            }
            Expr::Method(owner, name, arguments) => {
                self.method(eval(owner)?, name, self.arguments(arguments, frame)?)
            }
            Expr::Capture(body) => self.within(frame, |inner| self.capture(body, inner)),
            Expr::Macro(definition) => {
                self.pin(frame);
                Ok(Object::Macro(definition, frame).into())
            }
            Expr::Import { file, with_context } => {
                self.import(&eval(file)?, with_context.then_some(frame))
            }
        }
    }

    fn note_gap(&self, read: &Value) {
        if read.is_null() || read.as_str() == Some("") || read.shape() == Shape::CutShort {
            self.has_read_nothing.set(true);
        }
    }

    fn slice(&self, sequence: Value, bounds: &'static [Expr; 3], frame: Frame) -> Result<Value> {
        if let Some(Object::Undefined(_)) = object(&sequence) {
            return Ok(sequence);
        }
        self.taint_by_scalar(&sequence);
        let bound = |index: usize| match self.consume(&self.eval(&bounds[index], frame)?)?.data() {
            Data::Null => Ok(None),
            Data::Int(number) => Ok(Some(*number)),
            Data::Bool(flag) => Ok(Some((*flag).into())),
            _ => bail!("slice indices must be integers or None"),
        };
        operators::slice(
            &self.view(sequence)?,
            bound(0)?,
            bound(1)?,
            bound(2)?.unwrap_or(1),
        )
    }

    fn binary(&self, operator: Operator, left: Value, right: Value) -> Result<Value> {
        let operand = |value: Value| match range_text(&value) {
            Some(text) if operator == Operator::Join => Ok(text),
            _ => self.view(value),
        };
        let left = operand(left)?;
        let right = operand(right)?;
        // Joining lists computes nothing from their items.
        if operator == Operator::Add && left.is_list() {
            return operators::binary(operator, &left, &right);
        }
        operators::binary(operator, &self.consume(&left)?, &self.consume(&right)?)
    }

    fn compare_chain(
        &self,
        mut left: Value,
        links: &'static [(Comparison, Expr)],
        frame: Frame,
    ) -> Result<bool> {
        for (comparison, right) in links {
            let right = self.eval(right, frame)?;
            if !self.compare(*comparison, &left, &right)? {
                return Ok(false);
            }
            left = right;
        }
        Ok(true)
    }

    pub fn compare(&self, comparison: Comparison, left: &Value, right: &Value) -> Result<bool> {
        let is_range = |value| matches!(object(value), Some(Object::Range(..)));
        let are_alike = is_range(left) == is_range(right);
        let left = self.view(left.clone())?;
        let right = self.view(right.clone())?;
        let order = || operators::order(&self.consume(&left)?, &self.consume(&right)?);
        let equal = || -> Result<bool> {
            let size = |value: &Value| {
                (
                    value.as_list().map(<[_]>::len),
                    value.as_map().map(|map| map.len()),
                )
            };
            Ok(are_alike
                && size(&left) == size(&right)
                && self.consume(&left)? == self.consume(&right)?)
        };
        Ok(match comparison {
            Comparison::Equal => equal()?,
            Comparison::Unequal => !equal()?,
            Comparison::Less => order()?.is_lt(),
            Comparison::AtMost => order()?.is_le(),
            Comparison::Greater => order()?.is_gt(),
            Comparison::AtLeast => order()?.is_ge(),
            Comparison::In => self.contains(&right, &left)?,
            Comparison::NotIn => !self.contains(&right, &left)?,
        })
    }

    fn contains(&self, container: &Value, wanted: &Value) -> Result<bool> {
        let wanted = self.consume(wanted)?;
        self.taint_by_scalar(container);
        match (container.data(), wanted.as_bytes()) {
            (Data::Map(map), _) => Ok(map.contains_key(&wanted)),
            (Data::List(items), _) => {
                let mut matches = items.iter().map(|item| Ok(self.consume(item)? == wanted));
                matches
                    .find(|found| !matches!(found, Ok(false)))
                    .unwrap_or(Ok(false))
            }
            (Data::Str(_) | Data::Bytes(_), Some(part)) => {
                Ok(memchr::memmem::find(container.as_bytes().unwrap_or_default(), part).is_some())
            }
            (Data::Str(_), _) => bail!(
                "'in <string>' requires string as left operand, not {}",
                wanted.type_name()
            ),
            _ => bail!(
                "argument of type '{}' is not iterable",
                container.type_name()
            ),
        }
    }

    fn arguments(&self, written: &'static [Argument], frame: Frame) -> Result<Arguments> {
        let mut arguments = Arguments::default();
        for argument in written {
            match argument {
                Argument::Positional(value) => arguments.positional.push(self.eval(value, frame)?),
                Argument::Named(name, value) => {
                    arguments.named.set(*name, self.eval(value, frame)?)
                }
                Argument::Spread(values) => arguments
                    .positional
                    .extend(self.items(&self.eval(values, frame)?)?),
                Argument::SpreadNamed(values) => {
                    let values =
                        self.settle(&self.view(self.eval(values, frame)?)?, Settle::Tolerant)?;
                    let Some(map) = values.as_map() else {
                        bail!("the argument after ** must be a mapping")
                    };
                    arguments.named.update(map);
                }
            }
        }
        Ok(arguments)
    }

    fn call(&self, callee: &Value, arguments: Arguments) -> Result<Value> {
        match object(callee) {
            Some(Object::Undefined(_)) => Ok(callee.clone()),
            Some(Object::Function(function)) => function.apply(self, Value::NULL, arguments),
            Some(Object::Method(owner, method)) => method.apply(self, owner.clone(), arguments),
            Some(Object::Macro(definition, home)) => limits::descend(|| {
                self.within(*home, |frame| self.call_macro(definition, frame, arguments))
            }),
            Some(Object::Parent(name, level)) => {
                self.captured(|out| self.block(name, *level, self.top.get(), out))
            }
            Some(Object::Loop(outer)) => limits::descend(|| {
                let items = arguments.positional.first().cloned().unwrap_or_default();
                self.captured(|out| {
                    self.repeat(outer.of, &items, outer.frame, outer.depth + 1, out)
                })
            }),
            Some(Object::Joiner(separator, calls)) => Ok(if calls.fetch_add(1, Relaxed) == 0 {
                "".into()
            } else {
                separator.clone()
            }),
            _ => bail!("'{}' object is not callable", callee.type_name()),
        }
    }

    fn call_macro(
        &self,
        definition: &'static Macro,
        frame: Frame,
        arguments: Arguments,
    ) -> Result<Value> {
        let mut positional = arguments.positional.into_iter();
        let mut named = arguments.named;
        for (name, default) in &definition.parameters {
            let value = match (positional.next().or_else(|| named.take(name)), default) {
                (Some(value), _) => value,
                (None, Some(default)) => self.eval(default, frame)?,
                (None, None) => undefined(format!(
                    "parameter '{name}' of '{}' was not provided",
                    definition.name
                )),
            };
            self.bind(frame, name, value);
        }
        if let Some(caller) = named.take("caller") {
            self.bind(frame, "caller", caller);
        }
        self.bind(frame, "varargs", Value::tuple(positional));
        self.bind(frame, "kwargs", named.into());
        self.capture(definition.body, frame)
    }

    fn method(&self, owner: Value, name: Name, arguments: Arguments) -> Result<Value> {
        let nth = |values: &[Value], turn: usize| values.get(turn % values.len().max(1)).into();
        match (object(&owner), name) {
            (Some(Object::Undefined(_) | Object::Unopened(..)), _) => Ok(owner),
            (Some(Object::Loop(iteration)), "cycle") => {
                Ok(nth(&arguments.positional, iteration.index))
            }
            (Some(Object::Loop(iteration)), "changed") => {
                let now = arguments
                    .positional
                    .iter()
                    .map(|value| self.consume(value))
                    .collect::<Result<Vec<_>>>()?;
                let mut seen = iteration.seen.lock();
                Ok((seen.replace(now.clone()) != Some(now)).into())
            }
            (Some(Object::Cycler(values, turn)), "next") => {
                Ok(nth(values, turn.fetch_add(1, Relaxed)))
            }
            (Some(Object::Cycler(_, turn)), "reset") => {
                turn.store(0, Relaxed);
                Ok(Value::NULL)
            }
            _ => {
                // An imported template is a map of its macros, and those come before a map's methods.
                let member = owner
                    .get(name)
                    .filter(|member| matches!(object(member), Some(Object::Macro(..))));
                match methods::find(&owner, name) {
                    Some(method) if member.is_none() => method.apply(self, owner, arguments),
                    _ => self.call(&self.item(&owner, &Value::from(name).trusted())?, arguments),
                }
            }
        }
    }
}
