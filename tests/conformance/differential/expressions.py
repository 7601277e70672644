"""Random templates. Each form names the types of its parts, so that most of them have a value."""

import re
from random import Random
from typing import Any

VARIABLES: dict[str, Any] = {
    "name": "web-01.example.test",
    "words": "  the Quick brown\tfox, jumps_over  ",
    "lines": "one\n\n  two é\r\nthree\n",
    "ports": [443, 22, 8080, 22, 9100],
    "names": ["bob", "Al", "eve", "al", ""],
    "nested": [1, [2, [3, None]], "a", [], 2.5],
    "conf": {"port": 80, "host": "a b", "tls": {"on": True, "ciphers": ["x", "y"]}, "none": None},
    "more": {"tls": {"ciphers": ["y", "z"], "on": False}, "extra": 1.5},
    "users": [
        {"name": "bob", "uid": 1002, "team": "dev", "keys": ["k1", "k2"]},
        {"name": "Al", "uid": 1001, "team": "Ops", "keys": []},
        {"name": "eve", "uid": 7, "team": "dev", "keys": ["k3"], "admin": True},
    ],
    "huge": 2**70 + 5,
}

# `<i>` is an integer, `<n>` a small one, `<f>` a float, `<s>` a text, `<b>` a boolean, `<I>`, `<S>` and `<U>` lists of
# integers, texts and users, `<L>` any list, `<d>` a mapping, `<r>` a regular expression and `<x>` anything.
LEAVES = {
    "n": "0 ¦ 1 ¦ 2 ¦ 3 ¦ 5 ¦ 8 ¦ -1 ¦ -2",
    "i": "0 ¦ 1 ¦ 7 ¦ -3 ¦ 60 ¦ 255 ¦ 1024 ¦ 1_000_000 ¦ 9223372036854775807 ¦ huge ¦ conf.port ¦ ports[0] ¦ users[1].uid ¦ 0x1f",
    "f": "0.5 ¦ 2.5 ¦ -1.25 ¦ 0.1 ¦ 1e3 ¦ 1e-7 ¦ 1234567.891 ¦ 3.0 ¦ 1e16",
    "s": "name ¦ words ¦ lines ¦ '' ¦ 'a' ¦ '-' ¦ ' ' ¦ '42' ¦ '0x1F' ¦ '1.5' ¦ 'Yes' ¦ 'a<b>&c' ¦ \"it's\" ¦ 'Größe ß' ¦ '/etc/a.tar.gz'"
    " ¦ 'a=1,b=2' ¦ 'o' ¦ '1.10.2' ¦ '../x//y/' ¦ 'https://u:p@h.test:8/a b?q=1#f' ¦ conf.host",
    "b": "true ¦ false ¦ conf.tls.on",
    "I": "ports ¦ [] ¦ [1] ¦ [3, 100, -5, 64, 8] ¦ (range(12) | list)",
    "S": "names ¦ [] ¦ ['a'] ¦ ['1.10', '1.9', 'b', 'B'] ¦ conf.tls.ciphers",
    "U": "users",
    "L": "nested ¦ ports ¦ names",
    "d": "conf ¦ more ¦ {} ¦ {'b': 1, 'a': [1]} ¦ users[0]",
    "r": r"'o' ¦ '^.' ¦ '.$' ¦ '[a-f]+' ¦ '\d+' ¦ '\s*' ¦ '(\w)(\w)' ¦ '(?i)t' ¦ 'x|e' ¦ '\b' ¦ '(a)?b' ¦ '^(.*)$' ¦ '\.' ¦ '(?<=e)\w'",
    "x": "none ¦ nested",
}
FORMS = {
    "i": """<i> + <i> ¦ <i> - <i> ¦ <i> * <i> ¦ <i> // <i> ¦ <i> % <i> ¦ <i> ** 2 ¦ -<i> ¦ <i> | abs ¦ <s> | int ¦ <s> | int(<n>)
        ¦ <f> | int ¦ <b> | int ¦ <s> | int(base=16) ¦ <s> | hash('md5') | int(base=16) ¦ <s> | length ¦ <L> | length ¦ <I> | sum
        ¦ <I> | max ¦ <I> | min ¦ <I> | first ¦ <I>[<n>] ¦ <s>.find(<s>) ¦ <s>.rfind(<s>, <n>) ¦ <s>.count(<s>) ¦ <s> | wordcount
        ¦ <i> | round(<n>) ¦ <i> | random(seed=<s>) ¦ 60 | random(<n>, 5, seed=<i>) ¦ <U> | sum(attribute='uid') ¦ <b> + <i>
        ¦ <i> if <b> else <i> ¦ <I>.index(22) ¦ (<n> | abs ~ 'MB') | human_to_bytes""",
    "f": """<i> / <i> ¦ <f> + <i> ¦ <f> * <f> ¦ <f> // <f> ¦ <f> % <i> ¦ <f> - <f> ¦ <s> | float ¦ <i> | float ¦ <f> | round ¦ <f> | abs
        ¦ <f> | round(<n>) ¦ <f> | round(<n>, 'floor') ¦ <i> | round(0, 'ceil') ¦ <n> | pow(<n>) ¦ <i> | log(2) ¦ <i> | abs | root ¦ 2 ** <n>""",
    "s": """<s> ~ <x> ¦ <s> + <s> ¦ <s> * <n> ¦ <x> | string ¦ <s> | upper ¦ <s> | lower ¦ <s> | title ¦ <s>.title() ¦ <s> | capitalize
        ¦ <s> | trim ¦ <s>.strip(<s>) ¦ <s>.lstrip() ¦ <s>.swapcase() ¦ <s> | replace(<s>, <s>) ¦ <s>.replace(<s>, <s>, <n>)
        ¦ <s>[<n>:] ¦ <s>[:<n>] ¦ <s>[::-1] ¦ <s>[<n>] ¦ <s> | center(20) ¦ <s>.zfill(<n>) ¦ <s>.ljust(<n>, '.') ¦ <s> | indent(<n>)
        ¦ <s> | indent(2, true, true) ¦ <s> | truncate(9) ¦ <s> | truncate(12, true, '!', 0) ¦ <s> | wordwrap(7) ¦ <s> | comment
        ¦ <s> | comment('c') ¦ <s> | quote ¦ <s> | e ¦ <s> | safe ¦ <s> | urlencode ¦ <d> | urlencode ¦ <s> | b64encode ¦ <s> | b64encode | b64decode
        ¦ <s> | hash('sha256') ¦ <s> | checksum ¦ <s> | to_uuid ¦ <s> | basename ¦ <s> | dirname ¦ <s> | normpath ¦ <S> | path_join
        ¦ <s> | regex_replace(<r>, '-') ¦ <s> | regex_replace(<r>, '[\\g<0>]') ¦ <s> | regex_replace(<r>, '', multiline=true)
        ¦ <s> | regex_search(<r>) | string ¦ <s> | regex_escape ¦ <L> | join(<s>) ¦ <s>.join(<S>) ¦ <U> | join(',', 'name')
        ¦ <x> | to_json ¦ <x> | to_nice_json ¦ <x> | to_yaml ¦ <x> | to_nice_yaml(indent=2) ¦ <x> | tojson ¦ <x> | pprint ¦ <x> | type_debug
        ¦ '%s:%d' % (<x>, <i>) ¦ '%05.1f|%-6s|%x' | format(<f>, <s>, <i>) ¦ '%r %e %g' % (<s>, <f>, <f>) ¦ '%(port)s' % conf
        ¦ '{}/{:>7}'.format(<x>, <s>) ¦ '{:08.3f} {:,} {:#b}'.format(<f>, <i>, <i>) ¦ '{0!r:^9}{a:+.2e}'.format(<s>, a=<f>)
        ¦ <i> | abs | human_readable ¦ <i> | filesizeformat ¦ <s> | default(<s>, true) ¦ <b> | ternary(<s>, <s>) ¦ <s> | striptags
        ¦ <s> | urlsplit('path') ¦ <s> | reverse ¦ <S> | last ¦ <S> | max ¦ <s> or <s> ¦ <s> | urlize ¦ <s>.expandtabs(4)
        ¦ '%Y-%m-%d %H' | strftime(<n> * 1000000000, utc=true) ¦ <S> | random(seed=<s>) ¦ <s>.removeprefix(<s>)""",
    "b": """<x> == <x> ¦ <i> < <f> ¦ <s> <= <s> ¦ <I> > <I> ¦ <n> < <i> <= <i> ¦ not <x> ¦ <b> and <b> ¦ <b> or <b> ¦ <x> in <L> ¦ <s> in <s>
        ¦ <s> not in <d> ¦ <s> | bool ¦ <n> | bool ¦ <x> is string ¦ <x> is number ¦ <x> is mapping ¦ <x> is sequence ¦ <x> is iterable
        ¦ <x> is integer ¦ <x> is truthy ¦ <x> is none ¦ <i> is odd ¦ <i> is divisibleby 3 ¦ <s> is match(<r>) ¦ <s> is search(<r>)
        ¦ <s> is lower ¦ <s> is version('1.9', '>') ¦ <I> is subset(<I>) ¦ <L> is any ¦ <L> is all ¦ <L> is contains(<x>) ¦ <s> is abs
        ¦ <s>.startswith(<s>) ¦ <s>.endswith((<s>, <s>)) ¦ <s>.isdigit() ¦ <s>.isalpha() ¦ <s>.istitle() ¦ <d>.port is defined
        ¦ <x>.items is defined ¦ <s> is url ¦ <s> is truthy(convert_bool=true)""",
    "I": """<I> + <I> ¦ <I> * <n> ¦ <I> | sort ¦ <I> | sort(reverse=true) ¦ <I> | unique ¦ <I> | reverse | list ¦ <I>[<n>:<n>] ¦ <I>[::2]
        ¦ <I> | union(<I>) ¦ <I> | difference(<I>) ¦ <I> | intersect(<I>) ¦ <I> | symmetric_difference(<I>) ¦ <I> | select('odd') | list
        ¦ <I> | reject('gt', <i>) | list ¦ <S> | map('length') | list ¦ <S> | map('int') | list ¦ <U> | map(attribute='uid') | list
        ¦ range(<n>, 20, 3) | list ¦ range(9, <n>, -2) | list ¦ <I> | shuffle(seed=<s>) ¦ [<i>, <i>]""",
    "S": """<s>.split() ¦ <s>.split(<s>) ¦ <s> | split(',') ¦ <s>.rsplit(none, <n>) ¦ <s>.splitlines() ¦ <s> | list ¦ <S> | sort ¦ <S> | unique
        ¦ <S> | sort(case_sensitive=true) ¦ <S> + <S> ¦ <S> | map('upper') | list ¦ <S> | select | list ¦ <S> | select('match', <r>) | list
        ¦ <S> | map('regex_replace', <r>, 'x') | list ¦ <d> | list ¦ <d>.keys() | list ¦ <I> | map('string') | list ¦ [<s>, <s>]
        ¦ <S> | union(<S>) | sort(case_sensitive=true) ¦ <U> | map(attribute='name') | list ¦ <s>.partition('.') | list""",
    "U": """<U> | sort(attribute='name') ¦ <U> | sort(attribute='team,uid', reverse=true) ¦ <U> | selectattr('admin', 'defined') | list
        ¦ <U> | rejectattr('uid', 'lt', <i>) | list ¦ <U> | selectattr('team', 'in', <S>) | list ¦ <U>[<n>:] ¦ <U> | unique(attribute='team')""",
    "L": """<I> ¦ <S> ¦ <U> ¦ [<x>, <x>] ¦ <L> + <L> ¦ <L> | flatten ¦ <L> | flatten(1, skip_nulls=false) ¦ <L> | zip(<L>) | list
        ¦ <L> | zip_longest(<I>, fillvalue=<s>) | list ¦ <I>[:2] | product(<S>) | list ¦ <L> | batch(2) | list ¦ <L> | slice(3, <s>) | list
        ¦ <d> | dict2items ¦ <d> | dictsort ¦ <d>.items() | list ¦ <d>.values() | list ¦ <U> | groupby('team') ¦ <U> | subelements('keys')
        ¦ <s> | regex_findall(<r>) ¦ <I>[:3] | permutations(2) | list ¦ <L> | unique ¦ <U> | map(attribute='admin', default=<n>) | list
        ¦ <U> | community.general.json_query('[?uid > `9`].{n: name, k: keys[0]}') ¦ query('sequence', 'start=1 end=9 stride=3')""",
    "d": """<d> | combine(<d>) ¦ <d> | combine(<d>, recursive=true) ¦ <d> | combine(<d>, recursive=true, list_merge='append_rp')
        ¦ {<s>: <x>} ¦ {'k': <x>, 'j': <x>} ¦ dict(<S> | zip(<L>)) ¦ dict(<d>, z=<x>) ¦ <d> | dict2items | items2dict ¦ <s> | urlsplit
        ¦ <U> | items2dict('name', 'uid') ¦ <d> | to_json | from_json ¦ <d> | to_yaml | from_yaml ¦ <U> | rekey_on_member('uid')""",
    "x": """<i> ¦ <f> ¦ <s> ¦ <b> ¦ <L> ¦ <d> ¦ (<x>, <x>) ¦ <d>.get(<s>) ¦ <d>.tls.on | default(<x>) ¦ <L> | first ¦ <s> | from_yaml
        ¦ <x> and <x> ¦ <x> or <x> ¦ <s> | splitext""",
}
# `<t>` is a piece of a template, and `<->` is white space control.
STATEMENTS = """{{<-> <x> <->}} ¦ {{ <s> }} ¦ text ¦ \n ¦ \n\n ¦ a \n  b ¦ <t><t> ¦ <t> <t>\n<t> ¦ {#<-> c <->#}
    ¦ {%<-> if <x> <->%}<t>{%<-> elif <b> %}<t>{% else <->%}<t>{%<-> endif <->%}
    ¦ {%<-> for v in <L> <->%}{{ loop.index }}{{ v }}<t>{{ ',' if not loop.last }}{% else %}<t>{%<-> endfor <->%}
    ¦ {% for k, v in <d>.items() if v %}{{ k }}={{ v }}{{ loop.cycle('a', 'b') }}\n{% endfor %}
    ¦ {% set v = <x> <->%}{{ v }} ¦ {% set a, b = <x>, <i> %}{{ b }}{{ a }} ¦ {% set v | upper %}<t>.{% endset %}{{ v }}
    ¦ {% set n = namespace(t=0) %}{% for v in <I> %}{% set n.t = n.t + v %}{% endfor %}{{ n.t }}
    ¦ {% set v = 1 %}{% for _ in <S> %}{% set v = v + 1 %}{{ v }}{% endfor %}{{ v }}
    ¦ {% set r = [] %}{% for v in <L> %}{{ r.append(v) }}{% endfor %}{{ r }}
    ¦ {% macro m(a, b=<s>) <->%}{{ b }}<t>{{ a }}{%<-> endmacro %}{{ m(<x>) }} ¦ {% filter trim %}<t>.{% endfilter %}
    ¦ {%<-> raw <->%}\n {{ x }} {%<-> endraw <->%} ¦ {% with v = <x> %}{{ v }}{% endwith %}"""


def choices(text: str) -> list[str]:
    return [part.removesuffix("\n    ").strip(" ") for part in text.split("¦")]


def expression(random: Random, kind: str, depth: int) -> str:
    if kind not in FORMS or depth <= 0 and kind != "x" or random.random() < 0.15:
        leaf = random.choice(choices(LEAVES[kind]))
        return f"({leaf})" if leaf.startswith("-") else leaf
    form = random.choice(choices(FORMS[kind])).strip()
    return "(" + re.sub(r"<([a-zA-Z])>", lambda part: expression(random, part[1], depth - 1), form) + ")"


def statement(random: Random, depth: int) -> str:
    def fill(part: re.Match[str]) -> str:
        if part[1] == "-":
            return random.choice(["", "", "-"])
        if part[1] == "t":
            return statement(random, depth - 1) if depth else random.choice(["x", "\n", " y ", ""])
        return expression(random, part[1], 1)

    return re.sub(r"<([a-zA-Z-])>", fill, random.choice(choices(STATEMENTS)))


def template(random: Random) -> str:
    if random.random() < 0.2:
        header = random.choice(["", "", "#jinja2:lstrip_blocks:True\n", "#jinja2:trim_blocks:False\n"])
        return f"{header}[{statement(random, 2)}{statement(random, 1)}]{{{{ 1 }}}}"
    return "{{ " + expression(random, random.choice("iifsssssbbISULLdx"), random.randint(1, 3)) + " }}"
