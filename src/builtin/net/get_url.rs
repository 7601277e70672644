use std::time::Instant;

use super::request;
use super::request::HttpParams;
use crate::builtin::files::without_login;
use crate::module::prelude::*;
use crate::system::Algorithm;
use crate::system::http::Request;

pub static MODULE: Module = module!("ansible.builtin.get_url", "Downloads a file.", Params, run)
    .notes(request::NOTES)
    .networked();

params! {
    struct Params<'a> {
        /// The file to write, or a folder to put it in.
        dest: &'a Path,
        /// `ALGORITHM:DIGEST`, or `ALGORITHM:URL` of a list of digests. A file that has it is not
        /// fetched again.
        checksum: &'a str = "",
        /// Seconds to wait for the server, each time.
        timeout: i64 = "10",
        /// A folder for the download, until it is whole.
        tmp_dest: Option<&'a Path>,
        /// Keep a dated copy of the old file beside it.
        backup: bool = "false",
        ..http: HttpParams,
        ..file: FileParams,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let start = Instant::now();
    let url = without_login(args.http.url);
    let outcome = download(args, cx).map_err(|error| {
        error
            .with("url", &url)
            .with("dest", args.dest)
            .with("elapsed", start.elapsed().as_secs())
    })?;
    Ok(outcome
        .with("url", url)
        .with("elapsed", start.elapsed().as_secs()))
}

fn download(args: &Params, cx: &Context) -> Result<Outcome> {
    let host = cx.host;
    let dest = args.dest;
    let mut request = request::of_task(&args.http, args.timeout)?;
    let checksum = checksum(args, cx, &request)?;
    let kept = |message: &str| {
        cx.gate.keep(dest, &args.file.attributes()?)?;
        Ok(Outcome::from(file_params::describe(host, dest)?)
            .with("dest", dest)
            .with("msg", message))
    };
    match &checksum {
        _ if args.http.force => {}
        Some((algorithm, digest))
            if host.is_file(dest) && host.hash(dest, *algorithm)? == *digest =>
        {
            return kept("file already exists");
        }
        Some(_) => {}
        None => request = request::unless_older(request, host, dest)?,
    }
    let reply = host
        .fetch(request)
        .map_err(|error| error.context("Request failed").with("status_code", -1))?;
    let status = u32::from(reply.head.status);
    if status == 304 {
        return kept(&reply.head.complaint())
            .map(|outcome: Outcome| outcome.with("status_code", status));
    }
    let reply = reply.checked().map_err(|error| {
        error
            .clone()
            .context("Request failed")
            .with("response", error.to_value())
            .with("status_code", status)
    })?;
    let dest = request::destination(host, dest, &reply);
    let scratch = args.tmp_dest.map_or_else(
        || cx.gate.scratch_for_large_files(),
        |folder| cx.gate.scratch_in(folder),
    )?;
    let file = scratch
        .spool("download", reply)
        .map_err(|error| error.context("the download broke off"))?;
    if let Some((algorithm, expected)) = checksum
        && let found = host.hash(&file, algorithm)?
        && found != expected
    {
        bail!(
            "The checksum for {} did not match {expected}; it was {found}.",
            dest.display()
        );
    }
    let content = Content::File(host, &file);
    let mut outcome = Outcome::new()
        .with("msg", format!("OK ({} bytes)", content.size()?))
        .with("status_code", status)
        .with("src", &file);
    if cx.is_result_read {
        outcome = outcome
            .with("checksum_src", content.checksum(Algorithm::Sha1)?)
            .with("md5sum", content.checksum(Algorithm::Md5)?);
        outcome = outcome.with("checksum_dest", host.hash(&dest, Algorithm::Sha1).ok());
    }
    let written = cx.gate.write(&Write {
        backup: args.backup,
        ..args.file.write(&dest, content)?
    })?;
    Ok(outcome
        .with_all(file_params::describe(host, &dest)?)
        .with("dest", dest)
        .with_some("backup_file", written.backup))
}

fn checksum(args: &Params, cx: &Context, request: &Request) -> Result<Option<(Algorithm, String)>> {
    let given = args.checksum;
    if given.is_empty() {
        return Ok(None);
    }
    let Some((name, digest)) = given.split_once(':') else {
        bail!("The checksum parameter has to be in format <algorithm>:<checksum>")
    };
    let Some(algorithm) = Algorithm::named(&name.to_lowercase()) else {
        bail!(
            "Could not hash with algorithm '{name}': it is not one of md5, sha1, sha224, sha256, sha384, sha512"
        )
    };
    let digest = if digest.contains("://") {
        let list = cx
            .host
            .fetch(Request {
                url: digest.into(),
                ..request.clone()
            })
            .and_then(|reply| reply.checked()?.bytes(16 << 20));
        let list = list.map_err(|error| error.context("cannot fetch the checksum"))?;
        let file = request
            .url
            .split(['?', '#'])
            .next()
            .and_then(|url| url.rsplit('/').next())
            .unwrap_or_default();
        listed(&String::from_utf8_lossy(&list), file).ok_or_else(|| {
            Error::new(format!(
                "Unable to find a checksum for file '{file}' in the list"
            ))
        })?
    } else {
        digest.into()
    };
    let digest = digest
        .to_lowercase()
        .replace(|letter: char| !letter.is_alphanumeric(), "");
    if hex::decode(&digest).is_err() || digest.is_empty() {
        bail!("The checksum format is invalid");
    }
    Ok(Some((algorithm, digest)))
}

/// Reads what `sha256sum` writes, with or without `--tag`, or a digest alone.
fn listed(list: &str, file: &str) -> Option<String> {
    let is_file = |name: &str| name.trim_start_matches('*').trim_start_matches("./") == file;
    list.lines().find_map(
        |line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [digest] if list.trim() == digest => Some(digest.into()),
            [_, name, "=", digest] if is_file(name.trim_matches(['(', ')'])) => Some(digest.into()),
            [digest, name] if is_file(name) => Some(digest.into()),
            _ => None,
        },
    )
}
