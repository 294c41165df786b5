// Counters, gauges and histograms.
#include "mortise_internal.h"
#include "mortise_packed.h"
#include "plugin.h"

mortise_counter mortise_declare_counter(const char *name) {
    return (mortise_counter){mortise_plugin_metrics_declare_counter(HOST_TEXT(name)) + 1};
}

mortise_gauge mortise_declare_gauge(const char *name) {
    return (mortise_gauge){mortise_plugin_metrics_declare_gauge(HOST_TEXT(name)) + 1};
}

mortise_histogram mortise_declare_histogram(const char *name, const double *bounds, size_t count) {
    plugin_list_f64_t list = {(double *)bounds, count};
    uint32_t id = mortise_plugin_metrics_declare_histogram(HOST_TEXT(name), &list);
    return (mortise_histogram){id + 1};
}

static void observe(uint32_t handle, double value) {
    if (mortise_defer(EFFECT_OBSERVE, 0)) {
        int64_t bits;
        memcpy(&bits, &value, sizeof bits);
        mortise_defer_number(id_of(handle));
        mortise_defer_number(bits);
    } else {
        mortise_plugin_metrics_observe(id_of(handle), value);
    }
}

void mortise_counter_add(mortise_counter counter, double amount) {
    observe(counter.handle, amount);
}

void mortise_gauge_set(mortise_gauge gauge, double value) { observe(gauge.handle, value); }

void mortise_histogram_observe(mortise_histogram histogram, double value) {
    observe(histogram.handle, value);
}
