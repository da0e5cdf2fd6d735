// The policy's head, forward and backward. There are few actions, so the loops vectorise over the rows.
#include "stack.h"

#define EACH_ACTION(actions)                         \
    for (int64_t k = 0; k < (actions)->columns; k++) \
        _Pragma("omp simd") for (int32_t row = 0; row < (actions)->rows; row++)
#define AT(stack, column) (stack)->data[row * (stack)->row_stride + (column)]

static inline float log_std_at(float share) { return LOG_STD_LOW + (LOG_STD_HIGH - LOG_STD_LOW) * share; }

static inline float squashed(float x) { return 2 * sigmoid(2 * x) - 1; }

// ln(1 + x) for x from 0 to 1, by the series of 2 artanh(x / (2 + x)).
static inline float log_one_plus(float x) {
    float s = x / (2 + x), q = s * s;
    return 2 * s * (1 + q * (1 / 3.f + q * (1 / 5.f + q * (1 / 7.f + q * (1 / 9.f + q * (1 / 11.f))))));
}

void squashed_sample(const Stack *head, const Stack *noise, const Stack *actions) {
    int64_t size = actions->columns;
    EACH_ACTION(actions)
    AT(actions, k) = squashed(AT(head, k) + exponential(log_std_at(sigmoid(AT(head, size + k)))) * AT(noise, k));
}

void log_density(const Stack *head, const Stack *noise, const Stack *out) {
    int64_t size = noise->columns;
    for (int32_t row = 0; row < out->rows; row++) AT(out, 0) = 0;
    EACH_ACTION(noise) {
        float log_std = log_std_at(sigmoid(AT(head, size + k))), normal = AT(noise, k);
        float distance = __builtin_fabsf(AT(head, k) + exponential(log_std) * normal);
        float log_slope = 2 * (0.693147181f - distance - log_one_plus(exponential(-2 * distance)));
        AT(out, 0) -= normal * normal / 2 + log_std + log_slope + 0.918938533f;
    }
}

void squashed_sample_backward(const Stack *head, const Stack *noise, const Stack *actions, const Stack *by_actions,
                              const Stack *prior_head, const Stack *terms, const Stack *by_head) {
    int64_t size = actions->columns;
    float kl_weight = terms->data[0], log_noise_scale = terms->data[1], temperature = terms->data[2];
    EACH_ACTION(actions) {
        float share = sigmoid(AT(head, size + k)), std = exponential(log_std_at(share)), action = AT(actions, k);
        float precision = exponential(-2 * (log_std_at(sigmoid(AT(prior_head, size + k))) + log_noise_scale));
        float by_sample = AT(by_actions, k) * (1 - action * action) + 2 * temperature * action;
        float by_log_std = by_sample * std * AT(noise, k) + kl_weight * (std * std * precision - 1) - temperature;
        AT(by_head, k) = by_sample + kl_weight * (AT(head, k) - AT(prior_head, k)) * precision;
        AT(by_head, size + k) = by_log_std * (LOG_STD_HIGH - LOG_STD_LOW) * share * (1 - share);
    }
}

void wear_backward(const Stack *head, const Stack *commands, const Stack *prices, const Stack *reach, const Stack *out) {
    for (int64_t k = 0; k < commands->columns; k++)
#pragma omp simd
        for (int32_t step = 0; step < commands->rows / 2; step++) {
            float slopes[2], actions[2];
            for (int end = 0; end < 2; end++) {
                float correction = squashed(*at(head, 0, 2 * step + end, k));
                float wanted = *at(commands, 0, 2 * step + end, k) + reach->data[0] * correction;
                actions[end] = wanted < -1 ? -1 : wanted > 1 ? 1 : wanted;
                slopes[end] = actions[end] == wanted ? reach->data[0] * (1 - correction * correction) : 0;
            }
            float by_move = prices->data[k] * ((actions[1] > actions[0]) - (actions[1] < actions[0]));
            *at(out, 0, 2 * step, k) = -by_move * slopes[0];
            *at(out, 0, 2 * step + 1, k) = by_move * slopes[1];
        }
}
