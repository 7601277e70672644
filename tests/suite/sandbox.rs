//! A temporary folder to run haler in. Nothing outside it is read as configuration, or changed.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const HALER: &str = env!("CARGO_BIN_EXE_haler");

pub struct Sandbox(tempfile::TempDir);

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Sandbox {
        Sandbox(tempfile::tempdir().unwrap())
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Sandbox {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn chmod(&self, name: &str, mode: u32) -> &Sandbox {
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(mode)).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|cause| panic!("{name}: {cause}"))
    }

    pub fn mode(&self, name: &str) -> u32 {
        fs::metadata(self.path(name)).unwrap().permissions().mode() & 0o7777
    }

    /// Any program, started in the sandbox with a bare environment.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.root())
            .stdin(Stdio::null())
            .env_clear();
        command
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .env("HOME", self.root());
        // A pull reads neither this machine's config nor its watched files.
        command
            .env("HALER_CONFIG", "/dev/null")
            .env("HALER_WATCH", self.path("watched"));
        command
    }

    pub fn haler(&self, arguments: &[&str]) -> Ran {
        Ran::of(self.command(HALER).args(arguments))
    }

    /// Applies one play without facts to localhost; `tasks` is its YAML list of tasks.
    pub fn tasks(&self, tasks: &str, flags: &[&str]) -> Ran {
        let tasks: String = tasks.lines().map(|line| format!("  {line}\n")).collect();
        self.play(
            &format!("- hosts: localhost\n  gather_facts: false\n  tasks:\n{tasks}"),
            flags,
        )
    }

    pub fn play(&self, playbook: &str, flags: &[&str]) -> Ran {
        self.write("site.yml", playbook)
            .haler(&[&["apply", "site.yml"], flags].concat())
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Ran {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// Standard output, then standard error.
    pub fn output(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        assert_eq!(self.code, code, "{}", self.output());
        self
    }

    #[track_caller]
    pub fn ok(self) -> Ran {
        self.exits(0)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Ran {
        assert!(
            self.output().contains(text),
            "expected {text:?} in:\n{}",
            self.output()
        );
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Ran {
        assert!(
            !self.output().contains(text),
            "did not expect {text:?} in:\n{}",
            self.output()
        );
        self
    }
}

/// Property tests run the same cases each time, and write no files.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}

/// A test that needs something which this machine lacks is skipped, except in CI.
fn has(what: &str, is_there: bool) -> bool {
    assert!(
        is_there || std::env::var_os("CI").is_none_or(|set| set != "true"),
        "this test needs {what}"
    );
    if !is_there {
        // The harness hides what `eprintln!` writes in a test that passes.
        let line = format!(
            "skipped: {} needs {what}\n",
            std::thread::current().name().unwrap_or("a test")
        );
        #[expect(
            clippy::disallowed_methods,
            reason = "this is the test program's own output"
        )]
        let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
    }
    is_there
}

pub fn has_program(name: &str) -> bool {
    has(name, haler::internals::Host::local().which(name).is_some())
}

/// A file or folder that `.ci/run` has fetched into `target`.
pub fn fetched(name: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("target")
        .join(name);
    has(
        &format!("target/{name}, which .ci/run makes"),
        path.exists(),
    )
    .then_some(path)
}

/// Debian's Python has none until python3-venv is installed.
pub fn has_virtual_environments() -> bool {
    has(
        "python3-venv",
        Command::new("python3")
            .args(["-c", "import ensurepip"])
            .output()
            .is_ok_and(|ran| ran.status.success()),
    )
}

/// Whether `unshare -rm` gives a test its own mounts.
pub fn has_namespaces() -> bool {
    has(
        "mount namespaces",
        Command::new("unshare")
            .args(["-rm", "true"])
            .output()
            .is_ok_and(|ran| ran.status.success()),
    )
}

/// Whether a [`Machine`](crate::machine::Machine) can be made.
pub fn has_machines() -> bool {
    has("root", nix::unistd::geteuid().is_root()) && has_namespaces()
}
