//! A disposable copy of this machine, for tests that change accounts, packages, mounts or firewalls.
//!
//! It is an overlay on the system's folders, in namespaces of its own for mounts, processes, the network and the
//! host name. All that it writes is in memory, but for the sandbox, which shows at its usual path.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::origin::{Fleet, play};
use crate::sandbox::{HALER, Ran};

const BOOT: &str = r#"
mkdir .layers; mount -t tmpfs layers .layers; cd .layers; mkdir upper work root
mount -t overlay root -o lowerdir=/,upperdir=upper,workdir=work root
for folder in root/*/ root/var/tmp/ root/usr/local/; do
  case $folder in
    root/bin/ | root/etc/ | root/lib*/ | root/proc/ | root/sbin/ | root/srv/ | root/usr/ | root/var/) ;;
    */tmp/) mount -t tmpfs empty $folder ;;
    *) mount -t tmpfs -o mode=755 empty $folder ;;
  esac
done
for device in null zero urandom; do touch root/dev/$device; mount --bind /dev/$device root/dev/$device; done
mkdir root/dev/pts; mount -t devpts -o newinstance pts root/dev/pts; ln -s pts/ptmx root/dev/ptmx
mkdir root/dev/shm root/run/lock; ln -s /proc/self/fd root/dev/fd; mount -t proc proc root/proc
# Only the network's parameters are this machine's own.
for folder in kernel vm fs; do mount --bind -o ro root/proc/sys/$folder root/proc/sys/$folder; done
mkdir -p "root$HOME"; mount --bind "$HOME" "root$HOME"
mkdir root/usr/local/bin; touch root/usr/local/bin/haler; mount --bind "$0" root/usr/local/bin/haler
cd root; mkdir .old; pivot_root . .old; cd /; umount -l .old
echo ready; exec cat
"#;

pub struct Machine {
    pub fleet: Fleet,
    init: Child,
}

impl Machine {
    #[expect(clippy::new_without_default, reason = "it starts a process")]
    pub fn new() -> Machine {
        let fleet = Fleet::new();
        fleet.chmod("", 0o755);
        let mut unshare = fleet.command("unshare");
        unshare.args([
            "--mount",
            "--net",
            "--uts",
            "--pid",
            "--fork",
            "--kill-child",
            "sh",
            "-ec",
            BOOT,
            HALER,
        ]);
        let mut init = unshare
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut said = String::new();
        BufReader::new(init.stdout.take().unwrap())
            .read_line(&mut said)
            .unwrap();
        assert_eq!(said, "ready\n");
        Machine { fleet, init }
    }

    /// A shell script, to be run inside, in the sandbox.
    pub fn command(&self, script: &str) -> Command {
        let namespaces = format!("/proc/{}/ns", self.init.id());
        let mut command = self.fleet.command("nsenter");
        for (flag, name) in [
            ("mount", "mnt"),
            ("net", "net"),
            ("uts", "uts"),
            ("pid", "pid_for_children"),
        ] {
            command.arg(format!("--{flag}={namespaces}/{name}"));
        }
        command.env(
            "PATH",
            format!(
                "{}:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
                self.fleet.path("bin").display()
            ),
        );
        command
            .env("HALER_STATE_DIR", self.fleet.path("state"))
            .env("HALER_URL", &self.fleet.url);
        command.args(["sh", "-ec", &format!("cd \"$HOME\"\n{script}")]);
        command
    }

    pub fn run(&self, script: &str) -> Ran {
        Ran::of(&mut self.command(script))
    }

    /// Gives what the script printed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let ran = self.run(script);
        assert_eq!(ran.code, 0, "{script}\n{}", ran.output());
        ran.stdout
    }

    /// Commits a play of these tasks, each one line of YAML, in which `HOME` stands for the sandbox.
    pub fn release(&self, tasks: &[&str]) {
        let home = self.fleet.root().to_str().unwrap();
        let tasks: String = tasks
            .iter()
            .map(|task| format!("\n- {}", task.replace("HOME", home)))
            .collect();
        self.fleet.push(&play(&format!("tasks:\n- ping:{tasks}")));
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        // Its first process ends with its input, and takes all the others with it.
        drop(self.init.stdin.take());
        let _ = self.init.wait();
    }
}
