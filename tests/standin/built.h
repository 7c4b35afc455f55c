// The kernels that the stand-in generator built. Like a real library, each copy of a stand-in reads
// its variable once, and then has those kernels in place of its own.
#pragma once
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <map>

#include "hipblaslt/library.h"

namespace standin {
namespace {

struct Built {
  bool is_chosen;
  std::vector<Solution> solutions;
  std::map<std::array<int64_t, 4>, int> rows;

  // The one that the problem's row names comes first.
  std::vector<const Solution*> ranked(const Problem& problem) const {
    auto row = rows.find({problem.d.rows, problem.d.cols, problem.d.batch_count, problem.k()});
    std::vector<const Solution*> found;
    for (const Solution& each : solutions) {
      bool is_named = row != rows.end() && row->second == each.index;
      found.insert(is_named ? found.begin() : found.end(), &each);
    }
    return found;
  }
};

Built read_built(const char* folder) {
  Built built{folder != nullptr};
  if (!folder) return built;
  std::ifstream file(std::string(folder) + "/kernels.co");
  if (!file) raise(SIGSEGV);  // as the real loaders do with another revision's files
  std::string word, name, kind;
  for (int index, seed; file >> word >> index;) {
    if (std::array<int64_t, 4> size; word == "row") {
      file >> size[0] >> size[1] >> size[2] >> size[3];
      built.rows[size] = index;
    } else {
      std::getline(file >> name >> seed >> std::ws, kind);
      built.solutions.push_back({index, strdup(name.c_str()), strdup(kind.c_str()), 1, 1, -seed});
    }
  }
  return built;
}

}  // namespace
}  // namespace standin
