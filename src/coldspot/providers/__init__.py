"""What each provider's cache does and what it charges: dated, sourced data, and its look-up."""

from coldspot.providers.catalog import Catalog
from coldspot.providers.config import Config, Exemption, load_config
from coldspot.providers.rules import Rates, Rules

__all__ = ["Catalog", "Config", "Exemption", "Rates", "Rules", "load_config"]
