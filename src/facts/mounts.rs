//! Mounted file systems, and tables in the format of `/etc/fstab`.

use std::sync::mpsc;
use std::time::Duration;

use super::{devices, text};
use crate::map;
use crate::system::Host;
use crate::value::{Map, Value};

#[derive(Clone, Debug)]
pub struct Mount {
    pub device: String,
    pub point: String,
    pub kind: String,
    pub options: String,
    pub dump: i64,
    pub pass: i64,
    /// As the table has it.
    pub line: String,
}

pub fn parse_table(table: &str) -> Vec<Mount> {
    let parse = |line: &str| {
        let mut fields = line.split_whitespace().map(unescape);
        let device = fields.next().filter(|first| !first.starts_with('#'))?;
        let point = fields.next()?;
        let kind = fields.next()?;
        let options = fields.next().unwrap_or("defaults".into());
        let [dump, pass] = [(); 2].map(|()| {
            fields
                .next()
                .and_then(|number| number.parse().ok())
                .unwrap_or(0)
        });
        Some(Mount {
            device,
            point,
            kind,
            options,
            dump,
            pass,
            line: line.into(),
        })
    };
    table.lines().filter_map(parse).collect()
}

fn unescape(field: &str) -> String {
    let escapes = [
        ("\\040", " "),
        ("\\011", "\t"),
        ("\\012", "\n"),
        ("\\134", "\\"),
    ];
    if !field.contains('\\') {
        return field.into();
    }
    escapes
        .iter()
        .fold(field.into(), |field, (escape, letter)| {
            field.replace(escape, letter)
        })
}

/// For each device under `/dev`, its file system's UUID.
pub struct Uuids(devices::Links);

impl Uuids {
    pub fn read(host: &Host) -> Uuids {
        Uuids(devices::links(host, "uuid"))
    }

    pub fn of(&self, host: &Host, device: &str) -> Option<String> {
        let real = host
            .real_path(
                Some(device).filter(|device| device.starts_with("/dev/") && !self.0.is_empty())?,
            )
            .ok()?;
        self.0.get(real.file_name()?.to_str()?)?.first().cloned()
    }
}

impl Mount {
    pub fn describe(&self) -> Map {
        map! {
            "mount" => &self.point, "device" => &self.device, "fstype" => &self.kind, "options" => &self.options,
            "dump" => self.dump, "passno" => self.pass,
        }
    }

    /// Its sizes; `None` when it is on the network and does not answer in time.
    pub fn usage(&self, host: &Host, timeout: Duration) -> Option<Map> {
        let may_hang = self.device.contains(":/")
            || self.device.starts_with("//")
            || self.kind.starts_with("fuse");
        let measured = if may_hang {
            let (sender, receiver) = mpsc::channel();
            let host = host.clone();
            let point = self.point.clone();
            std::thread::spawn(move || sender.send(host.disk_usage(point).ok()));
            receiver.recv_timeout(timeout).ok()?
        } else {
            host.disk_usage(&self.point).ok()
        };
        Some(measured.map_or_else(Map::new, |disk| map! {
            "size_total" => disk.fragment_size.saturating_mul(disk.blocks),
            "size_available" => disk.fragment_size.saturating_mul(disk.blocks_available),
            "block_size" => disk.block_size, "block_total" => disk.blocks, "block_available" => disk.blocks_available,
            "block_used" => disk.blocks.saturating_sub(disk.blocks_available),
            "inode_total" => disk.inodes, "inode_available" => disk.inodes_available,
            "inode_used" => disk.inodes.saturating_sub(disk.inodes_available),
        }))
    }
}

/// Those that have a device or a server behind them.
pub(super) fn facts(host: &Host, timeout: Duration) -> Value {
    let uuids = Uuids::read(host);
    let details = text(host, "/proc/self/mountinfo").unwrap_or_default();
    let is_bound = |point: &str| {
        let roots_and_points = details
            .lines()
            .filter_map(|line| line.splitn(4, ' ').nth(3)?.split_once(' '));
        roots_and_points
            .filter(|(root, _)| *root != "/")
            .any(|(_, rest)| rest.split(' ').next() == Some(point))
    };
    let mut topmost = indexmap::IndexMap::new();
    for mount in parse_table(&text(host, "/proc/self/mounts").unwrap_or_default()) {
        if (mount.device.starts_with(['/', '\\']) || mount.device.contains(":/"))
            && mount.kind != "none"
        {
            topmost.insert(mount.point.clone(), mount);
        }
    }
    let describe = |mut mount: Mount| {
        if is_bound(&mount.point) && mount.kind != "btrfs" {
            mount.options.push_str(",bind");
        }
        let mut facts = mount.describe().with(
            "uuid",
            uuids.of(host, &mount.device).unwrap_or("N/A".into()),
        );
        facts.extend(mount.usage(host, timeout).unwrap_or_else(
            || map! { "note" => "Could not get extra information due to timeout" },
        ));
        facts
    };
    topmost.into_values().map(describe).collect()
}
