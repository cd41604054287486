"""The `nbgrad` command."""

from __future__ import annotations

import argparse
import contextlib
import sys
from collections.abc import Sequence

from .. import __version__
from .as_torch import missing_name, nbgrad_as_torch
from .auditor import auditing
from .script import exit_status, run_script

_ABOUT = """\
Run a script, go on past in-place errors by preserving the values that they
would lose, and then report each pair of lines at fault once, on stderr."""
_STATUSES = """\
exit status:
  0  nothing was found, or only notes
  1  an in-place error, or a gradient that PyTorch would silently get wrong
  2  bad usage, or a script that cannot be read
A script that fails passes its own status on."""


def _parsers() -> tuple[argparse.ArgumentParser, argparse.ArgumentParser]:
    parser = argparse.ArgumentParser(prog="nbgrad", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"nbgrad {__version__}")
    check = parser.add_subparsers(dest="command", required=True).add_parser(
        "check",
        help="run a script and report its in-place errors",
        usage="nbgrad check [-h] [--as-torch] [--strict] script.py [args]",
        description=_ABOUT,
        epilog=_STATUSES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    check.add_argument("--as-torch", action="store_true", help="make `import torch` give nbgrad")
    check.add_argument("--strict", action="store_true", help="exit with 1 for notes too")
    check.add_argument(
        "argv", nargs=argparse.REMAINDER, metavar="script.py", help="the script and its arguments"
    )
    return parser, check


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser, check = _parsers()
    try:
        options = parser.parse_args(argv)
        command = options.argv[1:] if options.argv[:1] == ["--"] else options.argv
        if not command:
            check.error("name the script to run")
        try:
            with open(command[0], "rb") as file:
                source = file.read()
        except OSError as error:
            check.error(f"can't open file {command[0]!r}: {error.strerror}")
    except SystemExit as stop:
        return int(stop.code or 0)
    return _check(source, command, options.as_torch, options.strict)


def _check(source: bytes, argv: list[str], as_torch: bool, strict: bool) -> int:
    stdout, stderr = sys.stdout, sys.stderr  # the script may replace them
    with nbgrad_as_torch() if as_torch else contextlib.nullcontext(), auditing() as findings:
        failure = run_script(source, argv)
    with contextlib.suppress(OSError, ValueError):
        stdout.flush()
    status = exit_status(failure, stderr)
    if as_torch and (hint := missing_name(failure)):
        print(hint, file=stderr)
    print(findings.report(stopped_early=status != 0), file=stderr, flush=True)
    return status or int(findings.fail(strict))
