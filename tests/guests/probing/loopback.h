#ifndef LOOPBACK_H
#define LOOPBACK_H

#include <stdint.h>

// Connects to 127.0.0.1. Returns NULL if that works, or else the step that failed and its error.
const char *connect_to_loopback(uint16_t port);

#endif
