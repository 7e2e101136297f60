"""Times fusegraph beside PyTorch eager, torch.compile and JAX, once all their results agree.

MindSpore joins the main suite if --contenders names it.

The suites `products`, `attention` and `training` time layers that matrix products dominate, `gpu`
those for which a GPU has kernels of our own, and `sorting` scans, sorts and top-k. The suite
`resnet` times a training step of ResNet-18, and `torch` whole models under torch.compile, with
fusegraph and with Inductor as its back end.

Beside ONNX Runtime, `onnx` times language models, `networks` vision, speech and quantised models,
and `sizes` decoding and new sizes. The suite `generate` times examples/generate.c beside llama.cpp,
and `sharing` times two processes of fusegraph on the same CPUs. The suite `cliffs` times random
graphs fused, unfused and in NumPy, and lists the slowest. The suite `startup` times first results
with an empty cache, and fusegraph on a machine that has no compiler. The suite `export` times
exported models beside the library.
"""

import argparse
import os
import secrets
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

from . import table
from .contenders import CONTENDERS
from .files import save
from .layers import cases as layers
from .record import MINDSPORE, Run
from .workloads import SUITES, Workload

MODEL_SUITE = "onnx"
NETWORK_SUITE = "networks"
RESNET_SUITE = "resnet"
TORCH_SUITE = "torch"
SIZES_SUITE = "sizes"
SHARING_SUITE = "sharing"
GENERATE_SUITE = "generate"
CLIFFS_SUITE = "cliffs"
STARTUP_SUITE = "startup"
EXPORT_SUITE = "export"
ROUNDS = dict.fromkeys((*layers.SUITES, MODEL_SUITE, NETWORK_SUITE), 9)
ROUNDS |= {RESNET_SUITE: 7, TORCH_SUITE: 7, SIZES_SUITE: 3, GENERATE_SUITE: 5, STARTUP_SUITE: 7}
OTHER_SUITES = (*ROUNDS, SHARING_SUITE, EXPORT_SUITE, CLIFFS_SUITE)
BUILD = Path(__file__).resolve().parents[2] / "build"
MODEL_DIR = BUILD / "peers-models"
WORKLOAD_OPTIONS = {"filter", "size", "contenders", "seconds", "keep_caches", "render"}


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def contender_names(text: str) -> list[str]:
    if unknown := set(text.split(",")) - set(CONTENDERS):
        raise argparse.ArgumentTypeError(f"{min(unknown)!r} is none of {', '.join(CONTENDERS)}")
    return [name for name in CONTENDERS if name in text.split(",")]


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./dev peers", description=__doc__)
    add = parser.add_argument
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--suite", choices=[*SUITES, *OTHER_SUITES], default="main")
    add("--model", type=Path, metavar="FILE", help="an encoder (MiniLM, downloaded)")
    add("--model-dir", type=Path, metavar="DIR", help="for converted models (build/peers-models)")
    add("--tokens", type=positive, metavar="N", help="to decode (300; in the suite generate, 64)")
    add("--graphs", type=positive, metavar="N", help="in the suite cliffs (300)")
    add("--seed", type=positive, metavar="N", help="of those graphs (a fresh one)")
    add("--filter", action="append", metavar="TEXT", help="keep each NAME/SIZE that contains this")
    add("--size", action="append", help="keep this size, such as small or large")
    add("--contenders", type=contender_names, metavar="A,B", help=", ".join(CONTENDERS))
    add("--rounds", type=positive, metavar="N", help="samples of each (3 to 15, by suite)")
    add("--threads", type=positive, metavar="N", help="for every contender (all CPUs)")
    add("--seconds", type=positive, metavar="N", help="start no workload after this long")
    add("--output-dir", type=Path, default=BUILD / "peers", metavar="DIR", help="(build/peers)")
    add("--keep-caches", type=Path, metavar="DIR", help="for the peers; omits the first calls")
    add("--render", type=Path, metavar="JSON", help="only redo the table and chart of a run")
    return parser


def chosen_workloads(options: argparse.Namespace) -> list[Workload]:
    return [
        workload
        for workload in SUITES[options.suite].workloads(options.device)
        if any(text in workload.label for text in options.filter or [""])
        and workload.size in (options.size or [workload.size])
    ]


def run_fields(
    options: argparse.Namespace, parser: argparse.ArgumentParser
) -> tuple[str, str, str, int, int]:
    cpus = len(os.sched_getaffinity(0))
    if (options.threads or cpus) > cpus:
        parser.error(f"--threads is more than the {cpus} CPUs that this process may use")
    command = f"{parser.prog} {shlex.join(sys.argv[1:])}".strip()
    rounds = options.rounds or ROUNDS.get(options.suite, 15)
    return command, options.suite, options.device, options.threads or cpus, rounds


def refuse(names: set[str], options: argparse.Namespace, parser: argparse.ArgumentParser) -> None:
    for name in sorted(names):
        if getattr(options, name):
            parser.error(f"--{name.replace('_', '-')} does not go with the suite {options.suite}")


def cpu_cases(
    cases: Iterable[str], options: argparse.Namespace, parser: argparse.ArgumentParser, *taken: str
) -> list[str]:
    if options.device != "cpu":
        parser.error(f"the suite {options.suite} is for the CPU")
    return filtered(cases, options, parser, *taken)


def filtered(
    cases: Iterable[str], options: argparse.Namespace, parser: argparse.ArgumentParser, *taken: str
) -> list[str]:
    """What --filter keeps. Of the main suite's other options, only those `taken` may be given."""
    refuse(WORKLOAD_OPTIONS - {"filter", *taken}, options, parser)
    kept = [case for case in cases if any(text in case for text in options.filter or [""])]
    if not kept:
        parser.error(f"no workload of the suite {options.suite} matches --filter")
    return kept


def time_sharing(options: argparse.Namespace, parser: argparse.ArgumentParser) -> int:
    *_, threads, rounds = run_fields(options, parser)
    from . import sharing

    sharing.report(cpu_cases(sharing.CASES, options, parser), threads, rounds)
    return 0


def time_exports(options: argparse.Namespace, parser: argparse.ArgumentParser) -> int:
    *_, threads, rounds = run_fields(options, parser)
    from . import export

    cases = cpu_cases(export.CASES, options, parser)
    export.report(cases, threads, rounds, options.model_dir or MODEL_DIR, options.output_dir)
    return 0


def hunt_cliffs(options: argparse.Namespace, parser: argparse.ArgumentParser) -> int:
    refuse(
        WORKLOAD_OPTIONS | {"model", "model_dir", "tokens", "rounds", "threads"}, options, parser
    )
    if options.device != "cpu":
        parser.error(f"the suite {options.suite} is for the CPU")
    from .cliffs import driver

    seed = options.seed or 1 + secrets.randbelow(10**9)
    results = driver.drive(seed, options.graphs or 300)
    markdown = driver.markdown(seed, results)
    print(markdown, end="")
    path = options.output_dir / f"{CLIFFS_SUITE}-{seed}.md"
    path.write_text(markdown)
    print(f"wrote {path}", file=sys.stderr)
    return 1 if any(result.wrong for result in results) else 0


def publish(run: Run, markdown: str, folder: Path) -> int:
    from .models.report import save

    print(markdown, end="")
    print(f"wrote {save(run, markdown, folder)}.md and .json", file=sys.stderr)
    return 1 if run.failures else 0


def time_layers(options: argparse.Namespace, parser: argparse.ArgumentParser) -> int:
    choose = filtered if options.suite == layers.GPU_SUITE else cpu_cases
    labels = choose(layers.labels(options.suite), options, parser, "contenders", "keep_caches")
    from .layers import driver, report

    run = Run(*run_fields(options, parser))
    driver.drive(run, labels, options)
    return publish(run, report.markdown(run), options.output_dir)


def time_model(options: argparse.Namespace, parser: argparse.ArgumentParser) -> int:
    from .models import catalogue, driver, report

    prefix = catalogue.MINILM if options.model else ""
    labels = [label for label in catalogue.labels(options.suite) if label.startswith(prefix)]
    labels = filtered(labels, options, parser)
    options.model_dir = options.model_dir or MODEL_DIR
    run = report.ModelRun(*run_fields(options, parser))
    driver.drive(run, labels, options)
    return publish(run, report.markdown(run), options.output_dir)


def time_resnet(options: argparse.Namespace, parser: argparse.ArgumentParser) -> int:
    refuse(WORKLOAD_OPTIONS - {"contenders", "keep_caches"}, options, parser)
    from .resnet import driver, model, report

    run = report.ResnetRun(*run_fields(options, parser))
    driver.drive(run, model.Plan(), options)
    return publish(run, report.markdown(run), options.output_dir)


def time_compiled(options: argparse.Namespace, parser: argparse.ArgumentParser) -> int:
    from .compiled import cases, driver, report

    labels = filtered(cases.CASES, options, parser, "contenders", "keep_caches")
    if others := set(options.contenders or []) - set(cases.NAMES):
        parser.error(f"{min(others)} does not run the suite {options.suite}")
    run = Run(*run_fields(options, parser))
    driver.drive(run, labels, options)
    return publish(run, report.markdown(run), options.output_dir)


def time_sizes(options: argparse.Namespace, parser: argparse.ArgumentParser) -> int:
    from .sizes import driver, report

    models = cpu_cases(driver.MODELS, options, parser)
    options.tokens = options.tokens or 300
    options.model_dir = options.model_dir or MODEL_DIR
    if options.tokens <= report.SETTLING_TOKENS:
        parser.error(f"--tokens must be above {report.SETTLING_TOKENS}")
    run = report.SizesRun(*run_fields(options, parser))
    driver.drive(run, models, options)
    return publish(run, report.markdown(run), options.output_dir)


def time_generation(options: argparse.Namespace, parser: argparse.ArgumentParser) -> int:
    from .generate import driver, report

    refuse({"model"}, options, parser)
    forms = cpu_cases(report.FORMS, options, parser)
    options.model_dir = options.model_dir or MODEL_DIR
    run = report.GenerateRun(*run_fields(options, parser), tokens=options.tokens or 64)
    if run.tokens <= report.SETTLING_TOKENS:
        parser.error(f"--tokens must be above {report.SETTLING_TOKENS}")
    driver.drive(run, forms, options)
    return publish(run, report.markdown(run), options.output_dir)


def time_startup(options: argparse.Namespace, parser: argparse.ArgumentParser) -> int:
    from .startup import driver, report

    cases = cpu_cases(report.CASES, options, parser)
    options.model_dir = options.model_dir or MODEL_DIR
    run = report.StartupRun(*run_fields(options, parser))
    driver.drive(run, cases, options)
    return publish(run, report.markdown(run), options.output_dir)


def new_run(options: argparse.Namespace, parser: argparse.ArgumentParser) -> Run:
    workloads = chosen_workloads(options)
    if not workloads:
        parser.error(f"no workload of the suite {options.suite} matches --filter and --size")
    run = Run(*run_fields(options, parser))
    from .driver import drive  # it needs NumPy, which --help and --render can do without

    drive(run, workloads, options)
    return run


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    try:
        options.output_dir.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"--output-dir: {error}")
    if MINDSPORE in (options.contenders or []) and options.suite != "main":
        parser.error(f"{MINDSPORE} runs only the suite main")
    if options.suite == CLIFFS_SUITE:
        return hunt_cliffs(options, parser)
    refuse({"graphs", "seed"}, options, parser)
    if options.suite == SIZES_SUITE:
        return time_sizes(options, parser)
    if options.suite == GENERATE_SUITE:
        return time_generation(options, parser)
    refuse({"tokens"}, options, parser)
    if options.suite == STARTUP_SUITE:
        return time_startup(options, parser)
    if options.model and options.suite != MODEL_SUITE:
        parser.error(f"--model goes with --suite {MODEL_SUITE}, {SIZES_SUITE} or {STARTUP_SUITE}")
    if options.suite in (MODEL_SUITE, NETWORK_SUITE):
        return time_model(options, parser)
    if options.suite == EXPORT_SUITE:
        return time_exports(options, parser)
    refuse({"model_dir"}, options, parser)
    if options.suite == RESNET_SUITE:
        return time_resnet(options, parser)
    if options.suite == TORCH_SUITE:
        return time_compiled(options, parser)
    if options.suite in layers.SUITES:
        return time_layers(options, parser)
    if options.suite == SHARING_SUITE:
        return time_sharing(options, parser)
    if options.render:
        try:
            run = Run.load(options.render)
        except (OSError, ValueError, KeyError, TypeError) as error:
            parser.error(f"{options.render} is not the JSON file of a run: {error}")
        print(table.markdown(run), end="")
    else:
        run = new_run(options, parser)
    print(f"wrote {save(run, options.output_dir)}.md, .json and .svg", file=sys.stderr)
    return 1 if run.failures else 0


if __name__ == "__main__":
    sys.exit(main())
