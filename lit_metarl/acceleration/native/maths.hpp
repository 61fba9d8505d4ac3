// The functions that generated loops call. Those in single precision have no branch and call no library, so that the
// compiler can turn a loop over them into vector instructions. They are right to about two units in the last place.

#define INLINE static inline __attribute__((always_inline))
using i64 = __INT64_TYPE__;
using i32 = __INT32_TYPE__;
using u8 = unsigned char;

// As torch's, these pass NaN on.
template <class T> INLINE T larger(T a, T b) { return (a > b) | (a != a) ? a : b; }
template <class T> INLINE T smaller(T a, T b) { return (a < b) | (a != a) ? a : b; }
template <class T> INLINE T magnitude(T x) { return x < 0 ? -x : x; }
template <class T> INLINE T between(T a, T b, T share) {
    return magnitude(share) < T(0.5) ? a + share * (b - a) : b - (b - a) * (1 - share);
}

INLINE double root(double x) { return __builtin_sqrt(x); }
INLINE double exponential(double x) { return __builtin_exp(x); }
INLINE double logarithm(double x) { return __builtin_log(x); }
INLINE double hyperbolic_tangent(double x) { return __builtin_tanh(x); }

INLINE float root(float x) { return __builtin_sqrtf(x); }
INLINE float from_bits(i32 bits) { float x; __builtin_memcpy(&x, &bits, 4); return x; }
INLINE i32 bits_of(float x) { i32 bits; __builtin_memcpy(&bits, &x, 4); return bits; }
INLINE float power_of_two(i32 k) { return from_bits((k + 127) << 23); }

// Gives p and k, such that exp(x) = (1 + p) 2^k. That leaves at most log(2) / 2 for the series.
INLINE float reduced(float x, i32& k) {
    const float shifted = x * 1.44269504f + 0x1.8p23f, whole = shifted - 0x1.8p23f;
    k = bits_of(shifted) - 0x4b400000;
    const float r = x - whole * 0x1.62e4p-1f - whole * 0x1.7f7d1cp-20f;
    return r + r * r * (1.f / 2 + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720 + r * (1.f / 5040))))));
}

INLINE float exponential(float x) {
    i32 k;
    const float p = reduced(x < -104 ? -104 : x > 89 ? 89 : x, k);
    return (1 + p) * power_of_two(k >> 1) * power_of_two(k - (k >> 1));  // Two factors reach 0 and infinity.
}

INLINE float hyperbolic_tangent(float x) {
    i32 k;
    const float p = reduced(x < -10 ? -20 : x > 10 ? 20 : 2 * x, k), grown = p * power_of_two(k) + (power_of_two(k) - 1);
    return grown / (grown + 2);
}

// With x = m 2^k and m within a factor of √2 of 1, log(m) = 2 artanh(s) for s = (m - 1) / (m + 1).
INLINE float logarithm(float x) {
    const bool tiny = x < 0x1p-126f;
    const i32 bits = bits_of(tiny ? x * 0x1p24f : x) - 0x3f3504f3;
    const float m = from_bits((bits & 0x7fffff) + 0x3f3504f3), k = float(bits >> 23) - (tiny ? 24.f : 0.f);
    const float s = (m - 1) / (m + 1), z = s * s;
    const float usual = k * 0.693147181f + 2 * (s + s * z * (1.f / 3 + z * (1.f / 5 + z * (1.f / 7 + z * (1.f / 9)))));
    const float unusual = x == 0 ? -__builtin_inff() : x > 0 ? x : __builtin_nanf("");
    return (x > 0) & (x < __builtin_inff()) ? usual : unusual;
}

// The quotient undoes the rounding of 1 + x.
template <class T> INLINE T logarithm_of_1_plus(T x) {
    const T sum = 1 + x;
    return sum == 1 ? x : logarithm(sum) * (sum - 1 == x ? 1 : x / (sum - 1));
}
template <class T> INLINE T sigmoid(T x) { return 1 / (1 + exponential(-x)); }
