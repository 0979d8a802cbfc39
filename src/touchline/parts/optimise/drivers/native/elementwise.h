// What generated loops are written with. This text follows that of runtime.h.
//
// The C library's exp, log and tanh cannot be vectorised, so floats have their own. They are right
// to within a few units in the last place, and treat NaN and infinities as the library's do.

#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define LOOP static __attribute__((noinline)) void
#define ENTRY __attribute__((optnone))
#else
#define LOOP static __attribute__((noipa)) void
#define ENTRY __attribute__((optimize("O0")))  // a long list of calls, slow to optimise
#endif

#define INFINITE __builtin_inff()
#define LIBM(name, x, ...) \
    _Generic((x), float: __builtin_##name##f(x, ##__VA_ARGS__), \
             default: __builtin_##name(x, ##__VA_ARGS__))
#define OWN(name, x) _Generic((x), float: own_##name(x), default: __builtin_##name(x))
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
#define FMA __builtin_fmaf
#else
#define FMA(x, y, z) ((x) * (y) + (z))
#endif

// The first part of log 2 has so few bits that its product with an exponent is exact.
#define LOG_2_HIGH 0.693359375f
#define LOG_2_LOW -2.12194440e-4f

union word {
    float number;
    uint32_t bits;
};
INLINE uint32_t bits_of(float x) { return (union word){.number = x}.bits; }
INLINE float float_of(uint32_t x) { return (union word){.bits = x}.number; }

// Splits exp(x) into 2^n (1 + rest). Returns the rest, and gives n in the place of an exponent.
INLINE float split_exp(float x, uint32_t *exponent) {
    float shifted = FMA(x, 1.44269504f, 0x1.8p23f);  // which rounds, and leaves n in the low bits
    float n = shifted - 0x1.8p23f;
    float r = FMA(n, -LOG_2_LOW, FMA(n, -LOG_2_HIGH, x));
    float series = FMA(r, 1.0f / 5040, 1.0f / 720);
    series = FMA(r, series, 1.0f / 120);
    series = FMA(r, series, 1.0f / 24);
    series = FMA(r, series, 1.0f / 6);
    series = FMA(r, series, 0.5f);
    *exponent = bits_of(shifted) << 23;
    return FMA(r * r, series, r);
}

// A result too small to be a normal number is 0.
INLINE float own_exp(float x) {
    uint32_t exponent;
    float rest = split_exp(x, &exponent);
    float result = float_of(bits_of(1 + rest) + exponent);
    result = x < -87.33f ? 0 : result;
    return x <= 88.72283f ? result : x + INFINITE;
}

// Returns exp(x) - 1 for x between -87 and 88.
INLINE float moderate_expm1(float x) {
    uint32_t exponent;
    float rest = split_exp(x, &exponent);
    float power = float_of(bits_of(1) + exponent);
    return FMA(power, rest, power - 1);
}

INLINE float own_expm1(float x) {
    float moderate = moderate_expm1(x), large = own_exp(x);
    return x < -20 ? -1 : x < 20 ? moderate : large;
}

INLINE float own_tanh(float x) {
    float size = __builtin_fabsf(x);
    float grown = moderate_expm1(2 * size);
    float result = grown / (grown + 2);
    return __builtin_copysignf(size > 9 ? 1 : result, x);
}

// Splits x into 2^n m, with m near 1, where log m = 2 atanh((m - 1) / (m + 1)).
INLINE float own_log(float x) {
    float enlarged = x * 0x1p23f;
    uint32_t bits = bits_of(x < 0x1p-126f ? enlarged : x);
    int32_t exponent = (int32_t)(bits - bits_of(0.70710678f)) >> 23;
    float m = float_of(bits - ((uint32_t)exponent << 23));
    float n = (float)exponent - (x < 0x1p-126f ? 23.0f : 0.0f);
    float s = (m - 1) / (m + 1), square = s * s;
    float series = FMA(square, 2.0f / 9, 2.0f / 7);
    series = FMA(square, series, 2.0f / 5);
    series = FMA(square, series, 2.0f / 3);
    float result = FMA(n, LOG_2_HIGH, FMA(n, LOG_2_LOW, FMA(s * square, series, 2 * s)));
    result = x < INFINITE ? result : x;
    result = x == 0 ? -INFINITE : result;
    return x < 0 ? __builtin_nanf("") : result;
}

// The quotient makes up for the rounding of 1 + x.
INLINE float own_log1p(float x) {
    float sum = 1 + x;
    float result = own_log(sum) * (x / (sum - 1));
    return (sum == 1) | (x == INFINITE) ? x : result;
}

INLINE float sum_of_lanes(const float lanes[16]) {
    typedef float quarter __attribute__((vector_size(16), aligned(4), may_alias));
    const quarter *parts = (const quarter *)lanes;
    quarter sums = (parts[0] + parts[2]) + (parts[1] + parts[3]);
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

static __attribute__((noinline)) int any_outside(const int64_t *indices, int64_t count,
                                                 int64_t low, int64_t high) {
    int64_t outside = 0;
    for (int64_t i = 0; i < count; i++) outside |= (indices[i] < low) | (indices[i] >= high);
    return outside;
}
