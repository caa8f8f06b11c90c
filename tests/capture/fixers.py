"""A fixer for the tests: it adds one sentence to each request."""

import json

from coldspot.capture.tap.flight import Rewritten


class Instructing:
    def __init__(self, sentence="Be brief."):
        self.sentence, self.dropped = sentence, []

    def rewrite(self, url, headers, body, labels):
        if self.dropped:
            return None
        system = [{"text": self.sentence}] if "/converse" in url else self.sentence
        return Rewritten(json.dumps(json.loads(body) | {"system": system}).encode(), ["f1"])

    def refused(self, ids, url, headers, original_body):
        self.dropped += ids

    def news(self):
        return []
