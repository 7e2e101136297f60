/* The state of merging roots into groups, which clusters.c and merge.c share. */
#ifndef FG_FUSION_MERGER_H
#define FG_FUSION_MERGER_H

#include "fusion/partition.h"

/* The earlier readers of a source that a new one is tried with. */
enum { REMEMBERED_READERS = 4 };

/* Each is 1 + a cluster's number, or 0; the latest comes first. */
typedef struct LastReaders {
    int clusters[REMEMBERED_READERS];
} LastReaders;

/* A group in the making; each root starts as one. */
typedef struct Cluster {
    int merged_into; /* itself, if it is still a group */
    NodeId root;
    Group group; /* `members` is filled at the end */
    int nodes;
    int cost;
    int literals;
    int stores;
    int reductions;
    bool packs_bits;
    Sweep sweep;
    bool between_products; /* it is to be one product's epilogue, and another's operand */
    bool is_read;          /* by another cluster */
} Cluster;

typedef struct Merger {
    Arena *arena;
    Partition *partition;
    const PassContext *context;
    bool chains;
    IndexPool pool;
    FGI_LIST(Cluster) clusters;
    int *readers; /* for each root: the reads from outside its cluster, and 1 if it is a result */
    LastReaders *last_readers; /* for each source */
    int *levels;               /* for each root: the highest level of a group that writes it */
    NodeId *walked_by;         /* for each node: 1 + the last cluster whose walk met it */
    const Index **walked_at;
    int computed_positions;
} Merger;

static inline bool may_be_chained(const Merger *merger, NodeId id) {
    const Partition *partition = merger->partition;
    return partition->roots[id] == ROOT_MATMUL &&
           (!partition->candidates || partition->candidates[id]);
}

static inline bool has_read(const ReadList *reads, const Read *read) {
    for (int i = 0; i < reads->count; i++) {
        if (reads->items[i].source == read->source && reads->items[i].offset == read->offset) {
            return true;
        }
    }
    return false;
}

static inline const Index *loop_element(Merger *merger, int64_t count) {
    return fgi_index_variable(&merger->pool, ATOM_AXIS, 0, count);
}

/* Gives each root a cluster of its own, with all that it reads (clusters.c). */
void fgi_add_clusters(Merger *merger);

#endif
