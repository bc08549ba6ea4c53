"""Finds the selectors in a site's source, and what each is for. It can also replace them."""

import ast
import io
import tokenize
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import TypeGuard

from crawler.learning.module_text import string_literal

TAKES_A_SELECTOR = ("css", "xpath", "each", "table", "links", "follow", "download")
TAKES_FIELDS = ("fields", "extract", "each")
LINKS_TO = "links to "  # with a parser's name, what a selector of links is for

Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(eq=False)
class Use:
    """One selector in the source."""

    literal: ast.Constant
    method: str  # the one that it is given to. A field of `each` has "fields".
    function: str
    purposes: set[str] = field(default_factory=set)  # the fields and links that it may feed
    is_list: bool = False
    row: "Use | None" = None  # the selector of the element that it is read inside

    @property
    def text(self) -> str:
        """The selector itself."""
        return str(self.literal.value)

    def rows_around(self, changes: Mapping["Use", str]) -> list[str]:
        """Return the selectors of the elements that this is read inside, the outermost first."""
        if self.row is None:
            return []
        return [*self.row.rows_around(changes), changes.get(self.row, self.row.text)]


class SiteFile:
    """The source of a site's module."""

    def __init__(self, path: Path) -> None:
        self.path = path
        data = path.read_bytes()
        self.encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        self.source = data.decode(self.encoding)  # with its own line endings
        tree = ast.parse(self.source)
        self._parents = {
            child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)
        }
        self._constants = {name: value for name, value, _ in _constants_in(tree)}
        self._functions = {node.name: node for node in tree.body if isinstance(node, Function)}
        self._rows: dict[ast.AST, Use] = {}  # by the call that selects them
        self.uses = [
            use for function in self._functions.values() for use in self._uses_in(function)
        ]

    @property
    def function_names(self) -> set[str]:
        """The names of the functions at the top level of the file."""
        return set(self._functions)

    def uses_of(self, parser: str) -> list[Use]:
        """Return the selectors of a parser, and of the functions in this file that it calls."""
        names = [parser] if parser in self._functions else []
        for name in names:  # it grows
            calls = (n.func for n in ast.walk(self._functions[name]) if isinstance(n, ast.Call))
            called = {each.id for each in calls if isinstance(each, ast.Name)}
            names += sorted(called & self._functions.keys() - set(names))
        return [use for use in self.uses if use.function in names]

    def changed(self, selectors: Mapping[Use, str]) -> str:
        """Return the source with these selectors in place of the old ones, and nothing else new."""
        data = self.source.encode()  # ast counts columns in UTF-8
        starts = [0]
        for line in data.splitlines(keepends=True):
            starts.append(starts[-1] + len(line))
        edits = {use.literal: text for use, text in selectors.items()}
        for literal in sorted(edits, key=lambda each: (each.lineno, each.col_offset), reverse=True):
            start = starts[literal.lineno - 1] + literal.col_offset
            end = starts[(literal.end_lineno or 0) - 1] + (literal.end_col_offset or 0)
            text = edits[literal]
            keeps_single_quotes = data[start:end].startswith(b"'") and "'" not in text
            new = repr(text) if keeps_single_quotes else string_literal(text)
            data = data[:start] + new.encode() + data[end:]
        return data.decode()

    def redefine(self, module: ModuleType, selectors: Mapping[Use, str]) -> None:
        """Define the module's functions and constants anew, and empty its sets of things seen."""
        tree = ast.parse(self.changed(selectors))
        constants = [statement for _, _, statement in _constants_in(tree)]
        sets = [node for node in tree.body if ast.unparse(node).endswith(" = set()")]
        tree.body = [n for n in tree.body if isinstance(n, Function) or n in constants + sets]
        exec(compile(tree, self.path, "exec"), vars(module))

    def _uses_in(self, function: Function) -> Iterator[Use]:
        calls = [node for node in ast.walk(function) if isinstance(node, ast.Call)]
        for call in sorted(calls, key=lambda each: (each.end_lineno, each.end_col_offset)):
            if not isinstance(call.func, ast.Attribute):
                yield from self._uses_through_helper(call, function)
                continue
            method, row = call.func.attr, self._row_behind(call.func.value, function)
            if (
                method in TAKES_A_SELECTOR
                and call.args
                and (literal := self._literal(call.args[0]))
            ):
                purposes = self._purposes(call, function, set())
                if method in ("follow", "download"):
                    purposes = {_links_of(call)}
                row = self._rows[call] = Use(literal, method, function.name, purposes, row=row)
                yield row
            for name, value in self._keywords(call) if method in TAKES_FIELDS else ():
                members = value.elts if isinstance(value, ast.List) else [value]
                for literal in filter(None, map(self._literal, members)):
                    purposes = {name} | self._purposes_of_key(name, function)
                    kind = "extract" if method == "extract" else "fields"
                    yield Use(
                        literal, kind, function.name, purposes, isinstance(value, ast.List), row
                    )

    def _uses_through_helper(self, call: ast.Call, function: Function) -> Iterator[Use]:
        """Yield the selector in a call such as text(page, "h1"), if `text` is in this file."""
        helper = self._functions.get(_name_in([call.func]))
        if helper is None:
            return
        for parameter, given in zip(helper.args.args, call.args, strict=False):
            method = _method_given(parameter.arg, helper)
            if method and (literal := self._literal(given)):
                purposes = self._purposes(call, function, set())
                row = self._row_behind(call.args[0], function)
                yield Use(literal, method, function.name, purposes, row=row)

    def _literal(self, node: ast.AST) -> ast.Constant | None:
        """Return the string that is written here, or that NAME or NAMES["key"] stands for."""
        if isinstance(node, ast.Name):
            node = self._constants.get(node.id, node)
        elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
            named = self._constants.get(_name_in([node.value]))
            node = dict(_entries_of(named)).get(str(node.slice.value), node)
        return node if isinstance(node, ast.Constant) and isinstance(node.value, str) else None

    def _keywords(self, call: ast.Call) -> Iterator[tuple[str, ast.AST]]:
        for keyword in call.keywords:
            value = keyword.value
            if keyword.arg:
                yield keyword.arg, value
            else:
                yield from _entries_of(self._constants.get(_name_in([value]), value))

    def _row_behind(self, receiver: ast.AST, function: Function) -> Use | None:
        """Return the selector that gave what a method is called on, such as `row` in a loop."""
        while isinstance(receiver, ast.Subscript):
            receiver = receiver.value
        if not isinstance(receiver, ast.Name):
            return self._rows.get(receiver)
        for node in ast.walk(function):
            target, source = _binding(node)
            names = ast.walk(target) if target else ()
            if source and any(
                isinstance(each, ast.Name) and each.id == receiver.id for each in names
            ):
                return next(
                    (self._rows[each] for each in ast.walk(source) if each in self._rows), None
                )
        return None

    def _purposes(self, node: ast.AST, function: Function, seen: set[str]) -> set[str]:
        """Follow a value outwards, and through variables, to the field or link that it becomes."""
        parent = self._parents[node]
        if isinstance(parent, ast.keyword) and parent.arg:
            call = self._parents[parent]
            return {_links_of(call) if _is_request(call) and parent.arg == "url" else parent.arg}
        if isinstance(parent, ast.Dict) and node in parent.values:
            key = parent.keys[parent.values.index(node)]
            if isinstance(key, ast.Constant):
                return {str(key.value)}
        if _is_request(parent):
            return {_links_of(parent)} if node in parent.args[:1] else set()
        if isinstance(parent, ast.Return):  # the function's callers decide
            return self._purposes_of_result(function, seen)
        target, source = _binding(parent)
        if target is not None and source is node:
            return self._purposes_of_target(target, function, seen)
        return set() if isinstance(parent, ast.stmt) else self._purposes(parent, function, seen)

    def _purposes_of_target(self, target: ast.AST, function: Function, seen: set[str]) -> set[str]:
        if isinstance(target, ast.Subscript) and isinstance(target.slice, ast.Constant):
            return {str(target.slice.value)}
        if isinstance(target, ast.Attribute):
            return {target.attr}
        purposes = {each.id for each in ast.walk(target) if isinstance(each, ast.Name)} - seen
        seen |= purposes
        for node in ast.walk(function):
            if (
                isinstance(node, ast.Name)
                and isinstance(node.ctx, ast.Load)
                and node.id in purposes
            ):
                purposes = purposes | self._purposes(node, function, seen)
        return purposes

    def _purposes_of_key(self, name: str, function: Function) -> set[str]:
        """A field may be passed on under another name, as in Request(row["url"], ...)."""
        purposes: set[str] = set()
        for node in ast.walk(function):
            if isinstance(node, ast.Constant) and node.value == name:
                holder = self._parents[node]
                if isinstance(holder, ast.Subscript | ast.Call):
                    purposes |= self._purposes(holder, function, set())
        return purposes

    def _purposes_of_result(self, helper: Function, seen: set[str]) -> set[str]:
        purposes: set[str] = set()
        for caller in self._functions.values() if helper.name not in seen else ():
            for node in ast.walk(caller):
                if isinstance(node, ast.Call) and _name_in([node.func]) == helper.name:
                    purposes |= self._purposes(node, caller, seen | {helper.name})
        return purposes


def _constants_in(tree: ast.Module) -> Iterator[tuple[str, ast.AST, ast.stmt]]:
    """Yield the module's named strings, and its dicts of them."""
    for statement in tree.body:
        target, value = _binding(statement)
        if isinstance(target, ast.Name) and isinstance(statement, ast.Assign | ast.AnnAssign):
            parts = (
                [each for each in ast.walk(value) if isinstance(each, ast.expr)] if value else []
            )
            strings = [e for e in parts if isinstance(e, ast.Constant) and isinstance(e.value, str)]
            if (
                value
                and strings
                and all(e in strings or isinstance(e, ast.Dict | ast.List) for e in parts)
            ):
                yield target.id, value, statement


def _entries_of(node: ast.AST | None) -> Iterator[tuple[str, ast.AST]]:
    for key, value in (
        zip(node.keys, node.values, strict=True) if isinstance(node, ast.Dict) else ()
    ):
        if isinstance(key, ast.Constant):
            yield str(key.value), value


def _method_given(parameter: str, helper: Function) -> str:
    """Return "css" or "xpath", if the function uses this parameter as a selector."""
    for call in (node for node in ast.walk(helper) if isinstance(node, ast.Call) and node.args):
        names = [each.id for each in ast.walk(call.args[0]) if isinstance(each, ast.Name)]
        if _name_in([call.func]) in ("css", "xpath") and parameter in names:
            return _name_in([call.func])
    return ""


def _is_request(node: ast.AST) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and _name_in([node.func]) == "Request"


def _links_of(call: ast.Call) -> str:
    """Name the links of a Request or of `page.follow` after the parser that they go to."""
    by_keyword = [each.value for each in call.keywords if each.arg == "parser"]
    return LINKS_TO + _name_in(call.args[1:2] + by_keyword)


def _binding(node: ast.AST) -> tuple[ast.AST | None, ast.AST | None]:
    """Return what an assignment or a loop names, and where its value comes from."""
    if isinstance(node, ast.Assign):
        return node.targets[0], node.value
    if isinstance(node, ast.AnnAssign | ast.AugAssign | ast.NamedExpr):
        return node.target, node.value
    if isinstance(node, ast.For | ast.comprehension):
        return node.target, node.iter
    return None, None


def _name_in(nodes: list[ast.expr]) -> str:
    """Return the first node's name, as of a function that is passed on, or ""."""
    return getattr(nodes[0], "id", getattr(nodes[0], "attr", "")) if nodes else ""
