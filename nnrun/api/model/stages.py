"""Adding a stage to those of a network. A stage's input takes the earlier output of the same name."""

from nnrun.graph import Graph, TensorType, Type, Value, differ
from nnrun.graph.errors import InputError, ShapeError, did_you_mean
from nnrun.ops import Emitter


def require_stage(stages: dict[str, Graph], name: str) -> None:
    if name not in stages:
        raise InputError(f"The model has no stage named {name!r}.{did_you_mean(name, stages)}")


def with_stage(stages: dict[str, Graph], name: str, graph: Graph, before: str | None) -> dict[str, Graph]:
    """In place of the stage of this name if there is one, else before the given stage, else last."""
    names = list(stages)
    if before is not None:
        require_stage(stages, before)
        if name in stages:
            raise InputError(f"The model has a stage named {name!r} already. Leave out `before` to replace it.")
    if name not in stages:
        names.insert(len(names) if before is None else names.index(before), name)
    position = names.index(name)
    if position > 0:
        graph = _taking(graph, list(stages[names[position - 1]].outputs))
    if position + 1 < len(names):
        graph = _giving(graph, [value.name for value in stages[names[position + 1]].inputs])
    joined = {each: graph if each == name else stages[each] for each in names}
    _check_joints(joined, name)
    return joined


def _taking(graph: Graph, offered: list[str]) -> Graph:
    """A lone input meets a lone output, whatever their names."""
    if len(offered) != 1 or len(graph.inputs) != 1:
        return graph
    g = Emitter()
    g.inputs = [Value(offered[0], graph.inputs[0].type)]
    copies = g.inline(graph, g.inputs)
    return g.finish({name: copies[value] for name, value in graph.outputs.items()})


def _giving(graph: Graph, wanted: list[str]) -> Graph:
    if len(wanted) != 1 or len(graph.outputs) != 1:
        return graph
    return Graph(graph.inputs, graph.nodes, dict(zip(wanted, graph.outputs.values())))


def _check_joints(stages: dict[str, Graph], new: str) -> None:
    ready: dict[str, tuple[str, Type]] = {}
    joined = set()
    for stage, graph in stages.items():
        for value in graph.inputs:
            if value.name in ready:
                giver, given = ready.pop(value.name)
                joined |= {giver, stage}
                if not fits(given, value.type):
                    raise ShapeError(
                        f"Stage {giver!r} gives {value.name!r} as {given}, and {stage!r} takes {value.type}."
                    )
        ready |= {name: (stage, value.type) for name, value in graph.outputs.items()}
    if len(stages) > 1 and new not in joined:
        raise InputError(f"Stage {new!r} meets no other. Give its inputs or outputs the names of its neighbour's.")


def fits(a: Type, b: Type) -> bool:
    """Whether one value could have both types, as far as they are known."""
    if not (isinstance(a, TensorType) and isinstance(b, TensorType)):
        return True
    if a.dtype is not None and b.dtype is not None and a.dtype != b.dtype:
        return False
    return a.dims is None or b.dims is None or (a.ndim == b.ndim and not any(map(differ, a.dims, b.dims)))
