/* Merges roots into groups, in one sweep in the graph's order.
 *
 * Every group has a level above those of the groups that it reads. A root that joins its producers
 * must join all those of the highest level, and a group is raised to another's level only while
 * nothing reads it. So edges always lead upwards, and no merge can make a cycle. */
#include "fusion/guard.h"
#include "fusion/merger.h"

/* The limits of one kernel, which keep it quick to compile and within the registers. */
enum { MOST_NODES = 512, MOST_COST = 2048, MOST_STREAMS = 32, MOST_REDUCTIONS = 16 };
/* Any literal may become a launch argument, and a GPU takes only so many. */
enum { MOST_LITERALS = 400 };

/* ---- Whether clusters can be one kernel ---- */

static Cluster *find(Merger *merger, int number) {
    Cluster *clusters = merger->clusters.items;
    while (clusters[number].merged_into != number) {
        number = clusters[number].merged_into = clusters[clusters[number].merged_into].merged_into;
    }
    return &clusters[number];
}

/* The cluster that computes a source, or NULL for a leaf. */
static Cluster *producer(Merger *merger, NodeId source) {
    const int number = merger->partition->group_of[source];
    return number < 0 ? NULL : find(merger, number);
}

static int level_of(Merger *merger, NodeId source) {
    const Cluster *cluster = producer(merger, source);
    if (!cluster) {
        return -1;
    }
    return cluster->group.piece >= 0 ? merger->levels[source] : cluster->group.level;
}

/* Clusters on trial as one. The first holds the root being placed, and only it may read the others.
 */
typedef struct Trial {
    int count;
    Cluster *clusters[MOST_ROOT_LOADS + 1];
    Cluster merged;
} Trial;

static bool in_trial(const Trial *trial, const Cluster *cluster) {
    for (int i = 0; i < trial->count; i++) {
        if (trial->clusters[i] == cluster) {
            return true;
        }
    }
    return false;
}

/* A flag that keeps the clusters apart is the reason to give, whatever others there are. */
static Boundary check_flags(const Merger *merger, const Trial *trial) {
    const Node *own = fgi_node(merger->partition->graph, trial->clusters[0]->root);
    for (int i = 1; i < trial->count; i++) {
        const Node *other = fgi_node(merger->partition->graph, trial->clusters[i]->root);
        const int flag = (int)fgi_max(fgi_exclusion(merger->context, own),
                                      fgi_exclusion(merger->context, other));
        if (flag && own->origin != other->origin) {
            return (Boundary)(BOUNDARY_OPT_LEVEL + flag - EXCLUDED_BY_OPT_LEVEL);
        }
    }
    return BOUNDARY_NONE;
}

static Boundary join_loops(Merger *merger, Trial *trial) {
    const Graph *graph = merger->partition->graph;
    Group *merged = &trial->merged.group;
    *merged = (Group){.count = trial->clusters[0]->group.count, .piece = -1};
    for (int i = 0; i < trial->count; i++) {
        const Cluster *cluster = trial->clusters[i];
        const ReductionShape *reduction = cluster->group.reduction;
        if (!merger->context->fuse && fgi_node(graph, cluster->root)->origin !=
                                          fgi_node(graph, trial->clusters[0]->root)->origin) {
            return BOUNDARY_UNFUSED;
        }
        if (cluster->group.piece >= 0) {
            return fgi_node(graph, cluster->root)->op == OP_CONCAT ? BOUNDARY_PIECES
                                                                   : BOUNDARY_OPAQUE;
        }
        if (reduction && merged->reduction && !fgi_same_reduction(reduction, merged->reduction)) {
            return BOUNDARY_ROWS;
        }
        merged->count = reduction ? cluster->group.count : merged->count;
        merged->reduction = reduction ? reduction : merged->reduction;
    }
    const ReductionShape *reduction = merged->reduction;
    for (int i = 0; i < trial->count; i++) {
        const int64_t count = trial->clusters[i]->group.count;
        if (count != merged->count &&
            !(reduction && !fgi_is_partial(reduction) && count == reduction->kept)) {
            return BOUNDARY_DOMAIN;
        }
        if (reduction && trial->clusters[i]->packs_bits) {
            return BOUNDARY_BITS;
        }
        const Sweep sweep = count == merged->count ? trial->clusters[i]->sweep : SWEEP_ANY;
        if (sweep && trial->merged.sweep && sweep != trial->merged.sweep) {
            return BOUNDARY_SWEEP;
        }
        trial->merged.sweep = sweep ? sweep : trial->merged.sweep;
        if (reduction && !reduction->last_reduced && trial->clusters[i]->between_products) {
            return BOUNDARY_OPAQUE;
        }
    }
    return BOUNDARY_NONE;
}

/* Whether the element that is read is the one that the merged kernel has at hand. */
static Boundary check_read(Merger *merger, const Trial *trial, const Read *read) {
    const Node *source = fgi_node(merger->partition->graph, read->source);
    const Group *merged = &trial->merged.group;
    if (merger->partition->cuts && merger->partition->cuts[read->source]) {
        return BOUNDARY_CUT;
    }
    if (source->op == OP_PACK_BITS) {
        return BOUNDARY_BITS;
    }
    if (fgi_ops[source->op].shape_rule == SHAPE_PARTIAL) {
        return BOUNDARY_ROWS;
    }
    if (read->in_step) {
        return BOUNDARY_NONE;
    }
    if (fgi_is_guard_flag(merger->partition->graph, source)) {
        return BOUNDARY_CHECK;
    }
    const bool own_result =
        merged->reduction && trial->clusters[0]->group.count == merged->count &&
        fgi_node_count(merger->partition->graph, source) == merged->reduction->kept &&
        read->offset == fgi_reduction_result(&merger->pool, merged->reduction,
                                             loop_element(merger, merged->count));
    return own_result ? BOUNDARY_NONE : BOUNDARY_INDEX;
}

/* Checks the trial, and fills in the merged cluster but for its reads, which go into `reads`. */
static Boundary judge(Merger *merger, Trial *trial, ReadList *reads) {
    Cluster *merged = &trial->merged;
    *merged = (Cluster){0};
    Boundary boundary = check_flags(merger, trial);
    boundary = boundary ? boundary : join_loops(merger, trial);
    for (int i = 0; i < trial->count && !boundary; i++) {
        const Cluster *cluster = trial->clusters[i];
        merged->nodes += cluster->nodes;
        merged->cost += cluster->cost;
        merged->literals += cluster->literals;
        merged->stores += cluster->stores;
        merged->reductions += cluster->reductions;
        merged->packs_bits |= cluster->packs_bits;
        merged->between_products |= cluster->between_products;
        merged->is_read |= cluster->is_read;
        merged->group.stitched |= cluster->group.stitched;
        merged->group.level = (int)fgi_max(merged->group.level, cluster->group.level);
        for (int j = 0; j < cluster->group.reads.count && !boundary; j++) {
            const Read *read = &cluster->group.reads.items[j];
            if (in_trial(trial, producer(merger, read->source))) {
                boundary = check_read(merger, trial, read);
                merged->group.stitched |= !read->in_step;
                merged->stores -= merger->readers[read->source] == 1;
            } else if (!has_read(reads, read)) {
                boundary = reads->count == reads->capacity ? BOUNDARY_SIZE : BOUNDARY_NONE;
                reads->items[boundary ? 0 : reads->count++] = *read;
            }
        }
    }
    const bool too_large = merged->nodes > MOST_NODES || merged->cost > MOST_COST ||
                           merged->stores + reads->count > MOST_STREAMS ||
                           merged->reductions > MOST_REDUCTIONS || merged->literals > MOST_LITERALS;
    return boundary ? boundary : too_large ? BOUNDARY_SIZE : BOUNDARY_NONE;
}

static Boundary try_merge(Merger *merger, Trial *trial) {
    Read room[MOST_STREAMS];
    ReadList reads = {room, 0, MOST_STREAMS};
    const Boundary boundary = judge(merger, trial, &reads);
    if (boundary) {
        return boundary;
    }
    Cluster *first = trial->clusters[0];
    for (int i = 0; i < first->group.reads.count; i++) {
        const NodeId source = first->group.reads.items[i].source;
        merger->readers[source] -= in_trial(trial, producer(merger, source));
    }
    Cluster *kept = trial->clusters[trial->count - 1];
    ReadList *list = &trial->merged.group.reads;
    *list = (ReadList){kept->group.reads.items, 0, kept->group.reads.capacity};
    for (int i = 0; i < reads.count; i++) {
        FGI_PUSH(merger->arena, *list, reads.items[i]);
    }
    trial->merged.merged_into = kept->merged_into;
    trial->merged.root = kept->root;
    for (int i = 0; i < trial->count; i++) {
        trial->clusters[i]->merged_into = trial->merged.merged_into;
    }
    *kept = trial->merged;
    return BOUNDARY_NONE;
}

/* ---- The sweep ---- */

/* Merges a root with the producers of the highest level and, where they fit too, with lower ones
 * that nothing else reads. Failing the first, it goes one level above them. */
static void join_producers(Merger *merger, Cluster *own) {
    ReadList *reads = &own->group.reads;
    int top = -1;
    for (int i = 0; i < reads->count; i++) {
        top = (int)fgi_max(top, level_of(merger, reads->items[i].source));
    }
    if (reads->count > MOST_ROOT_LOADS) {
        own->group.level = top + 1;
        for (int i = 0; i < reads->count; i++) {
            reads->items[i].boundary = BOUNDARY_SIZE;
        }
        return;
    }
    Trial trial = {.count = 1, .clusters = {own}};
    for (int i = 0; i < reads->count && top >= 0; i++) {
        Cluster *cluster = producer(merger, reads->items[i].source);
        if (level_of(merger, reads->items[i].source) == top && !in_trial(&trial, cluster)) {
            trial.clusters[trial.count++] = cluster;
        }
    }
    Read room[MOST_STREAMS];
    const Boundary boundary = judge(merger, &trial, &(ReadList){room, 0, MOST_STREAMS});
    trial.count = boundary ? 1 : trial.count;
    own->group.level = boundary || top < 0 ? top + 1 : top;
    for (int i = 0; i < reads->count; i++) {
        Read *read = &reads->items[i];
        Cluster *cluster = producer(merger, read->source);
        if (!cluster || in_trial(&trial, cluster)) {
            continue;
        }
        trial.clusters[trial.count++] = cluster;
        read->boundary = judge(merger, &trial, &(ReadList){room, 0, MOST_STREAMS});
        if (cluster->is_read && !read->boundary) {
            read->boundary = BOUNDARY_ORDER;
        }
        trial.count -= read->boundary != BOUNDARY_NONE;
    }
    if (trial.count > 1) {
        try_merge(merger, &trial);
    }
}

/* Whether a cluster may yet join a product's chain, which saves more than a shared read. */
static bool follows_product(const Merger *merger, const Cluster *cluster) {
    bool follows = false;
    for (int i = 0; merger->chains && i < cluster->group.reads.count; i++) {
        const Read *read = &cluster->group.reads.items[i];
        follows |= read->in_step && may_be_chained(merger, read->source);
    }
    return follows;
}

/* Merges with an independent cluster that reads a source in the same way, to read it once. */
static void try_sibling(Merger *merger, Cluster *own, Cluster *other, const Read *read) {
    const Cluster *lower = own->group.level < other->group.level ? own : other;
    const bool independent = own->group.level == other->group.level || !lower->is_read;
    const bool large = fgi_count(fgi_node(merger->partition->graph, read->source)->shape) != 1 ||
                       own->group.count == 1;
    const bool parts_chain = merger->partition->roots[read->source] != ROOT_MATMUL &&
                             (follows_product(merger, own) || follows_product(merger, other));
    if (own != other && independent && large && !parts_chain &&
        own->group.count == other->group.count && has_read(&other->group.reads, read)) {
        try_merge(merger, &(Trial){.count = 2, .clusters = {own, other}});
    }
}

static void join_sibling(Merger *merger, int number, const Read *read) {
    const LastReaders earlier = merger->last_readers[read->source];
    LastReaders latest = {{number + 1}};
    for (int i = 0, count = 1; i < REMEMBERED_READERS && earlier.clusters[i]; i++) {
        const int other = earlier.clusters[i] - 1;
        try_sibling(merger, find(merger, number), find(merger, other), read);
        if (find(merger, other) != find(merger, number) && count < REMEMBERED_READERS) {
            latest.clusters[count++] = other + 1;
        }
    }
    merger->last_readers[read->source] = latest;
}

static void place(Merger *merger, int number) {
    Cluster *own = &merger->clusters.items[number];
    const NodeId root = own->root;
    const size_t count = (size_t)own->group.reads.count;
    const Read *reads = fgi_copy(merger->arena, own->group.reads.items, count, sizeof *reads);
    join_producers(merger, own);
    for (size_t i = 0; i < count; i++) {
        Cluster *cluster = producer(merger, reads[i].source);
        if (cluster && cluster != find(merger, number)) {
            cluster->is_read = true;
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (producer(merger, reads[i].source) != find(merger, number)) {
            join_sibling(merger, number, &reads[i]);
        }
    }
    merger->levels[root] = (int)fgi_max(merger->levels[root], find(merger, number)->group.level);
}

static void mark_result(Merger *merger, NodeId value) {
    const NodeId id = fgi_behind_views(merger->partition->graph, value);
    merger->readers[id]++;
    merger->partition->stored[id] = merger->partition->roots[id] != ROOT_NONE;
}

static void collect_groups(Arena *arena, Merger *merger) {
    Partition *partition = merger->partition;
    int *numbers = FGI_NEW(merger->arena, int, merger->clusters.count); /* of groups, plus 1 */
    for (int i = 0; i < merger->clusters.count; i++) {
        const Cluster *cluster = find(merger, i);
        if (!numbers[cluster->merged_into]) {
            FGI_PUSH(arena, partition->groups, cluster->group);
            numbers[cluster->merged_into] = partition->groups.count;
            for (int j = 0; j < cluster->group.reads.count; j++) {
                const NodeId source = cluster->group.reads.items[j].source;
                partition->stored[source] = partition->roots[source] != ROOT_NONE;
            }
        }
        /* A cluster that others were merged into keeps its own root. */
        const NodeId root = merger->clusters.items[i].root;
        const int group = numbers[cluster->merged_into] - 1;
        FGI_PUSH(arena, partition->groups.items[group].members, root);
        if (cluster->group.piece <= 0) {
            partition->group_of[root] = group;
        }
    }
}

void fgi_merge_roots(Arena *arena, Partition *partition, const PassContext *context) {
    const Graph *graph = partition->graph;
    const int count = graph->nodes.count;
    Merger merger = {.arena = arena,
                     .partition = partition,
                     .context = context,
                     .chains = context->costs.chains,
                     .pool = {.arena = arena, .sizes = graph->sizes},
                     .readers = FGI_NEW(arena, int, count),
                     .last_readers = FGI_NEW(arena, LastReaders, count),
                     .levels = FGI_NEW(arena, int, count),
                     .walked_by = FGI_NEW(arena, NodeId, count),
                     .walked_at = FGI_NEW(arena, const Index *, count)};
    partition->group_of = FGI_NEW(arena, int, count);
    partition->stored = FGI_NEW(arena, bool, count);
    for (int i = 0; i < graph->outputs.count; i++) {
        mark_result(&merger, graph->outputs.items[i]);
    }
    for (int i = 0; i < graph->assigns.count; i++) {
        mark_result(&merger, graph->assigns.items[i].value);
    }
    fgi_add_clusters(&merger);
    for (int number = 0; number < merger.clusters.count; number++) {
        place(&merger, number);
    }
    collect_groups(arena, &merger);
}
