// Describes a subcommand to main.cc, which alone knows the parser.

#ifndef METAROCE_LIB_COMMAND_SUBCOMMAND_H_
#define METAROCE_LIB_COMMAND_SUBCOMMAND_H_

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "tools/cli/flags.h"

namespace metaroce::cli {

struct Argument {
  // "-p,--port", or with no dash the name of a positional one.
  const char* names;
  // What its value is called in the help. A switch has none.
  const char* type;
  // The last value, a switch, or every value.
  std::variant<Flag*, bool*, std::vector<std::string>*> target;
  const char* help;
};

// `run` owns whatever the pointers lead to, and returns the exit status.
struct Subcommand {
  const char* name;
  const char* summary;
  const char* footer = "";
  std::vector<Argument> arguments = {};
  DeviceFlags* device = nullptr;  // If it opens one.
  std::function<int()> run = {};
};

}  // namespace metaroce::cli

#endif  // METAROCE_LIB_COMMAND_SUBCOMMAND_H_
