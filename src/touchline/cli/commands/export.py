"""Write a policy, with its normalisation, as ONNX."""

import argparse
from contextlib import ExitStack
from pathlib import Path

from touchline.base.errors import InputError
from touchline.base.references import require_extra
from touchline.cli import model_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `touchline export`."""
    parser.add_argument("run", metavar="RUN", help="a run folder or a model file")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FILE", help="an .onnx file"
    )
    parser.add_argument(
        "--env",
        help="the env that it is for, which must fit. It shows how a zip's frames are stacked",
    )
    model_flags.add_env_arguments(parser)
    model_flags.add_choice_of_model(parser)


def run(arguments: argparse.Namespace) -> int:
    """Write an ONNX file for each group of agents. Returns the exit status."""
    from touchline.interop.onnx_export import to_onnx
    from touchline.models.loading import for_its_env, load_for
    from touchline.runs.storage.run_folder import folder_name

    output = arguments.output
    if output.suffix != ".onnx":
        raise InputError(f"The output must be an .onnx file, not {output}.")
    require_extra("onnx", "onnx", "onnxscript", needed_by="Exporting")
    env = model_flags.chosen_env(arguments, arguments.env)
    trust = [*arguments.trust, *arguments.gym_packages]
    model = load_for(model_flags.chosen_model(arguments, arguments.run), env, trust)
    if env.changes_the_env:
        model = for_its_env(model)

    is_team = model.agents is not None
    metadata = {"algo": model.algo, "steps": str(model.steps)}
    files = {}
    for group, policy in model.policies.items():
        path = output
        if len(model.policies) > 1:
            path = output.with_stem(f"{output.stem}.{folder_name(group)}")
        files[path] = to_onnx(policy, is_team, metadata)
    output.parent.mkdir(parents=True, exist_ok=True)
    _write_all(files)
    return 0


def _write_all(files: dict[Path, bytes]) -> None:
    from touchline.base.files import write_whole
    from touchline.cli.earlier_output import keeping_the_earlier

    with ExitStack() as stack:
        # Every path is checked first, so that a refusal leaves all of a team's files as they were.
        for path in files:
            stack.enter_context(keeping_the_earlier(path))
        for path, content in files.items():
            write_whole(path, content)
            print(f"ONNX: {path}")
