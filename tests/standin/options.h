// The STANDIN_* variables, which build.py lists.
#pragma once
#include <cstdlib>
#include <string>

namespace standin {

inline std::string option(const std::string& name, const char* otherwise = "") {
  const char* value = std::getenv(("STANDIN_" + name).c_str());
  return value ? value : otherwise;
}

inline bool option_lists(const std::string& name, int number) {
  return ("," + option(name) + ",").find("," + std::to_string(number) + ",") != std::string::npos;
}

}  // namespace standin
