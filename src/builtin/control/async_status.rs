use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::module::prelude::*;
use crate::value::json;

pub static MODULE: Module = module!(
    "ansible.builtin.async_status",
    "Says how a task with `poll: 0` is doing.",
    Params,
    run
)
.notes("A job's result waits in a file that only its user can read.");

choices! {
    pub(crate) enum ModeChoice { Status = "status", Cleanup = "cleanup" }
}

params! {
    struct Params<'a> {
        /// The task's `ansible_job_id`.
        jid: &'a str,
        /// `cleanup` removes the job's result.
        mode: ModeChoice = "status",
    }
}

/// The results of the jobs that ran in check mode, by the file that each would have had.
static PREVIEWED: Mutex<BTreeMap<PathBuf, Map>> = Mutex::new(BTreeMap::new());

pub fn remember(results_file: PathBuf, result: Map) {
    PREVIEWED.lock().insert(results_file, result);
}

pub fn results_file(cx: &Context, id: &str) -> Result<PathBuf> {
    let folder = cx
        .templar
        .var("ansible_async_dir")?
        .unwrap_or("~/.ansible_async".into());
    Ok(Path::new(&cx.host.expand(&folder.text())).join(id.replace('/', "_")))
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let path = results_file(cx, args.jid)?;
    let mut fields = map! { "ansible_job_id" => args.jid, "results_file" => &path, "started" => true, "finished" => true, "stdout" => "", "stderr" => "" };
    let previewed = PREVIEWED.lock().get(&path).cloned();
    let result = match (previewed, cx.host.read_text(&path)?) {
        (Some(result), _) => result,
        (None, Some(stored)) => json::parse(&stored)?.into_map().unwrap_or_default(),
        (None, None) => return Err(failure("could not find job", fields)),
    };
    if args.mode == ModeChoice::Cleanup {
        cx.gate.remove_own_note(&path)?;
        return Ok(Outcome::new()
            .with("ansible_job_id", args.jid)
            .with("erased", path));
    }
    fields.extend(result);
    let is_set = |name| fields.get(name).is_some_and(Value::is_truthy);
    let changed = is_set("changed");
    if is_set("failed") {
        Err(failure("the job failed", fields))
    } else {
        Ok(Outcome::from(fields).changed(changed))
    }
}

fn failure(message: &str, fields: Map) -> Error {
    let mut error =
        Error::new(message).detail(fields.get("msg").map(Value::text).unwrap_or_default());
    error.fields = fields;
    error
}
