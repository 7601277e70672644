//! Permissions as `mode:` takes them: `0644`, `"644"` or `u=rwX,go-w`.

use crate::value::{Data, Error, Result, Value};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mode {
    Exact(u32),
    Symbolic(Vec<Clause>),
}

/// One operator, with whom it concerns and what it grants: `go-w`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Clause {
    /// The bits that the named classes own; `None` when none is named, and the umask decides.
    who: Option<u32>,
    operator: char,
    rights: String,
}

impl Mode {
    pub fn parse(value: &Value) -> Result<Mode> {
        let text = value.text();
        let exact = match value.data() {
            Data::Int(number) => u32::try_from(*number).ok(),
            _ => u32::from_str_radix(text.trim().trim_start_matches("0o"), 8).ok(),
        };
        let mode = match exact {
            Some(bits) => (bits <= 0o7777).then_some(Mode::Exact(bits)),
            None => text
                .split(',')
                .map(clauses)
                .collect::<Option<Vec<_>>>()
                .map(|clauses| Mode::Symbolic(clauses.concat())),
        };
        mode.ok_or_else(|| {
            let error = Error::new("mode must be in octal or symbolic form").at(value.origin());
            error
                .with(
                    "details",
                    format!("bad symbolic permission for mode: {text}"),
                )
                .hint("write it as '0644' or as 'u=rw,go=r'")
        })
    }

    /// What to say of `mode: 644`, which YAML reads as a decimal number.
    pub fn doubt(value: &Value) -> Option<String> {
        let is_usual = |bits: u32| {
            let [user, group, others] = [bits >> 6 & 7, bits >> 3 & 7, bits & 7];
            user >= 4
                && group & !user == 0
                && others & !group == 0
                && ![2, 3].contains(&group)
                && bits != 0o764
        };
        let actual = u32::try_from(value.as_int()?).ok()?;
        let meant = u32::from_str_radix(&actual.to_string(), 8).ok()?;
        (is_usual(meant) && !is_usual(actual)).then(|| format!("this mode is {actual:04o}, which is unusual; if it was written as {actual}, that is a decimal number, so write '{meant:04o}'"))
    }

    /// The permission bits of a file that has `current` ones now.
    pub fn applied_to(&self, current: u32, is_directory: bool, umask: u32) -> u32 {
        match self {
            Mode::Exact(bits) => *bits,
            Mode::Symbolic(clauses) => clauses.iter().fold(current, |mode, clause| {
                clause.applied_to(mode, is_directory, umask)
            }),
        }
    }
}

fn clauses(text: &str) -> Option<Vec<Clause>> {
    const OPERATORS: [char; 3] = ['+', '-', '='];
    let (who, actions) = text.split_at(text.find(OPERATORS)?);
    if who.len() > 1 && who.contains('a') {
        return None;
    }
    let classes = who.chars().map(|class| {
        [0o4700, 0o2070, 0o1007, 0o7777]
            .get("ugoa".find(class)?)
            .copied()
    });
    let who = classes
        .collect::<Option<Vec<u32>>>()?
        .into_iter()
        .reduce(|all, class| all | class);
    let operators = actions.chars().filter(|letter| OPERATORS.contains(letter));
    let clause = |(operator, rights): (char, &str)| {
        rights
            .chars()
            .all(|right| "rwxXstugo".contains(right))
            .then(|| Clause {
                who,
                operator,
                rights: rights.into(),
            })
    };
    operators
        .zip(actions.split(OPERATORS).skip(1))
        .map(clause)
        .collect()
}

impl Clause {
    fn applied_to(&self, mode: u32, is_directory: bool, umask: u32) -> u32 {
        let bits = |right| match right {
            'r' => 0o444,
            'w' => 0o222,
            'x' => 0o111,
            'X' if is_directory || mode & 0o111 != 0 => 0o111,
            's' => 0o6000,
            't' => 0o1000,
            'u' => (mode >> 6 & 7) * 0o111,
            'g' => (mode >> 3 & 7) * 0o111,
            'o' => (mode & 7) * 0o111,
            _ => 0,
        };
        let granted = self.rights.chars().fold(0, |all, right| all | bits(right))
            & self.who.unwrap_or(!umask);
        match self.operator {
            '+' => mode | granted,
            '-' => mode & !granted,
            _ => mode & !self.who.unwrap_or(0o7777) | granted,
        }
    }
}
