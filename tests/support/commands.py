"""The tree of `kledger` commands."""

import click

from kledger import cli


def command_tree(group=cli.kledger, prefix=""):
    """Every command that is not a group, by its words: `show`, `key new`."""
    context, found = click.Context(group), {}
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            found |= command_tree(command, f"{prefix}{name} ")
        else:
            found[prefix + name] = command
    return found
