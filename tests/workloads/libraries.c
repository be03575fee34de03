// Burns CPU time in the distribution's hand-written assembly, or in a fiber:
// `libraries WAY MILLISECONDS`.
#include <cblas.h>
#include <gmp.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include "burn.h"
#include "check.h"

#define KEPT __attribute__((noinline))

enum { BUFFER_BYTES = 1 << 16, FIBER_STACK_BYTES = 1 << 18, MATRIX_SIDE = 160 };

static long milliseconds;
static unsigned char buffer[BUFFER_BYTES];

static KEPT void encrypt_buffer(void) {
    static const unsigned char key[16] = {1};
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    CHECK(EVP_EncryptInit(context, EVP_aes_128_gcm(), key, key) - 1);
    for (int round = 0, length = 0; round < 32; round++) {
        CHECK(EVP_EncryptUpdate(context, buffer, &length, buffer, sizeof buffer) - 1);
    }
    EVP_CIPHER_CTX_free(context);
}

static KEPT void aes_gcm(void) { OUTER(milliseconds, encrypt_buffer); }

static KEPT void raise_to_power(void) {
    mpz_t power;
    mpz_t modulus;
    mpz_init_set_ui(power, 3);
    mpz_init(modulus);
    mpz_ui_pow_ui(modulus, 7, 700);
    mpz_powm(power, power, modulus, modulus);
    mpz_clears(power, modulus, NULL);
}

static KEPT void powm(void) { OUTER(milliseconds, raise_to_power); }

static KEPT void multiply_matrices(void) {
    static double factor[MATRIX_SIDE * MATRIX_SIDE] = {1};
    static double product[MATRIX_SIDE * MATRIX_SIDE];
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, MATRIX_SIDE, MATRIX_SIDE, MATRIX_SIDE, 1,
                factor, MATRIX_SIDE, factor, MATRIX_SIDE, 0, product, MATRIX_SIDE);
}

static KEPT void dgemm(void) { OUTER(milliseconds, multiply_matrices); }

static KEPT void fiber_main(void) { OUTER(milliseconds, NULL); }

static KEPT void ucontext_fiber(void) {
    ucontext_t back;
    ucontext_t fiber;
    CHECK(getcontext(&fiber));
    fiber.uc_stack = (stack_t){.ss_sp = malloc(FIBER_STACK_BYTES), .ss_size = FIBER_STACK_BYTES};
    fiber.uc_link = &back;
    makecontext(&fiber, fiber_main, 0);
    CHECK(swapcontext(&back, &fiber));
    free(fiber.uc_stack.ss_sp);
}

// Boost.Context's core, which has C linkage and a header only for C++.
struct transfer {
    void *context;
    void *data;
};
void *make_fcontext(void *top, size_t bytes, void (*function)(struct transfer));
struct transfer jump_fcontext(void *context, void *data);

static KEPT void boost_entry(struct transfer from) {
    fiber_main();
    jump_fcontext(from.context, NULL);
}

static KEPT void boost_fiber(void) {
    static _Alignas(16) char stack[FIBER_STACK_BYTES];
    jump_fcontext(make_fcontext(stack + sizeof stack, sizeof stack, boost_entry), NULL);
}

// OpenBLAS exports this, and declares it in no header.
int blas_thread_shutdown_(void);

int main(int count, char **words) {
#define WAY(function) {#function, function}
    const struct {
        const char *name;
        void (*run)(void);
    } ways[] = {WAY(aes_gcm), WAY(powm), WAY(dgemm), WAY(ucontext_fiber), WAY(boost_fiber)};
    keep_proc();
    openblas_set_num_threads(1);
    // Its idle pool would spin under this thread's name, and be taken for part of the burn.
    CHECK(blas_thread_shutdown_());
    for (size_t way = 0; count == 3 && way < sizeof ways / sizeof *ways; way++) {
        if (strcmp(words[1], ways[way].name) == 0) {
            milliseconds = strtol(words[2], NULL, 10);
            ways[way].run();
            return 0;
        }
    }
    errx(99, "usage: libraries WAY MILLISECONDS");
}
