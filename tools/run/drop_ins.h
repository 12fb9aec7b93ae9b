// Finds our libibverbs.so.1 and librdmacm.so.1, and tells the loader to prefer them.

#ifndef METAROCE_TOOLS_RUN_DROP_INS_H_
#define METAROCE_TOOLS_RUN_DROP_INS_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "lib/command/device_flags.h"

namespace metaroce::run {

using cli::NamedValues;

// Beside them: the program that writes the device's files in /sys.
inline constexpr char kDescriber[] = "metaroce-describe";

// Their directory: LIBDIR/metaroce, in the tree that holds this executable.
absl::StatusOr<std::filesystem::path> FindDropIns();

// Whether the loader's variables can hold `path`. They have separators and no way to quote them.
bool LoaderTakes(const std::filesystem::path& path);

// The variables that load the drop-ins from `directory`, each keeping what it holds now.
NamedValues LoaderVariables(const std::filesystem::path& directory, bool preload);

// The value of a variable, or "".
std::string Current(const char* variable);

}  // namespace metaroce::run

#endif  // METAROCE_TOOLS_RUN_DROP_INS_H_
