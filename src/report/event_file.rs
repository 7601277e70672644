//! `--events`: one JSON object a line, for programs.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use parking_lot::Mutex;
use serde_json::json;

use super::{Event, Observer, scrub, warn, warnings_from};
use crate::value::{Error, Result};

pub struct EventFile {
    file: File,
    warnings_written: Mutex<usize>,
}

impl EventFile {
    pub fn open(path: &Path) -> Result<EventFile> {
        let file = File::options()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(path)
            .map_err(Error::io("open", path))?;
        Ok(EventFile {
            file,
            warnings_written: Mutex::new(0),
        })
    }

    fn write(&self, object: &serde_json::Value) {
        if let Err(cause) = (&self.file).write_all(format!("{object}\n").as_bytes()) {
            warn(&format!("cannot write to the events file: {cause}"));
        }
    }

    fn write_new_warnings(&self) {
        let mut written = self.warnings_written.lock();
        for warning in warnings_from(*written) {
            self.write(&json!({"event": "warning", "msg": warning}));
            *written += 1;
        }
    }
}

impl Drop for EventFile {
    fn drop(&mut self) {
        self.write_new_warnings();
    }
}

impl Observer for EventFile {
    fn notice(&self, event: &Event) {
        self.write_new_warnings();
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
                if let Some(values) = &result.fields {
                    object["values"] = json!(crate::value::Value::from(values.clone()));
                }
                if result.external {
                    object["external"] = true.into();
                }
                object
            }
            _ => return,
        };
        self.write(&object);
    }
}
