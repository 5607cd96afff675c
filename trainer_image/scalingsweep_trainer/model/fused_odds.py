"""`loss.odds` as one Triton kernel: a matrix product whose tiles become odds before they leave the chip.

A small model's logits are most of the bytes that its step moves. This writes them once, and reads none.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from scalingsweep_trainer.model.loss import MAX_LOG_ODDS, Odds

# Two such tiles fit on an H100's multiprocessor, so one multiplies while the other writes.
_TILE = {"ROWS": 128, "COLUMNS": 128, "DEPTH": 64, "BAND": 16, "num_warps": 4, "num_stages": 3}


def fused_odds(states: Tensor, head: Tensor, targets: Tensor, vocab_size: int) -> Odds:
    (tokens, width), columns = states.shape, len(head)
    target_logit = (states.float() * head[targets[:, 0]]).sum(1, keepdim=True)
    row_tiles, column_tiles = triton.cdiv(tokens, _TILE["ROWS"]), triton.cdiv(columns, _TILE["COLUMNS"])
    each = states.new_empty(tokens, columns)
    sums = states.new_empty(column_tiles, tokens, dtype=torch.float32)
    _tile_of_odds[(row_tiles * column_tiles,)](
        states, head, target_logit, each, sums, tokens, vocab_size, columns, width, MAX_LOG_ODDS, **_TILE
    )
    return Odds(each, sums.sum(0)[:, None], target_logit)


@triton.jit  # type: ignore[untyped-decorator]
def _tile_of_odds(
    states: tl.tensor,
    head: tl.tensor,
    target_logit: tl.tensor,
    each: tl.tensor,
    sums: tl.tensor,
    tokens: tl.tensor,
    VOCAB_SIZE: tl.constexpr,
    PADDED: tl.constexpr,
    WIDTH: tl.constexpr,
    MAX_LOG_ODDS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    BAND: tl.constexpr,
) -> None:
    # Tiles go down a band of rows before they go across, so that the band's states stay in the cache.
    tiles_in_band = BAND * tl.cdiv(PADDED, COLUMNS)
    first, place = tl.program_id(0) // tiles_in_band * BAND, tl.program_id(0) % tiles_in_band
    height = tl.minimum(BAND, tl.cdiv(tokens, ROWS) - first)
    rows = (first + place % height) * ROWS + tl.arange(0, ROWS)
    columns = place // height * COLUMNS + tl.arange(0, COLUMNS)

    # What lies past an edge is read from the start again, and never stored.
    features = tl.arange(0, DEPTH)
    left = states + (rows % tokens).to(tl.int64)[:, None] * WIDTH + features[None, :]
    right = head + (columns % PADDED).to(tl.int64)[None, :] * WIDTH + features[:, None]
    logits = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, WIDTH, DEPTH):
        inside = (features < WIDTH - start) | (WIDTH % DEPTH == 0)
        logits = tl.dot(
            tl.load(left + start, inside[None, :], 0.0), tl.load(right + start, inside[:, None], 0.0), logits
        )

    log_odds = logits - tl.load(target_logit + rows % tokens)[:, None]
    odds = tl.exp(tl.minimum(log_odds, MAX_LOG_ODDS, tl.PropagateNan.ALL))
    odds = tl.where(columns[None, :] < VOCAB_SIZE, odds, 0.0)
    tl.store(sums + place // height * tokens + rows, tl.sum(odds, 1), rows < tokens)
    stored = (rows < tokens)[:, None] & (columns < PADDED)[None, :]
    tl.store(each + rows.to(tl.int64)[:, None] * PADDED + columns[None, :], odds, stored)
