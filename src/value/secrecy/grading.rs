//! Which grade a decrypted value has, by its name and its form.

use super::Grade;
use crate::value::{Data, Map, Value, has_template_syntax};

/// A name with one of these words always means a credential.
const CREDENTIAL_WORDS: &str = "apikey bindpw credential creds dsn key otp pass passcode passphrase passwd password pin privkey \
    psk pw pwd salt secret seed token";
/// These count inside a longer word too, as in `rootpassword`.
const CREDENTIAL_STEMS: [&str; 5] = ["passw", "passphrase", "secret", "token", "apikey"];

/// A name whose last word is one of these means a plain setting.
const SETTING_WORDS: &str = "action addr address age alias algorithm allow arch architecture args backend backlog bind branch buffer \
    cache channel charset cidr cipher class cluster collation command comment component compression conf config connection count \
    daemon database datadir day db default delay deny depth desc description dest device dir directory disabled distribution \
    domain driver duration edition email enable enabled encoding endpoint engine env environment expire extension facility family \
    file filename flag folder format fqdn fsync frequency gateway gid group handler home host hostname hour include index interface \
    interval ip kex label lang language length level library limit listen locale location log mac max memory method min minute \
    mode module mount name nameserver namespace net netmask network option owner package param path period permission \
    pidfile pkg plugin policy pool port prefix priority process profile protocol provider proxy realm region release repo \
    repository retention retries role root runlevel schedule schema scheme server service shell site size socket source src state \
    strategy subnet suffix tag target template threshold time timeout timezone title ttl type tz uid umask unit upstream uri url \
    user username verbosity vhost weight worker zone";

const PUBLIC_WORDS: &str = "checksum commit digest fingerprint revision sha version";

/// These count at the end of a longer word too, as in `dbfilename`.
const SETTING_ENDINGS: [&str; 9] = [
    "file", "level", "mode", "name", "path", "repo", "size", "timeout", "type",
];

const SWITCHES: [&str; 6] = ["false", "no", "off", "on", "true", "yes"];

/// Values that are settings under any name.
const SETTING_VALUES: &str = "absent all any auto critical debug default disabled enabled error false info latest localhost no none \
    notice off on present reloaded restarted root started stopped true warn warning yes";

fn is_listed(list: &str, word: &str) -> bool {
    let forms = [Some(word), word.strip_suffix('s'), word.strip_suffix("es")];
    list.split_ascii_whitespace()
        .any(|known| forms.contains(&Some(known)))
}

/// What a variable's name says of its value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Naming {
    /// A version, a checksum or a public key: it looks random, and is no secret.
    Public,
    Setting,
    #[default]
    Unknown,
    /// `token_ttl` or `ssl_key_path`: a setting if it has the form of one.
    AboutCredential,
    Credential,
}

impl Naming {
    pub fn of(name: &str) -> Naming {
        let mut spaced = String::new();
        for (index, letter) in name.char_indices() {
            if letter.is_uppercase() && name[..index].ends_with(char::is_lowercase) {
                spaced.push(' ');
            }
            spaced.extend(letter.to_lowercase());
        }
        let words: Vec<&str> = spaced
            .split(|letter: char| !letter.is_alphabetic())
            // A list is whatever it is a list of.
            .filter(|word| !matches!(*word, "" | "list" | "lists"))
            .collect();
        let is_credential = |word: &&str| {
            is_listed(CREDENTIAL_WORDS, word)
                || CREDENTIAL_STEMS.iter().any(|stem| word.contains(stem))
        };
        let last = words.last().copied().unwrap_or_default();
        let is_setting =
            is_listed(SETTING_WORDS, last) || SETTING_ENDINGS.iter().any(|end| last.ends_with(end));
        if words.ends_with(&["public", "key"]) || last == "pubkey" {
            Naming::Public
        } else if words.iter().any(is_credential) {
            if is_setting && !is_credential(&last) {
                Naming::AboutCredential
            } else {
                Naming::Credential
            }
        } else if is_listed(PUBLIC_WORDS, last) {
            Naming::Public
        } else if is_setting {
            Naming::Setting
        } else {
            Naming::Unknown
        }
    }

    /// That of an entry of a map that has this naming.
    pub fn entry(self, key: &Value) -> Naming {
        match Naming::of(&key.text()) {
            own if self != Naming::Credential => own,
            Naming::Public | Naming::Setting | Naming::AboutCredential => Naming::AboutCredential,
            Naming::Unknown | Naming::Credential => Naming::Credential,
        }
    }

    /// The grade of a value that is neither a list nor a map. `None` if it has nothing to hide.
    pub fn grade(self, value: &Value) -> Option<Grade> {
        let text = match value.data() {
            Data::Null | Data::Sealed(_) => return None,
            Data::Bool(_) => return Some(Grade::Setting),
            _ => value.text(),
        };
        let text = text.trim();
        match self {
            _ if text.is_empty() => None,
            // `server_tokens: "on"` is a boolean in all but type.
            _ if SWITCHES.contains(&&*text.to_lowercase()) => Some(Grade::Setting),
            Naming::Credential => Some(Grade::Credential),
            // It only names other variables, which have grades of their own.
            _ if is_bare_expression(text) => None,
            Naming::Public if !text.contains("PRIVATE KEY") && !has_login(text) => {
                Some(Grade::Setting)
            }
            _ if hides_credential(text) => Some(Grade::Credential),
            Naming::Public | Naming::Setting => Some(Grade::Setting),
            Naming::AboutCredential if has_form_of_setting(text) || text.contains("://") => {
                Some(Grade::Setting)
            }
            Naming::AboutCredential => Some(Grade::Credential),
            Naming::Unknown if has_form_of_setting(text) => Some(Grade::Setting),
            Naming::Unknown => Some(Grade::Credential),
        }
    }
}

fn is_bare_expression(text: &str) -> bool {
    let inside = text
        .strip_prefix("{{")
        .and_then(|rest| rest.strip_suffix("}}"));
    inside.is_some_and(|inside| !has_template_syntax(inside) && !inside.contains(['"', '\'']))
}

/// A small number, perhaps with a unit or in a range; a common word for a state; an absolute path; an address.
fn has_form_of_setting(text: &str) -> bool {
    let is_quantity = |part: &str| {
        let digits = part
            .trim_start_matches('-')
            .trim_end_matches(|letter: char| letter.is_ascii_alphabetic() || letter == '%');
        digits.parse::<f64>().is_ok_and(|number| number <= 65_536.0)
            && part.len() - digits.len() <= 3
            && digits.len() <= 6
    };
    let is_path = text.starts_with('/')
        && text
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || "/._-*".contains(letter))
        && !text
            .split('/')
            .any(|part| looks_random(part, 8) && part.contains(char::is_uppercase));
    text.split([' ', ':']).all(is_quantity)
        || is_listed(SETTING_VALUES, &text.to_lowercase())
        || is_path
        || text
            .split('/')
            .next()
            .is_some_and(|address| address.parse::<std::net::IpAddr>().is_ok())
}

/// A long run of letters and digits, mixed as no word is.
pub(super) fn looks_random(word: &str, shortest: usize) -> bool {
    let has = |is_kind: fn(&u8) -> bool| word.as_bytes().iter().any(is_kind);
    let humps = word
        .as_bytes()
        .windows(2)
        .filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
        .count();
    word.len() >= shortest
        && (has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic) || humps >= 5)
}

/// Whether text that is named as a setting has a credential in it all the same, as a URL or a config file may.
fn hides_credential(text: &str) -> bool {
    has_login(text)
        || text.contains("PRIVATE KEY")
        || assigned_credentials(text).next().is_some()
        || text
            .split(|letter: char| !letter.is_ascii_alphanumeric())
            .any(|word| looks_random(word, 20))
}

/// `user:password@host`, however the password is written; `--password WORD`; and MySQL's `-pWORD`.
fn has_login(text: &str) -> bool {
    text.split_whitespace().any(|word| {
        let login = word.rsplit_once('@').map_or("", |(before, _)| before);
        login.contains(':') && !login.ends_with("://git") && !login.starts_with("mailto:")
            || word
                .strip_prefix("--")
                .is_some_and(|flag| Naming::of(flag) == Naming::Credential)
            || word.strip_prefix("-p").is_some_and(|rest| rest.len() >= 4)
    })
}

/// The values of `password = VALUE`, `token: VALUE` and `?key=VALUE`.
pub(super) fn assigned_credentials(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\n', '&', '?', ';', ',']).filter_map(|part| {
        let (name, value) = part.split_once(['=', ':'])?;
        let name = name.trim().rsplit([' ', '\t']).next()?;
        let value = value.split_whitespace().next()?.trim_matches(['"', '\'']);
        let is_literal =
            !value.is_empty() && !value.starts_with("{{") && !has_form_of_setting(value);
        (Naming::of(name) == Naming::Credential && is_literal).then_some(value)
    })
}

/// Marks all of a decrypted file of variables, and registers its credentials. The variables' own names stay readable.
pub fn grade_decrypted(value: Value, naming: Naming, is_top: bool) -> Value {
    let origin = value.origin();
    match value.data() {
        Data::List(items) => items
            .iter()
            .map(|item| grade_decrypted(item.clone(), naming, false))
            .collect::<Value>()
            .at(origin),
        Data::Map(map) => {
            let entry = |(key, item): (&Value, &Value)| {
                let grade = if is_top {
                    None
                } else {
                    grade_of_key(&key.text(), naming)
                };
                let key = grade.map_or(key.clone(), |grade| key.clone().marked(grade));
                let item = grade_decrypted(item.clone(), naming.entry(&key), false);
                (key, item)
            };
            Value::from(map.iter().map(entry).collect::<Map>()).at(origin)
        }
        _ => match naming.grade(&value) {
            Some(Grade::Credential) if naming < Naming::AboutCredential => {
                value.marked_as_presumed_credential()
            }
            Some(grade) => value.marked(grade),
            None => value,
        },
    }
}

/// Most keys name a field. But a map of tokens may have the tokens as its keys.
fn grade_of_key(key: &str, of_map: Naming) -> Option<Grade> {
    let is_name = key.len() < 16
        && key
            .chars()
            .all(|letter| letter.is_ascii_lowercase() || letter == '_');
    match of_map {
        _ if key
            .split(|letter: char| !letter.is_ascii_alphanumeric())
            .any(|word| looks_random(word, 12)) =>
        {
            Some(Grade::Credential)
        }
        Naming::Credential if Naming::of(key) != Naming::Unknown && !key.contains('-') => None,
        Naming::Credential if is_name => Some(Grade::Setting),
        Naming::Credential => Some(Grade::Credential),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_named_by_what_it_holds() {
        assert_eq!(Naming::of("user_list"), Naming::Setting);
        assert_eq!(Naming::of("token_list"), Naming::Credential);
        assert_eq!(Naming::of("list"), Naming::Unknown);
    }

    #[test]
    fn a_value_is_a_credential_unless_it_is_evidently_a_setting() {
        let grade = |name: &str, text: &str| Naming::of(name).grade(&text.into());
        for (name, text) in [
            ("http_port", "8081"),
            ("site_name", "shop"),
            ("dbHost", "db1.example.com"),
            ("vault_db_user", "postgres"),
            ("mirror_url", "https://mirror.example.com/debian"),
            ("workers_per_core", "4"),
            ("sendfile", "on"),
            ("token_ttl", "3600"),
            ("key_buffer_size", "256M"),
            ("ssl_key_path", "/etc/ssl/MySite.key"),
            ("apt_key_url", "https://example.com/key.asc"),
            ("app_version", "3f2a9c0e1b7d4a6f8e5c2b1a0d9f8e7c6b5a4d3e"),
            (
                "deploy_public_key",
                "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGd4",
            ),
            ("server_tokens", "off"),
            ("dbfilename", "dump.rdb"),
            ("anything", "/etc/nginx/conf.d"),
            ("anything", "10.0.0.0/8"),
            ("anything", "64m"),
        ] {
            assert_eq!(grade(name, text), Some(Grade::Setting), "{name}: {text}");
        }
        for (name, text) in [
            ("mysql_args", "-u root -pHunterTwo"),
            ("backup_command", "restic --password hunter backup"),
            ("smtp_login", "bob:hunter"),
            ("jdbc_url", "jdbc:oracle:thin:scott/hunter@db:1521/x"),
            ("hook_url", "https://short@example.com/x"),
            ("db_url", "postgres://app:pa/ss#word@db/app"),
            ("password_file", "hunter2"),
            ("db_password", "22"),
            ("rootpassword", "root"),
            ("password_user", "ann"),
            ("apiKeys", "abc"),
            ("anything", "swordfish"),
            ("anything", "481516234299"),
            ("db_url", "postgres://app:swordfish@db/app"),
            (
                "hook_url",
                "https://hooks.example.com/T0001/B0002/a1B2c3D4e5F6g7H8i9J0k1L2",
            ),
            ("client_config", "[client]\npassword = swordfish\n"),
        ] {
            assert_eq!(grade(name, text), Some(Grade::Credential), "{name}: {text}");
        }
        assert_eq!(
            [grade("db_password", ""), grade("alias", "{{ other }}")],
            [None, None]
        );
    }
}
