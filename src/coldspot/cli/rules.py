"""coldspot rules"""

from pathlib import Path

import click

from coldspot.cli.options import config_file
from coldspot.cli.output import show


@click.command()
@click.argument("model", required=False)
@config_file
def rules(model: str | None, config: Path | None) -> None:
    """Show the cache rules and prices in force, with sources.

    MODEL is an id as your log has it, or PLATFORM/MODEL.

    \b
    Examples:
      coldspot rules
      coldspot rules claude-opus-5-5
      coldspot rules us.anthropic.claude-haiku-4-5-20251001-v1:0
    """
    from coldspot.providers import Catalog, load_config
    from coldspot.render.rules import model_text, overview_text

    catalog = Catalog(load_config(config))
    show(model_text(model, catalog) if model else overview_text(catalog))
