"""The flags by which a command joins others on several hosts. Reading them imports no JAX."""

import argparse


def add_host_flags(parser: argparse.ArgumentParser, description: str) -> None:
    """Give `parser` the flags, in a group with this `description`."""
    add = parser.add_argument_group("several hosts", description).add_argument
    add("--distributed", action="store_true", help="join the other workers of a TPU slice, Slurm job or mpirun")
    add("--coordinator", metavar="HOST:PORT", help="elsewhere: the first process's address")
    add("--processes", type=int, metavar="N", help="with --coordinator: how many there are")
    add("--process", type=int, metavar="I", help="with --coordinator: which one this is, from 0")


def has_several_hosts(flags: argparse.Namespace) -> bool:
    """Whether any of the flags was given."""
    return any(getattr(flags, name, None) for name in ("distributed", "coordinator", "processes"))


def without_host_flags(arguments: list[str]) -> list[str]:
    """The same command for one host."""
    parser = argparse.ArgumentParser(add_help=False)
    add_host_flags(parser, "")
    return parser.parse_known_args(arguments)[1]
