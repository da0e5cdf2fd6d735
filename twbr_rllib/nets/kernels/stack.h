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

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

static inline int is_zero(const float *row, int64_t length, int64_t step) {
    for (int64_t k = 0; k < length; k++)
        if (row[k * step] != 0) return 0;
    return 1;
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

void multiply_sparse(const Stack *left, const Stack *right, const Stack *out, int64_t member);
int suits_sparse(const Stack *left, const Stack *right, int64_t member);
