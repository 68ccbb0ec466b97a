"""The com.microsoft operators that ONNX Runtime's optimisers and quantisers write, as standard operators."""

from nnrun.importers.onnx.microsoft import attention, fused, quantized
