//! Modules that are not native, run as processes by Ansible's documented calling conventions.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::change::{Content, Scratch, Undo};
use crate::map;
use crate::module::{Context, Effect, Outcome};
use crate::python::{self, Archive, Found, Plugins};
use crate::run::scope::View;
use crate::settings::Setting;
use crate::system::{Command, Host, Output, split_words};
use crate::value::{Error, Map, Result, Value, json};

/// The fork server's exit status when it has not been given the archive yet.
const LACKS_ARCHIVE: i32 = 75;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Convention {
    /// It imports `ansible.module_utils`, and reads JSON from standard input.
    Python,
    /// It is given a file of JSON: a binary, or a script that says `WANT_JSON`.
    JsonFile,
    /// Its text has a placeholder for the JSON.
    JsonInline,
    /// It is given a file of `key=value` pairs.
    OldStyle,
}

const PLACEHOLDER: &str = "<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>";

impl Convention {
    pub fn of(source: &[u8]) -> Convention {
        let has = |text: &str| memchr::memmem::find(source, text.as_bytes()).is_some();
        match () {
            () if source.contains(&0) => Convention::JsonFile,
            () if has("ansible.module_utils")
                || has("plugins.module_utils")
                || has("..module_utils") =>
            {
                Convention::Python
            }
            () if has(PLACEHOLDER) => Convention::JsonInline,
            () if has("WANT_JSON") => Convention::JsonFile,
            () => Convention::OldStyle,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Program {
    name: String,
    source: Vec<u8>,
    python: Option<PythonModule>,
}

#[derive(Serialize, Deserialize)]
struct PythonModule {
    interpreter: Vec<String>,
    /// As Python knows it.
    module: String,
    archive: Archive,
    /// Folders that are searched after the interpreter's own.
    libraries: Vec<PathBuf>,
}

impl PythonModule {
    /// `named` is `ansible_python_interpreter`.
    fn new(
        plugins: &Plugins,
        name: &str,
        source: &[u8],
        named: Option<&str>,
        host: &Host,
        on_node: bool,
    ) -> Result<PythonModule> {
        let (module, archive) = plugins.archive(name, source)?;
        let beside_ansible = if on_node { plugins.runtime() } else { None };
        let named = named.filter(|named| !named.starts_with("auto"));
        let interpreter = match named {
            Some(named) => split_words(&host.expand(named))?,
            None => {
                let found =
                    python::system_python(host, |minor| minor >= 9).map(|(python, _)| python);
                let found = found.or(beside_ansible.map(|runtime| runtime.interpreter.clone()));
                vec![found.map_or("python3".into(), |python| python.to_string_lossy().into())]
            }
        };
        let libraries = match beside_ansible {
            Some(runtime) if runtime.pinned.is_empty() && named.is_none() => {
                vec![runtime.site.clone()]
            }
            Some(runtime) => runtime.pinned.clone(),
            None => Vec::new(),
        };
        Ok(PythonModule {
            interpreter,
            module,
            archive,
            libraries,
        })
    }

    /// The archive is large, so it is only sent to a server that asks for it.
    fn run(
        &self,
        source: &[u8],
        arguments: Map,
        run: &dyn Fn(Command) -> Result<Output>,
    ) -> Result<Output> {
        let mut request = serde_json::json!({
            "module": self.module,
            "file": format!("{}.py", self.module.replace('.', "/")),
            "source": String::from_utf8_lossy(source),
            "input": json::Style::default().write(&map! { "ANSIBLE_MODULE_ARGS" => arguments }.into()),
            "own_utils": self.archive.own_utils,
            "libraries": self.libraries,
            "archive": "",
        });
        let server = python::fork_server(Command::of(&self.interpreter), &self.archive);
        let output = run(server.clone().stdin(request.to_string()))?;
        if output.rc != LACKS_ARCHIVE || !output.stderr.starts_with(b"haler: no archive") {
            return Ok(output);
        }
        request["archive"] = (*self.archive.base64).into();
        run(server.stdin(request.to_string()))
    }
}

impl Program {
    pub fn new(view: &View, module: &Found, host: &Host, on_node: bool) -> Result<Program> {
        let project = &view.world.project;
        let source = Host::local().read(&module.path)?;
        let python = if Convention::of(&source) == Convention::Python {
            let named = view
                .defined(&["ansible_python_interpreter"])?
                .or(project.settings.get(Setting::InterpreterPython).cloned());
            let named = named.as_ref().and_then(Value::as_str);
            Some(PythonModule::new(
                &project.library.plugins,
                &module.name,
                &source,
                named,
                host,
                on_node,
            )?)
        } else {
            None
        };
        Ok(Program {
            name: module.name.clone(),
            source,
            python,
        })
    }

    pub fn run(&self, arguments: Map, cx: &Context) -> Result<Outcome> {
        let convention = Convention::of(&self.source);
        let policy = cx.gate.policy();
        if policy.check
            && convention != Convention::Python
            && memchr::memmem::find(&self.source, b"_ansible_check_mode").is_none()
        {
            return Ok(Outcome::skipped("the module does not support check mode"));
        }
        let given = Value::from(arguments.clone());
        let holds_secret = given.masked() != given;
        let mut arguments = arguments;
        arguments.extend(map! {
            "_ansible_check_mode" => policy.check, "_ansible_diff" => policy.diff, "_ansible_verbosity" => u32::from(cx.verbosity),
            "_ansible_module_name" => &self.name, "_ansible_version" => "2.22.1",
            // Or else the module writes its arguments to the system log.
            "_ansible_no_log" => policy.no_log || holds_secret,
        });
        let run = |command: &dyn Fn(Command) -> Result<Output>| match &self.python {
            Some(python) => python.run(&self.source, arguments.clone(), command),
            None => {
                let scratch = cx.gate.scratch_for_programs()?;
                command(self.command(convention, arguments.clone(), &scratch)?)
            }
        };
        let output = match cx.gate.perform(&self.name, Undo::Impossible, |mutator| {
            run(&|command| mutator.run(command))
        })? {
            Some(output) => output,
            None => run(&|command| cx.host.probe(command))?,
        };
        let printed = output.out();
        let start = printed
            .match_indices('{')
            .map(|(at, _)| at)
            .find(|&at| at == 0 || printed[..at].ends_with('\n'));
        let parsed = json::parse_start(&printed[start.unwrap_or(0)..]).ok();
        match parsed.and_then(|(value, rest)| Some((value.into_map()?, rest))) {
            Some((mut result, rest)) => {
                if !rest.trim().is_empty() {
                    cx.warn(format!(
                        "{} printed trailing junk after module output",
                        self.name
                    ));
                }
                if !output.stderr.is_empty() {
                    result
                        .entry("stderr".into())
                        .or_insert_with(|| output.err().into());
                }
                outcome(&self.name, result, cx)
            }
            None => {
                let said = output
                    .err()
                    .lines()
                    .chain(printed.lines())
                    .rfind(|line| !line.trim().is_empty())
                    .map(String::from);
                let error = Error::new(format!("the module {} printed no result", self.name))
                    .detail(said.unwrap_or_default());
                Err(error
                    .with("rc", output.rc)
                    .with("module_stdout", printed.as_str())
                    .with("module_stderr", output.err()))
            }
        }
    }

    fn command(
        &self,
        convention: Convention,
        arguments: Map,
        scratch: &Scratch,
    ) -> Result<Command> {
        let as_json = |arguments: Map| json::Style::default().write(&arguments.into());
        let program = |source: &[u8]| scratch.file("module", Content::Bytes(source), 0o700);
        let with_file = |text: String| {
            Ok(Command::new(program(&self.source)?).arg(scratch.file(
                "arguments",
                Content::Bytes(text.as_bytes()),
                0o600,
            )?))
        };
        match convention {
            Convention::JsonFile | Convention::Python => with_file(as_json(arguments)),
            Convention::JsonInline => Ok(Command::new(program(
                String::from_utf8_lossy(&self.source)
                    .replace(PLACEHOLDER, &as_json(arguments))
                    .as_bytes(),
            )?)),
            Convention::OldStyle => {
                let pair = |(name, value): (&Value, &Value)| {
                    format!(
                        "{}={} ",
                        name.text(),
                        shlex::try_quote(&value.text()).unwrap_or_default()
                    )
                };
                with_file(arguments.iter().map(pair).collect())
            }
        }
    }
}

/// Reads the result that a module printed.
pub(crate) fn outcome(module: &str, mut result: Map, cx: &Context) -> Result<Outcome> {
    // The values of the parameters that the module declares `no_log`.
    for secret in result
        .get("_ansible_new_secrets")
        .into_iter()
        .flat_map(Value::one_or_many)
    {
        cx.gate.note_secrets(&secret.clone().secret());
    }
    for warning in result
        .get("warnings")
        .into_iter()
        .flat_map(Value::one_or_many)
    {
        // Newer versions of ansible-core wrap the text.
        cx.warn(
            warning
                .get("event")
                .unwrap_or(warning)
                .get("msg")
                .unwrap_or(warning)
                .text(),
        );
    }
    for diff in result.take("diff").iter().flat_map(Value::one_or_many) {
        let side = |name| {
            diff.get(name)
                .map(|side: &Value| match side.as_map() {
                    Some(_) => {
                        json::Style {
                            indent: Some(4),
                            sort_keys: true,
                            ..json::Style::default()
                        }
                        .write(side)
                            + "\n"
                    }
                    None => side.text().into_owned(),
                })
                .unwrap_or_default()
        };
        cx.gate.show(
            module,
            &side("before"),
            &(side("after") + &side("prepared")),
        );
    }
    result.retain(|name, _| {
        !["invocation", "exception", "deprecations"].contains(&&*name.text())
            && !name.text().starts_with("_ansible")
    });
    let is_set = |name| result.get(name).map(Value::is_truthy);
    if is_set("failed").or(result.get("rc").and_then(Value::to_int).map(|rc| rc != 0)) == Some(true)
    {
        let mut error = Error::new(format!("{module} failed"))
            .detail(result.get("msg").map(Value::text).unwrap_or_default());
        error.fields = result;
        return Err(error);
    }
    // A host must not be able to redirect the connection, or choose the programs that are run.
    let steers = |name: &str| {
        [
            "connection",
            "host",
            "port",
            "user",
            "ssh_",
            "become",
            "sudo_",
            "su_",
            "private_key",
            "password",
            "shell_",
        ]
        .iter()
        .any(|word| {
            name == *word || (word.ends_with('_') || word.len() > 5) && name.starts_with(word)
        })
    };
    let is_harmless = |name: &str| {
        name != "haler_binary"
            && !(name.starts_with("ansible_") && name.ends_with("_interpreter"))
            && !name
                .strip_prefix("ansible_")
                .is_some_and(|name| steers(name) && !name.starts_with("ssh_host_key_"))
    };
    let facts = result
        .get("ansible_facts")
        .and_then(Value::as_map)
        .map(|facts| {
            facts
                .iter()
                .filter(|(name, _)| is_harmless(&name.text()))
                .collect()
        });
    let changed = Some(is_set("changed") == Some(true));
    let skipped = is_set("skipped") == Some(true);
    Ok(Outcome {
        changed,
        skipped,
        effects: facts.map(Effect::Facts).into_iter().collect(),
        ..result.into()
    })
}
