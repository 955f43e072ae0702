/* The decoder of packet headers. */
#include "mca/comm/base/wire.h"
#include "opal/util/util.h"
#include "tests/support/harness.h"

static const char text[FARO_COMM_MAX_HEADER] = "the caller's header";

static faro_wire_t specimen(faro_wire_type_t type, size_t header_size)
{
    return (faro_wire_t){
        .type = type,
        .flags = FARO_WIRE_NOTIFY,
        .tag = 1023,
        .header = text,
        .header_size = header_size,
        .body = {.id = 5, .region = 6, .offset = 5 * FARO_GIB, .size = 6 * FARO_GIB}};
}

SERIAL_TEST(a_header_decodes_to_what_was_encoded_wherever_it_lies)
{
    for (faro_wire_type_t type = FARO_WIRE_MESSAGE; type <= FARO_WIRE_LOST; type++) {
        for (size_t header_size = 0; header_size <= FARO_COMM_MAX_HEADER; header_size++) {
            const faro_wire_t sent = specimen(type, header_size);
            faro_wire_bytes_t bytes;
            char unaligned[1 + sizeof bytes];
            const size_t size = faro_wire_encode(&sent, 0, &bytes);
            memcpy(unaligned + 1, &bytes, size);
            faro_wire_t got;
            ck_assert_ptr_null(faro_wire_decode(unaligned + 1, size, 0, &got));
            ASSERT(got.type == type && got.flags == sent.flags && got.tag == sent.tag);
            ASSERT(got.header_size == header_size && memcmp(got.header, text, header_size) == 0);
            ASSERT(type == FARO_WIRE_MESSAGE ||
                   memcmp(&got.body, &sent.body, sizeof got.body) == 0);
        }
    }
}

SERIAL_TEST(any_flipped_bit_or_changed_length_is_found)
{
    for (faro_wire_type_t type = FARO_WIRE_MESSAGE; type <= FARO_WIRE_FRAGMENT; type++) {
        faro_wire_t wire = specimen(type, 250);
        faro_wire_bytes_t bytes;
        const size_t size = faro_wire_encode(&wire, 100, &bytes);
        for (size_t bit = 0; bit < 8 * size; bit++) {
            bytes.words[bit / 64] ^= UINT64_C(1) << bit % 64;
            ck_assert_ptr_nonnull(faro_wire_decode(&bytes, size, 100, &wire));
            bytes.words[bit / 64] ^= UINT64_C(1) << bit % 64;
            ck_assert_ptr_nonnull(faro_wire_decode(&bytes, bit / 8, 100, &wire));
            ck_assert_ptr_nonnull(faro_wire_decode(&bytes, size, 101 + bit, &wire));
        }
        ck_assert_ptr_null(faro_wire_decode(&bytes, size, 100, &wire));
    }
}

/* The two decoders agree on any header that passes its check. */
static void assert_decodes_as_a_message_or_not(const void *bytes, size_t size)
{
    faro_wire_t wire;
    faro_am_t message = {.data_size = 0};
    const bool is_message = faro_wire_decode(bytes, size, 0, &wire) == NULL &&
                            wire.type == FARO_WIRE_MESSAGE && wire.flags == 0;
    ASSERT(faro_wire_decode_message(bytes, size, &message) == is_message);
    ASSERT(!is_message || (message.tag == wire.tag && message.header == wire.header &&
                           message.header_size == wire.header_size));
}

SERIAL_TEST(the_short_way_of_a_message_takes_just_what_the_long_one_does)
{
    for (size_t header_size = 0; header_size <= FARO_COMM_MAX_HEADER; header_size++) {
        faro_wire_bytes_t bytes = {{0}};
        faro_wire_t wire;
        const size_t size = faro_wire_encode_message(1023, text, header_size, 0, &bytes);
        ck_assert_ptr_null(faro_wire_decode(&bytes, size, 0, &wire));
        ASSERT(wire.tag == 1023 && wire.header_size == header_size);
        for (size_t length = 0; length <= sizeof bytes; length++) {
            assert_decodes_as_a_message_or_not(&bytes, length);
        }
        for (unsigned bit = 0; bit < 64; bit++) {
            faro_wire_bytes_t changed = bytes;
            changed.words[0] ^= UINT64_C(1) << bit;
            assert_decodes_as_a_message_or_not(&changed, size);
            faro_wire_seal(&changed, size, 0);
            assert_decodes_as_a_message_or_not(&changed, size);
        }
    }
}

static const char *defect_of(faro_wire_t wire, size_t data_size)
{
    faro_wire_bytes_t bytes;
    const size_t size = faro_wire_encode(&wire, data_size, &bytes);
    const char *defect = faro_wire_decode(&bytes, size, data_size, &wire);
    return defect != NULL ? defect : "none";
}

SERIAL_TEST(a_header_that_passes_its_check_must_still_make_sense)
{
    ASSERT_CONTAINS(defect_of(specimen(FARO_WIRE_DATA, 0), FARO_GIB), "none");
    ASSERT_CONTAINS(defect_of(specimen(FARO_WIRE_DATA, 0), FARO_GIB + 1), "outside");
    ASSERT_CONTAINS(defect_of(specimen(FARO_WIRE_GET, 0), 1), "none belongs");
    ASSERT_CONTAINS(defect_of(specimen(FARO_WIRE_LOST + 1, 0), 0), "unknown");
    ASSERT_CONTAINS(defect_of((faro_wire_t){.type = FARO_WIRE_MESSAGE, .tag = FARO_TAG_END}, 0),
                    "unknown");
    ASSERT_CONTAINS(
        defect_of((faro_wire_t){.type = FARO_WIRE_FRAGMENT, .body.offset = UINT64_MAX}, 1),
        "impossible");
}

SERIAL_TEST(no_sealed_bytes_decode_to_a_header_outside_them)
{
    test_random_t random = test_random(0);
    size_t accepted = 0;
    for (int round = 0; round < 100000; round++) {
        faro_wire_t wire = specimen((faro_wire_type_t)(1 + test_random_below(&random, 7)), 256);
        faro_wire_bytes_t bytes = {{0}};
        (void)faro_wire_encode(&wire, 0, &bytes);
        const size_t size = 8 + 8 * test_random_below(&random, sizeof bytes / 8);
        test_random_fill(&random, (char *)&bytes + test_random_below(&random, 48), 1);
        faro_wire_seal(&bytes, size, 0);
        if (faro_wire_decode(&bytes, size, 0, &wire) == NULL) {
            accepted++;
            ASSERT(wire.tag < FARO_TAG_END && wire.header_size <= FARO_COMM_MAX_HEADER);
            ASSERT((const char *)wire.header + wire.header_size <= (const char *)&bytes + size);
        }
    }
    ck_assert_uint_gt(accepted, 1000);
}
