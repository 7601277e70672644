use std::collections::HashSet;

use crate::module::prelude::*;
use crate::system::{LinkKind, Stat, Time, Walk};
use crate::value::Shape;

pub static MODULE: Module =
    module!("ansible.builtin.file", "Makes, removes or adjusts a file, folder or link.", Params, run).file_work(FileWork::Arranges).notes("A link that another user owns is only followed to what that user owns. `recurse` passes over any other \
         with a warning.",
    );

choices! {
    pub(crate) enum State {
        Absent = "absent",
        Directory = "directory",
        File = "file",
        Hard = "hard",
        Link = "link",
        Touch = "touch",
    }
}

params! {
    struct Params<'a> {
        /// The path to manage.
        path: &'a Path => aliases(&["dest", "name"]),
        /// What should be there; by default, what is there now.
        state: Option<State>,
        /// What a link points to.
        src: Option<&'a Path>,
        /// Set the attributes on all that a folder holds, too.
        recurse: bool = "false",
        /// Link to what is missing, or in place of a file or an empty folder.
        force: bool = "false",
        /// Set the attributes on what a link points to.
        follow: bool = "true",
        /// A time, `now` or `preserve`.
        access_time: Option<&'a str>,
        /// How `access_time` is written.
        access_time_format: &'a str = "%Y%m%d%H%M.%S",
        /// A time, `now` or `preserve`.
        modification_time: Option<&'a str>,
        /// How `modification_time` is written.
        modification_time_format: &'a str = "%Y%m%d%H%M.%S",
        ..file: FileParams,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let mut path = args.path.to_owned();
    let src = args.src.filter(|src| *src != Path::new(""));
    if args.state == Some(State::Hard) && cx.host.is_dir(&path) {
        path.extend(src.and_then(Path::file_name));
    }
    let current = match cx.host.lstat(&path) {
        Err(error) if error.errno == Some(libc::EACCES) => {
            cx.warn(format!(
                "Insufficient permissions to access {}. Treating as absent.",
                path.display()
            ));
            None
        }
        current => current?,
    };
    let state = args.state.unwrap_or(match current {
        Some(stat) if stat.is_link() => State::Link,
        Some(stat) if stat.is_dir() => State::Directory,
        Some(stat) if stat.links > 1 => State::Hard,
        None if args.recurse => State::Directory,
        Some(_) | None => State::File,
    });
    if args.recurse && state != State::Directory {
        bail!("recurse option requires state to be 'directory'");
    } else if src.is_some() && !matches!(state, State::Link | State::Hard) {
        bail!("src option requires state to be 'link' or 'hard'.");
    }
    let usual = if state == State::Touch {
        "now"
    } else {
        "preserve"
    };
    let accessed = time(
        "access_time",
        args.access_time.unwrap_or(usual),
        args.access_time_format,
    )?;
    let modified = time(
        "modification_time",
        args.modification_time.unwrap_or(usual),
        args.modification_time_format,
    )?;
    let attributes = args.file.attributes()?;
    let task = Task {
        cx,
        attributes,
        times: (accessed, modified),
        follow: args.follow,
        force: args.force,
    };
    let outcome = match state {
        State::Absent => {
            if current.is_some() {
                refuse_cut_short(args)?;
                cx.gate.remove(&path)?;
            }
            return Ok(Outcome::new().with("path", path).with("state", "absent"));
        }
        State::Directory => task.directory(&path, current, args.recurse),
        State::Link => task.symbolic_link(&path, src, current),
        State::Hard => task.hard_link(&path, src, current),
        State::Touch => task.touch(&path, current),
        State::File => task.file(&path, current),
    };
    let key = if matches!(state, State::File | State::Directory) {
        "path"
    } else {
        "dest"
    };
    let outcome = outcome.map_err(|error| error.with(key, &path).with("src", src))?;
    if key == "path" && task.follow && current.is_some_and(|stat| stat.is_link()) {
        path = cx.host.real_path(&path)?;
    }
    Ok(outcome
        .with_all(file_params::describe(cx.host, &path)?)
        .with(key, path))
}

/// `{{ folder }}/{{ name }}` names the whole folder when the name is empty.
fn refuse_cut_short(args: &Params) -> Result<()> {
    if args
        .bound
        .given()
        .values()
        .any(|value| value.shape() == Shape::CutShort)
    {
        let message = format!(
            "refusing to remove {}: the last part of the path came out null or empty",
            args.path.display()
        );
        return Err(Error::new(message)
            .hint("skip the task with `when`; to remove the folder itself, name it alone"));
    }
    Ok(())
}

fn time(name: &str, text: &str, format: &str) -> Result<Option<Time>> {
    match text {
        "preserve" => return Ok(None),
        "now" => return Ok(Some(Time::now())),
        _ => {}
    }
    let parsed = jiff::civil::DateTime::strptime(format, text)
        .and_then(|time| jiff::tz::TimeZone::system().to_timestamp(time));
    let wrong = |cause: jiff::Error| {
        Error::new(format!("{name} is not written as {format}")).detail(cause.to_string())
    };
    Ok(Some(Time {
        seconds: parsed.map_err(wrong)?.as_second(),
        nanoseconds: 0,
    }))
}

struct Task<'a> {
    cx: &'a Context<'a>,
    attributes: Attributes,
    times: (Option<Time>, Option<Time>),
    follow: bool,
    force: bool,
}

impl Task<'_> {
    fn adjust(&self, path: &Path, follow: bool) -> Result<Outcome> {
        self.cx
            .gate
            .set_attributes(path, &self.attributes, follow)?;
        self.set_times(path, follow).map(|()| Outcome::new())
    }

    fn set_times(&self, path: &Path, follow: bool) -> Result<()> {
        match self.times {
            (None, None) => Ok(()),
            (accessed, modified) => self
                .cx
                .gate
                .set_times(path, accessed, modified, follow)
                .map(drop),
        }
    }

    fn file(&self, path: &Path, current: Option<Stat>) -> Result<Outcome> {
        let is_followed = self.follow && current.is_some_and(|stat| stat.is_link());
        match file_params::state(if is_followed {
            self.cx.host.stat(path)?
        } else {
            current
        }) {
            "file" | "hard" => self.adjust(path, self.follow),
            state => Err(Error::new(format!(
                "file ({}) is {state}, cannot continue",
                path.display()
            ))
            .with("state", state)),
        }
    }

    fn touch(&self, path: &Path, current: Option<Stat>) -> Result<Outcome> {
        if current.is_some() {
            return self.adjust(path, self.follow);
        }
        self.cx.gate.write(&Write {
            attributes: self.attributes.clone(),
            ..Write::bytes(path, "")
        })?;
        self.set_times(path, false).map(|()| Outcome::new())
    }

    fn directory(&self, path: &Path, current: Option<Stat>, recurse: bool) -> Result<Outcome> {
        if !self.follow && current.is_some_and(|stat| stat.is_link()) {
            bail!("{} already exists as a link", path.display());
        }
        self.cx.gate.directory(path, &self.attributes)?;
        self.set_times(path, true)?;
        if recurse && self.cx.host.is_dir(path) {
            let attributes = self.cx.gate.numbered(&self.attributes)?;
            self.contents(
                &self.cx.gate.follow(path)?,
                &attributes,
                &mut HashSet::new(),
            )?;
        }
        Ok(Outcome::new())
    }

    fn contents(
        &self,
        folder: &Path,
        attributes: &Attributes,
        visited: &mut HashSet<PathBuf>,
    ) -> Result<()> {
        let Context { host, gate, .. } = self.cx;
        if folder.ancestors().any(|folder| visited.contains(folder)) {
            return Ok(());
        }
        visited.insert(folder.into());
        for entry in host.walk(folder, Walk::default())? {
            let path = folder.join(entry.path());
            if self.follow && entry.stat.is_link() && host.exists(&path) {
                match gate.follow(&path) {
                    Ok(target) => {
                        gate.set_attributes(&target, attributes, false)?;
                        self.set_times(&target, false)?;
                        if host.is_dir(&target) {
                            self.contents(&target, attributes, visited)?;
                        }
                    }
                    Err(refusal) => self.cx.warn(format!("not followed: {refusal}")),
                }
            }
            gate.set_attributes_of(&path, &entry.stat, attributes)?;
            self.set_times(&path, false)?;
        }
        Ok(())
    }

    fn symbolic_link(
        &self,
        path: &Path,
        src: Option<&Path>,
        current: Option<Stat>,
    ) -> Result<Outcome> {
        let Context { host, gate, .. } = self.cx;
        let shown = path.display();
        let state = file_params::state(current);
        let target = match src {
            Some(src) => src.into(),
            None if state == "link" => host.read_link(path)?,
            None => bail!("src is required for creating new symlinks"),
        };
        let resolved = path.parent().unwrap_or(path).join(&target);
        let leads_somewhere = host.exists(&resolved);
        match state {
            _ if !self.force && !leads_somewhere && src.is_some() => {
                bail!(
                    "{} does not exist; set `force: true` to link to it all the same",
                    resolved.display()
                )
            }
            "absent" | "link" => {}
            _ if !self.force => {
                bail!("{shown} is a {state}; set `force: true` to put a link in its place")
            }
            "directory" if host.list(path)?.is_empty() => drop(gate.remove(path)?),
            "directory" => {
                bail!("{shown} is a folder with files in it, which a link may not replace")
            }
            _ => {}
        }
        gate.link(path, &target, LinkKind::Symbolic)?;
        if leads_somewhere || !self.follow {
            self.adjust(path, self.follow)?;
        } else if self.attributes != Attributes::default() {
            self.cx.warn("the link leads nowhere, so no attributes were set; `follow: false` sets them on the link");
        }
        Ok(Outcome::new().with("src", target))
    }

    fn hard_link(&self, path: &Path, src: Option<&Path>, current: Option<Stat>) -> Result<Outcome> {
        let Context { host, gate, .. } = self.cx;
        let state = file_params::state(current);
        let Some(src) = src else {
            return if state == "hard" {
                self.adjust(path, false)
            } else {
                bail!("src is required for creating new hardlinks")
            };
        };
        let target = [path.parent().unwrap_or(path).join(src), src.into()]
            .into_iter()
            .find(|path| host.exists(path));
        let target = target.ok_or_else(|| Error::new("src does not exist"))?;
        let target = if self.follow {
            gate.follow(&target)?
        } else {
            target
        };
        let inode = |stat: Stat| (stat.device, stat.inode);
        if !self.force && current.is_some() && current.map(inode) != host.lstat(&target)?.map(inode)
        {
            bail!(
                "Cannot link, {} exists at destination",
                if state == "hard" {
                    "different hard link"
                } else {
                    state
                }
            );
        }
        gate.link(path, &target, LinkKind::Hard)?;
        Ok(self.adjust(path, false)?.with("src", src))
    }
}
