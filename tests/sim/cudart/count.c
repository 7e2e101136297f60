/* Counts sectors and bank conflicts. Lanes run one after another, so a warp's requests are put
 * back together: the Nth time each lane reaches a given load or store is one request. */
#include "execute.h"

#include <stdlib.h>

enum { SECTOR_BYTES = 32, BANK_COUNT = 32, BANK_BYTES = 4 };

typedef struct access_record {
    uintptr_t site;
    uintptr_t address;
    sim_allocation *allocation;
    size_t turn; /* its place in the log, then its number among the lane's visits to the site */
    unsigned lane;
    unsigned size;
    bool is_store;
} access_record;

static access_record *records;
static size_t record_count;
static size_t record_capacity;

void sim_count_access(sim_allocation *allocation, const void *address, size_t size, bool is_store,
                      const void *site) {
    records = sim_grow(records, record_count, &record_capacity, sizeof *records);
    records[record_count] = (access_record){
        .site = (uintptr_t)site,
        .address = (uintptr_t)address,
        .allocation = allocation,
        .turn = record_count,
        .lane = sim_current.place.thread % SIM_WARP_SIZE,
        .size = (unsigned)size,
        .is_store = is_store,
    };
    record_count++;
}

static int compare(uintptr_t a, uintptr_t b, int if_equal) {
    return a == b ? if_equal : a < b ? -1 : 1;
}

static int by_lane(const void *left, const void *right) {
    const access_record *a = left;
    const access_record *b = right;
    return compare(a->site, b->site, compare(a->lane, b->lane, compare(a->turn, b->turn, 0)));
}

static int by_request(const void *left, const void *right) {
    const access_record *a = left;
    const access_record *b = right;
    return compare(a->site, b->site, compare(a->turn, b->turn, compare(a->address, b->address, 0)));
}

/* How many aligned units of that size the accesses touch. They are sorted by address. */
static uint64_t count_units(const access_record *request, size_t count, size_t unit) {
    uint64_t units = 0;
    uintptr_t next = 0;
    for (size_t i = 0; i < count; i++) {
        uintptr_t first = request[i].address / unit;
        uintptr_t end = (request[i].address + request[i].size - 1) / unit + 1;
        if (end > next) {
            units += end - (first > next ? first : next);
            next = end;
        }
    }
    return units;
}

static void add_traffic(sim_accesses *total, const access_record *request, size_t count) {
    sim_traffic *traffic = request->is_store ? &total->stores : &total->loads;
    traffic->requests++;
    traffic->sectors += count_units(request, count, SECTOR_BYTES);
    traffic->bytes += count_units(request, count, 1);
}

/* Accesses of 8 and 16 bytes are served a half and a quarter of the warp at a time. Within such a
 * group, each further word in the busiest bank costs a pass. */
static void add_conflicts(const access_record *request, size_t count) {
    unsigned group_size = request->size > 8 ? 8 : request->size > 4 ? 16 : 32;
    sim.accesses.shared_requests++;
    for (unsigned group = 0; group < SIM_WARP_SIZE / group_size; group++) {
        unsigned words[BANK_COUNT] = {0};
        unsigned passes = 1;
        uintptr_t next = 0;
        for (size_t i = 0; i < count; i++) {
            if (request[i].lane / group_size != group) {
                continue;
            }
            uintptr_t first = request[i].address / BANK_BYTES;
            uintptr_t last = (request[i].address + request[i].size - 1) / BANK_BYTES;
            for (next = first > next ? first : next; next <= last; next++) {
                unsigned depth = ++words[next % BANK_COUNT];
                passes = depth > passes ? depth : passes;
            }
        }
        sim.accesses.bank_conflicts += passes - 1;
    }
}

static bool same_request(const access_record *a, const access_record *b) {
    return a->site == b->site && a->turn == b->turn && a->allocation == b->allocation;
}

void sim_count_warp(void) {
    if (record_count == 0) {
        return;
    }
    qsort(records, record_count, sizeof *records, by_lane);
    for (size_t i = 0; i < record_count; i++) {
        bool repeats = i > 0 && records[i].site == records[i - 1].site &&
                       records[i].lane == records[i - 1].lane;
        records[i].turn = repeats ? records[i - 1].turn + 1 : 0;
    }
    qsort(records, record_count, sizeof *records, by_request);
    for (size_t start = 0, end = 0; start < record_count; start = end) {
        const access_record *request = &records[start];
        while (end < record_count && same_request(request, &records[end])) {
            end++;
        }
        if (request->allocation == NULL) {
            add_conflicts(request, end - start);
        } else {
            add_traffic(&sim.accesses, request, end - start);
            add_traffic(&request->allocation->accesses, request, end - start);
        }
    }
    record_count = 0;
}
