// Runs a list of kernels, since a call from Python costs as much as a small kernel does.
#include "stack.h"

typedef const Stack *S;
typedef struct {
    void (*kernel)(void);
    int64_t count;
    Stack tensors[7];
} Call;

void run_calls(const Call *call, int64_t count) {
    for (const Call *end = call + count; call < end; call++) {
        S t = call->tensors;
        switch (call->count) {
            case 2: ((void (*)(S, S))call->kernel)(t, t + 1); break;
            case 3: ((void (*)(S, S, S))call->kernel)(t, t + 1, t + 2); break;
            case 4: ((void (*)(S, S, S, S))call->kernel)(t, t + 1, t + 2, t + 3); break;
            case 5: ((void (*)(S, S, S, S, S))call->kernel)(t, t + 1, t + 2, t + 3, t + 4); break;
            case 6: ((void (*)(S, S, S, S, S, S))call->kernel)(t, t + 1, t + 2, t + 3, t + 4, t + 5); break;
            case 7: ((void (*)(S, S, S, S, S, S, S))call->kernel)(t, t + 1, t + 2, t + 3, t + 4, t + 5, t + 6); break;
        }
    }
}
