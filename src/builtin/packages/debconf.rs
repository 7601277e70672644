use super::locks;
use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.debconf",
    "Answers a question of a Debian package, or lists its answers.",
    Params,
    run
)
.rules(&[Rule::Together(&["question", "vtype", "value"])]);

params! {
    struct Params<'a> {
        /// The package.
        name: &'a str => aliases(&["pkg"]),
        /// The question.
        question: Option<&'a str> => aliases(&["selection", "setting"]),
        /// The answer; for `multiselect`, also a list.
        value: Option<&'a Value> => aliases(&["answer"]),
        /// The question's type.
        vtype: Option<&'a str>
            => choices(&["boolean", "error", "multiselect", "note", "password", "seen", "select", "string", "text", "title"]),
        /// Leave the question marked as not yet asked.
        unseen: bool = "false",
    }
}

const ANSWERS: &str = "/var/cache/debconf/config.dat";
const TEMPLATES: &str = "/var/cache/debconf/templates.dat";
const PASSWORDS: &str = "/var/cache/debconf/passwords.dat";

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let package = args.name;
    let kind = args.vtype.unwrap_or_default();
    let Some((question, value)) = args.question.zip(args.value) else {
        return Ok(Outcome::new()
            .with("current", shown_answers(cx, package)?)
            .with("msg", ""));
    };
    let answer = match value.as_list() {
        Some(items) if kind == "multiselect" => {
            let items = items.iter().map(Value::as_str).collect::<Option<Vec<_>>>();
            let mut items = items.ok_or_else(|| {
                Error::new("Invalid value provided for 'multiselect': each item must be text")
            })?;
            items.sort_unstable();
            items.join(", ")
        }
        _ if kind == "boolean" => value.text().to_lowercase(),
        _ => value.text().into(),
    };
    if [package, question, answer.trim_end()]
        .iter()
        .any(|text| text.contains('\n'))
    {
        bail!("an answer cannot have a line break, which would start another");
    }
    let is_password = kind == "password";
    let stored = stored_answer(
        cx.host,
        if is_password { PASSWORDS } else { ANSWERS },
        package,
        question,
    )?;
    // debconf's programs are slow, but only they know the defaults.
    let is_settled = stored.as_deref() == Some(answer.trim_end());
    let current = if is_settled && !cx.is_result_read {
        Map::new()
    } else {
        shown_answers(cx, package)?
    };
    let previous = if is_password {
        stored
    } else {
        current.get(question).map(|answer| answer.text().into())
    };
    if is_settled || previous.as_ref() == Some(&answer) {
        return Ok(Outcome::new().with("current", current).with("msg", ""));
    }
    if !is_password {
        cx.gate.show(
            question,
            &format!("{}\n", previous.as_deref().unwrap_or_default()),
            &format!("{answer}\n"),
        );
    }
    let set = Command::new("debconf-set-selections")
        .flag("-u", args.unseen)
        .stdin(format!("{package} {question} {kind} {answer}\n"));
    let undo = reversal(
        cx.host,
        if is_password { PASSWORDS } else { ANSWERS },
        package,
        question,
    )?;
    cx.gate
        .run(set, undo)
        .map_err(|error| error.secret_if(is_password))?;
    let entry = |answer: String| map! { question => Value::from(answer).secret_if(is_password) };
    Ok(Outcome::new()
        .with("current", entry(answer))
        .with("previous", entry(previous.unwrap_or_default()))
        .with("msg", ""))
}

/// The question's paragraph in one of debconf's databases.
struct Entry(String);

impl Entry {
    fn read(host: &Host, database: &str, question: &str) -> Result<Option<Entry>> {
        let text = host.read_text(database)?.unwrap_or_default();
        let head = format!("Name: {question}\n");
        Ok(text
            .split("\n\n")
            .find(|entry| entry.starts_with(&head))
            .map(|entry| Entry(entry.into())))
    }

    fn field(&self, name: &str) -> Option<&str> {
        self.0
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    fn lists(&self, field: &str, item: &str) -> bool {
        self.field(field)
            .is_some_and(|items| items.split(", ").any(|known| known == item))
    }
}

fn stored_answer(
    host: &Host,
    database: &str,
    package: &str,
    question: &str,
) -> Result<Option<String>> {
    let entry =
        Entry::read(host, database, question)?.filter(|entry| entry.lists("Owners", package));
    Ok(entry.and_then(|entry| entry.field("Value").map(String::from)))
}

/// Gives the one question its old answer, in debconf's own protocol.
fn reversal(host: &Host, database: &str, package: &str, question: &str) -> Result<Reversal> {
    let entry = Entry::read(host, database, question)?;
    let mut steps = String::new();
    if let Some(entry) = &entry {
        steps += &match entry.field("Value") {
            Some(answer) => format!("SET {question} {answer}\n"),
            None => format!("RESET {question}\n"),
        };
        steps += &format!("FSET {question} seen {}\n", entry.lists("Flags", "seen"));
    }
    if !entry.is_some_and(|entry| entry.lists("Owners", package)) {
        steps += &format!("UNREGISTER {question}\n");
    }
    let answer = Probe::file(database).matching(r"^Name: {}\n(?:.+\n)*?(Value:.*)", &[question]);
    let back = Command::of(["debconf-communicate", "--", package]).stdin(steps);
    Ok(Reversal::setting(
        format!("the answer to {question}"),
        answer,
        back,
    ))
}

fn shown_answers(cx: &Context, package: &str) -> Result<Map> {
    locks::wait(cx, &[ANSWERS, PASSWORDS, TEMPLATES], locks::PATIENCE)?;
    let listing = cx
        .host
        .probe(Command::of(["debconf-show", "--", package]).untranslated())?
        .checked()?
        .out();
    let answers = listing
        .lines()
        .filter_map(|line| line.trim_start_matches(['*', ' ']).split_once(':'));
    Ok(answers
        .map(|(question, answer)| (question, answer.trim()))
        .collect())
}
