"""No cache at all: every token is plain input."""

from coldspot.caches.protocol import Record
from coldspot.caches.request import Request
from coldspot.model.calls import Usage
from coldspot.providers.rules import Lifetime


class NoCache:
    def serve(self, request: Request) -> Usage:
        return Usage(request.total)

    def observe(self, request: Request, billed: Usage | None) -> Usage:
        return self.serve(request)

    def review(self, request: Request) -> None:
        pass

    def wait(self, request: Request) -> float:
        return 0.0

    def held(self, request: Request) -> int:
        return 0

    def lifetime(self, request: Request) -> Lifetime:
        return request.layout.lifetime

    def anchored(self, request: Request, replayed: Usage, record: Record) -> Usage:
        return Usage(request.total, output=record.billed.output)
