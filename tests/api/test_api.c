/* The public API, used as its header describes, on each device. */
#include "api.h"

int main(int argc, char **argv) {
    start_suite();
    add_binding_tests();
    add_dim_tests();
    add_stream_tests();
    add_host_tests();
    add_state_tests();
    add_eager_tests();
    add_error_tests();
    add_dump_tests();
    add_cost_tests();
    add_stride_tests();
    add_language_tests();
    add_serving_tests();
    add_convention_tests();
    return finish_suite(argc, argv);
}
