"""The argument parser that every subcommand uses."""

from typing import NoReturn

from jsonargparse import ArgumentParser

from ..errors import InputError


class Parser(ArgumentParser):
    """Reports a mistake as one message, without the usage text."""

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def new_parser(name: str, description: str) -> Parser:
    return Parser(prog=f"mgir-specat {name}", description=description, allow_abbrev=False)
