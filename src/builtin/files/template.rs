use super::Encoding;
use super::source::{self, Source};
use crate::module::prelude::*;

pub static MODULE: Module = Module::new("ansible.builtin.template", "Renders a template into a file of the host.", run)
    .params(&[
        Param::path("src", "The template.").required(),
        Param::path("dest", "The file to write, or its folder.").required(),
        Param::str("output_encoding", "The character set of the file that is written.").default("utf-8"),
        Param::raw("directory_mode", "The permissions of the folders that are made when `dest` ends in `/`."),
        source::FOLLOW,
        source::FORCE,
        file_params::BACKUP,
        file_params::VALIDATE,
    ])
    .shared(&[SYNTAX, file_params::ATTRIBUTES])
    .notes(Encoding::NOTE);

const SYNTAX: &[Param] = &[
    Param::bool("trim_blocks", "Drop the first newline after a block tag.").default("true"),
    Param::bool("lstrip_blocks", "Drop the white space before a block tag.").default("false"),
    Param::str("newline_sequence", "What ends a line: `\\n`, the default, `\\r` or `\\r\\n`."),
    Param::str("block_start_string", "In place of `{%`."),
    Param::str("block_end_string", "In place of `%}`."),
    Param::str("variable_start_string", "In place of `{{`."),
    Param::str("variable_end_string", "In place of `}}`."),
    Param::str("comment_start_string", "In place of `{#`."),
    Param::str("comment_end_string", "In place of `#}`."),
];

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let mut options: Map = SYNTAX.iter().filter_map(|param| Some((param.name, args.get(param.name)?))).collect();
    if let Some(newline) = args.opt_str("newline_sequence") {
        match newline.replace("\\n", "\n").replace("\\r", "\r") {
            newline if ["\n", "\r", "\r\n"].contains(&&*newline) => options.set("newline_sequence", newline),
            _ => bail!("newline_sequence needs to be one of: \\n, \\r or \\r\\n"),
        }
    }
    let path = cx.templar.find_file("templates", args.str("src"))?;
    let rendered = cx.templar.render_file(
        &path,
        &options,
        &map! { "template_path" => args.str("src"), "template_destpath" => args.str("dest") },
    )?;
    let bytes = rendered.as_bytes().map_or_else(|| rendered.text().as_bytes().into(), <[u8]>::to_vec);
    let bytes = Encoding::named(args.str("output_encoding")).encode(bytes)?;
    cx.gate.note_secrets(&rendered);
    let source = Source::Held { bytes, secret: rendered.holds_credential() };
    source.deliver(args, cx, &source::destination(args, cx, &path)?, Some((Host::local(), &path)))
}
