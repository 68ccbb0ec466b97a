"""From nodes and input types to a plan."""

from collections.abc import Collection

from nnrun.engine.backends.cpu.lowering import plan_natively
from nnrun.engine.plan.memory import place
from nnrun.engine.plan.steps import Action, CopyIn, CopyOut, Fallback, Group, Plan, Subgraph
from nnrun.engine.planning.builder import PlanBuilder, Resources
from nnrun.engine.planning.fusion import Fusion, fused
from nnrun.engine.planning.inference import Answer, Inference
from nnrun.engine.runtime.custom import claims
from nnrun.graph import Array, Node, Type, Value
from nnrun.graph.errors import RunError
from nnrun.ops import evaluate


def make_plan(subgraph: Subgraph, results: Collection[Value], resources: Resources) -> Plan:
    """Plan all nodes whose inputs' shapes are known. Afterwards Python holds `results` and what the rest needs."""
    types, constants, ready, deferred, unknown = _look_ahead(subgraph)
    needed = dict.fromkeys([*(value for node in deferred for value in node.operands), *results])
    builder = PlanBuilder(resources, ready, types, constants, needed)
    claimed, groups = claims(resources.custom, ready, types), []
    for fusion in fused(ready, builder, apart=claimed) if resources.fusion else [Fusion([node]) for node in ready]:
        if custom := claimed.get(fusion.first):
            builder.evaluate(fusion.first, custom.function)
            groups.append(Group(fusion.nodes, custom.name, None, len(builder.actions), {}))
        else:
            groups += _plan_group(builder, fusion)
    for value in needed:
        if value in builder.views and value not in builder.held and not builder.is_constant(value):
            builder.add(CopyOut(value, builder.views[value]), builder.views[value])
        elif not deferred and builder.is_constant(value):
            builder.add(CopyOut(value, builder.reader(value)))

    live = {value: types[value] for value in needed if value in types}
    rest = Subgraph(deferred, live, {value: constants[value] for value in live if value in constants})
    _mark_drops(builder.actions, needed)
    dynamic = [value for value in live if value in unknown]
    return Plan(builder.actions, groups, types, place(builder.buffers), dynamic, rest if deferred else None)


def _look_ahead(subgraph: Subgraph) -> tuple[dict[Value, Type], dict[Value, Array], list[Node], list[Node], set[Value]]:
    """The types and constants that follow, the nodes to plan now and later, and the values whose shapes stay open."""
    infer, constants = Inference(), dict(subgraph.constants)
    types = {value: infer.canonical(type) for value, type in subgraph.types.items()}
    ready, deferred, unknown = [], [], set[Value]()
    for node in subgraph.nodes:
        if not unknown.isdisjoint(node.inputs):
            deferred.append(node)
            unknown.update(node.outputs)
            continue
        candidate = infer(node, types)
        types.update(zip(node.outputs, candidate.types))
        for index in candidate.open:
            unknown.add(node.outputs[index])
        if not _fold(node, candidate, constants):
            ready.append(node)
    return types, constants, ready, deferred, unknown


def _fold(node: Node, candidate: Answer, constants: dict[Value, Array]) -> bool:
    """Work a node out now if the shapes determine its outputs, and say whether they did."""
    if candidate.contents is not None:
        constants.update(zip(node.outputs, candidate.contents))
        return True
    if not (candidate.is_foldable and all(x is None or x.weights or x in constants for x in node.inputs)):
        return False
    try:
        inputs = [None if x is None else x.weights.array() if x.weights else constants[x] for x in node.inputs]
        constants.update(zip(node.outputs, evaluate(node, inputs)))
    except RunError:
        return False  # for the run to report
    return True


def _plan_group(builder: PlanBuilder, fusion: Fusion) -> list[Group]:
    """One step if a routine takes the whole fusion, and otherwise one for each part, in the end on NumPy."""
    nodes, routine = fusion.nodes, plan_natively(builder, fusion) if builder.resources.tile else None
    if routine is None and len(nodes) > 1:
        return [group for part in fusion.parts() for group in _plan_group(builder, part)]
    if routine is None:
        builder.evaluate(nodes[0])
    knobs, builder.knobs = builder.knobs, {}
    return [Group(nodes, routine or "numpy", builder.views.get(fusion.result), len(builder.actions), knobs)]


def _mark_drops(actions: list[Action], needed: Collection[Value]) -> None:
    """Mark where each value that Python holds is used for the last time."""
    seen = set(needed)
    for action in reversed(actions):
        if isinstance(action, CopyIn | Fallback):
            used = [action.value] if isinstance(action, CopyIn) else [*action.sources, *action.node.outputs]
            action.drops = list({value for value in used if isinstance(value, Value)} - seen)
            seen.update(action.drops)
