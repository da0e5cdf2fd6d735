// The matrix product. BLAS is tuned for large matrices: it is slow on narrow layers, and cannot skip zeros.
#include "stack.h"

// A tile of 6 rows by 2 vectors keeps its 12 sums in registers, and the panel that it multiplies stays in the L1 cache.
enum { TILE_ROWS = 6, TILE_COLUMNS = 2 * LANES, PANEL_DEPTH = 288, BLOCK_ROWS = 512, NARROW_COLUMNS = 3 };

// The sums are separate variables, in a function of their own: as an array, or inlined, they spill out of registers.
#define EACH_TILE_ROW(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5)
#define CLEAR(row) Vector low##row = {0}, high##row = {0};
#define ADD(row) low##row += from[row][offset] * low, high##row += from[row][offset] * high;
#define STORE(row) ((Vector *)(to[row] + column))[0] = low##row, ((Vector *)(to[row] + column))[1] = high##row;

__attribute__((noinline)) static void multiply_tile(const float *const *from, int64_t step, int64_t first, int64_t depth,
                                                    float (*panel)[TILE_COLUMNS], float *const *to, int64_t column) {
    EACH_TILE_ROW(CLEAR)
#pragma GCC unroll 4
    for (int64_t k = 0, offset = first * step; k < depth; k++, offset += step) {
        Vector low = ((Vector *)panel[k])[0], high = ((Vector *)panel[k])[1];
        EACH_TILE_ROW(ADD)
    }
    EACH_TILE_ROW(STORE)
}

// Zero rows are skipped. They are common: the actor's gradient passes through only the lowest critic of each row.
static void multiply_block(const Stack *left, const Stack *right, const Stack *out, int64_t member, int64_t first_row) {
    const float *from[BLOCK_ROWS + TILE_ROWS];
    float *to[BLOCK_ROWS + TILE_ROWS];
    int64_t count = 0;
    for (int64_t row = first_row; row < least(first_row + BLOCK_ROWS, out->rows); row++) {
        from[count] = at(left, member, row, 0);
        to[count] = at(out, member, row, 0);
        if (is_zero(from[count], left->columns, left->column_stride)) memset(to[count], 0, out->columns * sizeof(float));
        else count++;
    }
    if (count == 0) return;
    for (int spare = 0; spare < TILE_ROWS; spare++) {  // a short last tile computes the last row again
        from[count + spare] = from[count - 1];
        to[count + spare] = to[count - 1];
    }

    _Alignas(64) float panel[PANEL_DEPTH][TILE_COLUMNS], draft[TILE_ROWS][TILE_COLUMNS];
    float *draft_rows[TILE_ROWS];
    for (int row = 0; row < TILE_ROWS; row++) draft_rows[row] = draft[row];
    for (int64_t k = 0; k < left->columns; k += PANEL_DEPTH)
        for (int64_t column = 0; column < out->columns; column += TILE_COLUMNS) {
            int64_t depth = least(PANEL_DEPTH, left->columns - k), width = least(TILE_COLUMNS, out->columns - column);
            pack(panel[0], TILE_COLUMNS, right, at(right, member, k, column), depth, width);
            for (int64_t tile = 0; tile < count; tile += TILE_ROWS) {
                if (k == 0 && width == TILE_COLUMNS) {
                    multiply_tile(from + tile, left->column_stride, k, depth, panel, to + tile, column);
                    continue;
                }
                // A narrow tile must not write past its row, and a later panel adds to the earlier ones.
                multiply_tile(from + tile, left->column_stride, k, depth, panel, draft_rows, 0);
                for (int64_t row = 0; row < least(TILE_ROWS, count - tile); row++) {
                    float *sums = to[tile + row] + column;
                    for (int64_t lane = 0; lane < width; lane++) sums[lane] = (k ? sums[lane] : 0) + draft[row][lane];
                }
            }
        }
}

// A head with few outputs would leave most of a tile empty. Its forward pass is a dot product for each of them.
static void multiply_narrow(const Stack *left, const Stack *right, const Stack *out, int64_t member) {
    float column[PANEL_DEPTH];
    for (int64_t n = 0; n < out->columns; n++) {
        for (int64_t k = 0; k < left->columns; k++) column[k] = *at(right, member, k, n);
        for (int64_t row = 0; row < out->rows; row++) ROW(out)[n] = dot(ROW(left), column, left->columns);
    }
}

// The gradient of such a head's weights, where `left` is stored column by column.
static void add_columns(const Stack *left, const Stack *right, const Stack *out, int64_t member) {
    float sums[PANEL_DEPTH];
    for (int64_t n = 0; n < out->columns; n++) {
        memset(sums, 0, out->rows * sizeof(float));
        for (int64_t k = 0; k < left->columns; k++) {
            const float *restrict column = at(left, member, 0, k), factor = *at(right, member, k, n);
            for (int64_t row = 0; row < out->rows; row++) sums[row] += column[row] * factor;
        }
        for (int64_t row = 0; row < out->rows; row++) ROW(out)[n] = sums[row];
    }
}

// The gradient of a scalar head's inputs.
static void multiply_outer(const Stack *left, const Stack *right, const Stack *out, int64_t member) {
    for (int64_t row = 0; row < out->rows; row++) {
        const float factor = *ROW(left), *restrict only = at(right, member, 0, 0);
        float *restrict products = ROW(out);
        for (int64_t k = 0; k < out->columns; k++) products[k] = factor * only[k];
    }
}

void product(const Stack *left, const Stack *right, const Stack *out) {
    int is_narrow = out->columns <= NARROW_COLUMNS;
    for (int64_t member = 0; member < out->members; member++)
        if (is_narrow && left->column_stride == 1 && left->columns <= PANEL_DEPTH) multiply_narrow(left, right, out, member);
        else if (is_narrow && left->row_stride == 1 && out->rows <= PANEL_DEPTH) add_columns(left, right, out, member);
        else if (left->columns == 1 && right->column_stride == 1) multiply_outer(left, right, out, member);
        else if (suits_sparse(left, right, member)) multiply_sparse(left, right, out, member);
        else
            for (int64_t row = 0; row < out->rows; row += BLOCK_ROWS) multiply_block(left, right, out, member, row);
}
