use super::Encoding;
use super::source::{Delivery, Order, Placement, Source};
use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.template",
    "Renders a template into a file of the host.",
    Params,
    run
)
.renders_source()
.file_work(FileWork::Rewrites)
.notes(Encoding::NOTE);

params! {
    struct Params<'a> {
        /// The template.
        src: &'a str => kind(Kind::Path),
        /// The file to write, or its folder.
        dest: &'a str => kind(Kind::Path),
        /// The character set of the file that is written.
        output_encoding: &'a str = "utf-8",
        /// What ends a line: `\n`, the default, `\r` or `\r\n`.
        newline_sequence: Option<&'a str>,
        ..placement: Placement,
        ..delivery: Delivery,
        + SYNTAX,
    }
}

const SYNTAX: &[Param] = &[
    Param::bool("trim_blocks", "Drop the first newline after a block tag.").default("true"),
    Param::bool("lstrip_blocks", "Drop the white space before a block tag.").default("false"),
    Param::str("block_start_string", "In place of `{%`."),
    Param::str("block_end_string", "In place of `%}`."),
    Param::str("variable_start_string", "In place of `{{`."),
    Param::str("variable_end_string", "In place of `}}`."),
    Param::str("comment_start_string", "In place of `{#`."),
    Param::str("comment_end_string", "In place of `#}`."),
];

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let mut options: Map = SYNTAX
        .iter()
        .filter_map(|param| Some((param.name, args.bound.get(param.name)?)))
        .collect();
    if let Some(newline) = args.newline_sequence {
        match newline.replace("\\n", "\n").replace("\\r", "\r") {
            newline if ["\n", "\r", "\r\n"].contains(&&*newline) => {
                options.set("newline_sequence", newline)
            }
            _ => bail!("newline_sequence needs to be one of: \\n, \\r or \\r\\n"),
        }
    }
    let path = cx.templar.find_file("templates", args.src)?;
    let rendered = cx.templar.render_file(
        &path,
        &options,
        &map! { "template_path" => args.src, "template_destpath" => args.dest },
    )?;
    let bytes = rendered
        .as_bytes()
        .map_or_else(|| rendered.text().as_bytes().into(), <[u8]>::to_vec);
    let bytes = Encoding::named(args.output_encoding).encode(bytes)?;
    cx.gate.note_secrets(&rendered);
    let source = Source::Held {
        bytes,
        secret: rendered.holds_credential(),
    };
    let dest = &args
        .placement
        .destination(&args.delivery.file, cx, Path::new(args.dest), &path)?;
    let order = Order {
        dest,
        origin: Some((Host::local(), &path)),
        replaces: args.placement.force,
        checksum: None,
    };
    source.deliver(&args.delivery, cx, order)
}
