// The activations, forward and backward.
#include "stack.h"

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

// A row's sum, root and quotient wait for each other. So each is done for several rows at once.
enum { NORMED_ROWS = 32 };

#define EACH_NORMED_BLOCK(stack)                                   \
    for (int64_t member = 0; member < (stack)->members; member++) \
        for (int64_t first = 0, count; (count = least(NORMED_ROWS, (stack)->rows - first)) > 0; first += count)

static inline void inverse_rms(const Stack *before, int64_t member, int64_t first, int64_t count, float *scales) {
    for (int64_t row = first; row < first + count; row++) scales[row - first] = dot(ROW(before), ROW(before), before->columns);
    for (int64_t n = 0; n < count; n++) scales[n] = 1 / __builtin_sqrtf(scales[n] / before->columns + NORM_EPSILON);
}

void norm_relu(const Stack *before, const Stack *after) {
    float scales[NORMED_ROWS];
    EACH_NORMED_BLOCK(before) {
        inverse_rms(before, member, first, count, scales);
        for (int64_t row = first; row < first + count; row++) {
            const float *restrict x = ROW(before), scale = scales[row - first];
            float *restrict y = ROW(after);
            for (int64_t k = 0; k < before->columns; k++) y[k] = scale * (x[k] < 0 ? 0 : x[k]);
        }
    }
}

void norm_relu_backward(const Stack *before, const Stack *gradient) {
    int64_t length = before->columns;
    float scales[NORMED_ROWS], alongs[NORMED_ROWS];
    EACH_NORMED_BLOCK(before) {
        inverse_rms(before, member, first, count, scales);
        for (int64_t row = first; row < first + count; row++) {
            const float *restrict x = ROW(before);
            float *restrict g = ROW(gradient);
            for (int64_t k = 0; k < length; k++) g[k] = x[k] <= 0 ? 0 : g[k];
            alongs[row - first] = dot(g, x, length);
        }
        for (int64_t n = 0; n < count; n++) alongs[n] *= scales[n] * scales[n] / length;
        for (int64_t row = first; row < first + count; row++) {
            const float *restrict x = ROW(before), scale = scales[row - first], along = alongs[row - first];
            float *restrict g = ROW(gradient);
            for (int64_t k = 0; k < length; k++) g[k] = scale * (g[k] - along * x[k]);
        }
    }
}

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

// cos(x) = sin(y), with y within a quarter turn of zero, and a series for that.
static inline float cosine(float x) {
    float turns = x * 0.159154943f;
    float y = 6.283185307f * (0.25f - __builtin_fabsf(turns - __builtin_rintf(turns))), q = -y * y;
    return y * (1 + q * (1 / 6.f + q * (1 / 120.f + q * (1 / 5040.f + q * (1 / 362880.f + q * (1 / 39916800.f))))));
}

// A few rows at a time, so that their cosines stay in the L1 cache.
void cosine_layer(const Stack *inputs, const Stack *waves, const Stack *weights, const Stack *out) {
    enum { ROWS = 48 };
    float angles[ROWS * waves->columns];
    for (int64_t member = 0; member < out->members; member++)
        for (int64_t first = 0; first < out->rows; first += ROWS) {
            int64_t count = least(ROWS, out->rows - first);
            Stack from = rows_of(inputs, member, first, count), to = rows_of(out, member, first, count);
            Stack own = rows_of(weights, member, 0, weights->rows);
            Stack hidden = {angles, 1, count, waves->columns, 0, waves->columns, 1};
            product(&from, waves, &hidden);
            for (int64_t n = 0; n < count * waves->columns; n++) angles[n] = cosine(angles[n]);
            product(&hidden, &own, &to);
        }
}
