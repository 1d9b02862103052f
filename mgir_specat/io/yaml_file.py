"""YAML as people type it."""

import re
from pathlib import Path
from typing import Any

import yaml
from yaml.constructor import ConstructorError

from ..errors import InputError
from .formats import check_exists

TAG = "tag:yaml.org,2002:"
# The escapes that YAML and JSON writers put in a path. Any other backslash is a Windows separator.
DELIBERATE_ESCAPE = re.compile(r'\\([\\"/\s]|x[0-9A-F]{2}|u[0-9a-fA-F]{4}|U[0-9A-F]{8})')
BACKSLASH_CURE = "write a Windows path in single quotes, or with forward slashes"
NO_BREAK_SPACE = "a no-break space, as pasted from a web page; retype the spaces"


class Loader(yaml.SafeLoader):
    """Numbers as in YAML 1.2, where 4e-4 is one, 010 is ten, and 2:2:56 and 2024-01-02 are text."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise ConstructorError(None, None, f"`{key.value}` is given twice; keep one", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_scalar(self, node: Any) -> Any:
        if getattr(node, "style", None) == '"':
            typed = node.start_mark.buffer[node.start_mark.pointer : node.end_mark.pointer]
            if "\\" in DELIBERATE_ESCAPE.sub("", typed) or re.match(r'"[A-Za-z]:\\[^\\]', typed):
                problem = f"a backslash in double quotes is an escape; {BACKSLASH_CURE}"
                raise ConstructorError(None, None, problem, node.start_mark)
        elif not getattr(node, "style", None) and "\N{NO-BREAK SPACE}" in node.value:
            problem = f"this line has {NO_BREAK_SPACE}"
            raise ConstructorError(None, None, problem, node.start_mark)
        return super().construct_scalar(node)


Loader.yaml_implicit_resolvers = {
    first: [(tag, form) for tag, form in resolvers if tag.removeprefix(TAG) not in ("int", "float", "timestamp")]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
Loader.add_implicit_resolver(TAG + "int", re.compile(r"[-+]?\d+(_\d+)*$"), list("-+0123456789"))
Loader.add_implicit_resolver(
    TAG + "float",
    re.compile(r"[-+]?((\d[\d_]*\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+|\.inf)$"),
    list("-+.0123456789"),
)
Loader.add_constructor(TAG + "int", lambda loader, node: int(node.value))


def read_yaml(path: str | Path) -> dict[str, Any]:
    """The file's top-level mapping; an empty file gives an empty one."""
    check_exists(Path(path))
    try:
        document = yaml.load(Path(path).read_bytes(), Loader)
    except yaml.MarkedYAMLError as error:
        problem = error.problem or "this is not valid YAML"
        if "'\\t'" in problem:
            problem = "YAML allows no tabs here; use spaces"
        elif "escape" in problem and BACKSLASH_CURE not in problem:
            problem += f"; {BACKSLASH_CURE}"
        elif "mapping values" in problem and ":\N{NO-BREAK SPACE}".encode() in Path(path).read_bytes():
            problem = f"at or above this, a colon is followed by {NO_BREAK_SPACE}"
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: {problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not UTF-8 text. Save it as plain text in that encoding.") from None
    if not isinstance(document, dict | None):
        raise InputError(f"{path} must hold `key: value` lines, with a space after each colon.")
    return document or {}
