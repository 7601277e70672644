use std::io::BufRead;

use super::{Encoding, stat};
use crate::module::prelude::*;
use crate::system::{Stat, Time, Wildcard};
use crate::template::regex;

pub static MODULE: Module = module!(
    "ansible.builtin.find",
    "Lists the paths that meet all the given tests.",
    Params,
    run
)
.notes("Each folder's files come in the order of their names, not in that of the disk.");

choices! {
    pub(crate) enum FileType { Any = "any", Directory = "directory", File = "file", Link = "link" }
}

choices! {
    pub(crate) enum AgeStamp { Atime = "atime", Ctime = "ctime", Mtime = "mtime" }
}

params! {
    struct Params<'a> {
        /// The folders to look in.
        paths: Vec<&'a Path> => aliases(&["name", "path"]).required(),
        /// The name must match one of these.
        patterns: Vec<&'a str> => aliases(&["pattern"]),
        /// The name must match none of these.
        excludes: Vec<&'a str> => aliases(&["exclude"]),
        /// The patterns are regular expressions, not globs.
        use_regex: bool = "false",
        /// The kind of path.
        file_type: FileType = "file",
        /// A line of the file must start with a match of this.
        contains: Option<&'a str>,
        /// Look for `contains` anywhere in the file.
        read_whole_file: bool = "false",
        /// The character set of the files, for `contains`.
        encoding: Option<&'a str>,
        /// At least this old, as in `2d`; with `-`, at most.
        age: Option<&'a str>,
        /// The time that `age` goes by.
        age_stamp: AgeStamp = "mtime",
        /// At least this large, as in `10m`; with `-`, at most.
        size: Option<&'a str>,
        /// The permissions, octal or symbolic.
        mode: Option<&'a Value> => mode(),
        /// Just these permissions, and not any of them.
        exact_mode: bool = "true",
        /// Look in the folders within, too.
        recurse: bool = "false",
        /// How many levels to go down.
        depth: Option<i64>,
        /// Enter links to folders.
        follow: bool = "false",
        /// Also list names that start with a dot.
        hidden: bool = "false",
        /// Stop after this many.
        limit: Option<i64>,
        /// Hash each file.
        get_checksum: bool = "false",
        /// The hash to use.
        checksum_algorithm: &'a str = "sha1"
            => choices(&["md5", "sha1", "sha224", "sha256", "sha384", "sha512"]).aliases(&["checksum", "checksum_algo"]),
    }
}

const AGES: [(char, i64); 5] = [
    ('s', 1),
    ('m', 60),
    ('h', 3600),
    ('d', 86_400),
    ('w', 604_800),
];
const SIZES: [(char, i64); 5] = [
    ('b', 1),
    ('k', 1 << 10),
    ('m', 1 << 20),
    ('g', 1 << 30),
    ('t', 1 << 40),
];

type NameTest = Box<dyn Fn(&str) -> bool>;

struct Search<'a> {
    args: &'a Params<'a>,
    host: &'a Host,
    patterns: Vec<NameTest>,
    excludes: Vec<NameTest>,
    age: Option<i64>,
    size: Option<i64>,
    mode: Option<u32>,
    files: Vec<Map>,
    examined: usize,
    skipped: Map,
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    if let Some(limit @ ..=0) = args.limit {
        bail!("limit cannot be {limit} (use None for unlimited)");
    }
    let tests = |patterns: &[&str]| {
        patterns
            .iter()
            .map(|pattern| name_test(args, pattern))
            .collect::<Result<_>>()
    };
    let mut search = Search {
        args,
        host: cx.host,
        patterns: tests(&args.patterns)?,
        excludes: tests(&args.excludes)?,
        age: amount(args.age, "age", AGES)?,
        size: amount(args.size, "size", SIZES)?,
        mode: args
            .mode
            .map(Mode::parse)
            .transpose()?
            .map(|mode| mode.applied_to(0, false, 0)),
        files: Vec::new(),
        examined: 0,
        skipped: Map::new(),
    };
    for root in args.paths.iter().copied().map(text_of) {
        let searched = if cx.host.is_dir(root) {
            search.folder(Path::new(root), &mut Vec::new())
        } else {
            Err(Error::new(format!("'{root}' is not a directory")))
        };
        if let Err(error) = searched {
            cx.warn(format!("passed over {root}: {error}"));
            search.skipped.set(root, error.to_value());
        }
    }
    let message = match search.skipped.is_empty() {
        _ if search.is_full() => "Limit of matches reached",
        true => "All paths examined",
        false => "Not all paths examined, check warnings for details",
    };
    let Search {
        files,
        examined,
        skipped,
        ..
    } = search;
    Ok(Outcome::from(map! {
        "matched" => files.len(), "files" => files, "examined" => examined, "skipped_paths" => skipped,
        "msg" => message,
    }))
}

fn name_test(args: &Params, pattern: &str) -> Result<NameTest> {
    if args.use_regex {
        let regex = regex(pattern)?;
        return Ok(Box::new(move |name| {
            regex
                .find(name)
                .is_ok_and(|found| found.is_some_and(|found| found.start() == 0))
        }));
    }
    let wildcard = Wildcard::new(pattern);
    Ok(Box::new(move |name| wildcard.matches(name)))
}

fn amount(given: Option<&str>, name: &str, units: [(char, i64); 5]) -> Result<Option<i64>> {
    let Some(text) = given.map(str::to_lowercase) else {
        return Ok(None);
    };
    let unit = units
        .iter()
        .find_map(|&(unit, factor)| Some((text.strip_suffix(unit)?, factor)));
    let (number, factor) = unit.unwrap_or((&text, 1));
    let amount = number
        .parse::<i64>()
        .ok()
        .and_then(|number| number.checked_mul(factor));
    amount
        .map(Some)
        .ok_or_else(|| Error::new(format!("failed to process {name}")).with(name, &text))
}

/// A negative bound is an upper one.
fn within(bound: Option<i64>, value: i64) -> bool {
    bound.is_none_or(|bound| {
        if bound >= 0 {
            value >= bound
        } else {
            value <= -bound
        }
    })
}

impl Search<'_> {
    fn is_full(&self) -> bool {
        self.args.limit == Some(self.files.len() as i64)
    }

    /// `trail` has the folders above, to tell the depth and to see a circle of links.
    fn folder(&mut self, folder: &Path, trail: &mut Vec<(u64, u64)>) -> Result<()> {
        let own = self
            .host
            .stat(folder)?
            .map_or((0, 0), |stat| (stat.device, stat.inode));
        if self.is_full() || trail.contains(&own) {
            return Ok(());
        }
        let mut entries = match self.host.list(folder) {
            Ok(entries) => entries,
            Err(error) => {
                self.skipped.set(folder, error.to_value());
                return Ok(());
            }
        };
        self.examined += entries.len();
        if self
            .args
            .depth
            .is_some_and(|depth| depth > 0 && trail.len() as i64 >= depth)
        {
            return Ok(());
        }
        entries.sort_by_key(|entry| entry.stat.is_dir());
        for entry in &entries {
            let path = folder.join(entry.path());
            if !self.is_full()
                && self.accepts(&entry.path().to_string_lossy(), &path, &entry.stat)?
            {
                let mut details = stat::details(self.host, &path, &entry.stat)?;
                for name in ["pw_name", "gr_name"] {
                    if !details.contains_key(name) {
                        details.set(name, "");
                    }
                }
                if self.args.get_checksum && entry.stat.is_file() {
                    details.set(
                        "checksum",
                        stat::checksum(self.args.checksum_algorithm, self.host, &path)?,
                    );
                }
                // A long list is mostly keys and spare room, so each entry shares the first one's keys, and has none.
                let shared = |key: Value| {
                    self.files
                        .first()
                        .and_then(|first| first.get_key_value(&key))
                        .map_or(key, |(key, _)| key.clone())
                };
                let details = details
                    .into_iter()
                    .map(|(key, value)| (shared(key), value))
                    .collect();
                self.files.push(details);
            }
        }
        trail.push(own);
        let subfolders = if self.args.recurse { &entries[..] } else { &[] };
        for entry in subfolders {
            let is_followed = || {
                entry.stat.is_link()
                    && self.args.follow
                    && self.host.is_dir(folder.join(entry.path()))
            };
            if entry.stat.is_dir() || is_followed() {
                self.folder(&folder.join(entry.path()), trail)?;
            }
        }
        trail.pop();
        Ok(())
    }

    fn accepts(&self, name: &str, path: &Path, stat: &Stat) -> Result<bool> {
        let args = self.args;
        let is_kind = match args.file_type {
            FileType::File => stat.is_file(),
            FileType::Directory => stat.is_dir(),
            FileType::Link => stat.is_link(),
            _ => true,
        };
        let stamp = match args.age_stamp {
            AgeStamp::Atime => stat.accessed,
            AgeStamp::Ctime => stat.status_changed,
            _ => stat.modified,
        };
        let passes = is_kind
            && (args.hidden || !name.starts_with('.'))
            && (self.patterns.is_empty() || self.patterns.iter().any(|test| test(name)))
            && !self.excludes.iter().any(|test| test(name))
            && within(self.age, Time::now().seconds - stamp.seconds)
            && (!stat.is_file() || within(self.size, stat.size as i64))
            && self.mode.is_none_or(|mode| {
                if args.exact_mode {
                    stat.mode == mode
                } else {
                    stat.mode & mode != 0
                }
            });
        match args.contains {
            Some(pattern) if passes && args.file_type == FileType::File => {
                self.contains(path, pattern)
            }
            _ => Ok(passes),
        }
    }

    fn contains(&self, path: &Path, pattern: &str) -> Result<bool> {
        let regex = regex(pattern)?;
        let whole = self.args.read_whole_file;
        let encoding = self.args.encoding;
        let mut stream: Box<dyn BufRead> = match encoding {
            Some(name) => Box::new(std::io::Cursor::new(
                Encoding::named(name).decode(self.host.read(path)?)?,
            )),
            None => Box::new(self.host.open(path)?),
        };
        let mut text = String::new();
        loop {
            match if whole {
                stream.read_to_string(&mut text)
            } else {
                stream.read_line(&mut text)
            } {
                Err(cause) if cause.kind() == std::io::ErrorKind::InvalidData => {
                    let encoding = encoding.unwrap_or("utf-8 (Python default)");
                    bail!(
                        "Failed to decode the file '{}' with encoding: {encoding}",
                        path.display()
                    )
                }
                Ok(0) | Err(_) => return Ok(false),
                Ok(_)
                    if regex
                        .find(&text)?
                        .is_some_and(|found| whole || found.start() == 0) =>
                {
                    return Ok(true);
                }
                Ok(_) => text.clear(),
            }
        }
    }
}
