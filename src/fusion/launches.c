/* Puts small independent groups into one launch, and finds what each launch needs. */
#include "fusion/launches.h"

#include "fusion/levels.h"

#include <stdlib.h>

/* A longer loop dwarfs the cost of its launch, and sharing one would only lengthen lifetimes. For
 * the same reason a shared launch has a bound on its points in all. */
enum {
    LARGEST_SHARING_ON_CPU = 1 << 19,
    LARGEST_SHARING_ON_GPU = 1 << 24,
    LARGEST_SHARED = 1 << 26
};

typedef struct Former {
    Arena *arena;
    Partition *partition;
    FGI_LIST(PlannedLaunch) launches; /* by level */
    int *launch_of;                   /* for each group */
    /* For each ROOT_PIECES, a launch of no groups that stands for all of its pieces, so that each
     * reader has one input and not one for each piece. */
    int *join_of;
    Flow flow;
} Former;

/* ---- Sharing ---- */

static int64_t points_of(const Former *former, const Group *group) {
    return fgi_size_estimate(former->partition->graph->sizes, group->count);
}

static void add_chain(Former *former, const Chain *chain) {
    FGI_PUSH(former->arena, former->launches, (PlannedLaunch){.groups = chain->groups});
    for (int i = 0; i < chain->groups.count; i++) {
        former->launch_of[chain->groups.items[i]] = former->launches.count - 1;
    }
}

static void form_launches(Former *former, const PassContext *context) {
    const Partition *partition = former->partition;
    const Group *groups = partition->groups.items;
    const int *sorted = fgi_groups_by_level(former->arena, partition);
    const Group *opener = NULL; /* of the launch that takes small groups */
    bool opener_mixes = false;
    int open = 0;
    int64_t points = 0;
    for (int i = 0; i < partition->groups.count; i++) {
        const Group *group = &groups[sorted[i]];
        if (group->chain) {
            if (group->chain->groups.items[0] == sorted[i]) {
                add_chain(former, group->chain);
            }
            continue;
        }
        const Node *first = fgi_node(partition->graph, group->members.items[0]);
        const bool mixes = fgi_may_optimise(context, first);
        /* The pieces of one op share a launch whatever the options. */
        const bool small = fgi_may_share(&former->flow, group) && (mixes || group->piece >= 0);
        const bool shares =
            small && opener && points + points_of(former, group) <= LARGEST_SHARED &&
            opener->level == group->level &&
            ((mixes && opener_mixes) || opener->members.items[0] == group->members.items[0]);
        if (!shares) {
            FGI_PUSH(former->arena, former->launches, (PlannedLaunch){0});
        }
        if (!shares && small) {
            opener = group;
            opener_mixes = mixes;
            points = 0;
            open = former->launches.count - 1;
        }
        points += small ? points_of(former, group) : 0;
        const int launch = small ? open : former->launches.count - 1;
        former->launch_of[sorted[i]] = launch;
        FGI_PUSH(former->arena, former->launches.items[launch].groups, sorted[i]);
    }
}

/* ---- Inputs ---- */

/* As in Sethi and Ullman's numbering: first the input that frees the most on its way. */
static int by_memory_freed(const void *a, const void *b, void *data) {
    const PlannedLaunch *first = &((const PlannedLaunch *)data)[*(const int *)a];
    const PlannedLaunch *second = &((const PlannedLaunch *)data)[*(const int *)b];
    const int64_t difference = (second->peak - second->bytes) - (first->peak - first->bytes);
    return difference ? (difference > 0 ? 1 : -1) : *(const int *)a - *(const int *)b;
}

/* Sorts the inputs, and gives the bytes that they write. */
static int64_t measure_peak(Former *former, PlannedLaunch *launch) {
    if (launch->inputs.count > 1) {
        qsort_r(launch->inputs.items, (size_t)launch->inputs.count, sizeof(int), by_memory_freed,
                former->launches.items);
    }
    int64_t held = 0;
    for (int i = 0; i < launch->inputs.count; i++) {
        const PlannedLaunch *input = &former->launches.items[launch->inputs.items[i]];
        launch->peak = fgi_max(launch->peak, held + input->peak);
        held = fgi_min(held + input->bytes, FGI_MAX_TENSOR_BYTES);
    }
    launch->peak = fgi_min(fgi_max(launch->peak, held + launch->bytes), FGI_MAX_TENSOR_BYTES);
    return held;
}

static void add_input(Former *former, int number, int input, int *seen_by) {
    if (seen_by[input] != number + 1 && input != number) {
        seen_by[input] = number + 1;
        FGI_PUSH(former->arena, former->launches.items[number].inputs, input);
        FGI_PUSH(former->arena, former->launches.items[input].users, number);
        former->launches.items[number].missing_inputs++;
    }
}

/* The pieces have lower levels than any reader, so they are measured by the time it asks. */
static int measured_join(Former *former, NodeId concat, int *seen_by) {
    const Partition *partition = former->partition;
    const int number = former->join_of[concat];
    PlannedLaunch *join = &former->launches.items[number];
    if (join->inputs.count == 0) {
        for (int piece = 0; piece < fgi_writer_count(partition, concat); piece++) {
            add_input(former, number, former->launch_of[partition->group_of[concat] + piece],
                      seen_by);
        }
        join->bytes = measure_peak(former, join);
    }
    return number;
}

static void find_inputs(Former *former, int number, const Group *group, int *seen_by) {
    const Partition *partition = former->partition;
    for (int i = 0; i < group->reads.count; i++) {
        const NodeId source = group->reads.items[i].source;
        if (partition->roots[source] == ROOT_PIECES) {
            add_input(former, number, measured_join(former, source, seen_by), seen_by);
        } else if (partition->roots[source]) {
            /* A scatter's update reads what its first group wrote, and all others read the update.
             */
            const bool own = source == group->members.items[0];
            const int writer = own ? 0 : fgi_writer_count(partition, source) - 1;
            add_input(former, number, former->launch_of[partition->group_of[source] + writer],
                      seen_by);
        }
    }
}

/* A run of scatters does each before it makes the updates of the next, which then need not wait. */
static void put_accumulator_first(Former *former, PlannedLaunch *launch) {
    const Partition *partition = former->partition;
    const int number = launch->groups.items[0];
    if (partition->groups.items[number].kind != GROUP_SCATTER) {
        return;
    }
    const ReadList *reads = &partition->groups.items[number - 1].reads;
    bool follows = false;
    for (int i = 0; i < reads->count; i++) {
        follows |= partition->roots[reads->items[i].source] == ROOT_SCATTER;
    }
    int *inputs = launch->inputs.items;
    for (int i = launch->inputs.count - 1; follows && i > 0; i--) {
        if (inputs[i] == former->launch_of[number - 1]) {
            inputs[i] = inputs[i - 1];
            inputs[i - 1] = former->launch_of[number - 1];
        }
    }
}

static void measure_launch(Former *former, int number, int *seen_by) {
    const Partition *partition = former->partition;
    PlannedLaunch *launch = &former->launches.items[number];
    for (int i = 0; i < launch->groups.count; i++) {
        const Group *group = &partition->groups.items[launch->groups.items[i]];
        find_inputs(former, number, group, seen_by);
        launch->due = group->level;
        for (int j = 0; j < group->members.count && group->piece <= 0; j++) {
            const NodeId member = group->members.items[j];
            const int64_t bytes =
                fgi_estimate_bytes(partition->graph, fgi_node(partition->graph, member));
            launch->bytes = fgi_min(launch->bytes + (partition->stored[member] ? bytes : 0),
                                    FGI_MAX_TENSOR_BYTES);
        }
    }
    measure_peak(former, launch);
    put_accumulator_first(former, launch);
}

static Flow flow_of(Arena *arena, Partition *partition, const PassContext *context) {
    const Graph *graph = partition->graph;
    bool *results = FGI_NEW(arena, bool, graph->nodes.count);
    for (int i = 0; i < graph->outputs.count; i++) {
        results[fgi_behind_views(graph, graph->outputs.items[i])] = true;
    }
    for (int i = 0; i < graph->assigns.count; i++) {
        results[fgi_behind_views(graph, graph->assigns.items[i].value)] = true;
    }
    return (Flow){partition, fgi_open_levels(arena, partition).readers, results,
                  context->costs.many_core ? LARGEST_SHARING_ON_GPU : LARGEST_SHARING_ON_CPU};
}

void fgi_order_launches(Arena *arena, Partition *partition, const PassContext *context) {
    const Graph *graph = partition->graph;
    Former former = {.arena = arena,
                     .partition = partition,
                     .launch_of = FGI_NEW(arena, int, partition->groups.count),
                     .join_of = FGI_NEW(arena, int, graph->nodes.count),
                     .flow = flow_of(arena, partition, context)};
    if (context->fuse) {
        fgi_postpone_groups(arena, &former.flow, context);
    }
    form_launches(&former, context);
    const int count = former.launches.count;
    for (NodeId id = 0; id < graph->nodes.count; id++) {
        if (partition->roots[id] == ROOT_PIECES) {
            former.join_of[id] = former.launches.count;
            FGI_PUSH(arena, former.launches, (PlannedLaunch){0});
        }
    }
    int *seen_by = FGI_NEW(arena, int, former.launches.count);
    for (int number = 0; number < count; number++) {
        measure_launch(&former, number, seen_by);
    }
    fgi_sequence_launches(arena, &former.flow, former.launches.count, former.launches.items,
                          former.launch_of);
}

const Partition *fgi_partition(Arena *arena, const Graph *graph, const PassContext *context,
                               const bool *cuts) {
    Partition *partition = FGI_NEW(arena, Partition, 1);
    bool *candidates = context->costs.many_core ? fgi_gpu_candidates(arena, graph, context) : NULL;
    do {
        *partition = (Partition){.graph = graph, .cuts = cuts, .candidates = candidates};
        fgi_choose_roots(arena, partition, context);
        fgi_merge_roots(arena, partition, context);
        fgi_form_chains(arena, partition, context);
    } while (candidates && fgi_drop_candidates(partition, candidates));
    fgi_order_launches(arena, partition, context);
    return partition;
}
