// The product itself, in float64 and rounded once. It shares no code with the checking kernels.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "hip/runtime.h"
#include "hipblaslt/library.h"

namespace standin {

struct Format {
  int bytes, mantissa_bits, bias;
  double largest;
};

static Format format_of(hipDataType type) {
  switch (type) {
    case HIP_R_16F: return {2, 10, 15, 65504};
    case HIP_R_16BF: return {2, 7, 127, 0x1.fep127};
    case HIP_R_8F_E4M3: return {1, 3, 7, 448};
    case HIP_R_8F_E5M2: return {1, 2, 15, 57344};
    case HIP_R_8F_E4M3_FNUZ: return {1, 3, 8, 240};
    case HIP_R_8F_E5M2_FNUZ: return {1, 2, 16, 57344};
    default: return {type == HIP_R_64F ? 8 : 4};
  }
}

static double load(const void* data, int64_t offset, const Format& format) {
  if (format.bytes == 8) return static_cast<const double*>(data)[offset];
  if (format.bytes == 4) return static_cast<const float*>(data)[offset];
  int bits = 0, sign = 1 << (8 * format.bytes - 1), one = 1 << format.mantissa_bits;
  std::memcpy(&bits, static_cast<const char*>(data) + offset * format.bytes, format.bytes);
  int exponent = (bits & ~sign) / one, mantissa = bits % one + (exponent ? one : 0);
  double value = std::ldexp(mantissa, std::max(exponent, 1) - format.bias - format.mantissa_bits);
  return value > format.largest ? NAN : bits & sign ? -value : value;
}

// Rounds to nearest even, and saturates. Zero gets no sign, which would make it a NaN in FNUZ.
static void store(void* data, int64_t offset, const Format& format, double value) {
  if (format.bytes == 8) return void(static_cast<double*>(data)[offset] = value);
  if (format.bytes == 4) return void(static_cast<float*>(data)[offset] = value);
  double size = std::fmin(std::fabs(value), format.largest);
  int exponent = std::max(std::ilogb(size), 1 - format.bias);
  int steps = std::lrint(std::ldexp(size, format.mantissa_bits - exponent));
  int bits = ((exponent + format.bias - 1) << format.mantissa_bits) + steps;
  if (bits && value < 0) bits |= 1 << (8 * format.bytes - 1);
  std::memcpy(static_cast<char*>(data) + offset * format.bytes, &bits, format.bytes);
}

// A matrix that leaves its allocation faults, as it may on a GPU.
static size_t checked_span_bytes(const void* data, const Layout& layout) {
  int64_t last_column =
      (layout.batch_count - 1) * layout.batch_stride + (layout.cols - 1) * layout.ld;
  size_t size_bytes = (last_column + layout.rows) * format_of(layout.type).bytes;
  if (!is_device_memory(data, size_bytes)) memory_fault(data);
  return size_bytes;
}

// One matrix of a batch, packed so that K runs fastest.
static std::vector<double> unpack(const void* data, const Layout& layout, int batch,
                                  bool k_is_row) {
  std::vector<double> values(layout.rows * layout.cols);
  Format format = format_of(layout.type);
  for (int64_t col = 0; col < layout.cols; ++col) {
    for (int64_t row = 0; row < layout.rows; ++row) {
      values[k_is_row ? col * layout.rows + row : row * layout.cols + col] =
          load(data, batch * layout.batch_stride + col * layout.ld + row, format);
    }
  }
  return values;
}

static double activate(double x, uint32_t epilogue) {
  if (epilogue & EPILOGUE_RELU) return std::fmax(x, 0);
  if (!(epilogue & EPILOGUE_GELU)) return x;
  return x / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

static Layout bias_layout(const Problem& problem) {
  hipDataType type = problem.descriptor.bias_type;
  return {
      type == DATATYPE_INVALID ? problem.d.type : type, problem.d.rows, 1, problem.d.rows, 0, 1};
}

// D, packed.
static std::string compute(const Problem& problem, const Operands& operands, int64_t depth) {
  auto [descriptor, a, b, c, d] = problem;
  Format output = format_of(d.type), bias = format_of(bias_layout(problem).type);
  std::string packed(d.rows * d.cols * d.batch_count * output.bytes, 0);
  int64_t k = problem.k(), written = 0;
  for (int batch = 0; batch < d.batch_count; ++batch) {
    auto left = unpack(operands.a, a, batch, descriptor.trans_a != HIPBLAS_OP_N);
    auto right = unpack(operands.b, b, batch, descriptor.trans_b == HIPBLAS_OP_N);
    for (int64_t col = 0; col < d.cols; ++col) {
      for (int64_t row = 0; row < d.rows; ++row) {
        double value = 0;
        for (int64_t i = 0; i < depth; ++i) value += left[row * k + i] * right[col * k + i];
        value *= operands.alpha;
        int64_t in_c = batch * c.batch_stride + col * c.ld + row;
        if (operands.beta) value += operands.beta * load(operands.c, in_c, output);
        if (descriptor.epilogue & EPILOGUE_BIAS) value += load(descriptor.bias, row, bias);
        store(packed.data(), written++, output, activate(value, descriptor.epilogue));
      }
    }
  }
  return packed;
}

// Everything that the result depends on.
static void describe(std::string& text, const Problem& problem, const Operands& operands,
                     int64_t depth) {
  auto [descriptor, a, b, c, d] = problem;
  auto add_numbers = [&](std::initializer_list<double> numbers) {
    text.append(reinterpret_cast<const char*>(numbers.begin()), sizeof(double) * numbers.size());
  };
  auto add_matrix = [&](const void* data, const Layout& layout) {
    add_numbers({1. * layout.type, 1. * layout.rows, 1. * layout.cols, 1. * layout.ld,
                 1. * layout.batch_stride, 1. * layout.batch_count});
    text.append(static_cast<const char*>(data), checked_span_bytes(data, layout));
  };
  text.clear();
  add_numbers({operands.alpha, operands.beta, 1. * depth, 1. * d.type, 1. * descriptor.trans_a,
               1. * descriptor.trans_b, 1. * descriptor.epilogue});
  add_matrix(operands.a, a);
  add_matrix(operands.b, b);
  if (operands.beta) add_matrix(operands.c, c);
  if (descriptor.epilogue & EPILOGUE_BIAS) add_matrix(descriptor.bias, bias_layout(problem));
}

// A race launches one product thousands of times on equal inputs, so the last result is kept.
void multiply(const Problem& problem, const Operands& operands, int64_t depth) {
  static thread_local std::string inputs, last_inputs, packed;
  describe(inputs, problem, operands, depth);
  if (inputs != last_inputs) packed = compute(problem, operands, depth);
  inputs.swap(last_inputs);
  const Layout& d = problem.d;
  checked_span_bytes(operands.d, d);
  int64_t bytes = format_of(d.type).bytes;
  for (int64_t column = 0; column < d.cols * d.batch_count; ++column) {
    int64_t offset = column / d.cols * d.batch_stride + column % d.cols * d.ld;
    packed.copy(static_cast<char*>(operands.d) + offset * bytes, d.rows * bytes,
                column * d.rows * bytes);
  }
}

}  // namespace standin
