/* Reading and writing tickets, and checking frames. */
#include "wire.h"

#include <faro/version.h>

#include <arpa/inet.h>
#include <ctype.h>

static const char ticket_prefix[] = "faro";
static const char hex_digits[16] = "0123456789abcdef";

static const char *format_host(const faro_tcp_address_t *address, char text[INET6_ADDRSTRLEN])
{
    /* It fails only for an unknown family, or too little room. */
    return inet_ntop(address->is_ipv6 ? AF_INET6 : AF_INET, address->bytes, text, INET6_ADDRSTRLEN);
}

const char *faro_tcp_address_format(const faro_tcp_address_t *address,
                                    char text[FARO_TCP_ADDRESS_SIZE])
{
    char host[INET6_ADDRSTRLEN];
    (void)snprintf(text, FARO_TCP_ADDRESS_SIZE, "%s port %u", format_host(address, host),
                   address->port);
    return text;
}

bool faro_tcp_address_is_loopback(const faro_tcp_address_t *address)
{
    return address->is_ipv6 ? memcmp(address->bytes, &in6addr_loopback, sizeof address->bytes) == 0
                            : address->bytes[0] == IN_LOOPBACKNET;
}

void faro_tcp_ticket_format(const faro_tcp_ticket_t *ticket, char text[FARO_TCP_TICKET_SIZE])
{
    char secret[2 * FARO_TCP_SECRET_SIZE + 1] = "";
    for (size_t i = 0; i < FARO_TCP_SECRET_SIZE; i++) {
        secret[2 * i] = hex_digits[ticket->secret[i] >> 4];
        secret[2 * i + 1] = hex_digits[ticket->secret[i] & 15];
    }
    char host[INET6_ADDRSTRLEN];
    (void)snprintf(text, FARO_TCP_TICKET_SIZE, "%s/%s/%u/%d/%s", ticket_prefix,
                   format_host(&ticket->address, host), ticket->address.port, ticket->size, secret);
}

static bool parse_host(faro_text_t field, faro_tcp_address_t *address)
{
    char host[INET6_ADDRSTRLEN] = "";
    if (field.size >= sizeof host) {
        return false;
    }
    memcpy(host, field.data, field.size);
    address->is_ipv6 = strchr(host, ':') != NULL;
    return inet_pton(address->is_ipv6 ? AF_INET6 : AF_INET, host, address->bytes) == 1;
}

/* 0 unless it is a number from 1 to `most`. */
static int32_t parse_count(faro_text_t field, int32_t most)
{
    int64_t count = 0;
    for (size_t i = 0; i < field.size && count <= most; i++) {
        if (!isdigit((unsigned char)field.data[i])) {
            return 0;
        }
        count = count * 10 + (field.data[i] - '0');
    }
    return count <= most ? (int32_t)count : 0;
}

static bool parse_secret(faro_text_t field, uint8_t secret[FARO_TCP_SECRET_SIZE])
{
    if (field.size != 2 * (size_t)FARO_TCP_SECRET_SIZE) {
        return false;
    }
    for (size_t i = 0; i < field.size; i++) {
        const char *digit = memchr(hex_digits, field.data[i], sizeof hex_digits);
        if (digit == NULL) {
            return false;
        }
        secret[i / 2] = (uint8_t)(secret[i / 2] << 4 | (digit - hex_digits));
    }
    return true;
}

/* Names the first field that is wrong, or returns NULL. */
static const char *parse_fields(faro_text_t rest, faro_tcp_ticket_t *ticket)
{
    if (!faro_text_is(faro_text_take(&rest, '/'), ticket_prefix)) {
        return "beginning";
    }
    if (!parse_host(faro_text_take(&rest, '/'), &ticket->address)) {
        return "address";
    }
    ticket->address.port = (uint16_t)parse_count(faro_text_take(&rest, '/'), UINT16_MAX);
    if (ticket->address.port == 0) {
        return "port";
    }
    ticket->size = parse_count(faro_text_take(&rest, '/'), INT32_MAX);
    if (ticket->size == 0) {
        return "size";
    }
    return parse_secret(rest, ticket->secret) ? NULL : "secret";
}

faro_status_t faro_tcp_ticket_parse(const char *text, faro_tcp_ticket_t *ticket)
{
    faro_text_t line = faro_text_of(text + strspn(text, " \t\r\n"));
    while (line.size > 0 && isspace((unsigned char)line.data[line.size - 1])) {
        line.size--;
    }
    faro_tcp_ticket_t parsed = {0};
    const char *wrong = parse_fields(line, &parsed);
    if (wrong != NULL) {
        return faro_fail(FARO_ERR_INVALID,
                         "the text is not a whole ticket: its %s is wrong or missing (a ticket "
                         "reads %s/ADDRESS/PORT/SIZE/SECRET)",
                         wrong, ticket_prefix);
    }
    *ticket = parsed;
    return FARO_OK;
}

static bool is_sound(faro_tcp_frame_header_t header, bool is_stranger)
{
    if (is_stranger) {
        return header.type == FARO_TCP_HELLO && header.size == sizeof(faro_tcp_hello_t);
    }
    switch (header.type) {
    case FARO_TCP_PARENT:
        return header.size == sizeof(faro_tcp_address_t);
    case FARO_TCP_LINKED:
    case FARO_TCP_START:
        return header.size == 0;
    case FARO_TCP_FAILURE:
        return header.size >= sizeof(int32_t) &&
               header.size <= sizeof(int32_t) + FARO_TCP_MAX_REASON;
    case FARO_TCP_ARRIVE:
    case FARO_TCP_RELEASE:
        return header.size <= FARO_TCP_MAX_ENTRIES;
    case FARO_TCP_LOST:
        return header.size == sizeof(int32_t);
    default:
        return false;
    }
}

faro_status_t faro_tcp_frame_take(faro_text_t *input, bool is_stranger, faro_tcp_frame_t *frame)
{
    faro_tcp_frame_header_t header;
    if (input->size < sizeof header) {
        return FARO_ERR_AGAIN;
    }
    memcpy(&header, input->data, sizeof header);
    if (!is_sound(header, is_stranger)) {
        return FARO_ERR_CORRUPT;
    }
    const size_t end = sizeof header + header.size;
    if (input->size < end) {
        return FARO_ERR_AGAIN;
    }
    *frame = (faro_tcp_frame_t){(faro_tcp_frame_type_t)header.type,
                                faro_text_slice(*input, sizeof header, end)};
    *input = faro_text_from(*input, end);
    return FARO_OK;
}

/* It takes the same time however much of a guess is right. */
static bool is_same_secret(const uint8_t *a, const uint8_t *b)
{
    volatile uint8_t difference = 0;
    for (size_t i = 0; i < FARO_TCP_SECRET_SIZE; i++) {
        difference |= a[i] ^ b[i];
    }
    return difference == 0;
}

faro_status_t faro_tcp_hello_check(const faro_tcp_frame_t *frame, const faro_tcp_ticket_t *ticket,
                                   faro_tcp_hello_t *hello)
{
    faro_tcp_hello_t said;
    memcpy(&said, frame->body.data, sizeof said);
    if (!is_same_secret(said.secret, ticket->secret)) {
        return faro_fail(FARO_ERR_INVALID, "the ticket's secret is wrong: the text has been "
                                           "changed, or another ticket now has its port");
    }
    if (strncmp(said.version, FARO_VERSION, sizeof said.version) != 0) {
        return faro_fail(FARO_ERR_MISMATCH,
                         "the worker has Faro %.*s, but the ticket's maker has " FARO_VERSION,
                         (int)sizeof said.version, said.version);
    }
    if (said.size != ticket->size || said.rank < 0 || said.rank >= said.size ||
        said.timeout_s < 1) {
        return faro_fail(FARO_ERR_INVALID, "the ticket is for %d ranks, and has no rank %d of %d",
                         ticket->size, said.rank, said.size);
    }
    *hello = said;
    return FARO_OK;
}

faro_status_t faro_tcp_failure_raise(const faro_tcp_frame_t *frame)
{
    int32_t status;
    memcpy(&status, frame->body.data, sizeof status);
    const faro_text_t reason = faro_text_from(frame->body, sizeof status);
    const bool is_failure = status < 0 && status != FARO_ERR_AGAIN;
    return faro_fail(is_failure ? (faro_status_t)status : FARO_ERR_CORRUPT, "%.*s",
                     FARO_TEXT_ARGS(reason));
}

bool faro_tcp_entry_take(faro_text_t *input, int size, faro_tcp_entry_t *entry)
{
    faro_tcp_entry_header_t header;
    if (input->size < sizeof header) {
        return false;
    }
    memcpy(&header, input->data, sizeof header);
    const faro_text_t rest = faro_text_from(*input, sizeof header);
    const uint64_t end = (uint64_t)header.key_size + header.value_size;
    if (header.rank >= (uint32_t)size || end > rest.size) {
        return false;
    }
    *entry = (faro_tcp_entry_t){(int)header.rank, faro_text_slice(rest, 0, header.key_size),
                                faro_text_slice(rest, header.key_size, end)};
    *input = faro_text_from(rest, end);
    return true;
}
