"""Making a Model layer by layer. Each file adds a family of layers to the Builder."""

from nnrun.api.builder.activations import Activations
from nnrun.api.builder.composing import Composition
from nnrun.api.builder.detection import Detection
from nnrun.api.builder.elementwise import Elementwise
from nnrun.api.builder.graph_builder import Tensor as Tensor
from nnrun.api.builder.indexing import Indexing
from nnrun.api.builder.normalization import Normalization
from nnrun.api.builder.recurrent import LstmCell as LstmCell
from nnrun.api.builder.recurrent import Recurrent
from nnrun.api.builder.shapes import Shapes
from nnrun.api.builder.windows import Windows


class Builder(Windows, Normalization, Activations, Elementwise, Shapes, Indexing, Recurrent, Detection, Composition):
    """Makes a Model layer by layer. Each method checks its operands' shapes and gives the layer's result.

        b = nnrun.Builder(layout="nhwc")
        x = b.input("image", (1, 28, 28, 1))
        b.output("edges", b.relu(b.convolution(x, weights, padding="same")))
        model = b.build()

    `layout` says where the channels are, for the layers that do not say so themselves.
    """
