/* Exporting, building and opening, as a user's build and program would. */
#include "export/cuda/loaded.h"

#include <stdlib.h>
#include <string.h>

void *cudart_function(const char *name) {
    void *library = NULL;
    for (int major = 12; major < 20 && !library; major++) {
        library = dlopen(text_of("libcudart.so.%d", major), RTLD_NOW | RTLD_NOLOAD);
    }
    void *function = library ? dlsym(library, name) : NULL;
    EXPECT(function, "cudart is not open, or has no %s", name);
    return function;
}

/* ---- Building ---- */

static bool succeeds(const char *command) {
    return system(command) == 0; /* NOLINT(cert-env33-c) */
}

bool can_build_with_cudnn(void) {
#ifdef FG_HAVE_CUDNN
    return simulator() ||
           succeeds(text_of("cd '%s' && echo '#include <cudnn_graph.h>' >probe.cu && "
                            "nvcc -shared -Xcompiler=-fPIC probe.cu -lcudnn >log 2>&1",
                            new_folder()));
#else
    return false;
#endif
}

const char *export_script(const Script *script, const char *arch, int64_t least, int64_t most) {
    fg_program *program = compile_script(device(), script, NULL);
    bind_inputs(device(), program, script);
    const Names *dims = &script->graph.dim_names;
    fg_dim_range *ranges = FGI_NEW(test_arena(), fg_dim_range, dims->list.count);
    for (int i = 0; i < dims->list.count; i++) {
        ranges[i] = (fg_dim_range){dims->list.items[i], least, most};
    }
    const char *folder = new_folder();
    MUST(fg_program_export(program, folder, "net", arch, dims->list.count, ranges, NULL, &failure));
    return folder;
}

static int count_ports(const char *header) {
    int count = 0;
    for (const char *line = strstr(header, "The places of the ports");
         (line = strstr(line + 1, "\n    NET_")) && strncmp(line, "\n    NET_PORTS", 14) != 0;) {
        count++;
    }
    return count;
}

Loaded *build_export(const char *folder, const char *options) {
    if (!simulator() && !succeeds("command -v nvcc >/dev/null")) {
        skip_test("nvcc is not on the path");
    }
    const char *nvcc = simulator()
                           ? "'" SIM_NVCC "'"
                           : "nvcc -Xlinker=-rpath=\"$(dirname \"$(command -v nvcc)\")/../lib64\"";
    static const char hint[] = "Build with: nvcc ";
    const char *own = strstr(read_text(text_of("%s/net.cu", folder)), hint) + strlen(hint);
    const char *command = text_of("cd '%s' && %s -shared -Xcompiler=-fPIC net.cu -o net.so %.*s %s",
                                  folder, nvcc, (int)strcspn(own, "*"), own, options);
    EXPECT(succeeds(command), "this failed: %s", command);
    void *library = dlopen(text_of("%s/net.so", folder), RTLD_NOW | RTLD_LOCAL);
    EXPECT(library, "%s", dlerror());
    Loaded *loaded = FGI_NEW(test_arena(), Loaded, 1);
#define FIND(name) loaded->name = (__typeof__(loaded->name))dlsym(library, "net_" #name);
    EXPORTED_FUNCTIONS(FIND)
    loaded->weights_path = text_of("%s/net.weights", folder);
    loaded->port_count = count_ports(read_text(text_of("%s/net.h", folder)));
    return loaded;
}

/* ---- Buffers ---- */

static exported_buffer allocate(size_t bytes) {
    exported_buffer buffer = {NULL, bytes};
    CUDA(cudaMalloc, &buffer.data, bytes);
    return buffer;
}

void prepare_for(Loaded *loaded, const Script *script) {
    SUCCEEDS(loaded, prepare(&loaded->plan, &loaded->weights, script->sizes, &loaded->error));
    for (int i = 0; i < loaded->port_count; i++) {
        const exported_port *port = &loaded->plan.ports[i];
        loaded->buffers[i] = allocate(port->bytes);
        if (port->role == EXPORTED_INPUT) {
            const Array *input = find_array(script->inputs, port->name);
            assert_int_equal(port->bytes, input->bytes);
            CUDA(cudaMemcpy, loaded->buffers[i].data, input->data, port->bytes, cudaMemcpyDefault);
        }
    }
    size_t workspace_bytes = 0;
    memcpy(&workspace_bytes, &loaded->plan.ports[loaded->port_count], sizeof workspace_bytes);
    loaded->workspace = allocate(workspace_bytes);
    CUDA(cudaStreamSynchronize, NULL);
}

int port_named(const Loaded *loaded, const char *name) {
    for (int i = 0; i < loaded->port_count; i++) {
        if (strcmp(loaded->plan.ports[i].name, name) == 0) {
            return i;
        }
    }
    fail_test("the export has no port '%s'", name);
}

Arrays read_ports(const Loaded *loaded, Arrays like) {
    Arrays arrays = {0};
    for (const Array *model = like.items; model < like.items + like.count; model++) {
        const Array array = new_array(model->name, model->dtype, model->shape);
        const exported_buffer buffer = loaded->buffers[port_named(loaded, model->name)];
        assert_int_equal(buffer.bytes, array.bytes);
        CUDA(cudaMemcpy, array.data, buffer.data, array.bytes, cudaMemcpyDefault);
        FGI_PUSH(test_arena(), arrays, array);
    }
    return arrays;
}

void release_plan(Loaded *loaded) {
    loaded->release(&loaded->plan);
    for (int i = 0; i < loaded->port_count; i++) {
        CUDA(cudaFree, loaded->buffers[i].data);
    }
    CUDA(cudaFree, loaded->workspace.data);
}
