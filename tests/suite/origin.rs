//! A git repository made by the real git, and a node that pulls from it.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::sandbox::{HALER, Ran, Sandbox};

/// The repository is in `origin`, the node's state in `state`, and plays write into `out`.
pub struct Fleet {
    pub sandbox: Sandbox,
    pub url: String,
}

impl std::ops::Deref for Fleet {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

/// A play without facts; `body` is its YAML from `tasks:` on.
pub fn play(body: &str) -> String {
    let body: String = body.lines().map(|line| format!("  {line}\n")).collect();
    format!("- name: Main\n  hosts: all\n  gather_facts: false\n{body}")
}

/// A play that writes `text` to `out/version`.
pub fn versioned(text: &str) -> String {
    play(&format!(
        "tasks:\n- name: Version\n  copy: {{content: '{text}', dest: '{{{{ out }}}}/version'}}"
    ))
}

#[track_caller]
pub fn wait_for(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(
            start.elapsed() < Duration::from_secs(120),
            "never saw: {what}"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn is_running(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()))
        .is_ok_and(|stat| !stat.contains(") Z "))
}

impl Fleet {
    #[expect(clippy::new_without_default, reason = "it makes a repository")]
    pub fn new() -> Fleet {
        let sandbox = Sandbox::new();
        sandbox.write(".gitconfig", "[user]\nname = Release\nemail = release@example.com\n[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n");
        std::fs::create_dir(sandbox.path("out")).unwrap();
        let fleet = Fleet {
            url: sandbox.path("origin").display().to_string(),
            sandbox,
        };
        fleet.git_in(".", &["init", "-q", "origin"]);
        fleet
    }

    #[track_caller]
    pub fn git_in(&self, folder: &str, arguments: &[&str]) -> String {
        Ran::of(self.command("git").args(["-C", folder]).args(arguments))
            .ok()
            .stdout
            .trim()
            .into()
    }

    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        self.git_in("origin", arguments)
    }

    /// Commits files to a repository, which is made if need be, and gives the commit.
    pub fn commit_in(&self, folder: &str, files: &[(&str, &str)]) -> String {
        if !self.path(folder).join(".git").exists() {
            self.git_in(".", &["init", "-q", folder]);
        }
        for (name, content) in files {
            self.write(&format!("{folder}/{name}"), content);
        }
        self.git_in(folder, &["add", "-A"]);
        self.git_in(folder, &["commit", "-q", "--allow-empty", "-m", "Change"]);
        self.git_in(folder, &["rev-parse", "HEAD"])
    }

    /// Commits `local.yml`.
    pub fn push(&self, playbook: &str) -> String {
        self.commit_in("origin", &[("local.yml", playbook)])
    }

    /// Commits and tags a play that writes the tag's name.
    pub fn release(&self, tag: &str) -> String {
        let commit = self.push(&versioned(tag));
        self.git(&["tag", "-a", "-m", "Release", tag]);
        commit
    }

    /// haler, with this node's state.
    pub fn node(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(HALER);
        command
            .args(arguments)
            .env("HALER_STATE_DIR", self.path("state"));
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.node(arguments))
    }

    pub fn pulling(&self, flags: &[&str]) -> Command {
        let variables = serde_json::json!({"out": self.path("out")}).to_string();
        self.node(&[&["pull", "-U", &self.url, "-e", &variables], flags].concat())
    }

    pub fn pull(&self, flags: &[&str]) -> Ran {
        Ran::of(&mut self.pulling(flags))
    }

    /// Starts a pull, and waits until a task has written `out/pid`.
    pub fn start(&self, flags: &[&str]) -> Child {
        let _ = std::fs::remove_file(self.path("out/pid"));
        let mut child = self
            .pulling(flags)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        wait_for("the task's start", || {
            let started = self.out("pid").ends_with('\n');
            assert!(
                started || child.try_wait().unwrap().is_none(),
                "the pull ended early"
            );
            started
        });
        child
    }

    /// A file in `out`; empty when there is none.
    pub fn out(&self, name: &str) -> String {
        std::fs::read_to_string(self.path("out").join(name)).unwrap_or_default()
    }

    pub fn remove(&self, name: &str) {
        haler::internals::own::remove(&self.path(name)).unwrap();
    }

    /// Runs a line of shell in the sandbox, and gives what it printed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Ran::of(self.command("sh").args(["-ec", script]))
            .ok()
            .stdout
    }

    pub fn json(&self, command: &str) -> serde_json::Value {
        serde_json::from_str(&self.run(&[command, "--json"]).ok().stdout).unwrap()
    }

    pub fn outcomes(&self) -> Vec<String> {
        self.json("history")
            .as_array()
            .unwrap()
            .iter()
            .map(|record| record["outcome"].as_str().unwrap().into())
            .collect()
    }
}

/// A task that writes its shell's id to `out/pid`, and waits for as long as `out/wait` exists.
pub const WAITING_TASK: &str = "\
- name: Linger
  shell: echo $$ > {{ out }}/pid; while test -e {{ out }}/wait; do sleep 0.02; done
  changed_when: false";

pub fn finish(child: Child) -> Ran {
    let output = child.wait_with_output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ran {
        code: output.status.code().unwrap_or(-1),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}
