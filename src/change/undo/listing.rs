//! Reading a crontab or a table of firewall rules, and giving it other lines.

use similar::DiffTag;

use super::lines::compare;
use crate::change::Listing;
use crate::system::{Command, Output};
use crate::value::Result;

fn crontab(user: &Option<String>) -> Command {
    Command::new("crontab").option("-u", user.as_ref())
}

impl Listing {
    pub(super) fn read(&self, run: &dyn Fn(Command) -> Result<Output>) -> Result<Vec<u8>> {
        let output = match self {
            Listing::Crontab { user } => match run(crontab(user).arg("-l").untranslated())? {
                none if none.rc == 1 && none.err().contains("no crontab") => return Ok(Vec::new()),
                output => output,
            },
            Listing::Firewall { program, table } => {
                run(Command::new(program).args(["-w", "-t", table, "-S"]))?
            }
        };
        Ok(output.checked()?.stdout)
    }

    /// The command that turns the listing from `now` into `wanted`.
    pub(super) fn rewrite(&self, now: &[u8], wanted: &[u8]) -> Command {
        match self {
            Listing::Crontab { user } if wanted.is_empty() => crontab(user).arg("-r"),
            Listing::Crontab { user } => crontab(user).arg("-").stdin(wanted),
            Listing::Firewall { program, table } => {
                let steps = firewall_steps(
                    &String::from_utf8_lossy(now),
                    &String::from_utf8_lossy(wanted),
                );
                let mut restore = program.clone().into_os_string();
                restore.push("-restore");
                Command::new(restore)
                    .args(["-w", "--noflush"])
                    .stdin(format!("*{table}\n{steps}COMMIT\n"))
            }
        }
    }
}

/// Only the rules that differ are touched, so the others keep their counters.
fn firewall_steps(now: &str, wanted: &str) -> String {
    let now: Vec<&str> = now.lines().collect();
    let wanted: Vec<&str> = wanted.lines().collect();
    let [
        mut chains_made,
        mut deleted,
        mut inserted,
        mut chains_removed,
    ] = [const { String::new() }; 4];
    for (_, gone, new) in compare(&now, &wanted)
        .into_iter()
        .filter(|(tag, ..)| *tag != DiffTag::Equal)
    {
        for index in gone {
            if let Some((chain, number, _)) = numbered_rule(&now, index) {
                // The last goes first, so that the numbers of the others hold.
                deleted.insert_str(0, &format!("-D {chain} {number}\n"));
            } else if let Some(chain) = now[index].strip_prefix("-N ")
                && !wanted.contains(&now[index])
            {
                chains_removed += &format!("-X {chain}\n");
            }
        }
        for index in new {
            if let Some((chain, number, rule)) = numbered_rule(&wanted, index) {
                inserted += &format!("-I {chain} {number} {rule}\n");
            } else if !now.contains(&wanted[index]) {
                chains_made += &format!("{}\n", wanted[index]);
            }
        }
    }
    [chains_made, deleted, inserted, chains_removed].concat()
}

/// A rule's chain, its number there, and the rest of its line.
fn numbered_rule<'a>(lines: &[&'a str], index: usize) -> Option<(&'a str, usize, &'a str)> {
    let split = |line: &'a str| {
        line.strip_prefix("-A ")
            .map(|rest| rest.split_once(' ').unwrap_or((rest, "")))
    };
    let (chain, rule) = split(lines[index])?;
    let above = lines[..index]
        .iter()
        .filter(|line| split(line).is_some_and(|(other, _)| other == chain));
    Some((chain, above.count() + 1, rule))
}
