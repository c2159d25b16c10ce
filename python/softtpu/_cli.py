"""The command line of `softtpu`."""

import argparse
import pathlib
import resource
import signal
from collections.abc import Callable, Sequence

from softtpu import _actions, _calibrate, _stand_in
from softtpu._advise import USUAL_PLANS
from softtpu._reports import REQUIREMENTS
from softtpu._signals import GRACE_SECONDS
from softtpu._supervisor import USAGE_ERROR
from softtpu._terminal import say
from softtpu._version import __version__


def _path(text: str) -> pathlib.Path:
    return pathlib.Path(text).expanduser()


def _dry_options() -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(add_help=False)
    options.add_argument(
        "--dry-zeros",
        action="store_true",
        help="let a dry run read the arrays that it skips, as zeros",
    )
    options.add_argument(
        "--assume",
        action="append",
        default=[],
        metavar="FILE:LINE=COUNT",
        help="the iterations of a loop whose count depends on skipped data; may be repeated",
    )
    options.add_argument(
        "--machine",
        type=lambda text: _path(text).absolute(),
        metavar="FILE",
        help="JSON that overrides parameters of the time model; `softtpu machine` lists them",
    )
    options.add_argument(
        "--clock",
        type=lambda text: text.strip().lower(),
        choices=["tpu", "host"],
        help="the time that the job reads: as on a TPU (default for dry runs), or this host's",
    )
    options.add_argument(
        "--host-speed",
        metavar="N",
        help="how many times as fast as this machine the TPU's host is (default: 1)",
    )
    return options


def _slice_options() -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(add_help=False, parents=[_dry_options()])
    options.add_argument(
        "--slice", help="such as v4-8 or v5e:2x4 (default: $SOFTTPU_SLICE, or v5e-8)"
    )
    options.add_argument(
        "--dry",
        "--dry-run",
        action="store_true",
        help="keep no data behind large arrays, and print the HBM and the time that are needed",
    )
    options.add_argument(
        "--report",
        action="append",
        metavar="FILE",
        help="write HBM and estimated times to FILE.json or FILE.html; may be repeated",
    )
    options.add_argument(
        "--hbm",
        type=str.lower,
        choices=["error", "warn", "allow"],
        help="what running out of HBM is (default: error)",
    )
    options.add_argument(
        "--check",
        action="store_true",
        help="find races, accesses out of bounds and uninitialised data in Pallas kernels",
    )
    options.add_argument(
        "--nans", action="store_true", help="name the op that made a result's NaN or infinity"
    )
    options.add_argument(
        "--drift", action="store_true", help="rank the lines that make results differ from exact"
    )
    return options


def _add_client(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--client",
        default="jax",
        help="jax (the default), torch-tpu, torchax, torch (PyTorch/XLA) or tensorflow",
    )


def _add_command(command: argparse.ArgumentParser) -> None:
    _add_client(command)
    command.add_argument(
        "--require",
        type=lambda text: text.strip().lower().replace("_", "-"),
        choices=list(REQUIREMENTS),
        help="exit with 1 unless it fits; may-fit also passes what is too close to call",
    )
    command.add_argument(
        "--writable",
        action="append",
        default=[],
        type=pathlib.Path,
        metavar="FOLDER",
        help="let a dry run really write here; may be repeated",
    )
    command.add_argument(
        "--allow-writes", action="store_true", help="let a dry run change any file"
    )
    command.add_argument("command", nargs=argparse.REMAINDER, help="the command, after --")


def _fill_run(run: argparse.ArgumentParser) -> None:
    run.add_argument(
        "--keep-going", action="store_true", help="check kernels, and print every finding"
    )
    run.add_argument(
        "--ignore",
        action="append",
        default=[],
        metavar="KERNEL:KIND",
        help="drop such findings, as with 'gmm*:uninitialised'; may be repeated",
    )
    run.add_argument(
        "--shuffle", type=int, metavar="SEED", help="run kernels' cores and DMAs in another order"
    )
    run.add_argument("--hosts", type=int, metavar="N", help="start N processes for each slice")
    run.add_argument("--num-slices", "--num_slices", type=int, metavar="N", help="join N slices")
    run.add_argument(
        "--fail", metavar="WHAT", help="such as host=2,step=7 or chip=3,step=7,program=train_step"
    )
    run.add_argument(
        "--grace",
        type=float,
        default=GRACE_SECONDS,
        metavar="SECONDS",
        help="the time that the program has to end after Ctrl-C (default: %(default)s)",
    )
    run.add_argument("--rank", type=int, help="start only this host, of a job across machines")
    run.add_argument("--coordinator", metavar="ADDRESS:PORT", help="where host 0 is to listen")
    run.add_argument("--address", help="where this host listens (default: towards the coordinator)")
    _add_command(run)


def _fill_compare(compare: argparse.ArgumentParser) -> None:
    compare.add_argument("--slices", required=True, help="such as v5e-256,v5p-128,v6e-64")
    compare.add_argument(
        "--vary",
        action="append",
        default=[],
        metavar="NAME=A,B",
        help="try each value in place of {NAME} in the command; may be repeated",
    )
    compare.add_argument(
        "--largest", metavar="NAME=1..64", help="find the largest value that fits, by bisection"
    )
    work = compare.add_mutually_exclusive_group()
    for unit in "--tokens", "--examples":
        work.add_argument(unit, metavar="COUNT", help="in a step, such as 'batch * devices'")
    compare.add_argument("--total", help="the work that days and cost are for (default: 1B)")
    compare.add_argument(
        "--price",
        "--prices",
        action="append",
        metavar="v5e=X,v6e=Y",
        help="of a chip for an hour, by generation or by slice",
    )
    compare.add_argument(
        "--step", metavar="NAME", help="the step's function (default: the report's step)"
    )
    compare.add_argument(
        "--server",
        metavar="COMMAND",
        help="start this for each setting, with the command as its benchmark; both take {port}",
    )
    compare.add_argument(
        "--latency",
        action="append",
        default=[],
        metavar="ttft=500ms,p99_tpot=30ms",
        help="the limits within which a server must stay",
    )
    compare.add_argument(
        "--report",
        action="append",
        default=[],
        type=pathlib.Path,
        metavar="FILE",
        help="also write the table to FILE.json, FILE.csv or FILE.html; may be repeated",
    )
    compare.add_argument(
        "--jobs", "-j", type=int, metavar="N", help="runs at once (default: by cores and memory)"
    )
    compare.add_argument(
        "--restart", action="store_true", help="drop the results of an interrupted search"
    )
    _add_command(compare)


def _fill_advise(advise: argparse.ArgumentParser) -> None:
    advise.add_argument("--slice", help="such as v6e-64 or 2xv5e-256 (default: $SOFTTPU_SLICE)")
    advise.add_argument(
        "--step", metavar="NAME", help="the step's function (default: the one with most matmuls)"
    )
    advise.add_argument(
        "--plans", type=int, default=USUAL_PLANS, metavar="N", help="how many to print (default: 3)"
    )
    advise.add_argument("command", nargs=argparse.REMAINDER, help="the command, after --")
    advise.set_defaults(dry=True, hbm="allow", clock="host", report=None)
    advise.set_defaults(check=False, nans=False, drift=False)


def _fill_diff(diff: argparse.ArgumentParser) -> None:
    for name in "old", "new":
        diff.add_argument(name, type=pathlib.Path, help="a JSON report of `softtpu run`")
    for flag in "--slower", "--larger":
        diff.add_argument(flag, default="2", metavar="PERCENT", help="what passes (default: 2)")
    diff.add_argument(
        "--step",
        metavar="NAME",
        help="the step's function, or OLD=NEW if it was renamed (default: the report's step)",
    )
    diff.add_argument("--markdown", action="store_true", help="print Markdown")


def _fill_stand_in(stand_in: argparse.ArgumentParser) -> None:
    stand_in.add_argument(
        "model", help="a name on the Hugging Face hub, a model's folder, or a config.json"
    )
    stand_in.add_argument("folder", type=_path, help="a new or empty one, for the checkpoint")


def _fill_hlo(hlo: argparse.ArgumentParser) -> None:
    hlo.add_argument("file", help="a .softtpu dump, HLO or StableHLO; - reads the input")
    hlo.add_argument("--run", action="store_true", help="run it, and print its results")
    hlo.add_argument(
        "--input",
        action="extend",
        nargs="+",
        default=[],
        metavar="NPY",
        help="run it with these first parameters",
    )
    hlo.add_argument(
        "--output",
        type=pathlib.Path,
        metavar="FOLDER",
        help="run it, and write its results as 0.npy, 1.npy ...",
    )
    for count in ("--replicas", "--partitions"):
        hlo.add_argument(
            count, type=int, default=0, metavar="N", help="default: as the program says"
        )


def _fill_probe(probe: argparse.ArgumentParser) -> None:
    probe.add_argument(
        "--output", "-o", type=_path, default="probe.py", metavar="FILE", help="default: probe.py"
    )


def _fill_calibrate(calibrate: argparse.ArgumentParser) -> None:
    calibrate.add_argument(
        "files",
        nargs="+",
        type=_path,
        metavar="FILE",
        help="a probe's JSON, an .xplane.pb trace of XProf's, or a folder of traces",
    )
    calibrate.add_argument(
        "--output",
        "-o",
        type=_path,
        default="machine.json",
        metavar="FILE",
        help="for --machine (default: machine.json)",
    )
    calibrate.add_argument(
        "--slice", help="that the files are from (default: the least that has a trace's devices)"
    )
    calibrate.add_argument("--all", action="store_true", help="list every op and case")
    calibrate.add_argument(
        "--allow-estimated", action="store_true", help="take files that softtpu itself made"
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="softtpu", description="A TPU in software.")
    parser.add_argument("--version", action="version", version=f"softtpu {__version__}")
    parser.set_defaults(
        hosts=None, num_slices=None, fail=None, rank=None, coordinator=None, address=None
    )
    parser.set_defaults(keep_going=False, ignore=[], shuffle=None)
    parser.set_defaults(client="jax", writable=[], allow_writes=False, grace=GRACE_SECONDS)
    commands = parser.add_subparsers(
        required=True,
        metavar="COMMAND",
    )

    def add(
        name: str,
        action: Callable[[argparse.Namespace], int],
        purpose: str,
        *parents: argparse.ArgumentParser,
    ) -> argparse.ArgumentParser:
        command = commands.add_parser(name, parents=parents, help=purpose, description=purpose)
        command.set_defaults(action=action)
        return command

    on_slice = _slice_options()
    _fill_run(add("run", _actions.run, "run a command on a software TPU", on_slice))
    purpose = "rank slices and settings by fit, time and cost"
    _fill_compare(add("compare", _actions.compare_slices, purpose, _dry_options()))
    _fill_advise(add("advise", _actions.advise, "choose how to shard a step", _dry_options()))
    _fill_diff(add("diff", _actions.diff, "fail if a report is worse than an older one"))
    purpose = "make a checkpoint of any size that takes no disk, for dry runs"
    _fill_stand_in(add("stand-in", _stand_in.stand_in, purpose))
    _add_client(add("doctor", _actions.diagnose, "say why a client does not see the TPU"))
    add("demo", _actions.demo, "train a small transformer", on_slice)
    _fill_hlo(add("hlo", _actions.hlo, "size or run a dumped program", on_slice))
    add("path", _actions.path, "print the path of libtpu.so")
    add("slices", _actions.slices, "list the slices")
    add("machine", _actions.machine, "print the parameters of the time model, as JSON")
    _fill_probe(add("probe", _calibrate.probe, "write a script that measures a real TPU"))
    purpose = "fit the time model to a probe's results, or to traces"
    _fill_calibrate(add("calibrate", _calibrate.calibrate, purpose))
    return parser


def _end_by_signal(number: int) -> int:
    """As the command's process did, since a shell tells that from an exit."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    return 128 + number


def main(arguments: Sequence[str] | None = None) -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    options = _parser().parse_args(arguments)
    try:
        status = int(options.action(options))
    except KeyboardInterrupt:
        status = -signal.SIGINT
    except (OSError, ValueError) as error:
        say(error)
        return USAGE_ERROR
    return status if status >= 0 else _end_by_signal(-status)
