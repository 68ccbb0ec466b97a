"""The rewrites that suit any machine."""

from nnrun.graph import Graph
from nnrun.transforms.folding import CLEANUP, constant_folding
from nnrun.transforms.recognition import RECOGNITION
from nnrun.transforms.rewrite import rewrite
from nnrun.transforms.scales import SCALES


def optimize(graph: Graph) -> Graph:
    """A simpler graph for saving. Folding may hardly grow the file, so quantised weights stay quantised."""
    return rewrite(graph, [constant_folding(growth=1, allowance=1 << 16), *CLEANUP, *SCALES, *RECOGNITION])
