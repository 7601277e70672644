//! Events as text that looks like Ansible's, so that people and log scrapers feel at home.

use std::time::Duration;

use parking_lot::Mutex;

use super::progress::{on_terminal, waiting_for};
use super::{Event, Observer, Status, Summary, TaskResult, describe, print};
use crate::value::{Value, json};

const WIDTH: usize = 80;
const SLOW: Duration = Duration::from_millis(500);
const MOST_SLOW: usize = 5;
const RED: u8 = 31;
const GREEN: u8 = 32;
const YELLOW: u8 = 33;
const CYAN: u8 = 36;

pub struct Console {
    colour: bool,
    /// With `--quiet`: the banners that are printed only if something under them changes or fails.
    held: Option<Mutex<[String; 2]>>,
    /// On a terminal: the tasks that took long.
    slow: Mutex<Vec<(Duration, String)>>,
}

impl Default for Console {
    fn default() -> Console {
        Console::new(false)
    }
}

impl Console {
    pub fn new(quiet: bool) -> Console {
        let colour = on_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
        Console {
            colour,
            held: quiet.then(Mutex::default),
            slow: Mutex::default(),
        }
    }

    fn paint(&self, colour: u8, text: &str) -> String {
        if self.colour {
            format!("\x1b[{colour}m{text}\x1b[0m")
        } else {
            text.into()
        }
    }

    fn banner(&self, level: usize, title: &str) {
        let banner = format!(
            "\n{title} {}",
            "*".repeat((WIDTH - 1).saturating_sub(title.chars().count()).max(3))
        );
        match &self.held {
            Some(held) => held.lock()[level] = banner,
            None => print(&banner),
        }
    }

    /// Prints unless the console is quiet and the text is not `notable`.
    fn say(&self, notable: bool, text: &str) {
        if let Some(held) = &self.held {
            if !notable {
                return;
            }
            let banners = std::mem::take(&mut *held.lock());
            for banner in banners.iter().filter(|banner| !banner.is_empty()) {
                print(banner);
            }
        }
        print(text);
    }

    fn result(&self, result: &TaskResult, label: Option<&str>) {
        for diff in &result.diffs {
            self.say(true, &diff.unified());
        }
        let host = result.delegate.as_ref().map_or_else(
            || result.host.clone(),
            |delegate| format!("{} -> {delegate}", result.host),
        );
        let item = label
            .map(|label| format!(" => (item={label})"))
            .unwrap_or_default();
        let (colour, head) = match (result.status, label) {
            (Status::Ok, _) => (GREEN, format!("ok: [{host}]{item}")),
            (Status::Changed, _) => (YELLOW, format!("changed: [{host}]{item}")),
            (Status::Skipped, _) => (CYAN, format!("skipping: [{host}]{item}")),
            (Status::Failed | Status::Unreachable, Some(label)) => {
                (RED, format!("failed: [{host}] (item={label})"))
            }
            (Status::Failed, None) => (RED, format!("fatal: [{host}]: FAILED!")),
            (Status::Unreachable, None) => (RED, format!("fatal: [{host}]: UNREACHABLE!")),
        };
        let notable = !matches!(result.status, Status::Ok | Status::Skipped) && !result.ignored;
        if label.is_some() || !result.looped || result.status == Status::Skipped {
            if let Some(error) = result.error.as_ref()
                && !result.ignored
            {
                self.say(
                    true,
                    &self.paint(RED, &format!("[ERROR]: Task failed: {}", describe(error))),
                );
            }
            let style = json::Style {
                indent: (colour != RED).then_some(4),
                sort_keys: true,
                unicode: true,
                separators: None,
            };
            let fields = result
                .fields
                .clone()
                .map(|fields| format!(" => {}", style.write(&Value::from(fields))));
            self.say(
                notable,
                &self.paint(colour, &(head + &fields.unwrap_or_default())),
            );
        }
        if result.ignored && label.is_none() {
            self.say(false, &self.paint(CYAN, "...ignoring"));
        }
    }

    fn recap(&self, summary: &Summary) {
        let notable = summary
            .hosts
            .values()
            .any(|counts| counts.changed + counts.failed + counts.unreachable > 0);
        self.banner(0, "PLAY RECAP");
        if let Some(held) = &self.held {
            held.lock()[1].clear();
        }
        for (host, counts) in &summary.hosts {
            let colour = if counts.failed + counts.unreachable > 0 {
                RED
            } else if counts.changed > 0 {
                YELLOW
            } else {
                GREEN
            };
            let columns = counts
                .named()
                .map(|(name, count)| format!("{name}={count:<4}"));
            let line = format!("{host:<26} : {}", columns.join(" "));
            self.say(notable, &self.paint(colour, &line));
        }
        self.say(false, "");
        let mut slow = std::mem::take(&mut *self.slow.lock());
        slow.sort_by(|a, b| b.cmp(a));
        let lines: String = slow
            .iter()
            .take(MOST_SLOW)
            .map(|(time, task)| format!("{:>7.1}s  {task}\n", time.as_secs_f64()))
            .collect();
        if !lines.is_empty() {
            self.say(false, &format!("Slowest tasks:\n{lines}"));
        }
    }

    fn finished(&self, result: &TaskResult) {
        if on_terminal() && result.duration >= SLOW {
            self.slow
                .lock()
                .push((result.duration, result.task.clone()));
        }
        self.result(result, None);
    }
}

impl Observer for Console {
    fn notice(&self, event: &Event) {
        match *event {
            Event::PlayStarted { name } => self.banner(0, &format!("PLAY [{name}]")),
            Event::NoHostsMatched => {
                self.say(false, &self.paint(CYAN, "skipping: no hosts matched"))
            }
            Event::TaskStarted {
                name, is_handler, ..
            } => {
                waiting_for(self.held.is_none().then_some(name));
                self.banner(
                    1,
                    &format!(
                        "{} [{name}]",
                        if is_handler {
                            "RUNNING HANDLER"
                        } else {
                            "TASK"
                        }
                    ),
                )
            }
            Event::Item(result, label) => self.result(result, Some(label)),
            Event::Result(result) => self.finished(result),
            Event::Retrying { host, task, left } => self.say(
                false,
                &format!("FAILED - RETRYING: [{host}]: {task} ({left} retries left)."),
            ),
            Event::Included { what, hosts, label } => {
                let item = label
                    .map(|label| format!(" => (item={label})"))
                    .unwrap_or_default();
                self.say(
                    false,
                    &self.paint(
                        CYAN,
                        &format!("included: {what} for {}{item}", hosts.join(", ")),
                    ),
                );
            }
            Event::Finished(summary) => {
                waiting_for(None);
                self.recap(summary)
            }
        }
    }
}
