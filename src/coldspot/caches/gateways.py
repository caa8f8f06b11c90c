"""What a gateway or an adapter does to markers on their way, as the provider's usage shows it."""

from msgspec import Struct

from coldspot.link.layout import Layout
from coldspot.model.calls import Marker


class GatewayEffect(Struct, frozen=True, gc=False):
    loses_all: bool = False
    loses_role: str = ""
    """Markers on the messages of this role are lost."""
    adds_at: int | None = None
    """A marker is added, so many blocks before the end."""
    long: bool | None = None
    """Every marker arrives with this lifetime."""

    def deliver(self, layout: Layout, markers: tuple[Marker, ...]) -> tuple[Marker, ...]:
        """The markers that reach the provider."""
        if self is DIRECT:
            return markers
        arrived = {end: long for end, long in markers if not self._loses(layout, end)}
        if self.adds_at is not None:
            arrived.setdefault(layout.markable(max(0, len(layout.blocks) - self.adds_at)), False)
        return tuple(
            Marker(end, long if self.long is None else self.long)
            for end, long in sorted(arrived.items())
            if end
        )

    def _loses(self, layout: Layout, end: int) -> bool:
        is_message = end > layout.messages
        return self.loses_all or (is_message and layout.blocks[end - 1].role == self.loses_role)


DIRECT = GatewayEffect()
