#include "lib/config/controllers.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text/text.h"
#include "lib/config/profiles.h"

namespace metaroce {

absl::Status CheckControllerNames(const Config& config, std::vector<absl::string_view> own) {
  own.insert(own.end(), kBuiltInControllers.begin(), kBuiltInControllers.end());
  const auto check = [&](const std::string& name) {
    if (std::ranges::count(own, name) > 0) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("there is no congestion_control ", Quote(name),
                                                   "; choose from ", absl::StrJoin(own, ", ")));
  };
  METAROCE_RETURN_IF_ERROR(check(config.transport.congestion_control));
  for (const auto& [name, profile] : config.profiles) {
    METAROCE_ASSIGN_OR_RETURN(const TransportConfig transport,
                              WithProfile(config, name, config.transport));
    METAROCE_RETURN_IF_ERROR(InProfile(name, check(transport.congestion_control)));
  }
  return absl::OkStatus();
}

}  // namespace metaroce
