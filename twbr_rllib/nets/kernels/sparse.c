// The matrix product after a ReLU, where much of `left` is zero: it visits only the other terms, a row at a time.
#include "stack.h"

// A row keeps 8 vectors of sums in registers, and the panel stays in the L1 cache.
enum { PANEL_COLUMNS = 8 * LANES, PANEL_DEPTH = 88 * 8 / LANES, BLOCK_ROWS = 264 };
typedef struct { float value; int32_t offset; } Entry;

#define EACH_VECTOR(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7)
#define RESUME(n) Vector sum##n = adding ? out[n] : (Vector){0};
#define ADD_TERM(n) sum##n += entry->value * panel[entry->offset + n];
#define KEEP(n) out[n] = sum##n;

static inline void multiply_sparse_row(const Entry *entry, const Entry *end, const Vector *panel, Vector *out, int adding) {
    EACH_VECTOR(RESUME)
    for (; entry < end; entry++) { EACH_VECTOR(ADD_TERM) }
    EACH_VECTOR(KEEP)
}

static void multiply_block(const Stack *left, const Stack *right, const Stack *out, int64_t member, int64_t first_row) {
    _Alignas(64) float panel[PANEL_DEPTH][PANEL_COLUMNS];
    Entry entries[BLOCK_ROWS * PANEL_DEPTH], *starts[BLOCK_ROWS + 1] = {entries};
    int64_t rows = least(BLOCK_ROWS, out->rows - first_row), step = left->column_stride;
    for (int64_t first = 0; first < left->columns; first += PANEL_DEPTH) {
        int64_t depth = least(PANEL_DEPTH, left->columns - first);
        for (int64_t row = 0; row < rows; row++) {
            const float *values = at(left, member, first_row + row, first);
            Entry *next = starts[row];
#pragma GCC unroll 4
            for (int32_t k = 0; k < depth; k++) {  // no branch: it would be mispredicted half of the time
                union { float value; uint32_t bits; } term = {values[k * step]};
                *next = (Entry){term.value, 8 * k};
                next += term.bits != 0;
            }
            starts[row + 1] = next;
        }
        for (int64_t column = 0; column < out->columns; column += PANEL_COLUMNS) {
            for (int64_t k = 0; k < depth; k++) memcpy(panel[k], at(right, member, first + k, column), sizeof panel[k]);
            for (int64_t row = 0; row < rows; row++)
                multiply_sparse_row(starts[row], starts[row + 1], (Vector *)panel,
                                    (Vector *)at(out, member, first_row + row, column), first > 0);
        }
    }
}

void multiply_sparse(const Stack *left, const Stack *right, const Stack *out, int64_t member) {
    for (int64_t row = 0; row < out->rows; row += BLOCK_ROWS) multiply_block(left, right, out, member, row);
}

// A term costs more here than in the dense product, so this wins only when a sample of `left` shows enough zeros.
int suits_sparse(const Stack *left, const Stack *right, int64_t member) {
    if (right->columns % PANEL_COLUMNS || right->column_stride != 1 || left->columns <= 32) return 0;
    int64_t zeros = 0, samples = 256;
    for (int64_t n = 0; n < samples; n++) zeros += *at(left, member, n % left->rows, n * 7 % left->columns) == 0;
    return zeros > samples * 2 / 5;
}
