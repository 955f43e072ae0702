/* A libFuzzer target for bootstrap/tcp. The input is read as a ticket, and as what a stranger and a
 * rank might send. */
#include "fuzz.h"

#include "mca/bootstrap/tcp/wire.h"

static const faro_tcp_ticket_t served = {.size = 4, .secret = "0123456789abcdef"};

static void check_ticket(const char *text)
{
    faro_tcp_ticket_t ticket;
    if (faro_tcp_ticket_parse(text, &ticket) != FARO_OK) {
        REQUIRE(strlen(faro_error_message()) < 128); /* it has no room for the text */
        return;
    }
    REQUIRE(ticket.size > 0 && ticket.address.port > 0);
    char written[FARO_TCP_TICKET_SIZE];
    faro_tcp_ticket_t again;
    faro_tcp_ticket_format(&ticket, written);
    REQUIRE_OK(faro_tcp_ticket_parse(written, &again));
    REQUIRE(memcmp(&ticket, &again, sizeof ticket) == 0);
    REQUIRE(strstr(text, strrchr(written, '/')) != NULL);
}

static void check_entries(faro_text_t entries)
{
    for (faro_tcp_entry_t entry; faro_tcp_entry_take(&entries, served.size, &entry);) {
        REQUIRE(entry.rank >= 0 && entry.rank < served.size);
        fuzz_touch(entry.key.data, entry.key.size);
        fuzz_touch(entry.value.data, entry.value.size);
    }
}

/* Returns whether the hello is accepted. */
static bool check_hello(const faro_tcp_frame_t *frame)
{
    REQUIRE(frame->type == FARO_TCP_HELLO);
    faro_tcp_hello_t hello;
    if (faro_tcp_hello_check(frame, &served, &hello) != FARO_OK) {
        return false;
    }
    REQUIRE(memcmp(hello.secret, served.secret, sizeof served.secret) == 0);
    REQUIRE(hello.rank >= 0 && hello.rank < served.size && hello.timeout_s > 0);
    char address[FARO_TCP_ADDRESS_SIZE];
    REQUIRE(strstr(faro_tcp_address_format(&hello.listener, address), " port ") != NULL);
    return true;
}

static void check_stream(faro_text_t input, bool is_stranger)
{
    faro_tcp_frame_t frame;
    faro_status_t status;
    while ((status = faro_tcp_frame_take(&input, is_stranger, &frame)) == FARO_OK) {
        fuzz_touch(frame.body.data, frame.body.size);
        if (is_stranger) {
            is_stranger = !check_hello(&frame);
        } else if (frame.type == FARO_TCP_FAILURE) {
            REQUIRE(faro_tcp_failure_raise(&frame) < 0);
        } else {
            check_entries(frame.body);
        }
    }
    /* A stranger cannot make a hub keep more than a hello. */
    REQUIRE(!is_stranger || status == FARO_ERR_CORRUPT ||
            input.size < sizeof(faro_tcp_frame_header_t) + sizeof(faro_tcp_hello_t));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const faro_text_t input = {(const char *)data, size};
    char *text = strndup(input.data, input.size);
    REQUIRE(text != NULL);
    check_ticket(text);
    free(text);
    check_stream(input, true);
    check_stream(input, false);
    return 0;
}
