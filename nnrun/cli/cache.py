"""`nnrun cache`: the compiled models and kernels on disk."""

from dataclasses import asdict
from pathlib import Path

import click

import nnrun
from nnrun.cli.shared import echo_json, note
from nnrun.cli.shared.options import FILE


@click.group(invoke_without_command=True)
@click.pass_context
def cache(ctx: click.Context) -> None:
    """List, clear, export or import the cache.

    It holds compiled models and kernels, and only ever saves time. NNRUN_CACHE moves it. NNRUN_CACHE_LIMIT bounds the
    models, in megabytes.

    \b
    Example:
      nnrun cache
      nnrun cache clear --models
    """
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_entries)


@cache.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print a list with an object for each entry.")
def list_entries(as_json: bool) -> None:
    """Show the compiled models, and the totals."""
    from nnrun.api.model.cache.entry import size_limit
    from nnrun.cli.shared.tables import Row, print_facts, print_table
    from nnrun.engine.backends.cache import cache_folder
    from nnrun.exporters.wording import amount

    entries = nnrun.cache_entries()
    if as_json:
        echo_json([asdict(x) | {"path": str(x.path), "time": x.time.isoformat()} for x in entries], indent=2)
        return
    models, kernels = ([x for x in entries if x.kind == kind] for kind in ("model", "kernel"))
    if models:
        rows = [Row([x.name or "(damaged)", amount(x.bytes, "B"), f"{x.time:%Y-%m-%d %H:%M}"]) for x in models]
        print_table(Row(["model", "size", "last used"]), rows)
    print_facts(
        {
            "Folder": str(cache_folder()),
            "Models": f"{len(models)}, in {amount(sum(x.bytes for x in models), 'B')} of {amount(size_limit(), 'B')}",
            "Kernels": f"{len(kernels)}, in {amount(sum(x.bytes for x in kernels), 'B')}",
        }
    )


@cache.command()
@click.option("--models", is_flag=True, help="Only the compiled models.")
@click.option("--kernels", is_flag=True, help="Only the kernels.")
def clear(models: bool, kernels: bool) -> None:
    """Remove the entries. They are made again when needed."""
    from nnrun.exporters.wording import amount

    note(f"Freed {amount(nnrun.clear_cache(models=models or not kernels, kernels=kernels or not models), 'B')}.")


@cache.command()
@click.argument("file", type=FILE)
def export(file: Path) -> None:
    """Write this CPU's kernels to a zip file."""
    from nnrun.exporters.wording import plural

    note(f"Exported {plural(len(nnrun.export_cache(file)), 'kernel')}.")


@cache.command("import")
@click.argument("file", type=FILE)
def import_kernels(file: Path) -> None:
    """Add exported kernels. They are machine code, so trust the FILE."""
    from nnrun.exporters.wording import plural

    note(f"Imported {plural(len(nnrun.import_cache(file)), 'kernel')}.")
