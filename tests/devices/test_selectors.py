import subprocess
import sys

import pytest

from scheduler.memory.device_builders import DEVICE_DRIVER, device, resource_slice
from scheduler.plugins.devices.cel import selector
from scheduler.plugins.devices.cel.selector import Selector
from scheduler.plugins.devices.model.slices import ResourceSlice
from tests.devices.support import encode
from tests.support.devices import ATTRIBUTES as A, CAPACITY as C

TRAITS = {
    "model": "Tesla-A100",
    "cores": 108,
    "healthy": True,
    "firmware": {"version": "1.10.0-rc.1+b7"},
    "fabric.example.com/link": "fast",
}
SLICE = resource_slice("s", [device("d", TRAITS, capacity={"memory": "40Gi"})])
(GPU,) = ResourceSlice.decode(encode(SLICE)).devices
TEN = str(list(range(10)))


def answer(expression):
    return Selector(expression).evaluate(DEVICE_DRIVER, GPU, lambda steps: None)


@pytest.mark.parametrize(
    "expression",
    [
        f"device.driver == '{DEVICE_DRIVER}' && !device.allowMultipleAllocations",
        f"{A}.healthy && {A}['cores'] > 107.5",
        f"{A}.model.lowerAscii().matches('^.*a100.*$') && matches({A}.model, 'A[0-9]{{3}}')",
        f"{A}.model.replace('-', ' ').split(' ').join('_') == 'Tesla_A100'",
        f"['H100', 'A100'].exists(m, {A}.model.endsWith(m))",
        "[1, 2, 3].map(n, n > 1, n * 2) == [4, 6] && [1, 2].filter(n, n > 1).all(n, n == 2)",
        'device.attributes["fabric.example.com"].link == "fast" // not device.attributes[',
        "!has(device.attributes['other.example.com'].link)",
        "!('x' in device.capacity['other.example.com'])",
        "!('other.example.com' in device.attributes) && 'fabric.example.com' in device.attributes",
        f"{A}.?tier.orValue(2) == 2 && device.attributes[device.driver].cores == 108",
        f"cel.bind(g, {A}, g.healthy && g.cores == 108 && 'model' in g)",
        f"{A}.model != \"device.attributes['x']\" && r'\\d' == '\\\\d'",
        f"{C}.memory == quantity('40960Mi') && {C}.memory != quantity('40G')",
        f"{C}.memory.isGreaterThan(quantity('40G')) && {C}.memory.isLessThan(quantity('1Ti'))",
        f"{C}.memory.sub(quantity('39Gi')).add(1).asInteger() == 1073741825",
        f"sign({C}.memory) == 1 && {C}.memory.asApproximateFloat() > 4",
        "isQuantity('1.5Gi') && !isQuantity('1GB') && !quantity('1500m').isInteger()",
        f"{A}.firmware.isGreaterThan(semver('1.9.0')) && {A}.firmware.isLessThan(semver('1.10.0'))",
        f"{A}.firmware == semver('1.10.0-rc.1') && {A}.firmware.minor() == 10",
        "semver('1.0.0-rc.9').compareTo(semver('1.0.0-rc.10')) == -1",
        "semver('1.0.0-9').isLessThan(semver('1.0.0-a'))",
        "!isSemver('v1.02') && isSemver('v1.02', true) && semver('v1.02', true) == semver('1.2.0')",
        "1 < 2.5 && 2u > -1 && -7 / 2 == -3 && -7 % 2 == -1 && {true: 1}[true] == 1",
        "cel.bind(a, device.attributes, !has(a['other.example.com'].broken))",
        "['a ', 'h '].map(m, m.trim()).map(m, m.upperAscii()) == ['A', 'H']",
        "[1, 0].exists((n), 1 / n == 1) && [0, 1].exists(n, 1 / n == 1) && (1 / 0 == 1 || true)",
        "[5, 6].all(i, n, n == i + 5) && {'a': 1}.transformMap(k, v, v + 1) == {'a': 2}",
        "cidr('10.1.0.0/16').containsIP('10.1.0.4') && url('https://a:80/b').getPort() == '80'",
        "'a1b22'.findAll('[0-9]+') == ['1', '22'] && sets.contains([1, 2], [2])",
        "!format.dns1123Label().validate('a-b').hasValue() && '%d'.format([1]) == '1'",
        "(timestamp('2030-01-31T23:00:00Z') + duration('1h')).getMonth('Europe/Paris') == 1",
        "['b', 'a'].max() == 'b' && [1.5].filter(n, false).sum() + 0.5 == 0.5",
        r"""'%s'.format([['é\u00a0']]) == r'["é\u00a0"]'""",
        # Kubernetes 1.34 refuses these in a new claim, so only later servers could be asked.
        "lists.range(4).slice(1, 3).reverse() == [2, 1] && [2, 1, 2].distinct().sort() == [1, 2]",
        "[[1], [], [2]].flatten() == [1, 2] && [[[1]], [[2]]].flatten(2) == [1, 2]",
        "['bb', 'c', 'aaa'].sortBy(s, size(s)) == ['c', 'bb', 'aaa']",
        f"{A}.model.includes('Tesla-A100') && [1, 2].includes(2) && !{A}.model.includes('A100')",
        pytest.param("(" * 249 + "true" + ")" * 249, id="nested as deeply as the server allows"),
        pytest.param(
            "size(" + "[!(false || true && size(" * 80 + "''" + ") > 1)]" * 80 + ") == 1", id="deep"
        ),
        pytest.param(" + ".join("1" * 240) + " == 240" + " && true" * 1000, id="long"),
    ],
)
def test_what_kubernetes_offers_a_selector_works(expression):
    assert answer(expression) is True
    assert answer(f"!({expression}\n)") is False


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        (f"{A}.modle == 't4'", "CEL runtime error: no such key: modle"),
        (f"{A}.cores", "CEL runtime error: the result is of type int, not bool"),
        (f"{C}.memory.compareTo(semver('1.0.0')) == 0", "no such overload: compareTo(kubernetes.Q"),
        ("quantity('lots') == quantity('1')", "'lots' is not a quantity"),
        (f"{C}.memory > quantity('1Gi')", "no such overload: <(kubernetes.Quantity"),
        ("device.", "CEL compile error: Syntax error"),
        ("'never closed", "CEL compile error"),
        ("matches(", "CEL compile error"),
        ("", "CEL compile error"),
        ("uri('a') == 1", "CEL compile error: undeclared reference to 'uri'"),
        ("devcie.driver == ''", "CEL compile error: undeclared reference to 'devcie'"),
        ("[1].all(1, true)", "all() needs a simple name"),
        ("9223372036854775807 + 1 > 0", "integer overflow"),
        ("'a'.matches('(')", "error parsing regexp"),
        ("[1].slice(1, 2) == []", "cannot slice(1, 2)"),
        pytest.param("(" * 5000 + "true" + ")" * 5000, "nested too deeply", id="too deep"),
        ("true || " * 2000 + "true", "longer than 10240 characters"),
    ],
)
def test_an_error_is_not_false(expression, error):
    assert error in answer(expression)


def doubling(levels):
    binds = "".join(f"cel.bind(v{n + 1}, v{n} + v{n} + v{n} + v{n}, " for n in range(levels))
    return f"cel.bind(v0, [1], {binds}size(v{levels}) > 0{')' * (levels + 1)}"


def shared(levels):
    """Equal lists that take no memory, and as long to compare as if they did."""
    binds = "".join(f"cel.bind(v{n + 1}, [v{n}, v{n}], " for n in range(levels))
    return f"cel.bind(v0, [1], {binds}v{levels} == v{levels}{')' * (levels + 1)}"


@pytest.mark.parametrize(
    "expression",
    [
        "".join(f"{TEN}.all(({v}), " for v in "abcdef") + "true)))))) || true",
        doubling(14),
        shared(60),
        "size('aaaaaaaa'" + ".replace('a', 'aaaaaaaa')" * 12 + ") > 0",
        "lists.range(9223372036854775807).size() > 0",
        "lists.range(5000).distinct().size() > 0",
        "'%.999999999f'.format([1.0]) == ''",
        r"lists.range(100).exists(n, 'a'.matches('\\pL{900}' + string(n)))",
    ],
)
def test_a_selector_that_would_run_long_or_fill_the_memory_is_stopped(expression, monkeypatch):
    monkeypatch.setattr(selector, "MOST_STEPS", 100_000)
    assert answer(expression) == "CEL runtime error: cost limit exceeded"


def test_a_pattern_that_would_make_other_engines_backtrack_is_cheap():
    steps = []
    hard = Selector(f"'{'a' * 60}!'.matches('^(a+)+$')")
    assert hard.evaluate(DEVICE_DRIVER, GPU, steps.append) is False
    assert 0 < sum(steps) < 500


@pytest.mark.parametrize(
    ("expression", "names"),
    [
        ("device.driver == 'a'", set()),
        (f"{A}.model == 'a' && {C}['memory'] == quantity('1')", {"model", "memory"}),
        (f"has({A}.a) || {A}.?b.orValue(true) || 'c' in {A}", {"a", "b", "c"}),
        (f"cel.bind(g, {A}, g.a && 'b' in g)", {"a", "b"}),
        (f"cel.bind(g, {A}, g.a && size(g) > 1)", None),
        (f"{A}.exists(name, name == 'uuid')", None),
        (f"'uu' + 'id' in {A}", None),
        (f"{A}['uu' + 'id'] == ''", None),
        (rf"{A}['uu\x69d'] == ''", {"uuid"}),
        ("cel.bind(d, device, cel.bind(a, d.attributes, a[d.driver].x))", {"x"}),
        ("[device].all(d, d.attributes.size() > 0)", None),
        ("'a.example.com' in device.attributes", None),
    ],
)
def test_it_is_known_what_a_selector_can_read(expression, names):
    assert Selector(expression).names_read == names


def test_the_library_is_loaded_only_when_a_selector_runs():
    code = "import sys, scheduler.plugins.devices.survey; sys.exit('re2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
