// The matrix product after a ReLU, where much of `left` is zero: it visits only the other terms, a row at a time.
#include "stack.h"

// A row keeps 8 vectors of sums in registers. A panel has as many rows as a mask has bits, and stays in the L1 cache.
// The last one takes a few more unmasked, so that a layer's bias needs no panel of its own.
enum { PANEL_COLUMNS = 8 * LANES, PANEL_DEPTH = 64, MOST_UNMASKED = 4, BLOCK_ROWS = 512 };

// Bit k of a row's mask says that its term `first + k` is not zero.
static void find_masks(const Stack *left, const float *restrict start, int64_t rows, int64_t depth, uint64_t *masks) {
    uint32_t halves[2][BLOCK_ROWS];
    for (int half = 0; half < 2; half++) {
        uint32_t *restrict bits = halves[half];
        int32_t count = least(32, depth - 32 * half);
        const float *restrict from = start + 32 * half * left->column_stride;
        if (left->column_stride == 1 && count == 32) {
            for (int64_t row = 0; row < rows; row++) {
                uint32_t mask = 0;
#pragma omp simd reduction(| : mask)
                for (uint32_t k = 0; k < 32; k++) mask |= (uint32_t)(from[row * left->row_stride + k] != 0) << k;
                bits[row] = mask;
            }
            continue;
        }
        memset(bits, 0, rows * sizeof *bits);
        for (int32_t k = 0; k < count; k++) {
            const float *restrict column = from + k * left->column_stride;
            for (int64_t row = 0; row < rows; row++) bits[row] |= column[row * left->row_stride] != 0 ? 1u << k : 0;
        }
    }
    for (int64_t row = 0; row < rows; row++) masks[row] = halves[0][row] | (uint64_t)halves[1][row] << 32;
}

#define EACH_VECTOR(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7)
#define RESUME(n) Vector sum##n = adding ? out[n] : (Vector){0};
#define ADD_TERM(n) sum##n += value * term[n];
#define KEEP(n) out[n] = sum##n;

static inline void multiply_row(const float *values, int64_t step, uint64_t mask, int64_t depth, const Vector *panel,
                                Vector *out, int adding) {
    EACH_VECTOR(RESUME)
    for (int64_t k = PANEL_DEPTH; k < depth; k++) {
        const Vector *term = panel + 8 * k;
        float value = values[k * step];
        EACH_VECTOR(ADD_TERM)
    }
    for (; mask; mask &= mask - 1) {
        uint64_t k = __builtin_ctzll(mask);
        const Vector *term = panel + 8 * k;
        float value = values[k * step];
        EACH_VECTOR(ADD_TERM)
    }
    EACH_VECTOR(KEEP)
}

static void multiply_block(const Stack *left, const Stack *right, const Stack *out, int64_t member, int64_t first_row) {
    _Alignas(64) float panel[PANEL_DEPTH + MOST_UNMASKED][PANEL_COLUMNS];
    uint64_t masks[BLOCK_ROWS];
    int64_t rows = least(BLOCK_ROWS, out->rows - first_row);
    int64_t step = left->column_stride, down = left->row_stride, out_down = out->row_stride;
    for (int64_t first = 0, depth; first < left->columns; first += depth) {
        depth = left->columns - first <= PANEL_DEPTH + MOST_UNMASKED ? left->columns - first : PANEL_DEPTH;
        const float *values = at(left, member, first_row, first);
        find_masks(left, values, rows, least(depth, PANEL_DEPTH), masks);
        for (int64_t column = 0; column < out->columns; column += PANEL_COLUMNS) {
            pack(panel[0], PANEL_COLUMNS, right, at(right, member, first, column), depth, PANEL_COLUMNS);
            float *sums = at(out, member, first_row, column);
            for (int64_t row = 0; row < rows; row++)
                multiply_row(values + row * down, step, masks[row], depth, (Vector *)panel,
                             (Vector *)(sums + row * out_down), first > 0);
        }
    }
}

void multiply_sparse(const Stack *left, const Stack *right, const Stack *out, int64_t member) {
    for (int64_t row = 0; row < out->rows; row += BLOCK_ROWS) multiply_block(left, right, out, member, row);
}

// A term costs more here than in the dense product, so this wins only when a sample of `left` shows enough zeros.
// Rows that are all zero do not count, since the dense product skips those too.
int suits_sparse(const Stack *left, const Stack *right, int64_t member) {
    if (right->columns % PANEL_COLUMNS || left->columns <= 32) return 0;
    int64_t zeros = 0, samples = 0;
    for (int64_t row = 0; row < left->rows; row += 1 + left->rows / 8) {
        int64_t found = 0;
        for (int64_t k = 0; k < 32; k++) found += *at(left, member, row, k) == 0;
        if (found < 32) zeros += found, samples += 32;
    }
    return 4 * zeros > samples;
}
