"""`codemeld completion`."""

from argparse import Namespace

import shtab

from codemeld.cli.arguments import parser


def main(args: Namespace) -> int:
    print(shtab.complete(parser(), args.shell))
    return 0
