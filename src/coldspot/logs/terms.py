"""The tier, speed and region that set a call's price, in logs that are not the wire itself."""

from functools import lru_cache

from msgspec.structs import replace

from coldspot.logs.traces.values import find
from coldspot.model.calls import Route
from coldspot.providers.names import geo_name, host_region, tier_name

TIERS = ("flex", "priority")
"""Those that LangChain writes into the names of its counts, as in "flex_cache_read"."""
_TIER = "service_tier serviceTier.type serviceTier traffic_type trafficType"


@lru_cache(maxsize=4096)
def on_terms(route: Route, tier: str = "", speed: str = "", geo: str = "", url: str = "") -> Route:
    """A blank leaves the route as it is. The URL, or a host alone, tells only if it is regional."""
    host = url.rpartition("://")[2].partition("/")[0].rpartition("@")[2].partition(":")[0]
    return replace(
        route,
        provider=host if host_region(host) else route.provider,
        tier=tier_name(tier) if tier else route.tier,
        speed=tier_name(speed) if speed else route.speed,
        geo=geo_name(geo) if geo else route.geo,
    )


def as_stated(route: Route, *objects: object) -> Route:
    """On the terms that these responses, usages or parameters name. The last to name one holds."""
    for fields in filter(None, objects):
        named = (find(fields, paths) for paths in (_TIER, "speed", "inference_geo"))
        route = on_terms(route, *(name if isinstance(name, str) else "" for name in named))
    return route
