//! Template files: their bytes, and the variables that describe them.

use std::borrow::Cow;
use std::path::Path;

use super::render::{Render, Settle};
use super::syntax::{Dialect, Form};
use super::{Templar, charset, limits, time};
use crate::system::Host;
use crate::value::{Data, Grade, Map, Origin, Result, Value};

/// Bytes that are not UTF-8 go through a render unharmed.
pub fn text_of(value: &Value) -> Cow<'_, str> {
    if let Data::Bytes(bytes) = value.data() {
        charset::escape(bytes.to_vec()).into()
    } else {
        value.text()
    }
}

/// Undoes [`text_of`].
pub fn with_raw_bytes(value: Value) -> Value {
    match value.as_str().filter(|text| charset::has_escapes(text)) {
        Some(text) => Value::from_bytes(charset::unescape(text.into())).marked_like(&value),
        None => value,
    }
}

pub fn read(render: &Render, path: &Path) -> Result<String> {
    let plain = render.templar.scope.keyring().read(path)?;
    render.mark_all(plain.secret.then_some(Grade::Credential));
    limits::text_length(plain.bytes.len())?;
    let text = charset::escape(plain.bytes);
    Ok(if text.starts_with("\u{feff}#jinja2:") {
        text.replacen('\u{feff}', "", 1)
    } else {
        text
    })
}

impl Templar<'_> {
    /// Renders a template file to text. `options` has the `template` module's parameters that concern
    /// rendering (`trim_blocks`, `newline_sequence`, the delimiters), and `vars` lies over the scope's own.
    pub fn render_file(&self, path: &Path, options: &Map, vars: &Map) -> Result<Value> {
        self.render_file_as(path, options, vars, |value| {
            if value.is_null() || value.is_omit() {
                "".into()
            } else {
                text_of(&value).into()
            }
        })
    }

    /// `finish` is given the result while a lone value still has its type.
    pub(super) fn render_file_as(
        &self,
        path: &Path,
        options: &Map,
        vars: &Map,
        finish: fn(Value) -> Value,
    ) -> Result<Value> {
        let mut overlay = self.overlay.cloned().unwrap_or_default();
        overlay.update(vars);
        let templar = Templar {
            overlay: Some(&overlay),
            template: Some(path),
            ..*self
        };
        let mut render = Render::new(templar, Dialect::of(Form::File).with(options));
        let origin = Origin::of(path);
        render.folder = path.parent().map(Into::into);
        render.file.set(origin.file);
        let text = read(&render, path)?;
        let result = limits::descend(|| {
            render.run_text(&text, origin, |render, value| {
                let value = render.settle(&value, Settle::Final)?;
                Ok(finish(value.clone()).derived_from(&[value], &[]))
            })
        });
        render
            .conclude(result, origin)
            .map(|text| with_raw_bytes(text.untrusted()))
            .map_err(|error| self.explained(error))
    }

    /// `template_path` and its kin, worked out only when a template asks.
    pub(super) fn about_template(&self, name: &str) -> Result<Option<Value>> {
        let (Some(path), host) = (self.template, Host::local()) else {
            return Ok(None);
        };
        let stat = || host.stat(path);
        Ok(Some(match name {
            "template_host" => host.node_name()?.into(),
            "template_path" | "template_fullpath" => std::path::absolute(path)?.into(),
            "template_destpath" => Value::NULL,
            "template_run_date" => time::now(false),
            "template_mtime" => stat()?
                .map(|stat| time::local(stat.modified.as_float()))
                .transpose()?
                .into(),
            "template_uid" => {
                let uid = stat()?.map_or(0, |stat| stat.uid);
                host.user(&uid.to_string())?
                    .map_or(uid.into(), |user| user.name.into())
            }
            _ => return Ok(None),
        }))
    }

    /// The `ansible_managed` setting, with its fields and time codes filled in.
    pub(super) fn managed_note(&self) -> Result<Value> {
        let Some(format) = self
            .scope
            .setting("DEFAULT_MANAGED_STR")
            .filter(|format| !format.is_null())
        else {
            return Ok("Ansible managed".into());
        };
        let dated = time::format(
            &self.about_template("template_mtime")?.unwrap_or_default(),
            &format.text(),
        )?;
        // Doubled braces are single ones, so four make a template. The fields stay data: a file's name is no code.
        let fields = [
            ("{host}", "{{ template_host }}"),
            ("{uid}", "{{ template_uid }}"),
            ("{file}", "{{ template_path }}"),
        ];
        let text = dated.replace("{{", "{").replace("}}", "}");
        Ok(
            Value::from(fields.iter().fold(text, |text, (field, variable)| {
                text.replace(field, variable)
            }))
            .trusted(),
        )
    }
}
