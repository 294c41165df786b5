// Arithmetic on times, and durations as the job file writes them.
#include <string.h>

#include "mortise_internal.h"

int64_t mortise_time_add(int64_t at, int64_t duration) {
    int64_t sum;
    if (__builtin_add_overflow(at, duration, &sum)) {
        return duration > 0 ? INT64_MAX : INT64_MIN;
    }
    return sum;
}

// 0 for an unknown unit.
static int64_t millis_in(mortise_bytes unit) {
    static const struct {
        const char *name;
        int64_t millis;
    } units[] = {{"ms", 1}, {"s", 1000}, {"m", 60000}, {"h", 3600000}, {"d", 86400000}};
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        if (mortise_is(unit, units[i].name)) {
            return units[i].millis;
        }
    }
    return 0;
}

bool mortise_json_duration(mortise_bytes json, int64_t *millis) {
    mortise_bytes text = mortise_json_string(json);
    if (!text.data) {
        return false;
    }
    size_t whole = strspn(text.data, "-0123456789");
    size_t point = whole + (text.data[whole] == '.');
    size_t fraction = strspn(text.data + point, "0123456789");
    size_t unit_at = point + fraction + strspn(text.data + point + fraction, " ");
    int64_t unit = millis_in((mortise_bytes){text.data + unit_at, text.size - unit_at});
    mortise_bytes digits =
        mortise_format("%.*s%.*s", (int)whole, text.data, (int)fraction, text.data + point);
    int64_t scaled;
    if (unit == 0 || !mortise_json_int(digits, &scaled) ||
        __builtin_mul_overflow(scaled, unit, &scaled)) {
        return false;
    }
    for (; fraction > 0; fraction--, scaled /= 10) {
        if (scaled % 10 != 0) {
            return false;
        }
    }
    *millis = scaled;
    return true;
}
