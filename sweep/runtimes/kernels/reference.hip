// The exact value of each output, in float64. It follows arithmetic.hip, and uses its views.

enum { NO_ACTIVATION, RELU, GELU, SWISH, SIGMOID, CLAMP, DGELU, DRELU };

// This is op(A), or the transpose of op(B). Each of its scales, if any, serves width x depth values.
struct Multiplicand {
  View values, scales;
  i64 width, depth, is_conjugated, rows;
  // For B in an MoE layer, as in `Gather` of arithmetic.py. `rows` is then the most of one expert.
  i64 per_column;
  const int *columns, *starts;
  const float* weights;
};

DEVICE i64 rows_of(const Multiplicand& b, i64 batch) {
  return b.columns ? b.starts[batch + 1] - b.starts[batch] : b.rows;
}

// D's columns are numbered through all matrices of its batch.
DEVICE i64 column_of_d(const Multiplicand& b, i64 batch, i64 row) {
  return b.columns ? b.columns[b.starts[batch] + row] : batch * b.rows + row;
}

// No values stand for a factor of 1, and a step of 0 for a scalar.
struct Scale {
  const float* values;
  i64 step;
};

struct Number {
  double real, imag;
};

// A view of no rows stands for an absent C, bias or E. Only a derivative reads E.
struct Epilogue {
  View c, bias, e;
  Scale scale_a, scale_b, scale_c, scale_d, alpha_vector;
  Number alpha, beta;
  double clamp_low, clamp_high;
  i64 activation;
};

// There is no maths library without headers. Good to about 1e-13 within the clamp.
DEVICE double exponential(double x) {
  x = x < -700 ? -700 : x > 700 ? 700 : x;
  int halvings = int(x * 1.4426950408889634);
  double rest = x - halvings * 0.6931471805599453, sum = 1;
#pragma unroll 1
  for (int term = 16; term > 0; --term) sum = 1 + sum * rest / term;
  return sum * power_of_two(halvings);
}

DEVICE double activate(double x, double e, const Epilogue& epilogue) {
  i64 activation = epilogue.activation;
  if (activation == NO_ACTIVATION) return x;
  if (activation == RELU) return larger(x, 0);
  if (activation == CLAMP) return clamp(x, epilogue.clamp_low, epilogue.clamp_high);
  if (activation == DRELU) return e > 0 ? x : 0;
  // GELU in the tanh form, which both vendors use, written as a sigmoid.
  const double linear = 1.5957691216057308, cubic = 0.044715 * linear;
  double at = activation == DGELU ? e : x;
  bool is_gelu = activation == GELU || activation == DGELU;
  double gate = 1 / (1 + exponential(is_gelu ? -at * (linear + cubic * at * at) : -at));
  if (activation == DGELU) return x * gate * (1 + e * (1 - gate) * (linear + 3 * cubic * e * e));
  return activation == SIGMOID ? gate : x * gate;
}

DEVICE double factor(const Scale& scale, i64 index) {
  return scale.values ? scale.values[index * scale.step] : 1;
}

DEVICE double part_of_product(Number x, Number y, int part) {
  return part ? x.real * y.imag + x.imag * y.real : x.real * y.real - x.imag * y.imag;
}

// One part of an element of D, from that element of op(A) op(B).
DEVICE double finish(Number sum, const Epilogue& with, i64 batch, i64 row, i64 col, int part) {
  Number c = {element(with.c, batch, row, col, 0), element(with.c, batch, row, col, 1)};
  double scales = factor(with.alpha_vector, row) * factor(with.scale_a, row) * factor(with.scale_b, col);
  double value = scales * part_of_product(with.alpha, sum, part) +
                 factor(with.scale_c, 0) * part_of_product(with.beta, c, part) +
                 element(with.bias, 0, row, 0, part);
  return factor(with.scale_d, 0) * activate(value, element(with.e, batch, row, col, 0), with);
}

enum { TILE = 64, DEPTH = 16, SIDE = 16, PER_THREAD = TILE / SIDE };
typedef double Tile[DEPTH][TILE + 1];

// Copies TILE rows by DEPTH columns, with neighbouring threads reading neighbouring memory.
template <int PARTS>
DEVICE void stage(Tile* tiles, const Multiplicand& from, i64 batch, i64 row0, i64 col0) {
  const View& view = from.values;
#pragma unroll 1
  for (int i = thread_id(); i < TILE * DEPTH; i += THREADS) {
    int row = view.row_step == 1 ? i % TILE : i / DEPTH;
    int col = view.row_step == 1 ? i / TILE : i % DEPTH;
    i64 source = row0 + row;
    double scale = 1;
    if (PARTS == 1 && from.columns) {
      i64 column = column_of_d(from, batch, source < rows_of(from, batch) ? source : 0);
      source = column / from.per_column;
      if (from.weights) scale = from.weights[column];
    }
    if (PARTS == 1 && from.depth) {
      scale *= element(from.scales, batch, source / from.width, (col0 + col) / from.depth, 0);
    }
    for (int part = 0; part < PARTS; ++part) {
      double value = scale * element(view, batch, source, col0 + col, part);
      tiles[part][col][row] = part && from.is_conjugated ? -value : value;
    }
  }
}

// `a` is M x K and `b` N x K. Each has a tile for each part.
template <int PARTS>
DEVICE void multiply(i64 blocks, const Multiplicand& a, const Multiplicand& b,
                     const Epilogue& epilogue, double* result, Tile* a_tiles, Tile* b_tiles) {
  i64 m = a.rows;
  i64 row_tiles = (m + TILE - 1) / TILE, col_tiles = (b.rows + TILE - 1) / TILE;
  int x = thread_id() % SIDE, y = thread_id() / SIDE;
  for (i64 tile = block_id(); tile < row_tiles * col_tiles * a.values.batch; tile += blocks) {
    i64 row0 = tile % row_tiles * TILE, col0 = tile / row_tiles % col_tiles * TILE;
    i64 batch = tile / row_tiles / col_tiles, n = rows_of(b, batch);
    if (col0 >= n) continue;
    double sums[PER_THREAD][PER_THREAD][PARTS] = {};
    for (i64 k0 = 0; k0 < a.values.cols; k0 += DEPTH) {
      stage<PARTS>(a_tiles, a, batch, row0, k0);
      stage<PARTS>(b_tiles, b, batch, col0, k0);
      barrier();
#pragma unroll 2
      for (int k = 0; k < DEPTH; ++k)
#pragma unroll
        for (int i = 0; i < PER_THREAD; ++i)
#pragma unroll
          for (int j = 0; j < PER_THREAD; ++j)
#pragma unroll
            for (int pair = 0; pair < PARTS * PARTS; ++pair) {
              int p = pair / PARTS, q = pair % PARTS;
              double left = a_tiles[p][k][x + i * SIDE], right = b_tiles[q][k][y + j * SIDE];
              sums[i][j][p ^ q] += (p & q ? -left : left) * right;
            }
      barrier();
    }
    // The sums go through memory, so that the long epilogue is compiled once and not unrolled.
#pragma unroll
    for (int i = 0; i < PER_THREAD * PER_THREAD * PARTS; ++i) {
      int part = i % PARTS, down = i / PARTS % PER_THREAD, across = i / PARTS / PER_THREAD;
      i64 row = row0 + x + down * SIDE, col = col0 + y + across * SIDE;
      if (row >= m || col >= n) continue;
      result[(column_of_d(b, batch, col) * m + row) * PARTS + part] = sums[down][across][part];
    }
    for (i64 col = col0 + y; col < n && col < col0 + TILE; col += SIDE) {
      for (i64 row = row0 + x; row < m && row < row0 + TILE; row += SIDE) {
        double* parts = result + (column_of_d(b, batch, col) * m + row) * PARTS;
        Number sum = {parts[0], PARTS == 2 ? parts[PARTS - 1] : 0};
#pragma unroll 1
        for (int part = 0; part < PARTS; ++part) parts[part] = finish(sum, epilogue, batch, row, col, part);
      }
    }
  }
}

KERNEL(THREADS) reference(i64 blocks, Multiplicand a, Multiplicand b, Epilogue epilogue, double* result) {
  SHARED Tile a_tiles[1], b_tiles[1];
  multiply<1>(blocks, a, b, epilogue, result, a_tiles, b_tiles);
}

KERNEL(THREADS) complex_reference(i64 blocks, Multiplicand a, Multiplicand b, Epilogue epilogue,
                                  double* result) {
  SHARED Tile a_tiles[2], b_tiles[2];
  multiply<2>(blocks, a, b, epilogue, result, a_tiles, b_tiles);
}

KERNEL(THREADS) sum_rows(i64 blocks, View view, double* sums) {
  FOR_EACH(index, view.rows * view.batch) {
    double sum = 0;
#pragma unroll 1
    for (i64 col = 0; col < view.cols; ++col) sum += element(view, index / view.rows, index % view.rows, col, 0);
    sums[index] = sum;
  }
}

// The result starts as zero. Positive doubles order as their bits do.
KERNEL(THREADS) largest(i64 blocks, const double* values, i64 count, u64* result) {
  double most = 0;
  FOR_EACH(index, count) most = larger(most, magnitude(values[index]));
  atomic_max(result, bits_from_double(most));
}
