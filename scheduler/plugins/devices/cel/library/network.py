"""IP addresses, subnets and URLs."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import quote, unquote, unquote_plus

from scheduler.plugins.devices.cel.functions import define, not_a, succeeds
from scheduler.plugins.devices.cel.values import Opaque, charge

_LINK_LOCAL_MULTICAST = ip_network("224.0.0.0/24")
_BROADCAST = IPv4Address("255.255.255.255")
_PREFIX_LENGTH = re.compile("0|[1-9][0-9]{0,2}")
_SCHEME = re.compile("([A-Za-z][A-Za-z0-9+.-]*):")
_CONTROL = re.compile("[\x00-\x1f\x7f]")
_BAD_ESCAPE = re.compile("%(?![0-9A-Fa-f]{2})")
_USER = re.compile(r"[\w.:~!$&'()*+,;=%@-]*", re.A)
_NAME = r"(?:[\w.~!$&'()*+,;=<>\"\x80-\U0010ffff:-]|%25|%[89A-Fa-f][0-9A-Fa-f])*"
_HOST = re.compile(rf"\[{_NAME}\](?::\d*)?|{_NAME}", re.A)
_ESCAPED_PATH = re.compile(r"[\w.~!$&'()*+,;=:@\[\]%/-]*", re.A)


@dataclass(frozen=True, slots=True)
class Ip(Opaque):
    type_name = "net.IP"
    address: IPv4Address | IPv6Address

    def is_link_local_multicast(self) -> bool:
        if self.address.version == 4:
            return self.address in _LINK_LOCAL_MULTICAST
        return int(self.address) >> 112 & 0xFF0F == 0xFF02

    def is_global_unicast(self) -> bool:
        """Private addresses count."""
        a = self.address
        is_special = a.is_unspecified or a.is_loopback or a.is_multicast or a.is_link_local
        return not is_special and a != _BROADCAST


@dataclass(frozen=True, slots=True)
class Cidr(Opaque):
    """It keeps the bits of its address that lie beyond the prefix."""

    type_name = "net.CIDR"
    ip: Ip
    length: int

    def masked(self) -> "Cidr":
        network = ip_network((self.ip.address, self.length), strict=False)
        return Cidr(Ip(network.network_address), self.length)

    def contains(self, other: Ip) -> bool:
        mine, theirs = self.ip.address, other.address
        differing = (int(mine) ^ int(theirs)) >> mine.max_prefixlen - self.length
        return mine.version == theirs.version and not differing

    def covers(self, other: "Cidr") -> bool:
        return self.length <= other.length and self.contains(other.ip)


@dataclass(frozen=True, slots=True)
class Url(Opaque):
    type_name = "kubernetes.URL"
    text: str
    scheme: str = field(compare=False)
    host: str = field(compare=False)
    path: str = field(compare=False)
    query: str = field(compare=False)

    def name_and_port(self) -> tuple[str, str]:
        name, colon, port = self.host.rpartition(":")
        if not colon or port.strip("0123456789"):
            name, port = self.host, ""
        return name[1:-1] if name.startswith("[") else name, port

    def escaped_path(self) -> str:
        if _ESCAPED_PATH.fullmatch(self.path):
            return self.path
        return quote(unquote(self.path, "latin-1"), "$&+,/:;=@", "latin-1")

    def parameters(self) -> dict[str, list[str]]:
        """A malformed one is left out."""
        found: dict[str, list[str]] = {}
        for pair in self.query.split("&"):
            if pair and ";" not in pair and not _BAD_ESCAPE.search(pair):
                key, _, value = pair.partition("=")
                found.setdefault(unquote_plus(key), []).append(unquote_plus(value))
        return found


def _ip(text: str) -> Ip:
    """Kubernetes allows neither zones nor IPv4 addresses that are mapped to IPv6."""
    try:
        address = ip_address(text if len(text) < 50 and "%" not in text else "")
    except ValueError:
        raise not_a("an IP address", text) from None
    if isinstance(address, IPv6Address) and address.ipv4_mapped is not None:
        raise not_a("allowed, as an IPv4-mapped IPv6 address", text)
    return Ip(address)


def _cidr(text: str) -> Cidr:
    address, _, length = text.partition("/")
    found = _ip(address)
    if not _PREFIX_LENGTH.fullmatch(length) or int(length) > found.address.max_prefixlen:
        raise not_a("a subnet such as 10.1.0.0/16", text)
    return Cidr(found, int(length))


def _split_url(whole: str, is_request: bool) -> Url:
    """As the target of a request it has no fragment, and no host without a scheme."""
    charge(len(whole) / 2)
    text, _, fragment = (whole, "", "") if is_request else whole.partition("#")
    named = _SCHEME.match(text)
    scheme = named[0].lower() if named else ""
    rest, _, query = text[len(scheme) :].partition("?")
    host = user = ""
    if rest[:2] == "//" and (scheme or not (is_request or rest[2:3] == "/")):
        authority, slash, rest = rest[2:].partition("/")
        (user, _, host), rest = authority.rpartition("@"), slash + rest
    path = rest if rest[:1] == "/" or text == "*" else ""
    port = host.rpartition(":")[2] if ":" in host and host[-1] != "]" else ""
    is_valid = (scheme or path) and _HOST.fullmatch(host) and _USER.fullmatch(user)
    is_spoilt = _CONTROL.search(text) or _BAD_ESCAPE.search(f"{user} {path} {fragment}")
    if not is_valid or is_spoilt or port.strip("0123456789"):
        raise not_a("an absolute URL or path", whole)
    path = path.encode().decode("latin-1")
    return Url(scheme + whole[len(scheme) :], scheme[:-1], unquote(host), path, query)


def request_uri(text: str) -> Url:
    return _split_url(text, is_request=True)


def _url(text: str) -> Url:
    request_uri(text)
    return _split_url(text, is_request=False)


def _url_part(name: str, read: Callable[[Url], object]) -> None:
    def charge_and_read(url: Url) -> object:
        charge(2 + len(url.text) / 2)
        return read(url)

    define(f".get{name}", [Url], charge_and_read)


define("ip", [str], _ip, 10)
define("isIP", [str], succeeds(_ip), 10)
define("ip.isCanonical", [str], lambda text: str(_ip(text).address) == text, 20)
define("string", [Ip], lambda ip: str(ip.address), 10)
define(".family", [Ip], lambda ip: ip.address.version)
define(".isUnspecified", [Ip], lambda ip: ip.address.is_unspecified)
define(".isLoopback", [Ip], lambda ip: ip.address.is_loopback)
define(".isLinkLocalUnicast", [Ip], lambda ip: ip.address.is_link_local)
define(".isLinkLocalMulticast", [Ip], Ip.is_link_local_multicast)
define(".isGlobalUnicast", [Ip], Ip.is_global_unicast, 2)

define("cidr", [str], _cidr, 12)
define("isCIDR", [str], succeeds(_cidr), 12)
define("string", [Cidr], lambda cidr: f"{cidr.ip.address}/{cidr.length}", 10)
define(".ip", [Cidr], lambda cidr: cidr.ip)
define(".prefixLength", [Cidr], lambda cidr: cidr.length)
define(".masked", [Cidr], Cidr.masked, 30)
define(".containsIP", [Cidr, Ip], Cidr.contains, 1)
define(".containsIP", [Cidr, str], lambda cidr, text: cidr.contains(_ip(text)), 11)
define(".containsCIDR", [Cidr, Cidr], Cidr.covers, 1)
define(".containsCIDR", [Cidr, str], lambda cidr, text: cidr.covers(_cidr(text)), 13)

define("url", [str], _url, 10)
define("isURL", [str], succeeds(request_uri), 5)
_url_part("Scheme", lambda url: url.scheme)
_url_part("Host", lambda url: url.host)
_url_part("Hostname", lambda url: url.name_and_port()[0])
_url_part("Port", lambda url: url.name_and_port()[1])
_url_part("EscapedPath", Url.escaped_path)
_url_part("Query", Url.parameters)
