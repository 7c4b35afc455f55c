// HIPBLASLT_TUNING_OVERRIDE_FILE, by the rules of both generations of hipBLASLt's reader.
#include <fstream>
#include <map>
#include <sstream>

#include "hipblaslt/library.h"
#include "options.h"

namespace standin {

using Cells = std::vector<std::string>;

static Cells cells_of(const std::string& line) {
  std::istringstream stream(line);
  stream >> std::ws;
  Cells cells;
  for (std::string cell; std::getline(stream, cell, ',');) cells.push_back(cell);
  return cells;
}

// Both readers give the ten values of the key and then the index, or fewer to drop the entry.
static Cells by_position(const Cells& values) {
  Cells picked;
  if (values.size() != 37) return picked;
  for (int at : {0, 1, 3, 4, 5, 6, 17, 18, 19, 21, 34}) picked.push_back(values[at]);
  return picked;
}

static Cells by_header(const Cells& header, const Cells& values) {
  const Cells names = {"transA", "transB", "batch_count", "m",            "n",             "k",
                       "a_type", "b_type", "c_type",      "compute_type", "solution_index"};
  Cells picked;
  for (size_t at = 0; at < header.size() && at < values.size(); ++at) {
    if (picked.size() < names.size() && header[at] == names[picked.size()]) {
      picked.push_back(values[at]);
    }
  }
  return picked;
}

// ROCm 6.4 has one name for both flavours of fp8, reads fewer compute types, and ignores b_type.
static Cells as_rocm_6_reads(Cells entry) {
  for (int at : {6, 7, 8}) {
    if (entry[at].find("fnuz") != std::string::npos) return {};
    bool is_fp8 = entry[at] == "f8_r" || entry[at] == "bf8_r";
    if (is_fp8 && option("ARCH", "gfx942") == "gfx942") {
      entry[at].insert(entry[at].size() - 2, "_fnuz");
    }
  }
  return entry[9] == "xf32_r" || entry[9] == "f32_f16_r" ? Cells() : entry;
}

static bool is_for(const Cells& entry, const Problem& problem) {
  static const std::map<std::string, int> operands = {
      {"f32_r", HIP_R_32F},      {"f64_r", HIP_R_64F},
      {"f16_r", HIP_R_16F},      {"bf16_r", HIP_R_16BF},
      {"i8_r", HIP_R_8I},        {"i32_r", HIP_R_32I},
      {"f8_r", HIP_R_8F_E4M3},   {"f8_fnuz_r", HIP_R_8F_E4M3_FNUZ},
      {"bf8_r", HIP_R_8F_E5M2},  {"bf8_fnuz_r", HIP_R_8F_E5M2_FNUZ}};
  static const std::map<std::string, int> computes = {{"f32_r", COMPUTE_32F},
                                                      {"xf32_r", COMPUTE_TF32},
                                                      {"f64_r", COMPUTE_64F},
                                                      {"i32_r", COMPUTE_32I},
                                                      {"f32_f16_r", COMPUTE_FAST_16F}};
  auto [descriptor, a, b, c, d] = problem;
  if (descriptor.compute_type == COMPUTE_16F) descriptor.compute_type = COMPUTE_32F;
  auto size = [&](int at) { return std::atol(entry[at].c_str()); };
  auto names = [&](auto& known, int at, int type) {
    return known.count(entry[at]) && known.at(entry[at]) == type;
  };
  return (entry[0] == "N") == (descriptor.trans_a == HIPBLAS_OP_N) &&
         (entry[1] == "N") == (descriptor.trans_b == HIPBLAS_OP_N) && size(2) == d.batch_count &&
         size(3) == d.rows && size(4) == d.cols && size(5) == problem.k() &&
         names(operands, 6, a.type) && (is_rocm_6() || names(operands, 7, b.type)) &&
         names(operands, 8, c.type) && names(computes, 9, descriptor.compute_type) && size(10) > 0;
}

// Unlike hipBLASLt, this reads the file at every query, so that one process can try several.
std::vector<int> override_indexes(const Problem& problem) {
  std::vector<int> indexes;
  const char* path = std::getenv("HIPBLASLT_TUNING_OVERRIDE_FILE");
  if (!path) return indexes;
  std::ifstream file(path);
  std::string line, next;
  if (!std::getline(file, line) || line != "Git Version: " + option("REVISION", "standin")) {
    return indexes;
  }
  while (std::getline(file, line)) {
    Cells entry;
    if (option("OVERRIDE_READER") == "positional") {
      entry = by_position(cells_of(line));
    } else if (line.find("transA") != std::string::npos && std::getline(file, next)) {
      entry = by_header(cells_of(line), cells_of(next));
    }
    if (entry.size() == 11 && is_rocm_6()) entry = as_rocm_6_reads(entry);
    if (entry.size() == 11 && is_for(entry, problem)) indexes.push_back(std::stoi(entry[10]));
  }
  // Before ROCm 10.2 only one of a key's rows is ever tried.
  if (indexes.size() > 1 && version() < 100500) return {is_rocm_6() ? indexes.back() : indexes[0]};
  return indexes;
}

}  // namespace standin
