//! `haler doc`, which also writes `docs/modules.md`.

use crate::builtin::{self, FAMILIES};
use crate::module::{FreeForm, Module, Param, Rule};
use crate::playbook::{Library, ModuleRef};
use crate::report::{self, exit};
use crate::value::{Origin, Result};

const INTRODUCTION: &str = "# Modules

These modules are native: they need no Python, and they get check mode, diff and undo from haler itself. A parameter \
that is not listed is an error. Any other module [runs as a process of its own](compatibility.md#modules-that-are-not-native).

`haler doc --markdown` writes this page from the modules' declarations, and `haler doc NAME` shows one module.";

/// Show a native module's parameters, or list the modules
#[derive(clap::Args)]
#[command(after_help = "Example:\n  haler doc lineinfile")]
pub struct Doc {
    #[arg(value_name = "MODULE")]
    modules: Vec<String>,
    /// Write the reference of all modules as one page
    #[arg(long, conflicts_with = "modules")]
    markdown: bool,
}

impl Doc {
    pub fn run(self) -> Result<u8> {
        let parts = match (self.markdown, self.modules.is_empty()) {
            (true, _) => page(),
            (_, true) => FAMILIES
                .iter()
                .map(|(family, modules)| index(family, modules))
                .collect(),
            _ => self
                .modules
                .iter()
                .map(|name| find(name).map(as_text))
                .collect::<Result<_>>()?,
        };
        report::print(&parts.join("\n\n"));
        Ok(exit::OK)
    }
}

fn find(name: &str) -> Result<&'static Module> {
    let library = Library::new(builtin::catalogue(), Default::default());
    let module: ModuleRef = library.resolve(name, &[]);
    builtin::find(module.name()).ok_or_else(|| library.missing(name, Origin::UNKNOWN))
}

fn index(family: &str, modules: &[&Module]) -> String {
    modules.iter().fold(family.to_owned(), |text, module| {
        format!("{text}\n  {:<24}{}", module.short_name(), module.summary)
    })
}

fn page() -> Vec<String> {
    let link = |module: &&Module| format!("[{0}](#{0})", module.short_name());
    let rows = FAMILIES.iter().map(|(family, modules)| {
        format!(
            "\n| {family} | {} |",
            modules.iter().map(link).collect::<Vec<_>>().join(", ")
        )
    });
    let mut parts = vec![
        INTRODUCTION.to_owned(),
        format!(
            "| Family | Modules |\n|---|---|{}",
            rows.collect::<String>()
        ),
    ];
    for (family, modules) in FAMILIES {
        parts.push(format!("## {family}"));
        for module in modules {
            let row = |(name, param): (String, &Param)| {
                format!(
                    "\n| `{name}` | {} | {} |",
                    traits(param),
                    param.doc.replace('|', "\\|")
                )
            };
            let rows: String = params(module).into_iter().map(row).collect();
            parts.extend([format!("### {}", module.short_name()), introduction(module)]);
            parts.extend(
                (!rows.is_empty())
                    .then(|| format!("| Parameter | Takes | Meaning |\n|---|---|---|{rows}")),
            );
            parts.extend(remarks(module));
        }
    }
    parts
}

fn as_text(module: &Module) -> String {
    let params = params(module)
        .into_iter()
        .map(|(name, param)| format!("  {name} ({})\n      {}", traits(param), param.doc));
    [introduction(module), params.collect::<Vec<_>>().join("\n")]
        .into_iter()
        .chain(remarks(module))
        .collect::<Vec<_>>()
        .join("\n\n")
}

fn introduction(module: &Module) -> String {
    format!(
        "{}: {}",
        quoted(&[&[module.name], module.aliases].concat()),
        module.summary
    )
}

/// With the keys of those that are mappings, as `outer.inner`.
fn params(module: &Module) -> Vec<(String, &'static Param)> {
    let inner = |outer: &'static Param| {
        outer
            .options
            .iter()
            .map(move |option| (format!("{}.{}", outer.name, option.name), option))
    };
    module
        .params
        .iter()
        .flat_map(|param| {
            [(param.name.to_owned(), param)]
                .into_iter()
                .chain(inner(param))
        })
        .collect()
}

fn quoted(names: &[&str]) -> String {
    names
        .iter()
        .map(|name| format!("`{name}`"))
        .collect::<Vec<_>>()
        .join(", ")
}

fn traits(param: &Param) -> String {
    let traits = [
        Some(if param.choices.is_empty() {
            param.kind.name().into()
        } else {
            quoted(param.choices)
        }),
        param.required.then(|| "required".into()),
        param
            .default
            .filter(|default| !default.is_empty())
            .map(|default| format!("default `{}`", default.replace('\n', "\\n"))),
        param.secret.then(|| "secret".into()),
        (!param.aliases.is_empty()).then(|| format!("also {}", quoted(param.aliases))),
    ];
    traits
        .into_iter()
        .flatten()
        .collect::<Vec<String>>()
        .join("; ")
}

fn remarks(module: &Module) -> Option<String> {
    let rule = |rule: &Rule| match *rule {
        Rule::Exclusive(names) => format!("At most one of {}.", quoted(names)),
        Rule::OneOf(names) => format!("At least one of {}.", quoted(names)),
        Rule::Together(names) => format!("All or none of {}.", quoted(names)),
        Rule::RequiredIf(name, value, names) => {
            format!("`{name}: {value}` needs {}.", quoted(names))
        }
        Rule::RequiredBy(name, names) => format!("`{name}` needs {}.", quoted(names)),
    };
    let free_form =
        (module.free_form != FreeForm::None).then(|| "It also takes free-form text.".to_owned());
    let remarks: Vec<String> = free_form
        .into_iter()
        .chain(module.rules.iter().map(rule))
        .chain([module.notes.into()])
        .collect();
    Some(remarks.join(" ").trim().to_owned()).filter(|remarks| !remarks.is_empty())
}
