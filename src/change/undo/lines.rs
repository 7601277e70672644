//! Taking one edit out of a text that others have edited since.

use std::collections::HashSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use sha2::Digest;
use similar::DiffTag;

/// The lines that a change removed and added. The added ones are known by digests, since they may hold a secret.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Edit(Vec<Hunk>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Hunk {
    /// In the old text.
    removed: Range<usize>,
    added: Vec<u64>,
    /// Only the spacing of one line changed. That is no reason to leave the rest of the edit standing.
    is_spacing: bool,
}

fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|&byte| byte == b'\n').collect()
}

/// A last line stays the same line when it gains its newline.
fn digest(line: &[u8]) -> u64 {
    let digest = sha2::Sha256::digest(line.strip_suffix(b"\n").unwrap_or(line));
    digest
        .iter()
        .take(6)
        .fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn without_spaces(line: &&[u8]) -> Vec<u8> {
    line.iter()
        .copied()
        .filter(|byte| !byte.is_ascii_whitespace())
        .collect()
}

fn is_blank(line: &[u8]) -> bool {
    line.trim_ascii().is_empty()
}

/// `[name]`, which opens a section of an INI file or of git's config.
fn is_header(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    line.starts_with(b"[") && line.ends_with(b"]")
}

/// The setting that a line like `key = value`, `key: value`, `key value` or `Keyword many values` is about.
fn key(line: &[u8]) -> Option<&str> {
    let line = std::str::from_utf8(line).ok()?.trim();
    let end =
        line.find(|letter: char| !letter.is_ascii_alphanumeric() && !"_.-".contains(letter))?;
    let (key, rest) = line.split_at(end);
    let is_word = key
        .chars()
        .all(|letter| letter.is_ascii_alphabetic() || letter == '_');
    let is_keyword =
        is_word && (key.starts_with(char::is_uppercase) || rest.split_whitespace().count() == 1);
    let is_setting = rest.trim_start().starts_with('=')
        || rest.starts_with(": ")
        || rest.starts_with([' ', '\t']) && is_keyword;
    (is_setting && !key.is_empty()).then_some(key)
}

/// Each run of equal or of differing items, as its ranges in both lists.
pub fn compare<T: Ord + std::hash::Hash>(
    old: &[T],
    new: &[T],
) -> Vec<(DiffTag, Range<usize>, Range<usize>)> {
    similar::capture_diff_slices(similar::Algorithm::Patience, old, new)
        .iter()
        .map(|op| op.as_tag_tuple())
        .collect()
}

impl Edit {
    pub fn between(before: &[u8], after: &[u8]) -> Edit {
        let old = lines(before);
        let new = lines(after);
        let start = old
            .iter()
            .zip(&new)
            .take_while(|(old, new)| old == new)
            .count();
        let end = old[start..]
            .iter()
            .rev()
            .zip(new[start..].iter().rev())
            .take_while(|(old, new)| old == new)
            .count();
        let old = &old[start..old.len() - end];
        let new = &new[start..new.len() - end];
        let bare = |lines: &[&[u8]]| lines.iter().map(without_spaces).collect::<Vec<_>>();
        let mut hunks = Vec::new();
        for (tag, removed, added) in compare(&bare(old), &bare(new)) {
            if tag != DiffTag::Equal {
                let added = new[added].iter().map(|line| digest(line)).collect();
                hunks.push(Hunk {
                    removed: start + removed.start..start + removed.end,
                    added,
                    is_spacing: false,
                });
                continue;
            }
            for (from, to) in removed
                .zip(added)
                .filter(|&(from, to)| old[from] != new[to])
            {
                let removed = start + from..start + from + 1;
                hunks.push(Hunk {
                    removed,
                    added: vec![digest(new[to])],
                    is_spacing: true,
                });
            }
        }
        Edit(hunks)
    }

    /// `now` without this edit of `before`. `None` if someone has worked on the same lines since.
    pub fn take_back(&self, before: &[u8], now: &[u8]) -> Option<Vec<u8>> {
        let old = lines(before);
        let (after, places) = self.replay(&old)?;
        let merge = Merge::new(&after, lines(now));
        let mut result: Vec<&[u8]> = Vec::new();
        let mut done = 0;
        for (hunk, place) in self.0.iter().zip(places) {
            match merge.undo(&after[place.clone()], place, &old[hunk.removed.clone()]) {
                Some((range, restored)) if range.start >= done => {
                    result.extend(&merge.now[done..range.start]);
                    result.extend(restored);
                    done = range.end;
                }
                _ if hunk.is_spacing => {}
                _ => return None,
            }
        }
        result.extend(&merge.now[done..]);
        let mut text = Vec::new();
        for line in result {
            if text.last().is_some_and(|&last| last != b'\n') {
                text.push(b'\n');
            }
            text.extend(line);
        }
        Some(text)
    }

    /// The digests of the lines as the change left them, and where each hunk's are among them.
    fn replay(&self, old: &[&[u8]]) -> Option<(Vec<u64>, Vec<Range<usize>>)> {
        let mut after = Vec::new();
        let mut places = Vec::new();
        let mut done = 0;
        for hunk in &self.0 {
            after.extend(
                old.get(done..hunk.removed.start)?
                    .iter()
                    .map(|line| digest(line)),
            );
            places.push(after.len()..after.len() + hunk.added.len());
            after.extend(&hunk.added);
            done = hunk.removed.end;
        }
        after.extend(old.get(done..)?.iter().map(|line| digest(line)));
        Some((after, places))
    }
}

/// The text as it is now, lined up with the text as the change left it.
struct Merge<'a> {
    now: Vec<&'a [u8]>,
    digests: Vec<u64>,
    /// For each line that the change left: where it is now, if it is still there.
    moved_to: Vec<Option<usize>>,
    /// For each line of `now`: whether it came later.
    is_later: Vec<bool>,
}

/// Lines of the present text, and what takes their place.
type Replacement<'a> = (Range<usize>, Vec<&'a [u8]>);

impl<'a> Merge<'a> {
    fn new(after: &[u64], now: Vec<&'a [u8]>) -> Merge<'a> {
        let digests: Vec<u64> = now.iter().map(|line| digest(line)).collect();
        let mut moved_to = vec![None; after.len()];
        let mut is_later = vec![true; now.len()];
        for (_, left, present) in compare(after, &digests)
            .into_iter()
            .filter(|(tag, ..)| *tag == DiffTag::Equal)
        {
            for (from, to) in left.zip(present) {
                moved_to[from] = Some(to);
                is_later[to] = false;
            }
        }
        Merge {
            now,
            digests,
            moved_to,
            is_later,
        }
    }

    /// Takes back one hunk, which put `added` at `place` where `removed` had been.
    fn undo(
        &self,
        added: &[u64],
        place: Range<usize>,
        removed: &[&'a [u8]],
    ) -> Option<Replacement<'a>> {
        let gap = self.gap(&place);
        let old_digests: Vec<u64> = removed.iter().map(|line| digest(line)).collect();
        if let Some(found) = self.find(added, &place) {
            if self.is_set_again(removed, &found) {
                return None;
            }
            let mut restored = removed.to_vec();
            restored.extend(self.header_in_use(&found, removed));
            return Some((found, restored));
        }
        let is_moved = |index: usize| {
            self.is_later[index]
                && !is_blank(self.now[index])
                && added.contains(&self.digests[index])
        };
        if (0..self.now.len()).any(is_moved) {
            if !removed.is_empty() {
                return None;
            }
            return self.find_moved(added).map(|found| (found, Vec::new()));
        }
        let is_undone = match removed {
            [] => gap.is_empty(),
            _ => self.digests[gap.clone()]
                .windows(removed.len())
                .any(|lines| lines == old_digests),
        };
        if is_undone && self.moved_to[place.clone()].iter().all(Option::is_none) {
            return Some((gap.end..gap.end, Vec::new()));
        } else if !added.is_empty() || self.is_set_again(removed, &gap) {
            return None;
        }
        // The lines just above may have been rewritten, and then their new forms are in the gap.
        let rewritten = self.moved_to[..place.start]
            .iter()
            .rev()
            .take_while(|index| index.is_none())
            .count();
        let mut at = gap.end.min(gap.start + rewritten);
        // Later lines stay in the section that they were written in.
        if removed.iter().any(|line| is_header(line)) {
            at = (at..gap.end)
                .find(|&index| is_header(self.now[index]))
                .unwrap_or(gap.end);
        }
        Some((at..at, removed.to_vec()))
    }

    /// All that now lies between the nearest lines on either side of `place` that are still there.
    fn gap(&self, place: &Range<usize>) -> Range<usize> {
        let start = self.moved_to[..place.start]
            .iter()
            .flatten()
            .next_back()
            .map_or(0, |above| above + 1);
        start
            ..self.moved_to[place.end..]
                .iter()
                .flatten()
                .next()
                .copied()
                .unwrap_or(self.now.len())
    }

    /// Where the added lines are now, if they are whole. Any of them may tell, since blank lines all look alike.
    fn find(&self, added: &[u64], place: &Range<usize>) -> Option<Range<usize>> {
        let moved = self.moved_to[place.clone()].iter().enumerate();
        let mut starts = moved.filter_map(|(offset, index)| (*index)?.checked_sub(offset));
        let start = starts.find(|&start| self.digests[start..].starts_with(added))?;
        Some(start..start + added.len())
    }

    /// Where the added lines are, if someone has moved them as a whole. In another section they would mean another thing.
    fn find_moved(&self, added: &[u64]) -> Option<Range<usize>> {
        if self.now.iter().any(|line| is_header(line)) {
            return None;
        }
        let mut places =
            (0..=self.now.len().checked_sub(added.len())?).map(|start| start..start + added.len());
        places.find(|place| {
            self.digests[place.clone()] == *added
                && self.is_later[place.clone()].iter().all(|later| *later)
        })
    }

    /// Whether a later line of the same section sets what a removed line did. The old one could overrule it.
    fn is_set_again(&self, removed: &[&[u8]], place: &Range<usize>) -> bool {
        let keys: HashSet<&str> = removed
            .iter()
            .take_while(|line| !is_header(line))
            .filter_map(|line| key(line))
            .collect();
        let above = (0..place.start)
            .rev()
            .take_while(|&index| !is_header(self.now[index]));
        let below = (place.start..self.now.len()).take_while(|&index| !is_header(self.now[index]));
        above.chain(below).any(|index| {
            self.is_later[index] && key(self.now[index]).is_some_and(|key| keys.contains(key))
        })
    }

    /// The header that the hunk added, if later lines stand under it. Without it they would join another section.
    fn header_in_use(&self, found: &Range<usize>, removed: &[&[u8]]) -> Option<&'a [u8]> {
        let header = self.now[found.clone()]
            .iter()
            .rfind(|line| is_header(line))?;
        let mut below =
            (found.end..self.now.len()).take_while(|&index| !is_header(self.now[index]));
        let is_used = below.any(|index| self.is_later[index] && !is_blank(self.now[index]));
        (is_used && !removed.iter().any(|line| is_header(line))).then_some(header)
    }
}

#[cfg(test)]
mod tests {
    use super::Edit;

    fn take_back(before: &str, after: &str, now: &str) -> Option<String> {
        let [before, after, now] =
            [before, after, now].map(|text| text.replace('|', "\n").into_bytes());
        let text = Edit::between(&before, &after).take_back(&before, &now)?;
        Some(String::from_utf8(text).unwrap().replace('\n', "|"))
    }

    #[test]
    fn later_lines_stay() {
        for (before, after, now, wanted) in [
            ("a|", "a|own|", "a|own|later|", "a|later|"),
            ("a", "a|own|", "a|own|later|", "a|later|"),
            ("", "own|", "later|own|", "later|"),
            ("a|k=1|b|", "a|k=2|b|", "A|k=2|B|", "A|k=1|B|"),
            ("a|gone|b|", "a|b|", "a|later|b|", "a|gone|later|b|"),
            ("a|gone|b|", "a|b|", "A|b|", "A|gone|b|"),
            ("a|gone|b|", "a|b|", "a|gone|b|c|", "a|gone|b|c|"),
            ("a|", "a|own|", "later|a|", "later|a|"),
            ("b|c|d|", "b|c|d|a|", "a|b|c|d|", "b|c|d|"),
            ("a = 1|b = 2|", "a=1|b=2|c=3|", "a=9|b=2|c=3|", "a=9|b = 2|"),
            (
                "[a]|x=1|",
                "[a]|x=1|[b]|own=1|",
                "[a]|x=1|[b]|own=1|later=1|",
                "[a]|x=1|[b]|later=1|",
            ),
            (
                "[a]|x=1|[b]|y=1|",
                "[a]|x=1|",
                "[a]|x=1|y=2|",
                "[a]|x=1|y=2|[b]|y=1|",
            ),
            (
                "[a]|x=1|[b]|",
                "[a]|[b]|",
                "[a]|[b]|x=2|",
                "[a]|x=1|[b]|x=2|",
            ),
            (
                "top||end|",
                "top||own||end|",
                "top||own||later||end|",
                "top||later||end|",
            ),
        ] {
            assert_eq!(
                take_back(before, after, now).as_deref(),
                Some(wanted),
                "{before} {after} {now}"
            );
        }
    }

    #[test]
    fn work_on_the_same_lines_is_left_alone() {
        for (before, after, now) in [
            ("k=1|", "k=2|", "k=3|"),
            ("AllowUsers a b|x|", "x|", "x|AllowUsers c d|"),
            ("k: 1|x|", "x|", "x|k: 2|"),
            ("b|c|d|f|", "b|c|d|f|a|e|", "a|b|c|d|e|f|"),
            ("a|", "a|k=2|", "a|k=3|"),
            ("a|", "a|begin|end|", "a|begin|later|end|"),
            ("PermitRootLogin yes|a|", "a|", "a|PermitRootLogin no|"),
            ("a|k=1|b|", "a|k=2|b|", "a|b|"),
        ] {
            assert_eq!(
                take_back(before, after, now),
                None,
                "{before} {after} {now}"
            );
        }
    }
}
