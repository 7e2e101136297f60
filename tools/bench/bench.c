/* `fusegraph bench`: measures each workload in turn. One that fails does not stop the rest. */
#include "bench/measure.h"
#include "commands.h"
#include "job.h"
#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool measure_all(const Workloads *workloads, fg_context *context,
                        const Arguments *arguments) {
    Measurement *measurements = allocate((size_t)workloads->count, sizeof *measurements);
    int count = 0;
    for (int i = 0; i < workloads->count; i++) {
        const Workload *workload = &workloads->items[i];
        Measurement *measurement = &measurements[count];
        fprintf(stderr, "[%d/%d] %s\n", i + 1, workloads->count, workload->label);
        measurement->workload = workload;
        if (measure(measurement, context, arguments) &&
            (!arguments->compile || measure_compile_time(measurement, arguments))) {
            count++;
        } else {
            fail("%s was not measured", workload->label);
            measurement_free(measurement);
        }
    }
    if (count > 0) {
        (arguments->json ? report_json : report_tables)(measurements, count, context, arguments);
    }
    for (int i = 0; i < count; i++) {
        measurement_free(&measurements[i]);
    }
    free(measurements);
    return count == workloads->count;
}

bool command_bench(const Arguments *arguments) {
    fg_context *context = context_from_arguments(arguments);
    if (context == NULL) {
        return false;
    }
    Workloads workloads;
    bool on_gpu = strcmp(fg_context_device(context), "cuda") == 0;
    bool ok = workloads_list(&workloads, arguments, on_gpu) &&
              measure_all(&workloads, context, arguments);
    workloads_free(&workloads);
    fg_context_free(context);
    return ok;
}
