// What the C kernels share. portable.py has the same kernels in torch, and says what each computes.
#pragma once

#include <stdint.h>
#include <string.h>

#ifndef LANES
#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
#endif

typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

// One matrix for each member of an ensemble. Strides are in floats. Only a product's operands may have gaps in a row.
typedef struct {
    float *data;
    int64_t members, rows, columns, member_stride, row_stride, column_stride;
} Stack;

static inline float *at(const Stack *stack, int64_t member, int64_t row, int64_t column) {
    return stack->data + member * stack->member_stride + row * stack->row_stride + column * stack->column_stride;
}

static inline Stack rows_of(const Stack *stack, int64_t member, int64_t first, int64_t count) {
    return (Stack){at(stack, member, first, 0), 1, count, stack->columns, 0, stack->row_stride, stack->column_stride};
}

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

static inline int is_zero(const float *row, int64_t length, int64_t step) {
    for (int64_t k = 0; k < length; k++)
        if (row[k * step] != 0) return 0;
    return 1;
}

typedef float Quad __attribute__((vector_size(16), aligned(4), may_alias));

static inline float total(Vector vector) {
    union { Vector whole; Quad quads[LANES / 4]; } parts = {vector};
    Quad sums = parts.quads[0];
    for (int quad = 1; quad < LANES / 4; quad++) sums += parts.quads[quad];
    sums += (Quad){sums[2], sums[3], sums[0], sums[1]};
    return sums[0] + sums[1];
}

static inline float dot(const float *a, const float *b, int64_t length) {
    Vector even = {0}, odd = {0};
    int64_t k = 0;
    for (; k + 2 * LANES <= length; k += 2 * LANES) {
        even += *(Vector *)(a + k) * *(Vector *)(b + k);
        odd += *(Vector *)(a + k + LANES) * *(Vector *)(b + k + LANES);
    }
    float sum = total(even + odd);
#pragma GCC unroll 1
    for (; k < length; k++) sum += a[k] * b[k];
    return sum;
}

// Copies `depth` rows of `width` numbers into a panel whose rows are `columns` long, with zeros after them.
static inline void pack(float *restrict panel, int64_t columns, const Stack *right, const float *from, int64_t depth,
                        int64_t width) {
    int64_t down = right->row_stride, across = right->column_stride, k = 0;
    if (width == columns && across == 1) {
        for (; k < depth; k++) memcpy(panel + k * columns, from + k * down, columns * sizeof(float));
        return;
    }
    if (width < columns) memset(panel, 0, depth * columns * sizeof(float));
    else if (down == 1)  // a transposed matrix, four by four
        for (; k + 4 <= depth; k += 4)
            for (int64_t column = 0; column < columns; column += 4) {
                const float *corner = from + k + column * across;
                Quad a = *(Quad *)corner, b = *(Quad *)(corner + across);
                Quad c = *(Quad *)(corner + 2 * across), d = *(Quad *)(corner + 3 * across);
                Quad ab01 = {a[0], b[0], a[1], b[1]}, ab23 = {a[2], b[2], a[3], b[3]};
                Quad cd01 = {c[0], d[0], c[1], d[1]}, cd23 = {c[2], d[2], c[3], d[3]};
                float *to = panel + k * columns + column;
                *(Quad *)to = (Quad){ab01[0], ab01[1], cd01[0], cd01[1]};
                *(Quad *)(to + columns) = (Quad){ab01[2], ab01[3], cd01[2], cd01[3]};
                *(Quad *)(to + 2 * columns) = (Quad){ab23[0], ab23[1], cd23[0], cd23[1]};
                *(Quad *)(to + 3 * columns) = (Quad){ab23[2], ab23[3], cd23[2], cd23[3]};
            }
    for (int64_t column = 0; column < width; column++)
        for (int64_t row = k; row < depth; row++) panel[row * columns + column] = from[row * down + column * across];
}

// Written out, since a call to expf would not vectorise: e^x = 2^n e^r with |r| <= ln(2) / 2, and a series for e^r.
static inline float exponential(float x) {
    x = x < -30 ? -30 : x;
    x = x > 30 ? 30 : x;
    union { float value; uint32_t bits; } power = {x * 1.44269504f + 0x1.8p23f};  // n lands in the lowest bits
    float r = x - (power.value - 0x1.8p23f) * 0.693147181f;
    power.bits = (power.bits + 127) << 23;
    return power.value * (1 + r * (1 + r * (1 / 2.f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * (1 / 720.f)))))));
}

static inline float sigmoid(float x) { return 1 / (1 + exponential(-x)); }

#define EACH_ROW(stack)                                           \
    for (int64_t member = 0; member < (stack)->members; member++) \
        for (int64_t row = 0; row < (stack)->rows; row++)
#define ROW(stack) at(stack, member, row, 0)

void product(const Stack *left, const Stack *right, const Stack *out);
void multiply_sparse(const Stack *left, const Stack *right, const Stack *out, int64_t member);
int suits_sparse(const Stack *left, const Stack *right, int64_t member);
