"""Adds to the site the pages that are made from the source: the API, and the examples."""

import ast
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PUBLIC_MODULES = [
    "touchline",
    *(f"touchline.{name}" for name in ("callbacks", "envs", "algorithms", "testing")),
    *(f"touchline.parts.{name}" for name in ("settings", "networks", "experience", "optimise")),
]
API_NOTE = (
    "This page is made from the docstrings. A method that [the manual's own pages](../python.md) "
    "do not name is internal, and may change."
)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add a page for each public module, and one for the examples."""
    for module in PUBLIC_MODULES:
        files.append(File.generated(config, f"api/{module}.md", content=api_page(module)))
    files.append(File.generated(config, "examples.md", content=examples_page()))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    """Point each link to a file in examples/, which the site lacks, at its copy on a page."""
    return re.sub(r"\]\(\.\./examples/(\w+)\.py\)", r"](examples.md#\1py)", markdown)


def api_page(module: str) -> str:
    """Return a page that asks mkdocstrings for each of a module's public names."""
    path = ROOT.joinpath("src", *module.split("."))
    tree = ast.parse(
        (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text()
    )
    names = next(
        ast.literal_eval(node.value)
        for node in tree.body
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__"
    )
    # A module's path for each name that it imports, as `touchline.train` is also a module's name.
    homes = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            homes |= {alias.name: node.module for alias in node.names}
            names += [alias.name for alias in node.names if is_reexported_class(alias)]
    in_order = sorted(set(names), key=lambda name: (name[0].isupper(), name))
    options = "\n    options: {show_root_heading: true, show_root_full_path: false}"
    entries = [f"::: {homes.get(name, module)}.{name}{options}" for name in in_order]
    return "\n\n".join([f"# `{module}`", ast.get_docstring(tree) or "", API_NOTE, *entries])


def is_reexported_class(alias: ast.alias) -> bool:
    """Tell whether an import is written `PPO as PPO`, which makes a class public."""
    return alias.asname == alias.name and alias.name[0].isupper()


def examples_page() -> str:
    """Return a page with the whole of each example."""
    sections = ["# Examples", "Each is a file in `examples/`, which ends by checking its result."]
    for path in sorted((ROOT / "examples").glob("*.py")):
        sections += [f"## {path.name}", f"```python\n{path.read_text()}```"]
    return "\n\n".join(sections)
