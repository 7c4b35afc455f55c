// The product itself, in float64 and rounded once. It shares no code with the checking kernels.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "hip/runtime.h"
#include "hipblaslt/library.h"

namespace standin {

struct Format {
  int bytes, mantissa_bits, bias;
  double largest;
  int small_bits = 0;  // of a type that is smaller than a byte
};

static Format format_of(hipDataType type) {
  switch (type) {
    case HIP_R_16F: return {2, 10, 15, 65504};
    case HIP_R_16BF: return {2, 7, 127, 0x1.fep127};
    case HIP_R_8F_E4M3: return {1, 3, 7, 448};
    case HIP_R_8F_E5M2: return {1, 2, 15, 57344};
    case HIP_R_8F_E4M3_FNUZ: return {1, 3, 8, 240};
    case HIP_R_8F_E5M2_FNUZ: return {1, 2, 16, 57344};
    case HIP_R_6F_E2M3: return {1, 3, 1, 7.5, 6};
    case HIP_R_6F_E3M2: return {1, 2, 3, 28, 6};
    case HIP_R_4F_E2M1: return {1, 1, 1, 6, 4};
    case HIP_R_8I: return {1};
    case HIP_C_64F: return {16};
    default: return {type == HIP_R_64F || type == HIP_C_32F ? 8 : 4};
  }
}

Number load(const void* data, int64_t offset, hipDataType type) {
  switch (type) {
    case HIP_R_64F: return static_cast<const double*>(data)[offset];
    case HIP_R_32F: return static_cast<const float*>(data)[offset];
    case HIP_C_64F: return static_cast<const Number*>(data)[offset];
    case HIP_C_32F: return static_cast<const std::complex<float>*>(data)[offset];
    case HIP_R_32I: return static_cast<const int32_t*>(data)[offset];
    case HIP_R_8I: return static_cast<const int8_t*>(data)[offset];
    default: break;
  }
  Format format = format_of(type);
  int width = format.small_bits ? format.small_bits : 8 * format.bytes;
  int bits = 0, sign = 1 << (width - 1), one = 1 << format.mantissa_bits;
  int64_t first = offset * width;
  std::memcpy(&bits, static_cast<const char*>(data) + first / 8, (first % 8 + width + 7) / 8);
  bits = bits >> first % 8 & (2 * sign - 1);
  int exponent = (bits & ~sign) / one, mantissa = bits % one + (exponent ? one : 0);
  double value = std::ldexp(mantissa, std::max(exponent, 1) - format.bias - format.mantissa_bits);
  return value > format.largest ? NAN : bits & sign ? -value : value;
}

// Rounds to nearest even, and saturates. Zero gets no sign, which would make it a NaN in FNUZ.
static void store(void* data, int64_t offset, hipDataType type, Number number) {
  double value = number.real();
  auto whole = [&](double limit) { return std::clamp(std::nearbyint(value), -limit, limit - 1); };
  switch (type) {
    case HIP_R_64F: return void(static_cast<double*>(data)[offset] = value);
    case HIP_R_32F: return void(static_cast<float*>(data)[offset] = value);
    case HIP_C_64F: return void(static_cast<Number*>(data)[offset] = number);
    case HIP_C_32F: return void(static_cast<std::complex<float>*>(data)[offset] = number);
    case HIP_R_32I: return void(static_cast<int32_t*>(data)[offset] = whole(0x1p31));
    case HIP_R_8I: return void(static_cast<int8_t*>(data)[offset] = whole(0x1p7));
    default: break;
  }
  Format format = format_of(type);
  double size = std::fmin(std::fabs(value), format.largest);
  int exponent = std::max(std::ilogb(size), 1 - format.bias);
  int steps = std::lrint(std::ldexp(size, format.mantissa_bits - exponent));
  int bits = ((exponent + format.bias - 1) << format.mantissa_bits) + steps;
  if (bits && value < 0) bits |= 1 << (8 * format.bytes - 1);
  std::memcpy(static_cast<char*>(data) + offset * format.bytes, &bits, format.bytes);
}

static int64_t rounded_up(int64_t number, int multiple) {
  return (number + multiple - 1) / multiple * multiple;
}

// The elements of K that a swizzled matrix keeps together.
static int run_of(const Layout& layout) { return 32 >> (layout.order - ORDER_COL16_4R32); }

static int64_t offset_in(const Layout& layout, int batch, int64_t row, int64_t col) {
  if (!layout.order) return batch * layout.batch_stride + col * layout.ld + row;
  int run = run_of(layout);
  int64_t runs = rounded_up(layout.rows, run == 8 ? 32 : 64) / run;
  return batch * layout.batch_stride + ((col / 16 * runs + row / run) * 16 + col % 16) * run +
         row % run;
}

// A matrix that leaves its allocation faults, as it may on a GPU.
static size_t checked_span_bytes(const void* data, const Layout& layout) {
  if (!layout.rows || !layout.cols) return 0;
  Format format = format_of(layout.type);
  int64_t span = offset_in(layout, layout.batch_count - 1, layout.rows - 1, layout.cols - 1) + 1;
  size_t size_bytes = format.small_bits ? (span * format.small_bits + 7) / 8 : span * format.bytes;
  if (!is_device_memory(data, size_bytes)) memory_fault(data);
  return size_bytes;
}

// One matrix of a batch, packed so that K runs fastest: its real parts, and its imaginary ones.
static std::array<std::vector<double>, 2> unpack(const void* data, const Layout& layout, int batch,
                                                 hipblasOperation_t op, bool k_is_row) {
  std::vector<double> real(layout.rows * layout.cols), imag(real.size());
  for (int64_t col = 0; col < layout.cols; ++col) {
    for (int64_t row = 0; row < layout.rows; ++row) {
      Number value = load(data, offset_in(layout, batch, row, col), layout.type);
      int64_t at = k_is_row ? col * layout.rows + row : row * layout.cols + col;
      real[at] = value.real();
      imag[at] = op == HIPBLAS_OP_C ? -value.imag() : value.imag();
    }
  }
  return {real, imag};
}

static Layout mx_scales_layout(const Problem& problem, int64_t width) {
  int64_t depth = problem.k() / 32;
  int64_t each = problem.has_permuted_scales() ? rounded_up(width, 32) * rounded_up(depth, 8)
                                               : width * depth;
  return {HIP_R_8I, each, 1, each, each, problem.d.batch_count};
}

static void apply_mx_scales(std::vector<double>& values, const void* scales, const Problem& problem,
                            int batch) {
  int64_t k = problem.k(), width = values.size() / k, depth = k / 32;
  auto bytes = static_cast<const uint8_t*>(scales) + batch * mx_scales_layout(problem, width).ld;
  for (int64_t at = 0; at < width * k; ++at) {
    int64_t r = at / k, c = at % k / 32, offset = r * depth + c;
    if (problem.has_permuted_scales()) {
      offset = r / 32 * 32 * rounded_up(depth, 8) + c / 8 * 256;
      offset += ((c % 4 * 16 + r % 16) * 2 + c / 4 % 2) * 2 + r / 16 % 2;
    }
    values[at] = std::ldexp(values[at], bytes[offset] - 127);
  }
}

static bool reads_e(const Descriptor& descriptor) {
  return descriptor.epilogue & (EPILOGUE_DGELU | EPILOGUE_DRELU);
}

static double slope(double x, const Descriptor& descriptor) {
  if (descriptor.epilogue & EPILOGUE_DRELU) return x > 0;
  double u = 0.797885 * x + 0.0356774 * x * x * x;
  return 0.5 + 0.5 * std::tanh(u) + (0.398942 * x + 0.0535161 * x * x * x) / std::pow(cosh(u), 2);
}

// As upstream, an epilogue that this version lacks is run as a plain product.
static double activate(double x, const Descriptor& descriptor) {
  auto [low, high] = descriptor.activation_arguments;
  static const int version = standin::version();  // it is asked for at every element
  double sigmoid = 1 / (1 + std::exp(-x));
  switch (descriptor.epilogue & ~(EPILOGUE_BIAS | EPILOGUE_AUX)) {
    case EPILOGUE_RELU: return std::fmax(x, 0);
    case EPILOGUE_GELU:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    case EPILOGUE_SWISH: return version < 100000 ? x : x * sigmoid;
    case EPILOGUE_SIGMOID: return version >= 100401 ? sigmoid : x;
    case EPILOGUE_SIGMOID_IN_7_2: return version / 100 == 1002 ? sigmoid : x;
    case EPILOGUE_CLAMP: return version >= 100100 ? std::fmax(low, std::fmin(x, high)) : x;
    default: return x;
  }
}

// The bias or a scale. One value serves every index.
struct Column {
  const void* data;
  hipDataType type;
  int64_t rows;
  Number at(int64_t index, double absent = 1) const {
    return data ? load(data, rows > 1 ? index : 0, type) : absent;
  }
};

static std::array<Column, 6> columns_of(const Problem& problem, const Operands& operands) {
  auto [descriptor, a, b, c, d] = problem;
  hipDataType scale = problem.scale_type();
  if (problem.is_mx()) descriptor.scale_a = descriptor.scale_b = nullptr;
  return {{{descriptor.epilogue & EPILOGUE_BIAS ? descriptor.bias : nullptr,
            descriptor.bias_type == DATATYPE_INVALID ? d.type : descriptor.bias_type, d.rows},
           {operands.alpha_vector, scale, d.rows},
           {descriptor.scale_a, scale, descriptor.scale_a_mode == SCALE_OUTER_VECTOR ? d.rows : 1},
           {descriptor.scale_b, scale, descriptor.scale_b_mode == SCALE_OUTER_VECTOR ? d.cols : 1},
           {descriptor.scale_c, scale, 1},
           {descriptor.scale_d, scale, 1}}};
}

static Layout e_layout(const Problem& problem) {
  auto [descriptor, a, b, c, d] = problem;
  hipDataType type = descriptor.e_type == DATATYPE_INVALID ? d.type : descriptor.e_type;
  return {type, d.rows, d.cols, descriptor.lde, descriptor.stride_e, d.batch_count};
}

struct Packed {
  std::string d, e, bias_gradient, amax;
};

static Layout bias_gradient_layout(const Problem& problem) {
  auto [descriptor, a, b, c, d] = problem;
  int64_t rows = descriptor.epilogue & EPILOGUE_BGRADB ? d.cols : d.rows;
  rows *= bool(descriptor.epilogue & (EPILOGUE_BGRAD | EPILOGUE_BGRADA | EPILOGUE_BGRADB));
  hipDataType type = descriptor.bias_type == DATATYPE_INVALID ? d.type : descriptor.bias_type;
  return {type, rows, 1, rows, 0, 1};
}

static Packed compute(const Problem& problem, const Operands& operands, int64_t depth) {
  auto [descriptor, a, b, c, d] = problem;
  auto [bias, alpha_vector, scale_a, scale_b, scale_c, scale_d] = columns_of(problem, operands);
  int64_t k = problem.k(), count = d.rows * d.cols * d.batch_count, written = 0;
  hipDataType e_type = e_layout(problem).type;
  Packed packed{std::string(count * format_of(d.type).bytes, 0),
                std::string(count * format_of(e_type).bytes, 0)};
  Layout gradient = bias_gradient_layout(problem);
  std::vector<double> sums(gradient.rows);
  float amax = 0;
  hipblasOperation_t op_a = descriptor.trans_a, op_b = descriptor.trans_b;
  for (int batch = 0; batch < d.batch_count; ++batch) {
    auto left = unpack(operands.a, a, batch, op_a, op_a != HIPBLAS_OP_N);
    auto right = unpack(operands.b, b, batch, op_b, op_b == HIPBLAS_OP_N);
    if (problem.is_mx()) {
      apply_mx_scales(left[0], descriptor.scale_a, problem, batch);
      apply_mx_scales(right[0], descriptor.scale_b, problem, batch);
    }
    if (descriptor.epilogue & (EPILOGUE_BGRADA | EPILOGUE_BGRADB)) {
      auto& summed = descriptor.epilogue & EPILOGUE_BGRADA ? left[0] : right[0];
      for (size_t at = 0; at < summed.size(); ++at) sums[at / k] += summed[at];
    }
    for (int64_t col = 0; col < d.cols; ++col) {
      for (int64_t row = 0; row < d.rows; ++row, ++written) {
        auto dot = [&](int of_a, int of_b) {
          const double *x = left[of_a].data() + row * k, *y = right[of_b].data() + col * k;
          return std::inner_product(x, x + depth, y, 0.0);
        };
        Number value = dot(0, 0);
        if (problem.is_complex()) value += Number(-dot(1, 1), dot(0, 1) + dot(1, 0));
        value *= operands.alpha * alpha_vector.at(row) * scale_a.at(row) * scale_b.at(col);
        if (operands.beta != 0.0) {
          int64_t in_c = batch * c.batch_stride + col * c.ld + row;
          value += operands.beta * scale_c.at(0) * load(operands.c, in_c, c.type);
        }
        value += bias.at(row, 0);
        if (descriptor.epilogue & EPILOGUE_AUX) store(packed.e.data(), written, e_type, value);
        if (reads_e(descriptor)) {
          Number e = load(descriptor.e, offset_in(e_layout(problem), batch, row, col), e_type);
          value *= slope(e.real(), descriptor);
        }
        value.real(activate(value.real(), descriptor));
        if (descriptor.epilogue & EPILOGUE_BGRAD) sums[row] += value.real();
        amax = std::fmax(amax, std::abs(value));
        store(packed.d.data(), written, d.type, value * scale_d.at(0));
      }
    }
  }
  packed.bias_gradient.resize(gradient.rows * format_of(gradient.type).bytes);
  for (size_t at = 0; at < sums.size(); ++at) {
    store(packed.bias_gradient.data(), at, gradient.type, sums[at]);
  }
  packed.amax.assign(reinterpret_cast<const char*>(&amax), sizeof(amax));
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
                 1. * layout.batch_stride, 1. * layout.batch_count, 1. * layout.order});
    text.append(static_cast<const char*>(data), checked_span_bytes(data, layout));
  };
  text.clear();
  add_numbers({operands.alpha.real(), operands.alpha.imag(), operands.beta.real(),
               operands.beta.imag(), 1. * depth, 1. * d.type, 1. * descriptor.e_type,
               1. * descriptor.trans_a, 1. * descriptor.trans_b, 1. * descriptor.epilogue,
               descriptor.activation_arguments[0], descriptor.activation_arguments[1]});
  add_matrix(operands.a, a);
  add_matrix(operands.b, b);
  if (operands.beta != 0.0) add_matrix(operands.c, c);
  if (reads_e(descriptor)) add_matrix(descriptor.e, e_layout(problem));
  add_numbers({1. * descriptor.scale_a_mode, 1. * descriptor.bias_type});
  if (problem.is_mx()) {
    add_matrix(descriptor.scale_a, mx_scales_layout(problem, d.rows));
    add_matrix(descriptor.scale_b, mx_scales_layout(problem, d.cols));
  }
  for (auto [data, type, rows] : columns_of(problem, operands)) {
    text += data ? '+' : '-';
    if (data) add_matrix(data, {type, rows, 1, rows, 0, 1});
  }
}

static void scatter(const std::string& packed, void* data, const Layout& layout) {
  checked_span_bytes(data, layout);
  int64_t bytes = format_of(layout.type).bytes, column_bytes = layout.rows * bytes;
  for (int64_t column = 0; column < layout.cols * layout.batch_count; ++column) {
    int64_t offset = column / layout.cols * layout.batch_stride + column % layout.cols * layout.ld;
    packed.copy(static_cast<char*>(data) + offset * bytes, column_bytes, column * column_bytes);
  }
}

Operands operands_of(const Problem& problem, const void* alpha, const void* a, const void* b,
                     const void* beta, const void* c, void* d) {
  hipDataType scalars = problem.is_complex() ? problem.a.type : problem.scale_type();
  const void* vector = problem.descriptor.pointer_mode ? alpha : nullptr;
  return {vector ? 1 : load(alpha, 0, scalars), load(beta, 0, scalars), vector, a, b, c, d};
}

// A race launches one product thousands of times on equal inputs, so the last result is kept.
void multiply(const Problem& problem, const Operands& operands, int64_t depth) {
  static thread_local std::string inputs, last_inputs;
  static thread_local Packed packed;
  describe(inputs, problem, operands, depth);
  if (inputs != last_inputs) packed = compute(problem, operands, depth);
  inputs.swap(last_inputs);
  scatter(packed.d, operands.d, problem.d);
  const Descriptor& descriptor = problem.descriptor;
  if (descriptor.epilogue & EPILOGUE_AUX && !reads_e(descriptor)) {
    scatter(packed.e, descriptor.e, e_layout(problem));
  }
  scatter(packed.bias_gradient, const_cast<void*>(descriptor.bias), bias_gradient_layout(problem));
  if (descriptor.amax) scatter(packed.amax, descriptor.amax, {HIP_R_32F, 1, 1, 1, 0, 1});
}

}  // namespace standin
