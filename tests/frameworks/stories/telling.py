"""Runs the stories that stdin names, one a line, each with a recipe's code pasted in.

A story is a function that uses a framework as its documentation does, over several calls. It is
given a `Story`, and calls `paste` with the names that the recipes speak of.
"""

import json
import os
import sys
import traceback
from types import SimpleNamespace


class Story(SimpleNamespace):
    """It has an `api`, a `model`, the fixed `rules`, a `context` and `questions`. For each of those
    it has one of its `times`, its `profiles` and its `orders` of the tools."""

    def paste(self, **names):
        for code, given in self.code:
            seen = {name: names[name] for name in given if name in names}
            exec(code, seen)
            names |= seen
        return SimpleNamespace(**names)

    def unless_taken(self, text):
        """Text that stays in the prompt until a recipe says to take it out."""
        return "" if self.functions else text

    def tools(self, turn=0):
        def named(name):
            def function() -> str:
                return ""

            function.__name__, function.__doc__ = name, self.descriptions[name]
            return function

        return list(map(named, self.orders[turn]))


def tell(stories):
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Frameworks print.
    for line in sys.stdin:
        story = Story(**json.loads(line))
        try:
            stories[story.name](story)
            print('"done"', file=answers, flush=True)
        except Exception:
            print(json.dumps(traceback.format_exc(limit=-4)), file=answers, flush=True)
