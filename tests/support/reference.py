"""Writes docs/api/ from the names that `scheduler` exports, their docstrings and their comments."""

import ast
import inspect
import re
import textwrap
from functools import cache
from importlib import import_module
from pathlib import Path

import scheduler
from scheduler.state.cluster import ClusterState

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "docs/api"
# Each page's title, and how the modules begin whose names it has. The first that fits counts.
PAGES = {
    "events": ("Events", ".state.events .plugins.volumes.events"),
    "cluster": ("The cluster", ".state .plugins.volumes"),
    "plugins": ("Plugins and their answers", ".api .framework"),
    "helpers": (
        "Columns, containers and decoding",
        ".containers .model.wire .model.quantity .model.protobuf .text .timestamps",
    ),
    "objects": ("Kubernetes' objects", ".model .plugins"),
}
ELSEWHERE = {"Cluster": "cluster", "Object": "objects"}
# Members that only the engine may use. A built-in rule that uses one fails a test.
ENGINE_ONLY = {
    "Hold": "keeps_the_same_as",
    "Holds": "announced if_needed announcements taken_over changed below is_shown known_keys touch "
    "hidden show_all",
    "NodeInfo": "by_priority held leaving older_than count evictable",
    "Nodes": "rule_holds touches images_version touched_since put count_pod",
    "Placeholder": "read manifest",
    "Pod": "raw_annotations generation has_conditions unscheduled",
    "Node": "raw_annotations",
    "PodInfo": "indexed serial",
    "ResourceColumns": "resize use",
    "Storage": "watches reads_annotations version free inline_users capacity attachments listing "
    "required_drivers spend "
    "adds_up is_on_offer disks_of disk_of object_changed object_seen pod_added pod_removed "
    "hold_added hold_removed",
    "Trial": "is_undoing keep on_undo mark back_to",
    "Verdict": "on_second_look narrowings in_the_way obstacles rules causes",
}


@cache
def exports():
    """The module of each name, relative to `scheduler`."""
    stub = ast.parse((ROOT / "scheduler/__init__.pyi").read_text())
    return {each.name: f".{line.module}" for line in stub.body for each in line.names}


@cache
def source_of(module):
    text = inspect.getsource(module)
    return ast.parse(text), text.splitlines()


def definitions(body, lines):
    """What a module or a class defines: by name, how it is written and what is said of it."""
    found = {}
    for each in body:
        if isinstance(each, ast.FunctionDef):
            found[each.name] = _signature(each), ast.get_docstring(each) or ""
            if each.name == "__init__":
                found |= {n: _field(n, line, lines) for line in each.body for n in _set_by(line)}
        elif isinstance(each, ast.Assign | ast.AnnAssign):
            found |= {name: _field(name, each, lines) for name in _set_by(each)}
    return {name: entry for name, entry in found.items() if not name.startswith("_")}


def members(cls):
    """With those of the bases that are not exported themselves."""
    found = {}
    for base in reversed(cls.__mro__):
        is_listed = base is not cls and any(base in each.__mro__ for each in _listed_bases(cls))
        if base.__module__.startswith("scheduler.") and not is_listed:
            tree, lines = source_of(inspect.getmodule(base))
            found |= definitions(_class_in(tree, base.__name__).body, lines)
    if cls is scheduler.Cluster:  # which passes these on
        found |= {name: entry for name, entry in members(ClusterState).items() if name in found}
        found |= {k: v for k, v in members(cls.__base__).items() if v[1]}
    hidden = ENGINE_ONLY.get(cls.__name__, "").split()
    if issubclass(cls, scheduler.Object) and cls is not scheduler.Object:
        hidden += members(scheduler.Object)  # which each kind only fills in
    if issubclass(cls, scheduler.Event) and cls is not scheduler.Event:
        hidden += members(scheduler.Event)
    return {name: entry for name, entry in found.items() if name not in hidden}


def pages():
    names = {page: [] for page in PAGES}
    for name, home in exports().items():
        fits = (page for page, (_, homes) in PAGES.items() if home.startswith(tuple(homes.split())))
        names[ELSEWHERE.get(name) or next(fits)].append(name)
    return {FOLDER / f"{page}.md": _page(PAGES[page][0], names[page]) for page in PAGES}


def _page(title, names):
    note = "Import these from `scheduler`. `make docs` writes this page from the docstrings."
    classes = [name for name in names if _is_class(name)]
    others = {
        name: definitions(*_body_of(exports()[name]))[name] for name in names if name not in classes
    }
    parts = [f"# {title}", note, *(part for name in classes for part in _class(name))]
    if others:
        parts += ["## Functions, types and constants", *_listing(others)]
    return "\n\n".join(parts) + "\n"


def _class(name):
    cls = getattr(scheduler, name)
    title = next((f"{name}({base.__name__})" for base in _listed_bases(cls)), name)
    tree, _ = source_of(inspect.getmodule(cls))
    said = _one_line(ast.get_docstring(_class_in(tree, name)) or "")
    return [f"## {title}", *filter(None, [said]), *_listing(members(cls))]


def _listing(entries):
    plain = [f"`{written}`" for written, said in entries.values() if not said]
    lines = [f"- `{written}`: {_one_line(said)}" for written, said in entries.values() if said]
    lines += [f"- {', '.join(plain)}"] if plain else []
    return ["\n".join(lines)] if lines else []


def _listed_bases(cls):
    return [base for base in cls.__mro__[1:] if getattr(scheduler, base.__name__, None) is base]


def _is_class(name):
    return _class_in(source_of(import_module(exports()[name], "scheduler"))[0], name) is not None


def _body_of(home):
    tree, lines = source_of(import_module(home, "scheduler"))
    return tree.body, lines


def _class_in(tree, name):
    classes = (each for each in tree.body if isinstance(each, ast.ClassDef))
    return next((each for each in classes if each.name == name), None)


def _set_by(statement):
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return []
    targets = getattr(statement, "targets", None) or [statement.target]
    parts = (part for target in targets for part in getattr(target, "elts", [target]))
    if statement.col_offset > 4:  # in __init__
        return [p.attr for p in parts if isinstance(p, ast.Attribute) and p.value.id == "self"]
    return [part.id for part in parts]


def _field(name, statement, lines):
    """Its comment stands behind it, or on the lines above."""
    said, above = lines[statement.end_lineno - 1].partition("  # ")[2], statement.lineno - 2
    while lines[above].lstrip().startswith("# "):
        said, above = f"{lines[above].lstrip()[2:]} {said}", above - 1
    hint = getattr(statement, "annotation", None)
    hint = re.sub(r"^ClassVar\[(.*)\]$", r"\1", _code(hint)) if hint else ""
    return f"{name}: {hint}" if hint else name, said.strip()


def _signature(function):
    returns = _code(function.returns)
    if any("property" in ast.unparse(each) for each in function.decorator_list):
        return f"{function.name}: {returns}"
    given = function.args
    names = [each.arg for each in given.args]
    for place, default in enumerate(given.defaults, len(names) - len(given.defaults)):
        names[place] += f"={ast.unparse(default)}"
    names += [f"*{given.vararg.arg}"] if given.vararg else []
    listed = ", ".join(name for name in names if name not in ("self", "cls"))
    return f"{function.name}({listed})" + ("" if returns == "None" else f" -> {returns}")


def _code(hint):
    return ast.unparse(hint).replace("'", "")


def _one_line(text):
    return " ".join(textwrap.dedent(text).split())


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text)
