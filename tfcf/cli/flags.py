"""The commands' flags and their help."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from absl.flags import argparse_flags

from tfcf.cli import commands, values
from tfcf.config.sources import shipped_configs
from tfcf.config.validation import did_you_mean
from tfcf.errors import UsageError
from tfcf.version import __version__


class _Parser(argparse_flags.ArgumentParser):
    def __init__(self, **kwargs: Any) -> None:
        # An abbreviation that works today would break with the next flag.
        super().__init__(allow_abbrev=False, **kwargs)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def parse_flags(argv: Sequence[str]) -> argparse.Namespace:
    """The flags, with the function to call as `command`."""
    parser = _build_parser()
    flags, unknown = parser.parse_known_args(argv)
    if unknown:
        names = [f"--{name}" for name in vars(flags) if name != "command"]
        hint = did_you_mean(unknown[0].partition("=")[0], names)
        if "=" in unknown[0] and not unknown[0].startswith("-") and "set" in flags:
            hint = f" Did you mean --set {unknown[0]}?"
        raise UsageError(f"unknown argument {unknown[0]!r}.{hint or ' See --help.'}")
    return flags


def _build_parser() -> _Parser:
    parser = _Parser(prog="tfcf", description="Cooperative multi-agent reinforcement learning.")
    parser.add_argument("--version", action="version", version=f"tfcf {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(function: Callable[[argparse.Namespace], None]) -> Any:
        about = function.__doc__
        subparser = subparsers.add_parser(function.__name__, help=about, description=about)
        subparser.set_defaults(command=function)
        return subparser

    run = command(commands.run)
    _add_config(run, required=False)
    run.add_argument("--out", metavar="DIR", help="the run's folder (default: a new one in runs/)")
    run.add_argument(
        "--resume",
        action="store_true",
        help="continue the run in --out; without --config, with the config that it saved",
    )

    evaluate = command(commands.evaluate)
    _add_run(evaluate)
    evaluate.add_argument(
        "--episodes", type=values.count, metavar="N", help="default: the run's eval.episodes"
    )
    _add_set(evaluate)
    evaluate.add_argument("--gif", metavar="FILE", help="also save an animation of the team")

    export = command(commands.export)
    _add_run(export)
    export.add_argument("--to", required=True, metavar="DIR", help="the SavedModel's folder")

    _add_config(command(commands.check))

    credit = command(commands.credit)
    _add_run(credit)
    credit.add_argument("--to", required=True, metavar="FILE.html", help="the page to write")

    sweep = command(commands.sweep)
    _add_config(sweep)
    sweep.add_argument(
        "--seeds", required=True, type=values.seeds, metavar="0,1,2", help="or a range, as in 0-4"
    )
    sweep.add_argument(
        "--grid",
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="values to try for a key; repeat it to try every combination",
    )
    sweep.add_argument("--out", required=True, metavar="DIR", help="the folder of all the runs")
    sweep.add_argument(
        "--jobs",
        type=values.count,
        metavar="N",
        help="runs at once (default: one for each GPU, else for each core, as memory allows)",
    )

    report = command(commands.report)
    report.add_argument("folders", nargs="+", metavar="DIR", help="runs, or folders of runs")
    report.add_argument(
        "--to", required=True, metavar="FILE.html", help="the page; figures and CSV go beside it"
    )

    command(commands.doctor).add_argument(
        "--config",
        action="append",
        metavar="FILE",
        help=f"a config to try; may be repeated (default: {', '.join(commands.MAIN_CONFIGS)})",
    )
    return parser


def _add_config(parser: argparse.ArgumentParser, required: bool = True) -> None:
    shipped = ", ".join(shipped_configs())
    about = f"a YAML file, or a shipped config: {shipped}"
    parser.add_argument("--config", required=required, metavar="FILE", help=about)
    _add_set(parser)


def _add_set(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a key with a YAML value, as in train.total_steps=1e6; may be repeated",
    )


def _add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--run", required=True, metavar="DIR", help="a run's folder")
