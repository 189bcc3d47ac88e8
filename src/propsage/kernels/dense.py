"""Products of many rows with one small matrix per group, so that a hundred relations cost one call."""

from numpy import ndarray

from propsage.kernels.lanes import LANES, add_scaled, load, store, zeros
from propsage.kernels.launch import kernel


@kernel
def multiply_rows(
    start: int,
    stop: int,
    spans: ndarray,
    groups: ndarray,
    rows: ndarray,
    matrices: ndarray,
    out: ndarray,
    block: tuple[int, ...],
) -> None:
    """out[row] = rows[row] @ matrices[groups[span]], for the rows of each span, four at a time."""
    for span in range(start, stop):
        matrix = matrices[groups[span]]
        last = spans[span + 1] - 1
        for first in range(spans[span], last + 1, 4):
            # Past the end of the span, the last row is computed again.
            second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
            row1, row2, row3, row4 = rows[first], rows[second], rows[third], rows[fourth]
            for channel in range(0, out.shape[1], LANES * len(block)):
                sum1 = sum2 = sum3 = sum4 = zeros(block)
                for inner in range(rows.shape[1]):
                    weights = load(matrix, inner, channel, block)
                    sum1 = add_scaled(sum1, row1[inner], weights)
                    sum2 = add_scaled(sum2, row2[inner], weights)
                    sum3 = add_scaled(sum3, row3[inner], weights)
                    sum4 = add_scaled(sum4, row4[inner], weights)
                store(out, first, channel, sum1)
                store(out, second, channel, sum2)
                store(out, third, channel, sum3)
                store(out, fourth, channel, sum4)


@kernel
def sum_outer_products(
    start: int, stop: int, spans: ndarray, rows: ndarray, gradient: ndarray, out: ndarray, block: tuple[int, ...]
) -> None:
    """out[span] += rows[span].T @ gradient[span]: the gradient of the matrices."""
    for span in range(start, stop):
        matrix = out[span]
        for first in range(spans[span], spans[span + 1], 64):  # few enough rows to stay in the nearest cache
            for inner in range(0, rows.shape[1], 4):
                for channel in range(0, gradient.shape[1], LANES * len(block)):
                    sum1, sum2 = load(matrix, inner, channel, block), load(matrix, inner + 1, channel, block)
                    sum3, sum4 = load(matrix, inner + 2, channel, block), load(matrix, inner + 3, channel, block)
                    for row in range(first, min(first + 64, spans[span + 1])):
                        row_gradient = load(gradient, row, channel, block)
                        values = rows[row]
                        sum1 = add_scaled(sum1, values[inner], row_gradient)
                        sum2 = add_scaled(sum2, values[inner + 1], row_gradient)
                        sum3 = add_scaled(sum3, values[inner + 2], row_gradient)
                        sum4 = add_scaled(sum4, values[inner + 3], row_gradient)
                    store(matrix, inner, channel, sum1)
                    store(matrix, inner + 1, channel, sum2)
                    store(matrix, inner + 2, channel, sum3)
                    store(matrix, inner + 3, channel, sum4)
