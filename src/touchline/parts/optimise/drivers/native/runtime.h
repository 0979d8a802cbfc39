// What generated code may call in runtime.c, which is built once for all programs.
#include <stdint.h>

struct runtime;

// Multiplies `count` pairs of matrices, [m, k] by [k, n]. Each of the three has three strides: from
// matrix to matrix, from row to row, and from column to column. If it `adds`, it adds to c.
typedef void multiply_function(
    const struct runtime *runtime, float *c, const float *a, const float *b,
    int64_t c_matrix, int64_t c_row, int64_t c_column,
    int64_t a_matrix, int64_t a_row, int64_t a_column,
    int64_t b_matrix, int64_t b_row, int64_t b_column,
    int64_t adds, int64_t count, int64_t m, int64_t n, int64_t k);

// Gives the stable order of each row of values. As in torch, NaN is the largest.
typedef void argsort_function(
    const struct runtime *runtime, int64_t *order, const float *values,
    int64_t rows, int64_t width, int64_t descending);

// Runs each of some lanes of a program's steps, on as many threads as there are.
typedef void lane_function(const struct runtime *runtime, char *arena, char **slots, int64_t lane);
typedef void share_function(
    const struct runtime *runtime, lane_function *run, char *arena, char **slots, int64_t lanes);

// Has Python change a copy of a vector, by the function of that number. Returns 1 if that fails.
typedef int call_back_function(void *changed, const void *given, int64_t number);

struct runtime {
    multiply_function *multiply;
    argsort_function *argsort;
    share_function *share;
    // GOMP_parallel of the OpenMP that torch has loaded, so that both use the same threads.
    void (*parallel)(void (*work)(void *), void *job, unsigned threads, unsigned flags);
    int64_t threads;
    call_back_function *call_back;
};
