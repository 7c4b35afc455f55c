// Filling, packing and the comparison. Small floats are decoded bit by bit, so that
// one build serves every type and shares no conversion with the kernels that it judges.
// The structs are mirrored in gpu_arithmetic.py. Every worker compiles this as it starts, so long
// loops are kept from unrolling.

enum { THREADS = 256 };
enum { NAN_AT_TOP_EXPONENT, NAN_AT_ALL_ONES, NAN_AT_NEGATIVE_ZERO, NO_NAN };

// A complex element has two parts, and the rest describes each. An integer has no exponent.
struct Format {
  int parts, bytes, exponent_bits, mantissa_bits, bias, nan_rule;
};

// Steps count elements. A transpose swaps two of them, and a broadcast has one of 0.
struct View {
  u8* data;
  i64 rows, cols, batch, row_step, col_step, batch_step;
  Format format;
};

enum { COLUMNS, ROWS, SWIZZLED, PERMUTED };
struct Packing {
  i64 order, bits, ld, stride;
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
DEVICE double larger(double x, double y) { return x > y ? x : y; }
DEVICE double clamp(double x, double low, double high) { return larger(x < high ? x : high, low); }
DEVICE u64 low_bits(int count) { return count < 64 ? (1ull << count) - 1 : ~0ull; }
DEVICE u64 repeated(u32 byte, int bytes) { return 0x0101010101010101ull * byte & low_bits(8 * bytes); }

// Ties go to even. The sum keeps no fraction, so its low bits are the integer. For |value| < 2^51.
DEVICE i64 nearest_integer(double value) {
  const double shift = 6755399441055744.0;
  return i64(bits_from_double(value + shift) - bits_from_double(shift));
}

DEVICE bool is_integer(const Format& format) { return !format.exponent_bits; }

// Here and in `store_bits` the offset counts parts.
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
  if (format.nan_rule == NO_NAN) return true;
  u64 unsigned_mask = low_bits(format.exponent_bits + format.mantissa_bits);
  if (format.nan_rule == NAN_AT_NEGATIVE_ZERO) return bits != unsigned_mask + 1;
  if (format.nan_rule == NAN_AT_ALL_ONES) return (bits & unsigned_mask) != unsigned_mask;
  return (bits & unsigned_mask) >> format.mantissa_bits != low_bits(format.exponent_bits);
}

// For finite values only.
DEVICE double decode(u64 bits, const Format& format) {
  if (is_integer(format)) return format.bytes == 1 ? int((signed char)bits) : int(bits);
  if (format.bytes == 8) return double_from_bits(bits);
  u32 word = u32(bits), one = 1u << format.mantissa_bits, mantissa = word & (one - 1);
  int exponent = (word >> format.mantissa_bits) & ((1u << format.exponent_bits) - 1);
  if (!format.mantissa_bits) return power_of_two(exponent - format.bias);  // a scale, never zero
  double value = double(exponent ? mantissa + one : mantissa) *
                 power_of_two((exponent ? exponent : 1) - format.bias - format.mantissa_bits);
  return word >> (format.exponent_bits + format.mantissa_bits) ? -value : value;
}

// Rounds a float toward zero, and makes subnormals zero. One of under eight bits has too few values
// for that, and is rounded to the nearest. The value must be in the format's range.
DEVICE u64 encode(double value, const Format& format) {
  if (is_integer(format)) return u64(nearest_integer(value));
  u64 bits = bits_from_double(value);
  i64 exponent = i64(bits >> 52 & 0x7ff) - 1023 + format.bias;
  if (format.nan_rule == NO_NAN) {
    exponent = exponent < 1 ? 1 : exponent;
    i64 steps = nearest_integer(magnitude(value) * power_of_two(format.mantissa_bits + format.bias - exponent));
    u64 sign = (bits >> 63) << (format.exponent_bits + format.mantissa_bits);
    return sign | (((exponent - 1) << format.mantissa_bits) + steps);
  }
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
DEVICE double element(const View& view, i64 batch, i64 row, i64 col, int part) {
  if (row >= view.rows || col >= view.cols || part >= view.format.parts) return 0;
  i64 offset = offset_of(view, batch, row, col) * view.format.parts + part;
  return decode(load_bits(view, offset), view.format);
}

// The SplitMix64 finaliser.
DEVICE u64 scramble(u64 x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ull;
  x = (x ^ x >> 27) * 0x94d049bb133111ebull;
  return x ^ x >> 31;
}

#define FOR_EACH(index, count) \
  for (i64 index = i64(block_id()) * THREADS + thread_id(); index < (count); index += blocks * THREADS)

KERNEL(THREADS) fill(i64 blocks, View view, i64 count, double centre, double amplitude, u64 seed) {
  FOR_EACH(index, count) {
    u64 random = scramble(scramble(seed) + u64(index) * 0x9e3779b97f4a7c15ull);
    double value = centre + double(i64(random)) * power_of_two(-63) * amplitude;
    store_bits(view, index, encode(value, view.format));
  }
}

// K runs along the view's rows. An element goes if two of its strip of four come before it in size.
KERNEL(THREADS) prune(i64 blocks, View view) {
  i64 strips = (view.cols + 3) / 4;
  FOR_EACH(index, view.rows * strips * view.batch) {
    i64 row = index % view.rows, first = index / view.rows % strips * 4;
    i64 batch = index / view.rows / strips;
    double sizes[4];
#pragma unroll 1
    for (int i = 0; i < 4; ++i) sizes[i] = magnitude(element(view, batch, row, first + i, 0));
#pragma unroll 1
    for (int i = 0; i < 4 && first + i < view.cols; ++i) {
      int ahead = 0;
      for (int j = 0; j < 4; ++j) ahead += j < i ? sizes[j] >= sizes[i] : sizes[j] > sizes[i];
      if (ahead >= 2) store_bits(view, offset_of(view, batch, row, first + i), 0);
    }
  }
}

// In the tiled orders K runs down the columns. docs/operations.md explains them.
DEVICE i64 packed_offset(const Packing& form, i64 row, i64 col) {
  if (form.order == COLUMNS) return col * form.ld + row;
  if (form.order == ROWS) return row * form.ld + col;
  if (form.order == SWIZZLED) {
    i64 run = 128 / form.bits;
    return col / 16 * 16 * form.ld + row / run * 16 * run + col % 16 * run + row % run;
  }
  i64 tile = col / 32 * (form.ld / 8) + row / 8;
  return tile * 256 + row % 4 * 64 + col % 16 * 4 + row % 8 / 4 * 2 + col % 32 / 16;
}

// The target holds zeros. Neighbours share a word, and six bits may lie in two.
KERNEL(THREADS) pack(i64 blocks, View view, Packing form, u64* words) {
  FOR_EACH(index, view.rows * view.cols * view.batch) {
    i64 row = index % view.rows, col = index / view.rows % view.cols;
    i64 batch = index / view.rows / view.cols;
    u64 code = load_bits(view, offset_of(view, batch, row, col));
    if (form.bits == 1) code = decode(code, view.format) > 0;
    i64 bit = (batch * form.stride + packed_offset(form, row, col)) * form.bits;
    atomic_or(words + bit / 64, code << bit % 64);
    if (bit % 64 + form.bits > 64) atomic_or(words + bit / 64 + 1, code >> (64 - bit % 64));
  }
}

DEVICE u64 largest_integer(const Format& format) { return low_bits(8 * format.bytes - 1); }

// A NaN, or the end of an integer's range that is further from the right value.
DEVICE u64 poison_bits(const Format& format, u32 byte, const double* exact) {
  if (!is_integer(format)) return repeated(byte, format.bytes);
  return largest_integer(format) + (*exact >= 0);
}

KERNEL(THREADS) poison(i64 blocks, View view, const double* reference, u32 byte) {
  FOR_EACH(index, view.rows * view.cols * view.batch) {
    i64 offset = offset_of_packed_index(view, index) * view.format.parts;
    u64 bits = poison_bits(view.format, byte, reference + index);
    store_bits(view, offset, bits);
    if (view.format.parts == 2) store_bits(view, offset + 1, bits);
  }
}

// The rule is that of `Tolerance` in base.py.
KERNEL(THREADS) compare(i64 blocks, View view, const double* reference, double absolute,
                        double relative, u32 poison_byte, u32 guard_byte, Findings* findings) {
  const Format format = view.format;
  bool integer = is_integer(format), strict = absolute == 0 && relative == 0;
  u64 unwritten = 0, not_finite = 0, inaccurate = 0, first_bad_inverted = 0;
  double worst = 0;
  FOR_EACH(index, view.rows * view.cols * view.batch) {
    i64 offset = offset_of_packed_index(view, index) * format.parts;
    bool poisoned = false, finite = true;
    double error = 0, size = 0;
#pragma unroll 1
    for (int part = 0; part < format.parts; ++part) {
      double exact = reference[index * format.parts + part];
      u64 bits = load_bits(view, offset + part);
      store_bits(view, offset + part, repeated(guard_byte, format.bytes));
      poisoned |= bits == poison_bits(format, poison_byte, &exact);
      finite &= is_finite(bits, format);
      if (integer) {
        double top = double(largest_integer(format));
        exact = clamp(exact, -top - 1, top);
        if (strict) exact = double(nearest_integer(exact));
      }
      error = larger(error, magnitude(decode(bits, format) - exact));
      size = larger(size, magnitude(exact));
    }
    if (poisoned) {
      ++unwritten;
    } else if (!finite) {
      ++not_finite;
    } else {
      if (integer && !strict) error -= 0.5;
      double allowed = absolute + relative * size, unit = strict ? 1 : allowed;
      if (error > worst * unit) worst = error / unit;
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
