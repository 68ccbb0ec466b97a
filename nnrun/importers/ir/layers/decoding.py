"""Decoding of sequences: CTC and beam search."""

from nnrun.graph import Value
from nnrun.importers.ir.table import converts
from nnrun.ops import Emitter


@converts("CTCGreedyDecoder")
def ctc_greedy_decoder(g: Emitter, scores: Value, mask: Value, *, ctc_merge_repeated: bool = True) -> Value:
    return g.CTCGreedyDecoder(scores, mask, ctc_merge_repeated=int(ctc_merge_repeated))
