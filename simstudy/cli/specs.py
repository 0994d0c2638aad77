"""Commands that help to write or find a spec."""

import json
from pathlib import Path
from textwrap import shorten
from typing import Annotated

import typer

from simstudy.cli.data import refuse_to_overwrite
from simstudy.errors import InputError

SCHEMA_FILE = "simstudy.schema.json"


def new(
    name: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="A name or your file; by default 2pl.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="The same, as an option.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="SPEC.yaml", help="By default standard output.")] = None,
) -> None:
    """Write a commented spec for a model. With --out, a schema beside it gives editors completion."""
    from simstudy.files.text import path_from
    from simstudy.model import USUAL_MODEL
    from simstudy.spec.template import new_spec

    if name and name.lower().endswith((".yaml", ".yml")) and not out:
        out, name = Path(name), None
    if name and model:
        raise InputError(f"{name} and --model {model} both name the model. Give one of them.")
    chosen = name or model or USUAL_MODEL
    if out is None:
        print(new_spec(chosen), end="")
        return
    refuse_to_overwrite(out)
    # A spec names a file relative to itself.
    text = new_spec(chosen, path_from(out.parent, Path(chosen)).as_posix())
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(f"# yaml-language-server: $schema={SCHEMA_FILE}\n{text}", encoding="utf-8")
    if not out.with_name(SCHEMA_FILE).exists():
        out.with_name(SCHEMA_FILE).write_text(_schema_text(), encoding="utf-8")
    print(f"Wrote {out}.")


def schema() -> None:
    """Print the JSON Schema of specs."""
    print(_schema_text())


def studies() -> None:
    """List the examples and the papers' studies, which run by name, and the folder that holds them."""
    from simstudy.spec.shipped import FOLDER, shipped
    from simstudy.spec.yaml_file import read_yaml

    files = shipped()
    for name, path in files.items():
        spec, first = read_yaml(path), path.read_text(encoding="utf-8").partition("\n")[0]
        comment = first[1:] if first.startswith("#") else ""
        about = spec.get("description").text() if spec.has("description") else comment
        print(f"{name:{max(map(len, files))}}  {shorten(about, 110, placeholder=' ...')}".rstrip())
    print(f"\nThey are in {FOLDER}.")


def _schema_text() -> str:
    from simstudy.spec.schema import spec_schema

    return json.dumps(spec_schema(), indent=1)


COMMANDS = (new, schema, studies)
