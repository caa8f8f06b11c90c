import os

import dspy
from telling import tell


def program(story, fields="question -> answer"):
    """The provider's one answer has no fields, so the adapter takes it whole."""

    class Whole(dspy.ChatAdapter):
        def parse(self, signature, completion):
            return {"answer": completion}

    lm = dspy.LM(f"anthropic/{story.model}", cache=False, api_base=os.environ["OPENAI_BASE_URL"])
    dspy.configure(lm=lm, adapter=Whole())
    story.paste(lm=lm)
    return dspy.Predict(dspy.Signature(fields, story.rules))


def chat(story):
    predict, turns = program(story, "question, history: dspy.History -> answer"), []
    for question in story.questions:
        answer = predict(question=question, history=dspy.History(messages=turns)).answer
        turns = [*turns, {"question": question, "answer": answer}]


def questions(story):
    predict = program(story)
    for question in story.questions:
        predict(question=question)


def demos(story):
    predict = program(story)
    predict.demos = [dspy.Example(question=each, answer="Yes.") for each in story.profiles]
    for question in story.questions:
        predict(question=question)


def context(story):
    predict = program(story, "context, question -> answer")
    for question in story.questions:
        predict(context=story.context, question=question)


tell(globals())
