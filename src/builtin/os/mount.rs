use crate::builtin::files::Document;
use crate::facts::mounts::{Mount, parse_table};
use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.posix.mount",
    "Mounts a file system, and keeps it in `fstab`.",
    Params,
    run
)
.rules(&[
    Rule::RequiredIf("state", "present", &["src", "fstype"]),
    Rule::RequiredIf("state", "mounted", &["src", "fstype"]),
    Rule::RequiredIf("state", "ephemeral", &["src", "fstype"]),
]);

choices! {
    pub(crate) enum State {
        Absent = "absent",
        AbsentFromFstab = "absent_from_fstab",
        Mounted = "mounted",
        Present = "present",
        Unmounted = "unmounted",
        Remounted = "remounted",
        Ephemeral = "ephemeral",
    }
}

params! {
    struct Params<'a> {
        /// The mount point.
        path: &'a Path => aliases(&["name"]),
        /// The device, or whatever else is mounted.
        src: Option<&'a Path>,
        /// The type of the file system.
        fstype: Option<&'a str>,
        /// The mount options; `defaults` when not given.
        opts: Option<&'a str>,
        /// Treat the options as a secret.
        opts_no_log: bool = "false",
        /// The fifth field of `fstab`.
        dump: &'a str = "0",
        /// The sixth field of `fstab`.
        passno: &'a str = "0",
        /// Mount it at boot; if not, `noauto` is added.
        boot: bool = "true",
        /// Another file than `/etc/fstab`.
        fstab: &'a str = "/etc/fstab",
        /// Keep a dated copy of the old file beside it.
        backup: bool = "false",
        /// `present` and `absent_from_fstab` touch only the file; `ephemeral`, `remounted` and
        /// `unmounted` only the mount.
        state: State,
    }
}

struct Task<'a> {
    args: &'a Params<'a>,
    cx: &'a Context<'a>,
    path: &'a Path,
    options: String,
    /// What is mounted there now.
    live: Option<Mount>,
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let path = args.path;
    let state = args.state;
    let mut options = args
        .opts
        .filter(|options| !options.is_empty())
        .unwrap_or("defaults")
        .to_owned();
    if !args.boot
        && state != State::Ephemeral
        && !options.split(',').any(|option| option == "noauto")
    {
        options += ",noauto";
    }
    let is_secret = args.opts_no_log;
    let table = parse_table(&cx.host.read_text("/proc/self/mounts")?.unwrap_or_default());
    let real = cx.host.real_path(path)?;
    let task = Task {
        args,
        cx,
        path,
        options,
        live: table
            .into_iter()
            .rfind(|mount| Path::new(&mount.point) == real),
    };
    let backup = task
        .converge(state)
        .map_err(|error| error.secret_if(is_secret))?;
    Ok(Outcome::from(map! {
        "name" => path,
        "opts" => Value::from(&task.options).secret_if(is_secret),
        "dump" => args.dump,
        "passno" => args.passno,
        "fstab" => args.fstab,
        "boot" => if args.boot { "yes" } else { "no" },
        "backup_file" => backup.unwrap_or_default(),
    })
    .with_some("src", args.src)
    .with_some("fstype", args.fstype))
}

impl Task<'_> {
    fn converge(&self, state: State) -> Result<Option<PathBuf>> {
        let fstab = Document::utf8(self.cx.host, Path::new(self.args.fstab))?;
        let edited = match state {
            State::Present | State::Mounted => self.edit(&fstab.text, Some(self.entry())),
            State::Absent | State::AbsentFromFstab => self.edit(&fstab.text, None),
            _ => None,
        };
        // The mount comes first, so that an entry which does not work never reaches the next boot.
        match (state, &self.live) {
            (State::Mounted | State::Ephemeral, None) => self.mount_fresh()?,
            (State::Mounted, Some(_)) if edited.is_some() => self
                .remount(Some(&self.options))
                .or_else(|_| self.unmount().and_then(|()| self.mount()))?,
            (State::Ephemeral, Some(live)) if !self.is_from_source(live) => {
                bail!(
                    "Ephemeral mount point is already mounted with a different source than the specified one."
                )
            }
            (State::Ephemeral, Some(_)) => self.remount(Some(&self.options))?,
            (State::Remounted, _) => self.refresh()?,
            (State::Unmounted, _) => self.unmount()?,
            (State::Absent, live) if edited.is_some() || live.is_some() => {
                self.unmount()?;
                self.remove_mount_point()?;
            }
            _ => {}
        }
        let Some(edited) = edited else {
            return Ok(None);
        };
        let bytes = fstab.bytes(edited)?;
        self.cx.gate.parents(fstab.path)?;
        let write = Write {
            backup: self.args.backup,
            secret: self.args.opts_no_log,
            ..Write::edit(fstab.path, &bytes)
        };
        Ok(self.cx.gate.write(&write)?.backup)
    }

    fn entry(&self) -> [String; 6] {
        let Params {
            src,
            path,
            fstype,
            dump,
            passno,
            ..
        } = *self.args;
        [
            src.map_or("", text_of),
            text_of(path),
            fstype.unwrap_or_default(),
            &self.options,
            dump,
            passno,
        ]
        .map(escaped)
    }

    /// The table with this entry in place of the old one, or without it; `None` when it is so already.
    fn edit(&self, text: &str, wanted: Option<[String; 6]>) -> Option<String> {
        let [source, point, ..] = self.entry();
        let mut out = String::new();
        let mut found = false;
        let mut changed = false;
        for line in text.lines() {
            let fields: Vec<&str> = line
                .split('#')
                .next()
                .unwrap_or_default()
                .split_whitespace()
                .collect();
            // Swap areas all have the same mount point.
            let is_ours = fields.len() >= 4
                && fields[1] == point
                && (fields[0] == source || source.is_empty() || fields[2] != "swap");
            found |= is_ours;
            if is_ours && wanted.as_ref().is_none_or(|wanted| *wanted != fields[..]) {
                changed = true;
                out.extend(wanted.as_ref().map(|wanted| wanted.join(" ") + "\n"));
            } else {
                out.extend([line, "\n"]);
            }
        }
        let added = match wanted {
            Some(wanted) if !found => Some(wanted.join(" ") + "\n"),
            _ => None,
        };
        (changed || added.is_some()).then(|| out + &added.unwrap_or_default())
    }

    fn is_from_source(&self, live: &Mount) -> bool {
        let host = self.cx.host;
        let source = self.args.src.unwrap_or(Path::new(""));
        let inode = |path: &Path| {
            host.stat(path)
                .ok()
                .flatten()
                .map(|stat| (stat.device, stat.inode))
        };
        let by_tag = self
            .args
            .src
            .map_or("", text_of)
            .split_once('=')
            .map(|(tag, name)| {
                PathBuf::from(format!("/dev/disk/by-{}/{name}", tag.to_lowercase()))
            });
        let source_inode = inode(by_tag.as_deref().unwrap_or(source));
        // A bind mount shows its device, and an image its loop device.
        Path::new(&live.device) == source
            || live.device.starts_with("/dev/loop")
            || source_inode.is_some()
                && [Path::new(&live.device), self.path]
                    .map(inode)
                    .contains(&source_inode)
    }

    fn change(&self, doing: &str, command: Command, undo: impl Into<Undo>) -> Result<()> {
        self.cx
            .gate
            .run(command, undo)
            .map(drop)
            .map_err(|error| error.context(format_args!("Error {doing} {}", self.path.display())))
    }

    fn mount_fresh(&self) -> Result<()> {
        let outermost_new = self
            .path
            .ancestors()
            .take_while(|folder| !self.cx.host.exists(folder))
            .last();
        if outermost_new.is_some() {
            self.cx.gate.directory(self.path, &Attributes::default())?;
        }
        self.mount().or_else(|error| {
            let is_empty = self.cx.host.list(self.path)?.is_empty();
            if is_empty && let Some(folder) = outermost_new {
                self.cx.gate.remove(folder)?;
            }
            Err(error)
        })
    }

    /// The entry goes in a table of its own, since its options may hold a password.
    fn with_table(&self, run: impl FnOnce(Command) -> Result<()>) -> Result<()> {
        let scratch = self.cx.gate.scratch()?;
        // A remount names no source or type.
        let entry = self.entry().map(|field| {
            if field.is_empty() {
                "none".into()
            } else {
                field
            }
        });
        let table = scratch.file(
            "fstab",
            Content::Bytes((entry.join(" ") + "\n").as_bytes()),
            0o600,
        )?;
        run(Command::of(["mount", "--fstab"]).arg(table))
    }

    /// `back` runs while the kernel's entries for the mount point are as the task left them.
    fn reversal(&self, back: Command) -> Result<Reversal> {
        let point = self
            .cx
            .host
            .real_path(self.path)?
            .to_string_lossy()
            .replace('\\', r"\134");
        let point = point
            .replace(' ', r"\040")
            .replace('\t', r"\011")
            .replace('\n', r"\012");
        let entries = Probe::file("/proc/self/mounts").matching(r"^\S+ {} .*", &[&point]);
        Ok(Reversal::setting(
            format!("the mount on {}", self.path.display()),
            entries,
            back,
        ))
    }

    /// A file system in memory loses its files when it is unmounted, so it must have gained none.
    fn unmounting(&self) -> Result<Reversal> {
        let reversal = self.reversal(Command::new("umount").arg(self.path))?;
        if matches!(self.args.fstype.unwrap_or_default(), "tmpfs" | "ramfs" | "") {
            let files = Command::of(["find", "-H"]).arg(self.cx.host.absolute(self.path));
            let files = files.args([
                "-mindepth",
                "1",
                "(",
                "-fstype",
                "tmpfs",
                "-o",
                "-fstype",
                "ramfs",
                "-o",
                "-quit",
                ")",
            ]);
            return Ok(reversal.and_while(Probe::output(files.args(["-print", "-quit"]))));
        }
        Ok(reversal)
    }

    fn mount(&self) -> Result<()> {
        let undo = self.unmounting()?;
        self.with_table(|mount| self.change("mounting", mount.arg("--target").arg(self.path), undo))
    }

    fn remount(&self, options: Option<&str>) -> Result<()> {
        let remount = |mount: Command, options: Option<&str>| {
            mount
                .arg("-o")
                .arg(options.map_or("remount".into(), |options| format!("remount,{options}")))
                .arg("--target")
                .arg(self.path)
        };
        let undo = match &self.live {
            Some(live) => self
                .reversal(remount(
                    Command::of(["mount", "--options-mode=ignore"]),
                    Some(&live.options),
                ))?
                .into(),
            None => Undo::Needless,
        };
        match self.args.state {
            State::Remounted if !self.args.bound.hold_secret() && !self.args.opts_no_log => self
                .change(
                    "remounting",
                    remount(Command::of(["mount", "--fstab", self.args.fstab]), options),
                    undo,
                ),
            _ => self.with_table(|mount| self.change("remounting", remount(mount, None), undo)),
        }
    }

    /// With no options of its own, a remount that fails is tried again as a fresh mount from the table.
    fn refresh(&self) -> Result<()> {
        let options = Some(self.options.as_str()).filter(|options| *options != "defaults");
        self.remount(options).or_else(|error| match options {
            Some(_) => Err(error.hint("use `state: mounted` to change the options")),
            None => {
                self.unmount()?;
                let mount =
                    Command::of(["mount", "--fstab", self.args.fstab, "--target"]).arg(self.path);
                self.change("remounting", mount, self.unmounting()?)
            }
        })
    }

    fn unmount(&self) -> Result<()> {
        let Some(live) = &self.live else {
            return Ok(());
        };
        // What a file system in memory held is gone, and the table does not tell what a bind mount came from.
        let undo = if (live.device.starts_with("/dev/") || live.device.contains(":/"))
            && !self.is_bound(live)
        {
            self.reversal(Command::of([
                "mount",
                "-t",
                &live.kind,
                "-o",
                &live.options,
                &live.device,
                &live.point,
            ]))?
        } else {
            Reversal::none(
                format!("the mount on {}", self.path.display()),
                "its unmounting has no undo",
            )
        };
        self.change("unmounting", Command::new("umount").arg(self.path), undo)
    }

    fn is_bound(&self, live: &Mount) -> bool {
        let table = self
            .cx
            .host
            .read_text("/proc/self/mountinfo")
            .ok()
            .flatten()
            .unwrap_or_default();
        let point = escaped(&live.point);
        table.lines().any(|line| matches!(line.split(' ').collect::<Vec<_>>()[..], [_, _, _, root, own, ..] if own == point && root != "/"))
    }

    /// `rmdir`, which unlike the gate's own removal refuses a folder with files in it.
    fn remove_mount_point(&self) -> Result<()> {
        if !self.cx.host.is_dir(self.path) {
            return Ok(());
        }
        self.change(
            "removing",
            Command::of(["rmdir", "--"]).arg(self.path),
            Reversal::path("", self.path, Part::Whole),
        )
    }
}

fn escaped(field: &str) -> String {
    ['\\', ' ', '&', '\t', '\n']
        .iter()
        .fold(field.into(), |field, &letter| {
            field.replace(letter, &format!("\\{:03o}", letter as u32))
        })
}
