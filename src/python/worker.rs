//! The one Python process that runs plugins. A call to it may be answered by questions, and those by further calls.

use std::cell::RefCell;
use std::time::Instant;

use parking_lot::ReentrantMutex;
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use super::{Kind, Plugins, needs_python, text_of, wire, with_scripts};
use crate::report;
use crate::system::{Command, Companion};
use crate::value::{Error, ErrorKind, Map, Result, Value};
use crate::{bail, map};

const SCRIPTS: [(&str, &str); 5] = [
    ("haler_plugins", include_str!("scripts/haler_plugins.py")),
    ("haler_line", include_str!("scripts/haler_line.py")),
    ("haler_scope", include_str!("scripts/haler_scope.py")),
    ("haler_actions", include_str!("scripts/haler_actions.py")),
    (
        "haler_callbacks",
        include_str!("scripts/haler_callbacks.py"),
    ),
];

/// Whoever has called a plugin, and answers what it asks.
pub trait Caller {
    fn answer(&self, question: &str, details: &Value) -> Result<Value>;

    fn time_limit(&self) -> Option<Instant> {
        None
    }
}

pub(super) type Slot = ReentrantMutex<RefCell<Option<Worker>>>;

pub(super) struct Worker {
    process: Companion,
    /// How many roots of collections, and how many folders of plugins, it has been told of.
    roots_told: usize,
    folders_told: usize,
    _temporary: TempDir,
}

impl Plugins {
    /// Calls a function of the scripts. `what` names the plugin, for errors.
    pub fn call(
        &self,
        what: &str,
        function: &str,
        arguments: Map,
        caller: &dyn Caller,
    ) -> Result<Value> {
        if self.only_finds() {
            bail!("{what} is not run by a check");
        }
        let slot = self.worker.lock();
        let untold = self.ready(&mut slot.borrow_mut(), what)?;
        if !untold.is_empty() {
            converse(
                &slot,
                map! { "call" => "add_folders", "folders" => untold },
                caller,
            )?;
        }
        converse(&slot, arguments.with("call", function), caller)
    }

    /// Starts the process if need be, and gives the folders that it does not know yet.
    fn ready(&self, slot: &mut Option<Worker>, what: &str) -> Result<Vec<Value>> {
        // An inventory's plugin runs before the collections of an imported playbook are known.
        let roots_known = self.places.read().collections.len();
        let worker = match slot
            .take()
            .filter(|worker| worker.roots_told == roots_known)
        {
            Some(worker) => slot.insert(worker),
            None => slot.insert(self.start(what, roots_known)?),
        };
        let places = self.places.read();
        let untold = places
            .folders
            .iter()
            .skip(worker.folders_told)
            .filter(|(kind, _)| *kind != Kind::Module);
        worker.folders_told = places.folders.len();
        Ok(untold
            .map(|(kind, folder)| vec![kind.to_string(), text_of(folder)].into())
            .collect())
    }

    fn start(&self, what: &str, roots_told: usize) -> Result<Worker> {
        let runtime = self.runtime().ok_or_else(|| needs_python(what))?;
        let collection_roots = self.collection_roots();
        let temporary = tempfile::Builder::new()
            .prefix(".haler-python-")
            .tempdir()?;
        let mut command = with_scripts(
            Command::new(&runtime.interpreter),
            &SCRIPTS,
            &runtime.pinned,
        )
        .in_directory(&self.setup.directory)
        .env(
            "ANSIBLE_COLLECTIONS_PATH",
            collection_roots
                .iter()
                .map(|root| text_of(root))
                .collect::<Vec<_>>()
                .join(":"),
        )
        .env("ANSIBLE_LOCAL_TEMP", text_of(temporary.path()))
        // Only haler can mask what goes into a log.
        .env("ANSIBLE_LOG_PATH", "/dev/null")
        .env("ANSIBLE_DEPRECATION_WARNINGS", "false")
        .env("ANSIBLE_INVENTORY_UNPARSED_FAILED", "true")
        // haler runs these itself, for each host.
        .env("ANSIBLE_RUN_VARS_PLUGINS", "demand");
        if let Some(file) = self
            .setup
            .config_file
            .as_deref()
            .filter(|file| file.extension() == Some("cfg".as_ref()))
        {
            command = command.env("ANSIBLE_CONFIG", text_of(file));
        }
        tracing::info!("starting {} for {what}", runtime.interpreter.display());
        Ok(Worker {
            process: Companion::start(&command)?,
            roots_told,
            folders_told: 0,
            _temporary: temporary,
        })
    }
}

fn converse(slot: &RefCell<Option<Worker>>, request: Map, caller: &dyn Caller) -> Result<Value> {
    let mut outgoing = wire::encode(&request.into());
    // Python only hears the words of an error, and the caller needs all of it if that is what ends the call.
    let mut last_refusal: Option<Error> = None;
    loop {
        let incoming = exchange(slot, &outgoing, caller.time_limit())?;
        let Some(question) = incoming["call"].as_str() else {
            let Some(complaint) = incoming["error"].as_str() else {
                return Ok(wire::decode(&incoming["value"]));
            };
            let kind = if incoming["undefined"] == true {
                ErrorKind::Undefined
            } else {
                ErrorKind::Other
            };
            let own = last_refusal.filter(|refusal| complaint.contains(&refusal.to_string()));
            return Err(own.unwrap_or_else(|| Error::of(kind, complaint)));
        };
        outgoing = match answer(question, &wire::decode(&incoming), caller) {
            Ok(value) => json!({"value": wire::encode(&value)}),
            Err(error) if error.is(ErrorKind::Interrupted) || error.is(ErrorKind::TimedOut) => {
                slot.take();
                return Err(error);
            }
            Err(error) => {
                let refusal = json!({"error": error.to_string(), "undefined": error.is(ErrorKind::Undefined)});
                last_refusal = Some(error);
                refusal
            }
        };
    }
}

/// A process that fails to answer is ended, and the next call starts another.
fn exchange(
    slot: &RefCell<Option<Worker>>,
    message: &Json,
    limit: Option<Instant>,
) -> Result<Json> {
    let mut worker = slot.take().ok_or_else(|| Error::new("Python has ended"))?;
    let mut line = serde_json::to_vec(message).map_err(std::io::Error::from)?;
    line.push(b'\n');
    worker.process.send(&line)?;
    let line = worker.process.line(limit)?;
    slot.replace(Some(worker));
    serde_json::from_slice(&line)
        .map_err(|cause| Error::new(format!("its value cannot be read: {cause}")))
}

fn answer(question: &str, details: &Value, caller: &dyn Caller) -> Result<Value> {
    let text = details.get("text").map(Value::text).unwrap_or_default();
    match question {
        "print" => report::print(&text),
        "complain" => report::complain(&text),
        "warn" => report::warn(&text),
        _ => return caller.answer(question, details),
    }
    Ok(Value::NULL)
}
