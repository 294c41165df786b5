// Asks WASI for what the host must not grant, as each record's `do` says, and emits what it got.
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <mortise.h>

#include "loopback.h"

extern char **environ;

static mortise_output main_output;

mortise_error mortise_open(mortise_bytes config) {
    (void)config;
    main_output = mortise_declare_output("main");
    return MORTISE_OK;
}

// `got` is absent if the attempt gave nothing, and `why` then says what stopped it.
static mortise_error report(const char *action, mortise_bytes got, const char *why) {
    mortise_emit(main_output,
                 mortise_format("{\"do\":\"%s\",\"got\":%s,\"why\":%s}", action,
                                mortise_json_quote(got), mortise_json_quote(mortise_text(why))));
    return MORTISE_OK;
}

static mortise_error try_sleep(void) {
    bool slept = nanosleep(&(struct timespec){.tv_sec = 1}, NULL) == 0;
    return slept ? report("sleep", mortise_text("a second's sleep"), NULL)
                 : report("sleep", MORTISE_ABSENT, strerror(errno));
}

static mortise_error try_read(const char *path) {
    FILE *file = fopen(path, "r");
    if (!file) {
        return report("read", MORTISE_ABSENT, strerror(errno));
    }
    char content[256];
    size_t size = fread(content, 1, sizeof content, file);
    fclose(file);
    return report("read", (mortise_bytes){content, size}, NULL);
}

// Only a count, so that a failing test prints nobody's variables.
static mortise_error try_environment(void) {
    size_t count = 0;
    while (environ && environ[count]) {
        count++;
    }
    return count ? report("environment", mortise_format("%zu variables", count), NULL)
                 : report("environment", MORTISE_ABSENT, "it is empty");
}

static mortise_error try_connect(uint16_t port) {
    const char *refusal = connect_to_loopback(port);
    return report("connect", refusal ? MORTISE_ABSENT : mortise_text("a connection"), refusal);
}

// These two are granted, which shows that WASI is there to be asked.
static mortise_error try_clock_and_random(void) {
    uint64_t random = 0;
    if (time(NULL) <= 0 || getentropy(&random, sizeof random) != 0 || random == 0) {
        return report("clock", MORTISE_ABSENT, strerror(errno));
    }
    return report("clock", mortise_text("the time and random bytes"), NULL);
}

mortise_error mortise_process_element(mortise_record record) {
    mortise_bytes action = mortise_json_string(mortise_json_field(record.value, "do"));
    mortise_bytes path = mortise_json_string(mortise_json_field(record.value, "path"));
    uint64_t port;
    if (mortise_is(action, "sleep")) {
        return try_sleep();
    }
    if (mortise_is(action, "read") && path.data) {
        return try_read(path.data);
    }
    if (mortise_is(action, "environment")) {
        return try_environment();
    }
    if (mortise_is(action, "connect") &&
        mortise_json_uint(mortise_json_field(record.value, "port"), &port) && port <= UINT16_MAX) {
        return try_connect((uint16_t)port);
    }
    if (mortise_is(action, "clock")) {
        return try_clock_and_random();
    }
    return MORTISE_ERROR("cannot do %s with these fields", mortise_json_quote(action));
}
