/* The kernels of one element type. The file that includes this defines ELEMENT, VECTOR (its
 * vector), TYPED(name), UNROLLS (whether speed is worth longer code), TYPED(add_bias), and what
 * kernels.inc lists.
 */

#define LANES (VECTOR_BYTES / (int)sizeof(ELEMENT))
#define PANEL (LANES * PANEL_VECTORS)

INLINE VECTOR TYPED(load)(const ELEMENT *from) {
    VECTOR vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

INLINE void TYPED(store)(ELEMENT *to, VECTOR vector) {
    memcpy(to, &vector, sizeof vector);
}

/* Writes, or adds to, rows that end within a vector. */
FUNCTION __attribute__((noinline)) void TYPED(finish_ragged)(VECTOR sums[TILE_ROWS][PANEL_VECTORS],
                                                             ELEMENT *c, int64_t c_pitch, bool adds,
                                                             int rows, int64_t columns) {
    const int64_t whole = columns / LANES;
    for (int row = 0; row < rows; row++, c += c_pitch) {
        for (int64_t v = 0; v < whole; v++) {
            TYPED(store)
            (c + v * LANES, adds ? TYPED(load)(c + v * LANES) + sums[row][v] : sums[row][v]);
        }
        for (int64_t column = whole * LANES; column < columns; column++) {
            const ELEMENT sum = sums[row][whole][column - whole * LANES];
            c[column] = adds ? c[column] + sum : sum;
        }
    }
}

INLINE void TYPED(add_terms)(VECTOR sums[TILE_ROWS][PANEL_VECTORS], const ELEMENT *const *a,
                             int64_t at, const ELEMENT *b, int rows, int vectors) {
    VECTOR right[PANEL_VECTORS];
    UNROLLED(v, vectors) {
        right[v] = TYPED(load)(b + v * LANES);
    }
    UNROLLED(row, rows) {
        const VECTOR left = SPLAT(VECTOR, a[row][at]);
        UNROLLED(v, vectors) {
            sums[row][v] = TYPED(multiply_add)(left, right[v], sums[row][v]);
            SETTLE(sums[row][v]);
        }
    }
}

INLINE void TYPED(finish_tile)(VECTOR sums[TILE_ROWS][PANEL_VECTORS], ELEMENT *c, int64_t c_pitch,
                               bool adds, int64_t last_lanes, int rows, int vectors) {
    if (last_lanes < LANES) {
        VECTOR spilt[TILE_ROWS][PANEL_VECTORS];
        UNROLLED(row, rows) {
            UNROLLED(v, vectors) {
                spilt[row][v] = sums[row][v];
            }
        }
        TYPED(finish_ragged)(spilt, c, c_pitch, adds, rows, (vectors - 1) * LANES + last_lanes);
        return;
    }
    UNROLLED(row, rows) {
        FORGET(c);
        if (adds) {
            UNROLLED(v, vectors) {
                sums[row][v] = TYPED(load)(c + v * LANES) + sums[row][v];
            }
        }
        UNROLLED(v, vectors) {
            TYPED(store)(c + v * LANES, sums[row][v]);
        }
        c += c_pitch;
    }
}

/* Takes `pairs` pairs of groups of a whole tile by a packed panel, at the usual pace. Most time is
 * spent here, so it has few instructions besides the arithmetic, which counts where two threads
 * share a core. Near its end it fetches the tile's place in c. */
INLINE void TYPED(add_steadily)(VECTOR sums[TILE_ROWS][PANEL_VECTORS], const ELEMENT *const *a,
                                const int64_t *depths, const ELEMENT *b, Pacing *pacing,
                                const ELEMENT *c, int64_t c_pitch, int64_t pairs, bool listed) {
    enum { STEPS = 2 * GROUP, LINES = USUAL_PACE * PANEL_LINES };
    for (int64_t step = 0; pairs > 0; pairs--, step += STEPS, b += STEPS * PANEL) {
        FORGET(step);
        if (pairs <= TILE_ROWS) {
            UNROLLED(line, PANEL_LINES) {
                __builtin_prefetch((const void *)((uintptr_t)c + 64 * (uintptr_t)line));
            }
            c += pairs > 1 ? c_pitch : 0;
        }
        UNROLLED(i, STEPS) {
            if (i * LINES % STEPS < LINES) {
                fetch_line(pacing, i * LINES / STEPS % PANEL_LINES);
            }
            if (listed && PANEL_VECTORS == 4) {
                __builtin_prefetch(a[TILE_ROWS - 1] + depths[step + i + LISTED_AHEAD]);
            }
            TYPED(add_terms)
            (sums, a, listed ? depths[step + i] : step + i, b + i * PANEL, TILE_ROWS,
             PANEL_VECTORS);
        }
    }
}

/* Multiplies `count` tiles from row `top` on. The last four arguments are constants, so that the
 * sums stay in registers. */
INLINE void TYPED(multiply_tiles)(const PanelProduct *product, int64_t top, int64_t count,
                                  const Pacing *pacing, int rows, int vectors, bool listed,
                                  bool steady) {
    const int64_t a_pitch = product->a_pitch;
    const int64_t b_pitch = product->b_pitch;
    const int64_t c_pitch = product->c_pitch;
    const uint64_t depth = (uint64_t)product->depth;
    const bool unrolls = UNROLLS && (vectors == PANEL_VECTORS || rows == TILE_ROWS);
    Pacing own = *pacing;
    for (const int64_t bottom = top + count * rows; top < bottom; top += rows) {
        VECTOR sums[TILE_ROWS][PANEL_VECTORS] = {0};
        const ELEMENT *a[TILE_ROWS];
        const ELEMENT *first = (const ELEMENT *)product->a + (listed ? 0 : top * a_pitch);
        FORGET(first);
        UNROLLED(row, rows) {
            a[row] = first + (listed ? product->a_rows[top + row] : row * a_pitch);
        }
        const int64_t *depths = product->a_depths;
        int64_t step = 0;
        const ELEMENT *b = product->b;
        ELEMENT *c = (ELEMENT *)product->c + top * c_pitch;
        if (steady) {
            const int64_t pairs = (int64_t)depth / (2 * GROUP);
            TYPED(add_steadily)(sums, a, depths, b, &own, c, c_pitch, pairs, listed);
            step = pairs * 2 * GROUP;
            depths += listed ? step : 0;
            b += step * PANEL;
        }
        uint64_t groups = unrolls && !steady ? depth / GROUP : 0;
        uint64_t left = depth - (uint64_t)step - groups * GROUP;
        for (; groups > 0; groups--) {
            UNROLLED(i, GROUP) {
                /* A narrow tile is over too soon to fetch whole rows of a panel. */
                if (vectors == PANEL_VECTORS || i == 0) {
                    fetch_at_step(&own, groups, i);
                }
                if (listed && vectors == 4) {
                    __builtin_prefetch(a[rows - 1] + depths[LISTED_AHEAD]);
                }
                TYPED(add_terms)(sums, a, listed ? *depths++ : step++, b, rows, vectors);
                b += b_pitch;
            }
        }
        _Pragma("GCC unroll 1") for (; left > 0; left--, b += b_pitch) {
            if (!unrolls && (left * (uint64_t)own.pace) % (2 * GROUP) < (uint64_t)own.pace) {
                fetch_piece(&own);
            }
            TYPED(add_terms)(sums, a, listed ? *depths++ : step++, b, rows, vectors);
        }
        TYPED(add_bias)(sums, product, rows, vectors);
        TYPED(finish_tile)
        (sums, c, c_pitch, product->adds, product->columns - (vectors - 1) * LANES, rows, vectors);
    }
}

#define TILES_OF(rows, vectors)                                                                    \
    case (rows)*8 + (vectors):                                                                     \
        if ((rows) <= TILE_ROWS && (vectors) <= PANEL_VECTORS) {                                   \
            TYPED(multiply_tiles)                                                                  \
            (product, top, (rows) < TILE_ROWS ? 1 : count, pacing, rows, vectors, listed, false);  \
        }                                                                                          \
        break;
#define ALL_TILES_OF(rows) TILES_OF(rows, 1) TILES_OF(rows, 2) TILES_OF(rows, 3) TILES_OF(rows, 4)

INLINE void TYPED(multiply_any_tiles)(const PanelProduct *product, int64_t top, int64_t count,
                                      const Pacing *pacing, int64_t shape, bool listed) {
    switch (shape) {
        ALL_TILES_OF(1)
        ALL_TILES_OF(2)
        ALL_TILES_OF(3)
        ALL_TILES_OF(4)
        ALL_TILES_OF(5)
        ALL_TILES_OF(6)
    default:
        break;
    }
}

FUNCTION __attribute__((noinline)) void TYPED(multiply_strided)(const PanelProduct *product,
                                                                int64_t top, int64_t count,
                                                                const Pacing *pacing,
                                                                int64_t shape) {
    TYPED(multiply_any_tiles)(product, top, count, pacing, shape, false);
}

FUNCTION __attribute__((noinline)) void TYPED(multiply_listed)(const PanelProduct *product,
                                                               int64_t top, int64_t count,
                                                               const Pacing *pacing,
                                                               int64_t shape) {
    TYPED(multiply_any_tiles)(product, top, count, pacing, shape, true);
}

FUNCTION __attribute__((noinline)) void TYPED(multiply_steadily)(const PanelProduct *product,
                                                                 int64_t top, int64_t count,
                                                                 const Pacing *pacing) {
    if (product->a_rows) {
        TYPED(multiply_tiles)(product, top, count, pacing, TILE_ROWS, PANEL_VECTORS, true, true);
    } else {
        TYPED(multiply_tiles)(product, top, count, pacing, TILE_ROWS, PANEL_VECTORS, false, true);
    }
}

FUNCTION void TYPED(multiply)(const PanelProduct *product) {
    const int64_t vectors = (product->columns + LANES - 1) / LANES;
    const int64_t groups = product->depth / GROUP;
    const int64_t tiles = (product->rows + TILE_ROWS - 1) / TILE_ROWS;
    int urgent = USUAL_PACE;
    while (urgent < QUICKEST_PACE &&
           tiles * (groups * urgent / 2) < product->fetches->rows * product->fetches->bands) {
        urgent *= 2;
    }
    Fetch *fetch = product->fetches;
    Fetch *const none = fetch + (groups > 1 ? product->fetch_count : 0);
    for (int64_t top = 0; top < product->rows;) {
        const int64_t left = product->rows - top;
        /* The last two tiles are of one height, as a low one is slow. */
        const int64_t rows = left >= 2 * TILE_ROWS ? TILE_ROWS
                             : left > TILE_ROWS    ? (left + 1) / 2
                                                   : left;
        int64_t count = left < 2 * TILE_ROWS ? 1 : left / TILE_ROWS - (left % TILE_ROWS != 0);
        while (fetch < none && fetch->bands == 0) {
            fetch++;
        }
        const int pace = fetch == product->fetches ? urgent : USUAL_PACE;
        const Pacing pacing = fetch < none ? take_pieces(fetch, pace, groups, &count)
                                           : (Pacing){.next = (uintptr_t)product};
        if (UNROLLS && rows == TILE_ROWS && vectors == PANEL_VECTORS && product->b_pitch == PANEL &&
            pacing.pace <= USUAL_PACE) {
            TYPED(multiply_steadily)(product, top, count, &pacing);
        } else {
            (product->a_rows ? TYPED(multiply_listed) : TYPED(multiply_strided))(
                product, top, count, &pacing, rows * 8 + vectors);
        }
        top += count * rows;
    }
}

FUNCTION void TYPED(pack)(const Move *move) {
    const int64_t whole = move->columns / PANEL;
    const int64_t rest = move->columns % PANEL;
    const int64_t to_pitch = move->to_pitch;
    for (int64_t row = 0; row < move->rows; row++) {
        const ELEMENT *from = (const ELEMENT *)move->from + row * move->from_pitch;
        ELEMENT *to = (ELEMENT *)move->to + row * PANEL;
        for (int64_t panel = 0; panel < whole; panel++, from += PANEL, to += to_pitch) {
            UNROLLED(v, PANEL_VECTORS) {
                TYPED(store)(to + v * LANES, TYPED(load)(from + v * LANES));
            }
        }
        if (rest) {
            TYPED(store)(to + (rest - 1) / LANES * LANES, (VECTOR){0});
            memcpy(to, from, (size_t)rest * sizeof *to);
        }
    }
}

/* The elements in 16 bytes. */
#define SIDE (16 / (int)sizeof(ELEMENT))

/* Transposes a vector's worth of rows by SIDE columns, as squares that each fill 16 bytes. */
INLINE void TYPED(transpose_squares)(ELEMENT *to, int64_t to_pitch, const ELEMENT *from,
                                     int64_t from_pitch) {
    VECTOR lines[SIDE];
    VECTOR zipped[SIDE];
    UNROLLED(i, SIDE) {
        lines[i] = (VECTOR)join_pieces((const float *)(from + i * from_pitch), 4 * from_pitch);
    }
    UNROLLED(round, SIDE / 2) {
        UNROLLED(i, SIDE / 2) {
            zipped[2 * i] = TYPED(zip_low)(lines[i], lines[i + SIDE / 2]);
            zipped[2 * i + 1] = TYPED(zip_high)(lines[i], lines[i + SIDE / 2]);
        }
        UNROLLED(i, SIDE) {
            lines[i] = zipped[i];
        }
    }
    UNROLLED(i, SIDE) {
        TYPED(store)(to + i * to_pitch, lines[i]);
    }
}

/* Each row of the result is filled up to whole vectors with zeros. */
FUNCTION void TYPED(transpose)(const Move *move) {
    const int64_t to_pitch = move->to_pitch;
    const int64_t from_pitch = move->from_pitch;
    const int64_t columns = move->columns;
    for (int64_t top = 0; top < move->rows; top += LANES) {
        const ELEMENT *from = (const ELEMENT *)move->from + top * from_pitch;
        ELEMENT *to = (ELEMENT *)move->to + top;
        const int64_t rows = move->rows - top < LANES ? move->rows - top : LANES;
        int64_t column = 0;
        for (; rows == LANES && column + SIDE <= columns; column += SIDE) {
            TYPED(transpose_squares)(to + column * to_pitch, to_pitch, from + column, from_pitch);
        }
        for (; column < columns; column++) {
            TYPED(store)(to + column * to_pitch, (VECTOR){0});
            for (int64_t row = 0; row < rows; row++) {
                to[column * to_pitch + row] = from[row * from_pitch + column];
            }
        }
    }
}

#undef LANES
#undef PANEL
#undef SIDE
#undef ELEMENT
#undef VECTOR
#undef TYPED
#undef UNROLLS
