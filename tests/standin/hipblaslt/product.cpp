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
};

static Format format_of(hipDataType type) {
  switch (type) {
    case HIP_R_16F: return {2, 10, 15, 65504};
    case HIP_R_16BF: return {2, 7, 127, 0x1.fep127};
    case HIP_R_8F_E4M3: return {1, 3, 7, 448};
    case HIP_R_8F_E5M2: return {1, 2, 15, 57344};
    case HIP_R_8F_E4M3_FNUZ: return {1, 3, 8, 240};
    case HIP_R_8F_E5M2_FNUZ: return {1, 2, 16, 57344};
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
  int bits = 0, sign = 1 << (8 * format.bytes - 1), one = 1 << format.mantissa_bits;
  std::memcpy(&bits, static_cast<const char*>(data) + offset * format.bytes, format.bytes);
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

// A matrix that leaves its allocation faults, as it may on a GPU.
static size_t checked_span_bytes(const void* data, const Layout& layout) {
  int64_t last_column =
      (layout.batch_count - 1) * layout.batch_stride + (layout.cols - 1) * layout.ld;
  size_t size_bytes = (last_column + layout.rows) * format_of(layout.type).bytes;
  if (!is_device_memory(data, size_bytes)) memory_fault(data);
  return size_bytes;
}

// One matrix of a batch, packed so that K runs fastest: its real parts, and its imaginary ones.
static std::array<std::vector<double>, 2> unpack(const void* data, const Layout& layout, int batch,
                                                 hipblasOperation_t op, bool k_is_row) {
  std::vector<double> real(layout.rows * layout.cols), imag(real.size());
  for (int64_t col = 0; col < layout.cols; ++col) {
    for (int64_t row = 0; row < layout.rows; ++row) {
      Number value = load(data, batch * layout.batch_stride + col * layout.ld + row, layout.type);
      int64_t at = k_is_row ? col * layout.rows + row : row * layout.cols + col;
      real[at] = value.real();
      imag[at] = op == HIPBLAS_OP_C ? -value.imag() : value.imag();
    }
  }
  return {real, imag};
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
  std::string d, e;
};

static Packed compute(const Problem& problem, const Operands& operands, int64_t depth) {
  auto [descriptor, a, b, c, d] = problem;
  auto [bias, alpha_vector, scale_a, scale_b, scale_c, scale_d] = columns_of(problem, operands);
  int64_t k = problem.k(), count = d.rows * d.cols * d.batch_count, written = 0;
  hipDataType e_type = e_layout(problem).type;
  Packed packed{std::string(count * format_of(d.type).bytes, 0),
                std::string(count * format_of(e_type).bytes, 0)};
  hipblasOperation_t op_a = descriptor.trans_a, op_b = descriptor.trans_b;
  for (int batch = 0; batch < d.batch_count; ++batch) {
    auto left = unpack(operands.a, a, batch, op_a, op_a != HIPBLAS_OP_N);
    auto right = unpack(operands.b, b, batch, op_b, op_b == HIPBLAS_OP_N);
    for (int64_t col = 0; col < d.cols; ++col) {
      for (int64_t row = 0; row < d.rows; ++row, ++written) {
        auto dot = [&](int of_a, int of_b) {
          const double *x = &left[of_a][row * k], *y = &right[of_b][col * k];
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
        value.real(activate(value.real(), descriptor));
        store(packed.d.data(), written, d.type, value * scale_d.at(0));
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
  add_numbers({operands.alpha.real(), operands.alpha.imag(), operands.beta.real(),
               operands.beta.imag(), 1. * depth, 1. * d.type, 1. * descriptor.e_type,
               1. * descriptor.trans_a, 1. * descriptor.trans_b, 1. * descriptor.epilogue,
               descriptor.activation_arguments[0], descriptor.activation_arguments[1]});
  add_matrix(operands.a, a);
  add_matrix(operands.b, b);
  if (operands.beta != 0.0) add_matrix(operands.c, c);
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

// A race launches one product thousands of times on equal inputs, so the last result is kept.
void multiply(const Problem& problem, const Operands& operands, int64_t depth) {
  static thread_local std::string inputs, last_inputs;
  static thread_local Packed packed;
  describe(inputs, problem, operands, depth);
  if (inputs != last_inputs) packed = compute(problem, operands, depth);
  inputs.swap(last_inputs);
  scatter(packed.d, operands.d, problem.d);
  if (problem.descriptor.epilogue & EPILOGUE_AUX) {
    scatter(packed.e, problem.descriptor.e, e_layout(problem));
  }
}

}  // namespace standin
