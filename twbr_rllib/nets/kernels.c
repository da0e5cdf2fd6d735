// The inner loops of an update, compiled for the CPU that runs them. nets/torch_kernels.py says what each computes.
// BLAS is tuned for large matrices. At our sizes it is slow on narrow layers, and repacks both operands on every call.

#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif

// A tile of 6 rows by 2 vectors keeps its 12 sums in registers, and the panel that it multiplies stays in the L1 cache.
enum { TILE_ROWS = 6, TILE_COLUMNS = 2 * LANES, PANEL_DEPTH = 288, BLOCK_ROWS = 512 };

typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

// One matrix for each member of an ensemble. Strides are in floats.
typedef struct {
    float *data;
    int64_t members, rows, columns, member_stride, row_stride, column_stride;
} Stack;

static inline float *at(const Stack *stack, int64_t member, int64_t row, int64_t column) {
    return stack->data + member * stack->member_stride + row * stack->row_stride + column * stack->column_stride;
}

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

static void pack_panel(float (*restrict panel)[TILE_COLUMNS], const float *from, const Stack *right, int64_t depth,
                       int64_t width) {
    int64_t down = right->row_stride, across = right->column_stride;
    if (width == TILE_COLUMNS && across == 1) {
        for (int64_t k = 0; k < depth; k++) memcpy(panel[k], from + k * down, sizeof panel[k]);
        return;
    }
    if (width < TILE_COLUMNS) memset(panel, 0, depth * sizeof panel[0]);
    for (int64_t column = 0; column < width; column++)
        for (int64_t k = 0; k < depth; k++) panel[k][column] = from[k * down + column * across];
}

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

static int is_zero(const float *row, int64_t length, int64_t step) {
    for (int64_t k = 0; k < length; k++)
        if (row[k * step] != 0) return 0;
    return 1;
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
            pack_panel(panel, at(right, member, k, column), right, depth, width);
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

static inline float dot(const float *a, const float *b, int64_t length) {
    float sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(32)
    for (int64_t k = 0; k < length; k++) sum += a[k] * b[k];
    return sum;
}

#define EACH_ROW(stack)                                           \
    for (int64_t member = 0; member < (stack)->members; member++) \
        for (int64_t row = 0; row < (stack)->rows; row++)
#define ROW(stack) at(stack, member, row, 0)

// Only `left` and `right` may have gaps within a row, here and in every kernel below.
void product(const Stack *left, const Stack *right, const Stack *out) {
    if (out->columns == 1 && left->column_stride == 1 && right->row_stride == 1) {
        EACH_ROW(out) *ROW(out) = dot(ROW(left), at(right, member, 0, 0), left->columns);
        return;
    }
    for (int64_t member = 0; member < out->members; member++)
        for (int64_t row = 0; row < out->rows; row += BLOCK_ROWS) multiply_block(left, right, out, member, row);
}

void relu(const Stack *before, const Stack *after) {
    EACH_ROW(before) {
        const float *restrict x = ROW(before);
        float *restrict y = ROW(after);
        for (int64_t k = 0; k < before->columns; k++) y[k] = x[k] < 0 ? 0 : x[k];
    }
}

void relu_backward(const Stack *before, const Stack *gradient) {
    EACH_ROW(before) {
        const float *restrict x = ROW(before);
        float *restrict g = ROW(gradient);
        for (int64_t k = 0; k < before->columns; k++) g[k] = x[k] <= 0 ? 0 : g[k];
    }
}

static inline float inverse_rms(const float *x, int64_t length) {
    return 1 / __builtin_sqrtf(dot(x, x, length) / length + NORM_EPSILON);
}

void norm_relu(const Stack *before, const Stack *after) {
    EACH_ROW(before) {
        const float *restrict x = ROW(before), scale = inverse_rms(x, before->columns);
        float *restrict y = ROW(after);
        for (int64_t k = 0; k < before->columns; k++) y[k] = scale * (x[k] < 0 ? 0 : x[k]);
    }
}

void norm_relu_backward(const Stack *before, const Stack *gradient) {
    int64_t length = before->columns;
    EACH_ROW(before) {
        const float *restrict x = ROW(before), scale = inverse_rms(x, length);
        float *restrict g = ROW(gradient);
        for (int64_t k = 0; k < length; k++) g[k] = x[k] <= 0 ? 0 : g[k];
        float along = dot(g, x, length) * scale * scale / length;
        for (int64_t k = 0; k < length; k++) g[k] = scale * (g[k] - along * x[k]);
    }
}

// Written out, since a call to expf would not vectorise: e^x = 2^n e^r with |r| <= ln(2) / 2, and a series for e^r.
static inline float exponential(float x) {
    x = x < -30 ? -30 : x > 30 ? 30 : x;
    union { float value; uint32_t bits; } power = {x * 1.44269504f + 0x1.8p23f};  // n lands in the lowest bits
    float r = x - (power.value - 0x1.8p23f) * 0.693147181f;
    power.bits = (power.bits + 127) << 23;
    return power.value * (1 + r * (1 + r * (1 / 2.f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r / 720))))));
}

static inline float sigmoid(float x) { return 1 / (1 + exponential(-x)); }

void silu(const Stack *before, const Stack *after) {
    EACH_ROW(before) {
        const float *restrict x = ROW(before);
        float *restrict y = ROW(after);
        for (int64_t k = 0; k < before->columns; k++) y[k] = x[k] * sigmoid(x[k]);
    }
}

void silu_backward(const Stack *before, const Stack *gradient) {
    EACH_ROW(before) {
        const float *restrict x = ROW(before);
        float *restrict g = ROW(gradient);
        for (int64_t k = 0; k < before->columns; k++) {
            float s = sigmoid(x[k]);
            g[k] *= s * (1 + x[k] * (1 - s));
        }
    }
}

static inline float log_std_at(float share) { return LOG_STD_LOW + (LOG_STD_HIGH - LOG_STD_LOW) * share; }

void squashed_sample(const Stack *head, const Stack *noise, const Stack *actions) {
    int64_t size = actions->columns;
    EACH_ROW(actions) {
        const float *restrict mean = ROW(head), *restrict logit = mean + size, *restrict normal = ROW(noise);
        float *restrict action = ROW(actions);
        for (int64_t k = 0; k < size; k++)
            action[k] = 2 * sigmoid(2 * (mean[k] + exponential(log_std_at(sigmoid(logit[k]))) * normal[k])) - 1;
    }
}

void squashed_sample_backward(const Stack *head, const Stack *noise, const Stack *actions, const Stack *by_actions,
                              const Stack *prior_head, const Stack *kl_terms, const Stack *by_head) {
    int64_t size = actions->columns;
    float kl_weight = kl_terms->data[0], log_noise_scale = kl_terms->data[1];
    EACH_ROW(actions) {
        const float *restrict own = ROW(head), *restrict prior = ROW(prior_head), *restrict normal = ROW(noise);
        const float *restrict action = ROW(actions), *restrict by_action = ROW(by_actions);
        float *restrict out = ROW(by_head);
#pragma omp simd
        for (int64_t k = 0; k < size; k++) {
            float share = sigmoid(own[size + k]), std = exponential(log_std_at(share));
            float precision = exponential(-2 * (log_std_at(sigmoid(prior[size + k])) + log_noise_scale));
            float by_sample = by_action[k] * (1 - action[k] * action[k]);
            float by_log_std = by_sample * std * normal[k] + kl_weight * (std * std * precision - 1);
            out[k] = by_sample + kl_weight * (own[k] - prior[k]) * precision;
            out[size + k] = by_log_std * (LOG_STD_HIGH - LOG_STD_LOW) * share * (1 - share);
        }
    }
}
