"""From nodes and input types to a plan."""

from collections.abc import Collection

from nnrun.engine.backends.cpu.lowering import plan_natively
from nnrun.engine.plan.memory import place
from nnrun.engine.plan.steps import Action, Evaluate, Group, Plan, Put, Take, Work
from nnrun.engine.planning.builder import Draft, Resources
from nnrun.engine.planning.fusion import Fusion, fused
from nnrun.engine.planning.inference import Answer, Inference
from nnrun.engine.runtime.custom import claims
from nnrun.graph import Array, Node, Type, Value
from nnrun.graph.errors import RunError
from nnrun.ops import evaluate


def make_plan(work: Work, results: Collection[Value], resources: Resources) -> Plan:
    """Plan all nodes whose inputs' shapes are known. Afterwards Python holds `results` and what the rest needs."""
    types, constants, ready, deferred, unknown = _look_ahead(work)
    needed = dict.fromkeys([*(value for node in deferred for value in node.operands), *results])
    draft = Draft(resources, ready, types, constants, needed)
    claimed, groups = claims(resources.own, ready, types), []
    for fusion in fused(ready, draft, apart=claimed) if resources.fusion else [Fusion([node]) for node in ready]:
        if own := claimed.get(fusion.first):
            draft.evaluate(fusion.first, own.function)
            groups.append(Group(fusion.nodes, own.name, None, len(draft.actions), {}))
        else:
            groups += _plan_group(draft, fusion)
    for value in needed:
        if value in draft.views and value not in draft.held and not draft.is_constant(value):
            draft.add(Take(value, draft.views[value]), draft.views[value])
        elif not deferred and draft.is_constant(value):
            draft.add(Take(value, draft.reader(value)))

    live = {value: types[value] for value in needed if value in types}
    rest = Work(deferred, live, {value: constants[value] for value in live if value in constants})
    _mark_drops(draft.actions, needed)
    surprises = [value for value in live if value in unknown]
    return Plan(draft.actions, groups, types, place(draft.buffers), surprises, rest if deferred else None)


def _look_ahead(work: Work) -> tuple[dict[Value, Type], dict[Value, Array], list[Node], list[Node], set[Value]]:
    """The types and constants that follow, the nodes to plan now and later, and the values whose shapes stay open."""
    infer, constants = Inference(), dict(work.constants)
    types = {value: infer.canonical(type) for value, type in work.types.items()}
    ready, deferred, unknown = [], [], set[Value]()
    for node in work.nodes:
        if not unknown.isdisjoint(node.inputs):
            deferred.append(node)
            unknown.update(node.outputs)
            continue
        answer = infer(node, types)
        types.update(zip(node.outputs, answer.types))
        for index in answer.open:
            unknown.add(node.outputs[index])
        if not _fold(node, answer, constants):
            ready.append(node)
    return types, constants, ready, deferred, unknown


def _fold(node: Node, answer: Answer, constants: dict[Value, Array]) -> bool:
    """Work a node out now if the shapes determine its outputs, and say whether they did."""
    if answer.contents is not None:
        constants.update(zip(node.outputs, answer.contents))
        return True
    if not (answer.is_foldable and all(x is None or x.weights or x in constants for x in node.inputs)):
        return False
    try:
        inputs = [None if x is None else x.weights.array() if x.weights else constants[x] for x in node.inputs]
        constants.update(zip(node.outputs, evaluate(node, inputs)))
    except RunError:
        return False  # for the run to report
    return True


def _plan_group(draft: Draft, fusion: Fusion) -> list[Group]:
    """One step if a routine takes the whole fusion, and otherwise one for each part, in the end on NumPy."""
    nodes, routine = fusion.nodes, plan_natively(draft, fusion) if draft.resources.tile else None
    if routine is None and len(nodes) > 1:
        return [group for part in fusion.parts() for group in _plan_group(draft, part)]
    if routine is None:
        draft.evaluate(nodes[0])
    questions, draft.questions = draft.questions, {}
    return [Group(nodes, routine or "numpy", draft.views.get(fusion.result), len(draft.actions), questions)]


def _mark_drops(actions: list[Action], needed: Collection[Value]) -> None:
    """Mark where each value that Python holds is used for the last time."""
    seen = set(needed)
    for action in reversed(actions):
        if isinstance(action, Put | Evaluate):
            used = [action.value] if isinstance(action, Put) else [*action.sources, *action.node.outputs]
            action.drops = list({value for value in used if isinstance(value, Value)} - seen)
            seen.update(action.drops)
