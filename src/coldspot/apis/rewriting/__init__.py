"""Rewrites, applied to a request's body. `model/rewrites.py` does the same to its prompt."""

from coldspot.apis.rewriting.rewriter import Rewriter
from coldspot.apis.rewriting.shapes import Unwritable

__all__ = ["Rewriter", "Unwritable"]
