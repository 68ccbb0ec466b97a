"""`nnrun ops`: what is supported."""

import click

import nnrun
from nnrun.cli.shared import echo_json


@click.command()
@click.argument("pattern", default="")
@click.option("--format", "only", type=click.Choice(["onnx", "ir", "legacy-ir", "nnrun"]), help="List only this one.")
@click.option("--json", "as_json", is_flag=True, help="Print an object with a list of names for each group.")
def ops(pattern: str, only: str | None, as_json: bool) -> None:
    """List the operators that nnrun runs, for each format.

    With a PATTERN, lists those whose names contain it, and fails if there are none.

    \b
    Example:
      nnrun ops
      nnrun ops conv --format ir
    """
    groups = {
        group: found
        for group, names in nnrun.supported().items()
        if only in (None, group.partition(":")[0])
        and (found := [name for name in names if pattern.lower() in name.lower()])
    }
    if not groups:
        raise nnrun.Error(f"No supported operator has {pattern!r} in its name. `nnrun.operator` registers your own.")
    if as_json:
        echo_json(groups)
    else:
        blocks = (
            f"{group} ({len(names)})\n{click.wrap_text(', '.join(names), initial_indent='  ', subsequent_indent='  ')}"
            for group, names in groups.items()
        )
        click.echo("\n\n".join(blocks))
