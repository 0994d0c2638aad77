"""Commands for one data set or one model."""

import json
import math
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import simstudy
from simstudy.errors import InputError
from simstudy.fields import Field

Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A setting, written as in a spec.")
]
ModelName = Annotated[
    str, typer.Option("--model", metavar="NAME", help="See `simstudy models`, or name your own file.")
]


def fit(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A CSV, Excel, SPSS or Parquet file of responses.")],
    model: ModelName,
    key: Annotated[Path | None, typer.Option(metavar="KEY.csv", help="Right options, or items' traits.")] = None,
    assignments: Assignments = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Save all below, and a study of this test.")] = None,
    redraw: Annotated[bool, typer.Option("--redraw", help="Let that study allow for this fit's uncertainty.")] = False,
    parameters: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Save the estimates.")] = None,
    scores: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Save persons' scores.")] = None,
    figures: Annotated[Path | None, typer.Option(metavar="DIR", help="Save curves and information as PDF.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Fit one model to a data file. Exits with 1 if it does not converge."""
    refuse_to_overwrite(parameters, scores, figures)
    if redraw and not out:
        raise InputError("--redraw is about the study that --out saves. Add --out DIR.")
    if out:
        from simstudy.api.saving import require_empty

        require_empty(out)
    settings = _settings(assignments, taken=("model", "data", "key"))
    se = Field.of(settings.pop("se", True), "se").flag()
    fitted = simstudy.fit(data, _model(model), key=key, se=se, **settings)
    if as_json:
        print(fitted.reading, file=sys.stderr)
    try:  # Saving comes first, since a pipe to head ends the command at its output.
        if out:
            fitted.save(out, redraw=redraw)
            print(f"Saved in {out}.", file=sys.stderr)
        _save(fitted, parameters, scores, figures)
    finally:
        print(json.dumps(_without_nan(_report(fitted)), indent=1) if as_json else fitted)
    raise typer.Exit(0 if fitted.converged else 1)


def _save(fitted: "simstudy.Fitted", parameters: Path | None, scores: Path | None, figures: Path | None) -> None:
    for path, table in ((parameters, "parameters"), (scores, "score_table")):
        if path:
            from simstudy.report.csv_file import write_csv

            write_csv(getattr(fitted, table), path)
    if figures:
        from simstudy.api.fit_figures import save_fit_figures

        save_fit_figures(fitted, figures)


def generate(
    model: ModelName,
    persons: Annotated[int | None, typer.Option("--N", "-N", help="Persons.")] = None,
    items: Annotated[int | None, typer.Option("--J", "-J", help="Items.")] = None,
    assignments: Assignments = None,
    seed: int = 1,
    out: Annotated[Path | None, typer.Option(metavar="DATA.csv", help="By default standard output.")] = None,
    truth: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Save the true parameters.")] = None,
    key: Annotated[Path | None, typer.Option(metavar="KEY.csv", help="Save the key or design.")] = None,
) -> None:
    """Draw one data set."""
    from simstudy.report.csv_file import csv_text, write_csv

    refuse_to_overwrite(out, truth, key)
    sizes = {key: size for key, size in (("N", persons), ("J", items)) if size is not None}
    data = simstudy.generate(
        model=_model(model), seed=seed, **sizes, **_settings(assignments, ("model", "seed", *sizes))
    )
    if key and data.key is None:
        raise InputError("these items have no key or design. Leave --key out.")
    if key and data.key is not None:
        write_csv(data.key, key)
    responses = data.responses.convert_dtypes()
    if out:
        write_csv(responses, out)
    else:
        print(csv_text(responses), end="")
    if truth:
        write_csv(data.parameters, truth)


def models(name: Annotated[str | None, typer.Argument(help="Show only this model.")] = None) -> None:
    """List the models, with their settings, parameters and generating defaults."""
    listing = simstudy.models()
    if name:
        listing = listing[listing["model"] == Field(name, "model").choice(listing["model"])]
    for row in listing.to_dict("records"):
        print(f"{row['model']}: {row['summary']}")
        print(f"  traits: {', '.join(row['traits'])}; methods: {', '.join(row['methods'])}")
        for key, default in (row["settings"] | row["parameters"]).items():
            print(f"  {key}: {'not set' if default is None else default}")
        print()


def check_model(
    model: Annotated[str, typer.Argument(metavar="MODEL.py", help="Your file, or a built-in name.")],
    assignments: Assignments = None,
) -> None:
    """Test a model's probabilities, derivatives and recovery, and explain what fails. Exits with 1 if any does."""
    checked = simstudy.check_model(model, **_settings(assignments, ("model",)))
    print(checked)
    raise typer.Exit(0 if checked else 1)


def _model(written: str) -> Any:
    """Mixed models are written as in a spec."""
    return _settings([f"model={written}"], ())["model"] if written.startswith("{") else written


def _settings(assignments: list[str] | None, taken: tuple[str, ...]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for assignment in assignments or []:
        from simstudy.spec.yaml_file import parse_yaml

        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set {assignment} has no value. Write it as NAME=VALUE, such as options=4.")
        if name in settings or name in taken:
            raise InputError(f"--set {assignment} sets {name} a second time. Remove it.")
        settings[name] = parse_yaml(value, "", path=name)
    return settings


def refuse_to_overwrite(*paths: Path | None) -> None:
    for path in filter(None, paths):
        if path.exists():
            raise InputError(f"{path} exists already. Remove it or choose another name.")


def _report(fitted: "simstudy.Fitted") -> dict[str, Any]:
    from simstudy.api.population_tables import population_tables
    from simstudy.api.score_tables import adaptive_figures

    keys = (
        "log_likelihood",
        "n_parameters",
        "converged",
        "status",
        "message",
        "iterations",
        "n_persons",
        "aic",
        "bic",
        "divergences",
    )
    report = {"model": fitted.settings.model.name} | {key: getattr(fitted, key) for key in keys}
    report |= {"groups": fitted.group_sizes} if fitted.group_names else {}
    report |= {"reading": fitted.reading.content()} if fitted.reading else {}
    report |= {name: table.to_dict("records") for name, table in population_tables(fitted).items()}
    report |= {"adaptive": adaptive_figures(fitted.result.administered)} if fitted.result.administered else {}
    report |= {"dif": fitted.dif_rows()} if fitted.dif_tests.columns else {}
    return report | {"parameters": fitted.parameter_rows()}


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_without_nan(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


COMMANDS = (fit, generate, models, check_model)
