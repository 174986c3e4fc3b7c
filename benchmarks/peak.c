// Prints one core's most operations a second in each precision that it was compiled for.
#include <immintrin.h>
#include <stdio.h>
#include <time.h>

enum { SUMS = 12, TURNS = 5000000, ROUNDS = 5 };

// Independent sums that stay in registers, so that only the multipliers limit the rate.
#define MEASURE(name, Sum, Factor, operations, step)                     \
    do {                                                                 \
        double best = 1e9;                                               \
        for (int round = 0; round < ROUNDS; round++) {                   \
            Sum sums[SUMS] = {0};                                        \
            Factor x = {0};                                              \
            clock_t began = clock();                                     \
            for (int turn = 0; turn < TURNS; turn++) {                   \
                _Pragma("GCC unroll 12") for (int n = 0; n < SUMS; n++) { \
                    Sum sum = sums[n];                                   \
                    __asm__ volatile("" : "+v"(sum), "+v"(x));           \
                    sums[n] = step;                                      \
                }                                                        \
            }                                                            \
            double seconds = (double)(clock() - began) / CLOCKS_PER_SEC; \
            best = seconds < best ? seconds : best;                      \
        }                                                                \
        printf("%s %.0f\n", name, 1.0 * operations * SUMS * TURNS / best); \
    } while (0)

int main(void) {
#ifdef __AVX512F__
    MEASURE("f32", __m512, __m512, 32, _mm512_fmadd_ps(x, x, sum));
#else
    MEASURE("f32", __m256, __m256, 16, _mm256_fmadd_ps(x, x, sum));
#endif
#ifdef __AVX512BF16__
    MEASURE("bf16", __m512, __m512bh, 64, _mm512_dpbf16_ps(sum, x, x));
#endif
#ifdef __AVX512VNNI__
    MEASURE("int8", __m512i, __m512i, 128, _mm512_dpbusd_epi32(sum, x, x));
#endif
}
