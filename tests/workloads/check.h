// A workload that cannot set up its case must fail the test, not run another case.
#pragma once

#include <err.h>

#define CHECK(call) checked((long)(call), #call)
#define REQUIRE(condition) checked((condition) ? 0 : -1, #condition)

static inline long checked(long result, const char *call) {
    if (result < 0) {
        err(99, "%s", call);
    }
    return result;
}
