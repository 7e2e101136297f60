/* The handlers that move elements to and from memory, and that repeat them. */

static inline Word *row_of(const View *view, int64_t row) {
    return (Word *)(view->first + row * view->pitch);
}

HANDLER(load) {
    const int64_t whole = columns & -LANES;
    const vbool rest = fg_first_lanes((u64)(columns - whole));
    for (int64_t row = 0; row < rows; row++) {
        const Word *from = row_of(a, row);
        Word *to = row_of(result, row);
        for (int64_t at = 0; at < whole; at += LANES) {
            fg_store(Unsigneds, to + at, fg_load(Unsigneds, from + at));
        }
        if (whole < columns) {
            fg_store(Unsigneds, to + whole, fg_load_where(Unsigneds, from + whole, rest));
        }
    }
}

HANDLER(load_where) {
    for (int64_t row = 0; row < rows; row++) {
        const Word *from = row_of(a, row);
        const Word *mask = row_of(b, row);
        Word *to = row_of(result, row);
        for (int64_t at = 0; at < columns; at += LANES) {
            const vbool wanted =
                fg_load(vbool, mask + at * b->step) & fg_first_lanes((u64)(columns - at));
            fg_store(Unsigneds, to + at,
                     fg_lane_bits(wanted) ? fg_load_where(Unsigneds, from + at, wanted)
                                          : (Unsigneds){0});
        }
    }
}

INLINE void store_rows(const View *result, const View *a, int64_t rows, int64_t columns,
                       bool streams) {
    const int64_t whole = columns & -LANES;
    const int64_t step = a->step * LANES;
    const vbool rest = fg_first_lanes((u64)(columns - whole));
    for (int64_t row = 0; row < rows; row++) {
        const Word *from = row_of(a, row);
        Word *to = row_of(result, row);
        for (int64_t at = 0; at < whole; at += LANES, from += step) {
            const Unsigneds value = fg_load(Unsigneds, from);
            if (streams) {
                fg_stream(Unsigneds, to + at, value);
            } else {
                fg_store(Unsigneds, to + at, value);
            }
        }
        if (whole < columns) {
            const Unsigneds value = fg_load(Unsigneds, from);
            fg_store_where(Unsigneds, to + whole, value, rest);
        }
    }
}

HANDLER(store) {
    store_rows(result, a, rows, columns, false);
}

HANDLER(stream) {
    store_rows(result, a, rows, columns, true);
}

HANDLER(spread) {
    (void)columns;
    const Word *from = (const Word *)a->first;
    char *to = result->first;
    for (int64_t row = 0; row < rows; row++) {
        fg_store(Unsigneds, to + row * WIDEST_VECTOR, fg_splat(Unsigneds, from[row]));
    }
}

HANDLER(ramp) {
    const u64 step = *(const u64 *)b->first;
    const Unsigneds onward = fg_splat(Unsigneds, (Word)(step * LANES));
    const Unsigneds within = fg_striding(Unsigneds, 0, (Word)step);
    for (int64_t row = 0; row < rows; row++) {
        Unsigneds value = within + (Word)((const u64 *)a->first)[row * a->step];
        Word *to = row_of(result, row);
        for (int64_t at = 0; at < columns; at += LANES, value += onward) {
            fg_store(Unsigneds, to + at, value);
        }
    }
}

#define TRANSPOSE(...) fg_transpose(Word, __VA_ARGS__)

static void transpose(const View *tile, const void **columns, int64_t rows, int64_t column_count) {
    const Word **starts = (const Word **)columns;
    const u64 pitch = (u64)tile->pitch / sizeof(Word);
    TRANSPOSE(SIDES, tile->first, pitch, starts, (u64)rows, (u64)column_count);
}
