//! `--events`: one JSON object a line, for programs.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde_json::json;

use super::{Event, Observer, scrub, warn};
use crate::value::{Error, Result};

pub struct EventFile(File);

impl EventFile {
    pub fn open(path: &Path) -> Result<EventFile> {
        File::options().create(true).append(true).mode(0o600).open(path).map(EventFile).map_err(Error::io("open", path))
    }
}

impl Observer for EventFile {
    fn notice(&self, event: &Event) {
        let object = match event {
            Event::PlayStarted { name } => json!({"event": "play", "name": scrub(name)}),
            Event::Finished(summary) => json!({"event": "recap", "hosts": summary.hosts}),
            Event::Result(result) => {
                let mut object = json!({
                    "event": "result",
                    "host": result.host,
                    "task": scrub(&result.task),
                    "module": result.module,
                    "file": result.origin.path().map(Path::to_string_lossy),
                    "line": result.origin.line,
                    "status": result.status,
                });
                if let Some(error) = &result.error {
                    object["msg"] = scrub(&error.to_string()).into();
                }
                if result.external {
                    object["external"] = true.into();
                }
                object
            }
            _ => return,
        };
        if let Err(cause) = (&self.0).write_all(format!("{object}\n").as_bytes()) {
            warn(&format!("cannot write to the events file: {cause}"));
        }
    }
}
