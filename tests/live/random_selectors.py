"""Random, well-typed CEL expressions that between them use all that Kubernetes offers.

A form is a template in which `<type>` stands for any expression of that type.
"""

import re

from scheduler.memory.device_builders import device
from tests.support.devices import ATTRIBUTES as A, CAPACITY as C

DEVICES = [
    device(
        f"d{n}",
        {
            "model": model,
            "cores": cores,
            "healthy": n != 1,
            "firmware": {"version": version},
            "address": address,
            **({"fabric.example.com/link": "fast", "rare": 7} if n else {}),
        },
        capacity={"memory": memory},
    )
    for n, (model, cores, version, address, memory) in enumerate(
        [
            ("Tesla-A100", 108, "1.10.0-rc.1+b7", "10.1.0.4", "40Gi"),
            ("h100 nvl", -3, "2.0.0", "fe80::1", "1500m"),
        ]
    )
]


def _texts(words):
    return [repr(word) for word in ["", *words.split()]]


# The texts that parsers get, both good and bad.
_TEXTS = {
    "quantity_text": _texts("""1 0 -2 +3k 40Gi 40960Mi 1.5Gi 1500m 1000m 1.0 5n 0.1n 1e3 1E-2 2E 8Ei
        100Ti .5 5. 007 1GB 1ki 1e 1.2.3 Gi . - 12345678901234567890 1_0 1.5k"""),
    "semver_text": _texts("""1.2.3 1.10.0 2.0.0 1.10.0-rc.1 1.10.0-rc.10 1.0.0-9 1.0.0-a+b 1.0.0-01
        v1.2.3 v1 1.02 01.2.03 1.2-rc 1.2.0-0 1.2.00-x 1..2 1.2.3.4 1.2.3+ x 1.2.3-a..b"""),
    "ip_text": _texts("""10.1.0.4 10.9.0.4 127.0.0.1 0.0.0.0 255.255.255.255 224.0.0.9 224.0.1.1
        169.254.1.1 :: ::1 fe80::1 FE80::1 ff02::1 ff12::1 ff05::1 2001:db8:0:0:1:0:0:1 1::2:0:3
        ::ffff:1.2.3.4 ::1.2.3.4 fe80::1%eth0 010.1.1.1 1.2.3 1:2:3:4:5:6:7::"""),
    "cidr_text": _texts("""10.1.0.0/16 10.1.0.4/24 10.0.0.0/8 0.0.0.0/0 10.1.0.4/32 10.0.0.0/33 ::/0
        fe80::/10 fe80::1/128 10.0.0.0/08 10.0.0.0 10.0.0.0/255.0.0.0 ::ffff:1.2.3.0/120"""),
    "url_text": _texts("""https://example.com HTTP://u:p@Example.com:80/a%20b/?k=v&k=w&j#top /a/b
        https://[::1]:443/ https://[::1] http://a:b/ http://a:/ a/b //host/p ///p mailto:me@a *
        http://a/%zz http://a/é|x http://a/?a=%zz&b=1+2;c&d=%41+ http://a#b http://a/#%z :x http:
        http://a%41/ http://a^b/ file:///etc http://a/(x)[y]%2F? /é%2F"""),
    "duration_text": _texts("0 1h30m -90s 1.5h .5s 1ms 999us 1ns 100h +2m 1d 1 s 1.s 3000000h"),
    "time_text": _texts("""2030-01-31T08:00:00Z 2024-02-29T23:59:59.123456789Z
        1969-12-31T23:59:59.5Z 0001-01-01T00:00:00Z 2023-02-29T00:00:00Z 2030-01-31
        2030-01-31t08:00:00z"""),
    "zone_text": _texts("UTC Europe/Paris America/St_Johns +05:30 -02:30 -00:30 02:00 Mars/Base"),
    "number_text": _texts("""1 -7 +7 007 1.5 1e3 .5 5. 0x10 0x1p2 inf -Infinity NaN 1e999 1_000 x t
        true False TRUE tRue 0 9223372036854775808 18446744073709551616"""),
    "name_text": _texts(f"""a a-b a- -a A a.b a..b 1a a_b a/b a.b/C_d /a a/ a/b/c {"a" * 64} a.- --
        123e4567-e89b-12d3-a456-426614174000 123E4567E89B12D3A456426614174000 YWJj YQ== YQ= YQ
        2030-01-31 2030-02-30 2030-1-31 2030-01-31T08:00:00Z 2030-01-31t24:00:00z /path
        2030-01-31T08:00:00.5+01:00 2030-01-31T08:00:00"""),
    "pattern": [
        f"r'{each}'"
        for each in r"""^T (?i)a\d+ [0-9]* \w+ a|b| \pL{2} [[:alpha:]]+ . $ \b (a)(b)? x*?
        ^.*a100.*$ \d{1,2} (?P<n>l) \Qa.\E é?""".split()  # noqa: SIM905
    ],
}
_FORMATS = """dns1123Label dns1123Subdomain dns1035Label qualifiedName dns1123LabelPrefix labelValue
    dns1123SubdomainPrefix dns1035LabelPrefix uri uuid byte date datetime"""
_FIELDS = "FullYear Month DayOfYear DayOfMonth Date DayOfWeek Hours Minutes Seconds Milliseconds"
_ORDERED = ("int", "uint", "double", "string", "bytes", "bool", "duration", "time")


def _forms(text):
    return [form.strip() for form in re.split(r" ; |\n", text) if form.strip()]


LEAVES = _TEXTS | {
    "bool": _forms(f"true ; false ; bool({A}.healthy) ; has({A}.rare) ; 'rare' in {A}"),
    "int": _forms(f"0 ; 1 ; 2 ; -1 ; -7 ; 0x1F ; 1234567 ; 9223372036854775807 ; int({A}.cores)"),
    "small": _forms("0 ; 1 ; 1 ; 2 ; 3 ; 5 ; -1"),
    "uint": _forms("0u ; 1u ; 7U ; 0xFFu ; 18446744073709551615u"),
    "double": _forms("0.0 ; 1.0 ; -2.5 ; .1 ; 1e3 ; 1234567.891 ; 1e21 ; 1e-5 ; 1e300 ; 123456.0"),
    "string": _forms(rf"""'' ; 'a' ; "A100" ; 'a,b,,c' ; ' é\tß\u00a0' ; r'\d' ; '''it's''' ; '-'
        '\x41\101\U0001F600"' ; 'banana' ; 'an' ; device.driver ; string({A}.model)"""),
    "bytes": _forms(r"b'' ; b'abc' ; b'\xc3\xa9' ; B'é' ; br'\n'"),
    "ints": _forms("[1, 2, 3] ; [3, 1, 3, -2] ; [0] ; [1,].filter(n, false)"),
    "strings": _forms("['a', 'b'] ; ['b', '', 'a', 'b'] ; ['A100']"),
    "map": _forms("{'a': 1, 'b': 2} ; {'an': 0,} ; {'a': 1, ?'b': optional.none()}"),
    "optional": _forms(f"optional.of(1) ; optional.of(0) ; [1][?1] ; {A}.?rare.optMap(r, int(r))"),
    "quantity": _forms(f"{C}.memory ; quantity('40Gi') ; quantity(<quantity_text>)"),
    "semver": _forms("semver('1.10.0') ; semver(<semver_text>) ; semver(<semver_text>, true)"),
    "ip": _forms(f"ip(<ip_text>) ; ip(string({A}.address))"),
    "cidr": ["cidr(<cidr_text>)"],
    "url": ["url(<url_text>)"],
    "duration": _forms("duration('1h1m1.5s') ; duration(dyn(<duration_text>))"),
    "time": _forms("timestamp(dyn(<time_text>)) ; timestamp(1700000000)"),
    "format": [f"format.{name}()" for name in _FORMATS.split()],
    "any": _forms(f"""{A}.model ; {A}.cores ; {A}['healthy'] ; {A}.firmware ; {A}.rare ; dyn(null)
        dyn({C}.memory) ; device.attributes['fabric.example.com'].link"""),
}
FORMS = {
    "bool": _forms(f"""!(<bool>) ; !!(<bool>) ; (<bool> && <bool>) ; (<bool> || <bool> && <bool>)
        (<any> == <any>) ; (<any> != <any>) ; (<any> < <any>) ; (<any> || <bool>)
        (<int> < <double>) ; (<uint> >= <int>) ; (<double> <= <uint>) ; (<any> in [dyn(<any>)])
        (<int> in <ints>) ; (<string> in <map>) ; (<ints> == <ints>) ; (<map> == <map>)
        (<optional> == <optional>) ; (type(<any>) == type(<any>)) ; (type(<any>) in [dyn(int)])
        (type(<ip>) == net.IP) ; (type(<time>) == google.protobuf.Timestamp) ; bool(<number_text>)
        <string>.contains(<string>) ; <string>.startsWith(<string>) ; <string>.endsWith(<string>)
        <string>.matches(<pattern>) ; matches(<string>, <pattern>) ; <any>.matches('A')
        <ints>.all(n, n > <int>) ; <ints>.exists((n), 6 / n == <small>) ; <map>.all(k, k < <string>)
        <ints>.exists_one(n, n == <small>) ; <ints>.all(i, n, i < n)
        <ints>.existsOne(i, n, i == n)
        <map>.exists(k, v, v == size(k)) ; {A}.exists(k, v, v == <any>) ; <ints>.isSorted()
        [dyn(<any>), dyn(<any>)].isSorted() ; has(<map>.a) ; has({{'m': <map>}}.?m.b)
        has(dyn(<any>).a)
        sets.contains(<ints>, <ints>) ; sets.equivalent(<ints>, <ints>) ; <optional>.hasValue()
        sets.intersects(<strings>, <strings>) ; (<string> in device.attributes)
        has(device.attributes.other) ; device.capacity[?'other'].hasValue() ; has(device.driver)
        cel.bind(a, device.attributes, has(a['fabric.example.com'].link))
        cel.bind(unused, <any>, <bool>) ; cel.bind(device, <int>, device > <int>)
        isQuantity(<quantity_text>) ; <quantity>.isInteger() ; <quantity>.isLessThan(<quantity>)
        <quantity>.add(<quantity>).isGreaterThan(<quantity>) ; (<quantity> == <quantity>)
        <quantity>.sub(<small>).isInteger() ; isSemver(<semver_text>) ; (<semver> == <semver>)
        isSemver(<semver_text>, <bool>) ; {A}.firmware.isGreaterThan(<semver>)
        <semver>.isLessThan(<semver>) ; isIP(<ip_text>) ; ip.isCanonical(<ip_text>) ; (<ip> == <ip>)
        <ip>.isUnspecified() ; <ip>.isLoopback() ; <ip>.isLinkLocalMulticast() ; isURL(<url_text>)
        <ip>.isLinkLocalUnicast() ; <ip>.isGlobalUnicast() ; isCIDR(<cidr_text>) ; (<url> == <url>)
        <cidr>.containsIP(<ip>) ; <cidr>.containsIP(<ip_text>) ; <cidr>.containsCIDR(<cidr>)
        <cidr>.containsCIDR(<cidr_text>) ; (<cidr> == <cidr>.masked()) ; (<bool> || <any>.allowed())
        <format>.validate(<name_text>).hasValue() ; format.named(<string>).hasValue()
        (format.named('uuid').value() == <format>) ; optional.ofNonZeroValue(<any>).hasValue()""")
    + [f"(<{kind}> {sign} <{kind}>)" for kind in _ORDERED for sign in ("<", ">=", "==")],
    "int": _forms(f"""(<int> + <int> * <int>) ; (<int> - <int> - <int>) ; (<int> / <int>) ; -(<int>)
        (<int> % <int>) ; (<bool> ? <int> : <bool> ? 1 : 2) ; int(<uint>) ; int(<double>)
        int(<number_text>) ; int(<time>) ; int(<duration>) ; int(<any>) ; size(<string>)
        <bytes>.size() ; size(<map>) ; size({A}) ; size(device.attributes) ; <ints>[<small>]
        <map>[<string>] ; <map>.a ; <ints>[dyn(<double>)] ; {{true: 1, false: 0}}[<bool>]
        {{1: 2}}[dyn(<uint>)] ; <string>.indexOf(<string>) ; <string>.indexOf('an', <small>)
        <string>.lastIndexOf(<string>) ; <string>.lastIndexOf('a', <small>) ; <ints>.sum()
        <ints>.min() ; <ints>.max() ; <ints>.indexOf(<int>) ; <ints>.lastIndexOf(<int>)
        <optional>.value() ; <optional>.orValue(<int>) ; cel.bind(n, <int>, n + n)
        sign(<quantity>)
        <quantity>.asInteger() ; <quantity>.compareTo(<quantity>) ; <semver>.compareTo(<semver>)
        <quantity>.add(<small>).sub(<quantity>).compareTo(<quantity>) ; <semver>.major()
        <semver>.minor() ; <semver>.patch() ; <ip>.family() ; <cidr>.prefixLength()
        <format>.validate(<name_text>).orValue([]).size() ; <duration>.getHours()
        <duration>.getMinutes() ; <duration>.getSeconds() ; <duration>.getMilliseconds()
        (google.protobuf.Int64Value{{value: <int>}} + 0) ; size(<url>.getQuery())""")
    + [f"<time>.get{field}({zone})" for field in _FIELDS.split() for zone in ("", "<zone_text>")],
    "uint": _forms("""(<uint> + <uint>) ; (<uint> - <uint>) ; (<uint> * <uint>) ; (<uint> / <uint>)
        (<uint> % <uint>) ; uint(<int>) ; uint(<double>) ; uint(<number_text>)"""),
    "double": _forms("""(<double> + <double>) ; (<double> - <double> * <double>) ; -(<double>)
        (<double> / <double>) ; double(<int>) ; double(<uint>) ; double(<number_text>)
        (<ints>.map(n, double(n)).sum() + .5) ; quantity('1.5Gi').asApproximateFloat()"""),
    "string": _forms("""(<string> + <string>) ; string(<int>) ; string(<uint>) ; string(<double>)
        string(<bool>) ; string(<bytes>) ; string(<time>) ; string(<duration>) ; string(<ip>)
        string(<cidr>.masked()) ; string(<cidr>.ip()) ; <string>.charAt(<small>) ; <string>.trim()
        <string>.lowerAscii() ; <string>.upperAscii() ; <string>.replace(<string>, <string>)
        <string>.replace(<string>, <string>, <small>) ; <string>.substring(<small>)
        <strings>.max()
        <string>.substring(<small>, <small>) ; <strings>.join() ; <strings>.join(<string>)
        strings.quote(<string>) ; <string>.find(<pattern>) ; <url>.getScheme() ; <url>.getHost()
        <url>.getHostname() ; <url>.getPort() ; <url>.getEscapedPath() ; '%s'.format([<any>])
        '%d%% %b %o %x'.format([<int>, <bool>, <uint>, <int>]) ; '%X'.format([<string>])
        '%f %.1f'.format([<double>, <double>]) ; '%e %.20e'.format([<double>, <double>])
        '%s %s %s'.format([<map>, <strings>, <double>]) ; '%s'.format([<url>.getQuery()])
        '%s'.format([[<double>, <duration>, <time>, <bytes>, null, int]])"""),
    "bytes": _forms("(<bytes> + <bytes>) ; bytes(<string>)"),
    "ints": _forms("""[<int>, <int>] ; [?<optional>, <int>] ; (<ints> + <ints>) ; <ints>.reverse()
        <ints>.map(n, n * <small>) ; <ints>.map(n, n > <small>, -n) ; <ints>.filter(n, n != <int>)
        <ints>.slice(<small>, <small>) ; <ints>.sort() ; <ints>.distinct() ; <ints>.sortBy(n, n % 3)
        [<ints>, <ints>].flatten() ; [[<ints>]].flatten(2).map(n, int(n)) ; lists.range(<small>)
        <ints>.transformList(i, n, i + n) ; <ints>.transformList(i, n, i > 0, n)
        optional.unwrap([<optional>, <optional>]) ; [<optional>].unwrapOpt()"""),
    "strings": _forms("""[<string>, <string>] ; <string>.split(<string>) ; <strings>.sort()
        <string>.split(<string>, <small>) ; <string>.findAll(<pattern>) ; <map>.map(k, k).sort()
        <string>.findAll(<pattern>, <small>)
        <strings>.map(s, s.trim()).map(s, s.upperAscii())"""),
    "map": _forms("""{'a': <int>, ?'b': <optional>} ; <map>.transformMap(k, v, v + <small>)
        <map>.transformMap(k, v, k != <string>, v) ; <strings>.transformMapEntry(i, s, {s: i})
        <map>.transformMapEntry(k, v, v > 1, {k + k: v})"""),
    "optional": _forms("""optional.ofNonZeroValue(<int>) ; <map>[?<string>] ; <map>.?a
        <ints>[?<small>] ; <ints>.first() ; <ints>.last() ; <optional>.or(<optional>)
        <optional>.optMap(n, n + 1) ; <optional>.optFlatMap(n, <ints>[?n]) ; {'m': <map>}.?m.b"""),
    "duration": _forms("""(<duration> + <duration>) ; (<duration> - <duration>) ; (<time> - <time>)
        [<duration>, <duration>].sum() ; google.protobuf.Duration{seconds: <small>}"""),
    "time": _forms("(<time> + <duration>) ; (<duration> + <time>) ; (<time> - <duration>)"),
    "any": [f"dyn(<{kind}>)" for kind in (*_ORDERED, "ints", "map")],
}


def filled(form, random, depth):
    def expression(hole):
        forms = FORMS.get(hole[1]) if depth > 0 and random.random() < 0.5 else None
        return filled(random.choice(forms or LEAVES[hole[1]]), random, depth - 1)

    return re.sub(f"<({'|'.join(LEAVES)})>", expression, form)


def expressions(random):
    """Without end or repetition, going through all the forms in a random order."""
    seen = set()
    forms = [form for each in FORMS.values() for form in each]
    while True:
        for form in random.sample(forms, len(forms)):
            if (expression := filled(form, random, random.randrange(3))) not in seen:
                seen.add(expression)
                yield expression
