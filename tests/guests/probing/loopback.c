// wasi-libc has no connect, so this calls what sockets.wit declares through the canonical ABI.
#include "loopback.h"

#include <mortise.h>

#define SOCKETS(interface, function)                                                               \
    __attribute__((import_module("wasi:sockets/" interface "@0.2.0"), import_name(function)))

enum { IPV4 = 0, ACCESS_DENIED = 1, WOULD_BLOCK = 8 };

// A result whose success holds no value, and one whose success holds handles.
typedef struct {
    bool failed;
    uint8_t error;
} bare_result;

typedef struct {
    bool failed;
    union {
        uint32_t handles[2];
        uint8_t error;
    };
} handle_result;

SOCKETS("instance-network", "instance-network") uint32_t instance_network(void);

SOCKETS("tcp-create-socket", "create-tcp-socket")
void create_socket(uint32_t family, handle_result *result);

// The address is a variant, flattened to the width of its IPv6 case.
SOCKETS("tcp", "[method]tcp-socket.start-connect")
void start_connect(uint32_t socket, uint32_t network, uint32_t family, uint32_t port, uint32_t a,
                   uint32_t b, uint32_t c, uint32_t d, uint32_t, uint32_t, uint32_t, uint32_t,
                   uint32_t, uint32_t, bare_result *result);

SOCKETS("tcp", "[method]tcp-socket.finish-connect")
void finish_connect(uint32_t socket, handle_result *result);

static const char *refusal(const char *step, uint8_t error) {
    return error == ACCESS_DENIED ? mortise_format("%s: access-denied", step).data
                                  : mortise_format("%s: error %d", step, error).data;
}

const char *connect_to_loopback(uint16_t port) {
    handle_result socket;
    create_socket(IPV4, &socket);
    if (socket.failed) {
        return refusal("create", socket.error);
    }
    bare_result started;
    start_connect(socket.handles[0], instance_network(), IPV4, port, 127, 0, 0, 1, 0, 0, 0, 0, 0, 0,
                  &started);
    if (started.failed) {
        return refusal("start", started.error);
    }
    handle_result finished;
    do {
        finish_connect(socket.handles[0], &finished);
    } while (finished.failed && finished.error == WOULD_BLOCK);
    return finished.failed ? refusal("finish", finished.error) : NULL;
}
