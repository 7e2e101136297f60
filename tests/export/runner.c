/* Runs the export called `model` in the working folder, once:
 *
 *   runner THREADS SIZE...
 *
 * A port starts from the file NAME.in, if there is one. Outputs go to NAME.output and state to
 * NAME.state, each after its rank and MODEL_MOST_RANK extents. The exit status is the export's. */
#include "model.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_THREADS = 8, OTHER_FAILURE = 100 };

static model_error error;

static void check(model_status status) {
    if (status != MODEL_OK) {
        puts(error.message);
        exit(status);
    }
}

typedef struct Task {
    void (*function)(int index, void *data);
    int index;
    void *data;
    pthread_t thread;
} Task;

static void *run_task(void *data) {
    const Task *task = data;
    task->function(task->index, task->data);
    return NULL;
}

static void parallel_for(int count, void (*function)(int, void *), void *data, void *user_data) {
    Task *tasks = user_data;
    for (int i = 0; i < count; i++) {
        tasks[i] = (Task){.function = function, .index = i, .data = data};
        if (pthread_create(&tasks[i].thread, NULL, run_task, &tasks[i]) != 0) {
            exit(OTHER_FAILURE);
        }
    }
    for (int i = 0; i < count; i++) {
        pthread_join(tasks[i].thread, NULL);
    }
}

static FILE *open_file(const model_port *port, const char *suffix, const char *mode) {
    char path[512];
    snprintf(path, sizeof path, "%s.%s", port->name, suffix);
    return fopen(path, mode);
}

static void read_port(const model_port *port, model_buffer buffer) {
    FILE *file = port->role == MODEL_OUTPUT ? NULL : open_file(port, "in", "rb");
    if (file && (fread(buffer.data, 1, buffer.bytes, file) != buffer.bytes || getc(file) != EOF ||
                 fclose(file) != 0)) {
        exit(OTHER_FAILURE);
    }
}

static void write_port(const model_port *port, model_buffer buffer) {
    FILE *file = open_file(port, port->role == MODEL_STATE ? "state" : "output", "wb");
    const int64_t rank = port->rank;
    if (!file || fwrite(&rank, sizeof rank, 1, file) != 1 ||
        fwrite(port->shape, sizeof port->shape, 1, file) != 1 ||
        fwrite(buffer.data, 1, buffer.bytes, file) != buffer.bytes || fclose(file) != 0) {
        exit(OTHER_FAILURE);
    }
}

/* Nothing may count on zeros. */
static model_buffer new_buffer(size_t bytes) {
    return (model_buffer){memset(malloc(bytes + !bytes), 0xA5, bytes), bytes};
}

int main(int count, char **words) {
    static model_plan plan;
    static model_weights weights;
    static model_buffer buffers[MODEL_PORTS + 1];
    static Task tasks[MOST_THREADS];
    int64_t sizes[MODEL_DIMS + 1] = {0};
    if (count != MODEL_DIMS + 2 || atoi(words[1]) > MOST_THREADS) {
        return OTHER_FAILURE;
    }
    for (int i = 2; i < count; i++) {
        sizes[i - 2] = atoll(words[i]);
    }
    check(model_load(&weights, "model.weights", &error));
    check(
        model_prepare(&plan, sizes, &(model_threads){atoi(words[1]), parallel_for, tasks}, &error));
    for (int i = 0; i <= MODEL_PORTS; i++) {
        buffers[i] = new_buffer(i < MODEL_PORTS ? plan.ports[i].bytes : plan.workspace_bytes);
    }
    check(model_reset(&plan, &weights, buffers, &error));
    for (int i = 0; i < MODEL_PORTS; i++) {
        read_port(&plan.ports[i], buffers[i]);
    }
    check(model_run(&plan, &weights, buffers, buffers[MODEL_PORTS], &error));
    for (int i = 0; i < MODEL_PORTS; i++) {
        if (plan.ports[i].role != MODEL_INPUT) {
            write_port(&plan.ports[i], buffers[i]);
        }
    }
    return 0;
}
