"""Wire shapes: a request becomes a Prompt, a response or stream a Usage, and both a Call."""

from coldspot.apis.bodies import Body, RequestBody
from coldspot.apis.chains import follow_chains
from coldspot.apis.exchange import NotACall, exchange_call
from coldspot.apis.urls import is_generation
from coldspot.apis.usage import read_usage

__all__ = [
    "Body",
    "NotACall",
    "RequestBody",
    "exchange_call",
    "follow_chains",
    "is_generation",
    "read_usage",
]
