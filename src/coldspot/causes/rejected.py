"""The API would refuse the request, for a reason that has to do with its markers."""

from coldspot.apis.rejections import rejections
from coldspot.causes.case import Case, Cause, Share, at_path
from coldspot.link.steps import Step


def _explain(case: Case) -> None:
    paths: dict[str, dict[Step, str]] = {}
    for request in case.requests:
        step = request.step
        for rule, path, message in rejections(step.call, step.rules):
            own = paths.setdefault(rule, {})
            if step in own:
                continue
            own[step] = path
            fault = case.fault("rejected", rule, "The API would reject {path}", message)
            fault.locate = at_path("rejected", own.get)
            fault.breaks.append(step)
            fault.shares.append(Share(step, cost=0.0))


CAUSE = Cause("rejected", "none", explain=_explain)
