// The kernels that take their sizes as arguments, so that they are compiled once for a machine.
// Every kernel is given a row of 64-bit words, which it reads as a struct. No result depends on the number of threads.

#include "maths.hpp"

#if defined(__AVX512F__)
constexpr int VECTOR_BYTES = 64;
#elif defined(__AVX__)
constexpr int VECTOR_BYTES = 32;
#else
constexpr int VECTOR_BYTES = 16;
#endif

// ---- Matrix products ----
// The right factor is copied into panels two vectors wide. Six rows times one panel then keep 12 sums in registers.

template <class T> constexpr i64 LANES = VECTOR_BYTES / sizeof(T);
template <class T> constexpr i64 PANEL = 2 * LANES<T>;
// A block of DEPTH by WIDTH fits a core's second cache.
constexpr i64 ROWS = 6, DEPTH = 256, WIDTH = 256;

template <class T> struct Matrix {
    T* first;
    i64 row_stride, column_stride;
    T& operator()(i64 row, i64 column) const { return first[row * row_stride + column * column_stride]; }
    Matrix from(i64 row, i64 column) const { return {first ? &(*this)(row, column) : first, row_stride, column_stride}; }
};

template <class T> static void pack(Matrix<T> right, i64 depth, i64 columns, T* __restrict panel) {
    if (columns >= PANEL<T> && right.column_stride == 1) {
        for (i64 k = 0; k < depth; k++) __builtin_memcpy(panel + k * PANEL<T>, &right(k, 0), 2 * VECTOR_BYTES);
        return;
    }
    if (columns >= PANEL<T> && right.row_stride == 1 && depth % 4 == 0) {  // A layer's weights, turned by fours.
        typedef T Four __attribute__((vector_size(4 * sizeof(T)), aligned(sizeof(T)), may_alias));
        for (i64 j = 0; j < PANEL<T>; j += 4)
            for (i64 k = 0; k < depth; k += 4) {
                const auto column = [&](int i) { return (const Four*)&right(k, j + i); };
                const Four a = *column(0), b = *column(1), c = *column(2), d = *column(3);
#pragma GCC unroll 4
                for (int i = 0; i < 4; i++) *(Four*)&panel[(k + i) * PANEL<T> + j] = Four{a[i], b[i], c[i], d[i]};
            }
        return;
    }
    if (columns < PANEL<T>) __builtin_memset(panel, 0, depth * 2 * VECTOR_BYTES);
    for (i64 j = 0; j < smaller(columns, PANEL<T>); j++)
#pragma GCC unroll 4
        for (i64 k = 0; k < depth; k++) panel[k * PANEL<T> + j] = right(k, j);
}

// out = start + left × panel. Only `rows` and `columns` of the tile exist, and `start` may be null.
// With a STEP, all of it exists, and that is the known stride of `left`'s columns.
template <class T, int HEIGHT, int VECTORS, int STEP = 0>
static void tile(const Matrix<T>& left, const T* panel, i64 depth, const Matrix<T>& start, const Matrix<T>& out,
                 i64 rows, i64 columns) {
    typedef T Vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(T)), may_alias));
    Vector sums[HEIGHT][VECTORS] = {};
    const T* row[HEIGHT];
#pragma GCC unroll 6
    for (int i = 0; i < HEIGHT; i++) {
        row[i] = STEP == ROWS ? left.first + i : &left(STEP ? i : smaller<i64>(i, rows - 1), 0);
        __builtin_prefetch(&out(i + ROWS, 0), 1, 2);
    }
    const i64 step = STEP ? STEP : left.column_stride;
#pragma GCC unroll 4
    for (i64 k = 0, at = 0; k < depth; k++, at += step, panel += PANEL<T>)
#pragma GCC unroll 6
        for (int i = 0; i < HEIGHT; i++)
#pragma GCC unroll 2
            for (int v = 0; v < VECTORS; v++) sums[i][v] += row[i][at] * ((const Vector*)panel)[v];

    const bool whole = STEP || (rows == HEIGHT && columns >= VECTORS * LANES<T>);
    T ragged[HEIGHT][PANEL<T>];
    const Matrix<T> added = start, written = whole ? out : Matrix<T>{ragged[0], PANEL<T>, 1};
#pragma GCC unroll 6
    for (int i = 0; i < HEIGHT; i++)
#pragma GCC unroll 2
        for (int v = 0; v < VECTORS; v++)
            ((Vector*)&written(i, 0))[v] = whole && added.first ? sums[i][v] + ((Vector*)&added(i, 0))[v] : sums[i][v];
    if (!whole)
        for (i64 i = 0; i < rows; i++)
            for (i64 j = 0; j < smaller(columns, PANEL<T>); j++) out(i, j) = ragged[i][j] + (added.first ? added(i, j) : 0);
}

// Up to ROWS rows times all panels.
template <class T>
static void strip(Matrix<T> left, const T* panels, i64 depth, Matrix<T> start, Matrix<T> out, i64 rows, i64 columns) {
    rows = smaller(rows, ROWS);
    T gathered[DEPTH * ROWS];
    // A transposed factor's entries lie so far apart that they would evict one another from the first cache.
    if (left.row_stride == 1 && rows == ROWS && columns > PANEL<T> && depth <= DEPTH) {
        for (i64 k = 0; k < depth; k++) __builtin_memcpy(gathered + k * ROWS, &left(0, k), ROWS * sizeof(T));
        left = {gathered, 1, ROWS};
    }
    for (i64 j = 0; j < columns; j += PANEL<T>) {
        auto fitting = columns - j > LANES<T> ? (rows > 4 ? tile<T, 6, 2> : tile<T, 4, 2>) : tile<T, 6, 1>;
        if (rows == ROWS && columns - j >= PANEL<T>)
            fitting = left.first == gathered ? tile<T, 6, 2, ROWS> : left.column_stride == 1 ? tile<T, 6, 2, 1> : fitting;
        fitting(left, panels + j * depth, depth, start.from(0, j), out.from(0, j), rows, columns - j);
    }
}

// The columns of `start` and `out` must be adjacent.
template <class T> struct Product {
    Matrix<T> out, left, right, start;
    i64 rows, depth, columns, threads;
};

template <class T> static void multiply(const Product<T>& p) {
    alignas(64) static thread_local T room[DEPTH * WIDTH];
    T* const panels = room;
#pragma omp parallel num_threads(p.threads) if (p.threads > 1)
    for (i64 k = 0; k < p.depth; k += DEPTH)
        for (i64 j = 0; j < p.columns; j += WIDTH) {
            const i64 depth = smaller(p.depth - k, DEPTH), columns = smaller(p.columns - j, WIDTH);
#pragma omp for
            for (i64 at = 0; at < columns; at += PANEL<T>)
                pack(p.right.from(k, j + at), depth, columns - at, panels + at * depth);
#pragma omp for
            for (i64 i = 0; i < p.rows; i += ROWS)
                strip(p.left.from(i, k), panels, depth, (k ? p.out : p.start).from(i, j), p.out.from(i, j), p.rows - i, columns);
        }
}

// Of twin critics, each row's gradient follows only the lower one. The other's row is 0, and so is its product.
template <class T> static void multiply_rows_that_count(const Product<T>& p) {
    if (p.start.first || p.left.column_stride != 1 || p.depth < 8 * ROWS || p.columns < 8 * ROWS) return multiply(p);
    const auto counts = [&](i64 i) {
        i64 k = 0;
        while (k < p.depth && p.left(i, k) == 0) k++;
        return k < p.depth;
    };
    i64 sampled = 0;
    for (i64 i = 0; i < 16; i++) sampled += counts(i * p.rows / 16);
    constexpr i64 AT_ONCE = 80 * ROWS;
    T* const room = sampled < 14 ? (T*)__builtin_malloc(AT_ONCE * (p.depth + p.columns) * sizeof(T)) : nullptr;
    if (!room) return multiply(p);

    const Matrix<T> left = {room, p.depth, 1}, out = {room + AT_ONCE * p.depth, p.columns, 1};
    for (i64 i = 0, kept[AT_ONCE], count; i < p.rows;) {
        for (count = 0; i < p.rows && count < AT_ONCE; i++)
            if (counts(i)) kept[count] = i, __builtin_memcpy(&left(count++, 0), &p.left(i, 0), p.depth * sizeof(T));
            else __builtin_memset(&p.out(i, 0), 0, p.columns * sizeof(T));
        multiply<T>({out, left, p.right, p.start, count, p.depth, p.columns, p.threads});
        while (count--) __builtin_memcpy(&p.out(kept[count], 0), &out(count, 0), p.columns * sizeof(T));
    }
    __builtin_free(room);
}

// ---- Recurrent layers ----
// Arrays are (steps, rows, any). A step's products are too small to pay for packing, so weights are packed once.

template <class T> struct Recurrence {
    T *gates, *hidden, *cell;       // 4H of what backward needs; H of each state, with the first state in front
    T *weight, *bias, *input;       // (G, H), (G,), and the G that each input adds to the gates
    T *d_hidden, *d_input, *d_own;  // Gradients: of the outputs, of `input`, and of what the state adds to the gates
    T *panels, *carried;            // Room for the packed weights, and the (2, rows, H) gradients of the last state
    i64 steps, rows, size, lstm, threads;
};

template <class T> INLINE void lstm_forward(i64 H, T* g, const T* x, const T* cell, T* next_cell, T* next_hidden) {
#pragma omp simd
    for (i64 j = 0; j < 2 * H; j++) g[j] = sigmoid(g[j] + x[j]);
#pragma omp simd
    for (i64 j = 0; j < H; j++) {
        g[2 * H + j] = hyperbolic_tangent(g[2 * H + j] + x[2 * H + j]);
        g[3 * H + j] = sigmoid(g[3 * H + j] + x[3 * H + j]);
    }
#pragma omp simd
    for (i64 j = 0; j < H; j++) {
        next_cell[j] = g[H + j] * cell[j] + g[j] * g[2 * H + j];
        next_hidden[j] = g[3 * H + j] * hyperbolic_tangent(next_cell[j]);
    }
}

template <class T>
INLINE void lstm_backward(i64 H, const T* g, const T* cell, const T* next_cell, const T* d_out, T* d_h, T* d_c, T* d) {
#pragma omp simd
    for (i64 j = 0; j < H; j++) {
        const T write = g[j], keep = g[H + j], offered = g[2 * H + j], show = g[3 * H + j];
        const T shown = hyperbolic_tangent(next_cell[j]), dh = d_h[j] + d_out[j];
        const T dc = d_c[j] + dh * show * (1 - shown * shown);
        d[j] = dc * offered * write * (1 - write);
        d[H + j] = dc * cell[j] * keep * (1 - keep);
        d[2 * H + j] = dc * write * (1 - offered * offered);
        d[3 * H + j] = dh * shown * show * (1 - show);
        d_c[j] = dc * keep;
        d_h[j] = 0;
    }
}

template <class T> INLINE void gru_forward(i64 H, T* g, const T* x, const T* hidden, T* next_hidden) {
#pragma omp simd
    for (i64 j = 0; j < 2 * H; j++) g[j] = sigmoid(g[j] + x[j]);
#pragma omp simd
    for (i64 j = 0; j < H; j++) {
        const T offered = g[3 * H + j] = hyperbolic_tangent(x[2 * H + j] + g[j] * g[2 * H + j]);
        next_hidden[j] = offered + g[H + j] * (hidden[j] - offered);
    }
}

template <class T> INLINE void gru_backward(i64 H, const T* g, const T* hidden, const T* d_out, T* d_h, T* d, T* d_own) {
#pragma omp simd
    for (i64 j = 0; j < H; j++) {
        const T reset = g[j], keep = g[H + j], offered = g[3 * H + j], dh = d_h[j] + d_out[j];
        const T d_offered = dh * (1 - keep) * (1 - offered * offered);
        d[j] = d_own[j] = d_offered * g[2 * H + j] * reset * (1 - reset);
        d[H + j] = d_own[H + j] = dh * (hidden[j] - offered) * keep * (1 - keep);
        d[2 * H + j] = d_offered;
        d_own[2 * H + j] = d_offered * reset;
        d_h[j] = dh * keep;
    }
}

template <class T> static void remember(const Recurrence<T>& r) {
    const i64 H = r.size, G = (r.lstm ? 4 : 3) * H;
    for (i64 j = 0; j < G; j += PANEL<T>) pack<T>({r.weight + j * H, 1, H}, H, G - j, r.panels + j * H);
#pragma omp parallel num_threads(r.threads) if (r.threads > 1)
    for (i64 t = 0; t < r.steps; t++) {
#pragma omp for schedule(static) nowait
        for (i64 i = 0; i < r.rows; i += ROWS) {
            const i64 first = t * r.rows + i, rows = smaller(r.rows - i, ROWS);
            strip<T>({r.hidden + first * H, H, 1}, r.panels, H, {r.bias, 0, 1}, {r.gates + first * 4 * H, 4 * H, 1}, rows, G);
            for (i64 n = first, next = n + r.rows; n < first + rows; n++, next++) {
                T *g = r.gates + n * 4 * H, *x = r.input + n * G;
                if (r.lstm) lstm_forward(H, g, x, r.cell + n * H, r.cell + next * H, r.hidden + next * H);
                else gru_forward(H, g, x, r.hidden + n * H, r.hidden + next * H);
            }
        }
    }
}

template <class T> static void trace_back(const Recurrence<T>& r) {
    const i64 H = r.size, G = (r.lstm ? 4 : 3) * H;
    for (i64 j = 0; j < H; j += PANEL<T>) pack<T>({r.weight + j, H, 1}, G, H - j, r.panels + j * G);
#pragma omp parallel num_threads(r.threads) if (r.threads > 1)
    for (i64 t = r.steps - 1; t >= 0; t--) {
#pragma omp for schedule(static) nowait
        for (i64 i = 0; i < r.rows; i += ROWS) {
            const i64 first = t * r.rows + i, rows = smaller(r.rows - i, ROWS);
            for (i64 n = first, next = n + r.rows; n < first + rows; n++, next++) {
                T *g = r.gates + n * 4 * H, *d_out = r.d_hidden + n * H, *d_h = r.carried + (n - t * r.rows) * H;
                if (r.lstm) lstm_backward(H, g, r.cell + n * H, r.cell + next * H, d_out, d_h, d_h + r.rows * H, r.d_input + n * G);
                else gru_backward(H, g, r.hidden + n * H, d_out, d_h, r.d_input + n * G, r.d_own + n * G);
            }
            const Matrix<T> d_h = {r.carried + i * H, H, 1};
            strip<T>({r.d_own + first * G, G, 1}, r.panels, G, d_h, d_h, rows, H);
        }
    }
}

// ---- What Python calls. REAL is float or double. ----

struct Step {
    void (*kernel)(const void*);
    const void* arguments;
};

extern "C" {
void product(const Product<REAL>* p) { multiply_rows_that_count(*p); }
void recurrence(const Recurrence<REAL>* r) { remember(*r); }
void recurrence_backward(const Recurrence<REAL>* r) { trace_back(*r); }
void run(const Step* steps, i64 count) {
    for (i64 at = 0; at < count; at++) steps[at].kernel(steps[at].arguments);
}
}
