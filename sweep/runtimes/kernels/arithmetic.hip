// Filling, the reference product and the comparison. Small floats are decoded bit by bit, so that
// one build serves every type and shares no conversion with the kernels that it judges.
// The structs are mirrored in gpu_arithmetic.py.

enum { THREADS = 256 };
enum { NAN_AT_TOP_EXPONENT, NAN_AT_ALL_ONES, NAN_AT_NEGATIVE_ZERO };
enum { NO_ACTIVATION, RELU, GELU };

struct Format {
  int bytes, exponent_bits, mantissa_bits, bias, nan_rule;
};

// Steps count elements. A transpose swaps two of them, and a broadcast has one of 0.
struct View {
  u8* data;
  i64 rows, cols, batch, row_step, col_step, batch_step;
  Format format;
};

struct Findings {
  u64 unwritten, not_finite, inaccurate, first_bad_inverted, worst_error_bits, stray_bytes;
};

DEVICE double double_from_bits(u64 bits) {
  union { u64 bits; double value; } pun;
  pun.bits = bits;
  return pun.value;
}

DEVICE u64 bits_from_double(double value) {
  union { u64 bits; double value; } pun;
  pun.value = value;
  return pun.bits;
}

DEVICE double power_of_two(int exponent) { return double_from_bits(u64(exponent + 1023) << 52); }
DEVICE double magnitude(double value) { return value < 0 ? -value : value; }
DEVICE u64 low_bits(int count) { return count < 64 ? (1ull << count) - 1 : ~0ull; }
DEVICE u64 repeated(u32 byte, int bytes) { return 0x0101010101010101ull * byte & low_bits(8 * bytes); }

DEVICE u64 load_bits(const View& view, i64 offset) {
  switch (view.format.bytes) {
    case 1: return view.data[offset];
    case 2: return ((u16*)view.data)[offset];
    case 4: return ((u32*)view.data)[offset];
    default: return ((u64*)view.data)[offset];
  }
}

DEVICE void store_bits(const View& view, i64 offset, u64 bits) {
  switch (view.format.bytes) {
    case 1: view.data[offset] = u8(bits); break;
    case 2: ((u16*)view.data)[offset] = u16(bits); break;
    case 4: ((u32*)view.data)[offset] = u32(bits); break;
    default: ((u64*)view.data)[offset] = bits;
  }
}

DEVICE bool is_finite(u64 bits, const Format& format) {
  u64 unsigned_mask = low_bits(format.exponent_bits + format.mantissa_bits);
  if (format.nan_rule == NAN_AT_NEGATIVE_ZERO) return bits != unsigned_mask + 1;
  if (format.nan_rule == NAN_AT_ALL_ONES) return (bits & unsigned_mask) != unsigned_mask;
  return (bits & unsigned_mask) >> format.mantissa_bits != low_bits(format.exponent_bits);
}

// For finite values only.
DEVICE double decode(u64 bits, const Format& format) {
  if (format.bytes == 8) return double_from_bits(bits);
  u32 word = u32(bits), one = 1u << format.mantissa_bits, mantissa = word & (one - 1);
  int exponent = (word >> format.mantissa_bits) & ((1u << format.exponent_bits) - 1);
  double value = double(exponent ? mantissa + one : mantissa) *
                 power_of_two((exponent ? exponent : 1) - format.bias - format.mantissa_bits);
  return word >> (format.exponent_bits + format.mantissa_bits) ? -value : value;
}

// Rounds toward zero, and makes subnormals zero. The value must be in the format's range.
DEVICE u64 encode(double value, const Format& format) {
  u64 bits = bits_from_double(value);
  i64 exponent = i64(bits >> 52 & 0x7ff) - 1023 + format.bias;
  if (exponent <= 0) return 0;
  u64 sign_and_exponent = (bits >> 63) << format.exponent_bits | u64(exponent);
  return sign_and_exponent << format.mantissa_bits |
         (bits & low_bits(52)) >> (52 - format.mantissa_bits);
}

DEVICE i64 offset_of(const View& view, i64 batch, i64 row, i64 col) {
  return batch * view.batch_step + row * view.row_step + col * view.col_step;
}

DEVICE i64 offset_of_packed_index(const View& view, i64 index) {
  if (view.col_step == view.rows && view.batch_step == view.rows * view.cols) return index;
  i64 column = index / view.rows;
  return offset_of(view, column / view.cols, index % view.rows, column % view.cols);
}

// Zero outside the matrix, so that edge tiles need no code of their own.
DEVICE double element(const View& view, i64 batch, i64 row, i64 col) {
  if (row >= view.rows || col >= view.cols) return 0;
  return decode(load_bits(view, offset_of(view, batch, row, col)), view.format);
}

// The SplitMix64 finaliser.
DEVICE u64 scramble(u64 x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ull;
  x = (x ^ x >> 27) * 0x94d049bb133111ebull;
  return x ^ x >> 31;
}

#define FOR_EACH(index, count) \
  for (i64 index = i64(block_id()) * THREADS + thread_id(); index < (count); index += blocks * THREADS)

KERNEL(THREADS) fill(i64 blocks, View view, i64 count, double amplitude, u64 seed) {
  FOR_EACH(index, count) {
    u64 random = scramble(scramble(seed) + u64(index) * 0x9e3779b97f4a7c15ull);
    store_bits(view, index, encode(double(i64(random)) * power_of_two(-63) * amplitude, view.format));
  }
}

KERNEL(THREADS) poison(i64 blocks, View view, u32 byte) {
  FOR_EACH(index, view.rows * view.cols * view.batch) {
    store_bits(view, offset_of_packed_index(view, index), repeated(byte, view.format.bytes));
  }
}

KERNEL(THREADS) compare(i64 blocks, View view, const double* reference, double absolute,
                        double relative, u32 poison_byte, u32 guard_byte, Findings* findings) {
  u64 unwritten = 0, not_finite = 0, inaccurate = 0, first_bad_inverted = 0;
  double worst = 0;
  FOR_EACH(index, view.rows * view.cols * view.batch) {
    i64 offset = offset_of_packed_index(view, index);
    u64 bits = load_bits(view, offset);
    store_bits(view, offset, repeated(guard_byte, view.format.bytes));
    if (bits == repeated(poison_byte, view.format.bytes)) {
      ++unwritten;
    } else if (!is_finite(bits, view.format)) {
      ++not_finite;
    } else {
      double error = magnitude(decode(bits, view.format) - reference[index]);
      double allowed = absolute + relative * magnitude(reference[index]);
      if (error > worst * allowed) worst = error / allowed;
      if (error <= allowed) continue;
      ++inaccurate;
    }
    if (!first_bad_inverted) first_bad_inverted = ~u64(index);
  }
  if (unwritten) atomic_add(&findings->unwritten, unwritten);
  if (not_finite) atomic_add(&findings->not_finite, not_finite);
  if (inaccurate) atomic_add(&findings->inaccurate, inaccurate);
  if (first_bad_inverted) atomic_max(&findings->first_bad_inverted, first_bad_inverted);
  // Positive doubles order as their bits do. Looking first spares nearly every atomic.
  if (bits_from_double(worst) > *(volatile u64*)&findings->worst_error_bits) {
    atomic_max(&findings->worst_error_bits, bits_from_double(worst));
  }
}

KERNEL(THREADS) count_strays(i64 blocks, const u64* words, i64 count, u32 guard_byte,
                             Findings* findings) {
  u64 strays = 0;
  FOR_EACH(index, count) {
    for (u64 changed = words[index] ^ repeated(guard_byte, 8); changed; changed >>= 8) {
      strays += (changed & 0xff) != 0;
    }
  }
  if (strays) atomic_add(&findings->stray_bytes, strays);
}

KERNEL(THREADS) checksum(i64 blocks, const u64* words, i64 count, u64* sum_per_thread) {
  u64 sum = 0;
  FOR_EACH(index, count) sum += scramble(words[index] + u64(index));
  atomic_add(&sum_per_thread[thread_id()], sum);
}

// There is no maths library without headers. Good to about 1e-13 within the clamp.
DEVICE double exponential(double x) {
  x = x < -700 ? -700 : x > 700 ? 700 : x;
  int halvings = int(x * 1.4426950408889634);
  double rest = x - halvings * 0.6931471805599453, sum = 1;
  for (int term = 16; term > 0; --term) sum = 1 + sum * rest / term;
  return sum * power_of_two(halvings);
}

DEVICE double activate(double x, int activation) {
  if (activation == RELU) return x > 0 ? x : 0;
  // The tanh form, which both vendors use, written as a sigmoid.
  if (activation == GELU) return x / (1 + exponential(-1.5957691216057308 * (x + 0.044715 * x * x * x)));
  return x;
}

enum { TILE = 64, DEPTH = 16, SIDE = 16, PER_THREAD = TILE / SIDE };

// Copies TILE rows by DEPTH columns, with neighbouring threads reading neighbouring memory.
DEVICE void stage(double (*tile)[TILE + 1], const View& view, i64 batch, i64 row0, i64 col0) {
  for (int i = thread_id(); i < TILE * DEPTH; i += THREADS) {
    int row = view.row_step == 1 ? i % TILE : i / DEPTH;
    int col = view.row_step == 1 ? i / TILE : i % DEPTH;
    tile[col][row] = element(view, batch, row0 + row, col0 + col);
  }
}

// `a` is M x K and `b_transposed` N x K. A view of no rows stands for an absent C or bias.
KERNEL(THREADS) reference(i64 blocks, View a, View b_transposed, View c, View bias, double alpha,
                          double beta, int activation, double* result) {
  SHARED double a_tile[DEPTH][TILE + 1], b_tile[DEPTH][TILE + 1];
  i64 m = a.rows, n = b_transposed.rows;
  i64 row_tiles = (m + TILE - 1) / TILE, col_tiles = (n + TILE - 1) / TILE;
  int x = thread_id() % SIDE, y = thread_id() / SIDE;
  for (i64 tile = block_id(); tile < row_tiles * col_tiles * a.batch; tile += blocks) {
    i64 row0 = tile % row_tiles * TILE, col0 = tile / row_tiles % col_tiles * TILE;
    i64 batch = tile / row_tiles / col_tiles;
    double sums[PER_THREAD][PER_THREAD] = {};
    for (i64 k0 = 0; k0 < a.cols; k0 += DEPTH) {
      stage(a_tile, a, batch, row0, k0);
      stage(b_tile, b_transposed, batch, col0, k0);
      barrier();
      for (int k = 0; k < DEPTH; ++k)
        for (int i = 0; i < PER_THREAD; ++i)
          for (int j = 0; j < PER_THREAD; ++j)
            sums[i][j] += a_tile[k][x + i * SIDE] * b_tile[k][y + j * SIDE];
      barrier();
    }
#pragma unroll
    for (int i = 0; i < PER_THREAD; ++i) {
#pragma unroll
      for (int j = 0; j < PER_THREAD; ++j) {
        i64 row = row0 + x + i * SIDE, col = col0 + y + j * SIDE;
        if (row >= m || col >= n) continue;
        double value = alpha * sums[i][j] + beta * element(c, batch, row, col) + element(bias, 0, row, 0);
        result[(batch * n + col) * m + row] = activate(value, activation);
      }
    }
  }
}
