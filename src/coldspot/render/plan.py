"""Each policy's cost, the floor under them, and what to send."""

from coldspot.model.report import Plan
from coldspot.render.capacity import capacity_blocks
from coldspot.render.figures import percent, usd
from coldspot.render.terminal import bar, paint, paragraphs, table, wrap
from coldspot.render.wording import not_in_the_bill

BAR_WIDTH = 20


def plan_text(plan: Plan) -> str:
    """Where there are no dollars, the size of the cache is all that there is to plan."""
    if plan.capacity and not plan.policies:
        return paragraphs(*capacity_blocks(plan), _dim(plan.notes))
    costs = [(policy.name, policy.cost_usd) for policy in plan.policies]
    if plan.floor_usd is not None:
        costs.insert(0, ("(floor)", plan.floor_usd))
    largest = max((cost for _, cost in costs), default=0)
    rows = [
        [name, usd(cost), _change(cost, plan.current_usd), bar(cost, largest, BAR_WIDTH)]
        for name, cost in costs
    ]
    notes = list(plan.notes)
    if plan.floor_usd is not None:
        notes.insert(0, "The floor is the least that any markers could cost, given foresight.")
    if rows:
        notes.insert(0, "A marker asks the provider to cache the prompt up to that point.")
    steps = [line for step in plan.steps for line in wrap(step, 3)]
    return paragraphs(
        _verdict(plan) + wrap(not_in_the_bill(plan)),
        table([["Policy", "Cost", "Change", ""], *rows], "<>><") if rows else [],
        *(capacity_blocks(plan) if plan.capacity else []),
        _dim(notes),
        [paint("What to send", "bold"), *steps] if steps else [],
    )


def _dim(notes: list[str]) -> list[str]:
    return [paint(line, "dim") for note in notes for line in wrap(note)]


def _verdict(plan: Plan) -> list[str]:
    best = next((policy for policy in plan.policies if policy.name == plan.best), None)
    if best is None or plan.current_usd is None:
        return ["No policy could be priced for these calls."]
    if best.cost_usd >= plan.current_usd - 1e-9:
        return [f"Spent {usd(plan.current_usd)}. No other policy would have cost less."]
    change = _change(best.cost_usd, plan.current_usd)
    heading = (
        f"Spent {usd(plan.current_usd)}. The best policy costs {usd(best.cost_usd)}, {change}."
    )
    return [paint(heading, "bold"), *wrap(f'It is "{best.name}". {best.description}')]


def _change(cost: float, current: float | None) -> str:
    if not current or abs(cost - current) < 1e-9:
        return ""
    return f"{percent(abs(cost / current - 1))} {'less' if cost < current else 'more'}"
