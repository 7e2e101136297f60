/* Reviews a partition by the kernels that it lowers to.
 *
 * One awkward access slows all the work that is fused with it, and only the loops show which
 * accesses are awkward. A large kernel that wastes much is therefore cut at all its joints. Each
 * cut that can be spared is then undone, and the rest are kept if the back end estimates a gain. */
#include "compile/compilation.h"

#include "fusion/cuts.h"

#include <math.h>

enum { FEWEST_POINTS = 1 << 18, MOST_ROUNDS = 8 };
/* The share of a kernel's time that must be waste, and the share that a change must save. */
static const double LEAST_WASTE = 0.25;
static const double LEAST_GAIN = 0.04;
/* Sparing cuts does not make up for more than this. */
static const double MOST_FIRST_LOSS = 1.5;

/* Groups that compute some of the same nodes, and so are cut together. */
typedef struct Region {
    NodeId joined_to; /* itself, if it stands for its region */
    bool on_trial;
    IntList joints;
    double uncut_ns;
    double best_ns;
    double trial_ns;
} Region;

typedef struct Review {
    const Compilation *c;
    Arena *arena;
    Arena *scratch;
    Location *locations;
    Region *regions; /* for each node */
    bool *cuts;
} Review;

static Region *region_of(const Review *review, NodeId id) {
    while (review->regions[id].joined_to != id) {
        id = review->regions[id].joined_to;
    }
    return &review->regions[id];
}

static Estimate estimate(const Review *review, const Partition *partition, const Group *group) {
    const Backend *backend = review->c->backend;
    const KernelSource source = {
        .partition = partition, .group = group, .locations = review->locations};
    fgi_arena_free(review->scratch);
    return backend->estimate(review->scratch,
                             fgi_choose_domain(review->scratch, &source, backend->domains),
                             &review->c->target);
}

/* Sets trial_ns of the regions on trial. A cut must not change what joins a chain. */
static void time_regions(const Review *review, const Partition *partition) {
    for (NodeId id = 0; id < partition->graph->nodes.count; id++) {
        review->regions[id].trial_ns = 0;
    }
    for (int i = 0; i < partition->groups.count; i++) {
        const Group *group = &partition->groups.items[i];
        Region *region = region_of(review, group->members.items[0]);
        if (region->on_trial && group->kind == GROUP_KERNEL) {
            region->trial_ns += group->chain ? HUGE_VAL : estimate(review, partition, group).ns;
        }
    }
}

/* Gives whether any is on trial. */
static bool find_regions(const Review *review, const Partition *partition) {
    const Graph *graph = partition->graph;
    int *seen = FGI_NEW(review->arena, int, graph->nodes.count);
    IntList *joints = FGI_NEW(review->arena, IntList, partition->groups.count);
    bool any = false;
    for (int i = 0; i < partition->groups.count; i++) {
        const Group *group = &partition->groups.items[i];
        if (group->kind != GROUP_KERNEL || group->chain ||
            fgi_size_estimate(graph->sizes, group->count) < FEWEST_POINTS / 16) {
            continue;
        }
        const GroupNodes nodes = fgi_group_nodes(review->arena, partition, group, seen, i + 1);
        Region *region = region_of(review, group->members.items[0]);
        for (int j = 0; j < nodes.computed.count; j++) {
            Region *other = region_of(review, nodes.computed.items[j]);
            region->on_trial |= other->on_trial;
            other->on_trial &= other == region;
            other->joined_to = region->joined_to;
        }
        joints[i] = nodes.joints;
        if (nodes.joints.count && !region->on_trial &&
            fgi_size_estimate(graph->sizes, group->count) >= FEWEST_POINTS) {
            const Estimate time = estimate(review, partition, group);
            region->on_trial = time.wasted_ns > LEAST_WASTE * time.ns;
            any |= region->on_trial;
        }
    }
    for (int i = 0; i < partition->groups.count; i++) {
        const IntList members = partition->groups.items[i].members;
        Region *region = region_of(review, members.items[0]);
        /* What was stored stays so, or its work would leave the region and look like a gain. */
        review->cuts[members.items[0]] |= region->on_trial && members.count == 1;
        for (int j = 0; region->on_trial && j < joints[i].count; j++) {
            const NodeId joint = joints[i].items[j];
            if (!review->cuts[joint]) {
                review->cuts[joint] = true;
                FGI_PUSH(review->arena, region->joints, joint);
            }
        }
    }
    return any;
}

static void try_cuts(const Review *review) {
    Arena *arena = fgi_arena_child(review->arena);
    time_regions(review, fgi_partition(arena, review->c->graph, &review->c->passes, review->cuts));
    fgi_arena_free(arena);
}

static bool has_gained(Region *region) {
    const bool gained = region->trial_ns < (1 - LEAST_GAIN) * region->best_ns;
    region->best_ns = gained ? region->trial_ns : region->best_ns;
    return gained;
}

static void cut_all_joints(const Review *review) {
    const int count = review->c->graph->nodes.count;
    time_regions(review, review->c->partition);
    for (NodeId id = 0; id < count; id++) {
        review->regions[id].uncut_ns = review->regions[id].trial_ns;
    }
    try_cuts(review);
    for (NodeId id = 0; id < count; id++) {
        Region *region = &review->regions[id];
        region->best_ns = region->trial_ns;
        region->on_trial &= region->best_ns < MOST_FIRST_LOSS * region->uncut_ns;
    }
}

/* Gives whether any are left. */
static bool drop_losing_cuts(const Review *review) {
    bool any = false;
    for (NodeId id = 0; id < review->c->graph->nodes.count; id++) {
        const Region *region = &review->regions[id];
        const bool gains = region->best_ns < (1 - LEAST_GAIN) * region->uncut_ns;
        for (int i = 0; i < region->joints.count; i++) {
            review->cuts[region->joints.items[i]] &= gains;
            any |= review->cuts[region->joints.items[i]];
        }
    }
    return any;
}

/* Each region that has so many cuts tries to do without the one of that number. */
static bool spare_cut(const Review *review, int number) {
    const int count = review->c->graph->nodes.count;
    bool any = false;
    for (NodeId id = 0; id < count; id++) {
        Region *region = &review->regions[id];
        region->on_trial &= region->joints.count > fgi_max(number, 1);
        if (region->on_trial) {
            review->cuts[region->joints.items[number]] = false;
            any = true;
        }
    }
    if (any) {
        try_cuts(review);
    }
    for (NodeId id = 0; id < count; id++) {
        Region *region = &review->regions[id];
        if (region->on_trial) {
            review->cuts[region->joints.items[number]] = !has_gained(region);
        }
    }
    return any;
}

void fgi_review_partition(Compilation *c) {
    if (!c->backend->estimate || !c->passes.fuse) {
        return;
    }
    const int count = c->graph->nodes.count;
    Arena *arena = fgi_arena_child(c->arena);
    const Review review = {c,
                           arena,
                           fgi_arena_child(arena),
                           FGI_NEW(arena, Location, count),
                           FGI_NEW(arena, Region, count),
                           FGI_NEW(c->arena, bool, count)};
    for (NodeId id = 0; id < count; id++) {
        review.locations[id] = (Location){id, 16};
        review.regions[id].joined_to = id;
    }
    if (find_regions(&review, c->partition)) {
        cut_all_joints(&review);
        for (int round = 0; round < MOST_ROUNDS && spare_cut(&review, round);) {
            round++;
        }
    }
    if (drop_losing_cuts(&review)) {
        c->partition = fgi_partition(c->arena, c->graph, &c->passes, review.cuts);
    }
    fgi_arena_free(arena);
}
