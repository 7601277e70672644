//! Starting this same command again: beside this process, or in its place when it crashes or hangs.

use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

use super::{Command, Host, environment};

const CRASHES: [Signal; 4] = [
    Signal::SIGABRT,
    Signal::SIGSEGV,
    Signal::SIGBUS,
    Signal::SIGILL,
];

/// The command line of this process.
#[derive(Clone, Debug, Default)]
pub struct Invocation {
    /// Where the binary was when this process started. A task may since have put another there.
    program: PathBuf,
    /// The subcommand first.
    arguments: Vec<OsString>,
}

impl Invocation {
    /// `words` start with the program's name.
    pub fn new(words: &[OsString]) -> Invocation {
        let program = std::env::current_exe()
            .unwrap_or_else(|_| words.first().cloned().unwrap_or_default().into());
        Invocation {
            program,
            arguments: words.iter().skip(1).cloned().collect(),
        }
    }

    /// The same command with one more flag, in the folder that this process started in.
    pub fn with(&self, flag: &str) -> Command {
        let (subcommand, rest) = self.arguments.split_at(1.min(self.arguments.len()));
        // A link named ansible-pull has been resolved, so the subcommand is not added twice.
        let command = Command::new(&self.program)
            .args(subcommand)
            .arg(flag)
            .args(rest);
        let directory = &Host::local().identity().directory;
        command.in_directory(if directory.is_dir() {
            directory.clone()
        } else {
            "/".into()
        })
    }
}

/// All that `execve` needs, made beforehand, since a signal handler must not allocate.
struct Image {
    directory: CString,
    argv: Vec<*const libc::c_char>,
    environment: Vec<*const libc::c_char>,
}

// SAFETY: the pointers lead to strings that are never changed or freed.
unsafe impl Sync for Image {}

static AFTER_CRASH: AtomicPtr<Image> = AtomicPtr::new(std::ptr::null_mut());

impl Image {
    fn leak(command: &Command) -> &'static Image {
        let text = |bytes: &[u8]| CString::new(bytes).unwrap_or_default();
        let list = |items: Vec<CString>| {
            items
                .into_iter()
                .map(|item| item.into_raw().cast_const())
                .chain([std::ptr::null()])
                .collect()
        };
        Box::leak(Box::new(Image {
            directory: text(
                command
                    .directory
                    .clone()
                    .unwrap_or_default()
                    .as_os_str()
                    .as_bytes(),
            ),
            argv: list(
                command
                    .argv
                    .iter()
                    .map(|word| text(word.as_bytes()))
                    .collect(),
            ),
            environment: list(
                environment()
                    .iter()
                    .map(|(name, value)| text(format!("{name}={value}").as_bytes()))
                    .collect(),
            ),
        }))
    }

    /// It returns only if the program cannot be started.
    fn replace_process(&self) {
        // SAFETY: all three calls are safe in a signal handler, and both lists end with a null pointer.
        unsafe {
            libc::alarm(0);
            libc::chdir(self.directory.as_ptr());
            libc::execve(self.argv[0], self.argv.as_ptr(), self.environment.as_ptr());
        }
    }
}

extern "C" fn crashed(_signal: i32) {
    // SAFETY: the pointer is null, or leads to an image that is never freed.
    if let Some(image) = unsafe { AFTER_CRASH.load(Ordering::Acquire).as_ref() } {
        image.replace_process();
    }
}

/// Until it is dropped, a crash or a hang of this process becomes a new start.
pub struct Restart {
    handlers: Vec<(Signal, SigAction)>,
    /// The thread that waits for a hang ends when this is dropped.
    _progress: mpsc::Sender<()>,
}

impl Restart {
    pub fn arm(after_crash: &Command, after_hang: &Command, limit: Duration) -> Restart {
        AFTER_CRASH.store(
            std::ptr::from_ref(Image::leak(after_crash)).cast_mut(),
            Ordering::Release,
        );
        // An overflowed stack has no room for a handler, and the new image must not start with the signal blocked.
        let flags = SaFlags::SA_ONSTACK | SaFlags::SA_NODEFER | SaFlags::SA_RESETHAND;
        let action = SigAction::new(SigHandler::Handler(crashed), flags, SigSet::empty());
        // SAFETY: the handler makes only calls that are safe in one.
        let install = |signal| Some((signal, unsafe { sigaction(signal, &action) }.ok()?));
        let (progress, waiting) = mpsc::channel();
        let after_hang = Image::leak(after_hang);
        let _ = std::thread::Builder::new()
            .stack_size(64 << 10)
            .spawn(move || {
                if waiting.recv_timeout(limit) == Err(mpsc::RecvTimeoutError::Timeout) {
                    after_hang.replace_process();
                }
            });
        Restart {
            handlers: CRASHES.into_iter().filter_map(install).collect(),
            _progress: progress,
        }
    }
}

impl Drop for Restart {
    fn drop(&mut self) {
        for (signal, handler) in &self.handlers {
            // SAFETY: it is the handler that was there before.
            let _ = unsafe { sigaction(*signal, handler) };
        }
    }
}
