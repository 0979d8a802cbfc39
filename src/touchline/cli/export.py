"""Write a policy, with its normalisation, as ONNX."""

import argparse
from pathlib import Path

from touchline.cli import flags
from touchline.errors import InputError
from touchline.references import require_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder or a model file")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="an .onnx file")
    flags.add_choice_of_model(parser)


def run(arguments: argparse.Namespace) -> int:
    from touchline.experiment.files import write_whole
    from touchline.experiment.model_file import load
    from touchline.experiment.run_folder import folder_name
    from touchline.interop.onnx_export import to_onnx

    output = arguments.output
    if output.suffix != ".onnx":
        raise InputError(f"The output must be an .onnx file, not {output}.")
    require_extra("onnx", "onnx", "onnxscript", needed_by="Exporting")
    model = load(flags.chosen_model(arguments, arguments.run), trust=arguments.trust)
    is_team = model.agents is not None
    files = {}
    for name, policy in model.policies.items():
        path = output if len(model.policies) == 1 else output.with_stem(f"{output.stem}.{folder_name(name)}")
        files[path] = to_onnx(policy, is_team, {"algo": model.algo, "steps": str(model.steps)})
    output.parent.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        write_whole(path, content)
        print(f"ONNX: {path}")
    return 0
