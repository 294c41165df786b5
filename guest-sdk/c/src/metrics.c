// Counters, gauges and histograms.
#include "mortise_internal.h"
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

void mortise_counter_add(mortise_counter counter, double amount) {
    mortise_plugin_metrics_observe(id_of(counter.handle), amount);
}

void mortise_gauge_set(mortise_gauge gauge, double value) {
    mortise_plugin_metrics_observe(id_of(gauge.handle), value);
}

void mortise_histogram_observe(mortise_histogram histogram, double value) {
    mortise_plugin_metrics_observe(id_of(histogram.handle), value);
}
