"""The built-in rules use the plugin API that the docs name, and nothing else."""

import ast
import re
from importlib import import_module

import pytest
from mypy import build, nodes, types
from mypy.modulefinder import BuildSource
from mypy.options import Options
from mypy.server.subexpr import get_subexpressions

import scheduler
from scheduler import Arguments, Plugin
from scheduler.testing import World, claim, node, pod, volume
from tests.support import reference

PLUGINS = reference.ROOT / "scheduler/plugins"


def test_the_reference_says_what_the_docstrings_do():
    written = {path: path.read_text() for path in reference.FOLDER.iterdir()}
    assert written == reference.pages(), "run `make docs`"


def members_in_use():
    """By the types that mypy infers: a class of Berth's outside the plugins, and its member."""
    options = Options()
    options.export_types = options.preserve_asts = options.ignore_missing_imports = True
    options.cache_dir = str(reference.ROOT / ".mypy_cache/api")
    options.mypy_path = [str(reference.ROOT)]
    sources = []
    for path in PLUGINS.rglob("*.py"):
        module = ".".join(path.relative_to(reference.ROOT).with_suffix("").parts)
        sources.append(BuildSource(str(path), module.removesuffix(".__init__"), path.read_text()))
    result = build.build(sources, options)
    for source in sources:
        for use in get_subexpressions(result.graph[source.module].tree):
            if isinstance(use, nodes.MemberExpr) and use.expr in result.types:
                for cls in classes_in(result.types[use.expr]):
                    home = cls.get_containing_type_info(use.name)
                    if home and re.match(r"scheduler\.(?!plugins)", home.fullname):
                        yield cls, use.name


def classes_in(hint):
    match types.get_proper_type(hint):
        case types.UnionType() as union:
            return [cls for each in union.items for cls in classes_in(each)]
        case types.TupleType() as named:
            return [named.partial_fallback.type]
        case types.Instance() as instance:
            return [instance.type]
    return []


def test_the_built_in_rules_use_only_members_that_the_reference_lists():
    def is_listed(cls, member):
        public = (getattr(scheduler, each.name) for each in cls.mro if each.name in dir(scheduler))
        return any(member in reference.members(each) for each in public)

    used = set(members_in_use())
    assert len(used) > 300
    unlisted = {f"{cls.name}.{member}" for cls, member in used if not is_listed(cls, member)}
    assert {name for name in unlisted if not name.endswith("._replace")} == set()


def test_keep_place_works_as_a_users_plugin(tmp_path, monkeypatch):
    (tmp_path / "my_place").mkdir()
    for path in (PLUGINS / "keep_place").glob("*.py"):
        text = path.read_text().replace("scheduler.plugins.keep_place", "my_place")
        (tmp_path / "my_place" / path.name).write_text(text.replace('"keep-place"', '"my-place"'))
        imports = [each for each in ast.walk(ast.parse(text)) if isinstance(each, ast.ImportFrom)]
        for each in imports:
            if each.module.startswith("scheduler"):
                assert each.module == "scheduler"
                assert {name.name for name in each.names} <= set(reference.exports())
    monkeypatch.syspath_prepend(tmp_path)
    copy = import_module("my_place.plugin").KeepPlace

    def db():
        made = pod("db", cpu=3, claims=["data"])
        owner = {"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "uid": "1"}
        made["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        return made

    for plugins, winner in (([], "web"), ([copy], "db")):
        world = World(*plugins, disabled_rules=["keep-place"])
        world.add(node("a"), volume("v", node="a"), claim("data", volume="v"), db())
        world.add(pod("web", cpu=3))
        world.delete("Pod", "db")
        world.add(db())
        assert world.node_of(winner) == "a"


class Finder(Plugin):
    def __init__(self, cluster, args):
        super().__init__(cluster, args)
        Finder.seen = cluster


def test_a_plugin_finds_pods_by_name_and_by_label():
    world = World(Finder)
    cluster, db = Finder.seen, {"app": "db"}

    def found(labels, namespace):
        return [(info.pod.key, info.node_name) for info in cluster.pods_labelled(labels, namespace)]

    world.add(node("a"), pod("one", labels=db), pod("huge", labels=db, cpu=9), pod("web"))
    assert found(db, "default") == [("default/one", "a")]
    world.add(pod("shop/two", labels=db | {"role": "primary"}))
    with cluster.trial():
        cluster.remove_pod(cluster.pod_named("one").uid)
        assert found(db, "default") == []
    assert found(db, None) == [("default/one", "a"), ("shop/two", "a")]
    assert found(db | {"role": "primary"}, None) == [("shop/two", "a")]
    world.patch("Pod", "one", {"metadata": {"labels": {"app": "other"}}})
    assert found(db, "default") == []
    assert cluster.pod_named("huge").node_name == ""
    assert cluster.pod_named("two", "shop") is cluster.pod_named("shop/two") is not None
    assert cluster.pod_named("two") is None


def test_a_plugin_does_not_get_the_engines_own_state():
    World(Finder)
    assert not {"store", "timers", "events", "watch", "guard"} & set(dir(Finder.seen))


def test_an_argument_in_pythons_spelling_is_named_with_the_right_one():
    class Racks(Plugin):
        class Args(Arguments, frozen=True):
            rack_label: str = "rack"

    with pytest.raises(
        ValueError, match=r"Racks.rack_label: unknown field; did you mean rackLabel"
    ):
        World((Racks, {"rack_label": "row"}))
