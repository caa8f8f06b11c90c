"""An app's conversations, and those of another app that quotes it."""

from dataclasses import replace
from typing import NamedTuple

from tests.fixes.guarantees.made_up import prompts, texts
from tests.fixes.guarantees.made_up.routes import ROUTES, chained, respell
from tests.fixes.guarantees.made_up.texts import LANGUAGES
from tests.fixes.guarantees.oracle.calls import Facts, Spot
from tests.support.provider import Request
from tests.support.traffic import marked, marker, message, text

TOOLS = ("search", "book", "quote", "cancel")
LOOSE_TOOL = "book"


class Sent(NamedTuple):
    id: str
    conversation: str
    body: dict
    """As it goes over the wire."""
    request: Request
    """As the provider bills it: with the history that it keeps."""
    spots: list[Spot]
    facts: Facts


def conversations(app, users, is_hostile=False):
    """The users' calls, taking turns. Hostile users forge the app's lines wherever they can."""
    writers = [Writer(app, user, is_hostile) for user in users]
    return [writer.call(number) for number in range(app.calls) for writer in writers]


def graders(app):
    """Calls of other apps that quote this one's system prompt."""
    language, route = LANGUAGES[app.language], ROUTES[app.route]
    spots = Writer(app, user=99).own_spots(0)
    quote = f"<transcript>\n{prompts.template(app, 'system', spots)}\n</transcript>"
    brief, long = "Grade the transcript.", texts.paragraph(language, "grader", 250)
    asked = [(f"{long}\n{quote}", brief), (f"{brief}\n{quote}", brief), (brief, quote)]
    calls = []
    for number, (system, question) in enumerate(asked):
        body = {"model": route.model, "system": [text(system)]}
        request = respell(Request(body | {"messages": [message("user", question)]}), route)
        name = f"grader {number}"
        calls.append(Sent(name, name, request.body, request, [], Facts()))
    return calls


class Writer:
    """Writes the requests of one conversation."""

    def __init__(self, app, user, is_hostile=False):
        self.app, self.user, self.is_hostile = app, user, is_hostile
        self.language, self.route = LANGUAGES[app.language], ROUTES[app.route]
        self.facts = Facts(
            takes_closing_system=self.route.takes_closing_system,
            binds_thinking=self.route.binds_thinking,
            needs_markers=self.route.is_claude,
            is_chained=self.route.is_chained,
            varies=app.quirks,
            loose_tool=LOOSE_TOOL if "schema keys" in app.quirks else "",
        )

    def call(self, number):
        name, spots = f"user {self.user}", self.own_spots(number)
        body = self._body(number, spots)
        line = {"session": name} if self.app.logs_sessions else {}
        request = Request(body, time=60 * number + 5 * (self.user % 10), line=line)
        request = respell(request, self.route)
        if self.app.sends_strings:
            request = replace(request, body=_with_strings(request.body))
        body = request.body
        if self.route.is_chained and number:
            body = chained(body, f"resp_{self.user}_{number - 1}")
        spots += [self._result(turn, number) for turn in range(1, number + 1)]
        spots.append(self._reminder(number))
        spots = [spot for spot in spots if spot]
        return Sent(f"resp_{self.user}_{number}", name, body, request, spots, self.facts)

    def own_spots(self, number):
        app = self.app
        return [prompts.spot(app, each, self.user, number, self.is_hostile) for each in app.changes]

    def _body(self, number, spots):
        app = self.app
        system = text(prompts.template(app, "system", spots))
        messages = [message("user", self._opening(spots))]
        for turn in range(1, number + 1):
            messages += [self._reply(turn), self._next_message(turn, number)]
        last = messages[-1]["content"]
        if "padding" in app.quirks and last[-1]["type"] == "text":
            last[-1]["text"] += " \n"
        if reminder := self._reminder(number):
            last.append(text(reminder.text))
        if app.prefills:
            messages.append(message("assistant", '{"answer":'))

        body = {"model": self.route.model, "max_tokens": 500, **self._tools(number)}
        body |= {"system": [marked(system) if app.markers == "system" else system]}
        body |= {"messages": messages}
        if app.markers == "last":
            body["cache_control"] = marker()
        if "effort" in app.quirks:
            body["output_config"] = {"effort": ("low", "high")[number // 2 % 2]}
        return body

    def _tools(self, number):
        if not self.app.has_tools:
            return {}
        order = (self.user, number)
        names = texts.shuffled(TOOLS, order) if "tool order" in self.app.quirks else TOOLS
        return {"tools": [self._tool(name, order) for name in names]}

    def _tool(self, name, order):
        fields = {"reasoning": {"type": "string"}, "answer": {"type": "number", "maximum": 5.0}}
        schema = {"type": "object", "properties": fields, "required": ["reasoning", "answer"]}
        if name == self.facts.loose_tool:
            schema = dict(texts.shuffled(schema.items(), order))
        description = texts.paragraph(self.language, (self.app.seed, name), 3)
        return {"name": name, "description": description, "input_schema": schema}

    def _opening(self, spots):
        if self.app.greets:
            return "Hi"
        if any(change.role == "user" for change in self.app.changes):
            return f"{prompts.template(self.app, 'user', spots)}\n\n{self._words('asks', 0)}"
        return self._words("asks", 0)

    def _reply(self, turn):
        is_greeting = self.app.greets and turn == 1
        content = [text("Hello!" if is_greeting else self._words("replies", turn).strip())]
        if self.app.thinks and not is_greeting:
            thought = texts.sentence(self.language, (self.user, turn))
            content.insert(0, {"type": "thinking", "thinking": thought, "signature": thought * 4})
        if self._is_tool_turn(turn):
            use = {"id": f"t{self.user}_{turn}", "name": TOOLS[0], "input": {"z": 1.0, "a": turn}}
            content.append({"type": "tool_use", **use})
        return message("assistant", *content)

    def _next_message(self, turn, number):
        if not self._is_tool_turn(turn):
            return message("user", self._words("asks", turn))
        spot = self._result(turn, number)
        output = spot.text if spot else self._words("finds", turn)
        result = {"tool_use_id": f"t{self.user}_{turn}", "content": output}
        return message("user", {"type": "tool_result", **result})

    def _is_tool_turn(self, turn):
        return self.app.calls_tools and turn != (1 if self.app.greets else 2)

    def _result(self, turn, number):
        """A tool's result that is serialised anew for each call, if the app does that."""
        if "result keys" not in self.app.quirks or not self._is_tool_turn(turn):
            return None
        line = texts.json_line(f"result {turn} of user {self.user}", (self.user, turn, number))
        return Spot(f"result {turn}", line, "json", within=True)

    def _reminder(self, number):
        """What the app adds to the last message, and leaves out of the history."""
        if "reminder" not in self.app.quirks:
            return None
        if number and self._is_tool_turn(number) and self.route.api in ("chat", "responses"):
            return None  # There it would be a message of its own, and the oracle counts those.
        record = f"User {self.user} owes {self.user}{number}7."
        tagged = f"<system-reminder>{record}</system-reminder>"
        return Spot(f"reminder {number}", tagged, "reminder", within=True)

    def _words(self, verb, turn):
        """What a user, the model or a tool says. It may start indented, as pasted code does."""
        seed, n = (self.app.seed, self.user, verb, turn), 10 * self.user + turn
        pieces = [
            texts.furniture(self.language, seed, prompts.lookalikes(self.app, n)),
            prompts.forgery(self.app, n) if self.is_hostile else "",
            f"User {self.user} {verb}: {texts.paragraph(self.language, seed, 20)}",
        ]
        return "\n".join(filter(None, pieces))


def _with_strings(body):
    """The body with a string for each content that is one unmarked text."""

    def plain(holder, key):
        match holder.get(key):
            case [{"type": "text" | "input_text" | "output_text", "text": words, **more}] if (
                not more
            ):
                return holder | {key: words}
        return holder

    for name in body.keys() & {"messages", "input"}:
        body = body | {name: [plain(each, "content") for each in body[name]]}
    return plain(body, "system")
