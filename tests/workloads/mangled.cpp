// Burns below a function whose symbol is mangled.
#include "burn.h"

namespace shapes {

template <typename Unit> struct Circle {
    __attribute__((noinline)) static void grow() { OUTER(400, nullptr); }
};

} // namespace shapes

int main() {
    keep_proc();
    shapes::Circle<int>::grow();
}
