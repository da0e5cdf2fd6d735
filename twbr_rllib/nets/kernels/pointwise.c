// The activations and the policy's head, forward and backward.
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
        float *restrict g = ROW(gradient);
        if (is_zero(g, length, 1)) continue;
        const float *restrict x = ROW(before), scale = inverse_rms(x, length);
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
