// Matrix products, sorting and threads. This text follows that of runtime.h.
//
// Each element of a product is summed in the order of k, whatever the tiles, the threads and the
// alignment, so none of them can change a result.
#include <stdlib.h>
#include <string.h>

// A tile of the result, ROWS by VECTORS vectors, fills most of the registers.
#if defined(__AVX512F__)
#define LANES 16
#define VECTORS 4
#define LOW 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif defined(__AVX__)
#define LANES 8
#define VECTORS 2
#define LOW 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH 4, 12, 5, 13, 6, 14, 7, 15
#else
#define LANES 4
#define VECTORS 2
#define LOW 0, 4, 1, 5
#define HIGH 2, 6, 3, 7
#endif
#define ROWS 6
#define FEW_ROWS 2  // in the tiles for what is left over, and for a layer of few outputs
#define WIDTH (VECTORS * LANES)
#define DEPTH 256  // of a panel of b, which stays in the cache while the rows of a pass by
#define LEAST_WORK_FOR_A_THREAD (1 << 20)  // in multiplications
#define WIDEST_RANKED 128

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

typedef float vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
#ifdef __clang__
#define INTERLEAVE(x, y, half) __builtin_shufflevector(x, y, half)
#else
typedef int32_t lane_numbers __attribute__((vector_size(4 * LANES)));
#define INTERLEAVE(x, y, half) __builtin_shuffle(x, y, (lane_numbers){half})
#endif

struct matrices {
    float *data;
    int64_t matrix, row, column;
};

struct job {
    struct matrices c, a, b;
    int64_t count, m, n, k, adds;
    int64_t rows_in_a_task, next_task;
};

INLINE int64_t least(int64_t x, int64_t y) { return x < y ? x : y; }
INLINE int64_t blocks(int64_t size, int64_t block) { return (size + block - 1) / block; }

// Transposes a square of LANES vectors into a panel, by interleaving its halves again and again.
INLINE void transpose(float *panel, const float *from, int64_t stride) {
    vector square[LANES], mixed[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) square[i] = *(const vector *)(from + i * stride);
    UNROLLED for (int round = 0; round < __builtin_ctz(LANES); round++) {
        UNROLLED for (int i = 0; i < LANES / 2; i++) {
            mixed[2 * i] = INTERLEAVE(square[i], square[i + LANES / 2], LOW);
            mixed[2 * i + 1] = INTERLEAVE(square[i], square[i + LANES / 2], HIGH);
        }
        UNROLLED for (int i = 0; i < LANES; i++) square[i] = mixed[i];
    }
    UNROLLED for (int i = 0; i < LANES; i++) *(vector *)(panel + i * WIDTH) = square[i];
}

// Copies [depth, width] of b into a panel [depth, WIDTH], and pads the last vector with zeros.
static void pack(float *panel, struct matrices b, int64_t depth, int64_t width) {
    for (int64_t j = 0; j < width; j += LANES) {
        const float *from = b.data + j * b.column;
        int64_t lanes = least(LANES, width - j), i = 0;
        if (lanes == LANES && b.column == 1)
            for (; i < depth; i++)
                *(vector *)(panel + i * WIDTH + j) = *(const vector *)(from + i * b.row);
        if (lanes == LANES && b.row == 1)
            for (; i + LANES <= depth; i += LANES)
                transpose(panel + i * WIDTH + j, from + i, b.column);
        for (; i < depth; i++) {
            *(vector *)(panel + i * WIDTH + j) = (vector){0};
            for (int64_t lane = 0; lane < lanes; lane++)
                panel[i * WIDTH + j + lane] = from[i * b.row + lane * b.column];
        }
    }
}

// Sets a tile of c to the product of some rows of a with a panel, or adds that to it.
INLINE void tile(const int height, const int vectors, float *c, int64_t c_row, struct matrices a,
                 int64_t rows, struct matrices panel, int64_t depth, int adds) {
    vector sums[ROWS][VECTORS];
    const float *lines[ROWS];
    UNROLLED for (int i = 0; i < height; i++) {
        lines[i] = a.data + least(i, rows - 1) * a.row;  // past the end, the last row is repeated
        UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] = (vector){0};
    }
    for (int64_t step = 0; step < depth; step++) {
        const vector *line = (const vector *)(panel.data + step * panel.row);
        UNROLLED for (int i = 0; i < height; i++) {
            float factor = lines[i][step * a.column];
            UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] += factor * line[j];
        }
    }
    UNROLLED for (int i = 0; i < height; i++) {
        vector *line = (vector *)(c + i * c_row);
        if (i >= rows) return;
        UNROLLED for (int j = 0; j < vectors; j++) {
            if (adds) sums[i][j] += line[j];
            line[j] = sums[i][j];
        }
    }
}

// Multiplies all rows of a by a panel.
static void sweep(struct matrices c, struct matrices a, int64_t m, struct matrices panel,
                  int64_t depth, int64_t width, int adds) {
    float spare[ROWS * WIDTH] __attribute__((aligned(64)));
    int is_direct = c.column == 1 && width % LANES == 0;
    for (int64_t rows; m; m -= rows, a.data += rows * a.row, c.data += rows * c.row) {
        int is_tall = m > 2 * FEW_ROWS;
        rows = least(is_tall ? ROWS : FEW_ROWS, m);
        int64_t stride = is_direct ? c.row : WIDTH;
        float *to = is_direct ? c.data : spare;
        switch (blocks(width, LANES)) {
#define TILE(height, v) tile(height, v, to, stride, a, rows, panel, depth, adds && is_direct)
#define CASE(v) case v: if (is_tall) TILE(ROWS, v); else TILE(FEW_ROWS, v); break;
            CASE(1) CASE(2)
#if VECTORS == 4
            CASE(3) CASE(4)
#endif
        }
        for (int64_t row = 0; row < rows && !is_direct; row++) {
            float *line = c.data + row * c.row;
            const float *sums = spare + row * WIDTH;
            if (c.column == 1 && !adds)
                memcpy(line, sums, width * sizeof(float));
            else
                for (int64_t j = 0; j < width; j++)
                    line[j * c.column] = adds ? line[j * c.column] + sums[j] : sums[j];
        }
    }
}

INLINE struct matrices from(struct matrices x, int64_t matrix, int64_t row, int64_t column) {
    x.data += matrix * x.matrix + row * x.row + column * x.column;
    return x;
}

// Takes tasks until none is left. A task is a block of the result, one panel wide.
static void work(void *given) {
    struct job *job = given;
    float panel[DEPTH * WIDTH] __attribute__((aligned(64)));
    int64_t across = blocks(job->n, WIDTH), down = blocks(job->m, job->rows_in_a_task);
    for (;;) {
        int64_t task = __atomic_fetch_add(&job->next_task, 1, __ATOMIC_RELAXED);
        if (task >= job->count * down * across) return;
        int64_t matrix = task / across / down;
        int64_t i = task / across % down * job->rows_in_a_task, j = task % across * WIDTH;
        int64_t rows = least(job->rows_in_a_task, job->m - i), width = least(WIDTH, job->n - j);
        for (int64_t step = 0; step < job->k; step += DEPTH) {
            int64_t depth = least(DEPTH, job->k - step);
            struct matrices b = from(job->b, matrix, step, j);
            // A copy pays only if it is read often, and is more compact than the original.
            int is_read_in_place = b.column == 1 && width % LANES == 0;
            if (!is_read_in_place || (b.row > WIDTH && rows > 2 * ROWS)) {
                pack(panel, b, depth, width);
                b = (struct matrices){panel, 0, WIDTH, 1};
            }
            sweep(from(job->c, matrix, i, j), from(job->a, matrix, i, step), rows, b, depth, width,
                  step > 0 || job->adds);
        }
    }
}

INLINE struct matrices transposed(struct matrices x) {
    return (struct matrices){x.data, x.matrix, x.column, x.row};
}

void multiply(const struct runtime *runtime, float *c, const float *a, const float *b,
              int64_t c_matrix, int64_t c_row, int64_t c_column,
              int64_t a_matrix, int64_t a_row, int64_t a_column,
              int64_t b_matrix, int64_t b_row, int64_t b_column,
              int64_t adds, int64_t count, int64_t m, int64_t n, int64_t k) {
    struct job job = {
        {c, c_matrix, c_row, c_column},
        {(float *)a, a_matrix, a_row, a_column},
        {(float *)b, b_matrix, b_row, b_column},
        count, m, n, k, adds,
    };
    // Vectors lie along the result's rows. Those may be too short, or end in part of a vector.
    int fits_when_turned = n % LANES && m % LANES == 0 && a_row == 1 && k >= WIDTH;
    if ((n < LANES && m > n) || fits_when_turned)
        job = (struct job){
            transposed(job.c), transposed(job.b), transposed(job.a), count, n, m, k, adds};
    int64_t threads = least(runtime->threads, count * m * n * k / LEAST_WORK_FOR_A_THREAD);
    job.rows_in_a_task = job.m;
    if (threads < 2 || !runtime->parallel) {
        work(&job);
        return;
    }
    int64_t down = blocks(2 * threads, count * blocks(job.n, WIDTH));
    job.rows_in_a_task = blocks(job.m, down * ROWS) * ROWS;
    runtime->parallel(work, &job, runtime->threads, 0);  // another size would remake the team
}

struct lanes {
    struct runtime runtime;  // with one thread
    lane_function *run;
    char *arena, **slots;
    int64_t count, next;
};

static void run_lanes(void *given) {
    struct lanes *lanes = given;
    int64_t lane;
    while ((lane = __atomic_fetch_add(&lanes->next, 1, __ATOMIC_RELAXED)) < lanes->count)
        lanes->run(&lanes->runtime, lanes->arena, lanes->slots, lane);
}

void share(const struct runtime *runtime, lane_function *run, char *arena, char **slots,
           int64_t count) {
    struct lanes lanes = {*runtime, run, arena, slots, count};
    lanes.runtime.threads = 1;
    if (runtime->threads < 2 || !runtime->parallel)
        run_lanes(&lanes);
    else
        runtime->parallel(run_lanes, &lanes, runtime->threads, 0);
}

// Returns a whole number that orders as the value does.
INLINE int32_t key_of(float value, int64_t descending) {
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    int32_t key = value != value ? INT32_MAX : bits < 0 ? -(bits & INT32_MAX) : bits;
    return descending ? -key : key;
}

static int compare(const void *x, const void *y) {
    return *(const int64_t *)x < *(const int64_t *)y ? -1 : 1;
}

void argsort(const struct runtime *runtime, int64_t *order, const float *values, int64_t rows,
             int64_t width, int64_t descending) {
    for (int64_t row = 0; row < rows; row++, order += width, values += width) {
        if (width > WIDEST_RANKED) {
            for (int64_t i = 0; i < width; i++)
                order[i] = key_of(values[i], descending) * (INT64_C(1) << 32) + i;
            qsort(order, width, sizeof *order, compare);
            for (int64_t i = 0; i < width; i++) order[i] &= UINT32_MAX;
            continue;
        }
        // Counting what precedes each value takes no branches, so on a short row it is quicker.
        int32_t keys[WIDEST_RANKED] = {0};
        for (int64_t i = 0; i < width; i++) keys[i] = key_of(values[i], descending);
        for (int32_t first = 0; first < width; first += LANES) {
            int32_t ranks[LANES] = {0};
            for (int32_t j = 0; j < width; j++)
                for (int32_t lane = 0; lane < LANES; lane++)
                    ranks[lane] += keys[j] - (j < first + lane) < keys[first + lane];
            for (int32_t lane = 0; lane < least(LANES, width - first); lane++)
                order[ranks[lane]] = first + lane;
        }
    }
}
