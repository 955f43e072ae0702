/* A libFuzzer target for all that comes from a peer. The first byte chooses the parser. */
#include "chunks.h"
#include "fuzz.h"

#include "mca/comm/base/wire.h"
#include "mca/mpe/base/wire.h"

/* Keep seeds.py in step. */
typedef enum parser { PARSER_PACKET, PARSER_FRAME, PARSER_CHUNKS } parser_t;
enum { PARSER_BITS = 2 };

static void check_decoded_packet(const faro_wire_t *wire, size_t data_size)
{
    REQUIRE(wire->tag < FARO_TAG_END && wire->header_size <= FARO_COMM_MAX_HEADER);
    fuzz_touch(wire->header, wire->header_size);
    if (wire->type == FARO_WIRE_FRAGMENT || wire->type == FARO_WIRE_DATA) {
        REQUIRE(data_size <= wire->body.size && wire->body.offset <= wire->body.size - data_size);
    }

    faro_wire_bytes_t bytes;
    faro_wire_t again;
    fuzz_report(
        faro_wire_decode(&bytes, faro_wire_encode(wire, data_size, &bytes), data_size, &again));
    REQUIRE(again.type == wire->type && again.flags == wire->flags && again.tag == wire->tag);
    REQUIRE(again.header_size == wire->header_size &&
            memcmp(again.header, wire->header, wire->header_size) == 0);
    REQUIRE(wire->type == FARO_WIRE_MESSAGE ||
            memcmp(&again.body, &wire->body, sizeof again.body) == 0);
}

/* The size of the packet's data, then its header. */
static void check_packet(faro_text_t input)
{
    size_t data_size;
    if (input.size <= sizeof data_size) {
        return;
    }
    memcpy(&data_size, input.data, sizeof data_size);
    const size_t size = input.size - sizeof data_size;
    char *bytes = malloc(size);
    REQUIRE(bytes != NULL);
    memcpy(bytes, input.data + sizeof data_size, size);
    if (size % sizeof(uint64_t) == 0) {
        faro_wire_seal(bytes, size, data_size);
    }
    faro_wire_t wire;
    if (faro_wire_decode(bytes, size, data_size, &wire) == NULL) {
        check_decoded_packet(&wire, data_size);
    }
    free(bytes);
}

/* The input is tried as a frame, and then as the body of a sound one. */
static void check_frame(faro_text_t input)
{
    faro_mpe_frame_t frame;
    REQUIRE(!faro_mpe_frame_decode(input.data, input.size, &frame) || frame.size < input.size);
    if (input.size > FARO_MPE_MAX_HEADER) {
        return;
    }
    faro_mpe_frame_t sent;
    const size_t size =
        faro_mpe_frame_encode(FARO_MPE_ROUTE_CONTROL, input.data, input.size, &sent);
    REQUIRE(!faro_mpe_frame_decode(&sent, size - 1, &frame));
    REQUIRE(faro_mpe_frame_decode(&sent, size, &frame) && frame.size == input.size);

    faro_mpe_control_t control;
    if (faro_mpe_control_decode(frame.body, frame.size, &control)) {
        REQUIRE(memcmp(&control, input.data, sizeof control) == 0);
        REQUIRE(strnlen(control.signature, sizeof control.signature) < sizeof control.signature);
        REQUIRE(control.kind != FARO_MPE_CANCEL || control.status < 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0) {
        return 0;
    }
    const faro_text_t input = {(const char *)data + 1, size - 1};
    switch (data[0] & ((1U << PARSER_BITS) - 1)) {
    case PARSER_PACKET:
        check_packet(input);
        break;
    case PARSER_FRAME:
        check_frame(input);
        break;
    default:
        check_chunks(input, data[0] >> PARSER_BITS);
    }
    return 0;
}
