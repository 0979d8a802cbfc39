"""Write a policy, with its normalisation, as ONNX."""

import argparse
from contextlib import ExitStack
from pathlib import Path

from touchline.base.errors import InputError
from touchline.base.references import require_extra
from touchline.cli import flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder or a model file")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FILE", help="an .onnx file"
    )
    parser.add_argument(
        "--env",
        help="the env that it is for, which must fit. It shows how a zip's frames are stacked",
    )
    flags.add_env_arguments(parser)
    flags.add_choice_of_model(parser)


def run(arguments: argparse.Namespace) -> int:
    from touchline.base.files import write_whole
    from touchline.cli.earlier_output import keeping_the_earlier
    from touchline.interop.onnx_export import to_onnx
    from touchline.models.model_file import load_for
    from touchline.runs.storage.run_folder import folder_name

    output = arguments.output
    if output.suffix != ".onnx":
        raise InputError(f"The output must be an .onnx file, not {output}.")
    require_extra("onnx", "onnx", "onnxscript", needed_by="Exporting")
    env, trust = (
        flags.chosen_env(arguments, arguments.env),
        [*arguments.trust, *arguments.gym_packages],
    )
    model = load_for(flags.chosen_model(arguments, arguments.run), env, trust)
    if env.changes_the_env:
        model.require_fit()
    is_team = model.agents is not None
    files = {}
    for name, policy in model.policies.items():
        path = (
            output
            if len(model.policies) == 1
            else output.with_stem(f"{output.stem}.{folder_name(name)}")
        )
        files[path] = to_onnx(policy, is_team, {"algo": model.algo, "steps": str(model.steps)})
    output.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        for path in files:  # first, so that a refusal leaves all of a team's files as they were
            stack.enter_context(keeping_the_earlier(path))
        for path, content in files.items():
            write_whole(path, content)
            print(f"ONNX: {path}")
    return 0
