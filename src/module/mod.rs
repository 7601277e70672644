//! The contract that a module is written against: parameters in, an outcome out, and a context between.

mod args;
mod context;
pub mod file_params;
mod outcome;
mod param;
pub mod typed;

pub use args::Args;
pub use context::Context;
pub use outcome::{Effect, Outcome};
pub use param::{Kind, Param, Rule};

pub use crate::playbook::FreeForm;
use crate::value::Result;

/// All that most modules need, in one import.
pub mod prelude {
    pub use std::path::{Path, PathBuf};

    pub(crate) use super::file_params::FileParams;
    pub use super::typed::Presence;
    pub use super::{
        Context, Effect, FileWork, FreeForm, Kind, Module, Outcome, Param, Rule, file_params,
    };
    pub use crate::change::{
        Attributes, Content, Mode, Mutator, Part, Probe, Reversal, Undo, Write,
    };
    pub use crate::system::{Command, Host};
    pub use crate::value::{Error, Map, Result, Value};
    pub use crate::{bail, choices, map, module, params};

    /// A path from the arguments, which are all text.
    pub fn text_of(path: &Path) -> &str {
        path.to_str().unwrap_or_default()
    }
}

/// What a module does with the content of the file that its task names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileWork {
    None,
    /// It sets what kind of thing is at the path, and its attributes.
    Arranges,
    /// It gives the file all of its content.
    Rewrites,
    /// It changes some lines, and makes a missing file.
    Edits,
    /// It changes some lines, and makes a missing file only with `create`.
    EditsExisting,
}

/// A module's one declaration. Coercion, aliases, errors, `haler check` and the reference come from it.
pub struct Module {
    /// The full name: `ansible.builtin.copy`.
    pub name: &'static str,
    /// Other full names that lead here.
    pub aliases: &'static [&'static str],
    pub summary: &'static str,
    /// For the reference: limits, and how it differs from Ansible's.
    pub notes: &'static str,
    pub params: &'static [Param],
    pub rules: &'static [Rule],
    pub free_form: FreeForm,
    /// It takes parameters beyond those declared: `set_fact`, `add_host`.
    pub open: bool,
    /// It works on the run itself, so it needs no connection and no `become`.
    pub on_controller: bool,
    /// It cannot say what it would do without the network, so `haler drift` calls it unknown.
    pub networked: bool,
    /// It makes many small reads and no change, so over ssh it runs at the far end, in one round trip.
    pub runs_remotely: bool,
    /// It runs for the first host of a play only.
    pub runs_once: bool,

    /// It gathers the facts that the play's `environment` may use.
    pub gathers_facts: bool,
    /// The fact that names the module to which it hands its work, and whose `module_defaults` it shares.
    pub manager_fact: Option<&'static str>,
    /// Its `src` is a template.
    pub renders_source: bool,
    pub file_work: FileWork,
    pub run: fn(&Args, &Context) -> Result<Outcome>,
}

impl Module {
    pub const fn new(
        name: &'static str,
        summary: &'static str,
        params: &'static [Param],
        run: fn(&Args, &Context) -> Result<Outcome>,
    ) -> Module {
        let free_form = FreeForm::None;
        Module {
            name,
            aliases: &[],
            summary,
            notes: "",
            params,
            rules: &[],
            free_form,
            open: false,
            on_controller: false,
            networked: false,
            runs_remotely: false,
            runs_once: false,

            gathers_facts: false,
            manager_fact: None,
            renders_source: false,
            file_work: FileWork::None,
            run,
        }
    }

    pub const fn aliases(self, aliases: &'static [&'static str]) -> Module {
        Module { aliases, ..self }
    }

    pub const fn notes(self, notes: &'static str) -> Module {
        Module { notes, ..self }
    }

    pub const fn rules(self, rules: &'static [Rule]) -> Module {
        Module { rules, ..self }
    }

    pub const fn free_form(self, free_form: FreeForm) -> Module {
        Module { free_form, ..self }
    }

    pub const fn open(self) -> Module {
        Module { open: true, ..self }
    }

    pub const fn on_controller(self) -> Module {
        Module {
            on_controller: true,
            ..self
        }
    }

    pub const fn networked(self) -> Module {
        Module {
            networked: true,
            ..self
        }
    }

    pub const fn runs_remotely(self) -> Module {
        Module {
            runs_remotely: true,
            ..self
        }
    }

    pub const fn runs_once(self) -> Module {
        Module {
            runs_once: true,
            ..self
        }
    }

    pub const fn gathers_facts(self) -> Module {
        Module {
            gathers_facts: true,
            ..self
        }
    }

    pub const fn hands_work_to(self, fact: &'static str) -> Module {
        Module {
            manager_fact: Some(fact),
            ..self
        }
    }

    pub const fn renders_source(self) -> Module {
        Module {
            renders_source: true,
            ..self
        }
    }

    pub const fn file_work(self, file_work: FileWork) -> Module {
        Module { file_work, ..self }
    }

    /// Whether the argument is handed over untemplated.
    pub fn takes_expression(&self, name: &str) -> bool {
        self.params
            .iter()
            .any(|param| param.kind == Kind::Expression && param.is_called(name))
    }

    /// The name without its collection.
    pub fn short_name(&self) -> &'static str {
        self.name.rsplit('.').next().unwrap_or(self.name)
    }
}
