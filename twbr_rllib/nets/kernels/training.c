// What an update does around the networks' passes. As torch operations, these would take a third of its time.
#include "stack.h"

void copy(const Stack *from, const Stack *to) { EACH_ROW(to) memcpy(ROW(to), ROW(from), to->columns * sizeof(float)); }

// A NaN must reach the weights, where a divergence is noticed.
static inline float lowest_of(const Stack *values, int64_t row) {
    float lowest = *at(values, 0, row, 0);
    for (int64_t member = 1; member < values->members; member++) {
        float value = *at(values, member, row, 0);
        lowest = value < lowest || value != value ? value : lowest;
    }
    return lowest;
}

void td_backward(const Stack *outcomes, const Stack *next_values, const Stack *log_densities, const Stack *values,
                 const Stack *row_weights, const Stack *factors, const Stack *by_values) {
    float reward_scale = factors->data[0], discount = factors->data[1], temperature = factors->data[2];
    for (int64_t row = 0; row < values->rows; row++) {
        const float *outcome = at(outcomes, 0, row, 0);
        float next_value = lowest_of(next_values, row) - temperature * *at(log_densities, 0, row, 0);
        float target = reward_scale * outcome[0] + discount * outcome[1] * next_value;
        for (int64_t member = 0; member < values->members; member++)
            *at(by_values, member, row, 0) = 2 * *at(row_weights, 0, row, 0) * (*at(values, member, row, 0) - target);
    }
}

void lowest_backward(const Stack *values, const Stack *by_values) {
    for (int64_t row = 0; row < values->rows; row++) {
        float lowest = lowest_of(values, row), ties = 0;
        for (int64_t member = 0; member < values->members; member++) ties += *at(values, member, row, 0) == lowest;
        for (int64_t member = 0; member < values->members; member++)
            *at(by_values, member, row, 0) = (*at(values, member, row, 0) == lowest) / (-ties * values->rows);
    }
}

void add_members(const Stack *parts, const Stack *out) {
    for (int64_t k = 0; k < out->columns; k++)
        for (int64_t row = 0; row < out->rows; row++) {
            float sum = 0;
            for (int64_t member = 0; member < parts->members; member++) sum += *at(parts, member, row, k);
            *at(out, 0, row, k) = sum;
        }
}

void cloning_backward(const Stack *actions, const Stack *logged, const Stack *values, const Stack *row_weights,
                      const Stack *by_actions) {
    float size = 0;
    for (int64_t row = 0; row < values->rows; row++) size += __builtin_fabsf(lowest_of(values, row)) / values->rows;
    EACH_ROW(actions) {
        float weight = 2 * size * *ROW(row_weights);
        for (int64_t k = 0; k < actions->columns; k++) ROW(by_actions)[k] += weight * (ROW(actions)[k] - ROW(logged)[k]);
    }
}

void clipped_error(const Stack *outputs, const Stack *targets, const Stack *limit, const Stack *out) {
    float most = limit->data[0];
    for (int64_t member = 0; member < out->members; member++)
        for (int64_t k = 0; k < out->columns; k++)
            for (int64_t row = 0; row < out->rows; row++) {
                float error = ROW(outputs)[k] - ROW(targets)[k];
                error = error < -most ? -most : error;
                ROW(out)[k] = error > most ? most : error;
            }
}

void decay(const Stack *step_size, const Stack *rate, const Stack *parameter) {
    float kept = 1 - step_size->data[0] * rate->data[0], *p = parameter->data;
    for (int64_t k = 0; k < parameter->columns; k++) p[k] *= kept;
}

void adam(const Stack *gradient, const Stack *step_size, const Stack *steps, const Stack *mean, const Stack *square,
          const Stack *parameter) {
    double count = ++steps->data[0];
    float rate = step_size->data[0] / (1 - __builtin_pow(0.9, count));
    float unbias = 1 / __builtin_sqrt(1 - __builtin_pow(0.999, count));
    const float *restrict g = gradient->data;
    float *restrict m = mean->data, *restrict v = square->data, *restrict p = parameter->data;
    for (int64_t k = 0; k < parameter->columns; k++) {
        m[k] = 0.9f * m[k] + 0.1f * g[k];
        v[k] = 0.999f * v[k] + 0.001f * g[k] * g[k];
        p[k] -= rate * m[k] / (unbias * __builtin_sqrtf(v[k]) + 1e-8f);
    }
}
