/*
 * The bytes that the rule `faro` hashes for floats and decimals. A number has one form whatever its
 * type, the first of these that can hold it exactly:
 *
 *     an int64 or uint64      8 bytes
 *     a float64               8 bytes
 *     m * 10^e                m, which 10 does not divide, in 32 bytes; then e in 8
 */
#include "shuffler/table/rule/rule.h"

#include <math.h>

#define QUIET_NAN UINT64_C(0x7FF8000000000000)
enum { NUM_LIMBS = 4, MANTISSA_BITS = 53, EXPONENT_BIAS = 1023 };

__extension__ typedef unsigned __int128 uint128_t;

/* Little-endian. */
typedef struct uint256 {
    uint64_t limbs[NUM_LIMBS];
} uint256_t;

static size_t put_word(uint64_t word, char *key)
{
    memcpy(key, &word, sizeof word);
    return sizeof word;
}

static size_t double_key(double number, char *key)
{
    if (isnan(number)) {
        return put_word(QUIET_NAN, key);
    }
    if (number >= 0x1p63 && number < 0x1p64) {
        return put_word((uint64_t)number, key);
    }
    if (number >= -0x1p63 && number < 0x1p63 && (double)(int64_t)number == number) {
        return put_word((uint64_t)(int64_t)number, key);
    }
    memcpy(key, &number, sizeof number);
    return sizeof number;
}

/* The exponent is within that of normal doubles. */
static double power_of_two(int64_t exponent)
{
    const uint64_t bits = (uint64_t)(exponent + EXPONENT_BIAS) << (MANTISSA_BITS - 1);
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

static double widen_half(uint16_t half)
{
    const int exponent = half >> 10 & 0x1F, fraction = half & 0x3FF;
    const double magnitude = exponent == 0x1F ? (fraction == 0 ? (double)INFINITY : (double)NAN)
                             : exponent == 0  ? fraction * 0x1p-24
                                              : (fraction + 0x400) * power_of_two(exponent - 25);
    return half >> 15 != 0 ? -magnitude : magnitude;
}

size_t faro_float_key(faro_text_t number, char key[FARO_KEY_ROOM])
{
    double wide;
    float single;
    if (number.size == sizeof wide) {
        memcpy(&wide, number.data, sizeof wide);
    } else if (number.size == sizeof single) {
        memcpy(&single, number.data, sizeof single);
        wide = single;
    } else {
        wide = widen_half((uint16_t)faro_load_signed(number.data, 2, 0));
    }
    return double_key(wide, key);
}

static bool is_below(const uint256_t *number, uint64_t bound)
{
    return (number->limbs[1] | number->limbs[2] | number->limbs[3]) == 0 &&
           number->limbs[0] < bound;
}

static void negate(uint256_t *number)
{
    bool carry = true;
    for (size_t i = 0; i < NUM_LIMBS; i++) {
        number->limbs[i] = ~number->limbs[i] + carry;
        carry = carry && number->limbs[i] == 0;
    }
}

/* Divides if nothing remains, and returns whether it did. */
static FARO_ALWAYS_INLINE bool divide(uint256_t *number, uint64_t divisor)
{
    uint256_t quotient = {{number->limbs[0] / divisor}};
    uint128_t rest = number->limbs[0] % divisor;
    if (!is_below(number, UINT64_MAX)) {
        rest = 0;
        for (size_t i = NUM_LIMBS; i-- > 0; rest %= divisor) {
            rest = rest << 64 | number->limbs[i];
            quotient.limbs[i] = (uint64_t)(rest / divisor);
        }
    }
    if (rest == 0) {
        *number = quotient;
    }
    return rest == 0;
}

static bool to_whole(const uint256_t *digits, int64_t exponent, uint64_t *whole)
{
    bool fits = exponent >= 0 && (digits->limbs[1] | digits->limbs[2] | digits->limbs[3]) == 0;
    *whole = digits->limbs[0];
    for (int64_t i = 0; i < exponent && fits; i++) {
        fits = !__builtin_mul_overflow(*whole, 10, whole);
    }
    return fits;
}

/* digits * 10^exponent is digits * 5^exponent * 2^exponent, and a double if the odd part of that is
 * whole and short. As 5^111 has more than 256 bits, the power of two is then a normal one. */
static bool to_double(uint256_t digits, int64_t exponent, double *number)
{
    const uint64_t bound = UINT64_C(1) << MANTISSA_BITS;
    int64_t twos = exponent;
    for (; exponent < 0; exponent++) {
        if (!divide(&digits, 5)) {
            return false;
        }
    }
    while (divide(&digits, 2)) {
        twos++;
    }
    for (; exponent > 0 && is_below(&digits, bound); exponent--) {
        digits.limbs[0] *= 5;
    }
    if (!is_below(&digits, bound)) {
        return false;
    }
    *number = (double)digits.limbs[0] * power_of_two(twos);
    return true;
}

size_t faro_decimal_key(faro_text_t unscaled, int32_t scale, char key[FARO_KEY_ROOM])
{
    const bool is_negative = faro_load_signed(unscaled.data, 1, unscaled.size - 1) < 0;
    uint256_t digits;
    memset(&digits, is_negative ? 0xFF : 0, sizeof digits);
    memcpy(&digits, unscaled.data, unscaled.size);
    if (is_negative) {
        negate(&digits);
    }
    if (is_below(&digits, 1)) {
        return put_word(0, key);
    }
    int64_t exponent = -(int64_t)scale;
    while (divide(&digits, 10)) {
        exponent++;
    }

    uint64_t whole;
    if (to_whole(&digits, exponent, &whole) && (!is_negative || whole <= UINT64_C(1) << 63)) {
        return put_word(is_negative ? -whole : whole, key);
    }
    double number;
    if (to_double(digits, exponent, &number)) {
        return double_key(is_negative ? -number : number, key);
    }
    if (is_negative) {
        negate(&digits);
    }
    memcpy(key, &digits, sizeof digits);
    return sizeof digits + put_word((uint64_t)exponent, key + sizeof digits);
}
