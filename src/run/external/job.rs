//! A module in a haler process of its own: for `async` with `poll: 0`, which outlives the run, and for one that
//! would take many round trips.

use std::io::Write as _;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::outside::{self, Program};
use crate::builtin::control::async_status;
use crate::change::{Attributes, Gate, Ledger, Policy, Undo, Unjournaled, Write};
use crate::module::{Context, Outcome};
use crate::playbook::ModuleRef;
use crate::run::item_result::ItemResult;
use crate::run::scope::View;
use crate::settings::Settings;
use crate::system::{Command, Host, OWN_PROGRAM};
use crate::template::Templar;
use crate::value::{Error, ErrorKind, Map, Result, Secrets, Value, json};
use crate::vars::{Files, Layers, PlainScope};
use crate::{builtin, map, report};

#[derive(Serialize, Deserialize)]
pub(crate) enum Work {
    Native(String),
    Outside(Box<Program>),
}

impl Work {
    /// `module` is neither missing nor an action plugin.
    pub fn of(module: &ModuleRef, view: &View, host: &Host, on_node: bool) -> Result<Work> {
        Ok(match module {
            ModuleRef::Outside(module) => {
                Work::Outside(Program::new(view, module, host, on_node)?.into())
            }
            module => Work::Native(module.name().into()),
        })
    }

    pub fn run(&self, arguments: Map, cx: &Context) -> Result<Outcome> {
        match self {
            Work::Native(name) => cx.call(
                builtin::find(name)
                    .ok_or_else(|| Error::new(format!("this haler has no module {name}")))?,
                arguments,
            ),
            Work::Outside(program) => program.run(arguments, cx),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Job {
    work: Work,
    arguments: Value,
    environment: Value,
    lifetime: Option<Duration>,
    check: bool,
    /// The credentials among the arguments.
    credentials: Vec<String>,
    no_log: bool,
    /// Where the result goes; else to standard output.
    results: Option<PathBuf>,
}

impl Job {
    fn new(work: Work, arguments: Map, environment: Map, cx: &Context) -> Job {
        let Policy { check, no_log, .. } = cx.gate.policy();
        Job {
            work,
            arguments: arguments.into(),
            environment: environment.into(),
            lifetime: None,
            check,
            credentials: cx.gate.secrets().credentials().map(String::from).collect(),
            no_log,
            results: None,
        }
    }

    fn command(&self) -> Result<Command> {
        let text = serde_json::to_vec(self).map_err(std::io::Error::from)?;
        Ok(Command::of([OWN_PROGRAM, "job"])
            .flag("--detach", self.results.is_some())
            .stdin(text))
    }
}

/// Runs a module in a process on its host, and waits. The result is believed no more than an outside module's.
pub(crate) fn run_there(
    work: Work,
    arguments: Map,
    environment: Map,
    cx: &Context,
) -> Result<Outcome> {
    let output = cx
        .host
        .probe(Job::new(work, arguments, environment, cx).command()?)?
        .checked()?;
    outside::outcome(
        "the host's module",
        json::parse(&output.out())?.into_map().unwrap_or_default(),
        cx,
    )
}

/// A new job's first return values. They name the file that its result will be in.
fn announce(cx: &Context) -> Result<(PathBuf, Map)> {
    let id = format!("j{}.{}", getrandom::u32().unwrap_or(0), std::process::id());
    let results = async_status::results_file(cx, &id)?;
    Ok((
        results.clone(),
        map! { "ansible_job_id" => id, "results_file" => results, "started" => true, "finished" => false },
    ))
}

/// Looking leaves no job and no file behind.
fn is_only_looking(cx: &Context) -> bool {
    cx.gate.policy().check || cx.templar.scope().is_check()
}

fn make_folder_for(host: &Host, results: &std::path::Path) -> Result<()> {
    let Some(folder) = results.parent().filter(|folder| !host.is_dir(folder)) else {
        return Ok(());
    };
    Gate::unjournaled(host, |gate| {
        gate.directory(folder, &Attributes::with_mode(0o700))
    })
    .map(drop)
}

fn within(lifetime: Duration, outcome: Result<Outcome>) -> Result<Outcome> {
    let late = || {
        Error::new(format!(
            "async task did not complete within the requested time - {}s",
            lifetime.as_secs()
        ))
    };
    outcome.map_err(|error| {
        if error.is(ErrorKind::TimedOut) {
            late()
        } else {
            error
        }
    })
}

/// Polling would only wait for the job, so it runs right here.
pub(crate) fn await_here(
    work: &Work,
    arguments: Map,
    lifetime: Duration,
    cx: &Context,
) -> Result<Outcome> {
    let (results, fields) = announce(cx)?;
    let fields = fields.with("finished", true);
    // As in Ansible, later tasks find the jobs' folder there.
    if !is_only_looking(cx) {
        make_folder_for(cx.host, &results)?;
    }
    let outcome = within(lifetime, work.run(arguments, cx));
    outcome
        .map(|outcome| outcome.with_all(fields.clone()))
        .map_err(|mut error| {
            error.fields.extend(fields);
            error
        })
}

pub(crate) fn start(
    work: Work,
    arguments: Map,
    environment: Map,
    lifetime: Duration,
    cx: &Context,
) -> Result<Outcome> {
    let (results, fields) = announce(cx)?;
    if is_only_looking(cx) {
        let ledger = Ledger::default();
        let gate = Gate::new(cx.host, cx.gate.policy(), &Unjournaled, &ledger);
        let outcome = within(lifetime, work.run(arguments, &Context { gate, ..*cx }));
        let result = ItemResult::of(outcome, &ledger);
        async_status::remember(results, result.value().with("finished", true));
        // Starting a job counts as a change, as in Ansible, but it is no drift.
        return Ok(Outcome::from(fields).changed(result.changed || !cx.gate.policy().offline));
    }
    make_folder_for(cx.host, &results)?;
    store(cx.host, &results, fields.clone().into())?;
    let launch = Job {
        lifetime: Some(lifetime),
        results: Some(results),
        ..Job::new(work, arguments, environment, cx)
    }
    .command()?;
    cx.gate.note_background_work();
    cx.gate.run(launch, Undo::Impossible)?;
    Ok(Outcome::from(fields).changed(true))
}

fn store(host: &Host, path: &std::path::Path, result: Value) -> Result<()> {
    let text = json::Style::default().write(&result);
    let write = Write {
        default_mode: Some(0o600),
        ..Write::bytes(path, &text)
    };
    Gate::unjournaled(host, |gate| gate.write(&write)).map(drop)
}

/// `haler job`: reads a job from standard input. With `detach` it hands it to a process of its own, and returns.
pub fn serve_job(detach: bool) -> Result<()> {
    let text = std::io::read_to_string(std::io::stdin())?;
    if detach {
        let mut command = std::process::Command::new(OWN_PROGRAM);
        command
            .arg0("haler")
            .arg("job")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        return Ok(command
            .spawn()?
            .stdin
            .take()
            .map_or(Ok(()), |mut input| input.write_all(text.as_bytes()))?);
    }
    let job: Job = serde_json::from_str(&text).map_err(std::io::Error::from)?;
    if job.results.is_some() {
        let _ = nix::unistd::setsid();
    }
    let variables = job
        .environment
        .as_map()
        .into_iter()
        .flatten()
        .map(|(name, value)| (name.text().into(), value.text().into()));
    let host = Host::local().for_task(
        variables.collect(),
        job.lifetime.map(|lifetime| Instant::now() + lifetime),
    );
    let ledger = Ledger::for_task(Secrets::of(&Value::from(job.credentials).secret()));
    let layers = Layers::default();
    let files = Files::default();
    let settings = Settings::default();
    let scope = PlainScope {
        layers: &layers,
        files: &files,
        settings: &settings,
        search_path: Vec::new(),
    };
    let gate = Gate::new(
        &host,
        Policy {
            check: job.check,
            no_log: job.no_log,
            ..Policy::default()
        },
        &Unjournaled,
        &ledger,
    );
    let cx = Context {
        host: &host,
        gate,
        templar: &Templar::new(&scope),
        verbosity: 0,
        is_result_read: true,
    };
    let outcome = job
        .work
        .run(job.arguments.into_map().unwrap_or_default(), &cx);
    let result = ItemResult::of(within(job.lifetime.unwrap_or_default(), outcome), &ledger);
    let Some(results) = job.results else {
        report::print_unmasked(
            json::Style::default()
                .write(&result.value().into())
                .as_bytes(),
        );
        return Ok(());
    };
    store(
        Host::local(),
        &results,
        result.value().with("finished", true).into(),
    )
}
