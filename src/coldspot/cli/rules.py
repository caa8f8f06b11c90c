"""coldspot rules"""

from typing import Annotated

from typer import Argument

from coldspot.cli.options import ConfigFile
from coldspot.cli.output import show


def rules(
    model: Annotated[
        str | None,
        Argument(metavar="[MODEL]", help="An id as your log has it, or PLATFORM/MODEL."),
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Show the cache rules and prices in force, with sources.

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
