//! Running statements, and gathering their output.

use std::path::PathBuf;
use std::sync::Arc;

use super::object::{Frame, Iteration, Object, defined, object, range_text, undefined};
use super::render::{Render, Settle, locate};
use super::tree::{Action, Body, Expr, Loop, Name, Template};
use super::{file, limits, operators};
use crate::bail;
use crate::value::{Data, Error, Origin, Result, Secrets, Shape, Value, has_template_syntax};

/// A lone value keeps its type. Several become text.
#[derive(Default)]
pub struct Output {
    lone: Option<Value>,
    text: Option<String>,
    /// Whether a piece was data, and not the author's own words or a number.
    holds_data: bool,
    /// Those that the pieces hold.
    secrets: Secrets,
    /// The text ends with a slash only because what should follow it came out null or empty.
    is_cut_short: bool,
    /// The file that the running template extends, which silences the rest of its output.
    parent: Option<PathBuf>,
}

#[derive(PartialEq)]
pub enum Flow {
    Next,
    Break,
    Continue,
}

impl Output {
    /// Null when nothing was written.
    pub fn into_value(self) -> Value {
        let value = match self.text {
            Some(text) if self.holds_data || has_template_syntax(&text) => {
                Value::from(text).with_spans(self.secrets)
            }
            Some(text) => Value::from(text).trusted().with_spans(self.secrets),
            None => self.lone.unwrap_or_default(),
        };
        if self.is_cut_short {
            value.shaped(Shape::CutShort)
        } else {
            value
        }
    }

    fn note_gap_in_path(&mut self, next: &Value) {
        let so_far = self
            .text
            .as_deref()
            .or(self.lone.as_ref().and_then(Value::as_str))
            .unwrap_or_default();
        self.is_cut_short = operators::cuts_path_short(so_far, self.is_cut_short, next);
    }
}

impl Render<'_> {
    fn write(&self, value: Value, out: &mut Output) -> Result<()> {
        let value = if matches!(object(&value), Some(Object::Blank)) {
            "".into()
        } else {
            defined(value)?
        };
        out.note_gap_in_path(&value);
        if value.is_null() || out.parent.is_some() {
            return Ok(());
        }
        if out.text.is_none() && out.lone.is_none() {
            out.lone = Some(value);
            return Ok(());
        }
        for piece in out.lone.take().into_iter().chain([value]) {
            let piece = self.settle(&range_text(&piece).unwrap_or(piece), Settle::Printed)?;
            out.secrets.add(&piece);
            out.holds_data |= !piece.is_trusted() && piece.as_number().is_none();
            let text = out.text.get_or_insert_default();
            if !piece.is_omit() {
                text.push_str(&file::text_of(&piece));
            }
            limits::text_length(text.len())?;
        }
        Ok(())
    }

    pub fn captured<T>(&self, produce: impl FnOnce(&mut Output) -> Result<T>) -> Result<Value> {
        let mut out = Output::default();
        self.untraced(|| produce(&mut out))?;
        Ok(Some(out.into_value())
            .filter(|value| !value.is_null())
            .unwrap_or_else(|| "".into()))
    }

    pub fn capture(&self, body: Body, frame: Frame) -> Result<Value> {
        self.captured(|out| self.run(body, frame, out))
    }

    /// Runs a whole template, and then each that it extends.
    pub fn run_template(
        &self,
        mut template: &'static Template,
        frame: Frame,
        out: &mut Output,
    ) -> Result<()> {
        let outer_chain = self.chain.take();
        let outer_file = self.file.get();
        let outer_top = self.top.replace(frame);
        loop {
            self.chain.borrow_mut().push(template);
            self.run(template.body, frame, out)?;
            let Some(parent) = out.parent.take() else {
                break;
            };
            if self.chain.borrow().len() > limits::MAX_DEPTH {
                bail!("templates extend one another in a circle");
            }
            template = self.load(&parent)?;
        }
        self.chain.replace(outer_chain);
        self.top.set(outer_top);
        self.file.set(outer_file);
        Ok(())
    }

    fn run(&self, body: Body, frame: Frame, out: &mut Output) -> Result<Flow> {
        for statement in body {
            let place = self.file.get().at(statement.line as usize, 0);
            let flow = self
                .act(&statement.action, frame, out)
                .map_err(|error| error.at(place))?;
            if flow != Flow::Next {
                return Ok(flow);
            }
        }
        Ok(Flow::Next)
    }

    fn act(&self, action: &'static Action, frame: Frame, out: &mut Output) -> Result<Flow> {
        let eval = |expr: &'static Expr| self.eval(expr, frame);
        match action {
            Action::Text(text) => self.write(text.clone(), out)?,
            Action::Emit(expr) => self.write(eval(expr)?, out)?,
            Action::If(branches, otherwise) => {
                for (line, test, body) in branches {
                    let holds = eval(test).and_then(|value| self.truth(&value));
                    if holds.map_err(|error| error.at(self.file.get().at(*line as usize, 0)))? {
                        return self.run(body, frame, out);
                    }
                }
                return self.run(otherwise, frame, out);
            }
            Action::For(repeated) => self.repeat(
                repeated,
                &letters_marked(eval(&repeated.items)?),
                frame,
                0,
                out,
            )?,
            Action::With(pairs, body) => {
                return self.within(frame, |inner| {
                    for (target, value) in pairs {
                        self.assign(target, eval(value)?, inner)?;
                    }
                    self.run(body, inner, out)
                });
            }
            Action::Set(target, value) => self.assign(target, eval(value)?, frame)?,
            Action::Do(call) => drop(defined(eval(call)?)?),
            Action::Take(file, names) => {
                let module = eval(file)?;
                for (name, alias) in names {
                    let missing = || {
                        undefined(format!(
                            "the template does not export the requested name '{name}'"
                        ))
                    };
                    self.bind(
                        frame,
                        alias,
                        module.get(name).cloned().unwrap_or_else(missing),
                    );
                }
            }
            Action::Block { .. } if out.parent.is_some() => {}
            Action::Block { name, is_scoped } => self.block(
                name,
                0,
                if *is_scoped { frame } else { self.top.get() },
                out,
            )?,
            Action::Extends(name) => out.parent = Some(self.find_template(&eval(name)?)?),
            Action::Include {
                names,
                ignore_missing,
                with_context,
            } => match self.find_template(&eval(names)?) {
                Err(error) if *ignore_missing && error.is_not_found() => {}
                found => self.within(with_context.then_some(frame), |inner| {
                    self.include(found?, inner, out)
                })?,
            },
            Action::Break => return Ok(Flow::Break),
            Action::Continue => return Ok(Flow::Continue),
        }
        Ok(Flow::Next)
    }

    fn assign(&self, target: &'static Expr, value: Value, frame: Frame) -> Result<()> {
        match target {
            Expr::Var(name) => self.bind(frame, name, value),
            Expr::List(targets) | Expr::Tuple(targets) => {
                let values = self.items(&value)?;
                if values.len() != targets.len() {
                    bail!(
                        "cannot unpack {} values into {} names",
                        values.len(),
                        targets.len()
                    );
                }
                for (target, value) in targets.iter().zip(values) {
                    self.assign(target, value, frame)?;
                }
            }
            Expr::Item(owner, key) => {
                let key = self.eval(key, frame)?;
                self.mutate(&defined(self.eval(owner, frame)?)?, |now| {
                    match now.into_map() {
                        Some(map) => Ok((map.with(key, value).into(), Value::NULL)),
                        None => bail!("cannot assign attribute on non-namespace object"),
                    }
                })?;
            }
            _ => bail!("cannot assign to this expression"),
        }
        Ok(())
    }

    pub fn repeat(
        &self,
        of: &'static Loop,
        items: &Value,
        frame: Frame,
        depth: usize,
        out: &mut Output,
    ) -> Result<()> {
        let mut kept = Vec::new();
        for item in self.items(items)? {
            let passes = |filter| {
                self.within(frame, |inner| {
                    self.assign(&of.target, item.clone(), inner)?;
                    self.truth(&self.eval(filter, inner)?)
                })
            };
            if of.filter.as_ref().map_or(Ok(true), passes)? {
                kept.push(item);
            }
        }
        let items = Arc::new(kept);
        let seen = Arc::default();
        for (index, item) in items.iter().enumerate() {
            limits::step()?;
            let flow = self.within(frame, |inner| {
                let iteration = Iteration {
                    of,
                    frame,
                    items: items.clone(),
                    index,
                    depth,
                    seen: Arc::clone(&seen),
                };
                self.bind(inner, "loop", Object::Loop(iteration).into());
                self.assign(&of.target, item.clone(), inner)?;
                self.run(of.body, inner, out)
            })?;
            if flow == Flow::Break {
                break;
            }
        }
        if items.is_empty() {
            self.within(frame, |inner| self.run(of.otherwise, inner, out))?;
        }
        Ok(())
    }

    /// Runs the first block of that name, from the chain's `level` on.
    pub fn block(&self, name: Name, level: usize, frame: Frame, out: &mut Output) -> Result<()> {
        let body_in =
            |template: &'static Template| template.blocks.iter().find(|block| block.name == name);
        let found = self
            .chain
            .borrow()
            .iter()
            .enumerate()
            .skip(level)
            .find_map(|(at, template)| Some((at, body_in(template)?)));
        let (level, body) = match found {
            None => bail!("there is no parent block called '{name}'"),
            Some((_, block)) if block.is_required => bail!("Required block '{name}' not found"),
            Some((level, block)) => (level, block.body),
        };
        limits::descend(|| {
            self.within(frame, |inner| {
                self.bind(inner, "super", Object::Parent(name, level + 1).into());
                self.run(body, inner, out).map(drop)
            })
        })
    }

    fn include(&self, path: PathBuf, frame: Frame, out: &mut Output) -> Result<()> {
        let outer_file = self.file.get();
        let outer_parent = out.parent.take();
        limits::descend(|| self.run_template(self.load(&path)?, frame, out))?;
        self.file.set(outer_file);
        out.parent = outer_parent;
        Ok(())
    }

    /// `frame` is the importer's, if the file is to see it.
    pub fn import(&self, name: &Value, frame: Option<Frame>) -> Result<Value> {
        self.within(frame, |inner| {
            self.include(self.find_template(name)?, inner, &mut Output::default())?;
            let mut exported = self.own_locals(inner);
            exported.retain(|name, _| !name.text().starts_with('_'));
            Ok(exported.into())
        })
    }

    /// Reads a file in this render's dialect, and makes it the running one.
    fn load(&self, path: &std::path::Path) -> Result<&'static Template> {
        let text = file::read(self, path)?;
        let origin = Origin::of(path);
        self.file.set(origin.file);
        let mut dialect = self.dialect.clone();
        dialect.form = super::syntax::Form::File;
        dialect.parse(&text).map_err(|error| locate(error, origin))
    }

    fn find_template(&self, names: &Value) -> Result<PathBuf> {
        let names = self.consume(names)?;
        let places = self
            .templar
            .scope
            .search_path()
            .into_iter()
            .flat_map(|place| [place.join("templates"), place]);
        let places: Vec<_> = places.chain(self.folder.clone()).collect();
        let in_places = |name: &Value| {
            let name = name.text();
            places
                .iter()
                .map(|place| place.join(name.trim_start_matches('/')))
                .find(|path| path.is_file())
        };
        names
            .one_or_many()
            .iter()
            .find_map(in_places)
            .ok_or_else(|| {
                let shown = if matches!(names.data(), Data::Str(_)) {
                    self.shown(&names)
                } else {
                    "any of those named".into()
                };
                let mut error =
                    Error::new(format!("{shown} not found in the template search path"));
                error.errno = Some(libc::ENOENT);
                error
            })
    }
}

/// A loop over a secret text gives secret letters.
fn letters_marked(items: Value) -> Value {
    match items.as_str().zip(items.grade()) {
        Some((text, grade)) => text
            .chars()
            .map(|letter| Value::from(letter.to_string()).marked_whole(grade))
            .collect(),
        None => items,
    }
}
