import contextlib
import json
import math
from fractions import Fraction

import pytest
from hypothesis import given, settings, strategies as st

from scheduler.model import BadObject, decode
from scheduler.model.quantity import LARGEST, duration, instant, thousandths, whole
from scheduler.model.selectors import OPERATORS, NodeSelector, Requirement, Selector
from scheduler.registry import builtin_kinds
from scheduler.testing import World, node, pod

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)
SUFFIXES = {"": 1, "n": Fraction(1, 10**9), "m": Fraction(1, 1000), "k": 1000, "E": 10**18}
SUFFIXES |= {"Ki": 1024, "Gi": 2**30, "Ei": 2**60, "e3": 1000, "E-2": Fraction(1, 100)}


@pytest.mark.parametrize(
    ("text", "milli"),
    [
        ("100m", 100),
        ("0.1m", 1),
        (".5", 500),
        ("5.", 5000),
        ("1e3", 10**6),
        ("1E", 10**21),
        ("+1.5Ki", 1536_000),
        ("9Ei", LARGEST * 1000),
        ("1e999999999", LARGEST * 1000),
        ("1e-999999999", 1),
        ("0e999", 0),
        (0.1, 100),
        (2, 2000),
    ],
)
def test_quantities(text, milli):
    assert thousandths(text) == milli


@pytest.mark.parametrize(
    "text", ["", "Gi", "1 Gi", "1gi", "1K", "1.2.3", "1e", "\u0661", "1" * 200]
)
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        thousandths(text)


@seeded
@given(st.integers(0, 10**12), st.text("0123456789", max_size=12), st.sampled_from([*SUFFIXES]))
def test_quantities_agree_with_exact_arithmetic(units, fraction, suffix):
    exact = Fraction(f"{units}.{fraction}0") * SUFFIXES[suffix]
    assert whole(f"{units}.{fraction}{suffix}") == min(math.ceil(exact), LARGEST)


@seeded
@given(st.text("0123456789.+-:eEimnuhsKGTZ\u00b5 \n", max_size=30) | st.text(max_size=20))
def test_any_text_gives_a_finite_number_or_a_value_error(text):
    for parse in (thousandths, duration, instant):
        with contextlib.suppress(ValueError):
            assert math.isfinite(parse(text))


@seeded
@given(st.integers(0, 999), st.integers(0, 999), st.integers(0, 9999))
def test_the_parts_of_a_duration_add_up(hours, minutes, millis):
    expected = hours * 3600 + minutes * 60 + millis / 1000
    assert duration(f"{hours}h{minutes}m{millis}ms") == pytest.approx(expected)


@pytest.mark.parametrize("text", ["", "5", "-5s", "1d", "s", "1h 30m", "1s\n"])
def test_what_is_no_duration_is_refused(text):
    with pytest.raises(ValueError, match="is not a duration"):
        duration(text)


def test_a_time_needs_its_offset():
    assert instant("1970-01-01T01:00:10+01:00") == 10
    with pytest.raises(ValueError, match="is not a time"):
        instant("1970-01-01T01:00:10")


VALUES = st.sampled_from(["", "a", "1", "02", "-3", "9" * 30])
KEYS = st.sampled_from(["x", "y"])
REQUIREMENTS = st.builds(
    Requirement,
    KEYS,
    st.sampled_from([*sorted(OPERATORS), "Like"]),
    st.lists(VALUES, max_size=2).map(tuple),
)
TERMS = st.lists(st.lists(REQUIREMENTS, max_size=2).map(tuple).map(Selector), max_size=2)


@settings(seeded, max_examples=150)
@given(TERMS, st.lists(st.dictionaries(KEYS, VALUES), max_size=4))
def test_a_selector_matches_whole_columns_as_it_matches_single_nodes(terms, labels):
    world, selector = World(), NodeSelector(tuple(terms))
    world.add(*(node(f"n{index}", labels=each) for index, each in enumerate(labels)))
    nodes = world._driver.engine.cluster.nodes
    expected = sorted(nodes.index(n.name) for n in nodes if selector.matches(n.name, n.labels))
    assert nodes.matching(selector).nonzero()[0].tolist() == expected
    assert sorted(set(nodes.rows_matching(selector))) == expected


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (pod("p", cpu="lots"), "Pod default/p: container main: resources.requests.cpu: 'lots'"),
        (pod("p", cpu="-1"), "cpu: -1 is negative"),
        (pod("p", tolerations="all"), "Pod default/p: spec.tolerations: Expected `array"),
        (pod("p", priority="high"), "$.spec.priority"),
        (node("n", memory="1 GB"), "Node n: status.allocatable.memory: '1 GB'"),
    ],
)
def test_a_bad_object_is_named_with_its_field_and_the_cause(manifest, words):
    with pytest.raises(BadObject) as error:
        decode(builtin_kinds()[manifest["kind"]], json.dumps(manifest).encode())
    assert words in str(error.value)
